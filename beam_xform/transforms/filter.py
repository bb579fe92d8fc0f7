from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import Finding, invalid, warning
from beam_xform.model import paths, types
from beam_xform.model.chunk import Chunk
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
from beam_xform.transforms.parameters import Cell, Choice, Column, OneOrMore


class Filter(Directive):
    """Keeps only the rows whose value is, or is not, one of those given. Values are compared as
    the text that a CSV target would hold. NULL equals nothing: `in` removes its row and `not-in`
    keeps it. The run warns if none of the values occurs."""

    keyword = "filter"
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
        check_is_single(path, "filter")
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

    def apply(self, chunk: Chunk, path: Path, inputs: Inputs) -> Chunk:
        is_listed = pc.is_in(as_text(paths.values_at(chunk.batch, path)), pa.array(self.listed))
        rest = chunk.filtered(self.index, is_listed if self.test == "in" else pc.invert(is_listed))
        counts = {"filtered": chunk.count - rest.count, "matched": is_listed.true_count}
        return rest.counting(self.index, counts)


def _can_spell(kind: pa.DataType, text: str) -> bool:
    if not pa.types.is_primitive(kind) or pa.types.is_time(kind):
        return True
    try:
        return bool(as_text(pa.array([text]).cast(kind))[0].as_py() == text)
    except pa.ArrowNotImplementedError:
        return True
    except pa.ArrowInvalid:
        return pa.types.is_temporal(kind) and text.endswith("infinity")
