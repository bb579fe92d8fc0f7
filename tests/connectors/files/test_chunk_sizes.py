"""Chunks are bounded by bytes, whatever a file's first rows look like."""

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_xform.connectors.base import Request
from beam_xform.connectors.files.formats import FORMATS, base, format_of, parquet_sizes
from beam_xform.connectors.files.table import FileTable
from beam_xform.job import spec

CHUNK = 200_000
DISTINCT = [None] * 30_000 + [f"{'x' * 1000}{n}" for n in range(4000)]
REPEATED = [None] * 30_000 + ["y"] * 10 + ["x" * 1000] * 4000


@pytest.fixture(autouse=True)
def _lower_limits(monkeypatch):
    monkeypatch.setattr(base, "CHUNK_BYTES", CHUNK)
    monkeypatch.setattr(base, "MAX_CHUNK_BYTES", 2 * CHUNK)


def batches_of(path):
    reader = FORMATS[format_of(str(path))].reader(spec.Source(url="t"), Request.whole("t"))
    table = FileTable.inspected([str(path)], reader, print)
    return [chunk.batch for chunk in table.chunks(table.schema, 0)]


def read_in_bounded_chunks(path):
    batches = batches_of(path)
    assert max(batch.nbytes for batch in batches) < 3 * CHUNK
    assert len(batches) < 60
    return pa.concat_batches(batches)["doc"].to_pylist()


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (pa.array(DISTINCT), {}),
        (pa.array(DISTINCT), {"use_dictionary": False}),
        (pa.array(DISTINCT), {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
        (pa.array(REPEATED), {}),
        (pa.array(REPEATED), {"row_group_size": 1000}),
        (pa.array(REPEATED).dictionary_encode(), {}),
        (pa.array([value and [value] for value in REPEATED]), {}),
        (pa.array([value and {"text": value} for value in REPEATED]), {}),
        (pa.array([value and [0] * (len(value) // 8) for value in REPEATED]), {}),
    ],
    ids=range(9),
)
def test_parquet(tmp_path, values, options):
    pq.write_table(pa.table({"doc": values}), path := tmp_path / "t.parquet", **options)
    assert read_in_bounded_chunks(path) == values.to_pylist()


@pytest.mark.parametrize(("ample", "most"), [(10**6, 3 * CHUNK), (50_000, 400_000), (10, CHUNK)])
def test_parquet_chunks_grow_only_until_they_have_ample_rows(tmp_path, monkeypatch, ample, most):
    monkeypatch.setattr(parquet_sizes, "_AMPLE_ROWS", ample)
    pq.write_table(pa.table({"n": range(1_000_000)}), path := tmp_path / "t.parquet")
    largest = max(8 * len(batch) for batch in batches_of(path))
    assert 0.9 * most < largest <= most


@pytest.mark.parametrize("block_bytes", [16_000, 1_000_000, 10**9])
@pytest.mark.parametrize(
    ("kind", "values"),
    [("string", DISTINCT), ({"type": "fixed", "name": "F", "size": 1000}, [None] * 4000)],
    ids=["text", "wide NULLs"],
)
def test_avro(tmp_path, kind, values, block_bytes):
    schema = {"type": "record", "name": "R", "fields": [{"name": "doc", "type": ["null", kind]}]}
    with (path := tmp_path / "t.avro").open("wb") as file:
        fastavro.writer(file, schema, ({"doc": v} for v in values), "deflate", block_bytes)
    assert read_in_bounded_chunks(path) == values
