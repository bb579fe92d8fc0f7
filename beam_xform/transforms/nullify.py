import pyarrow as pa

from beam_xform.transforms.directive import (
    Counts,
    Effect,
    Example,
    Inputs,
    Protection,
    Signature,
    ValueDirective,
)
from beam_xform.transforms.parameters import Column


class Nullify(ValueDirective):
    """Keeps the column and its type, and makes every value NULL."""

    keyword = "nullify"
    column = Column("COL")
    signature = Signature(Effect.REPLACES, protection=Protection.WHOLE)
    examples = (Example("nullify fax", {"id": 1, "fax": "555-0100"}, {"id": 1, "fax": None}),)

    def change(self, values: pa.Array, inputs: Inputs) -> tuple[pa.Array, Counts]:
        return pa.nulls(len(values), values.type), {}

    def changed_field(self, field: pa.Field, kind: pa.DataType) -> pa.Field:
        return field.with_type(kind).with_nullable(True)
