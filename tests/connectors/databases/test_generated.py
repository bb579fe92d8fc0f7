"""A column that the database computes can repeat one that the job protects."""

import pytest

from tests.connectors.databases.jobs import job, problems


def exposed(project):
    found = problems(project)
    assert {code for code, _ in found} <= {"generated-in-clear"}
    return [column for _, column in found]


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


def test_a_column_that_is_generated_from_an_unselected_one_stops_the_run(project, postgres):
    postgres.execute(
        "CREATE TABLE t (email text, low text GENERATED ALWAYS AS (lower(email)) STORED)"
    )
    assert '"t.low" under "allowUnmasked"' in job(project, postgres, columns=["low"]).failure(2)
    job(project, postgres, columns=["low"], allowUnmasked=["t.low"]).run()


def test_tables_that_inherit_are_protected_alike(project, postgres):
    postgres.execute(
        "CREATE TABLE t (id int, email text); CREATE TABLE child () INHERITS (t);"
        "CREATE TABLE grandchild (own text) INHERITS (child); CREATE TABLE other (email text)"
    )

    def stopped(*directives, **keys):
        findings = job(project, postgres, None, *directives, tables="*", **keys).findings()
        return [(f["code"], f["table"], f["column"]) for f in findings if f["severity"] == "error"]

    in_clear = [("inherited-in-clear", table, "email") for table in ("child", "grandchild", "t")]
    assert stopped("anonymize email") == in_clear[:2]
    assert stopped("drop email", table="child") == in_clear[1:]
    assert stopped("anonymize email", allowUnmasked=["child.email", "grandchild.email"]) == []
    assert stopped("rename email mail") == []
