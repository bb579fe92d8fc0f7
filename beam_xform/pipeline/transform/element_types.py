"""What a PCollection's element type says of its rows, and what the output's type then is."""

import keyword
import uuid
from copy import deepcopy
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from apache_beam.portability.api import schema_pb2
from apache_beam.typehints import schemas, typehints

from beam_xform.errors import invalid
from beam_xform.model import names
from beam_xform.model.paths import ITEMS
from beam_xform.pipeline.transform.planning import RowPlanner
from beam_xform.pipeline.transform.rows import FieldEdit, not_rows
from beam_xform.pipeline.transform.shapes import SCALARS

_NUMBERS = (np.int8, np.int16, np.int32, np.int64, np.float32, np.float64)
_ARROW_TYPES = {
    **SCALARS,
    **{number: pa.from_numpy_dtype(number) for number in _NUMBERS},
    Decimal: pa.decimal128(38, 9),
}
_LISTS = ("array_type", "iterable_type")


def check_holds_rows(element_type: Any) -> None:
    if element_type in (str, bytes, int, float, pa.Table):
        raise not_rows(element_type.__name__)
    if isinstance(element_type, typehints.TupleConstraint):
        raise not_rows("tuple")


def schema_of(element_type: Any) -> schema_pb2.Schema | None:
    try:
        return schemas.schema_from_element_type(element_type)
    except TypeError:
        return None


def without_schema(element_type: Any) -> Any:
    if isinstance(element_type, typehints.DictConstraint):
        return typehints.Dict[element_type.key_type, typehints.Any]
    return element_type if element_type is pa.RecordBatch else typehints.Any


def changed_row_type(schema: schema_pb2.Schema, planner: RowPlanner) -> type | None:
    """Checks the directives against the schema. None if they leave it as it is."""
    chain = planner.chain(planner.filled_in(pa.schema(_arrow_fields(schema))))
    changed = _edited_schema(schema, FieldEdit.of(chain), pa.struct(chain.target))
    return None if changed is schema else schemas.named_tuple_from_schema(changed)


def _arrow_fields(schema: schema_pb2.Schema) -> list[pa.Field]:
    return [_arrow_field(field.name, field.type) for field in schema.fields]


def _arrow_field(name: str, kind: schema_pb2.FieldType) -> pa.Field:
    """A type that says nothing of its values becomes the null type, which every directive takes."""
    family = kind.WhichOneof("type_info")
    if family == "row_type":
        arrow = pa.struct(_arrow_fields(kind.row_type.schema))
    elif family in _LISTS:
        arrow = pa.list_(_arrow_field("item", getattr(kind, family).element_type))
    elif family == "map_type":
        arrow = pa.struct([])
    else:
        required = deepcopy(kind)
        required.nullable = False
        arrow = _ARROW_TYPES.get(schemas.typing_from_runner_api(required), pa.null())
    return pa.field(name, arrow, kind.nullable or arrow == pa.null())


def _edited_schema(
    schema: schema_pb2.Schema, edit: FieldEdit, target: pa.StructType
) -> schema_pb2.Schema:
    fields = []
    for field in map(deepcopy, schema.fields):
        if member := edit.inner.get(field.name):
            if member.dropped:
                continue
            field.name = _checked(member.name)
            field.type.CopyFrom(_edited_type(field.type, member, target.field(member.name)))
        fields.append(field)
    fields += [schemas.schema_field(_checked(name), _text(True)) for name in edit.appended]
    if fields == list(schema.fields):
        return schema
    for field in fields:
        field.ClearField("encoding_position")
    return schema_pb2.Schema(fields=fields, options=schema.options, id=str(uuid.uuid4()))


def _edited_type(
    kind: schema_pb2.FieldType, edit: FieldEdit, target: pa.Field
) -> schema_pb2.FieldType:
    kind, family = deepcopy(kind), kind.WhichOneof("type_info")
    if edit.replaces:
        if target.type == pa.string():
            return _text(target.nullable)
        kind.nullable = target.nullable
    elif edit.inner and family == "row_type":
        edited = _edited_schema(deepcopy(kind.row_type.schema), edit, target.type)
        kind.row_type.schema.CopyFrom(edited)
    elif edit.inner and family in _LISTS:
        items = getattr(kind, family).element_type
        items.CopyFrom(_edited_type(items, edit.inner[ITEMS], target.type.value_field))
    elif edit.inner and family == "map_type":
        holds_text = kind.map_type.value_type.atomic_type == schema_pb2.STRING
        values = _text(True) if holds_text else schemas.typing_to_runner_api(Any)
        kind.map_type.value_type.CopyFrom(values)
    elif edit.inner:
        return schemas.typing_to_runner_api(Any)
    return kind


def _text(nullable: bool) -> schema_pb2.FieldType:
    return schema_pb2.FieldType(atomic_type=schema_pb2.STRING, nullable=nullable)


def _checked(name: str | None) -> str:
    if not name or not name.isidentifier() or keyword.iskeyword(name):
        raise invalid(
            "bad-name",
            f"A row with a schema cannot have a field named {names.quote(name or '')}. "
            "Choose a name that is a Python identifier.",
        )
    return name
