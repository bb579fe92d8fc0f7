""" "structure": "existing" loads tables that the user's migrations made."""

import pytest

from tests.policy.jobs import errors
from tests.servers import PASSWORD
from tests.structure.jobs import CANARY, job, structure_of

MIGRATIONS = {
    "sqlite": """
    CREATE TABLE teams (id INTEGER PRIMARY KEY, lead INTEGER NOT NULL REFERENCES people);
    CREATE TABLE people (
        id INTEGER PRIMARY KEY, team INTEGER NOT NULL REFERENCES teams,
        role TEXT NOT NULL DEFAULT 'x');
    CREATE TABLE audit (who INTEGER REFERENCES people ON DELETE CASCADE);
    CREATE TRIGGER audited AFTER INSERT ON people BEGIN INSERT INTO audit VALUES (new.id); END
    """,
    "postgres": """
    CREATE TABLE teams (id serial PRIMARY KEY, lead int NOT NULL);
    CREATE TABLE people (
        id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, team int NOT NULL REFERENCES teams,
        role text NOT NULL DEFAULT 'x');
    ALTER TABLE teams ADD FOREIGN KEY (lead) REFERENCES people;
    CREATE TABLE audit (who int REFERENCES people ON DELETE CASCADE);
    CREATE FUNCTION audited() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN INSERT INTO audit VALUES (new.id); RETURN new; END $$;
    CREATE TRIGGER audited AFTER INSERT ON people FOR EACH ROW EXECUTE FUNCTION audited()
    """,
    "mariadb": """
    CREATE TABLE teams (id int PRIMARY KEY, `lead` int NOT NULL);
    CREATE TABLE people (
        id int AUTO_INCREMENT PRIMARY KEY, team int NOT NULL,
        role varchar(9) NOT NULL DEFAULT 'x', FOREIGN KEY (team) REFERENCES teams (id));
    ALTER TABLE teams ADD FOREIGN KEY (`lead`) REFERENCES people (id);
    CREATE TABLE audit (who int, FOREIGN KEY (who) REFERENCES people (id) ON DELETE CASCADE);
    CREATE TRIGGER audited AFTER INSERT ON people FOR EACH ROW INSERT INTO audit VALUES (new.id)
    """,
}


def numbers(table, *columns):
    return {"table": table, "columns": [*({"name": c, "type": "long"} for c in columns), "*"]}


TABLES = [numbers("teams", "id", "lead"), numbers("people", "id", "team")]


@pytest.fixture(params=MIGRATIONS)
def target(request, project):
    database = request.getfixturevalue(request.param)
    database.execute(MIGRATIONS[request.param])
    project.write("data/teams.csv", "id,lead\n3,7\n")
    project.write("data/people.csv", "team,id\n3,7\n")
    job(project, None, database, "existing", tables=TABLES)
    return database


def test_a_cycle_is_loaded_again_and_again_with_no_trigger_firing(project, target):
    before = structure_of(target)
    for _ in range(2):
        project.run()
    project.succeeds("verify")
    assert structure_of(target) == before
    assert target.rows("SELECT * FROM people") == [(7, 3, "x")]
    assert target.rows("SELECT * FROM audit") == []
    target.execute("INSERT INTO people (team) VALUES (3)")
    assert target.rows("SELECT id FROM people ORDER BY id") == [(7,), (8,)]
    assert target.rows("SELECT * FROM audit") == [(8,)]
    assert '"audit" has rows' in project.failure(2, "--replace")


def test_an_orphan_leaves_the_rows_as_they_were(project, target):
    project.run()
    project.write("data/people.csv", "team,id\n3,7\n4040,8\n")
    message = project.failure(1)
    assert "foreign key" in message
    assert "4040" not in message
    assert target.rows("SELECT id FROM people") == [(7,)]


def test_rows_of_others_are_replaced_only_when_told(project, target):
    project.run()
    target.execute("DROP TABLE _beam_xform_runs")
    assert "--replace" in project.failure(2)
    project.run("--replace")


@pytest.mark.parametrize(
    ("people", "typed", "said"),
    [
        ("id,team,rol\n", ["id", "team"], 'Did you mean "role"?'),
        ("id\n", ["id"], "NOT NULL with no default"),
        ("id,team\n", ["id"], 'Give it a "type"'),
    ],
)
def test_a_mismatch_is_found_at_validation(project, target, people, typed, said):
    project.write("data/people.csv", people + ",".join("1" * len(people.split(","))))
    job(project, None, target, "existing", tables=[TABLES[0], numbers("people", *typed)])
    (finding,) = errors(project)
    assert said in finding["message"]


def test_a_table_that_the_target_lacks(project, target):
    project.write("data/extra.csv", "n\n1\n")
    job(project, None, target, "existing", tables=[*TABLES, "extra"])
    assert [(each["code"], each["table"]) for each in errors(project)] == [
        ("unknown-table", "extra")
    ]


def test_a_full_text_index_forgets_the_former_rows(project, sqlite):
    sqlite.execute(
        f"""CREATE TABLE t (name TEXT); INSERT INTO t VALUES ('{CANARY}');
        CREATE VIRTUAL TABLE search USING fts5(name, content=t);
        INSERT INTO search (search) VALUES ('rebuild')"""
    )
    project.write("data/t.csv", "name\nnew\n")
    job(project, None, sqlite, "existing").run("--replace")
    assert sqlite.rows("SELECT * FROM search('new')") == [("new",)]
    assert CANARY.encode() not in sqlite.path.read_bytes()


def test_a_rewrite_rule_does_not_divert_the_rows(project, postgres):
    postgres.execute("CREATE TABLE t (v text); CREATE RULE r AS ON INSERT TO t DO INSTEAD NOTHING")
    project.write("data/t.csv", "v\na\n")
    job(project, None, postgres, "existing").run()
    postgres.execute("INSERT INTO t VALUES ('b')")
    assert postgres.rows("TABLE t") == [("a",)]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("ALTER TABLE t ENABLE ROW LEVEL SECURITY", "BYPASSRLS"),
        ("ALTER TABLE other ENABLE ROW LEVEL SECURITY", "BYPASSRLS"),
        ("REVOKE ALL ON t_id_seq FROM PUBLIC", "SELECT, UPDATE on the target's t_id_seq"),
    ],
)
def test_what_the_user_cannot_see_or_set_is_found_at_validation(project, postgres, change, said):
    user = f"loader_{postgres.name}"
    postgres.execute(
        f"""CREATE ROLE {user} LOGIN PASSWORD $${PASSWORD}$$;
        CREATE TABLE t (id serial PRIMARY KEY, v text); CREATE TABLE other (t int REFERENCES t);
        GRANT ALL ON t, other, t_id_seq TO PUBLIC; GRANT ALL ON SCHEMA public TO PUBLIC; {change}"""
    )
    project.write("data/t.csv", "v\na\n")
    url = postgres.url.replace("tester", user)
    project.job(target=postgres.settings | {"url": url, "structure": "existing"})
    (finding,) = errors(project)
    assert said in finding["message"]
