"""Keys that the source does not keep distinct."""

from contextlib import contextmanager
from datetime import date, timedelta

import pytest

from beam_xform.connectors.mysql.binlog.log import Binlog
from tests.changes import debezium
from tests.changes.debezium import event, write
from tests.changes.jobs import Replica
from tests.connectors.databases.jobs import CANARY
from tests.support import pseudonym
from tests.transforms.reference import offset, scrambled_integer

TABLE = (
    "CREATE TABLE t (id int, v text); ALTER TABLE t REPLICA IDENTITY FULL;"
    "INSERT INTO t VALUES (1, 'a'), (2, 'b')"
)
BY_ID = [{"table": "t", "primaryKey": ["id"]}]


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE t SET id = 3 - id",
        "INSERT INTO t VALUES (1, 'c'); DELETE FROM t WHERE v = 'c'",
        "INSERT INTO t VALUES (3, 'c'), (3, 'd')",
    ],
)
def test_two_rows_with_one_key_stop_the_run(each_replica, script):
    each_replica.start(TABLE, tables=BY_ID)
    each_replica.source.execute(script)
    assert 'two rows of t the same ("id")' in each_replica.project.failure(1)
    assert each_replica.rows() == [(1, "a"), (2, "b")]


def test_padded_text_does_not_replace_the_row_that_has_its_pseudonym(replica):
    table = "CREATE TABLE t (name text PRIMARY KEY, n int)"
    replica.start(f"{table}; INSERT INTO t VALUES ('{CANARY}', 1)", "anonymize name")
    replica.source.execute(f"INSERT INTO t VALUES ('{CANARY} ', 2)")
    message = replica.project.failure(1)
    assert "trailing spaces" in message and CANARY not in message
    assert replica.rows() == [(pseudonym(CANARY), 1)]


@pytest.mark.parametrize(
    ("kind", "directive", "first", "more"),
    [
        ("text", "anonymize id lower", "('ada')", "('Ada')"),
        ("int", "anonymize id length 1", "(0)", ", ".join(f"({n})" for n in range(1, 17))),
    ],
    ids=["lower", "length"],
)
def test_keys_that_anonymize_makes_equal_stop_the_run(replica, kind, directive, first, more):
    replica.start(
        f"CREATE TABLE t (id {kind} PRIMARY KEY); INSERT INTO t VALUES {first}", directive
    )
    replica.source.execute(f"INSERT INTO t VALUES {more}")
    assert 'two rows of t the same ("id")' in replica.project.failure(1)


def test_changes_follow_a_scrambled_key_and_keep_a_subjects_offset(replica):
    table = (
        "CREATE TABLE t (id int PRIMARY KEY, seen date); INSERT INTO t VALUES (1, NULL), (2, NULL)"
    )
    replica.start(table, "scramble id", "shift seen 30 by id")
    rows = replica.after("DELETE FROM t WHERE id = 1; UPDATE t SET id = 7, seen = '2024-01-31'")
    seen = date(2024, 1, 31) + timedelta(offset("7", 30))
    assert [(key, str(day)) for key, day in rows] == [(scrambled_integer(7), str(seen))]


def test_a_key_may_be_used_again_once_it_is_free(each_replica):
    each_replica.start(TABLE, tables=BY_ID)
    rows = each_replica.after(
        "UPDATE t SET id = 3 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2;"
        "DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (3, 'c'), (2, 'd')"
    )
    assert rows == [(1, "b"), (2, "d"), (3, "c")]
    assert each_replica.after("TRUNCATE t; INSERT INTO t VALUES (1, 'e')") == [(1, "e")]


def test_a_row_whose_delete_was_not_applied_may_come_again(replica):
    replica.start(TABLE, tables=BY_ID, dmlBlacklist=["DELETE"])
    assert replica.after("DELETE FROM t; INSERT INTO t VALUES (1, 'c')") == [(1, "c"), (2, "b")]


@pytest.mark.parametrize("engine", ["postgres", "mariadb"])
def test_validate_warns_of_a_key_without_a_unique_index(project, sqlite, request, engine):
    source = request.getfixturevalue(engine)
    source.execute("CREATE TABLE t (id int, n int)")
    Replica(project, source, sqlite).job(tables=BY_ID)
    assert "unenforced-key" in project.codes()
    source.execute("CREATE UNIQUE INDEX by_id ON t (id)")
    assert "unenforced-key" not in project.codes()


def test_mending_a_row_without_a_key_is_not_said_to_be_enough(each_replica):
    each_replica.start(TABLE, tables=BY_ID)
    each_replica.source.execute("INSERT INTO t VALUES (NULL, 'c')")
    assert "--replace" in each_replica.project.failure(1)


def test_validate_says_that_a_blacklist_leaves_keys_unchecked(project, sqlite):
    write(project, "1.json", event("c", 1, None, (1, "a")))
    assert "unchecked-key" not in debezium.job(project, target=sqlite.settings).codes()
    debezium.job(project, target=sqlite.settings, dmlBlacklist=["DELETE"])
    assert "unchecked-key" in project.codes()


def test_no_key_at_all_is_advised_only_where_none_is_needed(project, sqlite):
    write(project, "1.json", event("c", 1, None, (1, "a")))
    assert "[]" not in debezium.job(project, "nullify id", target=sqlite.settings).failure(2)
    assert "[]" in debezium.job(project, "nullify id").failure(2)


BY_V = [{"table": "t", "primaryKey": ["v"]}]


@pytest.mark.parametrize("change", ["INSERT INTO t VALUES ('a ', 3)", "UPDATE t SET v = 'a'"])
def test_two_rows_from_mysql_with_one_key_stop_the_run(project, mariadb, sqlite, change):
    mariadb.execute("SET GLOBAL binlog_row_metadata = FULL")
    replica = Replica(project, mariadb, sqlite)
    table = "CREATE TABLE t (v varchar(9), n int PRIMARY KEY)"
    replica.start(f"{table}; INSERT INTO t VALUES ('a', 1), ('b', 2)", "anonymize v", tables=BY_V)
    mariadb.execute(change)
    assert 'two rows of t the same ("v")' in project.failure(1)
    assert dict(replica.rows()) == {pseudonym("a"): 1, pseudonym("b"): 2}


def test_what_the_mysql_snapshot_already_shows_is_harmless(project, mariadb, sqlite, monkeypatch):
    def with_changes_before_the_rows_are_read(log, abandoned, start=Binlog.start):
        with start(log, abandoned) as started:
            mariadb.execute("INSERT INTO t VALUES ('a', 1); UPDATE t SET n = 2")
            yield started

    monkeypatch.setattr(Binlog, "start", contextmanager(with_changes_before_the_rows_are_read))
    mariadb.execute("SET GLOBAL binlog_row_metadata = FULL")
    replica = Replica(project, mariadb, sqlite)
    replica.start("CREATE TABLE t (v varchar(9), n int PRIMARY KEY)", tables=BY_V)
    assert replica.rows() == [("a", 2)]
    assert replica.after("INSERT INTO t VALUES ('b', 3)") == [("a", 2), ("b", 3)]


def put(operation, position, *row):
    return event(operation, position, None, row)


@pytest.mark.parametrize("passes", [1, 2])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([put("c", 1, "k", "a")], put("c", 2, "k", "b")),
        ([put("c", 1, "k", "a")], put("c", 2, "k ", "a")),
        ([put("r", 1, "k", "a")], put("r", 1, "k", "b")),
        ([put("r", 1, "k", "a")], put("c", 2, "k ", "b")),
        ([put("c", 1, "k", "a"), put("c", 2, "l", "b")], event("u", 3, ("l", "b"), ("k", "b"))),
    ],
)
def test_two_rows_from_events_with_one_key_stop_the_run(project, target, first, second, passes):
    write(project, "1.json", *first)
    debezium.job(project, "anonymize id", columns=["*"], target=target.settings)
    if passes == 2:
        project.run()
    write(project, "2.json", second)
    assert 'two rows of t the same ("id")' in project.failure(1)
    assert ((pseudonym("k"), "a") in target.rows("SELECT * FROM t")) == (passes == 2)


def test_keys_that_only_a_directive_makes_equal_stop_any_snapshot(project, sqlite):
    write(project, "1.json", put("r", 1, "k", "a"), put("r", 2, "k ", "a"))
    debezium.job(project, "anonymize id", columns=["*"], target=sqlite.settings)
    assert "two rows of t the same" in project.failure(1)


UPDATE = event("u", 3, (1, "a"), (1, "b"))


@pytest.mark.parametrize("passes", [1, 2])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([put("c", 2, 1, "a"), UPDATE], [put("c", 2, 1, "a")]),
        ([UPDATE], [put("c", 2, 1, "a")]),
        ([put("r", 1, 1, "b")], [put("r", 1, 1, "b")]),
        ([put("r", 1, 1, "b")], [put("c", 2, 1, "a"), UPDATE]),
        ([put("r", 1, 1, "a")], [put("r", 9, 1, "b")]),
    ],
    ids=["repeated", "late", "repeated snapshot", "overlap", "second snapshot"],
)
def test_the_same_row_again_is_harmless(project, target, first, second, passes):
    write(project, "1.json", *first)
    debezium.job(project, target=target.settings)
    if passes == 2:
        project.run()
    write(project, "2.json", *second)
    project.run()
    assert target.rows("SELECT * FROM t") == [(1, "b")]
