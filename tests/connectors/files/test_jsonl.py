import json

import pytest

from beam_xform.connectors.files.formats import jsonl

EARLY = '{"id":1,"home":{"zip":"00501"}}\n' * 10


@pytest.fixture
def short_sample(monkeypatch):
    monkeypatch.setattr(jsonl, "SAMPLE_BYTES", 100)


def test_untouched_values_keep_their_spelling(project):
    lines = (
        '{"big":9007199254740993,"huge":123456789012345678901234567890,"price":1.10,'
        '"day":"2024-01-31","text":"","mixed":1,"deep":{"a":[1.50,{"b":null}]},"name":"%s"}\n'
        '{"big":1,"huge":1,"price":2,"day":null,"text":null,"mixed":"one","deep":{},"name":null}\n'
    )
    project.write("data/t.jsonl", "\ufeff" + (lines % "Zoë").replace("\n", "\r\n\r\n"))
    project.job("mask name left * 1").run()
    assert project.text() == lines % "Z**"
    assert project.codes("verify") == []


def test_types_for_a_typed_target(project):
    project.write("data/t.jsonl", '{"n":9007199254740993,"d":"2024-01-31","l":[{"x":true}]}\n{}\n')
    project.job(target={"format": "parquet"}).run()
    assert project.rows() == [
        {"n": 9007199254740993, "d": "2024-01-31", "l": [{"x": True}]},
        {"n": None, "d": None, "l": None},
    ]


def test_a_late_key_stops_the_run_until_the_job_decides(project, short_sample):
    project.write("data/t.jsonl", EARLY + '{"id":2,"pin":"1234"}\n')
    assert 'line 11 has "pin"' in project.job(maxRejects=5).failure(1)
    assert project.job(columns=["id"]).run()["tables"]["t"]["columnsLeftBehind"] == ["pin"]
    assert project.rows()[-1] == {"id": 2}
    assert project.job("mask pin left * 0").previewed()[-1]["pin"] == "****"


def test_a_late_key_inside_a_record(project, short_sample):
    project.write("data/t.jsonl", EARLY + '{"id":2,"home":{"zip":"1","street":"Elm"}}\n')
    assert 'line 11 has a key inside "home"' in project.job("nullify home.zip").failure(1)
    assert project.job("drop home.street").previewed()[-1]["home"] == {"zip": "1"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"id":"one"}', 'column "id": the value has another type'),
        ('{"id":123456789012345678901234567890}', "too large for a long"),
        ('{"ID":2}', "spelt in another case"),
        ('{"id":2', "not one whole JSON object"),
        ("[2]", "not a JSON object"),
        ('{"home":' + "[" * 100_000, "line 11"),
    ],
    ids=range(6),
)
def test_a_bad_line_is_named(project, short_sample, line, words):
    project.write("data/t.jsonl", f"{EARLY}{line}\n")
    message = project.job(target={"format": "parquet"}).failure(1, "--rows", 99, command="preview")
    assert "t.jsonl, line 11" in message
    assert words in message


def test_an_array_is_not_json_lines(project):
    project.write("data/t.jsonl", json.dumps([{"id": 1}], indent=1))
    assert "no array around them" in project.job().failure(1)


@pytest.mark.parametrize("target", ["jsonl", "parquet", "avro"])
def test_a_path_through_lists_that_hold_raw_json(project, target):
    project.write("data/t.jsonl", '{"l":[{"pin":"12","x":1},{"pin":"3","x":"a"}],"n":1}\n{"n":2}\n')
    project.job("filter n in 2", "mask l[].pin left * 0", target={"format": target}).run()
    assert project.rows() == [{"l": None, "n": 2}]
    project.job("mask l[].pin left * 0", target={"format": target}).run()
    assert [item["pin"] for item in project.rows()[0]["l"]] == ["**", "*"]
    assert project.codes("verify") == []


@pytest.mark.parametrize("early", ['{"zip":"1"}', "{}", "null", "[]"])
def test_a_late_key_inside_a_value_that_passes_through(project, short_sample, early):
    project.write("data/t.jsonl", f'{{"id":1,"home":{early}}}\n' * 10 + '{"home":{"pin":1.10}}\n')
    assert 'line 11 has a key inside "home"' in project.job().failure(1)
    project.job(columns=["id", {"name": "home", "type": "json"}]).run()
    assert project.text().endswith('"home":{"pin":1.10}}\n')


def test_a_key_that_only_a_late_file_has_inside_a_record(project):
    project.write("data/t/1.jsonl", '{"a":{"pin":"12"}}\n')
    project.write("data/t/2.jsonl", '{"a":{"pin":"34","code":"56"}}\n')
    assert '2.jsonl has "a.code"' in project.job("nullify a.pin").failure(2)
    assert project.job("nullify a.pin", "drop a.code").previewed() == [{"a": {"pin": None}}] * 2


def test_nested_fields_can_be_typed(project):
    project.write("data/t.jsonl", '{"p":{"born":"14.06.1984","l":[{"pin":1234}]}}\n{"p":null}\n')
    born = {"name": "p.born", "type": "date", "format": "%d.%m.%Y"}
    columns = ["p", born, {"name": "p.l[].pin", "type": "string"}]
    project.job("truncate p.born year", "mask p.l[].pin left * 1", columns=columns).run()
    assert project.rows() == [{"p": {"born": "1984-01-01", "l": [{"pin": "1***"}]}}, {"p": None}]


def test_a_path_into_what_is_not_always_a_record(project):
    project.write("data/t.jsonl", '{"a":{"pin":"12"}}\n{"a":""}\n')
    assert 'another shape than "a.pin" needs' in project.job("drop a.pin").failure(1)
    project.job("drop a.pin", maxRejects=1).run()
    assert project.rows() == [{"a": {}}]


LATE = {
    "a key": ('{"pin":"11"}', '{"PIN":"7777"}', "pin"),
    "both on a line": ('{"pin":"11"}', '{"pin":"11","Pin":"7777"}', "pin"),
    "padded": ('{"pin":"11"}', '{"pin ":"7777"}', "pin"),
    "in a record": ('{"a":{"pin":"11"}}', '{"a":{"Pin":"7777"}}', "a.pin"),
    "the record": ('{"a":{"pin":"11"}}', '{"A":{"pin":"7777"}}', "a.pin"),
    "in a list": ('{"a":[{"b":{"pin":"11"}}]}', '{"a":[{"b":{"PIN":"7777"}}]}', "a[].b.pin"),
}


@pytest.mark.parametrize("target", ["jsonl", "parquet"])
@pytest.mark.parametrize(("early", "late", "path"), LATE.values(), ids=LATE)
def test_a_late_key_in_another_case_stops_the_run(project, short_sample, target, early, late, path):
    project.write("data/t.jsonl", f"{early}\n" * 10 + late)
    project.job(f"mask {path} left * 0", target={"format": target}, maxRejects=5)
    assert "t.jsonl, line 11 has" in project.failure(1)
    assert not project.out.exists()


def test_both_spellings_of_a_key_can_be_protected(project, short_sample):
    project.write("data/t.jsonl", '{"pin":"11"}\n' * 10 + '{"Pin":"777"}\n')
    project.job("mask pin left * 0", "mask Pin left * 0").run()
    assert project.rows()[-2:] == [{"pin": "**", "Pin": None}, {"pin": None, "Pin": "***"}]


@pytest.mark.parametrize(("shape", "path"), [('{"n":%s}', "n"), ('{"a":[{"n":%s}]}', "a[].n")])
def test_the_advice_for_a_late_fraction_works(project, short_sample, shape, path):
    project.write("data/t.jsonl", f"{shape % 10}\n" * 20 + shape % 10.5)
    message = project.job(target={"format": "parquet"}).failure(1)
    assert f'give "{path}" the "type" "double", "decimal(p,s)"' in message
    project.job(target={"format": "parquet"}, columns=["*", {"name": path, "type": "double"}]).run()
    assert project.rows()[-2:] == [json.loads(shape % 10), json.loads(shape % 10.5)]


@pytest.mark.parametrize("early", [0, 20])
@pytest.mark.parametrize("columns", [None, [{"name": "a", "type": "json"}]])
def test_the_nesting_limit(project, short_sample, early, columns):
    def nested(levels):
        line = '{"a":' + "[" * (levels - 1) + r'"\\","\"[[[{"' + "]" * (levels - 1) + "}\n"
        project.write("data/t.jsonl", '{"a":1}\n{"a":"]]"}\n' * early + line)
        return project.job(columns=columns)

    assert f"line {2 * early + 1} nests beyond the limit of 32 levels" in nested(33).failure(1)
    nested(32).run()


def test_in_csv_only_values_of_mixed_types_are_json(project, short_sample):
    early = '{"mixed":123,"rare":null}\n{"mixed":"123","rare":null}\n' * 5
    project.write("data/t.jsonl", early + '{"rare":"12345"}\n')
    project.job(target={"format": "csv"}).run()
    assert [row["mixed"] for row in project.rows()[:2]] == ["123", '"123"']
    assert project.rows()[-1]["rare"] == "12345"
    assert project.codes("verify") == []
