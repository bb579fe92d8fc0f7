"""MySQL and MariaDB as a likeness of the source, and with tables that migrations made."""

from datetime import datetime

import pyarrow as pa
import pytest

from beam_xform.connectors.mysql import existing, full, runs
from beam_xform.connectors.mysql.schema import Schema
from tests.connectors.databases.jobs import table_names
from tests.policy.jobs import rule
from tests.servers import MYSQL_BIN, USER
from tests.structure.jobs import CANARY, dump, job, structure_of

EVERYTHING = f"""
SET sql_mode = '';
CREATE TABLE people (
    id int unsigned AUTO_INCREMENT PRIMARY KEY, email varchar(80) NOT NULL, boss int unsigned,
    team int, domain varchar(80) AS (substring_index(email, '@', -1)) STORED,
    mood enum('so, so', 'it''s (fine)') DEFAULT 'so, so' COMMENT 'CONSTRAINT `x` CHECK (',
    tags set('a', 'b'), born date DEFAULT '0000-00-00', span time, since year, flags bit(64),
    seen timestamp(3) NULL DEFAULT current_timestamp(3) ON UPDATE current_timestamp(3),
    ratio float, place point, profile json, bio text CHARACTER SET latin1, token binary(2),
    UNIQUE KEY one_each (email), FULLTEXT KEY (bio), KEY (domain(9)),
    CONSTRAINT reachable CHECK (email LIKE '%@%'), CHECK (ratio < 9),
    CONSTRAINT led FOREIGN KEY (boss) REFERENCES people (id) ON DELETE SET NULL
) COMMENT 'Everybody';
CREATE TABLE teams (
    code int AUTO_INCREMENT PRIMARY KEY, head int unsigned NOT NULL,
    FOREIGN KEY (head) REFERENCES people (id) ON UPDATE RESTRICT ON DELETE NO ACTION);
ALTER TABLE people ADD FOREIGN KEY (team) REFERENCES teams (code);
CREATE TABLE `odd ``%s` (n int) PARTITION BY RANGE (n)
    (PARTITION low VALUES LESS THAN (9), PARTITION high VALUES LESS THAN MAXVALUE);
CREATE TABLE audit (what varchar(9)) ENGINE=MyISAM;
INSERT INTO people (
    id, email, boss, mood, tags, span, since, flags, ratio, place, profile, bio, token
) VALUES
    (1, '{CANARY}@a.org', NULL, 2, 'a,b', '-838:59:59', 0, ~0, 0.1, point(1, 2), '[1]', 'é', 'x'),
    (2, '{CANARY}@b.org', 1, 1, '', NULL, 2024, 1, NULL, NULL, NULL, NULL, NULL);
SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
INSERT INTO teams VALUES (0, 2);
UPDATE people SET team = 0;
INSERT INTO `odd ``%s` VALUES (1), (20);
SET sql_mode = 'PIPES_AS_CONCAT,ANSI_QUOTES';
CREATE FUNCTION shout(t text) RETURNS text DETERMINISTIC RETURN t || '!\\\\''';
CREATE PROCEDURE head_count() BEGIN SELECT count(*) FROM `{{db}}`.people; END;
CREATE TRIGGER second AFTER INSERT ON people FOR EACH ROW INSERT INTO audit VALUES ('second');
CREATE TRIGGER third AFTER INSERT ON people FOR EACH ROW
    INSERT INTO `{{db}}`.audit VALUES ('thi' || 'rd');
CREATE TRIGGER very_first AFTER INSERT ON people FOR EACH ROW PRECEDES second
    BEGIN INSERT INTO audit VALUES ('first'); END;
CREATE VIEW loud AS SELECT shout(email) AS email FROM people;
CREATE SQL SECURITY INVOKER VIEW also_loud AS SELECT * FROM loud;
CREATE EVENT tidy ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM audit
"""
SEQUENCE = """
CREATE SEQUENCE numbers;
CREATE TABLE tickets (id int PRIMARY KEY DEFAULT nextval(numbers));
INSERT INTO tickets VALUES (DEFAULT), (5000)
"""
SMALL = f"""
CREATE TABLE t (
    id int PRIMARY KEY, v varchar(40), up int, CONSTRAINT has_at CHECK (v LIKE '%@%'),
    CONSTRAINT above FOREIGN KEY (up) REFERENCES t (id));
CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW SET new.v = concat(new.v, '!');
CREATE VIEW seen AS SELECT v FROM t;
INSERT INTO t VALUES (1, '{CANARY}@a', NULL)
"""


class Killed(BaseException):
    pass


def test_the_whole_structure_arrives_and_works(project, mariadb):
    mariadb.execute(EVERYTHING.replace("{db}", mariadb.name))
    if not MYSQL_BIN:
        mariadb.execute(SEQUENCE)
    rules, target = [rule("id", "scramble"), rule("email", "fake email")], mariadb.another()
    job(project, mariadb, target, "full", *rules, followKeys=True)
    for _ in range(2):
        project.run()
    project.succeeds("verify")
    assert structure_of(target) == structure_of(mariadb).replace(" ENABLE DO", " DISABLE DO")
    assert CANARY not in dump(target)
    same = (
        "SELECT mood, tags, born, span, since, flags, seen, ratio, place, profile, bio, token"
        " FROM people ORDER BY mood"
    )
    assert target.rows(same) == mariadb.rows(same)
    assert target.rows("SELECT code FROM teams JOIN people ON id = head") == [(0,)]
    assert target.rows("SELECT * FROM audit") == []

    ((highest,),) = target.rows("SELECT max(id) FROM people")
    target.execute("INSERT INTO people (email, born) VALUES ('e@f', '2000-01-01')")
    assert target.rows("SELECT id, domain FROM people WHERE email = 'e@f'") == [(highest + 1, "f")]
    assert target.rows("SELECT * FROM audit") == [("first",), ("second",), ("third",)]
    assert ("e@f!\\'",) in target.rows("SELECT * FROM also_loud")
    assert (target.rows("CALL head_count()"), mariadb.rows("SELECT * FROM audit")) == ([(3,)], [])
    with pytest.raises(Exception, match="foreign key"):
        target.execute("INSERT INTO teams (head) VALUES (0)")
    if not MYSQL_BIN:
        ((last,),) = target.rows("SELECT max(id) FROM tickets")
        assert target.rows("INSERT INTO tickets VALUES () RETURNING id") == [(max(last, 1000) + 1,)]


def test_chinook_arrives_as_it_is(project, chinook_mariadb):
    job(project, chinook_mariadb, target := chinook_mariadb.another(), "full").run()
    assert dump(target) == dump(chinook_mariadb)


def test_what_reaches_outside_stays_behind(project, mariadb):
    (other := mariadb.another()).execute("CREATE TABLE secrets (n int)")
    mariadb.execute(
        f"""
        CREATE TABLE t (n int) ENGINE=MyISAM; CREATE TABLE gone (n int);
        CREATE TABLE merged (n int) ENGINE=MRG_MyISAM UNION=(t);
        CREATE VIEW of_merged AS SELECT * FROM merged;
        CREATE VIEW door AS SELECT * FROM {other.name}.secrets;
        CREATE VIEW broken AS SELECT * FROM gone; DROP TABLE gone;
        CREATE PROCEDURE back() PREPARE s FROM 'DELETE FROM {mariadb.name}.t'
        """
    )
    job(project, mariadb, target := mariadb.another(), "full")
    assert "merged: It shows rows that lie elsewhere" in project.failure(2)
    job(project, mariadb, target, "full", tables=["t"])
    (said,) = [f["message"] for f in project.findings() if f["code"] == "structure-left-behind"]
    assert all(name in said for name in ("table merged", "of_merged", "door", "broken", "back"))
    project.run()
    assert [row[0] for row in target.rows("SHOW TABLES") if row[0][0] != "_"] == ["t"]
    assert "PROCEDURE" not in dump(target)


@pytest.fixture
def small(project, mariadb):
    """A target that holds a full copy of `mariadb`."""
    mariadb.execute(SMALL)
    job(project, mariadb, target := mariadb.another(), "full").run()
    return target


def test_a_broken_constraint_is_named_and_leaves_the_former_copy(project, mariadb, small):
    before = dump(small)
    message = job(project, mariadb, small, "full", rule("v", "replace @ -")).failure(1)
    assert 'the check "has_at"' in message and CANARY not in message
    mariadb.execute("SET foreign_key_checks = 0; UPDATE t SET up = 4040")
    message = job(project, mariadb, small, "full").failure(1)
    assert 'the foreign key "above"' in message and "4040" not in message
    assert dump(small) == before


def test_it_replaces_only_what_it_made_unless_told(project, mariadb, small):
    small.execute("CREATE TABLE mine (n int, FOREIGN KEY (n) REFERENCES t (id))")
    assert "table mine" in project.failure(2)
    project.run("--replace")
    assert structure_of(small) == structure_of(mariadb)
    assert "overlap" in job(project, mariadb, mariadb, "full").failure(2, "--replace")


def die_at(project, monkeypatch, owner, name):
    """Runs the job, which ends at that call with no chance to tidy up."""

    def die(*_):
        for tidying in [(Schema, "drop"), (existing, "_restore_triggers")]:
            patch.setattr(*tidying, lambda *_: None)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(owner, name, die)
        project.run()


@pytest.mark.parametrize(("moment", "rows"), [((runs, "swap"), 1), ((full._Copy, "finish"), 2)])
def test_a_run_killed_around_the_swap_leaves_a_copy_that_works(
    project, mariadb, small, monkeypatch, moment, rows
):
    mariadb.execute("INSERT INTO t VALUES (2, '@', 1)")
    die_at(project, monkeypatch, *moment)
    assert len(small.rows("SELECT * FROM seen")) == rows
    small.execute("INSERT INTO t VALUES (3, '@', 1)")
    assert small.rows("SELECT v FROM t WHERE id = 3") == [("@!",)]
    for row in ["4, 'no', 1", "4, '@', 9"]:
        with pytest.raises(Exception, match=r"(?i)constraint"):
            small.execute(f"INSERT INTO t VALUES ({row})")
    project.run()
    assert structure_of(small) == structure_of(mariadb)


def test_a_killed_load_leaves_the_rows_and_working_triggers(project, mariadb, monkeypatch):
    mariadb.execute(SMALL)
    (target := mariadb.another()).execute(SMALL.replace(CANARY, "former"))
    before = structure_of(target)
    job(project, mariadb, target, "existing", tables=["t"]).run("--replace")
    mariadb.execute("DELETE FROM t")
    die_at(project, monkeypatch, runs, "commit")
    target.execute("INSERT INTO t VALUES (3, '@', 1)")
    assert target.rows("SELECT v FROM t ORDER BY id") == [(f"{CANARY}@a!",), ("@!",)]
    project.run()
    assert structure_of(target) == before
    assert table_names(target) == ["_beam_xform_runs", "t"]


@pytest.mark.parametrize(
    ("column", "values", "words"),
    [
        ("datetime", [datetime(2024, 1, 31, 0, 0, 0, 5)], "decimals of a second"),
        ("tinyint", [4040], "out of range"),
        ("varchar(40) UNIQUE", [CANARY, CANARY.upper()], 'the unique key "v"'),
        ("varchar(40) CHARACTER SET ascii", [f"{CANARY}é"], "character set"),
    ],
)
def test_no_value_is_changed_to_fit(project, mariadb, column, values, words):
    mariadb.execute(f"CREATE TABLE t (v {column})")
    project.write("data/t.parquet", pa.table({"v": values}))
    message = job(project, None, mariadb, "existing").failure(1)
    assert words in message and CANARY not in message.lower() and "4040" not in message
    assert mariadb.rows("SELECT * FROM t") == []


@pytest.mark.graph
def test_users_with_the_documented_grants_copy_a_masked_slice(project, chinook_mariadb):
    source, target = chinook_mariadb, chinook_mariadb.another()
    reader, writer = (f"{role}_{target.name}" for role in ("r", "w"))
    target.execute(
        f"CREATE USER {reader}@'127.0.0.1', {writer}@'127.0.0.1';"
        f"GRANT SELECT, SHOW VIEW, TRIGGER, EVENT ON {source.name}.* TO {reader}@'127.0.0.1';"
        f"GRANT ALL ON {target.name}.* TO {writer}@'127.0.0.1'"
    )
    project.job(
        source={"url": source.url.replace(USER, reader)},
        target={"url": target.url.replace(USER, writer), "structure": "full"},
        rules=[rule("CustomerId", "scramble", tables="Customer"), rule("Email", "fake email")],
        followKeys=True,
        subset={"table": "Customer", "percent": 20},
    )
    (said,) = [f["message"] for f in project.findings() if f["code"] == "structure-left-behind"]
    assert "cannot see routines" in said
    project.run()
    assert structure_of(target) == structure_of(source)
    customers = target.rows("SELECT Email FROM Customer")
    assert 0 < len(customers) < 30
    assert set(customers).isdisjoint(source.rows("SELECT Email FROM Customer"))
    assert len(target.rows("SELECT DISTINCT CustomerId FROM Invoice")) == len(customers)
