import re
from decimal import Decimal, localcontext

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import invalid
from beam_xform.model import paths, types
from beam_xform.model.paths import Path
from beam_xform.transforms.directive import Effect, Example, Inputs, Protection, Signature, Takes
from beam_xform.transforms.literals import literal
from beam_xform.transforms.parameters import Column, Text
from beam_xform.transforms.value_directive import Changed, ValueDirective


class Bucket(ValueDirective):
    """Moves a number down to the nearest multiple of WIDTH, which is read as the column's type. A
    number whose lower edge the type cannot hold makes a bad row."""

    keyword = "bucket"
    summary = "Rounded down to a band, which still shows the rough size."
    column = Column("COL")
    width = Text("WIDTH")
    signature = Signature(
        Effect.REPLACES,
        Takes("number", types.is_number),
        Protection.PART,
        keeps_type=True,
        keeps_length=True,
        may_reject=True,
    )
    examples = (
        Example("bucket age 10", {"age": 37}, {"age": 30}),
        Example("bucket balance 100", {"balance": -1}, {"balance": -100}),
        Example("bucket height 0.1", {"height": 1.79}, {"height": 1.7}),
    )

    def check(self, schema: pa.Schema, path: Path) -> None:
        super().check(schema, path)
        if not re.fullmatch(r"(?=.*[1-9])\d{1,38}(\.\d{1,15})?", self.width):
            raise invalid("syntax", "WIDTH must be a number above 0, such as 10 or 0.5.")
        literal(self.width, types.plain(paths.field_at(schema, path).type), "WIDTH")

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        if values.null_count == len(values):
            return Changed(values)
        if pa.types.is_floating(values.type):
            return Changed(_floor_of_floats(values, Decimal(self.width)))
        width = literal(self.width, values.type, "WIDTH")
        too_low = pc.less(values, _lowest_edge(width)).fill_null(False)
        safe = pc.if_else(too_low, None, values) if too_low.true_count else values
        edges = pc.round_to_multiple(safe, width, round_mode="down")
        return Changed(edges, bad={"a number whose band starts below its type's range": too_low})


def _lowest_edge(width: pa.Scalar) -> pa.Scalar:
    kind, step = width.type, width.as_py()
    if pa.types.is_decimal(kind):
        with localcontext(prec=2 * kind.precision):
            largest = Decimal(10**kind.precision - 1).scaleb(-kind.scale)
            return pa.scalar(-(largest // step * step), kind)
    return pa.scalar(-(-int(np.iinfo(str(kind)).min) // step * step), kind)


def _floor_of_floats(values: pa.Array, width: Decimal) -> pa.Array:
    """As if in decimal: 0.3 is in the band from 0.3, though 0.3 / 0.1 is a little under 3."""
    top, bottom = map(float, width.as_integer_ratio())
    numbers = values.to_numpy(zero_copy_only=False)
    with np.errstate(all="ignore"):
        bands = np.round(numbers.astype(np.float64) * bottom / top)
        nearest = (bands * top / bottom).astype(numbers.dtype)
        below = ((bands - 1) * top / bottom).astype(numbers.dtype)
    edges = np.where(np.isfinite(nearest), np.where(nearest > numbers, below, nearest), numbers)
    # Adding 0 turns -0.0, which would show the sign of a small number, into 0.0.
    return pa.array(edges + 0, values.type, mask=values.is_null().to_numpy(zero_copy_only=False))
