"""The job's "risk", held to counts that are made without the product."""

import json
import random
from collections import Counter
from contextlib import closing

import pyarrow as pa
import pytest

from beam_xform.engine.verify import buckets
from tests.servers import Sqlite

RISK = [{"table": "t", "columns": ["zip", "age", "sex"], "k": 4}]


def patients(project, rows=600):
    draw = random.Random(1)
    columns = {
        "zip": draw.choices(["canary-1", "canary-11", "null", None], [30, 5, 1, 1], k=rows),
        "age": draw.choices([7, 17, 19, 43, None], [9, 9, 9, 3, 1], k=rows),
        "sex": draw.choices(["F", "f", "M", None], [20, 1, 20, 1], k=rows),
    }
    for part in range(3):
        project.write(f"data/t/{part}.parquet", pa.table(columns).slice(part * 200, 200))
    cells = zip(*columns.values(), strict=True)
    return list(Counter((zip_, age and age // 10, sex) for zip_, age, sex in cells).values())


def verdict(project, status):
    result = project.cli("verify", "--json")
    assert result.exit_code == status, result.output
    assert "canary" not in result.output
    return json.loads(result.stdout)


def assert_counts(counted, sizes):
    small = [size for size in sizes if size < 4]
    assert (counted["groups"], counted["smallest"]) == (len(sizes), min(sizes))
    assert (counted["groupsUnderK"], counted["rowsUnderK"]) == (len(small), sum(small))
    assert sum(band["rows"] for band in counted["histogram"]) == sum(sizes)
    for band in counted["histogram"]:
        within = [size for size in sizes if band["least"] <= size <= (band["most"] or size)]
        assert (band["groups"], band["rows"]) == (len(within), sum(within))


@pytest.mark.parametrize(
    "kind", ["csv", "jsonl", "avro", "parquet", pytest.param("parquet", marks=pytest.mark.graph)]
)
def test_groups_are_counted_across_parts_and_buckets(project, monkeypatch, kind):
    monkeypatch.setattr(buckets, "DIGESTS_PER_BUCKET", 500)
    sizes = patients(project)
    project.job("bucket age 10", target={"format": kind}, risk=RISK).run()
    found = verdict(project, 1)
    assert_counts(found["risk"][0], sizes)
    assert [f["code"] for f in found["findings"] if f["severity"] == "error"] == ["small-groups"]


def test_a_database_is_counted_as_it_now_is(project):
    patients(project)
    project.job(target={"url": "sqlite:///out.db"}, risk=RISK).run()
    database = Sqlite(project.folder / "out.db")
    database.execute("DELETE FROM t WHERE sex = 'M'")
    with closing(database.connect()) as connection:
        sizes = [n for (n,) in connection.execute("SELECT count(*) FROM t GROUP BY zip, age, sex")]
    assert_counts(verdict(project, 1)["risk"][0], sizes)


def test_a_group_of_exactly_k_passes_and_entries_are_counted_apart(project):
    project.write("data/t.csv", "a,b\n" + "1,11\n11,1\n" * 2)
    project.write("data/none.csv", "a\n")
    risk = [
        {"table": "T", "columns": ["A", "b"], "k": 2},
        {"table": "t", "columns": ["b"], "k": 2},
        {"table": "none", "columns": ["a"], "k": 2},
    ]
    project.job(risk=risk).run()
    counts = [(each["groups"], each["smallest"]) for each in verdict(project, 0)["risk"]]
    assert counts == [(2, 2), (2, 2), (0, None)]
    project.job(risk=[risk[0] | {"k": 3}])
    assert "4 rows in 2 groups of fewer than 3" in project.cli("verify").stdout


def test_a_column_that_has_gone_is_not_counted(project):
    patients(project)
    project.job(target={"url": "sqlite:///out.db"}, risk=RISK).run()
    Sqlite(project.folder / "out.db").execute("ALTER TABLE t DROP COLUMN sex")
    found = verdict(project, 1)
    assert found["risk"] == []
    assert "group-sizes" in [scope["code"] for scope in found["unchecked"]]


@pytest.mark.parametrize(
    ("table", "column", "message"),
    [
        ("other", "area", 'There is no table "other"'),
        ("t", "zip", 'The job renames it: write "area"'),
        ("t", "sex", "The job leaves it out"),
        ("t", "aera", 'Did you mean "area"?'),
        ("t", "area.code", "whole columns"),
    ],
)
def test_validate_checks_the_names(project, table, column, message):
    patients(project)
    project.job("rename zip area", "drop sex", risk=[{"table": table, "columns": [column], "k": 2}])
    (error,) = [each for each in project.findings() if each["severity"] == "error"]
    assert message in error["message"]


def test_validate_refuses_to_count_a_change_log(project):
    event = {"op": "c", "before": None, "after": {"a": 1}, "source": {"table": "t", "lsn": 1}}
    project.write("data/t/1.jsonl", json.dumps(event))
    risk = [{"table": "t", "columns": ["a"], "k": 2}]
    project.job(source={"format": "debezium"}, mode="changes", risk=risk)
    assert any("a change log has a row for each" in each["message"] for each in project.findings())
