"""Where a field came from. While a plan is made, each field carries its source path with it."""

import json

import pyarrow as pa

from beam_xform.model import types
from beam_xform.model.paths import ITEMS, Path

_ORIGIN = b"beam_xform.origin"
_NOT_DATA = (_ORIGIN, b"beam_xform.postgresql")


def tagged(schema: pa.Schema) -> pa.Schema:
    def tag(field: pa.Field, path: Path) -> pa.Field:
        def tag_child(child: pa.Field) -> pa.Field:
            return tag(child, path / (ITEMS if types.is_list(field.type) else child.name))

        metadata = {**(field.metadata or {}), _ORIGIN: json.dumps(path.steps)}
        return field.with_type(types.map_children(field.type, tag_child)).with_metadata(metadata)

    return pa.schema([tag(field, Path((field.name,))) for field in schema])


def untagged(schema: pa.Schema) -> pa.Schema:
    def untag(field: pa.Field) -> pa.Field:
        metadata = {key: value for key, value in (field.metadata or {}).items() if key != _ORIGIN}
        kind = types.map_children(field.type, untag)
        return pa.field(field.name, kind, field.nullable, metadata or None)

    return pa.schema([untag(field) for field in schema])


def origin(field: pa.Field) -> Path | None:
    """None for a calculated column."""
    steps = (field.metadata or {}).get(_ORIGIN)
    return Path(tuple(json.loads(steps))) if steps else None


def retyped(field: pa.Field, kind: pa.DataType) -> pa.Field:
    """The field with new values: what the source said of the old ones (an enum's symbols) goes."""
    kept = {key: value for key, value in (field.metadata or {}).items() if key == _ORIGIN}
    return pa.field(field.name, kind, field.nullable, kept or None)


def emptied(field: pa.Field) -> pa.Field:
    """The field with no values: at every depth, only its origin and its SQL type stay."""
    kept = {key: value for key, value in (field.metadata or {}).items() if key in _NOT_DATA}
    return pa.field(
        field.name, types.map_children(field.type, emptied), field.nullable, kept or None
    )
