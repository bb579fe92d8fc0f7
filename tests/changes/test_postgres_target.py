"""Changes on their way through PostgreSQL's staging table."""

import pytest

from beam_xform.errors import RunError
from tests.changes.jobs import Replica
from tests.changes.passes import Passes
from tests.servers import PASSWORD


@pytest.fixture
def passes(postgres, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    passes = Passes(url=postgres.url)
    passes.snapshot((1, "one"))
    return passes


def test_chunks_of_any_size_come_back_whole(passes, postgres):
    rows = [(n, f"\\{n**9}\n") for n in range(2, 100_000)]
    passes.apply([("DELETE", 1)], [("INSERT", *row) for row in rows])
    assert postgres.rows("SELECT id, v FROM t ORDER BY id") == rows


def test_a_crash_that_empties_it_stops_the_pass(passes, postgres):
    apply = passes.staged([("INSERT", 2, "two")])
    unlogged = "SELECT oid::regclass FROM pg_class WHERE relpersistence = 'u' AND relkind = 'r'"
    ((staging,),) = postgres.rows(unlogged)
    postgres.execute(f"TRUNCATE {staging}")
    with pytest.raises(RunError, match="Staged changes are gone"):
        apply()
    assert passes.position == 0
    assert postgres.rows("SELECT id, v FROM t") == [(1, "one")]


def test_a_users_identity_and_foreign_key_do_not_stop_a_pass(project, postgres):
    replica = Replica(project, postgres, postgres.another())
    replica.start("CREATE TABLE t (id int PRIMARY KEY, v text)")
    replica.target.execute(
        "ALTER TABLE t ALTER id ADD GENERATED ALWAYS AS IDENTITY;"
        "CREATE TABLE theirs (id int CONSTRAINT link REFERENCES t DEFERRABLE)"
    )
    assert replica.after("INSERT INTO t VALUES (7, 'a')") == [(7, "a")]
    assert '"link"' in project.failure(2, "--replace")


def test_an_insert_that_finds_its_key_keeps_the_users_own_column(passes, postgres):
    postgres.execute("ALTER TABLE t ADD own text DEFAULT 'new'; UPDATE t SET own = 'kept'")
    passes.apply([("DELETE", 1), ("INSERT", 1, "a"), ("INSERT", 2, "b")], [("INSERT", 3, "c")])
    assert postgres.rows("TABLE t ORDER BY id") == [
        (1, "a", "kept"),
        (2, "b", "new"),
        (3, "c", "new"),
    ]


def test_inserts_among_the_tables_keys_and_beyond_them(passes, postgres):
    passes.apply([("INSERT", 9, "a")], [("INSERT", -1, "b"), ("INSERT", 5, "c")])
    passes.apply([("DELETE", 9), ("INSERT", 9, "d"), ("INSERT", 10, "e")])
    rows = [(-1, "b"), (1, "one"), (5, "c"), (9, "d"), (10, "e")]
    assert postgres.rows("TABLE t ORDER BY id") == rows


def test_a_key_whose_type_the_user_changed_still_takes_inserts(passes, postgres):
    postgres.execute("ALTER TABLE t ALTER id TYPE text")
    passes.apply([("INSERT", 2, "a"), ("INSERT", 10, "b")])
    assert postgres.rows("TABLE t ORDER BY id") == [("1", "one"), ("10", "b"), ("2", "a")]


def test_a_table_is_vacuumed_as_usual_once_it_is_in_place(passes, postgres):
    assert postgres.rows("SELECT reloptions FROM pg_class WHERE relname = 't'") == [(None,)]


def test_an_insert_may_take_a_unique_value_that_an_update_has_freed(passes, postgres):
    postgres.execute("CREATE UNIQUE INDEX ON t (v)")
    passes.apply([("UPDATE", 1, "other"), ("INSERT", 2, "one")])
    assert postgres.rows("TABLE t ORDER BY id") == [(1, "other"), (2, "one")]


def test_a_column_whose_type_the_user_changed_still_takes_its_values(passes, postgres):
    postgres.execute("ALTER TABLE t ALTER id TYPE float8")
    passes.apply([("DELETE", 1), ("INSERT", 2, "two")])
    assert postgres.rows("TABLE t") == [(2.0, "two")]
