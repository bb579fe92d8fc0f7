"""The columns of Debezium's events: as their schema has them, or as the job declares them."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa

from beam_xform.connectors.events import decoders
from beam_xform.connectors.events.decoders import INSTANT, Decoder, exactly, whole
from beam_xform.errors import invalid
from beam_xform.job import spec
from beam_xform.model import parsing, types
from beam_xform.model.names import quote

_LOCAL = pa.timestamp("us")
_PRIMITIVES = {
    "int8": Decoder(pa.int16(), whole),
    "int16": Decoder(pa.int16(), whole),
    "int32": Decoder(pa.int32(), whole),
    "int64": Decoder(pa.int64(), whole),
    "float": Decoder(pa.float32(), float),
    "double": Decoder(pa.float64(), float),
    "boolean": Decoder(pa.bool_(), exactly(bool)),
    "string": decoders.TEXT,
    "bytes": Decoder(pa.binary(), decoders.from_base64),
}
_NAMED = {
    "Date": Decoder(pa.date32(), whole),
    "Time": decoders.time_of_day("us", 1000),
    "MicroTime": decoders.time_of_day("us"),
    "NanoTime": decoders.time_of_day("ns"),
    "Timestamp": decoders.moment(_LOCAL, 1000),
    "MicroTimestamp": decoders.moment(_LOCAL),
    "NanoTimestamp": decoders.moment(pa.timestamp("ns")),
    "ZonedTimestamp": Decoder(INSTANT, decoders.iso_micros),
    "Json": decoders.JSON,
    "VariableScaleDecimal": decoders.decimal(None, 0, lambda v: _number(v["value"], v["scale"])),
}
_PACKAGES = ("io.debezium.time", "io.debezium.data", "org.apache.kafka.connect.data")
_TICKS = {
    "milliseconds": _NAMED["Timestamp"],
    "microseconds": _NAMED["MicroTimestamp"],
    "nanoseconds": _NAMED["NanoTimestamp"],
}
_ENCODER = msgspec.json.Encoder(decimal_format="number")


def of_schema(schema: dict[str, Any]) -> Decoder:
    package, _, name = (schema.get("name") or "").rpartition(".")
    if package in _PACKAGES and name in _NAMED:
        return _NAMED[name]
    if package in _PACKAGES and name == "Decimal":
        stated = schema["parameters"]
        scale, precision = int(stated["scale"]), int(stated.get("connect.decimal.precision", 0))
        return decoders.decimal(precision, scale, lambda value: _number(value, scale))
    match schema["type"]:
        case "array":
            return decoders.list_of(of_schema(schema["items"]))
        case "map":
            return decoders.map_of(of_schema(schema["values"]))
        case "struct":
            return decoders.record_of({m["field"]: of_schema(m) for m in schema["fields"]})
        case primitive if primitive in _PRIMITIVES:
            return _PRIMITIVES[primitive]
    raise decoders.UnknownType(f"the type {quote(schema['type'])}, which Kafka Connect lacks")


def columns(row: dict[str, Any]) -> dict[str, Decoder]:
    return {member["field"]: decoders.of_column(of_schema, member) for member in row["fields"]}


def _number(value: Any, scale: int) -> Decimal:
    """The converter's decimal.format is BASE64 or NUMERIC."""
    if isinstance(value, str):
        return decoders.unscaled(decoders.from_base64(value), scale)
    return Decimal(value)


def as_declared(column: spec.Column | None, example: Any) -> Decoder:
    """For events without a schema. `example` is one of the column's values, if it has any."""
    if not (column and column.type):
        return Decoder(pa.string(), _text)
    spelling = column.format
    if spelling in (*_TICKS, "base64"):
        kind = parsing.declared_type(column.type, None)
        if spelling == "base64" and pa.types.is_decimal(kind):
            return Decoder(kind, lambda value: _number(value, kind.scale))
        if spelling in _TICKS and kind == _LOCAL:
            return _TICKS[spelling]
        message = f'"format": "{spelling}" does not suit the type of "{column.name}".'
        raise invalid("unknown-type", message, column.name)
    kind = parsing.declared_type(column.type, spelling, [example] * isinstance(example, str))
    if pa.types.is_timestamp(kind) and isinstance(example, int) and not spelling:
        message = f'"{column.name}" is a number. Set its "format" to one of {", ".join(_TICKS)}.'
        raise invalid("unknown-type", message, column.name)
    return Decoder(kind, _reading(kind, spelling))


def _reading(kind: pa.DataType, spelling: str | None) -> decoders.Read:
    def day(value: Any) -> date | int:
        if spelling:
            return datetime.strptime(str(value), spelling).date()
        return date.fromisoformat(value) if isinstance(value, str) else int(whole(value))

    def moment(value: Any) -> int:
        if spelling:
            return decoders.micros(datetime.strptime(str(value), spelling))
        return decoders.iso_micros(value)

    if pa.types.is_timestamp(kind):
        return moment
    if pa.types.is_decimal(kind):
        return Decimal
    if pa.types.is_integer(kind):
        return lambda value: int(value) if isinstance(value, str) else whole(value)
    readers: dict[pa.DataType, decoders.Read] = {
        pa.date32(): day,
        pa.float64(): float,
        pa.bool_(): {0: False, 1: True}.__getitem__,  # MySQL's BOOLEAN is a number.
    }
    return _json if kind == types.JSON else readers.get(kind, _text)


def _text(value: Any) -> str:
    if isinstance(value, Decimal):
        return decoders.digits(value)
    return value if isinstance(value, str) else _ENCODER.encode(value).decode()


def _json(value: Any) -> str:
    msgspec.json.decode(text := _text(value), type=msgspec.Raw)
    return text
