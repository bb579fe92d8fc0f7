"""A shop that the release began to replicate, and what happens in it afterwards.

The release took the first rows and one round of changes. Today's code gets the next round.
"""

import json
import os
from datetime import date

from tests.support import pseudonym

REGIONS = [{"state": "Texas", "region": "south"}, {"state": "Maine", "region": "north"}]
DIRECTIVES = {
    "customers": [
        "map state regions state region elsewhere",
        "filter state not-in elsewhere",
        'calculate login ANON_SPLIT(email, "@", 1)',
        "drop email",
        "anonymize id",
        "MASK  ssn right * 4",
        'rename ssn "tax id"',
        "truncate born year",
    ],
    "orders": ["anonymize customer"],
}


def job(project, source, target, tables=None, *, regions=REGIONS, directives=DIRECTIVES, **keys):
    return project.job(
        mode="changes",
        source=source,
        target=target,
        **({"tables": tables} if tables else {}),
        lookups={"regions": {"rows": regions, "ignoreCase": True}},
        tableTransformations=[
            {"tableName": table, "columnTransformations": lines}
            for table, lines in directives.items()
        ],
        **keys,
    )


def customer(id, login, ssn, region, year):
    """A row of the target, as text."""
    return (pseudonym(str(id)), f"*******{ssn}", region, f"{year}-01-01", pseudonym(login))


ROWS_AT_THE_END = {
    "customers": {
        customer(1, "ada", "9999", "south", 1969),
        customer(3, "eve", "0003", "north", 1990),
        customer(5, "kim", "0005", "south", 2001),
    },
    "orders": {("11", pseudonym("1"), "2.50"), ("12", pseudonym("5"), "30.00")},
}

# The story, for a source that is a database.

FIRST_ROWS = """
CREATE TABLE customers (id int PRIMARY KEY, email text, ssn varchar(11), state text, born date);
CREATE TABLE orders (id bigint PRIMARY KEY, customer int, total decimal(8, 2));
INSERT INTO customers VALUES
    (1, 'ada@example.com', '900-00-0001', 'Texas', '1969-07-20'),
    (2, 'bob@example.com', '900-00-0002', 'MAINE', '1985-03-02'),
    (3, 'eve@example.com', '900-00-0003', 'Ohio', '1990-12-31');
INSERT INTO orders VALUES (10, 2, 19.99);
"""
EARLIER_CHANGES = """
INSERT INTO customers VALUES (4, 'kim@example.com', '900-00-0005', 'Texas', '2001-05-05');
INSERT INTO orders VALUES (11, 1, 2.50);
"""
LATER_CHANGES = """
UPDATE customers SET ssn = '900-00-9999' WHERE id = 1;
UPDATE customers SET state = 'Ohio' WHERE id = 2;
UPDATE customers SET state = 'Maine' WHERE id = 3;
UPDATE customers SET id = 5 WHERE id = 4;
DELETE FROM orders WHERE id = 10;
INSERT INTO orders VALUES (12, 5, 30);
"""

# The same story, as Debezium's events.

CHANGE_LOG = {"url": "out/", "format": "csv"}
DEBEZIUM = {"url": "data/", "format": "debezium"}
_ID = {"name": "id", "type": "long"}
EVENT_TABLES = [
    {
        "table": "customers",
        "primaryKey": ["id"],
        "columns": [_ID, {"name": "Born", "type": "timestamp", "format": "milliseconds"}, "*"],
    },
    {
        "table": "orders",
        "primaryKey": ["id"],
        "columns": [_ID, {"name": "total", "type": "decimal(8,2)"}, "*"],
    },
]


def _person(id, login, ssn, state, born):
    milliseconds = (date.fromisoformat(born) - date(1970, 1, 1)).days * 86_400_000
    email = f"{login}@example.com"
    return {"id": id, "email": email, "ssn": ssn, "state": state, "born": milliseconds}


_ADA = _person(1, "ada", "900-00-0001", "Texas", "1969-07-20")
_BOB = _person(2, "bob", "900-00-0002", "MAINE", "1985-03-02")
_EVE = _person(3, "eve", "900-00-0003", "Ohio", "1990-12-31")
_KIM = _person(4, "kim", "900-00-0005", "Texas", "2001-05-05")
_ORDER = {"id": 10, "customer": 2, "total": "19.99"}


def write_first_events(project):
    _append(
        project,
        "1.jsonl",
        *(_event(100, "customers", "r", None, row) for row in (_ADA, _BOB, _EVE)),
        _event(100, "orders", "r", None, _ORDER),
    )


def write_earlier_events(project):
    _append(
        project,
        "2.jsonl",
        _event(200, "customers", "c", None, _KIM),
        _event(300, "orders", "c", None, {"id": 11, "customer": 1, "total": "2.50"}),
    )


def write_later_events(project):
    """One of the known files stays as it is, one grows, and a third is new."""
    _append(
        project,
        "2.jsonl",
        _event(400, "customers", "u", _ADA, _ADA | {"ssn": "900-00-9999"}),
        _event(500, "customers", "u", _BOB, _BOB | {"state": "Ohio"}),
    )
    _append(
        project,
        "3.jsonl",
        _event(600, "customers", "u", _EVE, _EVE | {"state": "Maine"}),
        _event(700, "customers", "u", _KIM, _KIM | {"id": 5}),
        _event(800, "orders", "d", _ORDER, None),
        _event(900, "orders", "c", None, {"id": 12, "customer": 5, "total": "30.00"}),
    )


def _event(position, table, op, before, after):
    source = {"connector": "mysql", "db": "shop", "table": table, "snapshot": op == "r"}
    source |= {"file": "bin.000007", "pos": position, "row": 0}
    return {"op": op, "before": before, "after": after, "source": source}


def _append(project, name, *events):
    """The position holds each file's size and time, so the time is always the same."""
    path = project.folder / "data" / name
    path.parent.mkdir(exist_ok=True)
    with path.open("a", newline="\n") as file:
        file.writelines(f"{json.dumps(event)}\n" for event in events)
    os.utime(path, (1_700_000_000, 1_700_000_000))
