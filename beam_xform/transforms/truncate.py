from datetime import date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.model import arrays
from beam_xform.transforms.directive import Effect, Example, Inputs, Protection, Signature, Takes
from beam_xform.transforms.parameters import Choice, Column
from beam_xform.transforms.value_directive import Changed, ValueDirective

_NUMPY_UNITS = {"year": "Y", "month": "M", "day": "D"}


class Truncate(ValueDirective):
    """Moves a date or timestamp to the start of its year, month or day, and keeps its type. A
    timestamp with a time zone is truncated on that zone's calendar."""

    keyword = "truncate"
    summary = "Cut down to its year, month or day."
    column = Column("COL")
    period = Choice(*_NUMPY_UNITS)
    signature = Signature(
        Effect.REPLACES,
        Takes(
            "date and timestamp", lambda kind: pa.types.is_date(kind) or pa.types.is_timestamp(kind)
        ),
        Protection.PART,
        keeps_type=True,
        keeps_length=True,
    )
    examples = (
        Example("truncate born year", {"born": date(1969, 7, 20)}, {"born": date(1969, 1, 1)}),
        Example(
            "truncate seen day",
            {"seen": datetime(2024, 1, 31, 17, 45)},
            {"seen": datetime(2024, 1, 31)},
        ),
    )

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        if (infinite := arrays.is_infinite(values)).true_count:
            finite = self.change(pc.if_else(infinite, None, values), inputs).values
            return Changed(pc.if_else(infinite, values, finite))
        if values.null_count == len(values):
            return Changed(values)
        if zone := getattr(values.type, "tz", None):
            starts = self._floor(pc.local_timestamp(values))
            # Where clocks change at midnight, the period starts at its first real moment.
            return Changed(
                pc.assume_timezone(starts, zone, ambiguous="earliest", nonexistent="latest")
            )
        return Changed(self._floor(values))

    def _floor(self, values: pa.Array) -> pa.Array:
        # NumPy, unlike Arrow, has a calendar for every year that the types can hold.
        moments = values.to_numpy(zero_copy_only=False)
        starts = moments.astype(f"datetime64[{_NUMPY_UNITS[self.period]}]").astype("datetime64[D]")
        return pa.array(starts, pa.date32(), from_pandas=True).cast(values.type)
