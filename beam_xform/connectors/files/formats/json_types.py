"""Types for JSON values: worked out from a sample, then enforced on every line.

A value stays raw JSON text if its column has no single type, or if parsing would change how it is
written, as from 1.10 to 1.1.
"""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.model import parsing, types
from beam_xform.model.text import as_text

_SCALARS = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_SCALAR = str | bool | int | float | None
_NULL = msgspec.Raw(b"null")
OUTLINE = b"beam_xform.outline"
"""Field metadata that lists the known keys in a raw JSON column, so that a new one is noticed."""
_MOST_KEYS = 1000
"""An object with more keys is taken to be a map, whose keys are data."""


def infer(values: Sequence[Any], depth: int = 0) -> pa.DataType:
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if not kinds:
        return pa.null()
    if depth < types.MAX_NESTING and kinds == {list}:
        return pa.list_(infer(list(chain.from_iterable(values)), depth + 1))
    if depth < types.MAX_NESTING and kinds == {dict}:
        members = by_key(values)
        if len(members) <= _MOST_KEYS:
            return pa.struct((key, infer(found, depth + 1)) for key, found in members.items())
    if kinds <= {int, float}:
        bits = 63 if kinds == {int} else 53
        if all(type(value) is float or -(2**bits) <= value < 2**bits for value in values):
            return pa.int64() if kinds == {int} else pa.float64()
    elif kinds in ({str}, {bool}):
        return _SCALARS[kinds.pop()]
    return types.JSON


def by_key(objects: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    members: dict[str, list[Any]] = {}
    for key, value in chain.from_iterable(map(dict.items, objects)):
        members.setdefault(key, []).append(value)
    return members


def merge(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other or other == pa.null():
        return one
    if one == pa.null():
        return other
    if types.is_list(one) and types.is_list(other):
        return pa.list_(merge(one.value_type, other.value_type))
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        members = {field.name: field.type for field in one}
        for field in other:
            members[field.name] = merge(members.get(field.name, pa.null()), field.type)
        return pa.struct(members)
    return pa.float64() if {one, other} == {pa.int64(), pa.float64()} else types.JSON


def settled(kind: pa.DataType, keep_spelling: bool) -> pa.DataType:
    """The type with text for what was always null, and JSON for what must be passed on as it is."""
    if kind == pa.null():
        return pa.string()
    if kind == pa.struct([]) or (keep_spelling and kind == pa.float64()):
        return types.JSON
    return types.map_children(kind, lambda f: f.with_type(settled(f.type, keep_spelling)))


def outline(kind: pa.DataType) -> Any:
    """The keys that a value of this type has, as JSON: True where any will do."""
    if pa.types.is_struct(kind):
        return {field.name: outline(field.type) for field in kind}
    return [outline(kind.value_type)] if types.is_list(kind) else kind == types.JSON


def is_undecided(field: pa.Field) -> bool:
    """Whether a column is JSON only because the sample had nothing but nulls in it."""
    return bool((field.metadata or {}).get(OUTLINE) == b"false")


def outlined_type(keys: Any) -> Any:
    """A msgspec type that takes any value with no key beyond the outline."""
    if keys is True:
        return msgspec.Raw
    members = {key: outlined_type(v) for key, v in keys.items()} if isinstance(keys, dict) else {}
    item = outlined_type(keys[0]) if isinstance(keys, list) else _SCALAR
    return record_type(members, closed=True) | list[item] | _SCALAR  # type: ignore[valid-type]


def record_type(members: dict[str, Any], closed: bool) -> type:
    """A msgspec type for objects. Its attributes are numbered, as keys need not be identifiers."""
    fields = [
        (f"_{at}", kind, _NULL if kind is msgspec.Raw else None)
        for at, kind in enumerate(members.values())
    ]
    rename = {f"_{at}": key for at, key in enumerate(members)}
    return msgspec.defstruct(
        "Record", fields, rename=rename, forbid_unknown_fields=closed, gc=False
    )


def python_type(kind: pa.DataType) -> Any:
    if pa.types.is_struct(kind):
        return record_type({f.name: python_type(f.type) for f in kind}, closed=True) | None
    if types.is_list(kind):
        return list[python_type(kind.value_type)] | None  # type: ignore[misc]
    native = {pa.string(): str, pa.bool_(): bool, pa.int64(): int}
    return msgspec.Raw if kind == types.JSON or kind not in native else native[kind] | None


def member(records: Sequence[Any], at: int) -> list[Any]:
    return list(map(attrgetter(f"_{at}"), records))


def raw_json(values: Sequence[msgspec.Raw | None]) -> pa.Array:
    text = pa.array([value and bytes(value) for value in values], pa.binary()).cast(pa.string())
    return pc.if_else(pc.equal(text, "null"), None, text).cast(types.JSON)


def to_arrow(values: Sequence[Any], kind: pa.DataType, column: str) -> pa.Array:
    """Converts values that were decoded as `python_type(kind)`."""
    if kind == types.JSON:
        return raw_json(values)
    if kind == pa.float64():
        return parsing.parse(as_text(raw_json(values)), pa.field(column, kind))
    if not pa.types.is_nested(kind):
        return pa.array(values, kind)
    missing = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_struct(kind):
        members = [
            to_arrow([getattr(value, f"_{at}", None) for value in values], field.type, column)
            for at, field in enumerate(kind)
        ]
        return pa.StructArray.from_arrays(members, fields=list(kind), mask=missing)
    lists = [value or () for value in values]
    offsets = np.cumsum([0, *map(len, lists)], dtype=np.int32)
    items = to_arrow(list(chain.from_iterable(lists)), kind.value_type, column)
    return pa.ListArray.from_arrays(offsets, items, kind, mask=missing)
