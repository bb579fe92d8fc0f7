"""Parses the TABLE_MAP event, which describes a table ahead of each statement's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from beam_xform.connectors.mysql.binlog.protocol import EventReader


class Type(IntEnum):
    """The type codes that can be read. Others exist, such as those of dates before MySQL 5.6."""

    TINYINT = 1
    SMALLINT = 2
    INT = 3
    FLOAT = 4
    DOUBLE = 5
    BIGINT = 8
    MEDIUMINT = 9
    DATE = 10
    YEAR = 13
    VARCHAR = 15
    BIT = 16
    TIMESTAMP = 17
    DATETIME = 18
    TIME = 19
    JSON = 245
    DECIMAL = 246
    ENUM = 247
    SET = 248
    TEXT = 252
    CHAR = 254
    GEOMETRY = 255


INTEGER_BYTES = {Type.TINYINT: 1, Type.SMALLINT: 2, Type.MEDIUMINT: 3, Type.INT: 4, Type.BIGINT: 8}
STRINGS = (Type.CHAR, Type.VARCHAR, Type.TEXT)
_NUMBERS = (*INTEGER_BYTES, Type.FLOAT, Type.DOUBLE, Type.DECIMAL, Type.YEAR)
_SIGNS, _USUAL_CHARSET, _CHARSETS, _NAMES, _SET_LABELS, _ENUM_LABELS = range(1, 7)
_USUAL_LABEL_CHARSET, _LABEL_CHARSETS = 10, 11


class Unreadable(Exception):
    """Its message completes the sentence "the binary log has …"."""


@dataclass
class LoggedColumn:
    type: Type
    size: int = 0
    """Depending on the type: its digits, its bits, its most bytes, or its length prefix's bytes."""
    scale: int = 0
    name: str = ""
    is_unsigned: bool = False
    collation: int | None = None
    labels: Sequence[bytes] = ()


def logged_columns(body: EventReader, is_mariadb: bool) -> list[LoggedColumn]:
    """Reads the rest of the event, after the table's name."""
    codes, sizes = body.counted(), EventReader(body.counted())
    if not set(Type).issuperset(codes):
        raise Unreadable("a column of a type that cannot be read from it")
    columns = [_sized(Type(code), sizes) for code in codes]
    body.read((len(columns) + 7) // 8)
    extra = {rest.number(1): EventReader(rest.counted()) for rest in body.to_the_end()}
    if _NAMES not in extra:
        raise Unreadable("no column names, as binlog_row_metadata was not FULL")

    def of(*kinds: Type) -> list[LoggedColumn]:
        return [column for column in columns if column.type in kinds]

    for column in columns:
        column.name = extra[_NAMES].counted().decode()
    signs = extra.get(_SIGNS, EventReader()).read()
    for at, column in enumerate(of(*_NUMBERS)):
        column.is_unsigned = bool(signs[at // 8] & (0x80 >> (at % 8)))
    for kind, field in [(Type.SET, _SET_LABELS), (Type.ENUM, _ENUM_LABELS)]:
        for column in of(kind):
            column.labels = [extra[field].counted() for _ in range(extra[field].packed())]
    for group, usual, each in [
        (of(*STRINGS, *[Type.GEOMETRY] * is_mariadb), _USUAL_CHARSET, _CHARSETS),
        (of(Type.ENUM, Type.SET), _USUAL_LABEL_CHARSET, _LABEL_CHARSETS),
    ]:
        collations = _collations(len(group), extra.get(usual), extra.get(each))
        for column, collation in zip(group, collations, strict=True):
            column.collation = collation
    return columns


def _sized(kind: Type, sizes: EventReader) -> LoggedColumn:
    if kind in (*INTEGER_BYTES, Type.DATE, Type.YEAR):
        return LoggedColumn(kind)
    first = sizes.number(1)
    match kind:
        case Type.VARCHAR:
            return LoggedColumn(kind, first + 256 * sizes.number(1))
        case Type.BIT:
            return LoggedColumn(kind, first + 8 * sizes.number(1))
        case Type.DECIMAL:
            return LoggedColumn(kind, first, sizes.number(1))
        case Type.CHAR:
            # The first byte is the real type: CHAR, ENUM or SET. Its bits 0x30 are borrowed for the
            # two highest bits of the length, inverted.
            return LoggedColumn(Type(first | 0x30), ((~first & 0x30) << 4) + sizes.number(1))
    return LoggedColumn(kind, first)


def _collations(count: int, usual: EventReader | None, each: EventReader | None) -> Iterator[int]:
    if each:
        yield from (rest.packed() for rest in each.to_the_end())
    elif usual:
        default = usual.packed()
        exceptions = {rest.packed(): rest.packed() for rest in usual.to_the_end()}
        yield from (exceptions.get(at, default) for at in range(count))
