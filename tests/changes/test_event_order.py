"""Debezium's events whose order is in doubt, and files that are gone."""

import json
import re

import pytest

from beam_xform.errors import RunError
from tests.changes.debezium import event, job, mysql, postgres, write
from tests.changes.logs import Tail

HOUR = 3_600_000
OLD_SERVER = {"server_id": 1, "gtid": "aaa:10", "file": "bin.000120"}


def rows(sqlite):
    return sqlite.rows("SELECT * FROM t ORDER BY id")


def at_row(number):
    return mysql(500) | {"row": number}


def timed(change, committed, captured):
    change["source"]["ts_ms"], change["ts_ms"] = committed, captured
    return change


@pytest.mark.parametrize("passes", [1, 2])
@pytest.mark.parametrize(
    ("sign", "value"), [("server_id", 2), ("gtid", "bbb:1"), ("file", "replica-bin.000007")]
)
def test_a_failover_stops_the_run(project, sqlite, passes, sign, value):
    write(project, "1.json", event("c", mysql(900) | OLD_SERVER, None, (1, "old")))
    job(project, target=sqlite.settings)
    if passes == 2:
        project.run()
    new_server = OLD_SERVER | {"file": "bin.000007", sign: value}
    write(project, "2.json", event("d", mysql(300) | new_server, (1, "old")))
    assert re.search(rf'2\.json, line 1 is from another server.*"{sign}"', project.failure(1))
    assert rows(sqlite) == [(1, "old")] * (passes - 1)


def test_a_failover_is_noticed_from_a_ledger_that_names_no_server(project):
    write(project, "1.json", event("c", mysql(900) | OLD_SERVER, None, (1, "old")))
    tail = Tail(job(project))
    tail.changes()
    tail.position = {key: tail.position[key] for key in ("files", "forgotten", "since")}
    write(project, "2.json", event("d", mysql(300) | {"server_id": 2}, (1, "old")))
    with pytest.raises(RunError, match="another server"):
        tail.changes()


@pytest.mark.parametrize("position", [mysql, postgres])
def test_a_log_that_was_reset_stops_the_run(project, position):
    write(project, "1.json", timed(event("c", position(900), None, (1, "a")), HOUR, HOUR + 9))
    tail = Tail(job(project))
    tail.changes()
    write(project, "2.json", timed(event("d", position(300), (1, "a")), 2 * HOUR, 2 * HOUR + 9))
    with pytest.raises(RunError, match=r"2\.json, line 1 happened after .*1\.json.*reset"):
        tail.changes()


def test_a_long_transaction_is_not_taken_for_a_reset(project):
    short = timed(event("c", 300, None, (1, "a")), 2 * HOUR, 2 * HOUR)
    write(project, "1.json", short, timed(event("c", 900, None, (2, "b")), HOUR, 2 * HOUR + 9))
    assert Tail(job(project)).changes() == [("INSERT", 1, "a"), ("INSERT", 2, "b")]


COMPRESSED = [
    event("c", at_row(0), None, (1, "a")),
    event("c", at_row(1), None, (2, "b")),
    event("d", at_row(0), (2, "b")),
]


@pytest.mark.parametrize("copies", [[3], [2, 3], [3, 3]], ids=str)
def test_statements_at_one_position_keep_their_order(project, sqlite, copies):
    for number, count in enumerate(copies):
        write(
            project, "grows.json" if count < 3 or 2 in copies else f"{number}", *COMPRESSED[:count]
        )
        job(project, target=sqlite.settings).run()
    assert rows(sqlite) == [(1, "a")]


@pytest.mark.parametrize("passes", [1, 2])
def test_one_position_split_over_two_files_stops_the_run(project, passes):
    write(project, "1.json", *COMPRESSED[:2])
    tail = Tail(job(project))
    if passes == 2:
        tail.changes()
    write(project, "2.json", COMPRESSED[2])
    with pytest.raises(RunError, match=r"2\.json, line 1 and .*1\.json, line 2 .* in doubt"):
        tail.changes()


def test_a_statement_that_is_repeated_is_taken_once(project):
    write(project, "1.json", *COMPRESSED[:2] * 2)
    assert Tail(job(project)).changes() == [("INSERT", 1, "a"), ("INSERT", 2, "b")]


@pytest.fixture
def three_files(project, sqlite):
    paths = [write(project, f"{n}.json", event("c", n, None, (n, "v"))) for n in (1, 2, 3)]
    job(project, target=sqlite.settings).run()
    return paths


@pytest.mark.parametrize("is_forgotten", [False, True])
@pytest.mark.parametrize("loss", ["removed", "emptied"])
def test_replace_drops_rows_only_with_consent(project, sqlite, three_files, loss, is_forgotten):
    three_files[1].unlink() if loss == "removed" else three_files[1].write_text("")
    write(project, "4.json", event("c", 4, None, (4, "v")))
    if is_forgotten:
        project.run()
    consent = re.search(r"_accept-loss-\w+", project.failure(1, "--replace"))[0]
    assert (2, "v") in rows(sqlite)
    project.write(f"data/{consent}", "")
    project.run("--replace")
    assert rows(sqlite) == [(1, "v"), (3, "v"), (4, "v")]
    three_files[0].unlink()
    assert "no longer in the files" in project.failure(1, "--replace")


def test_replace_takes_files_that_were_brought_back(project, sqlite, three_files):
    first = json.loads(three_files[0].read_text())
    three_files[0].unlink()
    write(project, "4.json", event("c", 4, None, (4, "v")))
    project.run()
    write(project, "archive/first.json", first)
    project.run("--replace")
    assert rows(sqlite) == [(n, "v") for n in (1, 2, 3, 4)]
