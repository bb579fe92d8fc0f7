"""Arrow lets a number wrap around when it is far too large for its decimal, or far too small."""

from decimal import Decimal

import pytest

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
    [("decimal(38,0)", "1e-39"), ("decimal(5,2)", "-1E-41"), ("decimal(5,2)", f"0.{'0' * 40}1")],
)
def test_a_number_that_is_too_small_is_not_read_as_zero(project, suffix, kind, number):
    assert "cannot be read as decimal" in job(project, suffix, kind, number).failure(1)


@pytest.mark.parametrize("suffix", LAYOUTS)
@pytest.mark.parametrize("number", ["0e-10", "1e-18", f"-{'9' * 20}.{'9' * 18}", "1.5E19"])
def test_the_largest_and_the_smallest_numbers_are_read(project, suffix, number):
    job(project, suffix, "decimal(38,18)", number).run()
    assert project.rows() == [{"v": 1}, {"v": Decimal(number)}]
