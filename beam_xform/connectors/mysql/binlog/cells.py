"""Converts cells from the binlog to the bytes that a query gives, so that both decode alike."""

import struct
from collections.abc import Callable
from functools import partial

from beam_xform.connectors.mysql.binlog import formatting
from beam_xform.connectors.mysql.binlog.binary_json import json_text
from beam_xform.connectors.mysql.binlog.table_map import INTEGER_BYTES, STRINGS, LoggedColumn, Type
from beam_xform.connectors.mysql.columns import column
from beam_xform.connectors.sql.definition import Column

Convert = Callable[[bytes], bytes]
MARIADB_TYPES: dict[str, Callable[[bytes], str]] = {
    "uuid": bytes.hex,
    "inet4": formatting.address,
    "inet6": formatting.address,
}
"""The types that only MariaDB has. Its binlog lists them as BINARY."""


def cell_size(logged: LoggedColumn) -> tuple[int, bool]:
    """A cell's size in bytes, and whether those bytes are a length prefix and not the value."""
    kind, size = logged.type, logged.size
    match kind:
        case Type.CHAR | Type.VARCHAR:
            return 1 if size < 256 else 2, True
        case Type.TEXT | Type.JSON | Type.GEOMETRY:
            return size, True
        case Type.DECIMAL:
            return formatting.decimal_bytes(size, logged.scale), False
        case Type.BIT:
            return (size + 7) // 8, False
        case Type.TIME | Type.TIMESTAMP | Type.DATETIME:
            whole = {Type.TIME: 3, Type.TIMESTAMP: 4, Type.DATETIME: 5}[kind]
            return whole + (size + 1) // 2, False
    return {**INTEGER_BYTES, Type.DATE: 3, Type.YEAR: 1}.get(kind, size), False


def as_catalogue_column(logged: LoggedColumn, declared: str, recode: Convert | None) -> Column:
    """The column as the catalogue would have described it when the event was logged."""
    kind = logged.type.name.lower()
    if logged.type in STRINGS and not recode:
        kind = declared if declared in MARIADB_TYPES and logged.type == Type.CHAR else "binary"
    sign = "unsigned" * logged.is_unsigned
    return column(logged.name, kind, sign, True, logged.size, logged.scale)


def converter(logged: LoggedColumn, declared: str, recode: Convert | None) -> Convert:
    """`declared` is the type in the catalogue. `recode` gives UTF-8, and is None for bytes."""
    kind, size = logged.type, logged.size
    if kind in INTEGER_BYTES:
        signed = not logged.is_unsigned
        return lambda raw: b"%d" % int.from_bytes(raw, "little", signed=signed)
    if kind == Type.CHAR and not recode:  # The log leaves out the padding.
        if own := MARIADB_TYPES.get(declared):
            return lambda raw: own(raw.ljust(size, b"\0")).encode()
        return lambda raw: raw.ljust(size, b"\0")
    if kind in (*STRINGS, Type.GEOMETRY):
        return recode or bytes
    if kind in (Type.ENUM, Type.SET):
        return _label_converter(kind, list(map(recode or bytes, logged.labels)))
    formatters: dict[Type, Callable[[bytes], str]] = {
        Type.FLOAT: lambda raw: repr(struct.unpack("<f", raw)[0]),
        Type.DOUBLE: lambda raw: repr(struct.unpack("<d", raw)[0]),
        Type.DECIMAL: partial(formatting.decimal, precision=size, scale=logged.scale),
        Type.BIT: lambda raw: str(int.from_bytes(raw)),
        Type.YEAR: lambda raw: str(raw[0] and 1900 + raw[0]),
        Type.DATE: formatting.date,
        Type.TIME: lambda raw: formatting.clock(formatting.packed_time(raw, 3), size),
        Type.DATETIME: lambda raw: formatting.datetime(formatting.packed_time(raw, 5), size),
        Type.TIMESTAMP: partial(formatting.timestamp, digits=size),
        Type.JSON: json_text,
    }
    convert = formatters[kind]
    return lambda raw: convert(raw).encode()


def _label_converter(kind: Type, labels: list[bytes]) -> Convert:
    def members(raw: bytes) -> bytes:
        bits = int.from_bytes(raw, "little")
        return b",".join(label for at, label in enumerate(labels) if bits & (1 << at))

    choices = [b"", *labels]
    return members if kind == Type.SET else lambda raw: choices[int.from_bytes(raw, "little")]
