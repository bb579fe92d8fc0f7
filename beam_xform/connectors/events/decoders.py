"""Types of column, each with the way from an event's value to one that Arrow takes."""

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from beam_xform.model import types

Read = Callable[[Any], Any]
"""Not called for NULL. Raises one of FLAWS."""
FLAWS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)
INSTANT = pa.timestamp("us", "UTC")
DAY_MICROS = 86_400_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_DIGITS = 200_000
_NEARLY_INFINITE = 9_223_372_036_825_200_000
"""PostgreSQL's JDBC driver has this for infinity, and a little less than its negative."""


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Decoder:
    type: pa.DataType
    read: Read = _same
    unknown_type: str | None = None
    """Set if the events give the column a type that cannot be read. It describes that type."""


class UnknownType(Exception):
    """Its text describes the type."""


def of_column(decoder_of: Callable[[Any], Decoder], schema: Any) -> Decoder:
    """A type that cannot be read matters only if the job selects the column."""
    try:
        return decoder_of(schema)
    except UnknownType as unknown:
        return Decoder(pa.string(), unknown_type=str(unknown))


def exactly(kind: type) -> Read:
    def read(value: Any) -> Any:
        if type(value) is not kind:
            raise TypeError
        return value

    return read


whole = exactly(int)
TEXT = Decoder(pa.string(), exactly(str))
JSON = Decoder(types.JSON, exactly(str))


def from_base64(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


def unscaled(raw: bytes, scale: int) -> Decimal:
    return Decimal(f"{int.from_bytes(raw, signed=True)}e{-scale}")


def digits(number: Decimal) -> str:
    """As a pseudonym needs them: no exponent, and no zeros at the end of a fraction."""
    if abs(number.adjusted()) > _MOST_DIGITS:
        raise OverflowError
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def decimal(precision: int | None, scale: int, read: Callable[[Any], Decimal]) -> Decoder:
    """Text, where no decimal type is known to hold every digit."""
    if precision:
        precision, scale = max(precision - min(scale, 0), scale), max(scale, 0)
        if precision <= 76:
            return Decoder(
                (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale), read
            )
    return Decoder(pa.string(), lambda value: digits(read(value)))


def moment(kind: pa.DataType, factor: int = 1) -> Decoder:
    """A number of ticks since 1970, each as long as `factor` of the type's."""

    def read(ticks: Any) -> int:
        if abs(whole(ticks)) >= _NEARLY_INFINITE:
            return types.INFINITE_TICKS if ticks > 0 else -types.INFINITE_TICKS
        return int(ticks * factor)

    return Decoder(kind, read)


def time_of_day(unit: str, factor: int = 1) -> Decoder:
    def read(ticks: Any) -> int:
        if not 0 <= whole(ticks) * factor < DAY_MICROS * (1000 if unit == "ns" else 1):
            raise ValueError
        return int(ticks * factor)

    return Decoder(pa.time64(unit), read)


def micros(parsed: datetime) -> int:
    """Since 1970. Without a zone, as if in UTC."""
    return (parsed.replace(tzinfo=parsed.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def iso_micros(text: str) -> int:
    infinite = {"infinity": types.INFINITE_TICKS, "-infinity": -types.INFINITE_TICKS}
    return infinite.get(text) or micros(datetime.fromisoformat(text))


def list_of(item: Decoder) -> Decoder:
    return Decoder(pa.list_(_inner(item)), lambda items: [_read(item, each) for each in items])


def map_of(item: Decoder) -> Decoder:
    return Decoder(
        pa.map_(pa.string(), _inner(item)),
        lambda pairs: [(key, _read(item, each)) for key, each in pairs.items()],
    )


def record_of(members: Mapping[str, Decoder]) -> Decoder:
    return Decoder(
        pa.struct({name: _inner(kind) for name, kind in members.items()}),
        lambda record: {name: _read(kind, record[name]) for name, kind in members.items()},
    )


def _inner(kind: Decoder) -> pa.DataType:
    return pa.string() if kind.type == types.JSON else kind.type


def _read(kind: Decoder, value: Any) -> Any:
    return None if value is None else kind.read(value)


def widest(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """What holds the values of both, for a column that was widened."""
    if one == other:
        return one
    alike = (pa.types.is_signed_integer, pa.types.is_decimal, pa.types.is_floating)
    if not any(is_kind(one) and is_kind(other) for is_kind in alike):
        return None
    schemas = [pa.schema({"column": one}), pa.schema({"column": other})]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
