"""A column that the database computes can repeat one that the job protects."""

import pytest

from tests.connectors.databases.jobs import job, problems


def exposed(project):
    assert not problems(project)
    return [column for code, column in problems(project, "warning") if code == "generated-in-clear"]


@pytest.mark.parametrize(
    ("directives", "allowed", "expected"),
    [
        (["rename v w", "anonymize w"], [], ["head"]),
        (["drop v"], [], ["head"]),
        (["rename v w"], [], []),
        (["mask vv left * 1"], [], []),
        (["anonymize v", "drop head"], [], []),
        (["anonymize v", "anonymize head"], [], []),
        (["anonymize v"], ["t.head"], []),
    ],
)
def test_a_generated_column_needs_protection_too(project, source, directives, allowed, expected):
    source.execute(
        "CREATE TABLE t (n DECIMAL(9,2), v VARCHAR(9) DEFAULT 'a,(', -- b,(\n vv VARCHAR(9),"
        " head VARCHAR(9) GENERATED ALWAYS AS (substr(V, 1, 5)) STORED, UNIQUE (vv))"
    )
    assert exposed(job(project, source, None, *directives, allowUnmasked=allowed)) == expected


def test_one_generated_column_may_come_from_another(project, sqlite):
    sqlite.execute('CREATE TABLE t ("a ""b", c AS (upper(d)), d AS (trim("a ""b")))')
    assert exposed(job(project, sqlite, None, 'drop "a ""b"')) == ["c", "d"]
