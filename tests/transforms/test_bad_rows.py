"""Where a row stands that a directive cannot take."""

import io
import json

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_xform.connectors.files.formats import base
from tests.servers import Sqlite

NAMES = ["Zoë" if number in (2, 299) else f"name {number}" for number in range(1, 301)]


def places(project, **keys):
    report = project.job("filter c not-in skip", "scramble c", maxRejects=9, **keys).run()
    rejects = (project.out / "_rejects/t.jsonl").read_text().splitlines()
    assert report["tables"]["t"]["rejected"] == len(rejects)
    return sorted((each["file"].split("/")[-1], each["line"]) for each in map(json.loads, rejects))


@pytest.mark.parametrize("chunk_bytes", [20, base.CHUNK_BYTES])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_csv_gives_the_line_on_which_the_row_starts(project, monkeypatch, chunk_bytes, end):
    monkeypatch.setattr(base, "CHUNK_BYTES", chunk_bytes)
    lines = ["n,c", "1,skip", "2,é", "", '3,"a', 'b"', ",", '4,"é', 'b"', "x,c", "", "5,d", "6,é"]
    project.write("data/t.csv", end.join(lines))
    found = places(project, columns=["*", {"name": "n", "type": "int"}])
    assert found == [("t.csv", line) for line in (3, 8, 10, 13)]


def test_json_lines_in_many_small_files_give_their_own_lines(project):
    for number in range(130):
        project.write(f"data/t/{number:03}.jsonl", '{"c": "a"}\n')
    project.write("data/t/001.jsonl", '{"c": "skip"}\n\n{"c": "é"}\n')
    assert places(project) == [("001.jsonl", 3)]


@pytest.mark.parametrize("suffix", ["parquet", "avro"])
def test_a_file_without_lines_gives_the_row_s_number(project, monkeypatch, suffix):
    monkeypatch.setattr(base, "CHUNK_BYTES", 1000)
    file, table = io.BytesIO(), pa.table({"c": NAMES})
    if suffix == "parquet":
        pq.write_table(table, file, row_group_size=40)
    else:
        schema = {"type": "record", "name": "t", "fields": [{"name": "c", "type": "string"}]}
        fastavro.writer(file, schema, table.to_pylist(), sync_interval=200)
    project.write(f"data/t.{suffix}", file.getvalue())
    assert places(project) == [(f"t.{suffix}", 2), (f"t.{suffix}", 299)]
    assert len(project.parts()) > 1


def test_a_database_gives_the_row_s_number_among_those_read(project):
    Sqlite(project.folder / "in.db").execute(
        "CREATE TABLE t (c TEXT); INSERT INTO t VALUES ('a'), (CAST(x'ff' AS TEXT)), ('é')"
    )
    found = places(project, source={"url": "sqlite:///in.db"})
    assert found == [("Range 1 of t", 2), ("Range 1 of t", 3)]


def test_without_an_allowance_the_run_stops_at_the_place(project):
    project.write("data/t.csv", "n,c\n1,a\n2,Zoë\n")
    message = project.job("scramble c").failure(1)
    assert 't.csv, line 3, column "c": scramble cannot take a letter' in message
    assert "Zo" not in message
