"""Avro blocks as Arrow batches. Times stay integers, as datetime cannot hold them all."""

import io
import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import Any, cast

import fastavro
import numpy as np
import pyarrow as pa

from beam_xform.connectors.files.formats.avro_types import Schema
from beam_xform.model import arrays, types
from beam_xform.model.source_types import source_type

_FLAT = ("boolean", "int", "long", "float", "double", "string", "bytes")


@dataclass(frozen=True)
class Block:
    """Encoded rows, under the attribute names of fastavro's own blocks."""

    bytes_: io.BytesIO
    num_records: int


def without_logical_types(schema: Schema) -> Schema:
    """A schema for the same bytes, under which fastavro leaves times and decimals unconverted."""
    if isinstance(schema, list):
        return [without_logical_types(branch) for branch in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key not in ("logicalType", "default")}
    for key in {"type", "items", "values", "fields"}.intersection(kept):
        kept[key] = without_logical_types(kept[key])
    return kept["type"] if list(kept) == ["type"] else kept


def content(block: Any) -> io.BytesIO:
    """A block's rows, decompressed."""
    return cast(io.BytesIO, block.bytes_)


def decoded(
    blocks: Sequence[Any], decoding: Schema, schema: pa.Schema, wanted: Sequence[str]
) -> pa.RecordBatch:
    """`decoding` is without logical types, and `schema` has every column."""
    declared = [_for_polars(m, field) for m, field in zip(decoding["fields"], schema, strict=True)]
    if wanted and all(declared):
        return _by_polars(blocks, declared, pa.schema(map(schema.field, wanted)))
    batches = []
    for block in blocks:
        decode = fastavro.schemaless_reader
        rows: list[Any] = [decode(content(block), decoding) for _ in range(block.num_records)]
        columns = {
            name: _to_arrow(list(map(itemgetter(name), rows)), schema.field(name).type)
            for name in wanted
        }
        batches.append(arrays.batch_of(columns, len(rows)))
    return pa.concat_batches(batches)


def _for_polars(member: Schema, field: pa.Field) -> Schema | None:
    """Polars decodes many times faster than fastavro, but is trusted with flat values only."""
    original = source_type(field)
    if isinstance(original, list) or original["type"] not in _FLAT or field.type == types.UUID:
        return None
    if pa.types.is_decimal256(field.type):
        return None
    kind = original if pa.types.is_decimal(field.type) else original["type"]
    if not isinstance(member["type"], list):
        return {"name": field.name, "type": kind}
    union = [branch if branch == "null" else kind for branch in member["type"]]
    return {"name": field.name, "type": union} if len(union) == 2 else None


def _by_polars(
    blocks: Sequence[Any], fields: Sequence[Schema], wanted: pa.Schema
) -> pa.RecordBatch:
    import polars as pl

    plain = io.BytesIO()
    writer = fastavro.write.Writer(plain, {"type": "record", "name": "Row", "fields": fields})
    for block in blocks:
        writer.write_block(block)
    plain.seek(0)
    try:
        table = pl.read_avro(plain).to_arrow()
    except pl.exceptions.PanicException:  # No Exception, so nothing else would catch it.
        raise EOFError from None
    return arrays.single_batch(table.select(wanted.names).cast(wanted))


def _to_arrow(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if kind == types.JSON:
        spelt = [
            None if value is None else json.dumps(value, ensure_ascii=False) for value in values
        ]
        return pa.array(spelt, pa.string()).cast(kind)
    if kind == types.UUID:
        raw = [uuid.UUID(value).bytes if isinstance(value, str) else value for value in values]
        return pa.array(raw, kind.storage_type).cast(kind)
    if pa.types.is_decimal(kind):
        return _decimals(values, kind)
    if not pa.types.is_nested(kind):
        return pa.array(values, kind)
    missing = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_struct(kind):
        members = [_member(values, field) for field in kind]
        return pa.StructArray.from_arrays(members, fields=list(kind), mask=missing)
    groups = [value or {} for value in values]
    offsets = np.cumsum([0, *map(len, groups)], dtype=np.int32)
    if pa.types.is_map(kind):
        keys = pa.array(chain.from_iterable(groups), pa.string())
        items = _to_arrow(list(chain.from_iterable(map(dict.values, groups))), kind.item_type)
        return pa.MapArray.from_arrays(offsets, keys, items, kind, mask=missing)
    items = _to_arrow(list(chain.from_iterable(groups)), kind.value_type)
    return pa.ListArray.from_arrays(offsets, items, kind, mask=missing)


def _member(records: Sequence[dict[str, Any] | None], field: pa.Field) -> pa.Array:
    """Parquet wants a value in a required member even where its record is NULL."""
    filler = _blank(field)
    return _to_arrow([record[field.name] if record else filler for record in records], field.type)


def _blank(field: pa.Field) -> Any:
    kind = getattr(field.type, "storage_type", field.type)
    if field.nullable:
        return None
    if pa.types.is_struct(kind):
        return {member.name: _blank(member) for member in kind}
    if pa.types.is_fixed_size_binary(kind) or pa.types.is_decimal(kind):
        return bytes(kind.byte_width)
    blanks = {pa.string(): "", pa.binary(): b"", pa.bool_(): False}
    return {} if pa.types.is_nested(kind) else blanks.get(kind, 0)


def _decimals(values: Sequence[bytes | None], kind: pa.DataType) -> pa.Array:
    def widened(value: bytes) -> bytes:
        return int.from_bytes(value, signed=True).to_bytes(kind.byte_width, "little", signed=True)

    raw = [None if value is None else widened(value) for value in values]
    return pa.array(raw, pa.binary(kind.byte_width)).view(kind)
