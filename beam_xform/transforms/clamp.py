from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import invalid
from beam_xform.model import paths, types
from beam_xform.model.paths import Path
from beam_xform.transforms.directive import Effect, Example, Inputs, Protection, Signature, Takes
from beam_xform.transforms.literals import literal
from beam_xform.transforms.parameters import Column, Text
from beam_xform.transforms.value_directive import Changed, ValueDirective

_OPEN = "-"


class Clamp(ValueDirective):
    """Moves a value that lies outside MIN and MAX to that bound. The bounds are read as the
    column's type, and `-` leaves a side open."""

    keyword = "clamp"
    summary = "Extreme values are moved to a limit. All others stay as they are."
    column = Column("COL")
    least = Text("MIN")
    most = Text("MAX")
    signature = Signature(
        Effect.REPLACES,
        Takes(
            "number, date and timestamp",
            lambda kind: (
                types.is_number(kind) or pa.types.is_date(kind) or pa.types.is_timestamp(kind)
            ),
        ),
        Protection.PART,
        keeps_type=True,
        keeps_length=True,
    )
    examples = (
        Example("clamp age - 90", {"age": 97}, {"age": 90}),
        Example("clamp age 18 90", {"age": 37}, {"age": 37}),
        Example("clamp born 1935-01-01 -", {"born": date(1921, 5, 4)}, {"born": date(1935, 1, 1)}),
    )

    def check(self, schema: pa.Schema, path: Path) -> None:
        super().check(schema, path)
        kind = types.plain(paths.field_at(schema, path).type)
        least, most = self._bounds(kind)
        if self.least == self.most == _OPEN:
            raise invalid("syntax", "With both sides open, clamp would change nothing.")
        is_closed = _OPEN not in (self.least, self.most) and kind != pa.null()
        if is_closed and not pc.less_equal(least, most).as_py():
            raise invalid("syntax", "MIN must not be above MAX.")

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        if values.null_count == len(values):
            return Changed(values)
        for bound, is_beyond in zip(self._bounds(values.type), (pc.less, pc.greater), strict=True):
            if bound is not None:
                values = pc.if_else(is_beyond(values, bound), bound, values)
        return Changed(values)

    def hidden(self, values: pa.Array) -> pa.Array:
        """Values within the bounds go out as they are."""
        return pc.if_else(pc.equal(values, self.change(values, Inputs()).values), None, values)

    def _bounds(self, kind: pa.DataType) -> list[pa.Scalar | None]:
        given = {"MIN": self.least, "MAX": self.most}
        return [
            None if text == _OPEN else literal(text, kind, role) for role, text in given.items()
        ]
