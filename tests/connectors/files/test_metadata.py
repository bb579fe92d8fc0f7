"""A value that the job keeps from the rows is not written beside them either."""

import base64

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

CANARY = "CANARY"
TARGETS = pytest.mark.parametrize("target", ["parquet", "avro"])


def everything_written(project):
    """The files' bytes, with what Parquet encodes or compresses spelt out."""
    found = b"".join(project.snapshot().values())
    for part in project.parts():
        if part.suffix == ".parquet":
            footer = pq.read_metadata(part)
            found += base64.b64decode(footer.metadata[b"ARROW:schema"])
            table = pq.ParquetFile(part, read_dictionary=range(footer.num_columns)).read()
            for chunk in (chunk for column in table.columns for chunk in column.chunks):
                found += str(getattr(chunk, "dictionary", chunk).to_pylist()).encode()
    return found.decode(errors="replace")


def write_avro(project, fields, rows, **more):
    schema = {"type": "record", "name": "R", "fields": fields, **more}
    with project.write("data/t.avro", "").open("wb") as file:
        fastavro.writer(file, schema, rows, metadata={"note": CANARY})


@TARGETS
@pytest.mark.parametrize("directive", ["anonymize v", "nullify v", "drop v", "filter id in 1"])
def test_parquet_metadata_dictionaries_and_statistics(project, target, directive):
    note = {"comment": f"such as {CANARY}"}
    record = pa.struct([pa.field("x", pa.int64(), metadata=note)])
    columns = {
        "id": pa.array([1, 2]),
        "v": pa.array(["plain", CANARY]).dictionary_encode(),
        "r": pa.array([[{"x": 1}]] * 2, pa.list_(record)),
    }
    fields = [pa.field(name, values.type, metadata=note) for name, values in columns.items()]
    project.write("data/t.parquet", pa.table(columns, pa.schema(fields, note)))
    project.job(directive, target={"format": target}).run()
    assert project.rows()[0]["r"] == [{"x": 1}]
    assert CANARY not in everything_written(project)


@TARGETS
def test_avro_docs_defaults_and_properties(project, target):
    notes = {"doc": CANARY, "example": CANARY, "aliases": [CANARY]}
    member = {"name": "x", "type": {"type": "string", **notes}, "default": CANARY, **notes}
    fields = [
        {"name": "pin", "type": "string", "default": CANARY, **notes},
        {"name": "r", "type": {"type": "record", "name": "In", "fields": [member], **notes}},
        {"name": "u", "type": ["long", {"type": "enum", "name": "E", "symbols": ["A"], **notes}]},
    ]
    write_avro(project, fields, [{"pin": CANARY, "r": {"x": "y"}, "u": 1}], **notes)
    project.job("anonymize pin", target={"format": target}).run()
    assert CANARY not in everything_written(project)


def write_enums(project):
    fields = [
        {"name": "id", "type": "long"},
        {
            "name": "now",
            "type": {"type": "enum", "name": "State", "symbols": ["WELL", "ILL", CANARY]},
        },
        {"name": "past", "type": {"type": "array", "items": "State"}},
        {"name": "either", "type": ["long", "State"]},
        {"name": "suit", "type": {"type": "enum", "name": "Suit", "symbols": ["CLUB", "HEART"]}},
    ]
    row = {"id": 1, "now": "ILL", "past": ["WELL"], "either": 5, "suit": "HEART"}
    write_avro(project, fields, [row, row | {"id": 2, "now": CANARY}])


@TARGETS
@pytest.mark.parametrize(
    ("directives", "columns"),
    [
        (["anonymize now"], None),
        (["nullify now"], None),
        (["drop now"], None),
        (["filter id in 1"], None),
        ([], ["id", "past", "either", "suit"]),
    ],
    ids=["anonymized", "nullified", "dropped", "filtered", "not selected"],
)
def test_enum_symbols(project, target, directives, columns):
    write_enums(project)
    project.job(*directives, columns=columns, target={"format": target}).run()
    assert [project.rows()[0][name] for name in ("past", "suit")] == [["WELL"], "HEART"]
    assert CANARY not in everything_written(project)
    assert project.cli("verify").exit_code == 0


def test_an_enum_that_tells_nothing_is_kept(project):
    write_enums(project)
    project.job("anonymize now", "rename suit colour").run()
    with project.parts()[0].open("rb") as file:
        kept = fastavro.reader(file).writer_schema["fields"][-1]
    assert (kept["name"], kept["type"]["symbols"]) == ("colour", ["CLUB", "HEART"])


@TARGETS
def test_the_search_finds_symbols_that_are_written(project, target):
    enum = {"type": "enum", "name": "State", "symbols": ["WELL", CANARY]}
    write_avro(project, [{"name": "now", "type": enum}], [{"now": "WELL"}])
    project.job(target={"format": target}).run()
    assert CANARY in everything_written(project)
