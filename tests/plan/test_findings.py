import json
from datetime import datetime

import pyarrow as pa
import pytest

ROW = {
    "id": 1,
    "SSN": "900-12-3456",
    "state": "Ohio",
    "objkey": "1_BOB_2",
    "score": 0.5,
    "seen": datetime(2024, 1, 31),
    "tags": ["a"],
    "home": {"lot": "00501"},
}
LOOKUPS = {
    "states": [{"long": "Ohio", "short": "OH"}],
    "holed": [{"long": "Ohio", "short": "OH"}, {"long": "Utah"}],
    "twice": [{"long": "Ohio", "short": "OH"}, {"long": "Ohio", "short": "O"}],
    "lost": "nowhere.csv",
}
SLICE = "calculate u ANON_SUBSTRING(objkey, 3, 3)"


@pytest.fixture
def project(project):
    project.write("data/t.parquet", pa.Table.from_pylist([ROW]))
    return project


@pytest.mark.parametrize(
    ("entries", "code", "index", "words"),
    [
        (["maks ssn right * 4"], "unknown-directive", 0, 'Did you mean "mask"?'),
        ([""], "unknown-directive", 0, "Use one of"),
        (["mask ssn up * 4"], "syntax", 0, 'not "up"'),
        (["mask ssn right ** 4"], "syntax", 0, "one character"),
        (["mask ssn right * -1"], "syntax", 0, 'not "-1"'),
        (["mask ssn right *"], "syntax", 0, "N is missing"),
        (["rename ssn tax id"], "syntax", 0, "in quotes"),
        (['rename ssn "tax id'], "syntax", 0, "not closed"),
        (["calculate u ANON_SUBSTRING(objkey, 0, 3)"], "syntax", 0, "START"),
        (["calculate u UPPER(objkey)"], "syntax", 0, "ANON_SUBSTRING(COL, START, LENGTH)"),
        (["mask snn right * 4"], "unknown-column", 0, 'Did you mean "SSN"?'),
        (["drop zebra"], "unknown-column", 0, "Check its spelling"),
        (["drop home.lit"], "unknown-column", 0, 'Did you mean "home.lot"?'),
        (["rename ssn tax", "mask ssn right * 4"], "renamed-column", 1, 'to "tax"'),
        (["drop ssn", "anonymize ssn"], "dropped-column", 1, "Entry 1"),
        (["rename ssn STATE"], "name-clash", 0, '"state"'),
        (["drop objkey", "calculate ID SUBSTRING(ssn, 1, 1)"], "name-clash", 1, '"id"'),
        (["mask id right * 4"], "wrong-type", 0, "is long"),
        (["anonymize score"], "wrong-type", 0, "is double"),
        (["anonymize seen"], "wrong-type", 0, "is timestamp"),
        (["anonymize home"], "wrong-type", 0, "is record"),
        (["truncate ssn year"], "wrong-type", 0, '"type"'),
        (["filter state not-in Ohio, Utah"], "syntax", 0, "by a space alone"),
        (["filter state not-in 'Ohio'"], "syntax", 0, "by a space alone"),
        (["filter id not-in 1 01"], "wrong-type", 0, "Value 2 can match no row"),
        (["filter seen in 2024-01-31"], "wrong-type", 0, "Value 1 can match no row"),
        (["filter tags[] in a"], "wrong-path", 0, "is in a list"),
        (["drop home.lot"], "nothing-left", 0, "record"),
        (["map state state long short"], "unknown-lookup", 0, 'Did you mean "states"?'),
        (["map state states name short"], "unknown-field", 0, '"long", "short"'),
        (["map state holed long short"], "incomplete-lookup", 0, "Row 2"),
        (["map state twice long short"], "duplicate-key", 0, "Rows 1 and 2"),
        (["map state lost long short"], "missing-file", 0, "nowhere.csv"),
        ([{"columnName": "state", "directive": "drop ssn"}], "wrong-column-name", 0, '"SSN"'),
        ([SLICE], "source-in-clear", 0, "anonymizes or drops"),
        ([SLICE, "mask objkey left * 5"], "source-in-clear", 0, "anonymizes or drops"),
        ([SLICE, "calculate s SUBSTRING(objkey,1,3)", "drop objkey"], "overlapping-slice", 1, "u"),
        (["calculate s SUBSTRING(objkey, 1, 2)", "drop objkey"], "slice-in-clear", 0, "1 to 2"),
        # One bad entry does not make those after it wrong too.
        (["rename snn tax", "mask tax right * 4", "drop tax"], "unknown-column", 0, "snn"),
        (["renam ssn tax", "mask tax right * 4"], "unknown-directive", 0, "rename"),
        ([SLICE, "anonymiz objkey"], "unknown-directive", 1, "anonymize"),
    ],
)
def test_an_entry_gets_one_finding(project, entries, code, index, words):
    (finding,) = project.job(*entries, lookups=LOOKUPS, allowUnmasked=["t.ssn"]).findings()
    assert (finding["code"], finding["table"], finding["index"]) == (code, "t", index)
    assert words in finding["message"]


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"tables": ["t", "u"]}, "unknown-table"),
        ({"tables": ["t", "T"]}, "repeated-table"),
        ({"columns": ["id", "objkey", "*", "ID"]}, "repeated-column"),
        ({"columns": ["objkey", "*", "nobody"]}, "unknown-column"),
        ({"anonymization": {"key": "env:NOT_SET"}}, "missing-key"),
        ({"anonymization": {"key": "file:nowhere"}}, "missing-key"),
        ({"anonymization": {"key": None}}, "missing-key"),
        ({"anonymization": {"key": "file:short"}}, "short-key"),
        ({"anonymization": {"algorithm": "sha1", "key": None}}, "no-key"),
        ({"allowUnmasked": ["t.nobody"]}, "unknown-column"),
        ({"source": {"url": "nowhere/"}}, "no-source"),
        ({"source": {"url": "ftp://host/data"}}, "unsupported-url"),
        ({"target": {"url": "data/out/"}}, "overlap"),
        ({"target": {"url": "."}}, "overlap"),
        ({"target": {"url": "out.json"}}, "bad-target"),
        ({"target": {"url": "short"}}, "bad-target"),
        ({"target": {"url": "t.csv", "format": "avro"}}, "bad-target"),
    ],
)
def test_the_job_gets_one_finding(project, keys, code):
    project.write("short", "fifteen bytes !")
    project.job("anonymize objkey", "drop ssn", **{"allowUnmasked": ["t.ssn"]} | keys)
    assert project.codes() == [code]


def test_every_finding_comes_at_once(project):
    project.job("mask id right * 4", "drop zebra", "map state nothing a b", "drop ssn")
    result = project.cli("validate")
    assert result.exit_code == 2
    for line in ["[wrong-type] t, entry 1", "[unknown-column] t, entry 2", "3 errors"]:
        assert line in result.stdout


def test_a_slice_needs_its_column_selected(project):
    assert project.job(SLICE, columns=["id"]).codes() == ["column-left-behind", "not-selected"]


def test_column_name_is_the_source_name_after_a_rename(project):
    second = {"columnName": "SSN", "directive": "MASK tax RIGHT * 4"}
    assert project.job("rename ssn tax", second, "rename id ID").findings() == []


def test_names_that_differ_only_in_case(project):
    project.write("data/t.parquet", pa.table({"code": ["a"], "CODE": ["b"]}))
    assert project.job("nullify Code").codes() == ["ambiguous-column"]
    assert project.job("nullify code").codes() == ["look-alike-column"]


@pytest.mark.parametrize("other", ["a.b", "A.B"])
def test_a_path_that_is_spelt_like_a_protected_column(project, other):
    project.write("data/t.parquet", pa.table({"a": [{"b": "x"}], other: ["y"]}))
    assert project.job(f"nullify {other}").codes() == ["look-alike-column"]


def test_a_filter_that_matches_no_row_is_remarked_on(project):
    assert "filter-unmatched" in project.job("filter state not-in OHIO").succeeds("run").stderr
    assert "filter-unmatched" not in project.job("filter state not-in Ohio").succeeds("run").stderr


def test_a_stray_file_stays_behind_unless_all_tables_are_asked_for(project):
    project.write("data/t_old.csv", "a\n1\n")
    project.job("drop ssn")
    assert project.codes() == ["table-left-behind"]
    assert (project.cli("validate").exit_code, project.cli("validate", "--strict").exit_code) == (
        0,
        1,
    )
    assert list(project.run()["tables"]) == ["t"]
    assert list(project.job("drop ssn", tables="*").run()["tables"]) == ["t", "t_old"]
    assert project.job("drop ssn", tables=["t_old"]).codes()[:2] == [
        "table-removed",
        "not-selected",
    ]


def test_the_mapping_of_columns(project):
    entries = ["rename id key", "anonymize key", SLICE, "drop objkey"]
    result = project.job(*entries, columns=["objkey", "id"]).succeeds("validate", "--json")
    (table,) = json.loads(result.stdout)["tables"]
    assert [tuple(column.values()) for column in table["columns"] if column["targetName"]] == [
        ("id", "long", "key", "string", "protected", "entry 2"),
        (None, None, "u", "string", "protected", "entry 3"),
    ]
