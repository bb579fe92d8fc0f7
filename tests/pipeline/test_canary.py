"""A canary in a protected column is in no name or byte that a command writes or prints.

Each case hides the canary in one way. Its seed draws the format, layout, protection, failure and
target. Only the command line is used, so the test can be run on any version.
"""

import gzip
import io
import json
import random
import tempfile
from dataclasses import dataclass, field

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

CANARY = "canary7q"
SEEDS = range(5)
TEXT, NESTED = ["csv", "tsv", "jsonl"], ["jsonl", "parquet", "avro"]
FORMATS = [*TEXT, "parquet", "avro"]
WHOLE = ["nullify {}", "drop {}", "unselected"]
ON_TEXT = ["anonymize {}", "mask {} left * 0", "nullify {}", "drop {}"]


@dataclass
class Planted:
    format: str
    files: dict
    """The content of each file, by its path in the table's folder, without the extension."""
    word: str = "secret"
    protections: list = field(default_factory=lambda: [*ON_TEXT, "unselected"])
    may_stop: bool = False
    """Whether the input is in doubt, so that refusing it is right."""


def avro_type(value):
    if isinstance(value, dict):
        fields = [{"name": name, "type": avro_type(each)} for name, each in value.items()]
        return {"type": "record", "name": f"R{len(repr(value))}", "fields": fields}
    return {"type": "array", "items": avro_type(value[0])} if isinstance(value, list) else "string"


def avro(rows, schema):
    fastavro.writer(file := io.BytesIO(), schema, rows)
    return file.getvalue()


def parquet(table):
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


def encoded(file_format, *rows):
    rows = [{"id": f"r{number}", **row} for number, row in enumerate(rows)]
    if file_format == "parquet":
        return parquet(pa.Table.from_pylist(rows))
    if file_format == "avro":
        return avro(rows, avro_type(rows[0]))
    if file_format == "jsonl":
        return "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    join = ("," if file_format == "csv" else "\t").join
    return "".join(f"{join(cells)}\n" for cells in [rows[0], *map(dict.values, rows)]).encode()


def in_a_cell(draw):
    kind, name = draw.choice(FORMATS), draw.choice(["secret", "SECRET", "Secret"])
    return Planted(kind, {"a": encoded(kind, {name: CANARY}, {name: f"to {CANARY}"})})


def in_a_nested_field(draw):
    kind = draw.choice(NESTED)
    word, row = draw.choice(
        [
            ("p.secret", {"p": {"secret": CANARY, "n": "x"}}),
            ("p[].secret", {"p": [{"secret": CANARY, "n": "x"}]}),
        ]
    )
    return Planted(kind, {"a": encoded(kind, row)}, word, ON_TEXT)


def as_a_key(draw):
    kind, value = draw.choice(NESTED), draw.choice([{CANARY: "x"}, [{"k": {CANARY: "x"}}]])
    return Planted(kind, {"a": encoded(kind, {"secret": value})}, protections=WHOLE)


def as_an_enum_symbol(draw):
    enum = {"type": "enum", "name": "E", "symbols": ["other", CANARY], "default": CANARY}
    fields = [{"name": "id", "type": "string"}, {"name": "secret", "type": enum}]
    row = {"id": "r", "secret": draw.choice(enum["symbols"])}
    return Planted("avro", {"a": avro([row], {"type": "record", "name": "R", "fields": fields})})


def in_a_dictionary(draw):
    values = pa.DictionaryArray.from_arrays([draw.randrange(2)], ["other", CANARY])
    return Planted("parquet", {"a": parquet(pa.table({"id": ["r"], "secret": values}))})


def in_metadata(draw):
    row, about = {"id": "r", "secret": CANARY}, {"doc": f"such as {CANARY}", "default": CANARY}
    if draw.randrange(2):
        fields = [{"name": "id", "type": "string"}, {"name": "secret", "type": "string", **about}]
        return Planted(
            "avro", {"a": avro([row], {"type": "record", "name": "R", "fields": fields})}
        )
    fields = [("id", pa.string()), pa.field("secret", pa.string(), metadata=about)]
    schema = pa.schema(fields, metadata={"statistics": json.dumps({"secret": {"max": CANARY}})})
    return Planted("parquet", {"a": parquet(pa.Table.from_pylist([row], schema))})


def in_a_partition(draw):
    kind = draw.choice([*TEXT, *FORMATS])
    folder = draw.choice(["secret={}", "day=1/SECRET={}", "secret={}%40example.com/day=1"])
    content = encoded(kind, {"n": "x"})
    return Planted(kind, {f"{folder.format(CANARY + n)}/a": content for n in "12"})


def in_another_case_on_a_later_line(draw):
    rows = {"secret": "x"}, {draw.choice(["Secret", "SECRET", "secret "]): CANARY}
    return Planted("jsonl", {"a": encoded("jsonl", *rows)}, protections=ON_TEXT, may_stop=True)


def in_both_cases_in_a_later_file(draw):
    kind = draw.choice(FORMATS)
    rows = {"a": {"secret": "x"}, "b": {"secret": "x", "Secret": CANARY}}
    files = {name: encoded(kind, row) for name, row in rows.items()}
    return Planted(kind, files, protections=ON_TEXT, may_stop=True)


def under_another_name_in_an_older_file(draw):
    kind, name = draw.choice(FORMATS), draw.choice(["se_cret", "hush"])
    files = {"a": encoded(kind, {name: CANARY}), "b": encoded(kind, {"secret": "x"})}
    return Planted(kind, files, protections=ON_TEXT, may_stop=True)


def between_stray_quotes(draw):
    kind = draw.choice(["csv", "csv", "tsv"])
    rows = [{"secret": CANARY, "note": note} for note in ('"a', "b", 'c"')]
    return Planted(kind, {"a": encoded(kind, *rows)}, may_stop=True)


PLANTS = [
    in_a_cell,
    in_a_nested_field,
    as_a_key,
    as_an_enum_symbol,
    in_a_dictionary,
    in_metadata,
    in_a_partition,
    in_another_case_on_a_later_line,
    in_both_cases_in_a_later_file,
    under_another_name_in_an_older_file,
    between_stray_quotes,
]
LAYOUTS = [
    ("data/", {}),
    ("data/t/", {}),
    ("data/t/**/*.*", {}),
    ("data/", {"path": "t"}),
]
TARGETS = [
    *({"format": name} for name in FORMATS),
    {"url": "out/t.csv.gz"},
    {"url": "sqlite:///out/t.db"},
]
FAILURES = ["bad row", "reject", "cut short", "stray file"]


def lay_out(project, planted, draw, failure):
    files = {f"{name}.{planted.format}": content for name, content in planted.files.items()}
    last = max(files)
    if failure in ("bad row", "reject"):
        files[last] += f"{CANARY},,,,\t\t\t\t{CANARY}\n".encode()
    elif failure == "cut short":
        files[last] = files[last][:-3]
    elif failure == "stray file":
        files[f"{last}.bz2"] = files[last]
    is_gzip = planted.format in TEXT and draw.randrange(2)
    for name, content in files.items():
        parts = name.rpartition("/")
        path = f"data/t/{parts[0]}/part-{ord(parts[2][0])}{parts[2][1:]}"
        project.write(*((f"{path}.gz", gzip.compress(content)) if is_gzip else (path, content)))


def decoded(path):
    """The file's bytes, and what its compression would hide."""
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        table = pq.read_table(path)
        return content + table.schema.serialize().to_pybytes() + repr(table.to_pylist()).encode()
    if content.startswith(b"Obj\x01"):
        return content + repr(list(fastavro.reader(io.BytesIO(content)))).encode()
    return gzip.decompress(content) if path.suffix == ".gz" else content


@pytest.fixture
def sightings(project, monkeypatch, caplog, capfd):
    """Runs the job, and gives its exit status and every place that has the canary."""
    scratch = project.folder / "scratch"
    for folder in (scratch, project.out):
        folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    caplog.set_level("DEBUG")

    def search():
        results = {command: project.cli(command) for command in ("validate", "run", "verify")}
        places = {command: result.output.encode() for command, result in results.items()}
        places["log"] = "".join([caplog.text, *capfd.readouterr()]).encode()
        for path in [*project.out.rglob("*"), *scratch.rglob("*")]:
            name = str(path.relative_to(project.folder))
            places[name] = name.encode() + (decoded(path) if path.is_file() else b"")
        found = [place for place, text in places.items() if CANARY.encode() in text.lower()]
        return results["run"], found

    return search


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("plant", PLANTS)
def test_the_canary_stays_in(project, sightings, plant, seed):
    draw = random.Random(f"{plant.__name__} {seed}")
    planted = plant(draw)
    protection = planted.protections[seed % len(planted.protections)]
    # A schema is most likely to survive in its own format, so the first seed keeps that.
    target = draw.choice(TARGETS) if seed else {"format": planted.format}
    failure = [None, None, "reject"][seed] if seed < 3 else draw.choice(FAILURES)
    lay_out(project, planted, draw, failure)
    url, entry = draw.choice(LAYOUTS)
    others = ["id", "note"] if plant is between_stray_quotes else ["id"]
    is_unselected = protection == "unselected"
    project.job(
        *([] if is_unselected else [protection.format(planted.word)]),
        source={"url": url},
        target=target,
        tables=[{"table": "t", "columns": others if is_unselected else ["*"], **entry}],
        maxRejects=int(failure == "reject"),
    )
    run, found = sightings()
    assert found == [], f"{failure=}, {planted.format}: {project.job_path.read_text()}"
    assert failure or planted.may_stop or run.exit_code == 0, run.output


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: str(*target.values()))
def test_the_search_finds_a_canary_that_is_not_protected(project, sightings, target):
    project.write("data/t.csv", encoded("csv", {"secret": CANARY * 50}))
    project.job(target=target)
    run, found = sightings()
    assert (run.exit_code, [place[:5] for place in found]) == (0, ["out/t"])
