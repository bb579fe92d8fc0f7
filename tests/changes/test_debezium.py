"""Files of Debezium events."""

import gzip
import json
import random
import shutil
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import chain

import pytest

from beam_xform.connectors.events import ordering
from beam_xform.errors import RunError
from tests.changes.debezium import (
    ID,
    PLACEHOLDER,
    encoded,
    event,
    job,
    mysql,
    postgres,
    with_schema,
    write,
)
from tests.changes.logs import UNCHANGED, Tail
from tests.connectors.databases.jobs import CANARY
from tests.support import ROOT, pseudonym


def test_the_sample_products_as_the_files_arrive(project, samples, sqlite):
    lines = (samples / "debezium/debezium-data-schema-exclude.txt").read_text().splitlines(True)
    columns = [ID, "name", {"name": "weight", "type": "double"}]
    job(project, "anonymize id", table="products", columns=columns, target=sqlite.settings)
    for name, part, count in [("a.json", lines[:12], 10), ("b.json", lines[12:], 10)]:
        project.write(f"data/{name}", "".join(part))
        assert project.run()["tables"]["products"]["read"] == len(part)
        rows = {key: rest for key, *rest in sqlite.rows("SELECT * FROM products")}
        assert len(rows) == count
    assert rows.keys() == {pseudonym(str(key)) for key in range(101, 111)}
    assert rows[pseudonym("110")] == ["jacket", 0.5]
    assert project.run()["tables"]["products"]["read"] == 0


def test_the_documented_job(project, samples):
    page = (ROOT / "docs/change-sources.md").read_text("utf-8")
    project.write("job.json", page.split("```json")[1].split("```")[0])
    project.write("events/1.json", (samples / "debezium/serde-update.json").read_bytes())
    assert project.previewed() == [{"id": 1004, "email": "annek@noanswer.org"}]


@pytest.mark.parametrize("name", ["serde-update", "serde-with-schema", "serde-without-schema"])
def test_an_indented_sample_gives_its_row_and_not_its_query(project, samples, name):
    shutil.copy(samples / f"debezium/{name}.json", project.write("data/_keep", "").parent)
    tail = Tail(job(project, table="inventory.customers"))
    assert tail.changes()[-1][1:] == (1004, "Anne", "Kretchmar", "annek@noanswer.org")
    assert "Anne" not in json.dumps(tail.position)


def test_a_placeholder_keeps_the_value_and_nothing_leaks(project, sqlite):
    write(project, "1.json", event("c", postgres(10), None, (1, f"{CANARY} notes")))
    directives = ["calculate part ANON_SUBSTRING(v, 1, 6)", "anonymize v"]
    job(project, *directives, target=sqlite.settings)
    assert project.previewed()[0]["part"] == pseudonym("canary")
    project.run()
    write(
        project,
        "2.json",
        event("u", postgres(20), None, (1, PLACEHOLDER)),
        event("d", postgres(30), (1, "")),
        None,
        event("c", postgres(30), None, (2, PLACEHOLDER)),
    )
    project.run()
    assert sqlite.rows("SELECT * FROM t") == [
        (2, pseudonym(f"{CANARY} notes"), pseudonym("canary"))
    ]
    assert CANARY.encode() not in sqlite.path.read_bytes()


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ({"type": "string", "name": "io.debezium.data.Json"}, PLACEHOLDER),
        ({"type": "bytes"}, encoded(PLACEHOLDER.encode())),
        ({"type": "array", "items": {"type": "string"}}, [PLACEHOLDER]),
        ({"type": "array", "items": {"type": "int32"}}, list(PLACEHOLDER.encode())),
        ({"type": "map", "values": {"type": "string"}}, {PLACEHOLDER: PLACEHOLDER}),
    ],
)
def test_placeholders_of_other_types(project, kind, value):
    update = event("u", postgres(1), None, (1, value))
    write(project, "1.json", with_schema(update, id={"type": "int32"}, v=kind))
    assert Tail(job(project)).changes() == [("UPDATE", 1, UNCHANGED)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (mysql(99), mysql(100)),
        (mysql(5) | {"row": 9}, mysql(5) | {"row": 10}),
        (mysql(900) | {"file": "bin.999999"}, mysql(4) | {"file": "bin.1000000"}),
        (postgres(90, 50), postgres(70, 95)),
        (postgres(90, None) | {"snapshot": "last"}, postgres(70, None)),
        (
            {"commit_lsn": "0000002b:000002e3:000a", "change_lsn": None, "snapshot": "true"},
            {"commit_lsn": "0000002b:000002e4:0003", "change_lsn": "0000002b:000002e0:0002"},
        ),
        ({"scn": "95", "commit_scn": "99"}, {"scn": "90", "commit_scn": "100"}),
    ],
)
def test_order_is_that_of_the_log_and_not_of_the_files(project, first, second):
    write(project, "a.json", event("d", second, (1, "a")))
    write(project, "b.json", event("c", first, None, (1, "a")))
    assert [change[:2] for change in Tail(job(project)).changes()] == [("INSERT", 1), ("DELETE", 1)]


def random_history(dice):
    """The events of each change, and the rows that they leave."""
    rows, history = {}, []
    for at in range(1, 150):
        key, other = dice.randrange(12), dice.randrange(12)
        old, new = rows.pop(key, None), (key, f"v{at}")
        if at % 70 == 0:
            history.append([event("t", at)])
            rows.clear()
        elif not old or dice.random() < 0.5:
            history.append([event("u" if old else "c", at, old, rows.setdefault(key, new))])
        elif other in rows:
            history.append([event("d", at, old)])
        else:
            rows[other] = (other, old[1])
            history.append([event("d", at, old), event("c", at, None, rows[other])])
    return history, rows


@pytest.mark.parametrize("seed", range(8))
def test_files_in_any_order_with_repeats_end_as_the_source_did(project, monkeypatch, seed):
    monkeypatch.setattr(ordering, "BLOCK_EVENTS", 3)
    dice = random.Random(seed)
    history, expected = random_history(dice)
    arriving = history + dice.sample(history, 40)
    arriving.sort(key=lambda change: change[0]["source"]["pos"] + dice.gauss(0, 8 * seed))
    tail, rows = None, {}
    for start in range(0, len(arriving), 30):
        for first in (start, start + 15):
            write(project, f"{first}.json", *chain.from_iterable(arriving[first : first + 15]))
        tail = tail or Tail(job(project))
        for operation, *row in tail.changes():
            if operation == "TRUNCATE":
                rows.clear()
            elif operation in ("BEFORE", "DELETE"):
                rows.pop(row[0], None)
            else:
                rows[row[0]] = tuple(row)
    assert rows == expected != {}


def test_only_what_is_new_is_taken(project):
    first, second = event("c", 1, None, (1, "a")), event("u", 2, (1, "a"), (1, "b"))
    heartbeat, elsewhere = {"ts_ms": 5}, event("c", 3, None, (9, "z"), table="other")
    write(project, "1.json", first, heartbeat, {"schema": None, "payload": None}, elsewhere)
    tail = Tail(job(project))
    assert tail.changes() == [("INSERT", 1, "a")]
    assert tail.log.end(tail.position) is None
    write(project, "1.json", first, second)
    write(project, "_incomplete.json", "{")
    assert tail.changes() == [("BEFORE", 1, "a"), ("UPDATE", 1, "b")]
    project.write("data/2.json.gz", gzip.compress(b"\xef\xbb\xbf" + json.dumps(first).encode()))
    assert tail.changes() == []


def test_what_a_restarted_connector_repeats_is_taken_once(project):
    moved = [event("d", postgres(3), (1, "")), event("c", postgres(3), None, (2, PLACEHOLDER))]
    write(project, "1.json", *[*moved, event("d", postgres(4), (2, ""))] * 2)
    changes = [("BEFORE", 1, UNCHANGED), ("UPDATE", 2, UNCHANGED), ("DELETE", 2, UNCHANGED)]
    assert Tail(job(project)).changes() == changes


def test_a_late_event_that_cannot_be_placed_stops_the_run(project):
    applied = write(project, "1.json", event("d", 9, (1, "a")))
    tail = Tail(job(project))
    tail.changes()
    applied.unlink()
    write(project, "2.json", event("c", 10, None, (2, "b")))
    assert tail.changes() == [("INSERT", 2, "b")]
    assert list(tail.position["files"]) == ["2.json"]
    write(project, "3.json", event("c", 8, None, (1, "a")))
    with pytest.raises(RunError, match=r"3\.json, line 1 is older than"):
        tail.changes()


def test_the_types_of_a_schema(project):
    def named(kind, name, **more):
        return {"type": kind, "name": name, **more}

    stated = {"scale": "2", "connect.decimal.precision": "30"}
    decimal = named("bytes", "org.apache.kafka.connect.data.Decimal", parameters=stated)
    moment = datetime(2018, 6, 20, 15, 13, 16, 945000)
    cases = [
        ({"type": "int64"}, 2**63 - 1, 2**63 - 1),
        ({"type": "float"}, 0.5, 0.5),
        ({"type": "bytes"}, "AP8=", b"\0\xff"),
        (decimal, encoded((-(10**29) - 1).to_bytes(13, signed=True)), Decimal(f"-1{'0' * 27}.01")),
        (decimal, 1.1, Decimal("1.10")),
        (
            named("struct", "io.debezium.data.VariableScaleDecimal"),
            {"scale": 2, "value": "EGg="},
            "42",
        ),
        (named("int32", "io.debezium.time.Date"), 19753, date(2024, 1, 31)),
        (named("int64", "io.debezium.time.Timestamp"), 1529507596945, moment),
        (named("int64", "io.debezium.time.MicroTimestamp"), 1529507596945000, moment),
        (named("int64", "io.debezium.time.MicroTime"), 3723000000, time(1, 2, 3)),
        (
            named("string", "io.debezium.time.ZonedTimestamp"),
            "2018-06-20T17:13:16.945+02:00",
            moment.replace(tzinfo=UTC),
        ),
        ({"type": "array", "items": {"type": "int32"}}, [1, None], [1, None]),
    ]
    kinds, given, expected = zip(*cases, strict=True)
    names = ["id", *(f"c{number}" for number in range(1, len(cases)))]
    insert = event("c", 1, None, dict(zip(names, given, strict=True)))
    write(project, "1.json", with_schema(insert, **dict(zip(names, kinds, strict=True))))
    assert Tail(job(project)).changes() == [("INSERT", *expected)]


def test_types_from_columns(project):
    cases = {
        "id": ({"type": "long"}, 1, 1),
        "untyped": ({}, 2**70, str(2**70)),
        "plain": ({"type": "decimal(6,2)"}, "1.10", Decimal("1.10")),
        "precise": ({"type": "decimal(6,2)", "format": "base64"}, "EGg=", Decimal("42.00")),
        "day": ({"type": "date"}, 19753, date(2024, 1, 31)),
        "flag": ({"type": "boolean"}, 1, True),
        "at": (
            {"type": "timestamp", "format": "milliseconds"},
            1000,
            datetime(1970, 1, 1, 0, 0, 1),
        ),
        "zoned": (
            {"type": "timestamp"},
            "2024-01-31T01:00:00Z",
            datetime(2024, 1, 31, 1, tzinfo=UTC),
        ),
    }
    write(project, "1.json", event("c", 1, None, {name: case[1] for name, case in cases.items()}))
    job(project, columns=[{"name": name, **case[0]} for name, case in cases.items()])
    assert Tail(project).changes() == [("INSERT", *(case[2] for case in cases.values()))]
    job(project, columns=[ID, {"name": "at", "type": "timestamp"}])
    assert "milliseconds, microseconds" in project.failure(2)


def test_columns_that_come_and_go(project):
    write(project, "1.json", event("c", 1, None, {"id": 1}), event("c", 2, None, (2, "b")))
    tail = Tail(job(project))
    assert tail.changes() == [("INSERT", 1, None), ("INSERT", 2, "b")]
    write(project, "2.json", event("c", 3, None, {"id": 3, "v": "c", "secret": CANARY}))
    (chunk,) = tail.chunks()
    assert (chunk.batch.schema.names, chunk.tally.left_behind) == (["id", "v"], {"secret"})
    write(project, "3.json", event("c", 4, None, {"id": 4}))
    with pytest.raises(RunError, match='line 1 lacks "v"'):
        tail.changes()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (json.dumps(event("c", 2, None, (2, CANARY)))[:-9], "not a whole Debezium event"),
        (json.dumps({"id": 2, "v": CANARY}), "unflattened"),
        (json.dumps(event("c", {}, None, (2, CANARY))), "no log position"),
        (json.dumps(event("c", 2, None, (CANARY, "b"))), '"id": the value cannot be read as long'),
        (json.dumps(event("d", 2, {"v": CANARY})), 'does not give "id"'),
        (
            json.dumps(with_schema(event("c", 2, None, (CANARY, "b")), id={"type": "string"})),
            '"id" as string',
        ),
    ],
)
def test_a_bad_event_is_named_by_its_place(project, text, reason):
    write(project, "1.json", event("c", 1, None, (1, "a")))
    tail = Tail(job(project))
    project.write("data/2.json", f"\n{text}")
    with pytest.raises(RunError, match=rf"2\.json, line 2.*{reason}") as failure:
        tail.changes()
    assert CANARY not in str(failure.value)


def test_a_column_is_never_read_in_two_formats(project):
    def run_with(unit):
        return job(project, columns=[ID, {"name": "v", "type": "timestamp", "format": unit}])

    write(project, "a.json", event("c", 1, after=(1, 5)))
    run_with("milliseconds").run()
    assert '"format" is not the one' in run_with("microseconds").failure(2)
