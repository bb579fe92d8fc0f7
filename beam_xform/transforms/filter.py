"""The three forms of `filter`. Their tests also serve as the conditions of "when"."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import Finding, invalid, warning
from beam_xform.model import paths, types
from beam_xform.model.chunk import Chunk
from beam_xform.model.names import quote
from beam_xform.model.paths import Path
from beam_xform.model.text import as_text
from beam_xform.transforms.directive import (
    Counts,
    Directive,
    Effect,
    Example,
    Inputs,
    Signature,
    Takes,
    check_is_single,
)
from beam_xform.transforms.literals import literal
from beam_xform.transforms.parameters import Cell, Choice, Column, OneOrMore, words_of

_COMPARISONS = {"<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal}


class _Filter(Directive):
    keyword = "filter"
    summary = "Decides which rows are copied. This changes no value."
    test: Choice

    @classmethod
    def recognises(cls, text: str) -> bool:
        return super().recognises(text) and "".join(words_of(text)[2:3]).lower() in cls.test.choices

    def passes(self, values: pa.Array) -> pa.BooleanArray:
        """Never NULL."""
        raise NotImplementedError

    def check(self, schema: pa.Schema, path: Path) -> None:
        super().check(schema, path)
        check_is_single(path, "filter")

    def apply(self, chunk: Chunk, path: Path, inputs: Inputs) -> Chunk:
        passes = self.passes(paths.values_at(chunk.batch, path))
        rest = chunk.filtered(self.index, passes)
        counts = {"filtered": chunk.count - rest.count, **self.other_counts(passes)}
        return rest.counting(self.index, counts)

    def other_counts(self, passes: pa.BooleanArray) -> Counts:
        return {}


class Filter(_Filter):
    """Keeps only the rows whose value is, or is not, one of those given. Values are compared as
    the text that a CSV target would hold, and `ö` equals `o` with a combining accent. NULL equals
    nothing: `in` removes its row and `not-in` keeps it. The run warns if none of the values
    occurs."""

    column = Column("COL")
    test = Choice("in", "not-in")
    listed = OneOrMore(Cell("VALUE"))
    signature = Signature(
        Effect.FILTERS,
        Takes("unnested", lambda kind: not pa.types.is_nested(kind)),
        keeps_distinct=True,
    )
    examples = (
        Example("filter client in 100 200", {"client": 100}, {"client": 100}),
        Example("filter client in 100 200", {"client": 300}, None),
        Example("filter client not-in 100", {"client": None}, {"client": None}),
    )
    counters = {"filtered": None, "matched": None}

    def check(self, schema: pa.Schema, path: Path) -> None:
        super().check(schema, path)
        kind = types.plain(paths.field_at(schema, path).type)
        for number, value in enumerate(self.listed, 1):
            if not _can_spell(kind, value):
                raise invalid(
                    "wrong-type",
                    f"Value {number} can match no row, as no {types.type_name(kind)} is spelt "
                    "like that. Write it as preview shows it.",
                )

    def remarks(self, counts: Counts) -> Iterator[Finding]:
        if not counts["matched"] and (counts["filtered"] or self.test == "not-in"):
            yield warning("filter-unmatched", f"{self.label}: no row has any of the values.")

    def passes(self, values: pa.Array) -> pa.BooleanArray:
        forms = [unicodedata.normalize(form, v) for v in self.listed for form in ("NFC", "NFD")]
        is_listed = pc.is_in(as_text(values), pa.array([*self.listed, *forms]))
        return is_listed if self.test == "in" else pc.invert(is_listed)

    def other_counts(self, passes: pa.BooleanArray) -> Counts:
        return {"matched": passes.true_count if self.test == "in" else passes.false_count}


class FilterByComparison(_Filter):
    """Keeps only the rows whose value compares so with VALUE, which is read as the column's type.
    Text is compared by code points, so a number or date in a CSV file needs its `type`. A row with
    NULL is removed."""

    variant = "compare"
    column = Column("COL")
    test = Choice(*_COMPARISONS)
    bound = Cell("VALUE")
    signature = Signature(
        Effect.FILTERS,
        Takes(
            "number, date, time, timestamp and text",
            lambda kind: types.is_number(kind) or pa.types.is_temporal(kind) or kind == pa.string(),
        ),
        keeps_distinct=True,
    )
    examples = (
        Example("filter age >= 18", {"age": 18}, {"age": 18}),
        Example("filter age >= 18", {"age": 9}, None),
        Example(
            "filter born < 2000-01-01", {"born": date(1969, 7, 20)}, {"born": date(1969, 7, 20)}
        ),
    )
    counters = {"filtered": None}

    def check(self, schema: pa.Schema, path: Path) -> None:
        super().check(schema, path)
        kind = types.plain(paths.field_at(schema, path).type)
        if kind == pa.string() and re.fullmatch(r"[-+]?\d+(\.\d+)?", self.bound):
            raise invalid(
                "wrong-type",
                f"{quote(str(path))} is text, in which 9 comes after 10. To compare numbers, give "
                'it a "type" in the job\'s "columns".',
            )
        literal(self.bound, kind, "VALUE")

    def passes(self, values: pa.Array) -> pa.BooleanArray:
        if values.type == pa.null():
            return pa.repeat(False, len(values))
        bound = literal(self.bound, values.type, "VALUE")
        return _COMPARISONS[self.test](values, bound).fill_null(False)


class FilterByNull(_Filter):
    """Keeps only the rows whose value is, or is not, NULL."""

    variant = "null"
    column = Column("COL")
    test = Choice("is-null", "not-null")
    signature = Signature(Effect.FILTERS, keeps_distinct=True)
    examples = (
        Example("filter left is-null", {"id": 1, "left": None}, {"id": 1, "left": None}),
        Example("filter left is-null", {"id": 1, "left": "2024"}, None),
    )
    counters = {"filtered": None}

    def passes(self, values: pa.Array) -> pa.BooleanArray:
        return values.is_null() if self.test == "is-null" else values.is_valid()


def _can_spell(kind: pa.DataType, text: str) -> bool:
    if not pa.types.is_primitive(kind) or pa.types.is_time(kind):
        return True
    try:
        return bool(as_text(pa.array([text]).cast(kind))[0].as_py() == text)
    except pa.ArrowNotImplementedError:
        return True
    except pa.ArrowInvalid:
        return pa.types.is_temporal(kind) and text.endswith("infinity")
