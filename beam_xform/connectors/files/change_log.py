"""A table as a change log: its snapshot, and after it every change, in numbered parts.

A table's "log" in the report counts its files, since a list of them would grow with every pass.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.connectors.base import OutputTable, Report, StagedTable
from beam_xform.connectors.changes.own_columns import SEQUENCE_NUM
from beam_xform.connectors.changes.stops import missing_value
from beam_xform.errors import RunError
from beam_xform.model import names
from beam_xform.model.change import Changes, Op
from beam_xform.model.chunk import Chunk

OWN_FIELDS = [pa.field("_op", pa.string(), False), pa.field(SEQUENCE_NUM, pa.int64(), False)]
_OPERATION_NAMES = pa.array([Op.DELETE.name if op is Op.BEFORE else op.name for op in Op])

Dialect = Mapping[str, str | None]
"""The format and the delimiter, which all parts of a log must share."""


def with_log_columns(table: OutputTable) -> OutputTable:
    """Adds the log's columns, and makes the rest nullable, as a delete may have only the key."""
    if not table.takes_changes:
        return table
    fields = [field.with_nullable(True) for field in table.schema]
    return replace(table, schema=pa.schema([*fields, *OWN_FIELDS]))


def rows(table: OutputTable, chunk: Chunk) -> pa.RecordBatch:
    """Adds each row's operation and sequence number. A snapshot's rows are inserts numbered 0."""
    if not isinstance(chunk, Changes):
        own = [pa.repeat(Op.INSERT.name, chunk.count), pa.repeat(0, chunk.count)]
    elif chunk.missing:
        raise missing_value(table.name)
    else:
        # An update that changes the key removes one row and adds another.
        has_moved = pa.array(np.roll(chunk.are(Op.BEFORE), 1))
        own = [
            pc.if_else(has_moved, Op.INSERT.name, _OPERATION_NAMES.take(chunk.operations)),
            chunk.numbers,
        ]
    return pa.record_batch([*chunk.batch.columns, *own], schema=with_log_columns(table).schema)


def new_entry(dialect: Dialect, parts: int) -> dict[str, Any]:
    return {**dialect, "snapshotParts": parts, "parts": 0, "rejectParts": 0}


def entry_in(report: Report | None, table: OutputTable) -> dict[str, Any]:
    return dict((report or {"tables": {}})["tables"].get(table.name, {}).get("log", {}))


def extended(entry: Mapping[str, Any], staged: StagedTable) -> dict[str, Any]:
    return {
        **entry,
        "parts": entry["parts"] + len(staged.parts),
        "rejectParts": entry["rejectParts"] + bool(staged.rejects),
    }


def mismatch(entry: Mapping[str, Any], dialect: Dialect) -> str | None:
    """Why parts in that dialect cannot be added to the log, if they cannot."""
    for key, value in dialect.items():
        if entry and entry[key] != value:
            return (
                f'The log has the "{key}" {names.quote(entry[key])}, and all its parts must. '
                'Set that in "target", or run with --replace to start from a fresh snapshot.'
            )
    return None


def check_is_snapshot(entry: Mapping[str, Any], table: OutputTable) -> None:
    if entry and entry["parts"] > entry["snapshotParts"]:
        raise RunError(
            f"The log of {table.name} has changes after its snapshot, so it cannot be "
            "compared with the source. Verify a change log right after its first run."
        )
