"""Texts as one array of characters, and the stretches of it that are to be replaced."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beam_xform.model import arrays

Vector = NDArray[Any]
_PORTION_BYTES = 2**20


class Kind(IntEnum):
    """Of two finds that cover the same characters, the earlier kind names them."""

    EMAIL = auto()
    PHONE = auto()
    CARD = auto()
    IBAN = auto()
    NATIONAL_ID = auto()
    IP = auto()
    URL = auto()
    REDACTED = auto()
    PERSON = auto()
    PLACE = auto()
    ORGANISATION = auto()


class Spans(NamedTuple):
    """Stretches of `Texts.codes`. None crosses from one text into the next."""

    starts: Vector
    ends: Vector
    kinds: Vector

    @classmethod
    def of(cls, kind: Kind, starts: Vector, ends: Vector) -> Self:
        return cls(starts, ends, np.full(len(starts), kind))

    @classmethod
    def union(cls, finds: Sequence["Spans"]) -> Self:
        """In order, with those that overlap made one and named after the first and longest."""
        nothing = np.empty((3, 0), np.int64)
        starts, ends, kinds = np.concatenate([nothing, *map(np.array, finds)], axis=1)
        order = np.lexsort((kinds, -ends, starts))
        starts, reach, kinds = starts[order], np.maximum.accumulate(ends[order]), kinds[order]
        opens = np.ones(len(starts), bool)
        opens[1:] = starts[1:] >= reach[:-1]
        return cls(starts[opens], reach[np.roll(opens, -1)], kinds[opens])

    def counts(self) -> Counter[Kind]:
        totals = np.bincount(self.kinds, minlength=max(Kind) + 1)
        return Counter({kind: int(totals[kind]) for kind in Kind})


@dataclass(frozen=True, repr=False)
class Texts:
    values: pa.StringArray
    codes: Vector
    """The code points of all the values, end to end."""
    bounds: Vector
    """Where each value starts in `codes`, and where the last one ends."""

    @classmethod
    def of(cls, values: pa.StringArray) -> Self:
        # Arrow lets a NULL have bytes behind it, which this takes away.
        values = arrays.concat(values.fill_null(""), "")
        codes = np.frombuffer(str(arrays.content(values), "utf-8").encode("utf-32-le"), "<u4")
        return cls(values, codes, np.append(0, np.cumsum(pc.utf8_length(values), dtype=np.int64)))

    def rows_at(self, places: Vector) -> Vector:
        return np.searchsorted(self.bounds, places, "right") - 1

    def translated(self, translate: Callable[[str], Any], dtype: Any) -> Vector:
        """A result for each character, from one call for each distinct character."""
        is_used = np.zeros(self.codes.max(initial=0) + 1, bool)
        is_used[self.codes] = True
        used = np.flatnonzero(is_used)
        results = np.array([translate(chr(code)) for code in used.tolist()], dtype)
        table = np.zeros(len(is_used), results.dtype)
        table[used] = results
        return table[self.codes]

    def covered(self, spans: Spans) -> pa.ListArray:
        """For each value, what its spans hold. They must be in order and apart."""
        pieces = self._cut_at(np.column_stack([spans.starts, spans.ends]).ravel())[::2]
        return pa.ListArray.from_arrays(np.searchsorted(spans.starts, self.bounds), pieces)

    def replaced(self, spans: Spans) -> pa.StringArray:
        """The values with `[KIND]` in place of each span. They must be in order and apart."""
        if not len(spans.starts):
            return self.values
        cuts = np.unique(np.concatenate([self.bounds, spans.starts, spans.ends]))
        labels = pa.array([f"[{kind.name}]" for kind in Kind])
        is_span = np.isin(cuts[:-1], spans.starts)
        pieces = arrays.spliced(self._cut_at(cuts), pa.array(is_span), labels.take(spans.kinds - 1))
        rows = pa.ListArray.from_arrays(np.searchsorted(cuts, self.bounds), pieces)
        return pc.binary_join(rows, "")

    def _cut_at(self, places: Vector) -> pa.StringArray:
        """The text between each place and the next."""
        content = arrays.content(self.values)
        if len(content) > len(self.codes):
            starts_character = np.frombuffer(content, np.uint8) & 0xC0 != 0x80
            places = np.append(np.flatnonzero(starts_character), len(content))[places]
        return strings(content, places if len(places) else np.zeros(1))


def strings(content: Any, bounds: Vector) -> pa.StringArray:
    offsets = pa.py_buffer(bounds.astype(np.int32))
    return pa.StringArray.from_buffers(len(bounds) - 1, offsets, pa.py_buffer(content))


def portions(values: pa.StringArray) -> Iterator[slice]:
    """Runs of rows with about a megabyte of text, as a search takes many times that in memory."""
    sizes = np.cumsum(pc.binary_length(values).fill_null(0), dtype=np.int64)
    ends = [*(np.flatnonzero(np.diff(sizes // _PORTION_BYTES)) + 1).tolist(), len(values)]
    return map(slice, [0, *ends], ends)
