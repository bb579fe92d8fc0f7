"""Sets of key values. A key is one text, so that an integer in one file joins digits in another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl
import pyarrow as pa

from beam_xform.errors import RunError
from beam_xform.model import arrays
from beam_xform.plan.subset import End
from beam_xform.transforms.pseudonyms import fixed_text

MOST_KEYS = 5_000_000
"""The most distinct values of one key that a subset may have."""
_NO_KEYS = pl.Series(dtype=pl.String)


def keys_of(rows: pa.RecordBatch, columns: Sequence[str]) -> pl.Series:
    """NULL where any of the columns is, since such a row refers to nothing."""
    cells = [pl.Series(fixed_text(arrays.plain(rows[name])), dtype=pl.String) for name in columns]
    if len(cells) == 1:
        return cells[0]
    parts = [cell.str.encode("hex") for cell in cells]
    return pl.select(pl.concat_str(map(pl.lit, parts), separator=",")).to_series()


@dataclass(frozen=True, repr=False)
class KeySet:
    _sorted: pl.Series

    @classmethod
    def of(cls, *keys: pl.Series) -> Self:
        return cls(pl.concat([_NO_KEYS, *keys]).drop_nulls().unique().sort().rechunk())

    def __len__(self) -> int:
        return len(self._sorted)

    def has(self, keys: pl.Series) -> pl.Series:
        """A binary search, because a join would hash the whole set again for each chunk."""
        if self._sorted.is_empty():
            return pl.repeat(False, len(keys), eager=True)
        places = self._sorted.search_sorted(keys.fill_null("")).clip(upper_bound=len(self) - 1)
        return (self._sorted.gather(places) == keys).fill_null(False)

    def with_more(self, *keys: pl.Series) -> Self:
        return self.of(self._sorted, *keys)

    def without(self, other: Self) -> Self:
        return type(self)(self._sorted.filter(~other.has(self._sorted)))

    def slices(self, length: int) -> Iterator[Self]:
        return (type(self)(self._sorted.slice(at, length)) for at in range(0, len(self), length))

    def as_table(self, columns: Sequence[str]) -> pa.Table:
        """The keys taken apart again, as text."""
        cells = [self._sorted]
        if len(columns) > 1:
            parts = self._sorted.str.split(",").list
            cells = [parts.get(at).str.decode("hex") for at in range(len(columns))]
        return pa.table([cell.to_arrow().cast(pa.string()) for cell in cells], names=columns)


class Gathering:
    """The distinct values of a key, as they arrive chunk by chunk. It refuses too many."""

    def __init__(self, end: End) -> None:
        self._end, self._merged, self._taken = end, KeySet.of(), KeySet.of()
        self._waiting: list[pl.Series] = []
        self._count = 0

    def add(self, keys: pl.Series) -> None:
        self._waiting.append(distinct := keys.unique())
        self._count += len(distinct)
        if self._count > MOST_KEYS:
            self.all()

    def all(self) -> KeySet:
        if self._waiting:
            self._merged, self._waiting, self._count = self._merged.with_more(*self._waiting), [], 0
        if len(self._merged) > MOST_KEYS:
            raise RunError(
                f"The subset has more than {MOST_KEYS:,} values of {self._end}. Choose fewer rows."
            )
        return self._merged

    def take_new(self) -> KeySet:
        """Those that have arrived since it was last asked."""
        earlier, self._taken = self._taken, self.all()
        return KeySet(_NO_KEYS) if earlier is self._taken else self._taken.without(earlier)
