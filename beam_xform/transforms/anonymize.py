import pyarrow as pa

from beam_xform.model import types
from beam_xform.transforms.directive import Effect, Example, Inputs, Protection, Signature, Takes
from beam_xform.transforms.parameters import Column
from beam_xform.transforms.pseudonyms import has_fixed_text
from beam_xform.transforms.value_directive import Changed, ValueDirective


class Anonymize(ValueDirective):
    """Replaces the value with its pseudonym. `anonymise` is the same."""

    keyword = "anonymize"
    other_spellings = ("anonymise",)
    column = Column("COL")
    signature = Signature(
        Effect.REPLACES,
        Takes(
            "text, integer, decimal, date, UUID and bytes",
            lambda kind: has_fixed_text(kind) or types.is_bytes(kind),
        ),
        Protection.WHOLE,
        keeps_distinct=True,
        uses_key=True,
    )
    examples = (
        Example("anonymize c", {"c": "BOB"}, {"c": "@BOB"}),
        Example("anonymize c", {"c": "BOB   "}, {"c": "@BOB"}),
        Example("anonymize c", {"c": 42}, {"c": "@42"}),
        Example("anonymize c", {"c": "  "}, {"c": ""}),
    )

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        return Changed(self.pseudonymiser(values))
