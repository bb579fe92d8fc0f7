"""The position, the slot, and what stops a job from going on."""

import json
import shutil
import signal
from contextlib import closing
from dataclasses import replace

import apache_beam as beam
import pytest

from beam_xform import Job, JobError, Replicate
from beam_xform.connectors.base import Write, WriteMode
from beam_xform.connectors.postgres.log import PostgresLog
from beam_xform.errors import RunError
from beam_xform.plan import Plan
from tests.connectors.databases.jobs import problems, table_names
from tests.support import pseudonym

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')"


def position(report):
    return report["changes"]["position"]["lsn"]


def test_the_slot_advances_while_only_other_tables_change(each_replica):
    first = each_replica.start(f"{TABLE}; CREATE TABLE other (n int)", tables=["t"])
    for _ in range(2):
        each_replica.after("INSERT INTO other VALUES (1)")
    ((_, confirmed),) = each_replica.slots()
    assert confirmed == position(each_replica.report) != position(first)
    assert table_names(each_replica.target) == ["_beam_xform_runs", "t"]
    runs = each_replica.target.rows("SELECT run_id FROM _beam_xform_runs ORDER BY number")
    assert runs == [(first["runId"],), (each_replica.report["runId"],)]


def test_nothing_is_confirmed_before_the_commit_or_applied_twice_after_it(replica, monkeypatch):
    first = replica.start(TABLE)
    replica.target.execute(
        "CREATE TRIGGER no BEFORE INSERT ON t BEGIN SELECT raise(ABORT, 'no'); END"
    )
    replica.source.execute("INSERT INTO t VALUES (2, 'b')")
    assert "SQLite" in replica.project.failure(1)
    assert replica.slots()[0][1] == position(first)

    replica.target.execute("DROP TRIGGER no")
    monkeypatch.setattr(PostgresLog, "confirm", lambda self, position: None)
    replica.project.run()
    assert replica.after("INSERT INTO t VALUES (3, 'c')") == [(1, "a"), (2, "b"), (3, "c")]
    assert replica.report["tables"]["t"]["read"] == 1


def test_a_transaction_that_spans_a_run_arrives_whole_with_the_next(replica):
    replica.start(TABLE)
    with closing(replica.source.connect()) as connection:
        connection.cursor().execute("BEGIN; INSERT INTO t SELECT generate_series(3, 1000)")
        assert replica.after("INSERT INTO t VALUES (2, 'b')") == [(1, "a"), (2, "b")]
        connection.cursor().execute("COMMIT")
    assert len(replica.after("DELETE FROM t WHERE id = 1000")) == 999


def test_a_pass_commits_once_and_only_onto_the_state_that_it_read(each_replica):
    first = each_replica.start(TABLE)
    each_replica.after("INSERT INTO t VALUES (2, 'b')")
    target, second = Plan.of(Job.load(each_replica.project.job_path)).target, each_replica.report
    again = Write(second["runId"], WriteMode.MERGE, follows=first["runId"])
    assert target.commit(again, [], {}) == second
    with pytest.raises(RunError, match="Another run"):
        target.commit(replace(again, run="late"), [], second | {"runId": "late"})
    with target.locked("other"):
        assert "Another run is writing" in each_replica.project.failure(1)


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ("SELECT pg_drop_replication_slot('{slot}')", 1, "no longer has the changes"),
        ("DROP PUBLICATION {slot}; CREATE PUBLICATION {slot} FOR TABLE t", 1, "publication"),
        (f"DROP TABLE t; {TABLE}", 1, "t was dropped"),
        ("ALTER TABLE t ALTER v TYPE int USING 1", 1, '"v" is now int32, and was string'),
        ("ALTER TABLE t DROP v; ALTER TABLE t ADD v text", 1, '"v" of t was dropped'),
        ("ALTER TABLE t DROP v", 2, '"v"'),
        (
            "ALTER TABLE t RENAME v TO w; UPDATE t SET w = 'b'; ALTER TABLE t RENAME w TO v",
            1,
            '"v" of t was dropped, renamed',
        ),
    ],
)
def test_a_gap_or_a_changed_column_stops_the_run(replica, script, status, words):
    replica.start(TABLE, "anonymize v")
    stored = replica.target.rows("SELECT * FROM _beam_xform_runs")
    replica.source.execute(script.format(slot=replica.slots()[0][0]))
    assert words in replica.project.failure(status)
    assert replica.target.rows("SELECT * FROM _beam_xform_runs") == stored


def test_a_target_restored_from_a_copy_needs_a_fresh_snapshot(replica):
    replica.start(TABLE)
    copy = shutil.copy(replica.target.path, replica.project.folder / "copy")
    replica.after("INSERT INTO t VALUES (2, 'b')")
    shutil.copy(copy, replica.target.path)
    assert "--replace" in replica.project.failure(1)
    replica.project.run("--replace")
    assert replica.after("DELETE FROM t WHERE id = 1") == [(2, "b")]


def test_a_new_column_stays_behind_until_it_is_listed(replica):
    replica.start(TABLE)
    script = (
        "ALTER TABLE t ADD ssn text, ALTER v TYPE varchar(9); INSERT INTO t VALUES (2, 'b', 'x')"
    )
    assert replica.after(script) == [(1, "a"), (2, "b")]
    assert ("column-left-behind", "ssn") in problems(replica.project, "warning")
    assert "--replace" in replica.job(columns=["*", "ssn"]).failure(2)
    replica.project.run("--replace")
    assert replica.rows() == [(1, "a", None), (2, "b", "x")]


def test_one_table_never_has_two_kinds_of_pseudonym(replica, monkeypatch):
    replica.start(f"{TABLE}; CREATE TABLE u (id int PRIMARY KEY)", "anonymize v")
    replica.source.execute("INSERT INTO t VALUES (2, 'b')")
    for directive, keys in [
        ("mask v left * 0", {}),
        ("anonymize v", {"anonymization": {"algorithm": "sha256"}}),
        ("anonymize v", {"tables": "*"}),
    ]:
        assert "--replace" in replica.job(directive, **keys).failure(2)
    replica.job("anonymize   v", name="spaces and labels make no difference")
    assert problems(replica.project) == []
    monkeypatch.setenv("BEAM_XFORM_KEY", key := "another key, of enough length")
    assert problems(replica.project) == [("job-changed", None)]

    replica.job("anonymize v", tables="*").run("--replace")
    assert replica.rows() == [(1, pseudonym("a", key)), (2, pseudonym("b", key))]
    assert len(replica.slots()) == len(replica.source.rows("TABLE pg_publication")) == 1


def test_a_new_table_under_a_star_says_how_to_go_on(replica):
    replica.start(TABLE, tables="*")
    replica.source.execute("CREATE TABLE u (id int PRIMARY KEY)")
    assert 'did not take "u"' in replica.project.failure(2)
    replica.job(tables=["t"])
    assert replica.after("UPDATE t SET v = 'b'") == [(1, "b")]


def test_a_column_that_was_read_as_text_for_its_values_can_stay_text(replica):
    replica.start(
        "CREATE TABLE t (id int PRIMARY KEY, v numeric(5, 2)); INSERT INTO t VALUES (1, 'NaN')"
    )
    assert replica.after("UPDATE t SET v = 1.25") == [(1, "1.25")]
    replica.job(columns=["*", {"name": "v", "type": "string"}]).run()
    assert replica.rows() == [(1, "1.25")]


def test_a_lookup_may_change_unless_a_filter_uses_it(replica):
    def lookups(first, second):
        return {"first": [{"k": "a", "to": first}], "second": [{"k": "A", "to": second}]}

    directives = ("map v first k to", "filter v in A", "map v second k to")
    table = f"{TABLE}; ALTER TABLE t REPLICA IDENTITY FULL"
    replica.start(table, *directives, lookups=lookups("A", "old"))
    replica.source.execute("DELETE FROM t; INSERT INTO t VALUES (2, 'a')")
    message = replica.job(*directives, lookups=lookups("B", "old")).failure(2)
    assert '"first" has changed' in message
    replica.job(*directives, lookups=lookups("A", "new")).run()
    assert replica.rows() == [(2, "new")]


def test_a_table_that_is_gone_from_the_target_is_noticed(each_replica):
    each_replica.start(TABLE)
    each_replica.target.execute("DROP TABLE t")
    each_replica.source.execute("CREATE TABLE other (n int)")
    assert "is gone" in each_replica.job(tables=["t"]).failure(1)


def test_a_failed_snapshot_leaves_no_slot(replica):
    replica.source.execute(f"{TABLE}, (2, 'a'); ALTER TABLE t REPLICA IDENTITY FULL")
    assert 'the same ("v")' in replica.job(tables=[{"table": "t", "primaryKey": ["v"]}]).failure(1)
    assert replica.slots() == replica.source.rows("TABLE pg_publication") == []


@pytest.mark.parametrize(
    ("script", "entry", "codes"),
    [
        ("CREATE TABLE t (id int)", {}, ["no-primary-key", "replica-identity"]),
        (TABLE, {"primaryKey": ["v"]}, ["replica-identity"]),
        (f"{TABLE}; ALTER TABLE t REPLICA IDENTITY NOTHING", {}, ["replica-identity"]),
        ("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE)", {}, ["replica-identity"]),
        ("CREATE UNLOGGED TABLE t (id int PRIMARY KEY)", {}, ["not-logged"]),
        ("CREATE VIEW t AS SELECT 1 AS id", {"primaryKey": ["id"]}, ["not-logged"]),
        (f"{TABLE}; ALTER TABLE t ADD n int GENERATED ALWAYS AS (1) <kind>", {}, ["not-logged"]),
    ],
)
def test_a_table_that_cannot_be_followed_is_never_published(replica, script, entry, codes):
    unlogged = "VIRTUAL" if replica.source.version >= 18 else "STORED"
    replica.source.execute(script.replace("<kind>", unlogged))
    replica.job(tables=[{"table": "t", **entry}]).failure(2)
    assert [code for code, _ in problems(replica.project)] == codes
    assert replica.source.rows("TABLE pg_publication") == []


def test_validate_gives_the_statements_that_a_plain_user_needs(replica, monkeypatch):
    source, user = replica.source, f"reader_{replica.source.name}"
    source.execute(f"{TABLE}; CREATE USER {user} PASSWORD 'p'; GRANT SELECT ON t TO {user}")
    monkeypatch.setenv("READER_PASSWORD", "p")
    settings = {"url": source.url.replace("tester@", f"{user}@"), "password": "env:READER_PASSWORD"}
    replica.project.job(source=settings, target=replica.target.settings, mode="changes")
    role, publication = (finding["message"] for finding in replica.project.findings())
    source.execute(role.partition("Run ")[2].rstrip("."))
    source.execute(publication.partition("run: ")[2])
    replica.project.run()
    assert replica.after("UPDATE t SET v = 'b'") == [(1, "b")]


def test_follow_reports_each_pass_until_it_is_interrupted(replica):
    replica.source.execute(TABLE)
    with replica.job().spawn("run", "--follow", "--json", stderr=None) as process:
        try:
            reports = map(json.loads, process.stdout)
            assert next(reports)["tables"]["t"]["read"] == 1
            replica.source.execute("ALTER TABLE t ADD late int; INSERT INTO t VALUES (2, 'b', 3)")
            report = next(each for each in reports if each["tables"]["t"]["read"])
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert report["lagSeconds"] > 0 and report["tables"]["t"]["columnsLeftBehind"] == ["late"]
    assert replica.rows() == [(1, "a"), (2, "b")]


def test_what_cannot_follow_changes_says_so(project, sqlite):
    project.write("data/t.csv", "id\n1\n")
    assert '"mode": "changes"' in project.job().failure(2, "--follow")
    sqlite.execute(TABLE)
    project.job(source=sqlite.settings, target=sqlite.another().settings, mode="changes")
    assert project.codes() == ["no-change-log"]
    with pytest.raises(JobError, match="needs a launcher that waits"):
        beam.Pipeline() | Replicate(Job.load(project.job_path))


def test_bytes_that_are_no_text_in_the_log_of_a_sql_ascii_database(replica):
    replica.source = replica.source.another("ENCODING 'SQL_ASCII' TEMPLATE template0")
    replica.start(TABLE)
    replica.source.execute(r"UPDATE t SET v = E'\351'")
    message = replica.project.failure(1)
    replica.source.execute(f"SELECT pg_drop_replication_slot('{replica.slots()[0][0]}')")
    assert 'A change to t, column "v"' in message and "SQL_ASCII" in message
