"""Files of Datastream events."""

import io
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pytest

from beam_xform.errors import RunError
from tests.changes.logs import UNCHANGED, Tail
from tests.support import pseudonym

STEPS = ["3-inserts", "update-delete", "pk-update"]


def job(project, *directives, **keys):
    return project.job(*directives, source={"format": "datastream"}, mode="changes", **keys)


def deliver(project, samples, name):
    folder = project.write("data/2025/01/_keep", "").parent
    return shutil.copy(samples / f"datastream/{name}.avro", folder)


def record(name, **members):
    fields = [{"name": member, "type": kind} for member, kind in members.items()]
    return {"type": "record", "name": name, "fields": fields}


def write(project, name, columns, *events):
    """Events of an Oracle table, each a change type, its sort keys and a row."""
    about = record("about", schema="string", table="string", change_type="string", tx_id="string")
    schema = record(
        "event",
        read_method="string",
        sort_keys={"type": "array", "items": ["string", "long"]},
        source_metadata=about,
        payload=record("payload", **columns),
    )
    records = [
        {
            "read_method": "oracle-cdc-logminer",
            "sort_keys": keys,
            "source_metadata": {"schema": "HR", "table": "t", "change_type": change, "tx_id": "x"},
            "payload": dict(zip(columns, row, strict=True)),
        }
        for change, keys, row in events
    ]
    fastavro.writer(file := io.BytesIO(), schema, records)
    return project.write(f"data/{name}", file.getvalue())


@pytest.mark.parametrize("order", [STEPS, STEPS[::-1]], ids=["in order", "late"])
def test_the_sample_table_with_a_run_for_each_file(project, samples, sqlite, order):
    job(project, "anonymize id", table="my_table", target=sqlite.settings)
    for step in order:
        deliver(project, samples, f"my_table-simpleTest-{step}")
        project.run()
    assert set(sqlite.rows("SELECT * FROM my_table")) == {
        (pseudonym("2"), 20),
        (pseudonym("10"), 10),
    }


def test_the_sample_with_a_composite_key(project, samples, sqlite):
    for step in STEPS:
        deliver(project, samples, f"alltypes-test-{step}")
    job(project, "anonymize numeric_field", table="alltypes", target=sqlite.settings).run()
    rows = sqlite.rows("SELECT int64_field, val, numeric_field FROM alltypes ORDER BY 1")
    assert rows == [(2, 20, pseudonym("12345.1234")), (10, 10, pseudonym("12345.1234"))]


def test_a_backfill_comes_before_its_changes(project, samples):
    deliver(project, samples, "mysql-cdc-Users")
    deliver(project, samples, "mysql-backfill-Users")
    changes = Tail(job(project)).changes()
    assert changes[0] == ("INSERT", 1, "Tester Kumar", 30, 0, "A", datetime(2023, 1, 1, tzinfo=UTC))
    assert [change[:2] for change in changes[1:4]] == [("INSERT", 2), ("DELETE", 2), ("INSERT", 4)]


def test_the_early_oracle_sample(project, samples):
    deliver(project, samples, "avro_file_ut")
    row = Tail(job(project, tables=["HR.LOCATIONS"])).table().to_pylist()[0]
    assert (row["POSTAL_CODE"], row["STATE_PROVINCE"]) == ("00989", None)
    assert row["timestamp_with_tz"] == datetime(2022, 10, 13, 14, 30, 0, 56, UTC)
    assert "row_id" not in row


def test_sort_keys_order_the_changes_of_one_millisecond(project):
    columns = {"id": "long", "v": "string"}
    write(project, "a.avro", columns, ("DELETE", [5, 100, "0x1", 0], (1, "a")))
    write(
        project,
        "b.avro",
        columns,
        ("UPDATE", [5, 99, "0x2", 0], (1, "__debezium_unavailable_value")),
        ("INSERT", [5, 99, "0x1", 0], (1, "a")),
    )
    changes = Tail(job(project)).changes()
    assert changes == [("INSERT", 1, "a"), ("UPDATE", 1, UNCHANGED), ("DELETE", 1, "a")]


def test_the_unified_types(project):
    day, micros = (
        {"type": "int", "logicalType": "date"},
        {"type": "long", "logicalType": "time-micros"},
    )
    cases = {
        "number": ({"type": "string", "logicalType": "number"}, "1.10E+3", "1100"),
        "varchar": ({"type": "string", "logicalType": "varchar", "length": 9}, "é", "é"),
        "json": ({"type": "string", "logicalType": "json"}, "[1]", "[1]"),
        "day": (day, 19753, date(2024, 1, 31)),
        "local": (
            ["null", record("datetime", date=day, time=micros)],
            {"date": 19753, "time": 1},
            datetime(2024, 1, 31, 0, 0, 0, 1),
        ),
        "decimal": (
            {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 2},
            Decimal(f"-{'9' * 36}.01"),
            Decimal(f"-{'9' * 36}.01"),
        ),
        "unsupported": ({"type": "null", "logicalType": "unsupported"}, None, None),
    }
    kinds, given, expected = zip(*cases.values(), strict=True)
    write(project, "a.avro", dict(zip(cases, kinds, strict=True)), ("INSERT", [1], given))
    assert Tail(job(project)).changes() == [("INSERT", *expected)]


@pytest.mark.parametrize("cut", [1, 17, 22, 23, 24])
def test_a_file_that_is_cut_short(project, cut):
    path = write(project, "a.avro", {"id": "long"}, ("INSERT", [1], [1]))
    tail = Tail(job(project))
    project.write("data/b.avro", path.read_bytes()[:-cut])
    with pytest.raises(RunError, match=r"b\.avro is not a whole Avro file"):
        tail.changes()


def test_a_change_without_sort_keys_is_refused(project):
    write(project, "a.avro", {"id": "long"}, ("INSERT", [], [1]))
    result = job(project).cli("validate")
    assert result.exit_code == 1
    assert "event 1 has no sort_keys" in result.output
