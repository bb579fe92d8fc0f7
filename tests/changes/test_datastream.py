"""Files of Datastream events."""

import io
import json
import shutil
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pytest

from beam_xform.errors import RunError
from tests.changes.logs import UNCHANGED, Tail
from tests.connectors.databases.jobs import CANARY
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


def write(project, name, columns, *events, method="oracle-cdc-logminer", **times):
    """Events of an Oracle table, each a change type, its sort keys and a row."""
    about = record("about", schema="string", table="string", change_type="string", tx_id="string")
    schema = record(
        "event",
        read_method="string",
        **dict.fromkeys(times, "long"),
        sort_keys={"type": "array", "items": ["string", "long"]},
        source_metadata=about,
        payload=record("payload", **columns),
    )
    records = [
        {
            "read_method": method,
            **times,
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


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["BD/FFFFF00"], ["BD/10000040"]),
        (["F/10"], ["10/F"]),
        (["bin.999999", 900], ["bin.1000000", 4]),
        (["99"], ["100"]),
        ([7, " 0x00000f.0000ffff.0010 ", 0], [7, "0x000010.00000001.0010", 0]),
        (["0000002b:000002e3:000a"], ["0000002B:000002E4:0003"]),
    ],
)
def test_sort_keys_are_compared_as_numbers(project, first, second):
    write(project, "a.avro", {"id": "long"}, ("DELETE", [5, *second], [1]))
    write(project, "b.avro", {"id": "long"}, ("INSERT", [5, *first], [1]))
    assert Tail(job(project)).changes() == [("INSERT", 1), ("DELETE", 1)]


@pytest.mark.parametrize("is_file_kept", [True, False])
def test_a_ledger_with_sort_keys_as_text_goes_on(project, is_file_kept):
    path = write(project, "a.avro", {"id": "long"}, ("INSERT", [5, "BD/FFFFF00"], [1]))
    tail, text = Tail(job(project)), f"{5:020}\tBD/FFFFF00\t{1:020}"
    applied = {"version": "0@0", "count": 1, "check": zlib.crc32(text.encode())}
    files = {"a.avro": applied | {"reach": {"t": text}}}
    tail.position = {"files": files, "forgotten": {}, "since": {"t": {"id": text}}}
    if not is_file_kept:
        path.unlink()
    write(project, "b.avro", {"id": "long"}, ("DELETE", [5, "BD/10000040"], [1]))
    assert tail.changes() == [("DELETE", 1)]


def test_text_in_sort_keys_is_neither_stored_nor_shown(project):
    write(project, "a.avro", {"id": "long"}, ("INSERT", [5, CANARY], [1]), method="backfill")
    assert CANARY not in json.dumps(job(project).run())
    write(project, "b.avro", {"id": "long"}, ("INSERT", [6, CANARY], [2]))
    message = project.failure(1)
    assert "unknown form" in message and CANARY not in message


def test_a_column_of_several_types_can_be_left_out(project):
    write(project, "a.avro", {"id": "long", "v": ["long", "string"]}, ("INSERT", [1], (1, 2)))
    assert 'give "v" a union of several types' in job(project).failure(2)
    assert Tail(job(project, columns=["id"])).changes() == [("INSERT", 1)]


def test_a_backfill_may_show_an_insert_that_was_made_while_it_ran(project, sqlite):
    columns = {"id": "long", "v": "string"}
    write(project, "a", columns, ("INSERT", [1], (1, "b")), method="backfill", read_timestamp=9)
    write(project, "b", columns, ("INSERT", [5], (1, "a")), source_timestamp=5)
    job(project, tables=[{"table": "t", "primaryKey": ["id"]}], target=sqlite.settings).run()
    assert sqlite.rows("SELECT * FROM t") == [(1, "a")]
    write(project, "c", columns, ("INSERT", [10], (1, "c")), source_timestamp=10)
    assert "two rows of t the same" in project.failure(1)
