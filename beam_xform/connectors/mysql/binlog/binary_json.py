"""MySQL's binary JSON as the text that a query gives. In MariaDB, JSON is text already."""

import base64
import json
import struct
from decimal import Decimal

from beam_xform.connectors.mysql.binlog import formatting

_SMALL_OBJECT, _LARGE_OBJECT, _SMALL_ARRAY, _LARGE_ARRAY, _LITERAL = range(5)
_DOUBLE, _STRING = 11, 12
_INTEGERS = {5: "<h", 6: "<H", 7: "<i", 8: "<I", 9: "<q", 10: "<Q"}
_TIMESTAMP, _DATE, _TIME, _DATETIME, _DECIMAL = 7, 10, 11, 12, 246


def json_text(raw: bytes) -> str:
    return _value(raw, raw[0], 1) if raw else "null"


def _value(raw: bytes, kind: int, at: int) -> str:
    if kind < _LITERAL:
        return _container(raw, kind, at)
    if kind == _LITERAL:
        return ("null", "true", "false")[raw[at]]
    if kind in _INTEGERS:
        return str(struct.unpack_from(_INTEGERS[kind], raw, at)[0])
    if kind == _DOUBLE:
        return _double(struct.unpack_from("<d", raw, at)[0])
    return _quoted(_counted(raw, at)) if kind == _STRING else _other(raw[at], _counted(raw, at + 1))


def _container(raw: bytes, kind: int, start: int) -> str:
    """The layout is a count, a size, each key's offset, then each value's type and offset.

    A small value is stored in place of its offset.
    """

    def number(at: int, size: int) -> int:
        return int.from_bytes(raw[at : at + size], "little")

    def key(entry: int) -> str:
        at = start + number(entry, width)
        return _quoted(raw[at : at + number(entry + width, 2)])

    def item(entry: int) -> str:
        kind = raw[entry]
        is_inline = kind == _LITERAL or struct.calcsize(_INTEGERS.get(kind, "q")) <= width
        return _value(raw, kind, entry + 1 if is_inline else start + number(entry + 1, width))

    width = 2 if kind in (_SMALL_OBJECT, _SMALL_ARRAY) else 4
    count, is_object = number(start, width), kind in (_SMALL_OBJECT, _LARGE_OBJECT)
    keys = [start + 2 * width + n * (width + 2) for n in range(count * is_object)]
    first = start + 2 * width + len(keys) * (width + 2)
    items = [item(first + n * (width + 1)) for n in range(count)]
    if not is_object:
        return f"[{', '.join(items)}]"
    return "{" + ", ".join(f"{key(k)}: {v}" for k, v in zip(keys, items, strict=True)) + "}"


def _counted(raw: bytes, at: int) -> bytes:
    length = shift = 0
    while True:
        length |= (raw[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if raw[at - 1] < 0x80:
            return raw[at : at + length]


def _quoted(text: bytes) -> str:
    return json.dumps(text.decode(), ensure_ascii=False)


def _double(value: float) -> str:
    number = Decimal(repr(value)).normalize()
    point = number.adjusted() + 1
    if point < -14 or (point > 15 and len(number.as_tuple().digits) <= point):
        return f"{number:e}".replace("+", "")
    return f"{number:f}" + ".0" * value.is_integer()


def _other(kind: int, raw: bytes) -> str:
    """A value of an SQL type that JSON lacks."""
    if kind == _DECIMAL:
        return formatting.decimal(raw[2:], raw[0], raw[1])
    if kind not in (_TIMESTAMP, _DATE, _TIME, _DATETIME):
        return json.dumps(f"base64:type{kind}:{base64.encodebytes(raw).decode().rstrip()}")
    packed = int.from_bytes(raw, "little", signed=True)
    text = formatting.clock(packed, 6) if kind == _TIME else formatting.datetime(packed, 6)
    return json.dumps(text[:10] if kind == _DATE else text)
