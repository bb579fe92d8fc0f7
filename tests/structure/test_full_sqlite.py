""" "structure": "full" between SQLite files."""

import math
import random
from contextlib import closing

from tests.policy.jobs import errors, rule
from tests.structure.jobs import CANARY, dump, job, structure_of

EVERYTHING = f"""
PRAGMA user_version = 7;
CREATE TABLE people (
    id INTEGER PRIMARY KEY AUTOINCREMENT, boss INTEGER REFERENCES people,
    email VARCHAR(60) NOT NULL UNIQUE COLLATE NOCASE CHECK (email LIKE '%@%'),
    shout TEXT AS (upper(email)) STORED, seen DATETIME DEFAULT CURRENT_TIMESTAMP, ok BOOLEAN,
    price DECIMAL(6, 2), loose, token UUID);
CREATE TABLE "odd ""name" (who INTEGER REFERENCES people, k TEXT PRIMARY KEY) WITHOUT ROWID, STRICT;
CREATE TABLE audit (said TEXT);
CREATE UNIQUE INDEX lowered ON people (lower(email)) WHERE ok;
CREATE VIEW bosses AS SELECT email FROM people WHERE boss IS NULL;
INSERT INTO people (boss, email, seen, ok, price, loose, token) VALUES
    (NULL, '{CANARY}@a.org', '2020-01-02T03:04:05.000000', 't', 1.5, 7,
        'ABCDEF0123456789ABCDEF0123456789'),
    (1, 'b{CANARY}@a.org', NULL, 'f', 2, 0.1, NULL), (1, 'c@d', NULL, NULL, NULL, 'text', NULL);
INSERT INTO "odd ""name" VALUES (2, 'k');
CREATE VIRTUAL TABLE search USING fts5(email, content=people, content_rowid=id);
INSERT INTO search (search) VALUES ('rebuild');
CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('{CANARY}');
CREATE TRIGGER audited AFTER INSERT ON people BEGIN INSERT INTO audit VALUES ('added'); END
"""


def test_the_whole_structure_arrives_and_works(project, sqlite):
    sqlite.execute(EVERYTHING)
    rules, target = [rule("id", "scramble"), rule("email", "fake email")], sqlite.another()
    job(project, sqlite, target, "full", *rules, followKeys=True)
    assert "structure-left-behind" in project.codes()
    for _ in range(2):
        project.run()
    project.succeeds("verify")
    assert structure_of(target) == structure_of(sqlite)
    assert CANARY.encode() not in target.path.read_bytes().lower()
    same = "SELECT quote(seen), quote(ok), quote(price), quote(loose), quote(token) FROM people"
    assert sorted(target.rows(same)) == sorted(sqlite.rows(same))
    assert target.rows("PRAGMA foreign_key_check") == target.rows("SELECT * FROM audit") == []
    assert target.rows("PRAGMA user_version") == [(7,)]
    assert target.rows("SELECT count(*) FROM search('example')") == [(3,)]
    ((highest,),) = target.rows("SELECT max(id) FROM people")
    assert target.rows("INSERT INTO people (email) VALUES ('e@f') RETURNING id") == [(highest + 1,)]
    assert target.rows("SELECT * FROM audit") == [("added",)]


def test_chinook_arrives_as_it_is(project, chinook_sqlite):
    job(project, chinook_sqlite, target := chinook_sqlite.another(), "full").run()
    assert set(dump(chinook_sqlite).splitlines()) <= set(dump(target).splitlines())


def test_it_replaces_only_what_it_made_unless_told(project, sqlite):
    sqlite.execute("CREATE TABLE t (n INTEGER)")
    (target := sqlite.another()).execute("CREATE TABLE mine (n)")
    assert "table mine" in job(project, sqlite, target, "full").failure(2)
    project.run("--replace")
    assert structure_of(target) == structure_of(sqlite)


def test_it_needs_a_snapshot_from_the_same_engine(project, sqlite):
    project.write("data/t.csv", "n\n1\n")
    assert "to the same engine" in job(project, None, sqlite, "full").failure(2)
    assert "is for snapshots" in job(project, None, sqlite, "existing", mode="changes").failure(2)
    assert "applies to SQLite" in project.job(target={"structure": "full"}).failure(2)


def test_a_rule_for_a_generated_column_needs_its_input_protected(project, sqlite):
    sqlite.execute(
        f"""CREATE TABLE t (data JSON, email TEXT AS (json_extract(data, '$.mail')));
        INSERT INTO t VALUES ('{{"mail": "{CANARY}@a.org"}}')"""
    )
    job(project, sqlite, target := sqlite.another(), "full", rule("email", "fake email"))
    assert [each["code"] for each in errors(project)] == ["generated-in-clear"]
    job(project, sqlite, target, "full", rule(["email", "data.mail"], "fake email")).run()
    ((email,),) = target.rows("SELECT email FROM t")
    assert email.endswith("@example.com")


def test_numbers_arrive_to_the_last_digit(project, sqlite):
    generator = random.Random(1)
    numbers = [math.inf, *(generator.random() * 10.0**power for power in range(-307, 307))]
    sqlite.execute('CREATE TABLE "t{}" (r REAL, n NUMERIC, loose)')
    with closing(sqlite.connect()) as connection, connection:
        rows = [(each, *[min(each, 1e300)] * 2) for each in numbers]
        connection.executemany('INSERT INTO "t{}" VALUES (?, ?, ?)', rows)
    job(project, sqlite, target := sqlite.another(), "full").run()
    assert sorted(target.rows('SELECT * FROM "t{}"')) == sorted(sqlite.rows('SELECT * FROM "t{}"'))


def test_the_source_s_own_orphans_arrive_but_no_new_one(project, sqlite):
    sqlite.execute(
        """CREATE TABLE p (id INTEGER PRIMARY KEY, v); CREATE TABLE c (p INTEGER REFERENCES p);
        CREATE TABLE unchecked (v REFERENCES p (v)); INSERT INTO unchecked VALUES ('x');
        INSERT INTO p VALUES (1, 'x'); INSERT INTO c VALUES (1), (99)"""
    )
    job(project, sqlite, target := sqlite.another(), "full").run()
    assert target.rows("SELECT * FROM c") == [(1,), (99,)]
    sqlite.execute("ALTER TABLE p ADD name TEXT; UPDATE p SET name = x'ff'")
    job(project, sqlite, target, "full", maxRejects=1)
    assert 'the foreign key to "p"' in project.failure(1)
