"""What cannot fit a given structure is an error that says what would."""

import pytest

from tests.policy.jobs import entries, errors, rule
from tests.structure.jobs import CANARY, dump, job

TABLES = """
CREATE TABLE people (
    id INTEGER PRIMARY KEY, email VARCHAR(40) NOT NULL UNIQUE, nick VARCHAR(20) UNIQUE,
    zip VARCHAR(20) CONSTRAINT digits CHECK (zip NOT LIKE '%*%'),
    loud TEXT GENERATED ALWAYS AS (upper(nick)) STORED, favourite INTEGER);
CREATE TABLE orders (n INTEGER PRIMARY KEY, who INTEGER REFERENCES people (id));
"""
ROWS = f"""
INSERT INTO people (id, email, zip, favourite) VALUES (1, 'a@b.org', '{CANARY}', 5);
INSERT INTO orders VALUES (5, 1)
"""


@pytest.fixture(params=["full", "existing"])
def staging(request, project):
    """Makes the job, between two databases of that engine."""

    def made(source, *rules, **keys):
        target = source.another()
        source.execute(TABLES + ROWS)
        if request.param == "existing":
            target.execute(TABLES)
        job(project, source, target, request.param, *rules, **{"tables": "*"} | keys)
        return target

    return made


@pytest.mark.parametrize(
    ("directive", "problem", "remedy"),
    [
        ("anonymize favourite", "would get string values", "scramble favourite"),
        ("drop email", '"email" is', ""),
        ("rename zip postcode", "is not a column", ""),
        ("nullify email", "is NOT NULL", "fake email email"),
        ("mask nick left * 1", "could repeat", "nullify nick"),
        ("anonymize zip", "holds 20 characters, and would get 64", "anonymize zip length 20"),
        ("encrypt zip", "holds 20 characters", "scramble zip"),
        ("scramble id", "treated differently", "followKeys"),
        ("filter zip not-null", "a filter removes rows", "subset"),
        ("mask loud left * 1", "computed by the target", ""),
    ],
)
def test_a_directive_that_cannot_fit(project, staging, sqlite, directive, problem, remedy):
    staging(sqlite, **entries(people=[directive]))
    (finding,) = errors(project)
    assert problem in finding["message"]
    assert remedy in finding["message"]


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_what_fits_is_loaded(request, project, staging, engine):
    rules = [rule("nick", "nullify"), rule("zip", "anonymize length 20"), rule("id", "scramble")]
    kept = rule(["email", "favourite", "n"], "keep")
    policy = {"followKeys": True, "unclassified": "fail"}
    target = staging(request.getfixturevalue(engine), *rules, kept, **policy)
    project.run()
    assert target.rows("SELECT email, n FROM people JOIN orders ON who = id") == [("a@b.org", 5)]
    project.succeeds("verify")


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_a_check_that_masked_rows_break_is_named_and_the_copy_stays(
    request, project, staging, engine
):
    target = staging(request.getfixturevalue(engine), rule("zip", "set x"))
    project.run()
    before = dump(target)
    project.write("job.json", project.job_path.read_text().replace("set x", "mask left * 9"))
    message = project.failure(1)
    assert '"digits"' in message
    assert CANARY[:9] not in message
    assert dump(target) == before


def test_a_full_copy_cannot_leave_a_parent_empty(project, sqlite):
    sqlite.execute(TABLES + ROWS)
    job(project, sqlite, target := sqlite.another(), "full", tables=["orders"])
    assert "which the job leaves empty" in project.failure(2)
    job(project, sqlite, target, "full", rule("who", "nullify"), tables=["orders"]).run()
    assert target.rows("SELECT * FROM people") == []
