import pyarrow as pa

from beam_xform.model import lineage, types
from beam_xform.transforms.directive import Effect, Example, Inputs, Protection, Signature
from beam_xform.transforms.parameters import Column
from beam_xform.transforms.value_directive import Changed, ValueDirective


class Nullify(ValueDirective):
    """Makes every value NULL. The column keeps its type, unless it holds records: the names of
    their fields can be data, so it becomes text."""

    keyword = "nullify"
    summary = "Emptied."
    column = Column("COL")
    signature = Signature(
        Effect.REPLACES,
        protection=Protection.WHOLE,
        keeps_type=True,
        keeps_length=True,
        keeps_format=True,
    )
    examples = (Example("nullify fax", {"id": 1, "fax": "555-0100"}, {"id": 1, "fax": None}),)

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        inner = types.walk(pa.field("", values.type))
        has_names = not self.condition and any(pa.types.is_struct(field.type) for field in inner)
        return Changed(pa.nulls(len(values), pa.string() if has_names else values.type))

    def changed_field(self, field: pa.Field, kind: pa.DataType) -> pa.Field:
        return lineage.emptied(field.with_type(kind)).with_nullable(True)
