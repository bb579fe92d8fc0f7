""" "structure": "existing" loads tables that the user's migrations made."""

import pytest

from tests.policy.jobs import errors
from tests.structure.jobs import job, structure_of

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
    assert target.rows("INSERT INTO people (team) VALUES (3) RETURNING id") == [(8,)]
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
