"""What a field remembers of its type beyond Arrow's, and when that would give values away."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from beam_xform.model import types

SOURCE_TYPE = b"beam_xform.avro"
"""The metadata key for that type, which is in Avro's notation. An enum has its symbols there."""


def source_type(field: pa.Field) -> Any:
    """The field's type in the Avro file that it came from, or None."""
    return json.loads((field.metadata or {}).get(SOURCE_TYPE, "null"))


def without_telling_symbols(target: pa.Schema, source: pa.Schema, copied: pa.Schema) -> pa.Schema:
    """The target's schema, with text in place of each enum whose symbols may give a value away.

    An enum lists the values of all the rows, and of all the fields that share it. `copied` are the
    source columns whose values all reach the target as they are.
    """
    if not (withheld := _enums(source) - _enums(copied)):
        return target

    def cleared(field: pa.Field) -> pa.Field:
        metadata = dict(field.metadata or {})
        if not withheld.keys().isdisjoint(_symbols(source_type(field))):
            del metadata[SOURCE_TYPE]
        kind = types.map_children(field.type, cleared)
        return pa.field(field.name, kind, field.nullable, metadata or None)

    return pa.schema(map(cleared, target))


def _enums(schema: pa.Schema) -> Counter[tuple[str, ...]]:
    fields = (field for column in schema for field in types.walk(column) if field.metadata)
    return Counter(symbols for field in fields for symbols in _symbols(source_type(field)))


def _symbols(schema: Any) -> Iterator[tuple[str, ...]]:
    """The symbols of each enum in an expanded schema."""
    if isinstance(schema, dict) and "symbols" in schema:
        yield tuple(schema["symbols"])
    elif isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from _symbols(inner)
