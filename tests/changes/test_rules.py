"""What each kind of change in PostgreSQL does to the target."""

import hashlib
import hmac

import pytest

from beam_xform.connectors.sql import database
from tests.changes.jobs import LARGE
from tests.connectors.databases.jobs import CANARY, assert_verifies
from tests.servers import MariaDb
from tests.support import KEY, pseudonym

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')"
LARGE_TEXT = "".join(hashlib.md5(str(n).encode()).hexdigest() for n in range(1, 401))


def test_changes_find_their_rows_by_the_anonymized_composite_key(each_replica):
    each_replica.start(
        "CREATE TABLE t (shop int, name text, badge int UNIQUE, PRIMARY KEY (name, shop));"
        "INSERT INTO t VALUES (1, 'ada', 1), (2, 'ada', 2), (1, 'bob', 3), (1, 'cy', 4)",
        "anonymize name",
    )
    rows = each_replica.after(
        "DELETE FROM t WHERE shop = 2; UPDATE t SET name = 'bo' WHERE name = 'bob';"
        "INSERT INTO t VALUES (5, 'brief', 5); DELETE FROM t WHERE shop = 5;"
        "UPDATE t SET badge = 9 WHERE badge = 1; UPDATE t SET badge = 1 WHERE badge = 4;"
        "UPDATE t SET badge = 4 WHERE badge = 9"
    )
    assert set(rows) == {(1, pseudonym("ada"), 4), (1, pseudonym("bo"), 3), (1, pseudonym("cy"), 1)}
    counts = each_replica.report["tables"]["t"]
    assert (counts["read"], counts["written"]) == (7, 7)
    assert_verifies(each_replica.project)

    script = "INSERT INTO t VALUES (6, 'x', 6); TRUNCATE t; INSERT INTO t VALUES (7, 'y', 7)"
    assert each_replica.after(script) == [(7, pseudonym("y"), 7)]


@pytest.mark.parametrize("chunk_bytes", [1, database.CHUNK_BYTES])
def test_an_unchanged_large_value_stays_and_follows_its_row(each_replica, monkeypatch, chunk_bytes):
    each_replica.start(
        "CREATE TABLE t (id int PRIMARY KEY, n int, hashed text, masked text, mapped text);"
        f"INSERT INTO t SELECT id, 0, {LARGE}, {LARGE}, {LARGE} FROM generate_series(1, 2) AS id",
        "calculate part ANON_SUBSTRING(hashed, 1, 4)",
        "rename part piece",
        "anonymize hashed",
        "mask masked left * 3",
        "map mapped sizes text size unknown",
        lookups={"sizes": [{"text": LARGE_TEXT, "size": "large"}]},
    )
    monkeypatch.setattr(database, "CHUNK_BYTES", chunk_bytes)
    rows = each_replica.after(
        "UPDATE t SET n = 1; UPDATE t SET id = 3 WHERE id = 1; UPDATE t SET n = 2 WHERE id = 3;"
        "UPDATE t SET id = 1, mapped = NULL WHERE id = 2;"
        f"INSERT INTO t VALUES (2, 0, {LARGE}, {LARGE}, {LARGE}); UPDATE t SET n = 5 WHERE id = 2"
    )
    kept = (pseudonym(LARGE_TEXT), LARGE_TEXT[:3].ljust(len(LARGE_TEXT), "*"))
    piece = pseudonym(LARGE_TEXT[:4])
    assert rows == [
        (1, 1, *kept, "unknown", piece),
        (2, 5, *kept, "large", piece),
        (3, 2, *kept, "large", piece),
    ]


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_rows_leave_and_enter_a_filter(replica, identity):
    replica.start(
        f"{TABLE}, (3, 'a'), (4, 'a'), (5, 'b'); ALTER TABLE t REPLICA IDENTITY {identity}",
        "filter v in a",
    )
    rows = replica.after(
        "UPDATE t SET v = CASE v WHEN 'a' THEN 'b' ELSE 'a' END WHERE id < 3;"
        "DELETE FROM t WHERE id = 3; UPDATE t SET id = 6, v = 'c' WHERE id = 4;"
        "UPDATE t SET v = 'c' WHERE id = 5; INSERT INTO t VALUES (7, 'b'), (8, 'a')"
    )
    assert rows == [(2, "a"), (8, "a")]
    assert replica.after("TRUNCATE t") == []


@pytest.mark.parametrize(
    ("directive", "words"),
    [("filter v in a", "no row to take it from"), ("filter notes not-in x", "a filter needs")],
)
def test_a_filter_does_not_guess_at_a_value_that_the_log_lacks(replica, directive, words):
    table = "CREATE TABLE t (id int PRIMARY KEY, v text, notes text)"
    replica.start(f"{table}; INSERT INTO t VALUES (1, 'b', {LARGE})", directive)
    assert "partial-rows" in replica.project.codes()
    before = replica.rows()
    replica.source.execute("UPDATE t SET v = 'a'")
    message = replica.project.failure(1)
    assert words in message and "REPLICA IDENTITY FULL" in message
    assert replica.rows() == before


def test_with_whole_rows_a_large_value_enters_a_filter(replica):
    replica.start(
        "CREATE TABLE t (id int PRIMARY KEY, v text, notes text);"
        f"ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'b', {LARGE})",
        "filter v in a",
    )
    assert replica.after("UPDATE t SET v = 'a'") == [(1, "a", LARGE_TEXT)]


def test_an_update_does_not_invent_a_row_that_the_target_lacks(each_replica):
    each_replica.start(f"{TABLE}, (3, {LARGE})")
    each_replica.target.execute("DELETE FROM t WHERE id = 3")
    each_replica.source.execute("DELETE FROM t WHERE id = 1; UPDATE t SET id = 4 WHERE id = 3")
    assert "no row to take it from" in each_replica.project.failure(1)
    assert each_replica.rows() == [(1, "a"), (2, "b")]


def test_the_blacklists_of_the_job_and_the_table_both_count(replica):
    tables = [{"table": "t", "dmlBlacklist": ["DELETE", "TRUNCATE"]}]
    replica.start(TABLE, tables=tables, dmlBlacklist=["UPDATE"])
    rows = replica.after(
        "DELETE FROM t WHERE id = 1; UPDATE t SET id = 9; TRUNCATE t; INSERT INTO t VALUES (3, 'c')"
    )
    assert rows == [(1, "a"), (2, "b"), (3, "c")]
    assert [replica.report["tables"]["t"][key] for key in ("written", "filtered")] == [1, 3]


HASHED = {
    "text": "'Zoë '",
    "char(8)": "'ab'",
    "numeric(9, 3)": "1.100",
    "numeric": "100.500",
    "bigint": "-42",
    "date": "'2024-01-31'",
    "uuid": "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'",
    "bytea": r"'\x00ff5c78'",
    "inet": "'10.0.0.1'",
    "interval": "'1 day 2 hours'",
    "money": "12.5",
}
COPIED = {
    "boolean": "true",
    "float8": "0.1::float8 + 0.2",
    "timestamptz": "'2024-01-31 12:00:00.5+02'",
    "timestamp": "'infinity'",
    "time": "'12:30:00'",
    "jsonb": """'{"a": [1.10, "\\t"]}'""",
    "text[]": """ARRAY['a b', NULL, '"']""",
    "bytea[]": r"ARRAY['\x01'::bytea]",
    "boolean[]": "ARRAY[true, false]",
    "int": "NULL",
}


def test_the_log_and_the_snapshot_give_the_same_values_and_pseudonyms(each_replica):
    kinds, source = HASHED | COPIED, each_replica.source
    for setting in ("DateStyle = German", "TimeZone = 'Asia/Tokyo'", "bytea_output = escape"):
        source.execute(f"ALTER DATABASE {source.name} SET {setting}")
    columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(kinds))
    insert = f"INSERT INTO t VALUES (gen_random_uuid(), {', '.join(kinds.values())})"
    if isinstance(each_replica.target, MariaDb):
        insert = insert.replace("'infinity'", "'9999-12-31'")
    each_replica.start(
        f"CREATE TABLE t (id uuid PRIMARY KEY, {columns}); {insert}",
        *(f"anonymize c{n}" for n in range(len(HASHED))),
    )
    first, second = each_replica.after(f"{insert}; {insert}; DELETE FROM t WHERE ctid = '(0,2)'")
    assert first[1:] == second[1:]
    texts = ["Zoë", "ab", "1.1", "100.5", "-42", "2024-01-31"]
    texts += ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]
    assert first[1:8] == tuple(map(pseudonym, texts))
    assert first[8] == hmac.new(KEY.encode(), b"\x00\xff\\x", "sha256").hexdigest()
    assert first[9:11] == (pseudonym("10.0.0.1"), pseudonym("P1DT2H"))
    assert first[12:14] == (True, 0.1 + 0.2)
    assert_verifies(each_replica.project)


def test_columns_that_stay_behind_may_come_and_go_between_changes(replica):
    table = "CREATE TABLE t (early text, id int PRIMARY KEY, v text)"
    replica.start(table, columns=["id", "v"])
    rows = replica.after(
        f"INSERT INTO t VALUES ('{CANARY}', 1, ''), (NULL, 2, NULL); ALTER TABLE t DROP early;"
        "INSERT INTO t VALUES (3, 'c'); ALTER TABLE t ADD late int;"
        "UPDATE t SET id = 4 WHERE id = 3"
    )
    assert rows == [(1, ""), (2, None), (4, "c")]


def test_a_partitioned_table_is_one_table(replica):
    replica.start(
        "CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);"
        "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);"
        "CREATE TABLE high (v text, id int NOT NULL); ALTER TABLE t ATTACH PARTITION high DEFAULT;"
        f"INSERT INTO t VALUES (1, {LARGE}), (20, 'b')"
    )
    rows = replica.after("UPDATE t SET id = 11 WHERE id = 1; UPDATE high SET v = 'c' WHERE id = 20")
    assert rows == [(11, LARGE_TEXT), (20, "c")]


def test_a_value_that_cannot_be_read_stops_the_run_unquoted(replica):
    replica.start(
        "CREATE TABLE t (id int PRIMARY KEY, v text[]);"
        "INSERT INTO t SELECT generate_series(1, 1000)"
    )
    replica.source.execute(f"INSERT INTO t VALUES (0, '{{{{{CANARY}}}}}')")
    message = replica.project.failure(1)
    assert 'A change to t, column "v"' in message and CANARY not in message


def test_names_stay_names(each_replica):
    name = '"a%s ""b\'"'
    each_replica.start(
        f'CREATE TABLE {name} ({name} int PRIMARY KEY, "%" text);'
        f"INSERT INTO {name} VALUES (1, {LARGE})"
    )
    each_replica.source.execute(f"UPDATE {name} SET {name} = 2")
    each_replica.project.run()
    assert each_replica.rows(name) == [(2, LARGE_TEXT)]


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_an_update_that_makes_a_row_bad_removes_it_and_is_counted(replica, identity):
    script = f"{TABLE}, (3, 'c'); ALTER TABLE t REPLICA IDENTITY {identity}"
    replica.start(script, "scramble v", maxRejects=2)
    assert ("partial-rows" in replica.project.codes()) == (identity == "DEFAULT")
    rows = replica.after(
        "UPDATE t SET v = 'é' WHERE id = 1; UPDATE t SET v = repeat('x', 300) WHERE id = 2"
    )
    counts = replica.report["tables"]["t"]
    assert [counts[name] for name in ("read", "written", "filtered", "rejected")] == [4, 2, 0, 2]
    assert [key for key, _ in rows] == [3]
    assert_verifies(replica.project)

    rows = replica.after("UPDATE t SET v = 'a' WHERE id = 1; DELETE FROM t WHERE id = 2")
    assert ([key for key, _ in rows], replica.report["tables"]["t"]["rejected"]) == ([1, 3], 0)
