import json
import re
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from beam_xform.connectors.files.formats import jsonl
from beam_xform.engine.verify import buckets
from beam_xform.engine.verify.buckets import Buckets
from beam_xform.errors import RunError
from tests.servers import postgres, sqlite  # noqa: F401 (fixtures)
from tests.support import read_rows

PEOPLE = "id,name,card\n" + "".join(f"{n},Name{n},411111111111{n:04}\n" for n in range(20))
HIDE = ["anonymize name", "mask card right * 4"]


def verdict(project):
    result = project.cli("verify", "--json")
    assert "Name1" not in result.output
    assert "4111111111110" not in result.output
    return result.exit_code, [finding["code"] for finding in json.loads(result.stdout)["findings"]]


@pytest.mark.parametrize(
    ("tamper", "outcome"),
    [
        (lambda rows: rows[::-1], (0, [])),
        (lambda rows: rows[1:], (1, ["missing-rows"])),
        (lambda rows: rows + rows[:1], (1, ["extra-rows"])),
        (lambda rows: rows[1:] + rows[1:2], (1, ["changed-rows"])),
        (lambda rows: ["1" + rows[0][1:], "0" + rows[1][1:], *rows[2:]], (1, ["changed-rows"])),
        (lambda rows: PEOPLE.splitlines()[1:], (1, ["changed-rows", "leak", "leak"])),
    ],
    ids=["reordered", "missing", "extra", "one for another", "swapped cells", "the source"],
)
def test_the_target_must_hold_exactly_the_jobs_rows(project, tamper, outcome):
    project.write("data/t.csv", PEOPLE)
    project.job(*HIDE).run()
    header, *rows = project.text().splitlines()
    project.parts()[0].write_text("\n".join([header, *tamper(rows)]))
    assert verdict(project) == outcome


@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        ([f"NAME{n}" for n in range(20)], (1, ["leak"])),
        (["paid with 4111111111110007 today", *map(str, range(100, 130))], (1, ["leak"])),
        (["Name1", *(f"Composer{n}" for n in range(30))], (0, ["chance-match"])),
        ([{"people": [{"who": f"Name{n}"}]} for n in range(20)], (1, ["leak"])),
        (["Nobody"], (0, [])),
    ],
    ids=["a copy", "a stray card number", "chance", "nested", "nothing"],
)
def test_protected_values_in_another_table(project, cells, outcome):
    project.write("data/t.csv", PEOPLE)
    project.write("data/u.jsonl", "".join(json.dumps({"note": cell}) + "\n" for cell in cells))
    project.job(*HIDE, tables="*").run()
    assert verdict(project) == outcome
    project.job(*HIDE, tables="*", allowUnmasked=["u.note"])
    assert verdict(project) == (0, [])


def test_the_slice_of_a_composite_key_is_protected_too(project):
    project.write("data/t.csv", "key,user\n" + "".join(f"1_Name{n}_2,Name{n}\n" for n in range(9)))
    project.job('calculate u ANON_SPLIT(key, "_", 2)', "drop key").run()
    assert verdict(project) == (1, ["leak"])


def test_needs_a_finished_run_with_this_key(project, monkeypatch):
    project.write("data/t.csv", PEOPLE)
    assert "Run the job first" in project.job(*HIDE).failure(1, command="verify")
    project.run()
    monkeypatch.setenv("BEAM_XFORM_KEY", "another key of sixteen bytes")
    assert "another key" in project.failure(1, command="verify")


# The target as it is.

EMAILS = [f"person{n}@example.com" for n in range(12)]
CONTACTS = pa.table({"id": range(12), "email": EMAILS, "city": ["Ulm"] * 12})


def places(project):
    return [(f["code"], f["column"]) for f in project.findings("verify")]


def scopes(project, key):
    document = json.loads(project.cli("verify", "--json").stdout)
    return {
        scope["code"]: [place["column"] for place in scope["places"]] for scope in document[key]
    }


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, project):
    """A finished target with the table t."""
    target = request.getfixturevalue(request.param).another()
    project.write("data/t.parquet", CONTACTS)
    project.job("anonymize email", target=target.settings).run()
    return target


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            "ADD backup TEXT; UPDATE t SET backup = 'person' || id || '@example.com'",
            [("extra-column", "backup"), ("leak", "backup")],
        ),
        ("ADD state TEXT DEFAULT 'new'", [("extra-column", "state")]),
        ("DROP COLUMN city", [("changed-columns", "city")]),
        ("RENAME COLUMN city TO town", [("changed-columns", "city"), ("extra-column", "town")]),
        (
            "DROP COLUMN id; ALTER TABLE t ADD id TEXT DEFAULT 'person3@example.com'",
            [("changed-columns", "id"), ("leak", "id")],
        ),
    ],
    ids=["a copy", "harmless", "missing", "renamed", "retyped"],
)
def test_a_database_is_read_with_the_columns_that_it_has(project, database, change, expected):
    database.execute(f"ALTER TABLE t {change}")
    assert places(project) == expected
    assert "@example" not in project.cli("verify").output


def test_a_missing_table_is_named(project, database):
    database.execute("DROP TABLE t")
    assert '"t" is missing' in project.failure(1, command="verify")


def rewrite(part, change):
    if part.suffix == ".parquet":
        pq.write_table(change(pq.read_table(part)), part)
    elif part.suffix == ".csv":
        csv.write_csv(change(csv.read_csv(part)), part)
    else:
        rows = change(pa.Table.from_pylist(read_rows(part))).to_pylist()
        part.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def finished(project, file_format, *directives):
    project.write("data/t.parquet", CONTACTS)
    project.job(*directives or ["anonymize email"], target={"format": file_format}).run()
    return project.parts()[0]


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda t: t.append_column("x", [EMAILS]), [("extra-column", "x"), ("leak", "x")]),
        (lambda t: t.append_column("x", [["new"] * 12]), [("extra-column", "x")]),
        (lambda t: t.drop_columns("city"), [("changed-columns", "city")]),
    ],
    ids=["a copy", "harmless", "missing"],
)
def test_files_are_read_with_the_columns_that_they_have(project, file_format, change, expected):
    rewrite(finished(project, file_format), change)
    assert places(project) == expected


def test_a_retyped_column_in_a_file(project):
    rewrite(finished(project, "parquet"), lambda t: t.set_column(0, "id", t["id"].cast("string")))
    assert places(project) == [("changed-columns", "id")]


def test_a_key_beyond_the_first_lines_fails(project, monkeypatch):
    part = finished(project, "jsonl")
    part.write_text(part.read_text().rstrip("}\n") + ', "late": "person1@example.com"}\n')
    monkeypatch.setattr(jsonl, "SAMPLE_BYTES", 300)
    assert places(project) == [("changed-columns", "late")]


def test_a_column_that_the_job_now_drops_fails(project):
    finished(project, "csv", "mask email right * 2")
    project.job("drop email", target={"format": "csv"})
    assert places(project) == [("changed-columns", "email")]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("README.md", "Made every night.", [("warning", "extra-file")]),
        ("t/old.csv.bak", "\n".join(EMAILS), [("warning", "extra-file"), ("error", "leak")]),
        ("old/t.parquet", CONTACTS, [("warning", "extra-file"), ("error", "leak")]),
        ("t/old.csv", "\n".join(EMAILS), [("error", "extra-file"), ("error", "leak")]),
    ],
    ids=["harmless", "text", "parquet", "among the parts"],
)
def test_extra_files_are_named_and_searched(project, name, content, expected):
    finished(project, "csv")
    project.write(f"out/{name}", content)
    findings = project.findings("verify")
    assert [(finding["severity"], finding["code"]) for finding in findings] == expected
    assert name in findings[0]["message"]
    assert "@example" not in str(findings)


@pytest.mark.parametrize(
    ("name", "content"), [("a.txt", "Ulm"), ("a.parquet", CONTACTS.select([2]))]
)
def test_a_value_in_an_extra_files_path_is_not_shown(project, name, content):
    finished(project, "csv")
    project.write(f"out/old/email={EMAILS[0]}/{name}", content)
    output = project.cli("verify").output
    assert "warning[extra-file]" in output
    assert "person0" not in output


def test_a_change_logs_own_columns_are_compared(project, postgres):  # noqa: F811
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
    project.job(source=postgres.settings, target={"format": "csv"}, mode="changes").run()
    assert project.codes("verify") == []
    project.parts()[0].write_text(project.text().replace("INSERT", "person1@example.com"))
    assert project.codes("verify") == ["changed-rows"]


def test_a_change_of_format_is_named(project):
    finished(project, "csv")
    project.job("anonymize email", target={"format": "parquet"})
    assert "wrote t as csv, and the job now makes parquet" in project.failure(1, command="verify")
    assert project.codes("verify", "--target-format", "csv") == []


# Names inside text.

LEAK, DOUBT = ["leak"], ["possible-mention"]


def with_notes(project, *rows, directives=("anonymize name",), **keys):
    others = [("Quentin Yarrow", "Paid on time"), ("Xenia Zeller", None)]
    names, notes = zip(*rows, *(others if isinstance(rows[0][1], str) else ()), strict=True)
    project.write("data/t.parquet", pa.table({"name": names, "notes": notes}))
    project.job(*directives, **keys).run()
    return project


@pytest.mark.parametrize(
    ("name", "note", "expected"),
    [
        ("Alice Marsh", "Called Alice about the invoice", LEAK),
        ("Alice Marsh", "MARSH's second order", LEAK),
        ("Alice Marsh", '{"log": "Called\\nalice_m"}', LEAK),
        ("Alice Marsh", {"calls": [{"said": "ask for alice"}]}, LEAK),
        ("José Weiß", "a parcel for Jose", LEAK),
        ("王小明", "已联系王小明先生", LEAK),
        ("12 Baker Street", "Leave it at 12 Baker Street, please", LEAK),
        ("Will Li", "Spoke to Will Li", LEAK),
        ("Will Marsh", "They will call back", DOUBT),
        ("Ming Li", "Spoke to Li", DOUBT),
        ("Alice Marsh", "Write to a.marsh@example.com", DOUBT),
        ("12 Baker Street", "12 parcels for this street", []),
        ("Alice Marsh", "Malice in the marshes", []),
        ("Alice J Marsh", "Plan J", []),
        ("Alice Marsh", "Referred by Quentin", []),
    ],
)
def test_a_rows_own_name_in_its_text(project, name, note, expected):
    assert with_notes(project, (name, note)).codes("verify") == expected
    assert not re.search("alice|marsh", project.cli("verify").output, re.IGNORECASE)


def test_a_name_in_a_json_column(project):
    notes = pa.array(['{"calls": ["for Zo\\u00eb"]}', None]).cast(pa.json_())
    project.write("data/t.parquet", pa.table({"name": ["Zoë Marsh", "Ken Obi"], "notes": notes}))
    project.job("anonymize name").run()
    assert project.codes("verify") == LEAK


def test_names_at_a_path_into_documents_stay_with_their_rows(project):
    people = [["Ken", "Mia", "Noor"], [], ["Alice"]]
    documents = [json.dumps({"who": [{"name": name} for name in names]}) for names in people]
    notes = ["Met Noor", "Met Mia", "Met Alice"]
    project.write("data/t.parquet", pa.table({"doc": documents, "notes": notes}))
    project.job("anonymize doc.who[].name").run()
    (finding,) = project.findings("verify")
    assert "t.notes mentions the row's own t.doc.who[].name in 2 of its rows" in finding["message"]
    assert "left-visible" not in scopes(project, "unchecked")
    project.job("mask doc.who[].name left * 1").run()
    assert scopes(project, "unchecked")["left-visible"] == ["doc.who[].name"]


def test_a_word_that_the_column_uses_anyway_is_doubtful(project):
    rows = [(name, "Sent by courier") for name in ("Ann Courier", "Bo Obi", "Cy Obi", "Di Obi")]
    assert with_notes(project, *rows).codes("verify") == DOUBT


def test_rows_stay_paired_after_a_filter(project):
    rows = [("Ken Obi", "gone"), ("Alice Marsh", "Met Ken"), ("Noor Quill", "Met Noor")]
    with_notes(project, *rows, directives=["filter notes not-in gone", "anonymize name"])
    (finding,) = project.findings("verify")
    assert "t.notes mentions the row's own t.name in 1 of its rows" in finding["message"]


def test_a_word_that_a_mask_leaves_visible_is_no_secret(project):
    rows = [("Alice Marsh", "Met Marsh")]
    assert with_notes(project, *rows, directives=["mask name right * 5"]).codes("verify") == []


def test_a_made_up_name_is_no_unchecked_free_text(project):
    table = {"name": ["Alice Marsh"], "home": ["1 Mill Lane"], "notes": ["Paid on time"]}
    project.write("data/t.parquet", pa.table(table))
    project.job("fake name name", "fake home street", "redact notes").run()
    assert scopes(project, "unchecked")["other-row-mentions"] == ["notes"]


def test_the_result_says_what_was_and_was_not_checked(project):
    table = {"name": ["Alice Marsh"], "notes": ["Paid on time"], "tag": ["a b"], "ssn": ["1"]}
    project.write("data/t.parquet", pa.table(table))
    project.job("anonymize name", columns=["name", "notes", "tag"], allowUnmasked=["t.tag"]).run()
    assert scopes(project, "checked") == {
        "columns": [None],
        "rows": [None],
        "protected-values": ["name"],
        "own-row-mentions": ["notes"],
    }
    assert scopes(project, "unchecked") == {
        "other-row-mentions": ["notes"],
        "unselected-columns": ["ssn"],
        "allowed-columns": ["tag"],
        "respelt-values": [],
        "unprotected-data": [],
    }
    unchecked = project.succeeds("verify").stdout.partition("Not checked:")[2]
    assert 'Free text, for the names of other rows\' people: "t.notes"' in unchecked


# Memory and time.


def copied(project, rows):
    emails = [f"person{n}@example.com" for n in range(rows)]
    project.write("data/t.parquet", pa.table({"email": emails, "copy": emails[::-1]}))
    project.job("anonymize email").run()


@pytest.mark.graph
@pytest.mark.parametrize("spills", [True, False], ids=["on disk", "shuffled as on Flink"])
def test_the_graph_finds_every_copy_and_shuffles_no_digest_locally(project, monkeypatch, spills):
    shuffled, held, collect = [], [], Buckets.collect

    def watched(self, bucket, parcels):
        parcels = list(parcels)
        shuffled.extend(parcels)
        held.append(collect(self, bucket, parcels))
        return held[-1]

    copied(project, 5000)
    monkeypatch.setattr(buckets, "DIGESTS_PER_BUCKET", 1000)
    monkeypatch.setattr(Buckets, "collect", watched)
    if not spills:
        monkeypatch.setattr(Buckets, "holding", lambda digests, folder: Buckets(16, None))
    (finding,) = project.findings("verify")
    assert "5,000 of the protected values of t.email in clear, in 5,000" in finding["message"]
    assert any(shuffled) != spills
    assert max(map(len, held)) < 1200
    assert not any(b"example" in records.tobytes() for records in held)


def test_spilled_digests_are_removed_after_a_failure(project, monkeypatch, tmp_path):
    copied(project, 10)
    (scratch := tmp_path / "scratch").mkdir()
    spilled = []

    def fail(self, bucket, parcels):
        spilled.extend(scratch.glob("*/*"))
        raise RunError("The disk is full.")

    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(Buckets, "collect", fail)
    assert "disk is full" in project.failure(1, command="verify")
    assert spilled
    assert not list(scratch.iterdir())


def test_small_numbers_in_many_tables_are_paired_only_by_name(project):
    for n in range(25):
        project.write(f"data/t{n}x.csv", "id,amount\n1,1\n2,2\n")
    project.write("data/u.csv", "t7x_id\n1\n2\n")
    blocks = [{"tableName": f"t{n}x", "columnTransformations": ["anonymize id"]} for n in range(25)]
    project.job(tables="*", tableTransformations=blocks).run()
    assert places(project) == [("leak", "t7x_id")]
