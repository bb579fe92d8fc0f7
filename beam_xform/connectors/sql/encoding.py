"""Formats Arrow values as the text that databases read. It is the inverse of `decoding`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.model import arrays, types
from beam_xform.model.text import as_text
from beam_xform.model.types import INFINITE_DAYS, INFINITE_TICKS

_ORDINARY_DAYS = range(-719_162, 2_932_897)
"""The years 1 to 9999."""
_TICKS_PER_DAY = 86_400_000_000


def sql_text(values: pa.Array) -> pa.StringArray:
    """Like `as_text`, but JSON stays JSON, and dates and timestamps are written as in SQL."""
    kind = values.type
    if kind == types.JSON:
        return values.storage
    if kind == types.UUID:
        digits = to_hex(values.storage)
        cuts = [(0, 8), (8, 12), (12, 16), (16, 20), (20, 32)]
        groups = (pc.utf8_slice_codeunits(digits, *cut) for cut in cuts)
        return pc.binary_join_element_wise(*groups, "-")
    if kind == pa.date32() or (pa.types.is_timestamp(kind) and kind.unit == "us"):
        return _dates_or_timestamps(values)
    return as_text(values)


def to_hex(values: pa.Array) -> pa.StringArray:
    import polars as pl

    return pl.Series(values.cast(pa.binary())).bin.encode("hex").to_arrow().cast(pa.string())


def _dates_or_timestamps(values: pa.Array) -> pa.StringArray:
    is_date = values.type == pa.date32()
    ticks = values.cast(pa.int32() if is_date else pa.int64())
    per_day, zone = (1, "") if is_date else (_TICKS_PER_DAY, "Z" if values.type.tz else "")
    infinite = INFINITE_DAYS if is_date else INFINITE_TICKS

    def spell(tick: int) -> str:
        if abs(tick) == infinite:
            return "infinity" if tick > 0 else "-infinity"
        moment = str(np.datetime64(tick, "D" if is_date else "us")).replace("T", " ")
        year, rest = int(moment[: (end := moment.index("-", 1))]), moment[end:] + zone
        return f"{year:04}{rest}" if year > 0 else f"{1 - year:04}{rest} BC"

    # The zone is dropped first, because Arrow would look it up for each value, even for UTC.
    text = (values if is_date else ticks.cast(pa.timestamp("us"))).cast(pa.string())
    rare = pc.or_(
        pc.less(ticks, _ORDINARY_DAYS.start * per_day),
        pc.greater_equal(ticks, _ORDINARY_DAYS.stop * per_day),
    )
    text = arrays.concat(text, zone) if zone else text
    if not rare.true_count:
        return text
    rare = rare.fill_null(False)
    # Each distinct value is formatted once, because infinity can fill a whole column.
    spellings = arrays.per_distinct(ticks.filter(rare), lambda each: arrays.spell_each(each, spell))
    return pc.replace_with_mask(text, rare, spellings)
