"""A column that nobody has decided stays behind under "omit", and stops the run under "fail"."""

import json

import pytest

from beam_xform.connectors.files.formats import base
from tests.changes import debezium
from tests.policy.jobs import errors, rule

CANARY = "canary-0451"
KNOWN = [rule(["id", "v"], "keep")]


class Files:
    mode, settings = "snapshot", ()

    def __init__(self, project):
        self.project = project
        project.write("data/t.csv", "id,v\n1,a\n")

    def migrate(self):
        self.project.write("data/t.csv", f"id,v,ssn\n1,a,{CANARY}\n2,b,{CANARY}\n")


class Database:
    def __init__(self, database, mode):
        self.database, self.mode, self.settings = database, mode, database.settings
        database.execute(
            "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')"
        )

    def migrate(self):
        self.database.execute(
            f"ALTER TABLE t ADD ssn text; INSERT INTO t VALUES (2, 'b', '{CANARY}')"
        )


class Events:
    mode, settings = "changes", (("format", "debezium"),)

    def __init__(self, project):
        self.project = project
        debezium.write(project, "1.json", debezium.event("c", 1, after=(1, "a")))

    def migrate(self):
        event = debezium.event("c", 2, after=(2, "b"))
        event.get("payload", event)["after"]["ssn"] = CANARY
        debezium.write(self.project, "2.json", event)


@pytest.fixture(params=["files", "events", "sqlite", "postgres", "postgres-changes"])
def source(request, project):
    engine, _, mode = request.param.partition("-")
    if engine in ("files", "events"):
        return {"files": Files, "events": Events}[engine](project)
    return Database(request.getfixturevalue(engine), mode or "snapshot")


def started(project, source, unclassified):
    tables = [{"table": "t", "primaryKey": ["id"]}]
    keys = {"mode": source.mode, "tables": tables, "unclassified": unclassified}
    project.job(source=source.settings, rules=KNOWN, **keys).run()
    source.migrate()


@pytest.mark.parametrize("flags", [[], ["--replace"]])
def test_a_new_column_stops_the_run_under_fail(project, source, flags):
    started(project, source, "fail")
    before = project.snapshot()
    result = project.cli("run", *flags)
    assert result.exit_code
    assert '"ssn"' in result.stderr
    assert project.snapshot() == before


@pytest.mark.parametrize("flags", [[], ["--replace"]])
def test_a_new_column_stays_behind_under_omit(project, source, flags):
    started(project, source, "omit")
    project.run(*flags)
    assert [row["v"] for row in project.rows()] == ["a", "b"]
    assert not any("ssn" in row for row in project.rows())


def test_a_new_table_is_undecided_too(project):
    project.write("data/t.csv", "id,v\n1,a\n")
    project.write("data/secrets.csv", f"ssn\n{CANARY}\n")
    project.job(rules=KNOWN, unclassified="fail")
    assert [(e["code"], e["table"], e["column"]) for e in errors(project)] == [
        ("unclassified-column", "secrets", "ssn")
    ]
    project.job(rules=KNOWN, unclassified="omit").run()
    assert not (project.out / "secrets").exists()


def test_each_nested_field_is_decided_by_itself(project):
    row = {"id": 1, "v": {"a": 1, "ssn": CANARY}, "list": [{"a": 1, "ssn": CANARY}]}
    project.write("data/t.jsonl", json.dumps(row))
    rules = [rule(["id", "*.a"], "keep")]
    project.job(rules=rules, unclassified="fail")
    assert [each["column"] for each in errors(project)] == ["v.ssn", "list[].ssn"]
    project.job(rules=rules, unclassified="omit").run()
    assert project.rows() == [{"id": 1, "v": {"a": 1}, "list": [{"a": 1}]}]


def test_the_name_of_an_omitted_field_may_be_data_and_goes_nowhere(project):
    project.write("data/t.jsonl", json.dumps({"id": 1, "v": {"total": 3, CANARY: 3}}))
    result = project.job(rules=[rule(["id", "v.total"], "keep")], unclassified="omit").cli("run")
    assert project.rows() == [{"id": 1, "v": {"total": 3}}]
    assert CANARY not in result.output + str(project.snapshot()) + project.cli("verify").output


@pytest.mark.parametrize("late", [{"ssn": CANARY}, {"v": {"a": 1, "ssn": CANARY}}])
def test_a_json_key_that_first_comes_late_does_not_slip_through(project, late, monkeypatch):
    monkeypatch.setattr(base, "CHUNK_BYTES", 1 << 18)
    rows = [{"id": "x" * 500, "v": {"a": 1}}] * 5000 + [{"id": "y"} | late]
    project.write("data/t.jsonl", "\n".join(map(json.dumps, rows)))
    rules = [rule(["id", "v.a"], "keep")]
    assert project.job(rules=rules, unclassified="fail").cli("run").exit_code
    project.job(rules=rules, unclassified="omit")
    if "v" in late:
        assert 'has a key inside "v"' in project.failure(1)
    else:
        assert project.run()["tables"]["t"]["written"] == len(rows)
    assert "ssn" not in project.text()


def test_columns_and_allow_unmasked_decide_a_column(project):
    project.write("data/t.csv", "id,v,email\n1,a,b\n")
    project.job(columns=["id", "*"], allowUnmasked=["t.email"], unclassified="fail")
    assert [each["column"] for each in errors(project)] == ["v"]
    project.job(columns=["id", "*"], allowUnmasked=["t.email"], unclassified="omit").run()
    assert project.rows() == [{"id": "1", "email": "b"}]


def test_renaming_a_column_does_not_decide_it(project):
    project.write("data/t.csv", f"id,ssn\n1,{CANARY}\n")
    rules = [rule("id", "keep")]
    project.job("rename ssn n", rules=rules, unclassified="fail")
    assert [each["column"] for each in errors(project)] == ["ssn"]
    project.job("rename ssn n", "filter n not-null", rules=rules, unclassified="omit").run()
    assert project.rows() == [{"id": "1"}]


def test_a_changed_rule_stops_a_job_that_follows_changes(replica):
    script = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')"
    replica.start(script, rules=[rule("v", "set x")])
    assert replica.after("INSERT INTO t VALUES (2, 'b')") == [(1, "x"), (2, "x")]
    assert "--replace" in replica.job(rules=[rule("v", "set y")]).failure(2)
