"""Between two passes, another column can take the name of a replicated one and give it back."""

from contextlib import closing

import pytest

from tests.changes.binlogs import binlog  # noqa: F401 (fixture)
from tests.changes.jobs import Replica
from tests.connectors.databases.jobs import CANARY
from tests.released import positions

TABLE = (
    "CREATE TABLE t (id int PRIMARY KEY, old text, spare text, note text, email text);"
    f"ALTER TABLE t DROP old; INSERT INTO t VALUES (1, 's', 'n', '{CANARY}')"
)
TOUCH = "UPDATE t SET id = id + 1"


def renames(*pairs):
    return "; ".join("ALTER TABLE t RENAME {} TO {}".format(*pair.split()) for pair in pairs)


SWAP = renames("email x", "note email", "x note")


def forget_attributes(position):
    """As the first release stored it."""
    for version in position["tables"].values():
        del version["attributes"]
    return position


@pytest.mark.parametrize(
    ("script", "columns"),
    [
        (f"{SWAP}; {TOUCH}; {SWAP}", ["id", "note", "email"]),
        (f"{SWAP}; {TOUCH}; {SWAP}", ["id", "note"]),
        (f"{SWAP}; {TOUCH}; {SWAP}; ALTER TABLE t DROP spare", ["id", "note"]),
        (f"{SWAP}; {TOUCH}; {SWAP}; ALTER TABLE t DROP note", ["id", "email"]),
        (f"ALTER TABLE t DROP spare; {SWAP}; {TOUCH}; {SWAP}", ["id", "note"]),
        (
            f"{renames('note x', 'email note')}; {TOUCH}; {renames('note email', 'x note')}",
            ["id", "note"],
        ),
        (
            f"{renames('note x')}; ALTER TABLE t ADD note text; UPDATE t SET note = email;"
            f"ALTER TABLE t DROP note; {renames('x note')}",
            ["id", "note"],
        ),
    ],
)
def test_swapped_names_stop_the_run(replica, script, columns):
    replica.start(TABLE, *["anonymize email"] * ("email" in columns), columns=columns)
    replica.source.execute(script)
    assert "renamed" in replica.project.failure(1)
    assert CANARY.encode() not in replica.target.path.read_bytes()


def test_swapped_names_stop_a_replica_of_the_release(replica):
    replica.start(TABLE, "anonymize email")
    positions.move(replica.target, forget_attributes)
    replica.source.execute(f"{SWAP}; {TOUCH}; {SWAP}")
    assert "renamed" in replica.project.failure(1)


@pytest.mark.parametrize("is_of_the_release", [False, True])
def test_other_columns_may_come_and_go(replica, is_of_the_release):
    generated = "g int GENERATED ALWAYS AS (id) STORED"
    replica.start(
        f"CREATE TABLE t (a text, {generated}, b text, id int PRIMARY KEY, c text, v text);"
        "INSERT INTO t (id, v) VALUES (1, 'v')",
        columns=["id", "v"],
    )
    if is_of_the_release:
        positions.move(replica.target, forget_attributes)
    steps = [
        "ALTER TABLE t DROP a",
        renames("b unused"),
        "ALTER TABLE t DROP unused, ADD a text",
        "ALTER TABLE t DROP c, ADD c text",
        f"ALTER TABLE t ADD brief text; {TOUCH} - 1; ALTER TABLE t DROP brief",
        "ALTER TABLE t ALTER g DROP EXPRESSION",
    ]
    for number, step in enumerate(steps, 1):
        assert replica.after(f"{TOUCH}; {step}; {TOUCH}") == [(1 + 2 * number, "v")]


def test_a_publication_may_list_its_columns(replica):
    replica.start(TABLE, columns=["id", "note"])
    ((name, _),) = replica.slots()
    replica.source.execute(f"ALTER PUBLICATION {name} SET TABLE t (id, note)")
    replica.project.run("--replace")
    assert replica.after(TOUCH) == [(2, "n")]


@pytest.fixture
def binlog_replica(project, binlog, sqlite):  # noqa: F811
    replica = Replica(project, binlog, sqlite)
    replica.start(TABLE.replace("note", "é"), columns=["id", "é"])
    return replica


CHANGE = "CHANGE email é text, CHANGE é email text"


@pytest.mark.parametrize(
    ("setting", "clauses"),
    [
        ("NAMES utf8mb4", CHANGE),
        ("NAMES utf8mb4", "RENAME COLUMN `É` TO email, RENAME COLUMN email TO `é`"),
        ("NAMES utf8mb4", "DROP é, CHANGE email é text, ADD email text"),
        ("NAMES latin1", CHANGE),
        ("sql_mode = ''", f'COMMENT "\\"", {CHANGE} COMMENT ""'),
        ("sql_mode = ANSI_QUOTES", CHANGE.replace("é", '"é"')),
        ("sql_mode = NO_BACKSLASH_ESCAPES", f"COMMENT '\\', {CHANGE} COMMENT ''"),
        ("NAMES utf8mb4", CHANGE.replace("CHANGE ", "CHANGE <table>")),
    ],
)
def test_swapped_names_in_the_binlog(binlog_replica, setting, clauses):
    with closing(binlog_replica.source.connect()) as connection:
        qualifier = "t." if "MariaDB" in connection.get_server_info() else ""
        alter = f"ALTER TABLE t {clauses.replace('<table>', qualifier)}"
        for statement in (f"SET {setting}", alter, TOUCH, alter):
            connection.query(statement.encode("latin-1" if "latin1" in setting else "utf-8"))
    cause = "lost a column" if clauses.startswith(("DROP", "RENAME")) else "was renamed"
    assert cause in binlog_replica.project.failure(1)


def test_reordered_columns_in_the_binlog_keep_their_values(binlog_replica):
    script = f"ALTER TABLE t MODIFY email text AFTER id, DROP spare, ADD spare text; {TOUCH}"
    assert binlog_replica.after(script) == [(2, "n")]
