"""The MySQL type in which each Arrow type is stored."""

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.connectors.base import OutputTable
from beam_xform.connectors.sql.encoding import sql_text
from beam_xform.model import arrays, types

_MOST_DIGITS, _MOST_DECIMALS = 65, 30
_KEY_BYTES = 3072
"""The most that InnoDB lets the columns of one index hold together."""
_FIXED_BYTES = 32
"""No number, date or time takes more in an index."""
_NAMES = {
    pa.int16(): "smallint",
    pa.int32(): "int",
    pa.int64(): "bigint",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.date32(): "date",
    pa.time64("us"): "time(6)",
    pa.timestamp("us"): "datetime(6)",
    pa.binary(): "longblob",
    pa.string(): "longtext",
}
_IN_KEYS = {"longtext": ("varchar", 4), "longblob": ("varbinary", 1)}
"""For the types that no key can have: the one that it can, and the bytes of one character."""


def stored_type(kind: pa.DataType) -> pa.DataType:
    """The type that values are read back in.

    TIMESTAMP ends in 2038, so a timestamp with a zone is a DATETIME in UTC. JSON is text, because
    MySQL's own type rounds long numbers.
    """
    kind = types.plain(kind)
    if kind in _NAMES:
        return kind
    if pa.types.is_decimal(kind):
        fits = kind.precision <= _MOST_DIGITS and 0 <= kind.scale <= _MOST_DECIMALS
        return kind if fits and kind.scale <= kind.precision else pa.string()
    if pa.types.is_integer(kind) or kind == pa.bool_():
        wider = {16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}
        return wider.get(kind.bit_width, pa.int16())
    if pa.types.is_floating(kind):
        return pa.float32()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us")
    if pa.types.is_time(kind):
        return pa.time64("us")
    return pa.binary() if types.is_bytes(kind) else pa.string()


def storable(values: pa.Array) -> pa.Array:
    values, kind = arrays.plain(values), stored_type(values.type)
    if kind == pa.string():
        return sql_text(values)
    values = values.cast(options=pc.CastOptions(kind, allow_time_truncate=True))
    # MySQL does not keep the sign of a zero.
    return pc.add(values, pa.scalar(0, kind)) if pa.types.is_floating(kind) else values


def loss(kind: pa.DataType) -> str | None:
    kind = types.plain(kind)
    if pa.types.is_nested(kind):
        return "is written as JSON text"
    if stored_type(kind) == pa.string():
        is_text = kind in (pa.string(), pa.null(), types.JSON, types.UUID)
        return None if is_text else "is written as text"
    return "is cut to microseconds" if getattr(kind, "unit", None) == "ns" else None


def sql_type(kind: pa.DataType) -> str:
    """Spelt as the catalogue does. Text has no limit, so any transformed value fits."""
    if own := {pa.bool_(): "tinyint(1)", types.UUID: "char(36)"}.get(kind):
        return own
    kind = stored_type(kind)
    return _NAMES.get(kind) or f"decimal({kind.precision},{kind.scale})"


def column_types(table: OutputTable) -> dict[str, str]:
    """The text and bytes in a key share the room that its index has.

    An index on a prefix would take two values that differ only further on for the same.
    """
    declared = {field.name: sql_type(field.type) for field in table.schema}
    room: dict[str, int] = {}
    for key in [table.keys.primary, *table.keys.unique]:
        unbounded = [name for name in key if declared[name] in _IN_KEYS]
        taken = sum(
            36 * 4 if declared[name] == "char(36)" else _FIXED_BYTES
            for name in key
            if name not in unbounded
        )
        for name in unbounded:
            room[name] = min(room.get(name, _KEY_BYTES), (_KEY_BYTES - taken) // len(unbounded))
    for name, size in room.items():
        bounded, width = _IN_KEYS[declared[name]]
        declared[name] = f"{bounded}({size // width})"
    return declared
