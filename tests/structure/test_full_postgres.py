""" "structure": "full" between PostgreSQL databases."""

import os

import pytest

from beam_xform.connectors.postgres.loading import Inserts
from tests.policy.jobs import entries, errors, rule
from tests.servers import PASSWORD, PASSWORD_VARIABLE
from tests.structure.jobs import CANARY, dump, job, structure_of

EVERYTHING = f"""
CREATE EXTENSION citext; CREATE EXTENSION pg_trgm; CREATE SCHEMA "Sales %";
CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN address AS varchar(60) CHECK (VALUE LIKE '%@%');
CREATE TABLE people (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, boss int REFERENCES people,
    email address NOT NULL UNIQUE, name citext, shout text GENERATED ALWAYS AS (upper(name)) STORED,
    mood mood DEFAULT 'glad', moods mood[], pair pair, flags bit(3), code char(4), grid int[],
    ratio numeric, price numeric(6, 2), spent interval, profile jsonb, photo oid, ip inet);
COMMENT ON TABLE people IS 'Who''s who';
CREATE INDEX ON people USING gin (email gin_trgm_ops); CREATE UNIQUE INDEX ON people (lower(email));
CREATE SEQUENCE ticket START 50;
CREATE TABLE "Sales %".orders (
    n bigserial, who int REFERENCES people, day date NOT NULL, PRIMARY KEY (n, day)
) PARTITION BY RANGE (day);
CREATE TABLE "Sales %".old PARTITION OF "Sales %".orders
    FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
CREATE TABLE "Sales %".new PARTITION OF "Sales %".orders DEFAULT;
CREATE TABLE orders (note text); CREATE TABLE urgent (why text) INHERITS (orders);
CREATE TABLE audit (said text);
CREATE FUNCTION audited() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO audit VALUES ('added'); RETURN NEW; END $$;
CREATE VIEW bosses AS SELECT email FROM people WHERE boss IS NULL;
ALTER TABLE people ENABLE ROW LEVEL SECURITY; CREATE POLICY mine ON people USING (id > 0);
INSERT INTO people
    (boss, email, name, moods, pair, flags, code, grid, ratio, price, spent, profile, photo, ip)
VALUES (NULL, '{CANARY}@a.org', '{CANARY}', '{{sad}}', (1, 'x y'), '101', 'ab',
        '{{{{1}},{{2}}}}', 1.10, 'NaN', '1 day', '{{"email": "{CANARY}"}}',
        lo_from_bytea(0, '{CANARY}'), '8.8.8.8'),
       (1, 'b{CANARY}@a.org', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL);
INSERT INTO "Sales %".orders (who, day) VALUES (1, '2019-01-01'), (2, '2021-01-01');
INSERT INTO orders VALUES ('a'); INSERT INTO urgent VALUES ('b', 'c'); SELECT nextval('ticket');
CREATE TRIGGER audited AFTER INSERT ON people FOR EACH ROW EXECUTE FUNCTION audited();
CREATE MATERIALIZED VIEW emails AS SELECT email FROM people; CREATE INDEX ON emails (email);
CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM emails;
CREATE STATISTICS spread ON id, boss FROM people; ANALYZE
"""
RULES = [
    rule("id", "scramble"),
    rule(["email", "profile.email"], "fake email"),
    rule("name", "fake name"),
    rule("ip", "fake ip"),
]
UNTOUCHED = "mood, moods, pair, flags, code, grid, ratio::text, price::text, spent"
SMALL = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')"


@pytest.fixture
def target(postgres):
    return postgres.another()


@pytest.mark.graph
def test_the_whole_structure_arrives_and_works(project, postgres, target):
    postgres.execute(EVERYTHING)
    job(project, postgres, target, "full", *RULES, followKeys=True)
    for _ in range(2):
        project.run()
    project.succeeds("verify")
    assert structure_of(target) == structure_of(postgres)
    assert CANARY not in dump(target).lower()
    assert target.rows("SELECT count(*) FROM pg_largeobject_metadata") == [(0,)]
    same = f"SELECT {UNTOUCHED} FROM people ORDER BY boss NULLS FIRST"
    assert target.rows(same) == postgres.rows(same)
    assert target.rows("SELECT bool_and(shout = upper(name)) FROM people") == [(True,)]
    assert target.rows("SELECT * FROM emails EXCEPT SELECT email FROM people") == []
    assert target.rows("TABLE counted") == [(2,)]
    assert target.rows('SELECT count(*) FROM "Sales %".old JOIN people ON id = who') == [(1,)]
    assert target.rows("SELECT count(*) FROM orders") == [(2,)]
    assert target.rows("TABLE audit") == []

    ((highest,),) = target.rows("SELECT max(id) FROM people")
    assert highest > 2
    assert target.rows("INSERT INTO people (email) VALUES ('c@d') RETURNING id") == [(highest + 1,)]
    assert target.rows("TABLE audit") == [("added",)]
    assert target.rows("SELECT nextval('ticket')") == [(51,)]


def test_chinook(project, chinook_postgres, target):
    rules = [rule("customer_id", "scramble", tables="customer"), rule("email", "fake email")]
    job(project, chinook_postgres, target, "full", *rules, followKeys=True).run()
    assert structure_of(target) == structure_of(chinook_postgres)
    project.succeeds("verify")


def test_what_reaches_outside_stays_behind(project, postgres, target):
    postgres.execute(
        f"""{SMALL}; CREATE EXTENSION postgres_fdw;
        CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1');
        CREATE USER MAPPING FOR CURRENT_USER SERVER far OPTIONS (password '{CANARY}');
        CREATE FOREIGN TABLE afar (v text DEFAULT 'a') SERVER far; COMMENT ON COLUMN afar.v IS 'v';
        CREATE VIEW through AS TABLE afar; CREATE VIEW further AS TABLE through;
        CREATE PUBLICATION everything FOR TABLE t"""
    )
    job(project, postgres, target, "full")
    (finding,) = project.findings()
    assert (finding["code"], "afar" in finding["message"]) == ("structure-left-behind", True)
    project.run()
    assert not [word for word in (CANARY, "afar", "further", "PUBLICATION") if word in dump(target)]
    assert target.rows("TABLE t") == [(1, "a")]


def test_it_replaces_only_what_it_made_unless_told(project, postgres, target):
    postgres.execute(f"{SMALL}; CREATE SCHEMA old; CREATE TABLE old.gone (n int)")
    job(project, postgres, target, "full").run()
    postgres.execute("DROP SCHEMA old CASCADE")
    target.execute("CREATE TABLE mine (n int)")
    assert "table public.mine" in project.failure(2)
    project.run("--replace")
    assert structure_of(target) == structure_of(postgres)


def test_it_refuses_the_source_as_its_target(project, postgres):
    postgres.execute(SMALL)
    before = dump(postgres)
    job(project, postgres, postgres, "full", rule("v", "nullify"))
    assert project.codes("run", "--replace") == ["overlap"]
    assert dump(postgres) == before


def test_an_owner_with_no_other_right_can_refresh_a_copy_in_use(project, postgres):
    user = f"owner_{postgres.name}"
    postgres.execute(f"{SMALL}; CREATE EXTENSION citext")
    postgres.execute(f"CREATE ROLE {user} LOGIN PASSWORD $${PASSWORD}$$")
    target = postgres.another(f"OWNER {user}")
    target.execute("CREATE EXTENSION citext")
    settings = {"url": target.url.replace("tester", user), "password": f"env:{PASSWORD_VARIABLE}"}
    project.job(source=postgres.settings, target=settings | {"structure": "full"}).run()
    application = target.connect().cursor()
    postgres.execute("UPDATE t SET v = 'b'")
    project.run()
    application.execute("TABLE t")
    assert application.fetchall() == [(1, "b")]
    application.connection.close()


def test_a_killed_run_leaves_the_former_copy_and_the_next_cleans_up(
    project, postgres, target, monkeypatch
):
    postgres.execute(SMALL)
    job(project, postgres, target, "full").run()
    postgres.execute("UPDATE t SET v = 'b'; ALTER TABLE t ADD w int")
    if not (child := os.fork()):
        monkeypatch.setattr(Inserts, "advance_sequences", lambda self: os._exit(9))
        project.cli("run")
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert target.rows("TABLE t") == [(1, "a")]
    project.run()
    tables = target.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1")
    assert sorted(tables) == [("_beam_xform_objects",), ("_beam_xform_runs",), ("t",)]
    assert target.rows("TABLE t") == [(1, "b", None)]


@pytest.mark.parametrize(
    ("version", "said"), [(None, "there is none"), ("9.6.1", "the one there is 9")]
)
def test_a_missing_or_old_pg_dump(project, postgres, target, monkeypatch, version, said):
    postgres.execute(SMALL)
    if version:
        project.write("pg_dump", f"#!/bin/sh\necho 'pg_dump (PostgreSQL) {version}'").chmod(0o755)
    monkeypatch.setenv("PATH", str(project.folder))
    (line,) = job(project, postgres, target, "full").failure(2).splitlines()
    assert f"needs pg_dump {postgres.version} or later on PATH, and {said}" in line


@pytest.mark.parametrize(
    ("directive", "is_valid"),
    [("anonymize m", False), ("mask m left * 1", False), ("set m b", True)],
)
def test_an_enum_takes_only_values_that_the_job_spells_out(
    project, postgres, target, directive, is_valid
):
    postgres.execute("CREATE TYPE e AS ENUM ('a', 'b'); CREATE TABLE t AS SELECT 'a'::e AS m")
    job(project, postgres, target, "full", **entries(t=[directive]))
    assert bool(errors(project)) != is_valid


def test_a_value_that_turns_out_too_long_is_not_cut(project, postgres, target):
    postgres.execute("CREATE TABLE t (v varchar(3)); INSERT INTO t VALUES ('abc')")
    job(project, postgres, target, "full", rule("v", "replace b xyz"))
    assert '"v" of t holds 3 characters' in project.failure(1)


def test_tables_with_nothing_to_load_arrive_empty(project, postgres):
    postgres.execute(
        """CREATE TABLE bare (); CREATE TABLE computed (a int GENERATED ALWAYS AS (1) STORED);
        CREATE TABLE t (a int PRIMARY KEY); INSERT INTO t VALUES (1);
        CREATE TABLE sessions (k text NOT NULL, a int REFERENCES t);
        INSERT INTO sessions VALUES ('k', 1)"""
    )
    rules = rule("*", "drop", tables="sessions"), rule("a", "scramble", tables="t")
    job(project, postgres, target := postgres.another(), "full", *rules, followKeys=True)
    behind = [f["table"] for f in project.findings() if f["code"] == "table-left-behind"]
    assert behind == ["bare", "computed"]
    project.run()
    assert structure_of(target) == structure_of(postgres)
    assert [len(target.rows(f"TABLE {name}")) for name in ("t", "sessions")] == [1, 0]


@pytest.mark.parametrize(
    "function", ["tsvector_update_trigger(words, 'pg_catalog.simple', name)", "indexed()"]
)
def test_a_search_vector_does_not_give_a_protected_column_away(project, postgres, function):
    postgres.execute(
        f"""CREATE TABLE t (id int, name text, words tsvector NOT NULL);
        CREATE FUNCTION indexed() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN new.words = to_tsvector(new.name); RETURN new; END $$;
        CREATE TRIGGER i BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION {function};
        INSERT INTO t VALUES (1, '{CANARY}')"""
    )
    job(project, postgres, target := postgres.another(), "full", rule("id", "scramble"))
    assert errors(project) == []
    job(project, postgres, target, "full", rule("name", "fake name"))
    assert [(e["code"], e["column"]) for e in errors(project)] == [("generated-in-clear", "words")]
    job(project, postgres, target, "full", rule("name", "fake name"), rule("words", "set x")).run()
    assert CANARY not in dump(target)


def test_verify_says_when_row_security_hides_the_copy(project, postgres):
    user = f"owner_{postgres.name}"
    postgres.execute(
        f"""CREATE ROLE {user} LOGIN PASSWORD $${PASSWORD}$$; {SMALL};
        ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"""
    )
    target = postgres.another(f"OWNER {user}")
    settings = target.settings | {"url": target.url.replace("tester", user), "structure": "full"}
    project.job(source=postgres.settings, target=settings).run()
    assert "BYPASSRLS" in project.cli("verify").output
