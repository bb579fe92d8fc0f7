"""What is particular to MySQL and MariaDB as a target."""

import math
import time
import uuid
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from beam_xform.connectors.mysql.schema import Schema
from tests.changes.passes import Passes
from tests.connectors.databases.jobs import (
    CANARY,
    assert_verifies,
    fill,
    job,
    plan_of,
    problems,
    table_names,
)
from tests.servers import PASSWORD_VARIABLE

KEYED = [{"table": "t", "primaryKey": ["id"]}]


def holding(project, mariadb, **columns):
    project.write("data/t.parquet", pa.table(columns))
    return job(project, None, mariadb, tables=KEYED if "id" in columns else ["t"])


def test_values_arrive_exactly(project, mariadb):
    largest_float = 3.4028234663852886e38
    cases = {
        "text": (pa.array(["'\\\0\x1a%s😀 "]), None),
        "bytes": (pa.array([b"\0\xff'"]), None),
        "double": (pa.array([0.1 + 0.2]), None),
        "least": (pa.array([5e-324]), None),
        "wide": (pa.array([Decimal(f"{'9' * 35}.{'1' * 30}")]), None),
        "wider": (pa.array([Decimal(f"0.{'1' * 31}")]), f"0.{'1' * 31}"),
        "first": (pa.array([date.min]), None),
        "zoned": (pa.array([datetime.max.replace(tzinfo=UTC)]), datetime.max),
        "flag": (pa.array([True]), 1),
        "uuid": (pa.array([bytes(16)], pa.binary(16)).cast(pa.uuid()), str(uuid.UUID(int=0))),
        "json": (pa.array(['{"n":  1.00000000000000000001}'], pa.json_()), None),
    }
    columns = {name: values for name, (values, _) in cases.items()}
    holding(project, mariadb, **columns, single=pa.array([largest_float], pa.float32())).run()
    expected = [stored or values[0].as_py() for values, stored in cases.values()]
    assert mariadb.rows("SELECT * FROM t")[0][:-1] == tuple(expected)
    assert mariadb.rows("SELECT single + 0e0 FROM t") == [(largest_float,)]
    assert_verifies(project)


def test_keys_that_differ_at_all_stay_distinct(project, mariadb):
    keys = ["a", "A", "a ", "á", "", " ", "😀", "😁", "x" * 767 + "y", "x" * 768]
    holding(project, mariadb, id=keys).run()
    assert sorted(mariadb.rows("SELECT id FROM t")) == sorted((key,) for key in keys)


@pytest.mark.parametrize(
    ("column", "values", "words"),
    [
        ("v", [math.nan], '"v" has NaN'),
        ("v", [-math.inf], '"v" has NaN or infinity'),
        ("v", pa.array([0, 2**31 - 1], pa.date32()), '"v" has infinity'),
        ("v", pa.array([0, -(10**17)], pa.timestamp("us")), "before 1"),
        ("id", [CANARY * 100], '"id" of t has a value'),
        ("id", ["x" * 768 + " "], '"id" of t has a value'),
    ],
)
def test_a_value_that_does_not_fit_stops_the_run(project, mariadb, column, values, words):
    message = holding(project, mariadb, **{column: values}).failure(1)
    assert words in message and CANARY not in message
    assert table_names(mariadb) == ["_beam_xform_runs"]


def test_statements_fit_the_packet(project, mariadb, monkeypatch):
    monkeypatch.setattr(Schema, "largest_statement", 1000)
    holding(project, mariadb, v=["x" * 400] * 5).run()
    assert mariadb.rows("SELECT sum(length(v)) FROM t") == [(2000,)]
    assert "max_allowed_packet" in holding(project, mariadb, v=["x" * 1000]).failure(1)


def test_names_that_it_cannot_take(project, mariadb):
    bad = ["é" * 65, "space ", "😀"]
    holding(project, mariadb, **{name: [1] for name in [*bad, "é" * 64]})
    assert problems(project) == [("bad-name", name) for name in bad]


def test_a_kill_at_the_swap_keeps_the_rows_and_the_report_together(project, mariadb):
    first = holding(project, mariadb, v=["old"]).run()
    holding(project, mariadb, v=["new"])
    waiting = (
        "SELECT id FROM information_schema.processlist"
        " WHERE db = database() AND info LIKE 'RENAME TABLE%'"
    )
    with closing(mariadb.connect()) as blocker:
        blocker.begin()
        blocker.cursor().execute("SELECT * FROM t")
        with project.spawn("run") as process:
            while not (found := mariadb.rows(waiting)):
                assert process.poll() is None, process.stdout.read()
                time.sleep(0.02)
            mariadb.execute(f"KILL {found[0][0]}")
            process.kill()
        while mariadb.rows(waiting):
            time.sleep(0.02)
    assert (mariadb.rows("SELECT v FROM t"), plan_of(project).target.report()) == (
        [("old",)],
        first,
    )
    project.run()
    assert mariadb.rows("SELECT v FROM t") == [("new",)]
    assert table_names(mariadb) == ["_beam_xform_runs", "t"]


def test_what_a_swap_would_lose_needs_replace(project, mariadb):
    holding(project, mariadb, id=[1], v=[1]).run()
    mariadb.execute("CREATE TRIGGER mine BEFORE INSERT ON t FOR EACH ROW SET NEW.v = 0")
    assert '"mine"' in project.failure(2)
    project.run("--replace")
    mariadb.execute("CREATE INDEX quick ON t (v)")
    assert '"quick"' in holding(project, mariadb, id=[1], v=[1.5]).failure(2)
    mariadb.execute(
        "CREATE TABLE u (id bigint, CONSTRAINT link FOREIGN KEY (id) REFERENCES t (id))"
    )
    assert '"link"' in project.failure(2, "--replace")


def test_a_table_that_a_source_view_draws_on_is_never_the_target(project, mariadb):
    source = mariadb.another()
    fill(mariadb, 1)
    source.execute(
        f"CREATE VIEW u AS SELECT * FROM {mariadb.name}.t; CREATE VIEW t AS SELECT * FROM u"
    )
    assert "overlap" in job(project, source, mariadb, tables=["t"]).failure(2, "--replace")


def test_the_grants_that_validate_names_are_enough(project, mariadb):
    user = f"{mariadb.name}@'127.0.0.1'"
    mariadb.execute(f"CREATE USER {user}; GRANT SELECT, INSERT ON {mariadb.name}.* TO {user}")
    project.write("data/t.csv", "v\n1\n")
    project.job(target={"url": mariadb.url.replace("tester", mariadb.name)})
    assert "Grant CREATE, ALTER, DROP on" in project.failure(2)
    mariadb.execute(f"GRANT CREATE, ALTER, DROP ON {mariadb.name}.* TO {user}")
    for _ in range(2):
        project.run()


def test_changes_of_any_size_come_back_whole(mariadb):
    passes = Passes(url=mariadb.url, password=f"env:{PASSWORD_VARIABLE}")
    passes.snapshot((1, "one"))
    rows = [(n, f"\\{n**9}\n") for n in range(2, 20_000)]
    passes.apply([("DELETE", 1)], [("INSERT", *row) for row in rows])
    assert mariadb.rows("SELECT id, v FROM t ORDER BY id") == rows


def test_a_users_unique_index_lets_no_change_overwrite_another_row(mariadb):
    passes = Passes(url=mariadb.url, password=f"env:{PASSWORD_VARIABLE}")
    passes.snapshot((1, "one"))
    mariadb.execute("CREATE UNIQUE INDEX mine ON t (v(9))")
    with pytest.raises(Exception, match="Two rows of t"):
        passes.apply([("INSERT", 2, "two"), ("INSERT", 3, "one")])
    assert (mariadb.rows("SELECT * FROM t"), passes.position) == ([(1, "one")], 0)
