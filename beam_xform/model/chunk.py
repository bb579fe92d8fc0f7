"""The element that flows through the pipeline: some rows of a table, and their counts so far."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import reduce
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beam_xform.errors import RunError
from beam_xform.model import arrays
from beam_xform.model.names import quote

Key = TypeVar("Key")
Order = tuple[int, ...]
"""Where a chunk stands in its table. Sorting by it restores the source's order."""


@dataclass(frozen=True)
class Reject:
    """A row that could not be read or transformed, known by its place and never by its content."""

    file: str
    line: int
    column: str | None
    reason: str
    step: str | None = None
    """The label of the directive that could not take it."""

    def stored(self) -> dict[str, object]:
        return {key: value for key, value in asdict(self).items() if key != "step" or value}

    def __str__(self) -> str:
        column = f", column {quote(self.column)}" if self.column else ""
        return f"{self.file}, line {self.line}{column}: {self.reason}"


def check_rejects(rejects: Sequence[Reject], limit: int) -> None:
    if len(rejects) > limit:
        raise too_many_rejects(rejects[0], limit)


def too_many_rejects(example: Reject, limit: int) -> RunError:
    if not limit:
        return RunError(f'{example}. Mend the row, or let "maxRejects" set such rows aside.')
    return RunError(f'More rows than the {limit} of "maxRejects" are bad. One is {example}.')


Lines = NDArray[np.int64]
"""The line on which each row starts or, where there are no lines, the row's number from 1."""


def places_in(file: str, lines: Lines) -> pa.RecordBatch:
    files = pa.DictionaryArray.from_arrays(np.zeros(len(lines), np.int32), [file])
    return pa.record_batch({"file": files, "line": lines})


def added(counters: Iterable[Counter[Key]]) -> Counter[Key]:
    total: Counter[Key] = Counter()
    for counter in counters:
        total.update(counter)
    return total


@dataclass(frozen=True)
class Tally:
    rows: Counter[str] = field(default_factory=Counter)
    """read, written, filtered, rejected and blank. Of a table that a subset reduces, also its
    total, and whether that is estimated."""
    entries: Counter[tuple[int, str]] = field(default_factory=Counter)
    """What each directive counted, by its index and the counter's name."""
    rejects: tuple[Reject, ...] = ()
    left_behind: frozenset[str] = frozenset()
    """Columns that were met only while reading."""

    @classmethod
    def total(cls, tallies: Iterable[Self]) -> Self:
        tallies = list(tallies)
        return cls(
            added(tally.rows for tally in tallies),
            added(tally.entries for tally in tallies),
            tuple(reject for tally in tallies for reject in tally.rejects),
            frozenset(name for tally in tallies for name in tally.left_behind),
        )


@dataclass(frozen=True, repr=False)
class Chunk:
    table: str
    order: Order
    batch: pa.RecordBatch
    tally: Tally = field(default_factory=Tally)
    source_values: Mapping[int, Sequence[pa.Array]] = field(default_factory=dict)
    """By a directive's index: what it needs of the rows as the source delivered them. They are
    set aside before the first directive runs, and each directive takes its own."""
    row_numbers: pa.Array | None = None
    """Each row's place before any filter, for a caller that pairs results with its own rows."""
    places: pa.RecordBatch | None = None
    """The `file` and `line` of each row, if a directive may have to say which one is bad."""

    def __repr__(self) -> str:
        # Runners print elements in their logs, so this must show no value.
        return f"Chunk({self.table!r}, {self.order}, {self.batch.num_rows} rows)"

    @property
    def count(self) -> int:
        """How many rows the report counts it as."""
        return int(self.batch.num_rows)

    def with_batch(self, batch: pa.RecordBatch) -> Self:
        return replace(self, batch=batch)

    def counting(self, index: int, counts: Mapping[str, int]) -> Self:
        """Adds to the counters of the directive with that index."""
        if not counts:
            return self
        entries = Counter({(index, name): count for name, count in counts.items()})
        return replace(self, tally=Tally.total([self.tally, Tally(entries=entries)]))

    def filtered(self, index: int, passes: pa.BooleanArray) -> Self:
        """The rows that are left by the filter with that index."""
        return self.keeping(passes)

    def rejecting(
        self, index: int, by_reason: Mapping[str, pa.BooleanArray], column: str, step: str
    ) -> Self:
        """Without the rows that the directive with that index cannot take, which become rejects.

        No row may have two reasons.
        """
        bad = reduce(pc.or_, by_reason.values())
        kept, lost = self.filtered(index, pc.invert(bad)), self.only(bad).count
        rejects = tuple(
            Reject(*place, column, reason, step)
            for reason, rows in by_reason.items()
            for place in self._places_of(rows)
        )
        # Only changes need the last two. The delete of a bad row is no reject, and an update that
        # makes a row bad is read as two changes: a delete, and the reject.
        counts = Counter(
            rejected=len(rejects), filtered=lost - len(rejects), read=kept.count + lost - self.count
        )
        return replace(kept, tally=Tally.total([self.tally, Tally(counts, rejects=rejects)]))

    def _places_of(self, rows: pa.BooleanArray) -> list[tuple[str, int]]:
        if self.places is not None:
            return [(row["file"], row["line"]) for row in self.places.filter(rows).to_pylist()]
        numbers = (
            pc.indices_nonzero(rows) if self.row_numbers is None else self.row_numbers.filter(rows)
        )
        return [(self.table, number + 1) for number in numbers.to_pylist()]

    def keeping(self, rows: pa.BooleanArray) -> Self:
        """Only those rows, with the others counted as filtered."""
        return self._reduced_to(self.only(rows))

    def only(self, rows: pa.BooleanArray) -> Self:
        """Only those rows, with the counts left as they are."""
        return replace(
            self,
            batch=arrays.filtered(self.batch, rows),
            source_values={
                index: [values.filter(rows) for values in columns]
                for index, columns in self.source_values.items()
            },
            row_numbers=None if self.row_numbers is None else self.row_numbers.filter(rows),
            places=None if self.places is None else self.places.filter(rows),
        )

    def _reduced_to(self, kept: Self) -> Self:
        filtered = Tally(Counter(filtered=self.count - kept.count))
        return replace(kept, tally=Tally.total([self.tally, filtered]))
