"""A whole directive, for the test that one file and one line are enough."""

import pyarrow as pa

from beam_xform.model import arrays
from beam_xform.transforms.directive import Effect, Example, Protection, Signature, Takes
from beam_xform.transforms.parameters import After, Column, SourceColumn
from beam_xform.transforms.value_directive import Changed, ValueDirective

TEXT = Takes("text", pa.types.is_string)


class Initials(ValueDirective):
    """Replaces the value with its first letter and that of OTHER."""

    keyword = "initials"
    column = Column("COL")
    other = After("with", SourceColumn("OTHER"))
    signature = Signature(Effect.REPLACES, TEXT, Protection.PART)
    examples = (
        Example("initials a with b", {"a": "Ada", "b": "Quill"}, {"a": "AQ", "b": "Quill"}),
    )

    def check_source(self, schema, origin):
        self.check_type(schema, origin, TEXT)

    def change(self, values, inputs):
        both = [values, *inputs.source_values]
        letters = (arrays.characters(each.cast(pa.string()), 0, 1) for each in both)
        return Changed(arrays.concat(*letters))
