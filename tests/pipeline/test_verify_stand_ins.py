"""What verify makes of results that look like real values."""

from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

IDS = list(range(1, 301))
CODES = [f"A{n:03}" for n in IDS]
DAYS = [date(2024, 1, 1) + timedelta(n) for n in IDS]


def verified(project, tables, **directives):
    for name, columns in tables.items():
        project.write(f"data/{name}.parquet", pa.table(columns))
    blocks = [{"tableName": t, "columnTransformations": d} for t, d in directives.items()]
    project.job(tableTransformations=blocks).run()
    return errors(project)


def errors(project):
    findings = project.findings("verify")
    return [(each["code"], each["column"]) for each in findings if each["severity"] == "error"]


@pytest.mark.parametrize(
    ("directives", "expected"),
    [
        (["scramble customer_id"], []),
        (["rename customer_id c"], [("leak", "c")]),
        ([{"directive": "scramble customer_id", "when": "n < 9"}], [("leak", "customer_id")]),
    ],
    ids=["scrambled", "in clear", "partly in clear"],
)
def test_a_foreign_key_with_its_parents_numbers(project, directives, expected):
    tables = {"customers": {"id": IDS}, "orders": {"customer_id": IDS, "n": IDS}}
    assert verified(project, tables, customers=["scramble id"], orders=directives) == expected


def test_a_copy_of_scrambled_text_is_a_leak(project):
    tables = {"t": {"code": CODES, "other": CODES, "copy": CODES}}
    assert (
        verified(project, tables, t=["scramble code", "scramble other"]) == [("leak", "copy")] * 2
    )


@pytest.mark.parametrize(
    ("other", "values", "expected"),
    [
        ("paid", DAYS[::-1], []),
        ("paid", DAYS, [("leak", "paid")]),
        ("paid", list(map(str, DAYS)), [("leak", "paid")]),
        ("last_seen", DAYS[::-1], [("leak", "last_seen")]),
    ],
    ids=["by chance", "copy", "copy as text", "namesake"],
)
def test_days_that_a_shifted_column_shares(project, other, values, expected):
    tables = {"t": {"id": IDS, "seen": DAYS, "left": DAYS[::-1][1:] + DAYS[-1:], other: values}}
    assert verified(project, tables, t=["shift seen 9 by id", "shift left 9 by id"]) == expected


@pytest.mark.parametrize("column", ["code", "seen", "token"])
def test_a_column_that_was_put_back_in_clear(project, column):
    columns = {"id": IDS, "code": CODES, "seen": DAYS, "token": [f"name {n}" for n in IDS]}
    directives = ["scramble code", "shift seen 9 by id", "encrypt token"]
    assert verified(project, {"t": columns}, t=directives) == []
    [part] = project.parts()
    written = pq.read_table(part)
    at = written.column_names.index(column)
    pq.write_table(written.set_column(at, written.field(at), [columns[column]]), part)
    assert ("leak", column) in errors(project)
