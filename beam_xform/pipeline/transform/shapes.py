"""From Python rows to Arrow. Each row's own values decide its types, so none is ever coerced.

Rows that have the same shape share a plan and a batch. A shape covers only the fields whose names
the directives mention, and of those only the ones that a directive reads are converted.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache
from itertools import accumulate
from typing import Any, TypeAlias
from uuid import UUID

import pyarrow as pa
from apache_beam.utils.timestamp import Timestamp

from beam_xform.errors import invalid
from beam_xform.model import names, types
from beam_xform.model.paths import ITEMS, Path
from beam_xform.pipeline.transform.rows import FieldEdit, columns_of, fields_of
from beam_xform.transforms.directive import Directive

Shape: TypeAlias = "pa.DataType | tuple[tuple[str, Shape], ...] | frozenset[Shape]"
"""A single value's type, a record's mentioned fields, or the shapes that a list holds."""

OTHERS = pa.field("…", pa.null())
"""Stands for all of a record's fields that are not mentioned."""

SCALARS = {
    type(None): pa.null(),
    str: pa.string(),
    bytes: pa.binary(),
    bool: pa.bool_(),
    float: pa.float64(),
    date: pa.date32(),
    UUID: types.UUID,
    Timestamp: pa.timestamp("us", "UTC"),
}
_INT64 = pa.int64()


def mentioned_by(directives: Iterable[Directive]) -> Callable[[object], bool]:
    """Whether a key could be, or clash with, something that the directives name."""
    mentions = set()
    for word in {word for d in directives for word in (*d.inputs, d.creates) if word}:
        starts = [0, *(dot.end() for dot in re.finditer(r"\.", word))]
        ends = [len(word), *(mark.start() for mark in re.finditer(r"\.|\[\]", word))]
        mentions |= {
            names.skeleton(word[start:end]) for start in starts for end in ends if start < end
        }
    return lru_cache(maxsize=4096)(
        lambda key: isinstance(key, str) and names.skeleton(key) in mentions
    )


def shape_of(value: Any, mentioned: Callable[[object], bool]) -> Shape:
    if (kind := SCALARS.get(type(value))) is not None:
        return kind
    if type(value) is int and value.bit_length() < 64:
        return _INT64
    if (fields := fields_of(value)) is not None:
        return tuple([(key, shape_of(fields[key], mentioned)) for key in filter(mentioned, fields)])
    if isinstance(value, list | tuple):
        return frozenset(shape_of(item, mentioned) for item in value)
    return _rarer_type(value)


def _rarer_type(value: Any) -> pa.DataType:
    if type(value) is int and value > 0 and value.bit_length() == 64:
        return pa.uint64()
    try:
        kind = pa.infer_type([Decimal(value) if type(value) is int else value])
    except (pa.ArrowException, ValueError, TypeError):
        return types.opaque(f"Python {type(value).__name__}")
    if pa.types.is_decimal(kind):
        return _decimal(kind.precision - kind.scale, max(kind.scale, 0))
    return types.opaque(f"Python {type(value).__name__}") if pa.types.is_nested(kind) else kind


def _decimal(whole_digits: int, scale: int) -> pa.DataType:
    return pa.decimal128(38, scale) if whole_digits + scale <= 38 else pa.decimal256(76, scale)


def type_of(shape: Shape) -> pa.DataType:
    if isinstance(shape, tuple):
        return pa.struct([*((name, type_of(member)) for name, member in shape), OTHERS])
    if isinstance(shape, frozenset):
        return pa.list_(_common(map(type_of, shape)))
    return shape


def _common(item_types: Iterable[pa.DataType]) -> pa.DataType:
    kinds = set(item_types) - {pa.null()}
    if len(kinds) <= 1:
        return next(iter(kinds), pa.null())
    if all(pa.types.is_struct(kind) and OTHERS.name in kind.names for kind in kinds):
        fields = [field for kind in kinds for field in kind]
        members = sorted({field.name for field in fields})
        return pa.struct({m: _common(f.type for f in fields if f.name == m) for m in members})
    if all(map(types.is_list, kinds)):
        return pa.list_(_common(kind.value_type for kind in kinds))
    if all(map(pa.types.is_decimal, kinds)):
        return pa.decimal256(76, max(kind.scale for kind in kinds))
    return types.opaque("Python values of several types")


def batch_of(rows: Sequence[Any], schema: pa.Schema, edit: FieldEdit) -> pa.RecordBatch:
    return pa.record_batch(_members(rows, schema, edit, Path()), schema=schema)


def _members(
    records: Sequence[Any], fields: Collection[pa.Field], edit: FieldEdit, path: Path
) -> list[pa.Array]:
    opened = [None if record is None else columns_of(record) for record in records]

    def member(field: pa.Field) -> pa.Array:
        if field.name not in edit.inner:
            return pa.nulls(len(records), field.type)
        try:
            values = [None if record is None else record[field.name] for record in opened]
        except KeyError:
            lacking = names.quote(str(path / field.name))
            raise invalid("unknown-column", f"An item of a list has no {lacking}.") from None
        return _array(values, field.type, edit.inner[field.name], path / field.name)

    return list(map(member, fields))


def _array(values: Sequence[Any], kind: pa.DataType, edit: FieldEdit, path: Path) -> pa.Array:
    if not edit.inner:
        if not edit.reads or pa.types.is_nested(kind):
            return pa.nulls(len(values), kind)
        if kind == types.UUID:
            return pa.array([value and value.bytes for value in values], kind)
        if pa.types.is_timestamp(kind):
            values = [v.micros if isinstance(v, Timestamp) else v for v in values]
        return pa.array(values, kind)
    missing = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_struct(kind):
        members = _members(values, kind, edit, path)
        return pa.StructArray.from_arrays(members, fields=list(kind), mask=missing)
    items = [item for value in values for item in value or ()]
    offsets = list(accumulate((len(value or ()) for value in values), initial=0))
    flat = _array(items, kind.value_type, edit.inner[ITEMS], path / ITEMS)
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), flat, kind, mask=missing)
