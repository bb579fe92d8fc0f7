"""The Arrow type of each MySQL type."""

from dataclasses import replace

import pyarrow as pa

from beam_xform.connectors.sql.definition import OR_TEXT, Column, decimal_column
from beam_xform.model import types

_INTEGERS = {  # Signed and unsigned. Few readers know unsigned types, so these are wider instead.
    "tinyint": (pa.int16(), pa.int16()),
    "smallint": (pa.int16(), pa.int32()),
    "mediumint": (pa.int32(), pa.int32()),
    "int": (pa.int32(), pa.int64()),
    "bigint": (pa.int64(), pa.decimal128(20, 0)),
    "year": (pa.int16(), pa.int16()),
}
_TIMES = {  # A date can be 0000-00-00 or 2024-00-15, and a time 838:59:59.
    "date": pa.date32(),
    "datetime": pa.timestamp("us"),
    "timestamp": pa.timestamp("us", "UTC"),
    "time": pa.time64("us"),
}
_BINARY = (
    *("binary", "blob", "vector"),
    *("geometry", "point", "linestring", "polygon", "collection"),
)
EXACT_FLOAT = "{} + 0e0"
"""Adding 0e0 stops the server from rounding a FLOAT or a DOUBLE(m,d)."""
_FLOATS = {"float": pa.float32(), "double": pa.float64()}
_OTHERS = {"json": types.JSON, "uuid": types.UUID}


def column(
    name: str,
    kind: str,
    declared: str,
    nullable: bool,
    precision: int | None,
    scale: int | None,
    length: int | None = None,
    collation: str | None = None,
) -> Column:
    def typed(arrow: pa.DataType) -> Column:
        return Column(pa.field(name, arrow, nullable))

    if kind in _INTEGERS:
        return typed(_INTEGERS[kind]["unsigned" in declared])
    if kind == "decimal":
        return replace(decimal_column(name, nullable, precision, scale or 0), alternatives=())
    if kind in _TIMES:
        return replace(typed(_TIMES[kind]), alternatives=OR_TEXT, implies_utc=kind == "timestamp")
    if kind in _FLOATS:
        return replace(typed(_FLOATS[kind]), expression=EXACT_FLOAT)
    if kind == "bit":
        number = pa.int64() if (precision or 1) < 64 else pa.decimal128(20, 0)
        return replace(typed(pa.bool_() if precision == 1 else number), expression="{} + 0")
    if kind.endswith(_BINARY):
        return typed(pa.binary())
    return replace(
        typed(_OTHERS.get(kind, pa.string())),
        is_padded=kind == "char",
        is_formatted=kind not in _OTHERS and not kind.endswith(("char", "text")),
        length=length if kind in ("char", "varchar") else None,
        ignores_case=not {"ci", "ai"}.isdisjoint((collation or "").split("_")),
    )
