from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import Finding, invalid, warning
from beam_xform.model.paths import Path
from beam_xform.transforms.directive import (
    Counts,
    Effect,
    Example,
    Inputs,
    Protection,
    Signature,
    Takes,
)
from beam_xform.transforms.parameters import Column, Text
from beam_xform.transforms.value_directive import Changed, ValueDirective


class Replace(ValueDirective):
    r"""Replaces each match of PATTERN, in [RE2's syntax](https://github.com/google/re2/wiki/Syntax),
    with TEXT. In TEXT, `\1` stands for the first group and `\\` for a backslash. The run counts the
    values that it changes, and warns if there is none."""

    keyword = "replace"
    summary = "Text that matches a pattern is replaced. The rest stays."
    column = Column("COL")
    pattern = Text("PATTERN")
    text = Text("TEXT")
    signature = Signature(
        Effect.REPLACES, Takes("text", pa.types.is_string), Protection.PART, keeps_type=True
    )
    examples = (
        Example(r"replace zip ^(\d{3}).* \1", {"zip": "94107-1234"}, {"zip": "941"}),
        Example(
            'replace note "Dr [A-Z][a-z]+" doctor',
            {"note": "Dr Obi, Dr Park"},
            {"note": "doctor, doctor"},
        ),
        Example('replace email ^[^@]*@ ""', {"email": "ada@example.com"}, {"email": "example.com"}),
    )
    counters = {"replaced": None}

    def check(self, schema: pa.Schema, path: Path) -> None:
        super().check(schema, path)
        try:
            self._replaced(pa.array([""]))
        except pa.ArrowInvalid as flaw:
            raise invalid("syntax", f"RE2 cannot use that PATTERN and TEXT: {flaw}") from None

    def remarks(self, counts: Counts) -> Iterator[Finding]:
        yield from super().remarks(counts)
        if not counts["replaced"]:
            yield warning("filter-unmatched", f"{self.label}: the pattern changed no value.")

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        text = values.cast(pa.string())
        replaced = self._replaced(text)
        return Changed(replaced, {"replaced": pc.not_equal(text, replaced).true_count})

    def hidden(self, values: pa.Array) -> pa.Array:
        """A value with no match goes out as it is."""
        text = values.cast(pa.string())
        return pc.if_else(pc.equal(text, self._replaced(text)), None, text)

    def _replaced(self, text: pa.StringArray) -> pa.StringArray:
        return pc.replace_substring_regex(text, self.pattern, self.text)
