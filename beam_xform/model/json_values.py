"""The values inside JSON documents as typed columns, and the way back."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.model import arrays, types
from beam_xform.model.json_scan import Places
from beam_xform.model.text import as_json, as_text

_LEAP_YEAR = r"\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00"
_DAY = r"(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_DATE = rf"(\d{{4}}-({_DAY})|({_LEAP_YEAR})-02-29)"
_MINUTE = r"[T ]([01]\d|2[0-3]):[0-5]\d"
_OFFSET = r"(Z|[+-]\d\d(:?\d\d)?)"
_TO_MICROSECONDS = rf'^"{_DATE}{_MINUTE}(:[0-5]\d(\.\d{{1,6}}0{{0,3}})?)?{_OFFSET}?"$'
_TO_NANOSECONDS = rf'^"{_DATE}{_MINUTE}:[0-5]\d\.\d{{7,9}}{_OFFSET}?"$'
_YEARS_OF_NANOSECONDS = r'^"(1[7-9]|2[01])'
_FULL_WIDTH = len("2001-02-03T04:05:06.123456789")


@dataclass(frozen=True, repr=False)
class Group:
    """Those of some JSON values that are read as one type."""

    numbers: Places
    """Where each stands among them all."""
    text: pa.StringArray
    """As the documents spell them."""
    values: pa.Array

    def spelt(self, results: pa.Array) -> pa.StringArray:
        """The JSON text for what became of the values, as near to their own spelling as can be."""
        kind = results.type
        if pa.types.is_timestamp(kind) and kind == self.values.type:
            text = _spelt_like(results, self.text)
        elif pa.types.is_decimal(kind) and kind.scale > 0:
            text = pc.ascii_rtrim(pc.ascii_rtrim(as_text(results), "0"), ".")
        else:
            text = as_json(results)
        if kind == self.values.type and types.is_number(kind):
            text = pc.if_else(pc.equal(results, self.values), self.text, text)
        return text.fill_null("null")


def grouped(text: pa.StringArray, kinds: Collection[pa.DataType]) -> Iterator[Group]:
    """Each value goes to the first of `TYPES` that is among `kinds` and holds it exactly. JSON's
    null, and a value that none of them holds, are in no group."""
    left = np.flatnonzero(pc.not_equal(text, "null").to_numpy(zero_copy_only=False))
    for kind, read in _READERS.items():
        if kind in kinds and len(left):
            some = text if len(left) == len(text) else text.take(left)
            values = read(some, kind)
            fits = values.is_valid().to_numpy(zero_copy_only=False)
            if fits.all():
                yield Group(left, some, values)
            elif fits.any():
                yield Group(left[fits], some.filter(fits), values.filter(fits))
            left = left[~fits]


def _only(text: pa.StringArray, chosen: pa.BooleanArray) -> pa.StringArray:
    return text if chosen.true_count == len(text) else pc.if_else(chosen, text, None)


def _matching(text: pa.StringArray, pattern: str) -> pa.StringArray:
    return _only(text, pc.match_substring_regex(text, pattern))


def _unquoted(strings: pa.StringArray) -> pa.StringArray:
    return pc.binary_slice(strings.view(pa.binary()), 1, -1).view(pa.string())


def _strings(text: pa.StringArray, kind: pa.DataType) -> pa.StringArray:
    text = _only(text, pc.starts_with(text, '"'))
    if not arrays.occurring(text, "\\"):
        return _unquoted(text)
    lines = arrays.content(arrays.concat(text.fill_null("null"), "\n"))
    return pa.array(msgspec.json.Decoder().decode_lines(lines), kind)


def _integers(text: pa.StringArray, kind: pa.DataType) -> pa.Array:
    whole = _only(text, pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")))
    if kind == pa.int64() and not pc.greater(pc.binary_length(whole), 18).true_count:
        return whole.cast(kind)
    wide = _decimals(whole, pa.decimal128(38, 0))
    limits = np.iinfo(str(kind))
    fits = pc.and_(
        pc.greater_equal(wide, Decimal(limits.min)), pc.less_equal(wide, Decimal(limits.max))
    )
    return pc.if_else(fits, wide, None).cast(kind)


def _decimals(text: pa.StringArray, kind: pa.DataType) -> pa.Array:
    has_exponent = pc.match_substring_regex(text, r"^-?[\d.]+[eE][+-]?0*\d{1,2}$")
    text = arrays.patch(text, has_exponent, text, lambda number: f"{Decimal(number):f}")
    fraction = rf"(\.\d{{1,{kind.scale}}})?" if kind.scale else ""
    return _matching(text, rf"^-?\d{{1,{kind.precision - kind.scale}}}{fraction}$").cast(kind)


def _dates(text: pa.StringArray, kind: pa.DataType) -> pa.Array:
    return _unquoted(_matching(text, f'^"{_DATE}"$')).cast(kind)


def _timestamps(pattern: str, text: pa.StringArray, kind: pa.DataType) -> pa.Array:
    """The time on the clock, whatever the offset. That is put back afterwards."""
    if kind.unit == "ns":
        text = _matching(text, _YEARS_OF_NANOSECONDS)
    clock = _clock(_unquoted(_matching(text, pattern)))
    return (clock if kind.unit == "ns" else arrays.characters(clock, 0, _FULL_WIDTH - 3)).cast(kind)


def _clock(timestamps: pa.StringArray) -> pa.StringArray:
    """Without the offset."""
    after_date = pc.ascii_ltrim(arrays.characters(timestamps, 11), "0123456789:.")
    return _without_end(timestamps, pc.binary_length(after_date))


def _spelt_like(results: pa.Array, originals: pa.StringArray) -> pa.StringArray:
    """With the separator, the number of digits and the offset that each original has."""
    offsets = pc.ascii_ltrim(arrays.characters(originals, 12, -1), "0123456789:.")
    widths = pc.subtract(pc.binary_length(originals), pc.add(pc.binary_length(offsets), 2))
    full = arrays.concat(results.cast(pa.string()), "" if results.type.unit == "ns" else "000")
    clock = _without_end(full, pc.subtract(_FULL_WIDTH, widths))
    has_t = pc.match_substring(originals, "T")
    clock = pc.if_else(has_t, pc.replace_substring(clock, " ", "T"), clock)
    return arrays.concat('"', clock, offsets, '"')


def _without_end(text: pa.StringArray, counts: pa.Array) -> pa.StringArray:
    """Each value without that many of its last bytes."""
    valid, filled = text.is_valid(), text.fill_null("")
    ends = np.cumsum(lengths := pc.binary_length(filled).to_numpy())
    cuts = pc.if_else(valid, counts, 0).to_numpy()
    return _only(arrays.excerpts(arrays.content(filled), ends - lengths, ends - cuts), valid)


_READERS: dict[pa.DataType, Callable[[pa.StringArray, pa.DataType], pa.Array]] = {
    pa.string(): _strings,
    pa.int64(): _integers,
    pa.uint64(): _integers,
    pa.decimal128(38, 18): _decimals,
    pa.decimal256(76, 38): _decimals,
    pa.decimal256(76, 0): _decimals,
    pa.date32(): _dates,
    pa.timestamp("us"): partial(_timestamps, _TO_MICROSECONDS),
    pa.timestamp("ns"): partial(_timestamps, _TO_NANOSECONDS),
    pa.bool_(): lambda text, kind: _matching(text, "^(true|false)$").cast(kind),
    types.JSON: lambda text, kind: text.cast(kind),
}
TYPES = tuple(_READERS)
"""All that a value in a document can be read as, the most natural first."""
