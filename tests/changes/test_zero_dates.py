"""A column's type stays the same, whichever values it has today."""

from datetime import date

import pytest

from tests.changes.binlogs import binlog  # noqa: F401 (fixture)
from tests.changes.jobs import Replica
from tests.connectors.databases.jobs import assert_verifies, job, problems

LAX = "SET sql_mode = ''"
TABLE = f"{LAX}; CREATE TABLE t (id int PRIMARY KEY, born date NOT NULL)"
ROWS = "INSERT INTO t VALUES (1, '0000-00-00'), (2, '1984-05-06')"
ZERO_IS_NULL = {"nullValues": ["0000-00-00"]}


@pytest.fixture
def replica(project, binlog, sqlite):  # noqa: F811
    return Replica(project, binlog, sqlite)


def with_null_values(replica, *directives):
    source, target = replica.source.settings | ZERO_IS_NULL, replica.target.settings
    return replica.project.job(*directives, source=source, target=target, mode="changes")


def test_zero_dates_in_a_snapshot(project, mariadb):
    mariadb.execute(f"{TABLE}; {ROWS}")
    message = job(project, mariadb, None, "truncate born year").failure(1)
    assert all(word in message for word in ('"born"', '"nullValues"', '"maxRejects"'))

    job(project, mariadb, None, "truncate born year", maxRejects=1).run()
    assert project.rows() == [{"id": 2, "born": date(1984, 1, 1)}]

    project.job("truncate born year", source=mariadb.settings | ZERO_IS_NULL).run()
    assert [row["born"] for row in project.rows()] == [None, date(1984, 1, 1)]
    assert_verifies(project)


def test_one_spelling_serves_every_type(project, mariadb):
    mariadb.execute(
        f"{LAX}; CREATE TABLE t (a datetime, b datetime(3), c timestamp NULL, d time, e text);"
        "INSERT INTO t VALUES (0, 0, 0, '838:59:59', '0000-00-00')"
    )
    project.job(source=mariadb.settings | {"nullValues": ["0000-00-00", "838:59:59"]}).run()
    assert project.rows() == [dict.fromkeys("abcd") | {"e": "0000-00-00"}]
    project.job(source=mariadb.settings | {"nullValues": ["N/A"]})
    assert problems(project) == [("bad-value", None)]


def test_a_zero_date_in_the_binlog_stops_the_pass_until_the_job_decides(replica):
    replica.start(TABLE, "truncate born year")
    replica.source.execute(f"{LAX}; {ROWS}")
    message = replica.project.failure(1)
    assert all(word in message for word in ('"born"', '"nullValues"', '"maxRejects"'))
    with_null_values(replica, "truncate born year").run()
    assert replica.rows() == [(1, None), (2, "1984-01-01")]

    replica.job("truncate born year")
    assert replica.after("DELETE FROM t WHERE id = 1") == [(2, "1984-01-01")]


def test_rejects_in_the_binlog_leave_what_a_snapshot_would(replica):
    replica.start(TABLE, maxRejects=2)
    assert replica.after(f"{LAX}; INSERT INTO t VALUES (9, '1984-00-01')") == []
    assert replica.after(f"{LAX}; {ROWS}") == [(2, "1984-05-06")]
    (reject,) = replica.report["tables"]["t"]["rejects"]
    assert (reject["line"], reject["column"]) == (1, "born")

    swap = "UPDATE t SET born = IF(id = 1, '2001-02-03', '0000-00-00')"
    assert replica.after(f"{LAX}; {swap}") == [(1, "2001-02-03")]
    assert replica.after("DELETE FROM t WHERE id > 1") == [(1, "2001-02-03")]

    replica.source.execute(f"{LAX}; INSERT INTO t VALUES (3, 0), (4, 0), (5, 0)")
    assert 'the 2 of "maxRejects"' in replica.project.failure(1)


def test_a_zero_date_in_the_key(replica):
    replica.start("CREATE TABLE t (day date PRIMARY KEY)", maxRejects=5)
    script = "INSERT INTO t VALUES (0); UPDATE t SET day = '2001-02-03'"
    assert replica.after(f"{LAX}; {script}") == [("2001-02-03",)]
    assert replica.after(f"{LAX}; UPDATE t SET day = 0; DELETE FROM t") == []


def test_a_replica_that_has_the_column_as_text_goes_on(replica):
    """The first release chose text by itself, if it met a zero date in the first rows."""
    replica.start(f"{TABLE}; {ROWS}", columns=["*", {"name": "born", "type": "string"}])
    replica.job()
    assert replica.after(f"{LAX}; UPDATE t SET id = id + 2") == [
        (3, "0000-00-00"),
        (4, "1984-05-06"),
    ]
    assert '"nullValues"' in replica.project.failure(1, "--replace")


def test_a_postgres_replica_keeps_its_types(project, postgres, sqlite):
    replica = Replica(project, postgres, sqlite)
    replica.start("CREATE TABLE t (id int PRIMARY KEY, v numeric(5, 2))")
    postgres.execute("INSERT INTO t VALUES (1, 'NaN')")
    assert problems(project) == []
    assert 'column "v": the value cannot be read as decimal(5,2)' in project.failure(1)


def test_a_declared_type_is_not_second_guessed(project, sqlite):
    sqlite.execute(f"CREATE TABLE t (id int, born date); {ROWS}")
    columns = ["id", {"name": "born", "type": "date"}]
    job(project, sqlite, None, "truncate born year", columns=columns, maxRejects=1).run()
    assert project.rows() == [{"id": 2, "born": date(1984, 1, 1)}]
