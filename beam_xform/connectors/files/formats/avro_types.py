"""Avro schemas as Arrow fields and back.

A field remembers what Arrow cannot say (an enum's symbols, a record's name, a union), so that an
Avro target gets it back. It forgets docs, defaults and custom properties, which may quote values.
"""

import json
import re
from collections import Counter
from typing import Any

import pyarrow as pa

from beam_xform.model import types
from beam_xform.model.source_types import SOURCE_TYPE, source_type

Schema = Any
_STRUCTURAL = frozenset(
    [
        "type",
        "name",
        "namespace",
        "logicalType",
        "precision",
        "scale",
        "size",
        "symbols",
        "fields",
        "items",
        "values",
    ]
)
_PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
_LOGICAL = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    ("string", "uuid"): types.UUID,
    **{("long", f"timestamp-{word}"): pa.timestamp(u, "UTC") for word, u in _UNITS.items()},
    **{("long", f"local-timestamp-{word}"): pa.timestamp(u) for word, u in _UNITS.items()},
}


class Unsupported(Exception):
    """Its message names a type that Arrow or Avro cannot hold."""


def is_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) is not None


def expanded(schema: Schema, named: dict[str, Schema], depth: int = 0) -> Schema:
    """A parsed schema with each reference replaced by its definition."""
    if depth > types.MAX_NESTING:
        raise Unsupported(f"a type that is recursive or over {types.MAX_NESTING} levels deep")
    if isinstance(schema, list):
        return [expanded(branch, named, depth) for branch in schema]
    if isinstance(schema, str):
        return {"type": schema} if schema in _PRIMITIVES else expanded(named[schema], named, depth)
    schema = {key: value for key, value in schema.items() if key in _STRUCTURAL}
    for key in {"items", "values"}.intersection(schema):
        schema[key] = expanded(schema[key], named, depth + 1)
    if "fields" in schema:
        schema["fields"] = [
            {"name": field["name"], "type": expanded(field["type"], named, depth + 1)}
            for field in schema["fields"]
        ]
    return schema


def to_field(name: str, schema: Schema) -> pa.Field:
    """The Arrow field for a schema that `expanded` has given."""
    branches = schema if isinstance(schema, list) else [schema]
    present = [branch for branch in branches if branch["type"] != "null"]
    nullable = len(present) < len(branches)
    if len(present) > 1:
        if re.search(r'"type": "(bytes|fixed)"|"logicalType"', json.dumps(present)):
            raise Unsupported("a union of several types that includes bytes or a logical type")
        return pa.field(name, types.JSON, nullable, {SOURCE_TYPE: json.dumps(present)})
    (schema,) = present or branches
    original = {key: schema[key] for key in schema if key not in ("fields", "items", "values")}
    return pa.field(name, _to_type(schema), nullable, {SOURCE_TYPE: json.dumps(original)})


def _to_type(schema: Schema) -> pa.DataType:
    kind, logical = schema["type"], schema.get("logicalType")
    if (kind, logical) in _LOGICAL:
        return _LOGICAL[kind, logical]
    if logical == "decimal" and kind in ("bytes", "fixed"):
        if (precision := schema["precision"]) > 76:
            raise Unsupported("a decimal of over 76 digits")
        decimal = pa.decimal128 if precision <= 38 else pa.decimal256
        return decimal(precision, schema.get("scale", 0))
    match kind:
        case "record" | "error":
            return pa.struct(to_field(field["name"], field["type"]) for field in schema["fields"])
        case "array":
            return pa.list_(to_field("item", schema["items"]))
        case "map":
            return pa.map_(pa.string(), to_field("value", schema["values"]))
        case "fixed":
            return types.UUID if logical == "uuid" else pa.binary(schema["size"])
    return pa.string() if kind == "enum" else _PRIMITIVES[kind]


def storable(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Avro has, for flat types."""
    if pa.types.is_integer(kind):
        if kind == pa.uint64():
            return pa.decimal128(20, 0)
        return pa.int32() if kind.bit_width < 32 or kind == pa.int32() else pa.int64()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("ms" if kind.unit == "s" else kind.unit, kind.tz and "UTC")
    wider = {pa.float16(): pa.float32(), pa.time32("s"): pa.time32("ms")}
    return kind if kind == types.JSON else wider.get(kind, kind)


class SchemaBuilder:
    """Builds one Avro schema. It numbers repeated type names, which Avro does not allow."""

    def __init__(self) -> None:
        self._defined: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def of(self, field: pa.Field) -> Schema:
        schema = self._named(self._bare(field))
        if not field.nullable or field.type == pa.null():
            return schema
        return ["null", *(schema if isinstance(schema, list) else [schema])]

    def _bare(self, field: pa.Field) -> Schema:
        kind, original = storable(field.type), source_type(field)
        if pa.types.is_struct(kind):
            if bad := [name for name in kind.names if not is_name(name)]:
                raise Unsupported(f"a field name such as {json.dumps(bad[0])}")
            members = [{"name": member.name, "type": self.of(member)} for member in kind]
            return {"name": "Record", **(original or {}), "type": "record", "fields": members}
        if pa.types.is_map(kind):
            return {"type": "map", "values": self.of(kind.item_field)}
        if types.is_list(kind):
            return {"type": "array", "items": self.of(kind.value_field)}
        if isinstance(original, list):
            return [self._named_throughout(branch) for branch in original]
        return original or _flat(kind)

    def _named(self, schema: Schema) -> Schema:
        if isinstance(schema, list) or "name" not in schema:
            return schema["type"] if isinstance(schema, dict) and len(schema) == 1 else schema
        name = stem = schema["name"]
        while name in self._defined:
            self._repeats[stem] += 1
            name = f"{stem}{self._repeats[stem] + 1}"
        self._defined.add(name)
        return {**schema, "name": name}

    def _named_throughout(self, schema: Schema) -> Schema:
        if isinstance(schema, list):
            return [self._named_throughout(branch) for branch in schema]
        inner = {k: self._named_throughout(schema[k]) for k in ("items", "values") if k in schema}
        if "fields" in schema:
            members = schema["fields"]
            inner["fields"] = [m | {"type": self._named_throughout(m["type"])} for m in members]
        return self._named(schema | inner)


def _flat(kind: pa.DataType) -> Schema:
    if kind == types.JSON:
        return {"type": "string"}
    if pa.types.is_decimal(kind):
        digits = {"precision": kind.precision, "scale": kind.scale}
        return {"type": "bytes", "logicalType": "decimal", **digits}
    if pa.types.is_fixed_size_binary(kind):
        return {"type": "fixed", "name": "Fixed", "size": kind.byte_width}
    for name, candidate in _PRIMITIVES.items():
        if kind == candidate:
            return {"type": name}
    for (name, logical), candidate in _LOGICAL.items():
        if kind == candidate:
            return {"type": name, "logicalType": logical}
    raise Unsupported(f"the type {types.type_name(kind)}")
