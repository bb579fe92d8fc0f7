"""A target's tables are replaced whole or not at all."""

import json
import shutil
import time
from contextlib import closing

import pyarrow as pa
import pytest

from beam_xform.connectors.base import StagedTable, Write
from beam_xform.errors import RunError
from beam_xform.model.chunk import Chunk
from tests.connectors.databases.jobs import (
    CANARY,
    as_text,
    assert_verifies,
    fill,
    job,
    plan_of,
    problems,
    table_names,
)
from tests.servers import MariaDb, Sqlite
from tests.support import ROOT, pseudonym

RUNS = "_beam_xform_runs"


@pytest.fixture
def keyed(project, target):
    """A job from a file with two rows and a primary key."""
    project.write("data/t.csv", "id,v\n1,a\n2,b\n")
    return job(project, None, target, tables=[{"table": "t", "primaryKey": ["id"]}])


def content(target):
    return target.rows("SELECT * FROM t ORDER BY 1")


def leftovers(project, target):
    staged = [path.name for path in project.folder.glob(".*.staging")]
    return staged + [name for name in table_names(target) if name not in ("t", "u", RUNS)]


class Attempt:
    """A run whose steps a test takes one by one, as a runner would."""

    def __init__(self, project, run):
        plan = plan_of(project)
        self.target, self.table, self.run = plan.target, plan.tables[0].output, run

    def begin(self):
        self.target.begin(Write(self.run), [self.table])

    def stage(self, *row):
        batch = pa.record_batch([[cell] for cell in row], schema=self.table.schema)
        return self.target.stage(Write(self.run), self.table, Chunk("t", (0,), batch))

    def commit(self, *staged):
        report = {
            "runId": self.run,
            "finishedAt": "2024-01-31T00:00:00+00:00",
            "tables": {"t": {"written": len(staged)}},
        }
        return self.target.commit(Write(self.run), [StagedTable(self.table, staged, [])], report)


def test_a_run_replaces_the_last_and_is_recorded(keyed, target):
    first = keyed.run()
    keyed.write("data/t.csv", "id,v,w\n3,c,x\n")
    second = keyed.run()
    assert content(target) == [("3", "c", "x")]
    recorded = target.rows(
        f"SELECT run_id, {as_text('report', target)} FROM {RUNS} ORDER BY number"
    )
    assert [(run, json.loads(report)) for run, report in recorded] == [
        (report["runId"], report) for report in (first, second)
    ]
    assert not leftovers(keyed, target)
    target.execute("UPDATE t SET v = 'tampered'")
    assert keyed.codes("verify") == ["changed-rows"]


def test_keys_are_created_under_their_new_names(project, source, target):
    source.execute(
        "CREATE TABLE t (a INTEGER, b CHAR(2), mail VARCHAR(9) NOT NULL UNIQUE, card VARCHAR(9)"
        " UNIQUE, PRIMARY KEY (b, a));"
        "INSERT INTO t VALUES (1, 'x', 'm', '11'), (1, 'y', 'n', '21')"
    )
    directives = ["rename a id", "anonymize id", "anonymize mail", "mask card right * 1"]
    job(project, source, target, *directives).run()
    one, mail = pseudonym("1"), pseudonym("m")
    assert sorted(content(target)) == [(one, "x", mail, "*1"), (one, "y", pseudonym("n"), "*1")]
    for row in [f"'{one}', 'x', 'new'", f"'new', 'x', '{mail}'", "'new', 'x', NULL"]:
        with pytest.raises(Exception, match=r"(?i)unique|duplicate|null"):
            target.execute(f"INSERT INTO t (id, b, mail) VALUES ({row})")


@pytest.mark.parametrize(
    ("rows", "words"),
    [(f"{CANARY},x\n{CANARY},y\n", 'the same ("id")'), (f",{CANARY}\n", '"id" of t is NULL')],
)
def test_a_failed_run_changes_nothing(keyed, target, rows, words):
    keyed.write("data/a.csv", "x\nold\n")
    job(keyed, None, target, tables=["a", {"table": "t", "primaryKey": ["id"]}]).run()
    keyed.write("data/a.csv", "x\nnew\n")
    keyed.write("data/t.csv", f"id,v\n{rows}")
    message = keyed.failure(1)
    assert words in message and CANARY not in message
    assert content(target) == [("1", "a"), ("2", "b")]
    assert target.rows("SELECT * FROM a") == [("old",)]
    assert leftovers(keyed, target) == ["a"]


def test_every_step_may_run_twice(keyed, target):
    attempt = Attempt(keyed, "run")
    attempt.begin()
    attempt.stage("1", "lost attempt")
    kept = attempt.stage("1", "a")
    attempt.begin()
    assert attempt.commit(kept) == attempt.commit(kept)
    assert content(target) == [("1", "a")]
    assert target.rows(f"SELECT count(*) FROM {RUNS}") == [(1,)]
    assert not leftovers(keyed, target)


def test_of_two_overlapping_runs_the_later_wins(keyed, target):
    early, late = Attempt(keyed, "early"), Attempt(keyed, "late")
    early.begin()
    staged = early.stage("1", "early")
    late.begin()
    late.commit(late.stage("1", "late"))
    with pytest.raises(RunError, match="gone"):
        early.commit(staged)
    assert content(target) == [("1", "late")]


def test_a_waiting_launcher_keeps_others_out(keyed):
    with plan_of(keyed).target.locked("first"):
        assert "Another run" in keyed.failure(1)


@pytest.mark.parametrize("target", ["sqlite", "postgres"], indirect=True)
def test_a_killed_run_changes_nothing(keyed, target):
    keyed.run()
    keyed.write("data/t.csv", "id,v\n3,c\n")
    with closing(target.connect()) as blocker:
        # The commit has to wait for this transaction, so the run cannot finish.
        is_sqlite = isinstance(target, Sqlite)
        blocker.cursor().execute("BEGIN IMMEDIATE" if is_sqlite else "BEGIN; SELECT * FROM t")
        with keyed.spawn("run") as process:
            waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
            while not (list(keyed.folder.glob(".*/*/*")) if is_sqlite else target.rows(waiting)):
                assert process.poll() is None, process.stdout.read()
                time.sleep(0.02)
            process.kill()
    assert content(target) == [("1", "a"), ("2", "b")]
    assert leftovers(keyed, target)
    keyed.run()
    assert content(target) == [("3", "c")]
    assert not leftovers(keyed, target)


def test_a_foreign_table_needs_replace(keyed, target):
    keyed.run()
    target.execute("DROP TABLE t; CREATE TABLE t (mine TEXT); INSERT INTO t VALUES ('precious')")
    assert "--replace" in keyed.failure(2)
    assert content(target) == [("precious",)]
    keyed.run("--replace")
    keyed.run()
    assert content(target) == [("1", "a"), ("2", "b")]


def test_a_table_made_during_the_run_is_foreign_too(keyed, target):
    attempt = Attempt(keyed, "run")
    attempt.begin()
    target.execute("CREATE TABLE t (mine TEXT)")
    with pytest.raises(RunError, match="did not create"):
        attempt.commit(attempt.stage("1", "a"))


def test_views_and_indexes_outlive_a_run(keyed, target):
    keyed.run()
    target.execute("CREATE VIEW seen AS SELECT v FROM t; CREATE INDEX mine ON t (id)")
    keyed.write("data/t.csv", "id,v\n3,c\n")
    keyed.run()
    assert target.rows("SELECT * FROM seen") == [("c",)]
    target.execute("DROP INDEX mine" + (" ON t" if isinstance(target, MariaDb) else ""))
    assert not leftovers(keyed, target)


def test_postgres_keeps_grants_and_drops_no_view(project, postgres):
    project.write("data/t.csv", "id,v\n1.5,a\n")
    job(project, None, postgres, columns=[{"name": "id", "type": "decimal(5,2)"}, "*"]).run()
    postgres.execute("GRANT SELECT ON t TO PUBLIC")
    project.run()
    assert postgres.rows("SELECT has_table_privilege('public', 't', 'SELECT')") == [(True,)]
    job(project, None, postgres)
    assert ("grants-lost", None) in problems(project, "warning")
    postgres.execute("CREATE VIEW seen AS SELECT v FROM t")
    for options in ([], ["--replace"]):
        assert 'Drop "seen" first.' in project.failure(2, *options)
    assert postgres.rows("SELECT * FROM seen") == [("a",)]


def test_two_jobs_share_a_database(project, target):
    for name in "tu":
        project.write(f"data/{name}.csv", "id\n1\n")
    job(project, None, target, "anonymize id").run()
    job(project, None, target, tables=["u"]).run()
    assert_verifies(job(project, None, target, "anonymize id"))


def test_the_source_is_never_the_target(project, target):
    fill(target, 1)
    assert "overlap" in job(project, target, target).failure(2, "--replace")


def test_another_schema_of_the_source_can_be_the_target(project, postgres):
    fill(postgres, 1)
    postgres.execute("CREATE SCHEMA masked")
    beside = postgres.settings | {"url": f"{postgres.url}?options=-csearch_path%3Dmasked"}
    project.job("mask v left * 0", table="public.t", source=postgres.settings, target=beside)
    for _ in range(2):
        project.run()
    assert postgres.rows("SELECT * FROM masked.t") == [(1, "*****")]


def test_postgres_says_what_it_cannot_take(project, postgres):
    project.write("data/t.csv", f"xmin,{'é' * 32}\n1,2\n")
    assert problems(job(project, None, postgres)) == [("bad-name", "xmin"), ("bad-name", "é" * 32)]
    postgres.execute(f"ALTER DATABASE {postgres.name} SET default_transaction_read_only = on")
    assert ("no-permission", None) in problems(project)


def test_sqlite_keeps_no_trace_of_replaced_rows(project, sqlite):
    project.write("data/t.csv", "v\n" + f"{CANARY}\n" * 2000)
    job(project, None, sqlite).run()
    assert CANARY.encode() in sqlite.path.read_bytes()
    job(project, None, sqlite, "nullify v").run()
    assert CANARY.encode() not in sqlite.path.read_bytes()


def test_the_example(project):
    example = ROOT / "pipelines/sqlite"
    shutil.copy(example / "job.json", project.folder)
    Sqlite(project.folder / "shop.db").execute((example / "shop.sql").read_text(encoding="utf-8"))
    project.run()
    assert Sqlite(project.out / "shop.db").rows(
        "SELECT c.id, card, born, total, placed FROM orders o"
        " JOIN customers c ON c.id = customer_id WHERE o.id = 1"
    ) == [(pseudonym("70412"), "************1111", "1984-01-01", 19.9, "2024-01-31 09:15:00")]
    assert_verifies(project)
