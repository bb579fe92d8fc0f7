"""Which columns a rule matches, and what comes before it."""

import json
from datetime import date

import pyarrow as pa
import pytest

from tests.policy.jobs import decided, entries, errors, rule
from tests.support import pseudonym

EMAIL = "ada@example.com"


@pytest.fixture
def project(project):
    project.write("data/t.csv", f"id,Email,country,phone\n1,{EMAIL},DE,123\n2,,US,456\n")
    project.write("data/audit_log.csv", f"id,old_email\n7,{EMAIL}\n")
    return project


def test_one_rule_covers_every_table_in_any_case(project):
    project.job(rules=[rule("*EMAIL*", "anonymize")]).run()
    assert project.rows()[0] == {
        "id": "1",
        "Email": pseudonym(EMAIL),
        "country": "DE",
        "phone": "123",
    }
    assert project.rows("audit_log") == [{"id": "7", "old_email": pseudonym(EMAIL)}]
    project.succeeds("verify")


def test_a_table_s_entry_comes_first_and_then_the_first_rule(project):
    rules = [rule("id", "keep", tables="audit_*"), rule("id", "drop"), rule("p*", "drop")]
    project.job(rules=rules, allowUnmasked=["t.country"], **entries(t=["mask phone left * 1"]))
    assert decided(project) == {
        "audit_log.id": "rule 1",
        "audit_log.old_email": "unclassified",
        "t.id": "rule 2",
        "t.Email": "unclassified",
        "t.country": "allowUnmasked",
        "t.phone": "entry 1",
    }
    result = project.succeeds("validate")
    assert "Columns: 1 protected, 2 kept, 1 left behind, 2 undecided." in result.stdout
    project.run()
    assert project.rows()[0] == {"Email": EMAIL, "country": "DE", "phone": "1**"}


@pytest.mark.parametrize(
    "own", ["rename Email contact", "filter Email not-null", "drop country", "rename id n"]
)
def test_an_entry_that_changes_no_value_does_not_keep_a_rule_away(project, own):
    project.job(rules=[rule("email", "anonymize")], **entries(t=[own])).run()
    assert pseudonym(EMAIL) in project.text()
    assert EMAIL not in project.text()


def test_a_column_that_is_calculated_from_a_ruled_one_does_not_leak_it(project):
    calculated = {"directive": "SUBSTRING(Email, 1, 15)", "targetColumn": "copy"}
    project.job(rules=[rule("email", "anonymize")], **entries(t=[calculated]))
    assert project.cli("run").exit_code == 2
    assert not project.out.exists()


def test_a_rule_applies_several_directives_and_conditions(project):
    apply = ["mask left * 1", {"directive": "nullify", "when": "country in DE"}]
    project.job(rules=[rule("country", "set XX"), rule("phone", apply)]).run()
    assert [(row["country"], row["phone"]) for row in project.rows()] == [("XX", ""), ("XX", "4**")]


def test_a_rule_by_type_reads_the_subject_as_the_source_has_it(project):
    days = pa.array([date(2020, 5, 17)])
    project.write("data/visits.parquet", pa.table({"who": [7], "came": days, "left": days}))
    shift = {"type": "date", "apply": "shift 30 by who"}
    project.job(rules=[rule("who", "anonymize"), shift], tables=["visits"]).run()
    (by_rules,) = project.rows("visits")
    own = ["shift came 30 by who", "shift left 30 by who", "anonymize who"]
    project.job(*own, table="visits").run()
    assert project.rows("visits") == [by_rules]
    assert 0 < abs((by_rules["came"] - days[0].as_py()).days) <= 30


def test_rules_reach_nested_fields(project):
    row = {"id": 1, "user": {"email": EMAIL, "age": 3}, "cc": [{"email": EMAIL}], "raw": {"a": 1}}
    project.write("data/n.jsonl", json.dumps(row))
    project.job(rules=[rule("*.email", "anonymize"), rule("raw", "drop")], tables=["n"]).run()
    hidden = {"email": pseudonym(EMAIL)}
    assert project.rows("n") == [{"id": 1, "user": hidden | {"age": 3}, "cc": [hidden]}]


def test_a_path_that_is_spelt_out_enters_a_document(project):
    project.write("data/d.parquet", pa.table({"doc": [json.dumps({"email": EMAIL, "n": 1})]}))
    project.job(rules=[rule("doc.email", "anonymize")], tables=["d"], unclassified="fail").run()
    assert json.loads(project.rows("d")[0]["doc"]) == {"email": pseudonym(EMAIL), "n": 1}


def test_jobs_share_a_file_of_rules(project):
    project.write("policy/rules.json", json.dumps([rule("email", "nullify")]))
    project.job(rules="policy/rules.json").run()
    assert project.rows()[0]["Email"] == ""
    project.write("policy/rules.json", '[{"column": "email", "apply": "nullify"}]')
    message = project.failure(2)
    assert "rules.json" in message
    assert '"columns"' in message


def test_a_rule_that_matches_nothing_stops_the_job_unless_it_is_optional(project):
    project.job(rules=[rule("email", "drop"), rule("e_mail", "drop")])
    assert 'Rule 2 matches no column: "e_mail"' in project.failure(2)
    project.job(rules=[rule("email", "drop"), rule("e_mail", "drop", optional=True)]).run()


def test_a_directive_that_does_not_fit_names_the_rule_and_the_column(project):
    project.job(rules=[rule("id", "keep"), rule("country", "truncate year")])
    (finding,) = errors(project)
    assert (finding["table"], finding["column"]) == ("t", "country")
    assert "rule 2" in finding["message"].lower()


@pytest.mark.parametrize(
    ("apply", "said"),
    [
        ("anonymze", '"anonymize"'),
        ("anonymize email", "without COL"),
        ("rename other", "tableTransformations"),
        ("filter in a", "tableTransformations"),
        (["keep", "drop"], "keep stands alone"),
        ([], "apply"),
    ],
)
def test_a_rule_that_cannot_be_applied(project, apply, said):
    assert said in project.job(rules=[rule("email", apply)]).failure(2)
    assert not project.out.exists()


def test_a_rule_uses_a_lookup(project):
    lookups = {"countries": [{"code": "DE", "name": "Germany"}]}
    project.job(rules=[rule("country", "map countries code name other")], lookups=lookups).run()
    assert [row["country"] for row in project.rows()] == ["Germany", "other"]


def test_awkward_names_are_matched_as_text(project):
    project.write("data/odd.csv", 'e mail,"say ""hi""",a[0],a.b\nw,x,y,z\n')
    names = ["e mail", 'say "hi"', "a[0]", "a.b"]
    project.job(rules=[rule(names, "set -")], tables=["odd"], unclassified="fail").run()
    assert project.rows("odd") == [dict.fromkeys(names, "-")]


@pytest.mark.parametrize(("glob", "saved"), [("\u00e9", "e\u0301"), ("e\u0301", "\u00e9")])
def test_a_glob_matches_an_accent_however_it_is_saved(project, glob, saved):
    project.write("data/t.csv", f"pr{saved}nom\nAda\n")
    project.job(rules=[rule(f"*pr{glob}nom", "anonymize", optional=True)]).run()
    assert project.rows() == [{f"pr{saved}nom": pseudonym("Ada")}]


IN_GERMANY = rule("phone", {"directive": "nullify", "when": "country in DE"})


@pytest.mark.parametrize(
    "own", [["rename country land"], ["rename country x", "rename id country"]]
)
def test_a_condition_tests_the_source_s_column_whatever_it_is_renamed_to(project, own):
    project.job(rules=[IN_GERMANY], **entries(t=own)).run()
    assert [row["phone"] for row in project.rows()] == ["", "456"]


@pytest.mark.parametrize("own", ["replace country E X", "drop country", "set country XX"])
def test_a_condition_on_what_an_entry_has_changed_stops_the_job(project, own):
    project.job(rules=[IN_GERMANY], **entries(t=[own]))
    (finding,) = errors(project)
    assert finding["code"] == "hidden-condition"
    assert "Make that entry a rule" in finding["message"]


def test_a_condition_is_tested_before_another_conditional_rule_changes_its_column(project):
    other = rule("country", {"directive": "replace E X", "when": "id in 1"})
    project.job(rules=[other, IN_GERMANY]).run()
    assert [(row["country"], row["phone"]) for row in project.rows()] == [("DX", ""), ("US", "456")]
    circle = rule("country", {"directive": "replace E X", "when": "phone in 123"})
    project.job(rules=[circle, IN_GERMANY])
    assert [finding["code"] for finding in errors(project)] == ["hidden-condition"]


def test_a_slip_in_one_name_of_several_is_pointed_out(project):
    slips = rule(["email", "phnoe"], "nullify", tables=["t", "adit_*"])
    project.job(rules=[slips])
    (finding,) = [each for each in project.findings() if each["code"] == "unmatched-name"]
    assert 'nothing matches "adit_*", "phnoe".' in finding["message"]
    project.job(rules=[slips], unclassified="omit")
    assert "unmatched-name" not in project.codes()


def test_a_rule_that_an_earlier_keep_leaves_nothing_to_do_is_pointed_out(project):
    project.job(rules=[rule("*", "keep"), rule("*email", "nullify")])
    assert "shadowed-rule" in project.codes()
    project.job(rules=[rule("*", "keep", tables="t"), rule("*email", "nullify")])
    assert "shadowed-rule" not in project.codes()


def test_a_rule_that_drops_every_column_leaves_the_table_out(project):
    project.job(rules=[rule("*", "drop", tables="audit_*")])
    assert errors(project) == []
    assert {name.partition(".")[0] for name in decided(project)} == {"t"}


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ("sensitve-in-clear", "sensitive-in-clear"),
        ("sensitive-in-clear:t.emial", "sensitive-in-clear:t.Email"),
    ],
)
def test_a_mistyped_acknowledgement_is_pointed_out(project, slip, meant):
    project.job(rules=[rule("*", "keep")], acknowledge=[slip])
    (finding,) = [each for each in project.findings() if each["column"] == "Email"]
    assert not finding["acknowledged"]
    assert f'"acknowledge" has "{slip}", but this is "{meant}' in finding["message"]


def test_a_table_that_is_dropped_whole_counts_as_left_behind(project):
    shown = project.job(rules=[{"tables": "audit_*", "apply": "drop"}]).succeeds("validate").stdout
    assert 'Left behind whole: "audit_log"' in shown
    assert "2 left behind, 4 undecided" in shown
