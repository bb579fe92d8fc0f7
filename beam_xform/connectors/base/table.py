"""A table of the source, and what the job asks of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Self

import pyarrow as pa

from beam_xform.job import spec
from beam_xform.model import arrays, names
from beam_xform.model.catalogue import CatalogueTable
from beam_xform.model.chunk import Chunk, Order


@dataclass(frozen=True)
class Request:
    """A table that the job wants, with the hints that a file needs for its schema to be found."""

    name: str
    """What the table is to be called in the target."""
    found: spec.Table
    """The table as `Source.tables` listed it."""
    entry: spec.Table
    words: Sequence[str] = ()
    """The columns and paths that the table's own directives name. They help to find a CSV file's
    header, or a JSON key that the first lines lack."""
    may_lack_columns: bool = False
    """Whether a table with no columns is of use, as it is to a copy of the whole structure."""
    decides_every_column: bool = False
    """Whether the job omits or refuses a column that it does not know, wherever that turns up."""
    recorded_types: Mapping[str, str] = field(default_factory=dict)
    """The Arrow type that a running replica's snapshot gave each column."""
    follows_schema: bool = False
    """If so, those columns stay in the table, in that order, even if the source has lost them."""
    is_dropped: bool = False
    """Whether the source has lost the whole table, so that only those columns are left of it."""
    recorded_key: tuple[str, ...] = ()
    recorded_drops: frozenset[str] = frozenset()
    """The recorded columns that the source had already lost at the last pass."""
    is_for_keys: bool = False
    """Whether it is wanted only to learn of its foreign keys, as it may be the target's own."""

    @classmethod
    def whole(cls, name: str) -> Self:
        """For a table of which the job says nothing."""
        table = spec.Table(table=name)
        return cls(name, table, table)

    def mentions(self, column: str) -> bool:
        return names.fold(column) in self._mentioned

    def mentioned(self, words: Collection[str]) -> set[str]:
        """Those that `mentions` is true of. It is quicker for many."""
        return set(compress(words, map(self._mentioned.__contains__, names.fold_each(words))))

    def declaration(self, column: str) -> spec.Column | None:
        alike = self._listed.get(names.fold(column), [])
        return next((entry for entry in alike if entry.name == column), alike[0] if alike else None)

    def typing(self, column: str) -> spec.Column | None:
        """The column's declaration, if that says how to read it."""
        declared = self.declaration(column)
        return declared if declared and (declared.type or declared.format) else None

    @cached_property
    def _listed(self) -> dict[str, list[spec.Column]]:
        listed: dict[str, list[spec.Column]] = {}
        for entry in self.entry.columns:
            if entry.name != spec.ALL:
                listed.setdefault(names.fold(entry.name), []).append(entry)
        return listed

    @cached_property
    def _mentioned(self) -> set[str]:
        return {start for word in self.words for start in names.starts(word)}.union(self._listed)


@dataclass(frozen=True)
class Usage:
    """What the plan has decided to do with a table, as far as that affects how it is read."""

    words: Sequence[str] = ()
    """The columns and paths that directives read."""
    keeps_spelling: bool = False
    """Whether the target is text, so that `1.10` can and must stay `1.10`."""
    copies_verbatim: bool = False
    """Whether the target has the source's own types, so that a column need not be parsed at all."""
    unselected: frozenset[str] = frozenset()
    discarded: frozenset[str] = frozenset()
    """The columns, folded, that are read only to be dropped or nullified."""
    only_renamed: frozenset[str] = frozenset()
    """The columns, folded, that are read only to be renamed."""
    leaves_unseen_behind: bool = False
    """Whether a column that turns up only while reading stays behind, or else stops the run."""

    def discards(self, column: str) -> bool:
        return column in self.unselected or names.fold(column) in self.discarded

    def reads(self, column: str) -> bool:
        return names.fold(column) in self._columns

    def reads_values(self, column: str) -> bool:
        return self.reads(column) and names.fold(column) not in self.only_renamed

    @cached_property
    def _columns(self) -> set[str]:
        return {start for word in self.words for start in names.starts(word)}


@dataclass(frozen=True)
class Piece:
    """A part of the work of reading a table. Only that table understands `extent`."""

    table: str
    order: Order
    extent: Any
    size: int = 8 << 20
    """About how many bytes it takes in the source."""


class Size(NamedTuple):
    rows: int
    is_estimate: bool


class SourceTable(CatalogueTable, ABC):
    default_format: spec.FileFormat = "parquet"
    """The format that a file target writes it in, unless the job names one."""

    def used_for(self, usage: Usage) -> Self:
        """The table with its columns typed for that use. Reads nothing."""
        return self

    def with_places(self) -> Self:
        """The table with `places` in its chunks, if finding them takes extra work."""
        return self

    def shares(self) -> Sequence[Piece]:
        """The coarse division that is known without reading any rows, such as one for each file."""
        return [Piece(self.name, (), None)]

    def split(self, share: Piece) -> Iterator[Piece]:
        """Divides a share into pieces of similar size. Runs on a worker."""
        yield share

    @abstractmethod
    def read(self, piece: Piece, columns: pa.Schema, max_rejects: int) -> Iterator[Chunk]:
        """Chunks of bounded size that have exactly those columns, with their rows counted."""

    def chunks(self, columns: pa.Schema, max_rejects: int) -> Iterator[Chunk]:
        """The table from its start, outside a pipeline."""
        for share in self.shares():
            for piece in self.split(share):
                yield from self.read(piece, columns, max_rejects)

    @property
    def searchable(self) -> Collection[str]:
        """The columns by which it can find rows without being read whole. A table that has any
        implements `search` and `size`."""
        return ()

    def search(self, order: Order, values: pa.Table) -> Piece:
        """The rows that equal one of those, as the source compares them. `values` has some of the
        searchable columns, as text. The piece holds them, so it must stay in this worker."""
        raise NotImplementedError

    def size(self) -> Size:
        raise NotImplementedError


def read_first_rows(
    table: SourceTable, columns: pa.Schema, rows: int, max_rejects: int
) -> pa.RecordBatch:
    batches = [arrays.empty_batch(columns)]
    for chunk in table.chunks(columns, max_rejects):
        batches.append(chunk.batch.slice(0, rows - sum(map(len, batches))))
        if sum(map(len, batches)) == rows:
            break
    return pa.concat_batches(batches)


Sampler = Callable[[SourceTable, pa.Schema, int, int], pa.RecordBatch]
"""Does what `read_first_rows` does."""
