"""The columnar decoder and encoder, against fastavro's own reader and writer."""

import io
from datetime import UTC

import fastavro
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_xform.connectors.base import Request
from beam_xform.connectors.files.formats.avro import AvroReader, AvroWriter
from beam_xform.connectors.files.table import FileTable
from beam_xform.job import spec

LONGS = st.integers(-(2**63), 2**63 - 1)
CENTS = st.decimals(-(10**9), 10**9, places=2)
DECIMAL = {"logicalType": "decimal", "precision": 12, "scale": 2}
RECORD = {"type": "record", "name": "In", "fields": [{"name": "n", "type": "long"}]}
FLAT = [
    ("boolean", st.booleans()),
    ("int", st.integers(-(2**31), 2**31 - 1)),
    ("long", LONGS),
    ("float", st.floats(width=32, allow_nan=False)),
    ("double", st.floats(allow_nan=False)),
    ("string", st.text(max_size=200)),
    ("bytes", st.binary()),
    ({"type": "bytes", **DECIMAL}, CENTS),
    ({"type": "int", "logicalType": "date"}, st.dates()),
    ({"type": "long", "logicalType": "time-micros"}, st.times()),
    ({"type": "long", "logicalType": "timestamp-micros"}, st.datetimes(timezones=st.just(UTC))),
]
OTHERS = [
    ({"type": "string", "logicalType": "uuid"}, st.uuids()),
    ({"type": "fixed", "name": "Wide", "size": 20, **DECIMAL}, CENTS),
    ({"type": "fixed", "name": "Two", "size": 2}, st.binary(min_size=2, max_size=2)),
    ({"type": "enum", "name": "Suit", "symbols": ["A", "B"]}, st.sampled_from("AB")),
    ({"type": "array", "items": ["null", "long"]}, st.lists(st.none() | LONGS, max_size=3)),
    ({"type": "map", "values": ["long", "string"]}, st.dictionaries(st.text(), LONGS | st.text())),
    (RECORD, st.fixed_dictionaries({"n": LONGS})),
]


@pytest.mark.parametrize("columns", [FLAT, FLAT + OTHERS], ids=["flat", "nested"])
@pytest.mark.parametrize("null_at", [None, 0, 1])
@settings(max_examples=8)
@given(st.data())
def test_round_trip(tmp_path, columns, null_at, data):
    def optional(kind):
        return kind if null_at is None else [kind, "null"] if null_at else ["null", kind]

    fields = [{"name": f"c{at}", "type": optional(kind)} for at, (kind, _) in enumerate(columns)]
    nulls = st.nothing() if null_at is None else st.none()
    row = st.fixed_dictionaries({f"c{at}": v | nulls for at, (_, v) in enumerate(columns)})
    rows = data.draw(st.lists(row, min_size=2, max_size=6))
    with (path := tmp_path / "t.avro").open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "R", "fields": fields}, rows)

    reader = AvroReader(spec.Source(url="t"), Request.whole("t"))
    table = FileTable.inspected([str(path)], reader, print)
    batch = pa.concat_batches([chunk.batch for chunk in table.chunks(table.schema, 0)])
    flat = batch.schema.names[: len(FLAT)]
    assert batch.select(flat).to_pylist() == [{name: row[name] for name in flat} for row in rows]
    AvroWriter(spec.Target(url="t")).write(file := io.BytesIO(), table.schema, [batch[1:]])
    assert list(fastavro.reader(io.BytesIO(file.getvalue()))) == rows[1:]
