"""The Arrow type of each PostgreSQL type, and the other way round."""

from dataclasses import replace

import pyarrow as pa

from beam_xform.connectors.sql.definition import OR_TEXT, Column, decimal_column
from beam_xform.model import types

_NATIVE = b"beam_xform.postgresql"
"""The metadata key for a field's PostgreSQL type. A directive that changes values removes it."""
_TYPES = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "bytea": pa.binary(),
    "uuid": types.UUID,
    "json": types.JSON,
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "text": pa.string(),
}
_NAMES = {kind: name for name, kind in _TYPES.items()}
_PORTABLE = {  # Every server has these, and reads back the text that another has written.
    *_TYPES,
    *("numeric", "jsonb", "xml", "interval", "timetz", "varbit", "tsvector", "tsquery"),
    *("inet", "cidr", "macaddr", "macaddr8"),
    *("point", "line", "lseg", "box", "path", "polygon", "circle"),
    *(f"{of}range" for of in ("int4", "int8", "num", "ts", "tstz", "date")),
}
_HEADER_BYTES = 4
"""What PostgreSQL adds to the modifier of a type of varying length."""
_CAST = "{}::text"
# The log has each type's output format, which concat gives too. A cast to text can differ.
_OUTPUT_FORMAT = "CASE WHEN num_nonnulls({}) = 1 THEN concat({}) END"


def column(name: str, nullable: bool, base: str | None, modifier: int, is_array: bool) -> Column:
    """`base` names a built-in type, or that of an array's items. Any other is read as text."""
    if base == "numeric":
        found = decimal_column(name, nullable, *_precision_and_scale(modifier))
    else:
        kind = types.JSON if base == "jsonb" else _TYPES.get(base or "", pa.string())
        alternatives = OR_TEXT if base == "time" else ()  # It can be 24:00:00.
        found = Column(
            pa.field(name, kind, nullable),
            alternatives,
            is_padded=base == "bpchar",
            is_formatted=kind == pa.string()
            and base not in ("text", "varchar", "bpchar", "citext"),
        )
    native = "varbit" if base == "bit" else base if base in _PORTABLE else "text"
    if not is_array:
        expression = _CAST if base in (*_TYPES, "numeric", "jsonb", "varchar") else _OUTPUT_FORMAT
        length = (
            modifier - _HEADER_BYTES if base in ("varchar", "bpchar") and modifier >= 0 else None
        )
        field = _with_native_type(found.field, native)
        return replace(
            found, field=field, expression=expression, length=length, ignores_case=base == "citext"
        )
    item = _with_native_type(pa.field("item", found.field.type), native)
    kind = pa.string() if base == "box" else pa.list_(item)  # Its separator is a semicolon.
    field = _with_native_type(pa.field(name, kind, nullable), f"{native}[]")
    return replace(found, field=field, alternatives=OR_TEXT, expression=_CAST)


def stored(field: pa.Field) -> Column:
    """How a target's column is read back."""
    expression = _OUTPUT_FORMAT if field.type == pa.string() else _CAST
    return Column(field, expression=expression)


def stored_type(kind: pa.DataType) -> pa.DataType:
    """The nearest type that PostgreSQL has."""
    kind = types.plain(kind)
    if kind in _NAMES or (pa.types.is_decimal(kind) and kind.scale >= 0):
        return kind
    if pa.types.is_integer(kind):
        wider = {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}
        return wider[kind.bit_width]
    if pa.types.is_floating(kind):
        return pa.float32()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_time(kind):
        return pa.time64("us")
    if types.is_bytes(kind):
        return pa.binary()
    if types.is_list(kind) and not pa.types.is_nested(kind.value_type):
        return pa.list_(kind.value_field.with_type(stored_type(kind.value_type)))
    return types.JSON if pa.types.is_nested(kind) else pa.string()


def sql_type(field: pa.Field) -> str:
    """For a field of a stored type. Text has no limit, so any transformed value fits."""
    kind = field.type
    if types.is_list(kind):
        return f"{sql_type(kind.value_field)}[]"
    if pa.types.is_decimal(kind):
        return f"numeric({kind.precision},{kind.scale})"
    # A Parquet file can carry any metadata, so only known words get into a statement.
    native = (field.metadata or {}).get(_NATIVE, b"").decode(errors="replace")
    if kind in (pa.string(), types.JSON) and native.removesuffix("[]") in _PORTABLE:
        return str(native)
    return _NAMES[kind]


def _precision_and_scale(modifier: int) -> tuple[int | None, int]:
    """A numeric's modifier has the precision in its high half, and a signed scale of 11 bits."""
    if modifier < 0:
        return None, 0
    precision, scale = divmod(modifier - _HEADER_BYTES, 2**16)
    return precision, scale - 2048 if scale >= 1024 else scale


def _with_native_type(field: pa.Field, native: str) -> pa.Field:
    return field if native == "text" else field.with_metadata({_NATIVE: native})
