import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.transforms.chains import TEXT, applied, cells
from tests.transforms.reference import offset

DAY = date(2024, 1, 31)
FORWARD, BACK = (next(n for n in range(99) if offset(str(n), 30) * way > 5) for way in (1, -1))


def shifted(values, subjects, days=30):
    batch = pa.record_batch({"id": subjects, "c": values})
    return applied([f"shift c {days} by id"], batch)


@given(TEXT.filter(str.strip), st.dates(date(200, 1, 1), date(9000, 1, 1)), st.integers(1, 40_000))
def test_dates(subject, day, days):
    assert cells(shifted([day], [subject], days).batch) == [day + timedelta(offset(subject, days))]


def test_every_offset_but_zero_occurs():
    results = cells(shifted([DAY] * 12_000, range(12_000), 3).batch)
    assert {(result - DAY).days for result in results} == {-3, -2, -1, 1, 2, 3}


@pytest.mark.parametrize(
    ("subjects", "text"),
    [
        (pa.array([7], pa.int8()), "7"),
        (pa.array([Decimal("7.00")]), "7"),
        (pa.array(["7   "]), "7"),
        (pa.array([uuid.UUID(int=10).bytes], pa.uuid()), "00000000-0000-0000-0000-00000000000a"),
    ],
)
def test_the_subject_is_its_text(subjects, text):
    assert cells(shifted([DAY], subjects, 9999).batch) == [DAY + timedelta(offset(text, 9999))]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin"])
def test_a_timestamp_moves_by_whole_days_across_a_change_of_the_clocks(unit, zone):
    moments = [datetime(year, 3, 29, 1, 30, tzinfo=UTC) for year in (1960, 2024)]
    kind, step = pa.timestamp(unit, zone), timedelta(offset(str(FORWARD), 30))
    results = shifted(pa.array(moments, kind), [FORWARD] * 2).batch["c"]
    assert results.equals(pa.array([moment + step for moment in moments], kind))


def test_no_subject_gives_null_even_in_a_required_column(project):
    schema = pa.schema([("id", pa.string()), pa.field("c", pa.date32(), nullable=False)])
    project.write("data/t.parquet", pa.table([[None, " "], [DAY, date.max]], schema))
    project.job("shift c 30 by id").run()
    assert [row["c"] for row in project.rows()] == [None, None]


def test_the_subject_is_read_before_other_directives_change_it():
    batch = pa.record_batch({"id": [7], "c": [[DAY, None]]})
    chunk = applied(["scramble id", "shift c[] 30 by id"], batch)
    assert cells(chunk.batch) == [[DAY + timedelta(offset("7", 30)), None]]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([date.min, date.max]),
        pa.array([datetime.min, datetime.max]),
        pa.array([2**31 - 1, 1 - 2**31], pa.date32()),
        pa.array([2**63 - 1, 1 - 2**63], pa.timestamp("us", "UTC")),
    ],
)
def test_what_stands_for_no_date_stays(values):
    assert shifted(values, [FORWARD] * 2).batch["c"].equals(values)


@pytest.mark.parametrize(
    "values",
    [
        pa.array([date(9999, 12, 30), date(1, 1, 2)]),
        pa.array([2**31 - 2, 2 - 2**31], pa.date32()),
        pa.array([2**63 - 2, 2 - 2**63], pa.timestamp("ns")),
    ],
)
def test_moving_off_the_calendar_is_a_bad_row(values):
    assert len(shifted(values, [FORWARD, BACK]).tally.rejects) == 2
    assert len(shifted(values, [BACK, FORWARD]).batch) == 2


@pytest.mark.parametrize(("key", "codes"), [(["id", "c"], []), (["c"], ["key-not-distinct"])])
def test_a_shifted_date_stays_a_key_only_beside_its_subject(project, key, codes):
    project.write("data/t.parquet", pa.table({"id": [7], "c": [DAY]}))
    tables = [{"table": "t", "primaryKey": key}]
    project.job("shift c 30 by id", tables=tables, target={"url": "sqlite:///out.db"})
    assert project.codes() == codes
