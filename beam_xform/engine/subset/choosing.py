"""Follows keys from the seeds until no new value turns up: first down to children, then up.

It reads only the columns of keys, and keeps only their distinct values. A table needs no primary
key, since its rows are known by the values through which they were found.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import polars as pl
import pyarrow as pa

from beam_xform.connectors.base import Piece, SourceTable
from beam_xform.engine.subset.keys import Gathering, KeySet, keys_of
from beam_xform.engine.subset.table import Match, ReducedTable, schema_of
from beam_xform.model import arrays
from beam_xform.plan.seeds import Seed, Where
from beam_xform.plan.subset import End, Subset, is_unique

REMEMBERED_BYTES = 256 << 20
"""The keys of files are kept up to this size, as a cycle would have them read again and again."""
Rows = Mapping[End, pl.Series]
"""Some rows of a table, as the keys that they have at each of its ends."""


def choose(
    subset: Subset, tables: Mapping[str, SourceTable], max_rejects: int
) -> dict[str, SourceTable]:
    """The tables that the subset reduces, each with only its chosen rows."""
    sources = {**tables, **{table.name: table for table in subset.crossed}}
    closure = _Closure(subset, _KeyReader(subset, sources, max_rejects))
    closure.close()
    return {name: closure.reduced(tables[name]) for name in subset.reduced}


class _KeyReader:
    def __init__(self, subset: Subset, tables: Mapping[str, SourceTable], max_rejects: int) -> None:
        self.tables, self._max_rejects = tables, max_rejects
        self._ends: dict[str, set[End]] = defaultdict(set)
        for tie in (*subset.downward, *subset.upward):
            for end in tie:
                self._ends[end.table].add(end)
        self._remembered: dict[str, list[Rows]] = {}
        self._room = REMEMBERED_BYTES

    def of_seed(self, seed: Seed, identity: End | None) -> Iterator[Rows]:
        table, pieces = self.tables[seed.table], None
        for test in seed.tests:
            if isinstance(test, Where) and test.listed and test.path.column in table.searchable:
                listed = Match((test.path.column,), KeySet.of(pl.Series(test.listed)))
                pieces = _pieces(table, listed)
        ends = self._ends[seed.table] | ({identity} if identity else set())
        for batch in self._batches(table, pieces, ends, seed.columns):
            yield _keys(arrays.filtered(batch, seed.passes(batch)), ends)

    def matching(self, end: End, keys: KeySet) -> Iterator[Rows]:
        table, match, ends = self.tables[end.table], Match(end.columns, keys), self._ends[end.table]
        if not match.can_search(table):
            return (_among(rows, end, keys) for rows in self._scanned(table))
        found = (_keys(batch, ends) for batch in self._batches(table, _pieces(table, match), ends))
        # The source's own comparison counts where it can, as it may ignore case in its keys.
        is_exact = all(column in table.searchable for column in end.columns)
        return found if is_exact else (_among(rows, end, keys) for rows in found)

    def _scanned(self, table: SourceTable) -> Iterator[Rows]:
        if table.name in self._remembered:
            yield from self._remembered[table.name]
            return
        ends, held, size = self._ends[table.name], [], 0
        for batch in self._batches(table, None, ends):
            yield (rows := _keys(batch, ends))
            size += sum(int(keys.estimated_size()) + 16 * len(keys) for keys in rows.values())
            if size <= self._room:
                held.append(rows)
        if size <= self._room:
            self._remembered[table.name] = held
            self._room -= size

    def _batches(
        self,
        table: SourceTable,
        pieces: Iterable[Piece] | None,
        ends: Iterable[End],
        more: Sequence[str] = (),
    ) -> Iterator[pa.RecordBatch]:
        """Of those pieces, or else of the whole table."""
        columns = schema_of(table, [*more, *(name for end in ends for name in end.columns)])
        chunks = (
            table.chunks(columns, self._max_rejects)
            if pieces is None
            else (c for piece in pieces for c in table.read(piece, columns, self._max_rejects))
        )
        return (chunk.batch for chunk in chunks)


class _Closure:
    def __init__(self, subset: Subset, reader: _KeyReader) -> None:
        self._subset, self._reader = subset, reader
        self._children = {tie.child: Gathering(tie.child) for tie in subset.downward}
        """What to look for in each table that depends on the seeds."""
        self._parents = {tie.parent: Gathering(tie.parent) for tie in subset.upward}
        """What chosen rows refer to."""
        self._present = {
            end: Gathering(end)
            for end in self._parents
            if is_unique(reader.tables[end.table], end.columns)
        }
        """The unique keys of chosen rows, which need not be looked for again."""
        self._found: dict[End, Gathering] = {}
        """The values by which rows were found, as those rows spell them."""
        self._keyless: list[Seed] = []
        """The seeds that have to be tested again, as no key identifies their rows."""

    def close(self) -> None:
        for seed in self._subset.seeds:
            self._start_from(seed)
        for end, keys in _until_closed(self._children):
            for rows in self._reader.matching(end, keys):
                self._choose(rows, end, is_dependent=True)
        for end, keys in _until_closed(self._parents):
            if lacking := keys.without(self._present[end].all()) if end in self._present else keys:
                for rows in self._reader.matching(end, lacking):
                    self._choose(rows, end, is_dependent=False)

    def reduced(self, table: SourceTable) -> ReducedTable:
        matches = [
            Match(end.columns, found.all())
            for end, found in self._found.items()
            if end.table == table.name
        ]
        return ReducedTable(table, matches, [s for s in self._keyless if s.table == table.name])

    def _start_from(self, seed: Seed) -> None:
        key = self._reader.tables[seed.table].keys.primary
        identity = End(seed.table, key) if key else None
        is_keyless = not identity
        for rows in self._reader.of_seed(seed, identity):
            self._choose(rows, identity, is_dependent=True)
            # SQLite allows NULL in a primary key.
            is_keyless |= bool(identity and rows[identity].null_count())
        if is_keyless:
            self._keyless.append(seed)

    def _choose(self, rows: Rows, found_by: End | None, is_dependent: bool) -> None:
        if found_by and found_by.table in self._subset.reduced:
            self._found.setdefault(found_by, Gathering(found_by)).add(rows[found_by])
        for end in rows.keys() & self._present.keys():
            self._present[end].add(rows[end])
        for child, parent in self._subset.downward if is_dependent else ():
            if parent in rows:
                self._children[child].add(rows[parent])
        for child, parent in self._subset.upward:
            if child in rows:
                self._parents[parent].add(rows[child])


def _until_closed(wanted: Mapping[End, Gathering]) -> Iterator[tuple[End, KeySet]]:
    """Each end with its new keys, for as long as the caller adds any."""
    is_growing = True
    while is_growing:
        is_growing = False
        for end, gathering in wanted.items():
            if keys := gathering.take_new():
                is_growing = True
                yield end, keys


def _pieces(table: SourceTable, match: Match) -> Iterator[Piece]:
    return (part.piece(table, (number,)) for number, part in enumerate(match.divided()))


def _keys(batch: pa.RecordBatch, ends: Iterable[End]) -> Rows:
    return {end: keys_of(batch, end.columns) for end in ends}


def _among(rows: Rows, end: End, keys: KeySet) -> Rows:
    passes = keys.has(rows[end])
    return {each: values.filter(passes) for each, values in rows.items()}
