"""Publishing a PostgreSQL table can make it refuse UPDATE and DELETE. No run may do that.

Version 18 has stricter rules than 15, and virtual columns. Every test runs on either.
"""

import pytest

from beam_xform.connectors.postgres import requirements
from tests.connectors.databases.jobs import problems

KEYED = "CREATE TABLE t (id int PRIMARY KEY, v text)"
KEYLESS = "CREATE TABLE t (id int NOT NULL, v text)"
STORED = "ALTER TABLE t ADD g int NOT NULL GENERATED ALWAYS AS (id * 2) STORED"
VIRTUAL = "ALTER TABLE t ADD g int GENERATED ALWAYS AS (id * 2) <virtual>"
FULL = "ALTER TABLE t REPLICA IDENTITY FULL"
BY_INDEX = "CREATE UNIQUE INDEX i ON t ({}); ALTER TABLE t REPLICA IDENTITY USING INDEX i"
PARTITIONS = "PARTITION BY RANGE (id); CREATE TABLE p PARTITION OF t DEFAULT"
ENTRY = {"table": "t", "primaryKey": ["id"], "columns": ["id", "v"]}
WRITES = (
    "INSERT INTO t (id, v) VALUES (1, 'a'), (2, 'b');"
    "UPDATE t SET v = 'c' WHERE id = 1; DELETE FROM t WHERE id = 2"
)


def create(source, *statements):
    kind = "VIRTUAL" if source.version >= 18 else "STORED"
    source.execute("; ".join(statements).replace("<virtual>", kind))


def publications(source):
    return [name for (name,) in source.rows("SELECT pubname FROM pg_publication")]


def follow_advice(replica):
    (message,) = (f["message"] for f in replica.project.findings() if "un: " in f["message"])
    replica.source.execute(message.partition("un: ")[2])


def as_the_release_made_it(source):
    if source.version >= 18:
        (name,) = publications(source)
        source.execute(f"ALTER PUBLICATION {name} SET (publish_generated_columns = none)")


FOLLOWED = {
    "stored, full": [KEYED, STORED, FULL],
    "stored, no key": [KEYLESS, STORED, FULL],
    "stored in the key": [KEYLESS, STORED, "ALTER TABLE t ADD PRIMARY KEY (id, g)"],
    "stored in the index": [KEYLESS, STORED, BY_INDEX.format("id, g")],
    "virtual": [KEYED, VIRTUAL],
    "partitions": [f"{KEYED} {PARTITIONS}", STORED, FULL, "ALTER TABLE p REPLICA IDENTITY FULL"],
    "a child without a key": [KEYED, "CREATE TABLE child () INHERITS (t)"],
}
REFUSED = {
    "no key": [KEYLESS],
    "nothing": [KEYED, "ALTER TABLE t REPLICA IDENTITY NOTHING"],
    "dropped index": [KEYED, BY_INDEX.format("id"), "DROP INDEX i"],
    "deferrable": ["CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v text)"],
    "a partition without": [f"{KEYLESS} {PARTITIONS}", FULL],
}


@pytest.mark.parametrize("shape", FOLLOWED)
def test_a_published_table_takes_writes(replica, shape):
    create(replica.source, *FOLLOWED[shape])
    replica.job(tables=[ENTRY]).run()
    assert replica.after(WRITES) == [(1, "c")]


@pytest.mark.parametrize("shape", REFUSED)
def test_a_table_that_would_refuse_writes_is_not_published(replica, shape, monkeypatch):
    create(replica.source, *REFUSED[shape])
    assert "replica-identity" in replica.job(tables=[ENTRY]).failure(2)
    # The server's own verdict is the second guard, as for a table altered since it was validated.
    monkeypatch.setattr(requirements, "of_table", lambda *_: ())
    assert "would refuse UPDATE and DELETE" in replica.project.failure(1)
    assert publications(replica.source) == replica.slots() == []
    replica.source.execute(WRITES)


def test_a_virtual_column_under_a_full_identity(replica, monkeypatch):
    create(replica.source, KEYED, VIRTUAL, FULL)
    project = replica.job(tables=[ENTRY])
    if replica.source.version >= 18:
        assert 'virtual generated column "g"' in project.failure(2)
        with monkeypatch.context() as patch:
            patch.setattr(requirements, "of_table", lambda *_: ())
            assert "would refuse UPDATE and DELETE" in project.failure(1)
        assert publications(replica.source) == []
        replica.source.execute("ALTER TABLE t REPLICA IDENTITY DEFAULT")
    project.run()
    assert replica.after(WRITES) == [(1, "c")]


def test_a_stored_column_is_replicated_where_the_server_logs_it(replica):
    create(replica.source, KEYED, STORED)
    if replica.source.version >= 18:
        replica.job().run()
        assert replica.after(WRITES) == [(1, "c", 2)]
    else:
        assert problems(replica.job()) == [("not-logged", "g")]


def test_a_stored_column_that_is_added_later(replica):
    replica.start(f"{KEYED}; {FULL}")
    assert replica.after(f"{STORED}; {WRITES}") == [(1, "c")]


@pytest.mark.parametrize("flags", [[], ["--replace"]])
def test_the_next_run_mends_a_publication_of_the_release(replica, flags):
    replica.start(f"{KEYED}; {STORED}; {FULL}", tables=[ENTRY])
    as_the_release_made_it(replica.source)
    replica.source.execute("INSERT INTO t VALUES (3, 'd')")
    replica.project.run(*flags)
    assert replica.after(WRITES) == [(1, "c"), (3, "d")]


def test_a_publication_of_another_owner(replica, monkeypatch):
    source, user = replica.source, f"reader_{replica.source.name}"
    create(source, KEYED, STORED, FULL, f"CREATE USER {user} REPLICATION PASSWORD 'p'")
    source.execute(f"GRANT SELECT ON t TO {user}")
    monkeypatch.setenv("READER_PASSWORD", "p")
    settings = {"url": source.url.replace("tester@", f"{user}@"), "password": "env:READER_PASSWORD"}
    target = replica.target.settings
    replica.project.job(source=settings, target=target, mode="changes", tables=[ENTRY])
    follow_advice(replica)
    replica.project.run()
    assert replica.after(WRITES) == [(1, "c")]

    as_the_release_made_it(source)
    if source.version >= 18:
        follow_advice(replica)
    assert replica.after("UPDATE t SET v = 'd'") == [(1, "d")]


def test_the_advice_allows_for_other_publications(replica):
    create(replica.source, KEYED, STORED, "CREATE PUBLICATION theirs FOR ALL TABLES")
    replica.job("filter v in c", tables=[ENTRY])
    follow_advice(replica)
    replica.project.run()
    assert replica.after(WRITES) == [(1, "c")]


def test_a_full_identity_is_not_advised_beside_a_column_list(replica):
    create(replica.source, KEYED, "CREATE PUBLICATION theirs FOR TABLE t (id)")
    (finding,) = replica.job("filter v in c", tables=[ENTRY]).findings()
    assert "publication theirs" in finding["message"] and "FULL" not in finding["message"]


def test_new_partitions_of_a_table_without_a_key_are_warned_of(replica):
    create(replica.source, f"{KEYLESS} {PARTITIONS}", FULL, "ALTER TABLE p REPLICA IDENTITY FULL")
    assert "new-partitions" in replica.job(tables=[ENTRY]).codes()


def test_a_failed_first_run_leaves_the_source_as_it_was(replica):
    create(replica.source, KEYLESS, STORED, FULL, "INSERT INTO t VALUES (7, 'a'), (7, 'b')")
    replica.job(tables=[ENTRY]).failure(1)
    assert publications(replica.source) == replica.slots() == []
    replica.source.execute(WRITES)
