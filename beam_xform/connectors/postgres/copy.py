"""Rows in the text format of COPY, made a column at a time."""

import struct
from io import BytesIO

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.connectors.postgres.columns import stored_type
from beam_xform.connectors.sql.database import Session
from beam_xform.connectors.sql.encoding import sql_text, to_hex
from beam_xform.errors import RunError
from beam_xform.model import arrays, names, types
from beam_xform.model.text import as_json, as_text

_BLOCK = 1 << 20
_ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}  # The backslash must come first.


def storable(values: pa.Array) -> pa.Array:
    kind = stored_type(values.type)
    if values.type == kind:
        return values
    values = arrays.plain(values)
    if types.is_list(kind):
        return arrays.with_items(values, storable(arrays.items(values)), kind.value_field)
    if kind == types.JSON:
        return as_json(values).cast(kind)
    if kind == pa.string():
        return as_text(values)
    return values.cast(options=pc.CastOptions(kind, allow_time_truncate=True))


def lines(batch: pa.RecordBatch, last: str) -> pa.Buffer:
    """The batch, already made `storable`, as COPY lines that each end with the cell `last`."""
    cells = [_escaped(_text(batch[name]), name) for name in batch.schema.names]
    return arrays.content(
        pc.binary_join_element_wise(
            *cells, f"{last}\n", "\t", null_handling="replace", null_replacement=r"\N"
        )
    )


def send(session: Session, statement: str, content: pa.Buffer) -> None:
    session.connection.cursor().copy_expert(statement, pa.BufferReader(content), _BLOCK)


def _text(values: pa.Array) -> pa.StringArray:
    if values.type == pa.binary():
        return arrays.concat(r"\x", to_hex(values))
    if not types.is_list(values.type):
        return sql_text(values)
    items = pc.replace_substring_regex(_text(arrays.items(values)), r'["\\]', r"\\\0")
    quoted = arrays.concat('"', items, '"').fill_null("NULL")
    return arrays.concat("{", pc.binary_join(arrays.with_items(values, quoted), ","), "}")


def _escaped(text: pa.StringArray, column: str) -> pa.StringArray:
    for character in arrays.occurring(text, "\0" + "".join(_ESCAPES)):
        if character in _ESCAPES:
            text = pc.replace_substring(text, character, _ESCAPES[character])
        elif pc.match_substring(text, character).true_count:
            raise RunError(
                f"{names.quote(column)} has a NUL character in some row, which PostgreSQL cannot "
                "hold in text. Mend the row, or drop the column."
            )
    return text


_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"


def store(session: Session, relation: str, number: int, blob: pa.Buffer) -> None:
    """Adds a row to a table of a bigint and a bytea."""
    # The number of cells, and then each one's size and content.
    row_start = struct.pack(">hiqi", 2, 8, number, len(blob))
    content = pa.py_buffer(b"".join([_HEADER, row_start, blob, _TRAILER]))
    send(session, f"COPY {relation} FROM STDIN (FORMAT binary)", content)


def fetch(session: Session, select: str) -> bytes:
    """The bytes of a query's single cell, or no bytes if it gives no row."""
    received = BytesIO()
    session.connection.cursor().copy_expert(f"COPY ({select}) TO STDOUT (FORMAT binary)", received)
    return received.getvalue()[len(_HEADER) + struct.calcsize(">hi") : -len(_TRAILER)]
