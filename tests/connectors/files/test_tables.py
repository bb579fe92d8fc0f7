"""Which files make a table, and what goes from one format to another."""

import gzip
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import read_rows

FORMATS = ["csv", "tsv", "jsonl", "parquet", "avro"]
TYPED = {
    "long": 9007199254740993,
    "decimal": Decimal("-12345678901234567890.1234567890"),
    "day": date(1, 1, 1),
    "local": datetime(9999, 12, 31, 23, 59, 59, 999999),
    "instant": datetime(1969, 12, 31, 23, tzinfo=UTC),
    "time": time(23, 59, 1),
    "id": uuid.UUID(int=7),
    "bytes": b"\0\xff",
    "empty": "",
    "nested": {"list": [1, None], "record": {"text": "é"}},
}


def test_files_of_a_table_are_matched_by_name_and_keep_their_order(project):
    project.write("data/t/1.csv", "a,b\n1,2\n")
    project.write("data/t/2.csv.gz", gzip.compress(b"B;A\n4;3\n"))
    project.write("data/t/deeper/3.csv", "a\n5\n")
    project.write("data/t/_SUCCESS", "")
    project.write("data/t/.hidden.csv", "a,b\n7,8\n")
    assert project.job().codes() == ["missing-column"]
    assert project.previewed() == [
        {"a": "1", "b": "2"},
        {"a": "3", "b": "4"},
        {"a": "5", "b": None},
    ]


def test_a_column_that_only_a_late_file_has(project):
    project.write("data/t/1.csv", "a\n1\n")
    project.write("data/t/2.csv", "a,pin\n2,1234\n")
    assert "late-column" in project.job().failure(2)
    assert "column-left-behind" in project.job(columns=["a"]).codes()
    assert project.previewed() == [{"a": "1"}, {"a": "2"}]
    assert project.job("mask pin left * 0").previewed()[1] == {"a": "2", "pin": "****"}


def test_files_that_type_a_column_differently(project):
    project.write("data/t/1.parquet", pa.table({"a": pa.array([1], pa.int8())}))
    project.write("data/t/2.parquet", pa.table({"a": [2**40]}))
    assert project.job().previewed() == [{"a": 1}, {"a": 2**40}]
    project.write("data/t/3.parquet", pa.table({"a": [0.5]}))
    assert '3.parquet has "a" as double' in project.failure(1)


@pytest.mark.parametrize("source", ["data/", "data/t/", "data/t/*/*.jsonl"])
def test_partition_folders_are_columns(project, source):
    project.write("data/t/city=New%20York/0.jsonl", '{"a":1}\n')
    project.write("data/t/city=__HIVE_DEFAULT_PARTITION__/0.jsonl", '{"a":2}\n')
    project.job("mask city left * 5", source={"url": source})
    assert project.previewed() == [{"a": 1, "city": "New Y***"}, {"a": 2, "city": None}]


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_the_files_of_a_table_format_are_not_its_rows(project, log):
    project.write("data/t/data/0.parquet", pa.table({"a": [1]}))
    project.write(f"data/t/{log}", "{}")
    assert "still hold deleted rows" in project.job().failure(2)


def test_a_glob_or_path_is_the_named_table(project):
    project.write("data/export [1]/jan.csv", "a\nxy\n")
    project.write("data/feb.csv", "a\nzz\n")
    assert project.job("mask a left * 1", source={"url": "data/f*.csv"}).previewed() == [
        {"a": "z*"}
    ]
    tables = [{"table": "t", "path": "export [1]"}]
    assert project.job("mask a left * 1", tables=tables).previewed() == [{"a": "x*"}]


def test_a_glob_with_all_tables_has_one_for_each_stem(project):
    project.write("data/t.csv", "a\nxy\n")
    project.write("data/u.csv", "a\nzz\n")
    project.job("mask a left * 1", source={"url": "data/*.csv"}, tables="*").run()
    assert (project.rows("t"), project.rows("u")) == ([{"a": "x*"}], [{"a": "zz"}])


@pytest.mark.parametrize("name", ["../up", "/abs", "_hidden", "a*b%2F"])
def test_a_table_name_stays_inside_the_target(project, name):
    project.write("data/t.csv", "a\n1\n")
    project.job(tables=[{"table": name, "path": "t.csv"}]).run()
    (part,) = project.folder.rglob("part-*")
    assert part.parent.parent == project.out
    report = project.job(source={"url": "out/"}, target={"url": "again/"}).run()
    assert list(report["tables"]) == [name]


@pytest.mark.parametrize("middle", FORMATS)
def test_large_files_go_in_pieces_and_in_order(project, small_chunks, middle):
    rows = [{"n": str(n), "text": f'line\n"{n}"\t' if n % 3 else None} for n in range(600)]
    project.write("data/t.parquet", pa.Table.from_pylist(rows))
    project.job(target={"url": f"one/t.{middle}"}).run()
    assert sorted(path.name for path in (project.folder / "one").iterdir()) == [
        f"_t.{middle}.report.json",
        f"t.{middle}",
    ]
    null = "" if middle in ("csv", "tsv") else None
    assert read_rows(project.folder / f"one/t.{middle}") == [
        row | {"text": row["text"] or null} for row in rows
    ]
    project.job(source={"url": "one/"}, target={"format": "parquet"}).run()
    assert project.rows() == rows
    assert len(project.parts()) > 5 or middle == "avro"


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_avro_is_cut_between_blocks(project, small_chunks, codec):
    schema = {"type": "record", "name": "R", "fields": [{"name": "n", "type": "long"}]}
    rows = [{"n": n} for n in range(1000)]
    with project.write("data/t.avro", "").open("wb") as file:
        fastavro.writer(file, schema, rows, codec, sync_interval=100)
    project.job().run()
    assert (project.rows(), len(project.parts()) > 2) == (rows, True)


@pytest.mark.parametrize(
    ("offset", "damage"),
    [(-1, b"?"), (0, b"\x01"), (1, b"\x01"), (1, b"\xfe" * 8), (1, b"\x02")],
    ids=["marker", "negative count", "negative size", "huge size", "short size"],
)
def test_a_damaged_avro_block_is_not_passed_over(project, small_chunks, offset, damage):
    schema = {"type": "record", "name": "R", "fields": [{"name": "n", "type": "long"}]}
    with (path := project.write("data/t.avro", "")).open("wb") as file:
        fastavro.writer(file, schema, [{"n": n} for n in range(1000)], sync_interval=40)
    with path.open("r+b") as file:
        file.seek(list(fastavro.block_reader(file))[20].offset + offset)
        file.write(damage)
    assert "not a whole, sound Avro file" in project.job().failure(1)


@pytest.mark.parametrize("target", ["parquet", "avro"])
def test_types_survive(project, target):
    rows = [TYPED, dict.fromkeys(TYPED)]
    project.write("data/t.parquet", pa.Table.from_pylist(rows))
    project.job(target={"format": target}).run()
    assert project.rows() == rows
    assert project.codes("verify") == []


def test_types_as_text(project):
    project.write("data/t.parquet", pa.Table.from_pylist([TYPED]))
    assert project.job(target={"url": "t.csv.gz"}).codes() == ["partial-type"] * 2
    project.run()
    assert gzip.decompress((project.folder / "t.csv.gz").read_bytes()).decode().split("\n")[1] == (
        "9007199254740993,-12345678901234567890.1234567890,0001-01-01,9999-12-31T23:59:59.999999,"
        "1969-12-31T23:00:00Z,23:59:01.000000,00000000-0000-0000-0000-000000000007,AP8=,"
        '"","{""list"":[1,null],""record"":{""text"":""é""}}"'
    )


@pytest.mark.parametrize("target", ["parquet", "avro", "jsonl"])
def test_required_members_of_a_null_record(project, target):
    required = [pa.field(name, pa.string(), nullable=False) for name in "ab"]
    records = pa.array([{"a": "xy", "b": "z"}, None], pa.struct(required))
    project.write("data/t.parquet", pa.table({"r": records}))
    project.job("mask r.a left * 1", target={"format": target}).run()
    assert project.rows() == [{"r": {"a": "x*", "b": "z"}}, {"r": None}]


def test_a_mask_frees_an_enum_from_its_symbols(project):
    enum = {"type": "enum", "name": "Suit", "symbols": ["HEARTS"]}
    schema = {"type": "record", "name": "R", "fields": [{"name": "s", "type": enum}]}
    with project.write("data/t.avro", "").open("wb") as file:
        fastavro.writer(file, schema, [{"s": "HEARTS"}])
    project.job("mask s left * 1").run()
    assert read_rows(project.parts()[0]) == [{"s": "H*****"}]
    assert b"HEARTS" not in project.parts()[0].read_bytes()


def test_validate_says_what_the_target_cannot_hold(project):
    project.write("data/t.parquet", pa.table({"Full Name": [1], "d": pa.array([1], "duration[s]")}))
    codes = project.job(target={"format": "avro"}).codes()
    assert codes == ["unsupported-name", "unsupported-type"]


def test_nesting_beyond_the_limit(project):
    value = 1
    for _ in range(33):
        value = {"a": value}
    pq.write_table(pa.table({"deep": [value]}), project.write("data/t.parquet", ""))
    assert "limit of 32 levels" in project.job().failure(1)


@pytest.mark.parametrize("name", ["t.parquet", "t.avro", "t.csv.gz"])
def test_a_file_that_was_cut_short(project, name):
    project.write("data/t.csv", "a\n" + "".join(f"{n}\n" for n in range(500)))
    project.job(target={"url": f"cut/{name}"}).run()
    project.write(f"cut/{name}", (project.folder / "cut" / name).read_bytes()[:-20])
    assert "Copy it again" in project.job(source={"url": "cut/"}).failure(1)
