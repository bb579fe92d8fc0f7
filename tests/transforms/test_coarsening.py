"""bucket, clamp, set and replace, the tests of filter, and conditions, against plain Python."""

import math
import operator
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.changes import debezium
from tests.servers import sqlite  # noqa: F401 (fixture)
from tests.transforms.chains import applied, batches, cells, each

CENTS = st.decimals(-9000, 9000, places=2)
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@given(batches(st.integers(-(2**62), 2**63 - 1), pa.int64()), st.integers(1, 10**9))
def test_bucket_of_integers(batch, width):
    result = applied([f"bucket c {width}"], batch).batch
    assert cells(result) == each(batch, lambda n: n // width * width)


@given(batches(CENTS, pa.decimal128(6, 2)), st.sampled_from(["0.05", "2.5", "100"]))
def test_bucket_of_decimals(batch, width):
    result = applied([f"bucket c {width}"], batch).batch
    assert result.schema == batch.schema
    assert cells(result) == each(batch, lambda n: math.floor(n / Decimal(width)) * Decimal(width))


@given(batches(CENTS.map(float), pa.float64()), st.sampled_from(["0.1", "0.05", "10"]))
def test_bucket_of_floats_goes_by_their_decimal_digits(batch, width):
    def edge(number):
        return float(Fraction(str(number)) // Fraction(width) * Fraction(width))

    assert cells(applied([f"bucket c {width}"], batch).batch) == each(batch, edge)


@pytest.mark.parametrize(("kind", "lowest"), [(pa.int8(), -120), (pa.decimal128(2, 0), -90)])
def test_a_band_below_the_range_of_the_type_is_a_bad_row(kind, lowest):
    chunk = applied(
        ["bucket c 10"], pa.record_batch({"c": pa.array([lowest, lowest - 1, 5], kind)})
    )
    assert cells(chunk.batch) == [lowest, 0]
    assert [(reject.line, reject.step) for reject in chunk.tally.rejects] == [(2, "bucket c")]


@given(batches(st.dates(), pa.date32()), st.dates(), st.dates())
def test_clamp(batch, one, other):
    least, most = sorted([one, other])
    for directive, reference in {
        f"clamp c {least} {most}": lambda day: min(max(day, least), most),
        f"clamp c - {most}": lambda day: min(day, most),
    }.items():
        assert cells(applied([directive], batch).batch) == each(batch, reference)


@pytest.mark.parametrize(
    ("old", "text", "new"),
    [
        ("secret", '"a b"', "a b"),
        (7, "-3", -3),
        (Decimal("1.50"), "2", Decimal("2.00")),
        (date(1969, 7, 20), "2000-01-01", date(2000, 1, 1)),
        (
            datetime(1969, 7, 20, tzinfo=UTC),
            "2000-01-01T12:00:00",
            datetime(2000, 1, 1, 12, tzinfo=UTC),
        ),
        (b"secret", "YWI=", b"ab"),
    ],
)
def test_set(old, text, new):
    batch = pa.record_batch({"c": [old, None]})
    result = applied([f"set c {text}"], batch).batch
    assert (cells(result), result.schema) == ([new, None], batch.schema)


@given(batches())
def test_replace(batch):
    result = applied([r"replace c (a|b)+1? <\1>"], batch).batch
    assert cells(result) == each(batch, lambda text: re.sub("(a|b)+1?", r"<\1>", text))


@given(batches(CENTS, pa.decimal128(6, 2)), st.sampled_from(list(COMPARISONS)), CENTS)
def test_filter_compares_in_the_type_of_the_column(batch, test, bound):
    expected = [n for n in cells(batch) if n is not None and COMPARISONS[test](n, bound)]
    assert cells(applied([f"filter c {test} {bound}"], batch).batch) == expected


@pytest.mark.parametrize(
    ("directive", "code"),
    [
        ("bucket n 0", "syntax"),
        ("bucket n 0.5", "wrong-type"),
        ("bucket s 10", "wrong-type"),
        ("clamp n 9 1", "syntax"),
        ("clamp n - -", "syntax"),
        ("clamp n 2024-01-01 -", "wrong-type"),
        ("set n one", "wrong-type"),
        ("replace s ( x", "syntax"),
        (r"replace s a \2", "syntax"),
        ("filter s > 10", "wrong-type"),
        ("filter n > ten", "wrong-type"),
        ("filter n = 1", "syntax"),
        ({"directive": "anonymize n", "when": "s in a"}, "wrong-type"),
        ({"directive": "drop n", "when": "s in a"}, "syntax"),
        ({"directive": "nullify n", "when": "s is a"}, "syntax"),
        ({"directive": "nullify n", "when": "z in a"}, "unknown-column"),
        ({"directive": "nullify n", "when": "n in one"}, "wrong-type"),
    ],
)
def test_what_cannot_work_is_refused(project, directive, code):
    project.write("data/t.parquet", pa.table({"n": [1], "s": ["a"]}))
    assert project.job(directive).codes() == [code]


PHONES = {"directive": "nullify phone", "when": "country in DE FR"}


def test_a_condition_leaves_the_other_rows_alone(project):
    rows = [
        {"country": c, "phone": "1", "to": [{"n": "ab"}] * n}
        for n, c in enumerate(["DE", "US", "FR", None])
    ]
    project.write("data/t.parquet", pa.Table.from_pylist(rows))
    report = project.job(
        PHONES, {"directive": "mask to[].n left * 1", "when": "phone is-null"}
    ).run()
    assert [row["phone"] for row in project.rows()] == [None, "1", None, "1"]
    assert [[to["n"] for to in row["to"]] for row in project.rows()] == [
        [],
        ["ab"],
        ["a*"] * 2,
        ["ab"] * 3,
    ]
    assert report["tables"]["t"]["transformations"][0] == {"step": "nullify phone", "matched": 2}
    assert project.codes("verify") == []


def test_a_condition_that_no_row_can_meet(project):
    project.write("data/t.csv", "country,phone\nde,1\n")
    assert "hidden-condition" in project.job("anonymize country", PHONES).codes()
    assert 'no row meets its "when"' in project.job(PHONES).succeeds("run").stderr


def test_changes_move_rows_across_conditions_and_bad_values(project, sqlite):  # noqa: F811
    def after(position, **row):
        event = debezium.event("u", position, after={"id": 1, **row})
        debezium.write(project, f"{position}.json", event)
        report = project.run()["tables"]["t"]
        return sqlite.rows("SELECT country, phone, n FROM t"), len(report.get("rejects", []))

    columns = [debezium.ID, {"name": "n", "type": "decimal(2,0)"}, "*"]
    debezium.job(
        project, PHONES, "bucket n 10", columns=columns, target=sqlite.settings, maxRejects=1
    )
    assert after(1, country="US", phone="1", n=15) == ([("US", "1", 10)], 0)
    assert after(2, country="DE", phone="1", n=15) == ([("DE", None, 10)], 0)
    assert after(3, country="DE", phone="1", n=-99) == ([], 1)
    assert after(4, country="US", phone="2", n=25) == ([("US", "2", 20)], 0)
