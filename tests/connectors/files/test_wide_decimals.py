"""Arrow lets a number wrap around or become 0 when it has far too many digits for its decimal."""

import sqlite3
from contextlib import closing, suppress
from decimal import Decimal

import pyarrow as pa
import pytest

from beam_xform.model import parsing

LAYOUTS = {"csv": "v\n1\n{}\n", "jsonl": '{{"v":1}}\n{{"v":{}}}\n'}


def job(project, suffix, kind, number):
    project.write(f"data/t.{suffix}", LAYOUTS[suffix].format(number))
    return project.job(columns=[{"name": "v", "type": kind}], target={"format": "parquet"})


@pytest.mark.parametrize("suffix", LAYOUTS)
@pytest.mark.parametrize(
    ("kind", "number"),
    [
        ("decimal(38,18)", "350000000000000000000"),
        ("decimal(38,10)", "12e36"),
        ("decimal(38,0)", "9" * 39),
        ("decimal(5,2)", str(2**128 + 5)),
        ("decimal(76,0)", str(2**256 + 5)),
    ],
)
def test_a_number_that_is_too_large_is_refused(project, suffix, kind, number):
    message = job(project, suffix, kind, number).failure(1)
    assert "cannot be read as decimal" in message
    assert number not in message


@pytest.mark.parametrize("suffix", LAYOUTS)
@pytest.mark.parametrize(
    ("kind", "number"),
    [
        ("decimal(38,0)", "1e-39"),
        ("decimal(38,0)", f"7.{'0' * 29}1e-9"),
        ("decimal(5,2)", "-1E-41"),
        ("decimal(5,2)", '"7.01e-39"'),
        ("decimal(5,2)", f"0.{'0' * 40}1"),
        ("decimal(5,2)", f"7.5{'0' * 40}"),
        ("decimal(5,2)", f"0.{'3' * 41}"),
    ],
)
def test_a_number_with_too_long_a_fraction_is_not_read_as_zero(project, suffix, kind, number):
    assert "cannot be read as decimal" in job(project, suffix, kind, number).failure(1)


@pytest.mark.parametrize("suffix", LAYOUTS)
@pytest.mark.parametrize("number", ["0e-10", "1e-18", f"-{'9' * 20}.{'9' * 18}", "1.5E19"])
def test_the_largest_and_the_smallest_numbers_are_read(project, suffix, number):
    job(project, suffix, "decimal(38,18)", number).run()
    assert project.rows() == [{"v": 1}, {"v": Decimal(number)}]


@pytest.mark.parametrize("kind", [pa.decimal128(10, 2), pa.decimal128(38, 0), pa.decimal256(76, 9)])
def test_a_number_of_any_length_is_exact_or_refused(kind):
    exact = 0
    for n in range(1, 200):
        for text in (f"7.5{'0' * n}", f"0.{'3' * n}", f"7e-{n}", f"1{'0' * n}e-{n}", "9" * n):
            with suppress(ValueError):
                assert parsing.as_decimals(pa.array([text]), kind)[0].as_py() == Decimal(text)
                exact += 1
    assert exact > 30


def test_such_a_number_in_sqlite_is_kept_as_text(project):
    with closing(sqlite3.connect(project.folder / "shop.db")) as database, database:
        database.executescript("CREATE TABLE t (v DECIMAL(5,2)); INSERT INTO t VALUES (7e-41)")
    project.job(source={"url": "sqlite:///shop.db"}).run()
    assert [Decimal(row["v"]) for row in project.rows()] == [Decimal("7e-41")]
