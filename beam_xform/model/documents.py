"""Finds and replaces values in a column of JSON documents, and leaves every other byte as it is."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.model import arrays, types
from beam_xform.model.json_scan import Flags, Places, Scan, Spans
from beam_xform.model.paths import Steps

MAX_DEPTH = 100
"""As in MySQL."""

_BLOCK_BYTES = 1 << 21
"""So much is scanned at a time, to stay in the processor's cache."""
_ANY_JSON = msgspec.json.Decoder(msgspec.Raw)


class Rows(NamedTuple):
    """What each row holds. NULL and blank text are none of these."""

    broken: Flags
    """Something that is not JSON, or is nested too deeply."""
    misshapen: Flags
    """A document with, say, an array or a string where the path expects an object."""
    sound: Flags


@dataclass(frozen=True, repr=False)
class Matches:
    """The values that a path names in a column of JSON or of text."""

    column: pa.Array
    rows: Rows
    row_numbers: Places
    """Of each value."""
    starts: Places
    ends: Places
    """Among the column's bytes."""

    @classmethod
    def of(cls, column: pa.Array, steps: Steps, with_keys: bool = False) -> Self:
        """`with_keys`, a match covers all that has to go for the value to leave its object."""
        text = _text(column)
        offsets = arrays.offsets(text)
        edges = np.unique(offsets.searchsorted(np.arange(_BLOCK_BYTES, offsets[-1], _BLOCK_BYTES)))
        blocks = []
        for first, end in zip([0, *edges], [*edges, len(text)], strict=True):
            rows, numbers, starts, ends = _in_block(text[first:end], steps, with_keys)
            row_starts = offsets[first + numbers]
            blocks.append((*rows, first + numbers, row_starts + starts, row_starts + ends))
        *flags, numbers, starts, ends = map(np.concatenate, zip(*blocks, strict=True))
        return cls(column, Rows(*flags), numbers, starts, ends)

    @property
    def text(self) -> pa.StringArray:
        """Each as its document spells it."""
        return arrays.excerpts(arrays.content(_text(self.column)), self.starts, self.ends)

    def by_row(self, values: pa.Array, numbers: Places | slice = slice(None)) -> pa.ListArray:
        """A list for each row, of values that belong to the matches with those numbers."""
        offsets = self.row_numbers[numbers].searchsorted(np.arange(len(self.column) + 1))
        return pa.ListArray.from_arrays(offsets.astype(np.int32), values)

    def replaced(self, new: pa.StringArray) -> pa.Array:
        """The column, with that text in place of each match."""
        text = _text(self.column)
        content, offsets = arrays.content(text), arrays.offsets(text)
        kept = arrays.excerpts(
            content, np.append(0, self.ends), np.append(self.starts, offsets[-1])
        )
        joined = arrays.concat(kept, pa.concat_arrays([new, pa.array([""])]))
        growth = _lengths(new) - (self.ends - self.starts)
        offsets[1:] += np.bincount(self.row_numbers, growth, len(text)).cumsum().astype(np.intp)
        valid = self.column.is_valid().buffers()[1] if self.column.null_count else None
        return arrays.strings(arrays.content(joined), offsets, valid).cast(self.column.type)


def readable(column: pa.Array) -> pa.Array:
    """Those of the values that are documents, as JSON."""
    return Matches.of(column, steps=()).text.cast(types.JSON)


def values_at(column: pa.Array, steps: Steps) -> pa.ListArray:
    """For each row, the JSON values at the path."""
    matches = Matches.of(column, steps)
    return matches.by_row(matches.text.cast(types.JSON))


def remainder(column: pa.Array, taken: Iterable[Steps]) -> pa.StructArray:
    """For each row, its document with null at those paths, or else the text that is no JSON."""
    for steps in taken:
        matches = Matches.of(column, steps)
        column = matches.replaced(pa.repeat("null", len(matches.starts)))
    whole = Matches.of(column, steps=())
    others = pc.if_else(whole.rows.broken, _text(column), None)
    parts = [whole.by_row(whole.text.cast(types.JSON)), others]
    return pa.StructArray.from_arrays(parts, ["document", "text"])


def _in_block(
    text: pa.StringArray, steps: Steps, with_keys: bool
) -> tuple[Rows, Places, Places, Places]:
    """Each match's row, and where it starts and ends in that row."""
    trimmed = pc.ascii_trim(text, " \t\r\n")
    lengths, broken = _lengths(trimmed), np.zeros(len(text), bool)
    if not (scan := _scan_if_all_parse(text, trimmed)):
        broken = ~np.fromiter(map(_parses, text.to_pylist()), bool, len(text)) & (lengths > 0)
        text = pc.if_else(broken, "", text)
        scan = Scan(arrays.content(text))
    offsets = arrays.offsets(text)

    def rows_of(places: Places) -> Places:
        return offsets.searchsorted(places, "right") - 1

    broken[rows_of(scan.deeper_than(MAX_DEPTH))] = True
    parsed = (lengths > 0) & ~broken
    firsts = scan.skip_space(offsets[:-1][parsed])
    found, obstacles = scan.follow(Spans(firsts, firsts, firsts + lengths[parsed]), steps)
    starts, ends = scan.with_commas(found) if with_keys else (found.starts, found.ends)
    misshapen = np.bincount(rows_of(obstacles), minlength=len(text)) > 0
    numbers = rows_of(starts)
    rows = Rows(broken, misshapen, parsed & ~misshapen)
    return rows, numbers, starts - offsets[numbers], ends - offsets[numbers]


def _text(column: pa.Array) -> pa.StringArray:
    text = column.storage if column.type == types.JSON else column
    return text.fill_null("") if text.null_count else text


def _lengths(text: pa.StringArray) -> Places:
    return np.diff(arrays.offsets(text))


def _scan_if_all_parse(text: pa.StringArray, trimmed: pa.StringArray) -> Scan | None:
    """Parses all the rows in one call. It passes only objects, arrays, nulls and blanks."""
    lengths = _lengths(trimmed)
    is_nested = (lengths > 0) & np.asarray(pc.not_equal(trimmed, "null"))
    nested = trimmed if is_nested.all() else trimmed.filter(is_nested)
    together = pc.binary_join(pa.ListArray.from_arrays([0, len(nested)], nested), ",")
    if not _parses(b"".join([b"[", arrays.content(together), b"]"])):
        return None
    # Two halves of a document in neighbouring rows parse as well, but do not end with their rows.
    scan = Scan(arrays.content(text))
    starts = scan.skip_space(arrays.offsets(text)[:-1][is_nested])
    lasts = starts + lengths[is_nested] - 1
    return (
        scan if np.array_equal(scan.outermost(), np.column_stack([starts, lasts]).ravel()) else None
    )


def _parses(text: str | bytes) -> bool:
    try:
        _ANY_JSON.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
