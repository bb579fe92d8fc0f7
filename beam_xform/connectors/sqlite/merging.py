"""Applies changes to a SQLite table by its primary key."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.connectors.base import OutputTable
from beam_xform.connectors.changes.net import Net
from beam_xform.connectors.changes.stops import missing_value, shared_key
from beam_xform.connectors.sql.database import Session
from beam_xform.connectors.sql.target import (
    column_list,
    identifier,
    on_conflict,
)
from beam_xform.connectors.sqlite import columns
from beam_xform.connectors.sqlite.database import Sqlite


def merge(session: Session, table: OutputTable, net: Net) -> None:
    name, every = identifier(table.name), table.schema.names
    has_key = " AND ".join(f"{identifier(column)} = ?" for column in table.keys.primary)
    if net.truncates is not None:
        session.rows(f"DELETE FROM {name}")
    taken = _count(session, table, net.new_keys)
    if taken and taken > _count(session, table, net.repeats):
        raise shared_key(table)
    cells = dict(zip(every, _parameters(net.rows), strict=True))
    origins = list(_rows(net.origins)) if net.missing else []
    for column, flags in net.missing.items():
        lookup = f"SELECT {Sqlite.identifier(column)} FROM {name} WHERE {has_key}"
        for at in pc.indices_nonzero(flags).to_pylist():
            if not (found := session.rows(lookup, *origins[at])):
                raise missing_value(table.name)
            cells[column][at] = found[0][0]
    session.connection.executemany(f"DELETE FROM {name} WHERE {has_key}", _rows(net.removed))
    session.connection.executemany(
        f"INSERT INTO {name} {column_list(every)} VALUES ({', '.join('?' * len(every))})"
        f" {on_conflict(table)}",
        zip(*cells.values(), strict=True),
    )


def _count(session: Session, table: OutputTable, wanted: pa.RecordBatch) -> int:
    """How many of those rows, or keys, the table has."""
    is_equal = " AND ".join(f"{identifier(column)} IS ?" for column in wanted.schema.names)
    query = f"SELECT 1 FROM {identifier(table.name)} WHERE {is_equal}"
    return sum(bool(session.connection.execute(query, row).fetchall()) for row in _rows(wanted))


def _parameters(batch: pa.RecordBatch) -> list[list[object]]:
    return [columns.parameters(columns.storable(values)) for values in batch.columns]


def _rows(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    return zip(*_parameters(batch), strict=True)
