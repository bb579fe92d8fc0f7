"""What stands in a PostgreSQL target, and what a run may do to it."""

import pytest

from tests.connectors.databases.jobs import fill, job, problems


@pytest.mark.parametrize("kind", ["VIEW", "MATERIALIZED VIEW"])
def test_the_table_under_a_source_view_is_never_the_target(project, postgres, kind):
    fill(postgres, 2)
    postgres.execute(
        "CREATE SCHEMA shown; CREATE VIEW shown.first AS SELECT * FROM t WHERE id = 1;"
        f"CREATE {kind} shown.t AS TABLE shown.first"
    )
    assert problems(job(project, postgres, postgres, tables=["shown.t"])) == [("overlap", None)]
    assert "overlap" in project.failure(2, "--replace")
    job(project, postgres, postgres, tables=["shown.first"]).run()
    assert postgres.rows("SELECT * FROM t") == [(1, "row 1"), (2, "row 2")]


@pytest.fixture
def unique(project, postgres):
    postgres.execute("CREATE TABLE t (v text UNIQUE, w text); INSERT INTO t VALUES ('ab', 'x')")
    postgres.execute("INSERT INTO t VALUES ('ac', 'y')")
    target = postgres.another()
    job(project, postgres, target).run()
    return target


def unique_constraints(target):
    sql = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 't'::regclass"
    return sorted(text for (text,) in target.rows(f"{sql} AND contype = 'u'"))


def test_unique_constraints_follow_the_job_in_a_refilled_table(project, postgres, unique):
    unique.execute("CREATE VIEW seen AS SELECT v FROM t")
    for _ in range(2):
        job(project, postgres, unique, "mask v left * 1").run()
        assert unique.rows("TABLE seen") == [("a*",), ("a*",)]
        job(project, postgres, unique).run()
        assert unique_constraints(unique) == ["UNIQUE (v)"]


def test_a_unique_constraint_that_was_added_outlives_a_run(project, unique):
    unique.execute("ALTER TABLE t ADD UNIQUE (w)")
    project.run()
    assert unique_constraints(unique) == ["UNIQUE (v)", "UNIQUE (w)"]


@pytest.mark.parametrize("kind", ["ALWAYS", "BY DEFAULT"])
def test_an_identity_that_was_added_outlives_a_run(project, sqlite, postgres, kind):
    sqlite.execute("CREATE TABLE t (id INT, v TEXT); INSERT INTO t VALUES (7, 'a')")
    job(project, sqlite, postgres).run()
    postgres.execute(
        f"ALTER TABLE t ALTER id SET NOT NULL, ALTER id ADD GENERATED {kind} AS IDENTITY (START 50)"
    )
    project.run()
    postgres.execute("INSERT INTO t (v) VALUES ('b')")
    assert postgres.rows("TABLE t") == [(7, "a"), (50, "b")]


def messages(project, *flags):
    return " ".join(finding["message"] for finding in project.findings("validate", *flags))


def test_a_foreign_key_from_outside_the_job_is_named(project, sqlite, postgres):
    fill(sqlite, 1)
    fill(postgres, 1)
    postgres.execute("CREATE TABLE theirs (id int CONSTRAINT link REFERENCES t)")
    named = '"t" cannot be replaced while the foreign key "link" of "public.theirs"'
    assert named in messages(job(project, sqlite, postgres))
    assert named in project.failure(2, "--replace")


def test_a_foreign_key_within_the_job_stays_while_the_columns_do(project, sqlite, postgres):
    fill(sqlite, 1)
    fill(sqlite, 1, "child")
    job(project, sqlite, postgres, tables="*").run()
    postgres.execute("ALTER TABLE child ADD CONSTRAINT link FOREIGN KEY (id) REFERENCES t")
    project.run("--replace")
    assert '"link"' in job(project, sqlite, postgres, "drop v", tables="*").failure(2, "--replace")
