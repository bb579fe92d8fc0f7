import pyarrow as pa

from beam_xform.transforms.directive import Effect, Example, Inputs, Protection, Signature
from beam_xform.transforms.parameters import Column
from beam_xform.transforms.value_directive import Changed, ValueDirective


class Nullify(ValueDirective):
    """Keeps the column and its type, and makes every value NULL."""

    keyword = "nullify"
    column = Column("COL")
    signature = Signature(
        Effect.REPLACES, protection=Protection.WHOLE, keeps_type=True, keeps_length=True
    )
    examples = (Example("nullify fax", {"id": 1, "fax": "555-0100"}, {"id": 1, "fax": None}),)

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        return Changed(pa.nulls(len(values), values.type))

    def changed_field(self, field: pa.Field, kind: pa.DataType) -> pa.Field:
        return field.with_type(kind).with_nullable(True)
