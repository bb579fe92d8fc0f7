import json
import re
import sqlite3
from contextlib import closing

import pytest

from tests.sensitive.support import directives, init
from tests.support import ROOT, cli

pytestmark = pytest.mark.usefixtures("in_the_project")


@pytest.mark.parametrize("engine", ["sqlite", "postgres", "mariadb"])
def test_chinook_has_its_personal_columns_found_and_no_others(project, request, engine):
    def plain(name):
        return name.replace("_", "").lower()

    source = request.getfixturevalue(f"chinook_{engine}").settings
    password = ["--password", source["password"]] if "password" in source else []
    _, said = init(project, source["url"], *password)
    assert "in 11 tables" in said
    found = {plain(t): {plain(d.split()[1]) for d in ds} for t, ds in directives(project).items()}
    personal = {"firstname", "lastname", "address", "phone", "fax", "email", "postalcode"}
    assert found == {
        "customer": personal,
        "employee": {*personal, "birthdate"},
        "invoice": {"billingaddress", "billingpostalcode"},
    }
    assert set(project.codes()) <= {"no-snapshot"}


def test_declared_keys_stay_distinct_and_joined(project, sqlite):
    sqlite.execute("""
        CREATE TABLE lines (phone TEXT PRIMARY KEY);
        CREATE TABLE calls (caller TEXT REFERENCES lines (phone));
        CREATE TABLE cards (card_no TEXT PRIMARY KEY);
    """)
    _, said = init(project, sqlite.url, "--target", "sqlite:///out.db")
    assert directives(project) == {
        "lines": ["scramble phone"],
        "calls": ["scramble caller"],
        "cards": ["scramble card_no"],
    }
    assert 'as a foreign key ties it to "lines.phone"' in said
    assert set(project.codes()) <= {"no-snapshot"}


def test_a_schema_is_named_only_to_tell_tables_apart(project, postgres):
    postgres.execute("""
        CREATE SCHEMA old;
        CREATE TABLE t (email text); CREATE TABLE old.t (id int); CREATE TABLE old.u (id int);
    """)
    job, _ = init(project, postgres.url, "--password", postgres.settings["password"])
    assert [rule["tables"] for rule in job["rules"]] == ["public.t", ["old.t", "u"]]
    assert directives(project) == {"public.t": ["fake email email"]}
    assert project.findings() == []


def test_the_job_runs_and_a_later_column_stops_it(project):
    header, row = "id,Full Name,card_no,dob,pwd", "1,Ada,4111111111111111,1969-07-20,hunter2"
    project.write("data/t.csv", f"{header}\n{row}\n")
    _, said = init(project)
    assert "t: drop pwd: it seems to hold passwords, going by its name." in said
    assert not any(value in said for value in ["Ada", "4111", "1969", "hunter2"])
    project.run("--strict")
    (out,) = project.rows()
    assert list(out) == ["id", "Full Name", "card_no", "dob"]
    assert (out["id"], out["dob"]) == ("1", "1969******")
    assert out["Full Name"] != "Ada" and out["card_no"] != "4111111111111111"
    project.write("data/t.csv", f"{header},later\n{row},x\n")
    assert 'Nothing decides "later"' in project.failure(2, "--replace")
    assert project.rows() == [out]


def test_tables_still_join(project):
    project.write("data/people.csv", "phone,surname\n2025550141,Lovelace\n2025550178,Hopper\n")
    project.write("data/calls.csv", "caller,by,minutes\n2025550178,Hopper,3\n")
    _, said = init(project)
    assert 'as it shares values with "people.phone"' in said
    project.run()
    (call,) = project.rows("calls")
    assert (call["caller"], call["by"]) == tuple(project.rows("people")[1].values())
    assert call["caller"] != "2025550178" and call["by"] != "Hopper"


def test_proposals_that_cannot_stand_give_way(project):
    project.write("data/a.csv", "id,password,pwd\n1,x1,x2\n")
    project.write("data/b.csv", 'dob,"my ""best"" (e-mail)"\n20.07.1969,a\n')
    row = {"user": {"name": "Ada", "password": "x1"}, "phones": [2025550141], "ssn": 1.5}
    project.write("data/c.jsonl", json.dumps(row))
    init(project)
    assert directives(project) == {
        "a": ["drop password", "drop pwd"],
        "b": ["nullify dob", 'fake "my ""best"" (e-mail)" email'],
        "c": ["fake user.name name", "scramble phones[]", "nullify ssn", "drop user.password"],
    }
    assert project.findings() == []


def test_a_personal_column_that_no_directive_fits_is_named(project, sqlite):
    sqlite.execute("CREATE TABLE t (ssn REAL PRIMARY KEY, size INT)")
    _, said = init(project, sqlite.url, "--target", "sqlite:///out.db")
    assert directives(project) == {}
    assert '"ssn" goes out in clear, and seems to hold national ids' in said


def test_the_target_keeps_clear_of_the_working_directory_as_a_source(project):
    project.write("t.csv", "id,size\n1,2\n")
    assert init(project, ".")[0]["target"] == {"url": f"../{project.folder.name}-out/"}
    assert project.findings() == []


def test_a_table_that_cannot_be_read_is_left_out_and_named(project):
    project.write("data/t.csv", "id,size\n1,2\n")
    project.write("data/broken.parquet", "not Parquet")
    job, said = init(project)
    assert job["tables"] == [{"table": "t"}]
    assert job["rules"] == [{"tables": "t", "columns": ["id", "size"], "apply": "keep"}]
    assert "broken: Left out of the job." in said


@pytest.mark.parametrize("value", ["DE89370400440532013000", "12 Mill Street"])
def test_a_first_row_of_personal_data_is_not_taken_for_a_header(project, value):
    project.write("data/t.csv", "id,Straße 1\n1,Hauptstraße 5\n")
    project.write("data/bare.csv", f"Ada Marsh,{value}\nKen Obi,{value}\n")
    job, said = init(project)
    assert [table["table"] for table in job["tables"]] == ["t"]
    assert "bare: Left out of the job. Column 2 seems to hold" in said
    assert "Ada" not in said and value not in said
    assert "sensitive-header" in project.job().codes()
    assert "sensitive-header" not in project.job(source={"header": True}).codes()


def test_a_sqlite_file_is_given_by_its_path(project):
    with closing(sqlite3.connect("my shop.db")) as database:
        database.execute("CREATE TABLE t (email TEXT)")
    job, _ = init(project, "my shop.db")
    assert job["source"] == {"url": "sqlite:///my shop.db"}
    assert directives(project) == {"t": ["fake email email"]}
    assert project.findings() == []


@pytest.mark.parametrize("arguments", [["nowhere/"], ["data/", "--password", "hunter2"]])
def test_a_bad_call_prints_no_job(project, arguments):
    project.write("data/t.csv", "id,size\n1,2\n")
    result = cli("init", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "hunter2" not in result.stderr


def test_the_manuals_example(project, monkeypatch):
    page = (ROOT / "docs/init.md").read_text(encoding="utf-8")
    data, said, job = re.findall(r"```(?:csv|text|json)\n(.*?)```", page, re.DOTALL)
    project.write("data/customers.csv", data)
    monkeypatch.delenv("BEAM_XFORM_KEY")
    result = cli("init", "data/")
    assert (result.stderr, result.stdout) == (said, job)
