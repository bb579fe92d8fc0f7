"""Columns that are not quite the protected one, that nobody has seen, or whose names are data."""

import io
import json

import apache_beam as beam
import fastavro
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to

from beam_xform import JobError, RunError, Transform, errors
from tests.changes import debezium
from tests.servers import sqlite  # noqa: F401 (fixture)
from tests.support import KEY

ADDRESS = "una@example.org"


@pytest.mark.parametrize(
    "twin",
    [
        "Email",
        "E-Mail",
        "e_mail",
        "eMail",
        "\uff45mail",
        "émail",
        "email.1",
        "email (2)",
        "email_copy",
        "emailOld",
        "raw_email",
    ],
)
def test_a_look_alike_stops_the_run_until_the_job_decides_it(project, twin):
    project.write("data/t.parquet", pa.table({"email": ["a"], twin: [ADDRESS]}))
    assert f'list "t.{twin}" under "allowUnmasked"' in project.job("anonymize email").failure(2)
    assert not project.out.exists()
    project.job("anonymize email", f'drop "{twin}"').run()
    assert list(project.rows()[0]) == ["email"]
    project.job("anonymize email", allowUnmasked=[f"t.{twin}"]).run()
    assert project.rows()[0][twin] == ADDRESS


@pytest.mark.parametrize("other", ["email_verified", "emails_sent", "email2", "threshold"])
def test_other_names_are_no_look_alikes(project, other):
    project.write("data/t.parquet", pa.table({"email": ["a"], other: [1]}))
    project.job("anonymize email").run()


@pytest.mark.parametrize("directive", ["rename email_old contact", "filter email_old not-null"])
def test_neither_a_rename_nor_a_filter_decides_a_look_alike(project, directive):
    project.write("data/t.csv", f"email,email_old\na,{ADDRESS}\n")
    assert '"email_old" would go out' in project.job("anonymize email", directive).failure(2)


def test_a_look_alike_inside_records(project):
    project.write("data/t.jsonl", json.dumps({"to": [{"email": "a", "EMAIL": ADDRESS}]}))
    assert '"to[].EMAIL" would go out' in project.job("anonymize to[].email").failure(2)


@pytest.mark.parametrize("output", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("column", "values", "twin"),
    [
        ("Person", [{"email": ADDRESS}, 7], "Person"),
        ("Person", [json.dumps({"email": ADDRESS})], "Person"),
        ("person_copy", [{"email": ADDRESS}], "person_copy.email"),
    ],
    ids=["raw JSON", "text", "a copy"],
)
def test_a_look_alike_of_the_record_around_a_field(project, column, values, twin, output):
    rows = ({"person": {"email": "a"}, column: value} for value in values)
    project.write("data/t.jsonl", "\n".join(map(json.dumps, rows)))
    keys = {"target": {"format": output}, "maxRejects": 1}
    assert f'"{twin}" would go out' in project.job("nullify person.email", **keys).failure(2)
    project.job("nullify person.email", f"nullify {column}.email", **keys).run()
    assert ADDRESS not in str(project.rows())


def test_a_look_alike_of_a_path_into_json(project):
    project.write("data/t.csv", f"profile,profile_email\n{{}},{ADDRESS}\n")
    assert '"profile_email" would go out' in project.job("nullify profile.email").failure(2)


def test_a_look_alike_stops_a_transform():
    with pytest.raises(Exception, match='"E-Mail" would go out'), beam.Pipeline("FnApiRunner") as p:
        _ = p | beam.Create([{"email": "a", "E-Mail": ADDRESS}]) | Transform(["nullify email"])


@pytest.mark.parametrize("flags", [[], ["--replace"]])
def test_a_run_names_what_is_new_since_the_last(project, flags):
    project.write("data/t.jsonl", '{"id": 1, "home": {"town": "Ulm"}}')
    assert project.job(tables="*").succeeds("run").stderr == ""
    project.write(
        "data/t.jsonl", '{"id": 1, "home": {"town": "Ulm", "pin": 1}, "ssn": "900-12-3456"}'
    )
    project.write("data/u.csv", "a\nb\n")
    said = project.succeeds("run", *flags).stderr
    assert [line.partition(" ")[0] for line in said.splitlines()] == [
        *["warning[new-column]"] * 2,
        "warning[new-table]",
        "warning[sensitive-in-clear]",
    ]
    assert '"home.pin" is new' in said
    assert '"ssn" is new' in said
    assert "900-12" not in said
    assert project.codes() == ["sensitive-in-clear"]


def test_in_changes_mode_a_new_column_stays_behind_until_the_job_names_it(project, sqlite):  # noqa: F811
    def replicate(*directives):
        debezium.job(project, *directives, target=sqlite.settings).run("--replace")
        return sqlite.rows("SELECT * FROM t WHERE id = 2")

    debezium.write(project, "1.json", debezium.event("c", 1, after=(1, "a")))
    replicate()
    debezium.write(
        project, "2.json", debezium.event("c", 2, after={"id": 2, "v": "b", "pin": "1234"})
    )
    assert replicate() == replicate() == [(2, "b")]
    assert replicate("mask pin right * 1") == [(2, "b", "***4")]


def test_another_key_is_remarked_on(project, monkeypatch):
    project.write("data/t.csv", "a\nb\n")
    project.job("anonymize a").run()
    assert project.codes() == []
    assert project.codes("validate", "--domain", "lab") == ["key-changed"]
    monkeypatch.setenv("BEAM_XFORM_KEY", KEY[::-1])
    assert "warning[key-changed]" in project.succeeds("run").stderr


def test_a_filter_on_a_parent_warns_of_orphans(project, sqlite):  # noqa: F811
    sqlite.execute(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, kind TEXT);"
        "CREATE TABLE u (t_id INTEGER REFERENCES t)"
    )

    def orphans(**directives):
        blocks = [{"tableName": t, "columnTransformations": [d]} for t, d in directives.items()]
        project.job(source=sqlite.settings, tables="*", tableTransformations=blocks)
        return [
            (f["table"], f["column"]) for f in project.findings() if f["code"] == "orphaned-rows"
        ]

    assert orphans(t="filter kind in a") == orphans(t="filter id in 1") == [("u", "t_id")]
    assert orphans(t="filter id in 1", u="filter t_id in 2") == [("u", "t_id")]
    assert orphans(t="filter id in 1", u="filter t_id in 1") == orphans(u="filter t_id in 1") == []


def avro_with_symbols():
    enum = {"type": "enum", "name": "Kind", "symbols": ["una_example"]}
    fields = [
        {"name": "id", "type": "long"},
        {"name": "m", "type": {"type": "array", "items": enum}},
    ]
    schema = {"type": "record", "name": "R", "fields": fields}
    fastavro.writer(file := io.BytesIO(), schema, [{"id": 1, "m": ["una_example"]}])
    return file.getvalue()


@pytest.mark.parametrize("file_format", ["parquet", "avro"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.jsonl", json.dumps({"id": 1, "m": {"una_example": "home"}})),
        ("t.parquet", pa.table({"id": [1], "m": [[{"una_example": 1}]]})),
        ("t.avro", avro_with_symbols()),
    ],
    ids=["keys", "fields", "symbols"],
)
def test_nothing_of_a_nullified_column_stays_in_a_schema(project, name, content, file_format):
    project.write(f"data/{name}", content)
    project.job("nullify m", target={"format": file_format})
    said = [
        project.succeeds(*call).output for call in (["validate"], ["validate", "--json"], ["run"])
    ]
    assert project.rows() == [{"id": 1, "m": None}]
    assert "una_example" not in f"{said} {project.snapshot()}"
    assert "una_example" not in project.job("mask m left * 1").failure(2)


def test_a_path_into_json_that_passes_through_may_be_allowed(project):
    project.write(
        "data/t.jsonl", json.dumps({"id": 1, "user": {"email": ADDRESS, "phone": "+49 30 901820"}})
    )
    found = project.job(allowUnmasked=["t.user.email"]).findings()
    assert [(f["code"], f["column"]) for f in found] == [("sensitive-in-clear", "user.phone")]
    assert "unknown-column" in project.job(allowUnmasked=["t.user.emial"]).codes()


def test_a_transform_filters_batches_with_views():
    batch = pa.record_batch({"a": pa.array(["x", "y"], pa.string_view()), "n": [1, 2]})
    with beam.Pipeline("FnApiRunner") as pipeline:
        kept = pipeline | beam.Create([batch]) | Transform(["filter a in y"])
        seen = kept | beam.Map(lambda each: (str(each["a"].type), each.to_pylist()))
        assert_that(seen, equal_to([("string_view", [{"a": "y", "n": 2}])]))


def test_both_errors_are_public():
    assert (JobError, RunError) == (errors.JobError, errors.RunError)


@pytest.mark.parametrize("typed", ["K\u00f6ln", "Ko\u0308ln"])
def test_a_condition_matches_an_accent_however_it_is_saved(project, typed):
    project.write("data/t.csv", "town,name\nK\u00f6ln,a\nKo\u0308ln,b\nKoln,c\n")
    project.job({"directive": "nullify name", "when": f"town in {typed}"}).run()
    assert [row["name"] for row in project.rows()] == ["", "", "c"]
