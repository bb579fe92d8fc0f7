"""With "followKeys", every join holds, or the job stops."""

import pytest

from tests.policy.jobs import decided, entries, errors, rule
from tests.support import pseudonym

SHOP = """
CREATE TABLE people (
    id INTEGER PRIMARY KEY, boss INTEGER, FOREIGN KEY (boss) REFERENCES people (id));
CREATE TABLE cards (
    owner INTEGER, n INTEGER, PRIMARY KEY (owner, n), FOREIGN KEY (owner) REFERENCES people (id));
CREATE TABLE swipes (
    k INTEGER PRIMARY KEY, who INTEGER, card INTEGER,
    FOREIGN KEY (who, card) REFERENCES cards (owner, n));
INSERT INTO people VALUES (1, NULL), (2, 1);
INSERT INTO cards VALUES (2, 5);
INSERT INTO swipes VALUES (9, 2, 5)
"""
PEOPLE = rule("id", "anonymize", tables="people")
ONE, TWO = pseudonym("1"), pseudonym("2")


def job(project, source, script, *rules, **keys):
    source.execute(script)
    return project.job(source=source.settings, rules=rules, followKeys=True, **keys)


@pytest.mark.parametrize("engine", ["sqlite", "postgres", "mariadb"])
def test_chains_composite_keys_and_self_references(request, project, engine):
    job(project, request.getfixturevalue(engine), SHOP, PEOPLE, rule("*", "keep")).run()
    assert project.rows("people") == [{"id": ONE, "boss": None}, {"id": TWO, "boss": ONE}]
    assert project.rows("cards") == [{"owner": TWO, "n": 5}]
    assert project.rows("swipes") == [{"k": 9, "who": TWO, "card": 5}]
    assert decided(project)["swipes.who"] == "followKeys people.id"
    project.succeeds("verify")


def test_an_entry_is_followed_through_a_rename(project, sqlite):
    own = entries(people=["rename id person", "anonymize person"])
    job(project, sqlite, SHOP, tables="*", **own).run()
    assert project.rows("swipes")[0]["who"] == project.rows("people")[1]["person"] == TWO


def test_a_key_is_followed_to_a_table_that_the_job_leaves_out(project, sqlite):
    job(project, sqlite, SHOP, PEOPLE, tables=["swipes"]).run()
    assert project.rows("swipes") == [{"k": 9, "who": TWO, "card": 5}]
    assert not (project.out / "people").exists()


def test_a_cycle_of_keys_agrees(project, sqlite):
    script = """
    CREATE TABLE a (x INTEGER PRIMARY KEY REFERENCES b); INSERT INTO a VALUES (1);
    CREATE TABLE b (y INTEGER PRIMARY KEY REFERENCES a); INSERT INTO b VALUES (1)
    """
    job(project, sqlite, script, rule("y", "anonymize"), rule("x", "keep")).run()
    assert (project.rows("a"), project.rows("b")) == ([{"x": ONE}], [{"y": ONE}])


def test_partitions_and_other_schemas(project, postgres):
    script = """
    CREATE SCHEMA crm;
    CREATE TABLE crm.people (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE crm.people_1 PARTITION OF crm.people FOR VALUES FROM (0) TO (9);
    CREATE TABLE calls (who int REFERENCES crm.people);
    CREATE TABLE paid (who int, year int) PARTITION BY LIST (year);
    CREATE TABLE paid_1 PARTITION OF paid FOR VALUES IN (2020);
    ALTER TABLE paid_1 ADD FOREIGN KEY (who) REFERENCES crm.people_1;
    INSERT INTO crm.people VALUES (2); INSERT INTO calls VALUES (2);
    INSERT INTO paid VALUES (2, 2020)
    """
    job(project, postgres, script, rule("id", "anonymize", tables="crm.people")).run()
    assert project.rows("calls") == [{"who": TWO}]
    assert project.rows("paid") == [{"who": TWO, "year": 2020}]


def test_a_rule_that_protects_only_the_referring_side_is_not_undone_in_silence(project, sqlite):
    job(project, sqlite, SHOP, rule("who", "anonymize"), rule("*", "keep"))
    (finding,) = errors(project)
    assert (finding["code"], finding["table"], finding["column"]) == (
        "broken-join",
        "swipes",
        "who",
    )


def test_a_column_with_two_parents_that_differ_is_an_error(project, sqlite):
    script = """
    CREATE TABLE a (x INTEGER PRIMARY KEY); CREATE TABLE b (y INTEGER PRIMARY KEY);
    CREATE TABLE c (z INTEGER REFERENCES a REFERENCES b)
    """
    job(project, sqlite, script, rule("x", "anonymize"), rule("y", "scramble"))
    assert [(each["code"], each["column"]) for each in errors(project)] == [("broken-join", "z")]


@pytest.mark.parametrize("apply", ["shift 9 by n", {"directive": "nullify", "when": "n > 1"}])
def test_a_result_that_depends_on_the_row_cannot_be_followed(project, sqlite, apply):
    script = """
    CREATE TABLE a (day DATE PRIMARY KEY, n INTEGER);
    CREATE TABLE b (day DATE REFERENCES a, n INTEGER)
    """
    job(project, sqlite, script, rule("day", apply, tables="a"))
    assert "depends on other columns of its row" in project.failure(2)


def test_only_a_table_s_own_entry_may_break_a_join(project, sqlite):
    job(project, sqlite, SHOP, PEOPLE, tables="*", **entries(swipes=["nullify who"]))
    assert errors(project) == []
    assert "broken-join" in project.codes()


def test_files_declare_their_keys(project):
    project.write("data/people.csv", "id\n2\n")
    project.write("data/calls.csv", "who\n2\n")

    def declaring(**reference):
        calls = {"table": "calls", "references": [{"columns": ["who"], **reference}]}
        return project.job(rules=[PEOPLE], followKeys=True, tables=["people", calls])

    declaring(table="people", to=["id"]).run()
    assert project.rows("calls") == [{"who": TWO}]
    assert '"people"' in declaring(table="peple", to=["id"]).failure(2)
    assert '"id"' in declaring(table="people", to=["idd"]).failure(2)
    assert '"to"' in declaring(table="people").failure(2)
