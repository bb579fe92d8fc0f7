"""A stored position names a place in one server's log, which no fixture can bring along.

These functions move it to another server's present, and keep the rest as it was stored. They ask
the servers themselves, and `make_fixtures.py` checks that they agree with the release.
"""

import hashlib
import json
import struct
from pathlib import Path

WHOLE_ROWS_IN_POSTGRES = "ALTER TABLE customers REPLICA IDENTITY FULL"
WHOLE_ROWS_IN_MYSQL = "SET GLOBAL binlog_row_metadata = FULL"


def slot_name(source, target):
    """Also the publication's name."""
    identity = json.dumps([source.url, target.url, "customers", "orders"])
    return f"beam_xform_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def create_slot(source, name):
    source.execute(
        f"CREATE PUBLICATION {name} FOR TABLE ONLY customers, ONLY orders"
        " WITH (publish_via_partition_root = true)"
    )
    source.execute(f"SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')")


def slots(source):
    """By name, the position that each has confirmed."""
    return dict(
        source.rows(
            "SELECT slot_name, confirmed_flush_lsn::text FROM pg_replication_slots"
            " WHERE database = current_database()"
        )
    )


def drop_slots(source):
    for name in slots(source):
        source.execute(f"SELECT pg_drop_replication_slot('{name}')")


def in_postgres(position, source):
    ((slot, lsn),) = slots(source).items()
    published = source.rows("SELECT prrelid::regclass::text, prrelid, oid FROM pg_publication_rel")
    tables = {
        name: position["tables"][name] | {"oid": table, "published": membership}
        for name, table, membership in published
    }
    return position | {"slot": slot, "lsn": lsn, "tables": tables}


def in_mysql(position, source):
    file, offset, *_ = source.rows("SHOW BINARY LOGS")[-1]
    ((logs,),) = source.rows("SELECT @@log_bin_basename")
    with Path(logs).with_name(file).open("rb") as log:
        # After the magic number, the first event says when the file was begun, and by which server.
        begun, server = struct.unpack("<4xIxI", log.read(13))
    return position | {"file": file, "offset": offset, "origin": f"{server}@{begun}"}


def move(target, moved):
    """Puts `moved(position)` in the place of the position in each of the target's reports."""
    for number, text in target.rows("SELECT number, report FROM _beam_xform_runs"):
        report = json.loads(text)
        report["changes"]["position"] = moved(report["changes"]["position"])
        literal = json.dumps(report).replace("'", "''")
        target.execute(f"UPDATE _beam_xform_runs SET report = '{literal}' WHERE number = {number}")
