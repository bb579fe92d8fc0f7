"""Parses a database's text format into Arrow, a column at a time.

Snapshots and change logs both give their values as text, and both are parsed here. That is why a
value gets the same pseudonym from either.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.connectors.sql.definition import Column
from beam_xform.model import arrays, parsing, types
from beam_xform.model.parsing import BadValue
from beam_xform.model.types import INFINITE_DAYS, INFINITE_TICKS

_BEYOND_ARROW = r"^-?infinity$|^\d{5,}-\d\d-\d\d| BC$"
_DATE_OR_TIMESTAMP = re.compile(r"(\d+)(-\d\d-\d\d(?: [\d:.]+)?)(?:\+00)?( BC)?")
_ARRAY_ITEM = r'(?s)"(?:[^"\\]|\\.)*"|[^,{}]+'


def decode(cells: pa.Array, column: Column) -> pa.Array:
    """`cells` are text, or bytes that are text unless the column is binary. Raises BadValue."""
    kind = column.field.type
    if kind == cells.type == pa.binary():
        return cells
    try:
        text = cells.view(pa.binary()).cast(pa.string())  # A driver's text is not checked yet.
    except pa.ArrowInvalid:
        reason = "; ".join(filter(None, ["the value is not UTF-8 text", column.why_not_utf8]))
        raise BadValue(reason, column.name) from None
    if column.null_values:
        nulls = _without_zero_time(pa.array(column.null_values))
        text = pc.if_else(pc.is_in(_without_zero_time(text), nulls), None, text)
    try:
        return _typed(text, column.field, column)
    except (ValueError, OverflowError):
        reason = f"the value cannot be read as {types.type_name(kind)}"
        if column.null_values is not None:
            example = "838:59:59" if pa.types.is_time(kind) else "0000-00-00"
            reason += f'; "nullValues": ["{example}"] under "source" reads such a value as NULL'
        if pa.string() in column.alternatives:
            reason += '; "type": "string" under "columns" keeps it as it is'
        raise BadValue(reason, column.name) from None


def _without_zero_time(text: pa.StringArray) -> pa.StringArray:
    """Lets 0000-00-00 match 0000-00-00 00:00:00.000, so one spelling serves every column."""
    return pc.replace_substring_regex(text, r"( 00:00:00)?(\.0+)?$", "")


def _typed(text: pa.StringArray, field: pa.Field, column: Column) -> pa.Array:
    kind = field.type
    if kind == pa.string():
        text = pc.ascii_rtrim(text, " ") if column.is_padded else text
        return _without_trailing_zeros(text) if column.drops_zeros else text
    if kind == types.JSON:
        # Only SQLite can store invalid JSON, and only its JSON columns have alternatives.
        return parsing.parse(text, field) if column.alternatives else text.cast(kind)
    if types.is_list(kind):
        return _lists(text, kind.value_field, column)
    if kind == pa.binary():
        return _from_hex(pc.utf8_slice_codeunits(text, len(r"\x")))
    if kind == types.UUID:
        return _from_hex(pc.replace_substring(text, "-", "")).cast(kind.storage_type).cast(kind)
    if kind == pa.bool_():
        return arrays.per_distinct(text, _booleans)
    if pa.types.is_time(kind):
        return arrays.concat("1970-01-01 ", text).cast(pa.timestamp("us")).cast(kind)
    if pa.types.is_temporal(kind):
        return _dates_or_timestamps(text, pa.timestamp("us") if column.implies_utc else kind).cast(
            kind
        )
    if pa.types.is_integer(kind) and arrays.occurring(text, "xX"):
        raise ValueError("Arrow would read this as hexadecimal")
    return parsing.as_decimals(text, kind) if pa.types.is_decimal(kind) else text.cast(kind)


def _without_trailing_zeros(text: pa.StringArray) -> pa.StringArray:
    trimmed = pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
    return pc.if_else(pc.match_substring_regex(text, r"^-?\d+\.\d+$"), trimmed, text)


def _booleans(text: pa.StringArray) -> pa.BooleanArray:
    spelt_out = {"t": "true", "f": "false"}
    return arrays.spell_each(text, lambda word: spelt_out.get(word, word)).cast(pa.bool_())


def _from_hex(text: pa.StringArray) -> pa.BinaryArray:
    import polars as pl

    decoded = pl.Series(text).str.decode("hex", strict=False)
    if decoded.null_count() > text.null_count:
        raise ValueError("not hexadecimal")
    return decoded.to_arrow().cast(pa.binary())


def _dates_or_timestamps(text: pa.StringArray, kind: pa.DataType) -> pa.Array:
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        rare = pc.match_substring_regex(text, _BEYOND_ARROW).fill_null(False)
    usual = pc.if_else(rare, None, text).cast(kind)
    ticks = arrays.per_distinct(
        text.filter(rare), lambda each: pa.array([_ticks(v, kind) for v in each.to_pylist()], kind)
    )
    return pc.replace_with_mask(usual, rare, ticks)


def _ticks(text: str, kind: pa.DataType) -> int:
    """Parses what Arrow cannot: infinity, and years before 1 or after 9999."""
    unit, infinite = ("D", INFINITE_DAYS) if kind == pa.date32() else ("us", INFINITE_TICKS)
    if text.endswith("infinity"):
        return -infinite if text.startswith("-") else infinite
    if not (moment := _DATE_OR_TIMESTAMP.fullmatch(text)):
        raise ValueError("not a moment")
    year = 1 - int(moment[1]) if moment[3] else int(moment[1])
    if unit == "us" and year > 294_246:
        raise OverflowError("NumPy would wrap around")
    return int(np.array(f"{year:04}{moment[2]}", f"datetime64[{unit}]").astype(np.int64))


def _lists(text: pa.StringArray, item: pa.Field, column: Column) -> pa.ListArray:
    """Parses PostgreSQL's arrays, such as {1,NULL} and {a,"b c"}."""
    import polars as pl

    if pc.match_substring_regex(text, r"^(\{\{|\[)").true_count:
        raise ValueError("several dimensions, or one that does not start at 1")
    lists = pl.Series(text).str.extract_all(_ARRAY_ITEM).to_arrow()
    items = lists.flatten().cast(pa.string())
    bare = pc.replace_substring_regex(items, r'(?s)\\(.)|"', r"\1")
    values = _typed(pc.if_else(pc.equal(items, "NULL"), None, bare), item, column)
    return arrays.with_items(lists, values, item)
