"""A table that gives only its chosen rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl
import pyarrow as pa

from beam_xform.connectors.base import Piece, SourceTable
from beam_xform.engine.subset.keys import KeySet, keys_of
from beam_xform.model import arrays
from beam_xform.model.chunk import Chunk, Order, Tally
from beam_xform.plan.seeds import Seed

VALUES_PER_SEARCH = 10_000


@dataclass(frozen=True, repr=False)
class Match:
    """The rows that have one of those keys in those columns."""

    columns: tuple[str, ...]
    keys: KeySet

    def passes(self, rows: pa.RecordBatch) -> pl.Series:
        return self.keys.has(keys_of(rows, self.columns))

    def can_search(self, table: SourceTable) -> bool:
        return any(column in table.searchable for column in self.columns)

    def divided(self) -> Iterator["Match"]:
        """Into parts that one query can list."""
        length = max(1, VALUES_PER_SEARCH // len(self.columns))
        return (Match(self.columns, keys) for keys in self.keys.slices(length))

    def piece(self, table: SourceTable, order: Order) -> Piece:
        """It has more rows than match if some of the columns cannot be searched."""
        searched = [column for column in self.columns if column in table.searchable]
        return table.search(order, self.keys.as_table(self.columns).select(searched))


@dataclass(repr=False)
class ReducedTable(SourceTable):
    """Its rows are those that pass any of the matches or seeds. Its pieces hold no key."""

    whole: SourceTable
    matches: Sequence[Match]
    seeds: Sequence[Seed]

    def __post_init__(self) -> None:
        self.name, self.schema = self.whole.name, self.whole.schema
        self._tests: list[Match | Seed] = [*self.matches, *self.seeds]
        can_search = all(match.can_search(self.whole) for match in self.matches)
        self._is_scanned = bool(self.seeds) or not (self.whole.searchable and can_search)

    def shares(self) -> Sequence[Piece]:
        return self.whole.shares() if self._is_scanned else super().shares()

    def split(self, share: Piece) -> Iterator[Piece]:
        if self._is_scanned:
            return self.whole.split(share)
        # One more piece, the last, counts the whole table.
        return (Piece(self.name, (n,), n) for n in range(len(self._searches) + 1))

    def read(self, piece: Piece, columns: pa.Schema, max_rejects: int) -> Iterator[Chunk]:
        tested = [column for test in self._tests for column in test.columns]
        wider = schema_of(self.whole, [*columns.names, *tested])
        if self._is_scanned:
            for chunk in self.whole.read(piece, wider, max_rejects):
                counted = _keeping(chunk, self._passes(chunk.batch), columns)
                counted.tally.rows["total"] = chunk.tally.rows["read"]
                yield counted
        elif piece.extent < len(self._searches):
            own, earlier = self._searches[piece.extent]
            for chunk in self.whole.read(own.piece(self.whole, piece.order), wider, max_rejects):
                # A row that several searches find belongs to the first that has its exact key.
                passes = own.passes(chunk.batch)
                for match in earlier:
                    passes &= ~match.passes(chunk.batch)
                yield _keeping(chunk, passes, columns)
        else:
            size = self.whole.size()
            tally = Tally(Counter(total=size.rows, estimated=int(size.is_estimate)))
            yield Chunk(self.name, piece.order, arrays.empty_batch(columns), tally)

    @cached_property
    def _searches(self) -> list[tuple[Match, Sequence[Match]]]:
        """Each part of each match, with the matches before that one."""
        return [
            (part, self.matches[:at])
            for at, match in enumerate(self.matches)
            for part in match.divided()
        ]

    def _passes(self, rows: pa.RecordBatch) -> pl.Series:
        passes = pl.repeat(False, len(rows), eager=True)
        for test in self._tests:
            passes |= pl.Series(test.passes(rows))
        return passes


def schema_of(table: SourceTable, columns: Iterable[str]) -> pa.Schema:
    wanted = set(columns)
    return pa.schema(field for field in table.schema if field.name in wanted)


def _keeping(chunk: Chunk, rows: pl.Series, columns: pa.Schema) -> Chunk:
    """The other rows count as if they had never been read."""
    kept = chunk.with_batch(chunk.batch.select(columns.names)).only(rows.to_arrow())
    counts = chunk.tally.rows.copy()
    counts["read"] -= chunk.count - kept.count
    return replace(kept, tally=replace(chunk.tally, rows=counts))
