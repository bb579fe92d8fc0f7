"""Finds and replaces values in a column of JSON documents, and leaves every other byte as it is."""

from contextlib import suppress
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

_BLOCK_BYTES = 1 << 19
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
        offsets = _offsets(text)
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

    def replaced(self, new: pa.StringArray) -> pa.Array:
        """The column, with that text in place of each match."""
        text = _text(self.column)
        content, offsets = arrays.content(text), _offsets(text)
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


def _in_block(
    text: pa.StringArray, steps: Steps, with_keys: bool
) -> tuple[Rows, Places, Places, Places]:
    """Each match's row, and where it starts and ends in that row."""
    lengths = _lengths(pc.ascii_trim(text, " \t\r\n"))
    if (broken := _unparsable(text, lengths)).any():
        text = pc.if_else(broken, "", text)
    scan, offsets = Scan(arrays.content(text)), _offsets(text)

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
    return np.asarray(pc.binary_length(text).to_numpy(), np.intp)


def _offsets(text: pa.StringArray) -> Places:
    return np.append(0, _lengths(text).cumsum())


def _unparsable(text: pa.StringArray, trimmed_lengths: Places) -> Flags:
    with suppress(msgspec.DecodeError, RecursionError):
        found = _ANY_JSON.decode_lines(arrays.content(arrays.concat(text, "\n")))
        # Two halves of a document in neighbouring rows parse as well, but to other lengths.
        lengths = np.fromiter(map(len, found), np.intp, len(found))
        if np.array_equal(lengths, trimmed_lengths[trimmed_lengths > 0]):
            return np.zeros(len(text), bool)
    parses = np.fromiter(map(_parses, text.to_pylist()), bool, len(text))
    return np.where(trimmed_lengths > 0, ~parses, False)


def _parses(text: str) -> bool:
    try:
        _ANY_JSON.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
