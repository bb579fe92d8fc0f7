"""What directives make of the values inside documents."""

import csv
import io
import json
from datetime import date

import pyarrow as pa
import pytest

from beam_xform import JobError, Transform
from tests.library.pipes import bounded, create, elements, transformed
from tests.support import pseudonym

ADA = "ada@example.com"
HASHED = pseudonym(ADA)


def write(project, *documents):
    text = io.StringIO()
    csv.writer(text).writerows([("id", "doc"), *enumerate(documents, 1)])
    project.write("data/t.csv", text.getvalue())
    return project


def results(project, *directives, **keys):
    project.report = project.job(*directives, **keys).run()["tables"]["t"]
    return [row["doc"] for row in project.rows()]


def test_all_else_stays_byte_for_byte(project):
    around = '{ "n": 12345678901234567890123.10, "email" :\n "%s", "x": {"email": "\\u00e9"} }'
    others = ['{"email": null}', "{}", "null", "", " "]
    write(project, around % ADA, *others)
    assert results(project, "anonymize doc.email") == [around % HASHED, *others]
    assert project.report["transformations"] == [
        {"step": "anonymize doc.email", "withPath": 2, "withoutPath": 2}
    ]


def test_every_spelling_of_a_key_is_protected(project):
    document = r'{"email":"@","email":"@","EMAIL":"@"," Email ":"@","\u0065mail":"@","emails":1}'
    write(project, document.replace("@", ADA))
    assert results(project, "anonymize DOC.eMail") == [document.replace("@", HASHED)]


def test_pseudonyms_equal_those_of_columns(project):
    spelt = ['"42"', "42", "42.0", "4.2e1", "-1.10", "9" * 19, "9" * 70, r'"Zo\u00eb \"Z\""']
    texts = ["42", "42", "42", "42", "-1.1", "9" * 19, "9" * 70, 'Zoë "Z"']
    write(project, f"[{','.join(spelt)}]")
    assert json.loads(*results(project, "anonymize doc[]")) == list(map(pseudonym, texts))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("2024-02-29", "2024-02-01"),
        ("2024-02-29T23:59", "2024-02-01T00:00"),
        ("2024-02-29 23:59:58", "2024-02-01 00:00:00"),
        ("2024-03-01T00:30:00.250+05:30", "2024-03-01T00:00:00.000+05:30"),
        ("2024-02-29T23:59:58.123456789Z", "2024-02-01T00:00:00.000000000Z"),
        ("0001-01-05T10:00:00.1000000-08", "0001-01-01T00:00:00.0000000-08"),
    ],
)
def test_dates_and_timestamps_keep_their_spelling(project, before, after):
    write(project, f'["{before}", null, "1999-12-31T10:00:00Z"]')
    expected = f'["{after}", null, "1999-12-01T00:00:00Z"]'
    assert results(project, "truncate doc[] month") == [expected]


def test_several_paths_and_any_value_for_nullify_and_drop(project):
    write(project, '{"a": {"b": [1]}, "l": [{"x": true, "pin": "1234"}, {"x": {}}], "z": 1e999}')
    directives = ["nullify doc.a", "drop doc.l[].x", "mask doc.l[].pin left \\ 1", "nullify doc.z"]
    assert results(project, *directives) == [
        r'{"a": null, "l": [{"pin": "1\\\\\\"}, {}], "z": null}'
    ]


@pytest.mark.parametrize(
    ("directive", "document", "reason"),
    [
        ("anonymize doc.a", '{"a": "secret"', "not JSON"),
        ("drop doc.a", "secret", "not JSON"),
        ("anonymize doc.a", '[{"a": "secret"}]', "another shape"),
        ("drop doc.a", json.dumps('{"a": "secret"}'), "another shape"),
        ("nullify doc.a.b", json.dumps({"a": '{"b": "secret"}'}), "another shape"),
        ("anonymize doc.a[]", '{"a": "secret"}', "another shape"),
        ("anonymize doc.a", '{"a": ["secret"]}', "type of value"),
        ("anonymize doc.a", '{"a": true, "b": "secret"}', "type of value"),
        ("mask doc.a left * 1", '{"a": "secret", "a": 1234}', "type of value"),
        ("truncate doc.a year", '{"a": "secret"}', "type of value"),
        ("truncate doc.a year", '{"a": "1900-02-29", "b": "secret"}', "type of value"),
    ],
)
def test_bad_rows(project, directive, document, reason):
    message = write(project, "{}", document).job(directive).failure(1)
    assert reason in message and "secret" not in message
    assert results(project, directive, maxRejects=1) == ["{}"]
    assert project.report["rejected"] == 1
    assert not any(b"secret" in content for content in project.snapshot().values())


def test_a_path_that_no_document_has(project):
    write(project, '{"email": "a"}', "{}").job("anonymize doc.emial")
    assert "[path-unmatched]" in (said := project.succeeds("run").stderr)
    assert "Documents without it: 2" in said
    assert "path-unmatched" not in project.job("anonymize doc.email").succeeds("run").stderr


def test_when_leaves_other_rows_alone(project):
    write(project, '{"a": 1}', '{"a": 1}', "not JSON")
    entry = {"directive": "anonymize doc.a", "when": "id in 2"}
    assert results(project, entry) == ['{"a": 1}', f'{{"a": "{pseudonym("1")}"}}', "not JSON"]


def test_a_lookup(project):
    write(project, '["Texas", 7, "Atlantis", null]')
    lookups = {"l": [{"k": "Texas", "v": "TX"}, {"k": "7", "v": "seven"}]}
    assert results(project, "map doc[] l k v ?", lookups=lookups) == ['["TX", "seven", "?", null]']
    assert project.report["transformations"][0]["misses"] == 1


@pytest.mark.parametrize("kind", [pa.json_(), pa.string(), pa.large_string()])
def test_documents_inside_records_keep_their_type(project, kind):
    documents = pa.array([f'{{"email":"{ADA}"}}', None], kind)
    records = pa.StructArray.from_arrays([documents], ["doc"])
    project.write("data/t.parquet", pa.table({"l": pa.ListArray.from_arrays([0, 2], records)}))
    project.job("rename l m", "anonymize m[].doc.email").run()
    assert project.rows() == [{"m": [{"doc": f'{{"email":"{HASHED}"}}'}, {"doc": None}]}]
    written = pa.parquet.read_schema(*project.parts()).field("m").type.value_type["doc"]
    assert (written.type == pa.json_()) == (kind == pa.json_())


def test_transform_takes_text_records_and_batches():
    before, after = '{"pin": "1234", "x": 1}', '{"pin": "1***"}'
    rows = [{"doc": before}, {"doc": {"pin": "1234", "x": 1}}, {"doc": None}]
    batch = pa.record_batch({"doc": pa.array([before], pa.json_())})
    new_batch, *new = transformed([batch, *rows], "mask doc.pin left * 1", "drop doc.x")
    assert new == [{"doc": after}, {"doc": {"pin": "1***"}}, {"doc": None}]
    assert new_batch.equals(pa.record_batch({"doc": pa.array([after], pa.json_())}))
    with pytest.raises(JobError, match="not JSON"):
        transformed([{"name": "Ada"}], "nullify name.first")


@pytest.mark.graph
def test_in_a_pipeline(project):
    write(project, f'{{"email": "{ADA}", "x": 1}}')
    assert results(project, "anonymize doc.email", "drop doc.x") == [f'{{"email": "{HASHED}"}}']
    assert project.previewed() == [{"id": "1", "doc": f'{{"email": "{HASHED}"}}'}]


@pytest.mark.parametrize(
    "entry",
    [
        "filter doc.a in 1",
        "rename doc.a b",
        "calculate c SUBSTRING(doc.a, 1, 2)",
        {"directive": "nullify id", "when": "doc.a in 1"},
    ],
)
def test_what_cannot_enter_says_so(project, entry):
    message = write(project, '{"a": 1}').job(entry).failure(2)
    assert "only drop and the directives that replace values can enter it" in message


def test_validate_catches_a_path_into_plain_text(project):
    project.write("data/t.csv", "name,user,user.email\nAda,,a\n42,,b\n")
    (finding,) = [f for f in project.job("drop name.first").findings() if f["severity"] == "error"]
    assert 'There is no column "name.first", and none of the first values' in finding["message"]
    assert 'Did you mean "user.email"' in project.job("drop user.emial").failure(2)


@pytest.mark.parametrize("kind", ["string", "json"])
def test_validate_warns_of_what_is_left_in_documents(project, kind):
    write(project, json.dumps({"Email": ADA, "more": [{"ssn": "078-05-1120"}]}))

    def warned(*directives):
        project.job(*directives, columns=["id", {"name": "doc", "type": kind}])
        return [f["message"] for f in project.findings() if f["code"] == "sensitive-in-clear"]

    (left,) = warned("anonymize doc.email")
    assert "mail" not in left and '"doc" goes out in clear' in left
    (left,) = warned("drop doc.more")
    assert "mail" in left
    assert warned("anonymize doc.email", "nullify doc.more[].ssn") == []
    assert "anonymize doc.email" in project.succeeds("validate").stdout


def test_documents_protected_in_part_do_not_cover_a_calculation(project):
    write(project, '{"a": 1}').job("calculate c ANON_SUBSTRING(doc, 1, 2)", "anonymize doc.a")
    assert "source-in-clear" in project.codes()


@pytest.mark.parametrize("kind", ["string", "json"])
@pytest.mark.parametrize(
    ("rest", "other", "leak"),
    [
        ("Springfield", "Springfield", None),
        (ADA, "", "t.doc holds 1 of the protected values of t.doc.email"),
        ("", ADA, "t.other holds 1 of the protected values of t.doc.email"),
        ("Rang Quillfeather", "", "t.doc mentions the row's own t.doc.kin[].name"),
    ],
)
def test_verify_looks_for_the_values_at_the_path(project, kind, rest, other, leak):
    document = {"email": ADA, "kin": [{"name": "Bo Quillfeather"}], "pin": "abc", "rest": rest}
    documents = pa.array([json.dumps(document), None], pa.json_() if kind == "json" else None)
    project.write("data/t.parquet", pa.table({"doc": documents, "other": [other, None]}))
    project.job("anonymize doc.email", "drop doc.kin[].name", "mask doc.pin left * 3").run()
    found = [finding["message"] for finding in project.findings("verify")]
    assert [message[: len(leak or "")] for message in found] == ([leak] if leak else [])


@pytest.mark.parametrize(
    ("directive", "before", "after"),
    [
        ("bucket doc[] 10", "[37, -3, 37.50, 30.00, 2.5e1]", "[30, -10, 30, 30.00, 20]"),
        ("bucket doc[] 0.25", "[3, 0.00012345678901234567891, 1.3]", "[3, 0, 1.25]"),
        ("bucket doc[] 10", f"[{2**64 - 1}, {10**40 + 7}]", f"[{2**64 - 6}, {10**40}]"),
        ("clamp doc[] 0.5 89", "[0, 1.10, 97, 1e30]", "[0.5, 1.10, 89, 89]"),
        (
            "clamp doc[] 1930-01-01 -",
            '["1921-05-05", "1921-05-05T10:00Z", "1980-01-01"]',
            '["1930-01-01", "1930-01-01T00:00Z", "1980-01-01"]',
        ),
        ("set doc[] 0", '["a", 7, 1.5, null]', '["0", 0, 0, null]'),
        ("replace doc[] \\d #", r'["a1\n2"]', r'["a#\n#"]'),
    ],
)
def test_results_have_their_json_type(project, directive, before, after):
    assert results(write(project, before), directive) == [after]


@pytest.mark.parametrize(
    ("directive", "value"),
    [
        ("scramble {}", 20240131),
        ("scramble {}", "AB-1234-xy"),
        ("encrypt {}", 42),
        ("anonymize {} lower length 12", "Zoë"),
        ("shift {} 30 by id", date(2024, 1, 31)),
    ],
)
def test_a_keyed_result_equals_that_in_a_column(project, directive, value):
    documents = [json.dumps({"v": [value] * count}, default=str) for count in (2, 0, 1)]
    project.write("data/t.parquet", pa.table({"id": [1, 2, 3], "v": [value] * 3, "doc": documents}))
    project.job(directive.format("v"), directive.format("doc.v[]")).run()
    for row, count in zip(project.rows(), (2, 0, 1), strict=True):
        assert row["v"] != value
        assert row["doc"] == json.dumps({"v": [row["v"]] * count}, default=str)
    assert project.findings("verify") == []


def test_a_value_that_the_directive_refuses_rejects_only_its_row(project):
    write(project, '["abc", 1]', '[2, "Zoë"]', "[]")
    assert len(results(project, "scramble doc[]", maxRejects=1)) == 2
    assert [row["id"] for row in project.rows()] == ["1", "3"]


def test_transform_sets_a_bad_document_aside():
    rows = create(bounded(), [{"id": 1, "doc": "{}"}, {"id": 2, "doc": "secret"}])
    _, bad = rows | Transform(["drop doc.a"]).with_exception_handling(keep=["id"])
    assert [(each["id"], each["directive"]) for each in elements(bad)] == [(2, "drop doc.a")]


@pytest.mark.parametrize("directive", ["clamp doc.n - 89", "set doc.n 1", "replace doc.s x y"])
def test_verify_passes_where_only_some_values_change(project, directive):
    write(project, '{"n": 1, "s": "a"}', '{"n": 97, "s": "x"}', "{}").job(directive).run()
    assert project.findings("verify") == []


def test_verify_finds_a_shifted_date_that_its_row_repeats(project):
    days = [f"2024-01-{day:02}" for day in range(1, 21)]
    documents = [json.dumps({"at": day}) for day in days]
    for copies, codes in [(days, ["leak"]), (days[::-1], ["chance-match"])]:
        project.write("data/t.parquet", pa.table({"id": range(20), "doc": documents, "d": copies}))
        project.job("shift doc.at 30 by id").run()
        assert project.codes("verify") == codes


@pytest.mark.parametrize("word", ["doc.a[0].b", "doc.a[*].b", "doc.*", "doc.$.a", "doc.a['b']"])
def test_jsonpath_is_refused(project, word):
    assert "index or a wildcard" in write(project, "{}").job(f"nullify {word}").failure(2)


def test_redact_uses_each_documents_own_row(project):
    notes = [[f'Zoë said "write to {ADA}"\n', "Ken rang"], [], ["Ken rang"]]
    documents = [json.dumps([{"note": note} for note in each]) for each in notes]
    project.write("data/t.parquet", pa.table({"name": ["Zoë", "Bo", "Ken"], "events": documents}))
    project.job("redact events[].note using name", "drop name").run()
    assert [[each["note"] for each in json.loads(row["events"])] for row in project.rows()] == [
        ['[REDACTED] said "write to [EMAIL]"\n', "Ken rang"],
        [],
        ["[REDACTED] rang"],
    ]
    assert project.findings("verify") == []


def test_a_directives_own_checks_still_apply(project):
    assert "MIN must not be above MAX" in write(project, "{}").job("clamp doc.a 9 1").failure(2)
    assert "[wrong-type]" in project.job("clamp doc.a low high").failure(2)
