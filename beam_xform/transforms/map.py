from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import Finding, warning
from beam_xform.model.names import quote
from beam_xform.transforms.directive import Effect, Example, Inputs, Signature, Takes
from beam_xform.transforms.lookup import Lookup
from beam_xform.transforms.parameters import Column, LookupName, Name, Optional, Text
from beam_xform.transforms.value_directive import Changed, ValueDirective


class Map(ValueDirective):
    """Finds the lookup row whose KEY field equals the value, compared as text, and writes its
    VALUE field as text. With no match, or for NULL, it writes DEFAULT, or else leaves the value
    as it is. The run counts the values that found no row; NULL is not one. Of rows with the same
    key, the last wins."""

    keyword = "map"
    summary = "Swapped for its entry in a lookup table. One with no entry may stay."
    column = Column("COL")
    table = LookupName("LOOKUP")
    key = Name("KEY")
    value = Name("VALUE")
    default = Optional(Text("DEFAULT"))
    signature = Signature(
        Effect.REPLACES,
        Takes("text and integer", lambda kind: kind == pa.string() or pa.types.is_integer(kind)),
        keeps_format=True,
    )
    examples = (
        Example("map state states long short", {"state": "Alabama"}, {"state": "AL"}),
        Example("map state states long short", {"state": "ALABAMA"}, {"state": "ALABAMA"}),
        Example("map state states long short ??", {"state": "Atlantis"}, {"state": "??"}),
        Example("map state states long short ??", {"state": None}, {"state": "??"}),
    )
    counters = {"misses": warning("lookup-misses", "values not in the lookup")}

    def review_lookup(self, lookup: Lookup) -> Iterator[Finding]:
        keys, values = lookup.column(self.key), lookup.column(self.value)
        if (row := pc.not_equal(keys, pc.utf8_trim_whitespace(keys)).index(True).as_py()) >= 0:
            yield warning(
                "padded-key",
                f"Row {row + 1} of the lookup {quote(lookup.name)} has spaces around its "
                f"{quote(self.key)}, so only a value with the same spaces finds it.",
            )
        if not len(keys):
            yield warning("empty-lookup", f"The lookup {quote(lookup.name)} has no rows.")
        elif lookup.may_have_repeats(self.key):
            winners = lookup.row_numbers(self.key, keys)
            if (row := pc.not_equal(values, values.take(winners)).index(True).as_py()) >= 0:
                yield warning(
                    "duplicate-key",
                    f"Rows {row + 1} and {winners[row].as_py() + 1} of the lookup "
                    f"{quote(lookup.name)} have the same {quote(self.key)} and disagree. "
                    "The last wins; remove the other.",
                )

    def result_length(self, lookup: Lookup | None) -> int:
        longest = pc.max(pc.utf8_length(lookup.column(self.value))).as_py() if lookup else 0
        return max(longest or 0, len(self.default or ""))

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        text = values.cast(pa.string())
        if not len(text):
            return Changed(text)
        lookup = inputs.lookup
        assert lookup, "the pipeline passes it as a side input"
        encoded = text.dictionary_encode(null_encoding="encode")
        distinct, places = encoded.dictionary, encoded.indices
        rows = lookup.row_numbers(self.key, distinct)
        found = lookup.column(self.value).take(rows)
        mapped = pc.coalesce(found, distinct if self.default is None else self.default)
        misses = pc.and_(rows.is_null(), distinct.is_valid()).take(places).true_count
        return Changed(mapped.take(places), {"misses": misses})
