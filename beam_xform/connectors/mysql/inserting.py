"""Rows as INSERT statements, made a column at a time.

LOAD DATA LOCAL would be quicker, but it turns errors into warnings, and lets the server ask for
any of the client's files.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.connectors.mysql.schema import Schema
from beam_xform.connectors.mysql.storage import storable
from beam_xform.connectors.sql.encoding import sql_text, to_hex
from beam_xform.connectors.sql.target import column_list, identifier
from beam_xform.errors import RunError
from beam_xform.model import arrays, names

_STATEMENT_BYTES = 1 << 20
"""A longer statement is no quicker."""
_ESCAPES = {"\\": r"\\", "'": r"\'", "\0": r"\0"}  # The backslash must come first.
_BEYOND_MYSQL = r"infinity|BC|^\d{5}"


def insert(schema: Schema, table: str, batch: pa.RecordBatch) -> None:
    start = f"INSERT INTO {identifier(table)} {column_list(batch.schema.names)} VALUES ".encode()
    cells = [_literals(storable(batch[name]), name) for name in batch.schema.names]
    joined = pc.binary_join_element_wise(
        *cells, ",", null_handling="replace", null_replacement="NULL"
    )
    for rows in _portions(arrays.concat("(", joined, "),"), schema.largest_statement - len(start)):
        schema.write(start + arrays.content(rows).to_pybytes().removesuffix(b","))


def _portions(rows: pa.StringArray, room: int) -> Iterator[pa.StringArray]:
    offsets, start = arrays.offsets(rows), 0
    if (longest := int(np.diff(offsets).max(initial=0))) > room:
        raise RunError(
            f"A row takes {longest:,} bytes in a statement, which is more than the target accepts. "
            "Raise its max_allowed_packet."
        )
    while start < len(rows):
        limit = offsets[start] + min(room, _STATEMENT_BYTES)
        end = max(int(np.searchsorted(offsets, limit, "right")) - 1, start + 1)
        yield rows[start:end]
        start = end


def _literals(values: pa.Array, column: str) -> pa.StringArray:
    kind = values.type
    if kind == pa.binary():
        return arrays.concat("x'", to_hex(values), "'")
    if pa.types.is_floating(kind):
        if pc.is_finite(values).false_count:
            raise _unfit(column, "NaN or infinity")
        # The server reads a double, and the shortest spelling of a float is not the same double.
        values = values.cast(pa.float64())
    text = sql_text(values)
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return text
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        extremes = pa.array(list(pc.min_max(values).values()), kind)
        if pc.match_substring_regex(sql_text(extremes), _BEYOND_MYSQL).true_count:
            raise _unfit(column, "infinity, or a year before 1 or after 9999,")
    for character in arrays.occurring(text, "".join(_ESCAPES)):
        text = pc.replace_substring(text, character, _ESCAPES[character])
    return arrays.concat("'", text, "'")


def _unfit(column: str, what: str) -> RunError:
    return RunError(
        f"{names.quote(column)} has {what} in some row, which MySQL cannot hold. Mend the row, or "
        "use clamp, filter or drop on the column."
    )
