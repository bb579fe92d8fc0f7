"""Python collects cycles by their number, so one that holds Arrow's memory can stay for long."""

import gc
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_xform import Job
from beam_xform.plan import Plan

LARGE = (pa.Array, pa.Buffer, pa.ChunkedArray, pa.RecordBatch, pa.Table, pq.FileMetaData)


def left_in_cycles(work):
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        work()
        gc.collect()
        return [*gc.garbage, *gc.get_referents(*gc.garbage)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet", "avro"])
def test_a_piece_that_has_been_read_is_freed_at_once(project, small_chunks, file_format):
    project.write("data/t.parquet", pa.table({"v": [f"row {n}" for n in range(500)]}))
    project.job(target={"format": file_format}).run()
    project.job(source={"url": "out/"}, target={"url": "again/"})
    (table,) = [each.source for each in Plan.of(Job.load(project.job_path)).tables]

    def read():
        pieces = (piece for share in table.shares() for piece in table.split(share))
        chunks = (chunk for piece in pieces for chunk in table.read(piece, table.schema, 0))
        assert sum(chunk.batch.num_rows for chunk in chunks) == 500

    assert not {type(each) for each in left_in_cycles(read) if isinstance(each, LARGE)}


def test_the_search_finds_an_array_in_a_cycle():
    def leave_one():
        cycle = [pa.array([1])]
        cycle.append(cycle)

    assert any(isinstance(each, LARGE) for each in left_in_cycles(leave_one))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_command_reserves_little_memory_that_it_does_not_use(monkeypatch):
    for name in ("ARROW_DEFAULT_MEMORY_POOL", "MIMALLOC_ARENA_RESERVE"):
        monkeypatch.delenv(name, raising=False)
    script = """
import beam_xform.cli, pyarrow as pa
from beam_xform.transforms.hashing import hex_digests
def reserved():
    return int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10
before, digests = reserved(), hex_digests(pa.array(map(str, range(5000))), "sha256", b"")
print(reserved() - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 256 << 20
