"""The SQL condition that finds rows by the values of their columns."""

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.connectors.sql.database import Database
from beam_xform.connectors.sql.definition import Column, Definition
from beam_xform.model import arrays, types

_INTEGER = r"0|-?[1-9][0-9]*"
_DECIMAL = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?"
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def among(database: Database, definition: Definition, values: pa.Table) -> str:
    """`values` has a column of text for each column to compare."""
    literals = [
        _literals(database, definition.column(name), values[name].combine_chunks())
        for name in values.schema.names
    ]
    rows = pc.binary_join_element_wise(*literals, ", ").drop_null().to_pylist()
    if not rows:
        return "1 = 0"
    columns = list(map(database.identifier, values.schema.names))
    if len(columns) == 1:
        return f"{columns[0]} IN ({', '.join(rows)})"
    listed = database.row_list(f"({'), ('.join(rows)})", definition.relation, columns)
    return f"({', '.join(columns)}) IN ({listed})"


def _literals(database: Database, column: Column, text: pa.StringArray) -> pa.StringArray:
    """NULL for text that no value of the column has, as when a key joins text to a number."""
    kind = column.field.type
    if pa.types.is_integer(kind):
        return _matching(text, _INTEGER)
    if pa.types.is_decimal(kind):
        return _matching(text, _DECIMAL)
    if kind == pa.binary():
        return database.bytes_literals(_base64_to_hex(text))
    return database.text_literals(_matching(text, _UUID) if kind == types.UUID else text)


def _matching(text: pa.StringArray, pattern: str) -> pa.StringArray:
    return pc.if_else(pc.match_substring_regex(text, f"^({pattern})$"), text, None)


def _base64_to_hex(text: pa.StringArray) -> pa.StringArray:
    import polars as pl

    digits = pl.Series(text).str.decode("base64", strict=False).bin.encode("hex")
    return arrays.as_type(digits.to_arrow(), pa.string())
