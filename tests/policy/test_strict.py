"""--strict passes only the warnings that the job acknowledges."""

import sqlite3

import pytest

from tests.policy.jobs import rule

CHINOOK = [
    rule(["CustomerId", "EmployeeId"], "scramble", tables=["Customer", "Employee"]),
    rule(["*Name", "Email", "Company"], "anonymize", tables=["Customer", "Employee"]),
    rule(["*Address", "*PostalCode", "*City", "Phone", "Fax"], "nullify"),
    rule("BirthDate", "truncate year"),
    rule(["*Id", "*Country", "*State", "*Date", "Title", "Total"], "keep"),
    rule(
        "*", "keep", tables=["Album", "Artist", "Genre", "InvoiceLine", "Media*", "Play*", "Track"]
    ),
]
JOIN = """
SELECT count(*), round(sum(Total), 2), count(DISTINCT boss.EmployeeId) FROM Invoice
JOIN Customer USING (CustomerId) JOIN Employee rep ON rep.EmployeeId = SupportRepId
JOIN Employee boss ON boss.EmployeeId = rep.ReportsTo
"""


def test_a_handful_of_rules_protect_chinook_and_keep_its_joins(project, chinook_sqlite):
    policy = {"rules": CHINOOK, "followKeys": True, "unclassified": "fail"}
    accepted = ["no-snapshot", "weak-scramble", "sensitive-in-clear:Track.Composer"]
    project.job(
        source=chinook_sqlite.settings,
        target={"url": "sqlite:///copy.db"},
        acknowledge=accepted,
        **policy,
    )
    project.succeeds("validate", "--strict")
    project.run("--strict")
    with sqlite3.connect(project.folder / "copy.db") as copy:
        assert copy.execute(JOIN).fetchall() == chinook_sqlite.rows(JOIN)
        dump = "\n".join(copy.iterdump())
    people = "SELECT Email, Address FROM Customer UNION SELECT Email, Address FROM Employee"
    assert not [value for row in chinook_sqlite.rows(people) for value in row if value in dump]

    chinook_sqlite.execute("ALTER TABLE Customer ADD Passport TEXT")
    assert '"Passport"' in project.failure(2)


@pytest.fixture
def exposed(project):
    project.write("data/t.csv", "id,email\n1,ada@example.com\n")
    return project


@pytest.mark.parametrize(
    ("word", "passes"),
    [
        ("sensitive-in-clear", True),
        ("sensitive-in-clear:t", True),
        ("sensitive-in-clear:T.Email", True),
        ("sensitive-in-clear:t.id", False),
        ("sensitive-in-clear:u", False),
        ("no-snapshot", False),
    ],
)
@pytest.mark.parametrize("command", ["validate", "run"])
def test_a_warning_is_acknowledged_by_code_and_place(exposed, command, word, passes):
    result = exposed.job(acknowledge=[word]).cli(command, "--strict")
    assert result.exit_code == (0 if passes else 1)
    assert exposed.out.exists() == (passes and command == "run")


def test_an_error_cannot_be_acknowledged(exposed):
    exposed.job(unclassified="fail", acknowledge=["unclassified-column"]).failure(2)


def test_a_warning_that_only_the_rows_give_keeps_a_strict_run_from_committing(project):
    project.write("data/t.csv", "v\nab\n")
    project.job("mask v left * 4")
    assert "--strict" in project.failure(1, "--strict")
    assert project.parts() == []
