"""Maps SQLite's declared types to Arrow types, and Arrow values to its storage classes."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.connectors.sql.definition import OR_TEXT, Column, decimal_column
from beam_xform.connectors.sql.encoding import sql_text
from beam_xform.model import arrays, types

_REAL_DIGITS = 15
_INTEGER_DIGITS = 18
_LOCAL, _ZONED = pa.timestamp("us"), pa.timestamp("us", "UTC")
_DECLARED = {  # The first that matches wins. SQLite lets any column hold any value.
    "JSON": (types.JSON, *OR_TEXT, pa.binary()),
    "UUID": (types.UUID, *OR_TEXT, pa.binary()),
    "INT(?!ERVAL)(?<!POINT)": (pa.int64(), *OR_TEXT),
    "CHAR|CLOB|TEXT": (pa.string(),),
    "BLOB|BINARY": (pa.binary(),),
    "REAL|FLOA|DOUB": (pa.float64(), *OR_TEXT),
    "BOOL": (pa.bool_(), pa.int64(), *OR_TEXT),
    "TIMESTAMPTZ|TIMESTAMP WITH TIME": (_ZONED, _LOCAL, *OR_TEXT),
    "DATETIME|TIMESTAMP": (_LOCAL, _ZONED, *OR_TEXT),
    "DATE": (pa.date32(), _LOCAL, _ZONED, *OR_TEXT),
    "TIME": (pa.time64("us"), *OR_TEXT),
    "": (pa.string(), pa.binary()),
}


def column(name: str, declared: str, nullable: bool) -> Column:
    if number := re.match(r"(?:NUMERIC|DECIMAL|NUMBER)\b *(?:\( *(\d+) *(?:, *(\d+))?)?", declared):
        return decimal_column(name, nullable, int(number[1] or 0), int(number[2] or 0))
    kind, *alternatives = next(
        kinds for word, kinds in _DECLARED.items() if re.search(word, declared)
    )
    is_padded = bool(re.match(r"N?CHAR(ACTER)? *\(", declared))
    limit = re.search(r"CHAR[A-Z2 ]*\( *(\d+)", declared)
    length = int(limit[1]) if limit else None
    field = pa.field(name, kind, nullable)
    return Column(field, tuple(alternatives), is_padded=is_padded, length=length)


def declared_type(kind: pa.DataType) -> str:
    """TEXT in a type's name stops SQLite from turning text that looks like a number into one."""
    kind = types.plain(kind)
    if pa.types.is_decimal(kind) and not is_wide_number(kind):
        return f"DECIMAL({kind.precision},{kind.scale})"
    if pa.types.is_integer(kind) and not is_wide_number(kind):
        return "INTEGER"
    if pa.types.is_timestamp(kind):
        return "TIMESTAMPTZ" if kind.tz else "DATETIME"
    families = [
        (pa.types.is_boolean(kind), "BOOLEAN"),
        (pa.types.is_floating(kind), "REAL"),
        (pa.types.is_date(kind), "DATE"),
        (pa.types.is_time(kind), "TIME"),
        (types.is_bytes(kind), "BLOB"),
        (kind == types.UUID, "UUID TEXT"),
        (kind == types.JSON or pa.types.is_nested(kind), "JSON TEXT"),
    ]
    return next((name for is_member, name in families if is_member), "TEXT")


def is_wide_number(kind: pa.DataType) -> bool:
    """Whether SQLite's numbers would round it."""
    if pa.types.is_decimal(kind):
        return bool(
            kind.scale < 0 or kind.precision > (_REAL_DIGITS if kind.scale else _INTEGER_DIGITS)
        )
    return bool(kind == pa.uint64())


def storable(values: pa.Array) -> pa.Array:
    values = arrays.plain(values)
    match declared_type(values.type).partition("(")[0]:
        case "DECIMAL" if values.type.scale:
            # Casting by way of text gives the nearest float, which a direct cast may not.
            return values.cast(pa.string()).cast(pa.float64())
        case "INTEGER" | "BOOLEAN" | "DECIMAL":
            return values.cast(pa.int64())
        case "REAL":
            return pc.add(values.cast(pa.float64()), 0.0)  # SQLite has no negative zero.
        case "BLOB":
            return values.cast(pa.binary())
        case "TIMESTAMPTZ" | "DATETIME" | "TIME":
            text = pc.replace_substring(sql_text(values), "T", " ")
            return pc.replace_substring_regex(text, r"\.0+(Z?)$", r"\1")
    return sql_text(values)


def parameters(values: pa.Array) -> list[object]:
    cells: list[object] = values.to_pylist()
    if pa.types.is_floating(values.type) and pc.is_nan(values).true_count:
        return ["NaN" if cell != cell else cell for cell in cells]  # SQLite would store NULL.
    return cells
