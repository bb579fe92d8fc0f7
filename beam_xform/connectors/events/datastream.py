"""Datastream's events, in the Avro files that it writes to Cloud Storage."""

import json
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import count
from typing import Any

import fastavro
import pyarrow as pa

from beam_xform import storage
from beam_xform.connectors.events import decoders, positions
from beam_xform.connectors.events.decoders import Decoder
from beam_xform.connectors.events.event import Event, EventSchema, TableName
from beam_xform.connectors.files.formats import avro_types
from beam_xform.connectors.files.formats.avro_decoding import content, without_logical_types
from beam_xform.connectors.files.formats.avro_types import Schema, Unsupported
from beam_xform.errors import RunError
from beam_xform.model.change import Op

_OPERATIONS = {
    "INSERT": Op.INSERT,
    "UPDATE": Op.UPDATE,
    "UPDATE-INSERT": Op.UPDATE,
    "UPDATE-DELETE": Op.DELETE,
    "DELETE": Op.DELETE,
}
_LOGICAL = {
    "json": decoders.JSON,
    "uuid": decoders.TEXT,
    "number": decoders.decimal(None, 0, Decimal),
    "time-millis": decoders.time_of_day("us", 1000),
    "time-micros": decoders.time_of_day("us"),
    "timestamp-millis": decoders.moment(decoders.INSTANT, 1000),
}
_RECORDS = {
    "varchar": Decoder(pa.string(), lambda record: record["value"]),
    "datetime": Decoder(
        pa.timestamp("us"), lambda at: at["date"] * decoders.DAY_MICROS + at["time"]
    ),
    "timestampTz": Decoder(decoders.INSTANT, lambda record: record["timestamp"]),
}


def events(path: str, shown: str) -> Iterator[Event]:
    with storage.open_file(path) as file:
        try:
            blocks, numbers = fastavro.block_reader(file), count(1)
            writer_schema, end = blocks.metadata["avro.schema"], file.tell()
            for block in blocks:
                for _ in range(block.num_records):
                    record = fastavro.schemaless_reader(content(block), _raw_schema(writer_schema))
                    yield _event(f"{shown}, event {next(numbers)}", record, writer_schema)
                end = block.offset + block.size
            if end != file.tell():
                raise EOFError
        except Unsupported as what:
            raise RunError(f"{shown} has {what}, which cannot be replicated.") from None
        except (OSError, RunError):
            raise
        except Exception:  # fastavro and its codecs have no common exception.
            raise RunError(
                f"{shown} is not a whole Avro file of Datastream events. Copy it again, or have "
                "the stream write Avro."
            ) from None


def _event(place: str, record: Any, writer_schema: str) -> Event:
    metadata, row, method = record["source_metadata"], record["payload"], record["read_method"]
    is_snapshot = "backfill" in method or "dump" in method
    change = metadata.get("change_type") or ("DELETE" if metadata.get("is_deleted") else "INSERT")
    if not (record.get("sort_keys") or is_snapshot):
        raise RunError(f"{place} has no sort_keys, and a timestamp cannot order changes.")
    operation = _OPERATIONS[change]
    key = metadata.get("primary_keys") or metadata.get("replication_index") or ()
    return Event(
        place,
        TableName(metadata.get("database"), metadata.get("schema"), metadata["table"]),
        # Old keys go first, because one statement can give a row the key that another gives up.
        positions.joined(*record.get("sort_keys") or (), int(change != "UPDATE-DELETE")),
        operation,
        row if operation == Op.DELETE else None,
        None if operation == Op.DELETE else row,
        _event_schema(writer_schema, tuple(key)),
        is_snapshot,
        has_old_key_only=method.startswith("postgres"),
        # Oracle's supplementation reads a row again after a transaction was rolled back.
        is_read=is_snapshot or "supplementation" in method,
        committed_at=record.get("source_timestamp") or 0,
        overlaps_until=(record.get("read_timestamp") or 0) if is_snapshot else 0,
    )


@lru_cache(maxsize=1024)
def _raw_schema(writer_schema: str) -> Schema:
    return fastavro.parse_schema(without_logical_types(json.loads(writer_schema)))


@lru_cache(maxsize=1024)
def _event_schema(writer_schema: str, key: tuple[str, ...]) -> EventSchema:
    named: dict[str, Any] = {}
    event = avro_types.expanded(fastavro.parse_schema(json.loads(writer_schema), named), named)
    (payload,) = (member["type"] for member in event["fields"] if member["name"] == "payload")
    columns = {m["name"]: decoders.of_column(_decoder, m["type"]) for m in payload["fields"]}
    return EventSchema(columns, key)


def _members(record: Schema) -> dict[str, Decoder]:
    return {member["name"]: _decoder(member["type"]) for member in record["fields"]}


def _decoder(schema: Schema) -> Decoder:
    branches = schema if isinstance(schema, list) else [schema]
    match [branch for branch in branches if branch["type"] != "null"]:
        case []:  # Datastream gives a column that it cannot read the type null.
            return decoders.TEXT
        case [{"logicalType": logical}] if logical in _LOGICAL:
            return _LOGICAL[logical]
        case [{"logicalType": "decimal", "precision": precision} as only]:
            scale = only.get("scale", 0)
            return decoders.decimal(precision, scale, lambda raw: decoders.unscaled(raw, scale))
        case [{"type": "record", "name": name} as only]:
            return _RECORDS.get(name.rpartition(".")[2]) or decoders.record_of(_members(only))
        case [{"type": "array", "items": items}]:
            return decoders.list_of(_decoder(items))
        case [{"type": "map", "values": values}]:
            return decoders.map_of(_decoder(values))
        case [only]:
            return Decoder(avro_types.to_field("column", only).type)
    raise decoders.UnknownType("a union of several types")
