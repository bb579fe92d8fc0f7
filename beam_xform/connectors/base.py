"""The interfaces that every source, change log and target implements.

Source tables, logs and targets are pickled into the graph, so they hold no connection and no
secret.

A job in changes mode first takes a snapshot, inside `ChangeLog.start`. From then on it goes in
passes, each with a run id of its own:

    launcher   with target.locked(run):  after = the position in target.report()
                                         until = log.end(after)
    graph      target.begin -> log.read(after, until) -> the directives
               -> target.stage -> target.commit, which stores the report
    launcher   log.confirm(the position in the new report)

All state is under "changes" in the report, and no connector has to look at it.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import Finding, RunError, warning
from beam_xform.job import spec
from beam_xform.model import arrays, names
from beam_xform.model.catalogue import CatalogueTable, Keys
from beam_xform.model.change import Changes, Position
from beam_xform.model.chunk import Chunk, Order, Reject
from beam_xform.model.findings import Findings, Note
from beam_xform.model.names import listing, quote

Report = dict[str, Any]
FORMAT_VERSION = 1
"""The format version of reports."""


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
    is_for_keys: bool = False
    """Whether it is wanted only to learn of its foreign keys, as it may be the target's own."""

    @classmethod
    def whole(cls, name: str) -> Self:
        """For a table of which the job says nothing."""
        table = spec.Table(table=name)
        return cls(name, table, table)

    def mentions(self, column: str) -> bool:
        folded = names.fold(column)
        return folded in self._named or folded in self._listed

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
    def _named(self) -> set[str]:
        return {start for word in self.words for start in names.starts(word)}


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


@dataclass(frozen=True)
class CapturedTable:
    """A table whose changes a job wants."""

    table: SourceTable
    columns: pa.Schema
    """Those that are replicated. Any other in the log stays behind."""
    key: tuple[str, ...]
    """The source columns that identify a row. Empty only if the target does not merge."""
    needs_whole_rows: bool = False
    """Whether the job may need a cell that an update leaves out of the log."""
    is_filtered: bool = False

    @property
    def name(self) -> str:
        return self.table.name

    def review_key(self) -> Iterator[Finding]:
        """Warns of a key that the source does not enforce. Only a database's catalogue can tell."""
        enforced = filter(None, [self.table.keys.primary, *self.table.keys.unique])
        if self.key and not any(set(key) <= set(self.key) for key in enforced):
            yield warning(
                "unenforced-key",
                f"The source does not keep ({listing(self.key)}) unique. Changes to two rows that "
                "share it, even within one statement, cannot be told apart. Add a unique index.",
            )


@dataclass(frozen=True)
class Start:
    position: Position
    tables: Sequence[SourceTable] = ()
    """The snapshot of each captured table, in order; none if the source has only changes. They
    show at least all that precedes `position`. They may show later changes too only if the log
    gives whole rows, so that applying those again is harmless."""


class ChangeLog(ABC):
    """Only `read` and `after_snapshot` run in the graph."""

    @abstractmethod
    def assess(self, position: Position | None) -> Iterator[Finding]:
        """Reports missing settings and grants, and a stored position that the log no longer has.
        Changes nothing. A finding about a table is placed with `at`."""

    @abstractmethod
    def start(self, abandoned: Position | None) -> AbstractContextManager[Start]:
        """Begins anew, and holds the snapshot open. `abandoned` is the position that the target
        has stored, if any: whatever the source retains for it is to be released."""

    @abstractmethod
    def end(self, after: Position) -> Position | None:
        """How far the log reaches now, or None if no further than `after`. Quick, as it is polled.

        The result is passed to `read` and never stored.
        """

    @abstractmethod
    def read(self, after: Position, until: Position) -> Iterator[Changes | Position]:
        """The committed changes between the two, and then, last and once, the position to store.

        Chunks are of bounded size, have the captured columns, and are in the log's order within
        each table. Their tallies count only what has no row, such as rejects and `left_behind`.
        It may be called again with the same positions, or be closed early. Raises RunError if the
        log no longer reaches back to `after`, or if a captured column is gone or has another type.
        """

    def after_snapshot(self, position: Position) -> Position:
        """The position to store, once every row of the snapshot is read. Runs in the graph."""
        return position

    def confirm(self, position: Position) -> None:  # noqa: B027 (most logs need not know)
        """The target has committed that position, so the source may forget what precedes it."""


class Source(ABC):
    has_rows: ClassVar[bool] = True
    """False if it holds only changes, so that there is nothing to take a snapshot of."""
    has_change_log: ClassVar[bool] = False
    declares_keys: ClassVar[bool] = False

    def __init__(self, settings: spec.Source) -> None:
        self.settings = settings

    @abstractmethod
    def tables(self, wanted: Sequence[spec.Table], note: Note) -> list[spec.Table]:
        """The tables that exist. `wanted` are those that the job names."""

    def discover(self, requests: Sequence[Request], findings: Findings) -> dict[str, SourceTable]:
        """The catalogue of all those tables, by name. One that cannot be read has a finding.

        A source that can ask about many tables at once overrides this, and not `describe`.
        """
        catalogue = {}
        for request in requests:
            with findings.catching(request.name):
                catalogue[request.name] = self.describe(request, findings.about(request.name))
        return catalogue

    def describe(self, request: Request, note: Note) -> SourceTable:
        raise NotImplementedError

    def change_log(self, tables: Sequence[CapturedTable], name: str) -> ChangeLog:
        """`name` tells the job from others that read the same source. It stays the same from run
        to run, and is made of lower-case letters, digits and underscores."""
        raise NotImplementedError

    def would_read(self, path: str) -> bool:
        """Whether a file at or under that path is, or would become, part of the source."""
        return False

    def holds_still(self, launcher_waits: bool) -> bool:
        """Whether a table that is read twice in a run gives the same rows."""
        return True

    @contextmanager
    def sampler(self) -> Iterator[Sampler]:
        """For reading the first rows of many tables in turn."""
        yield read_first_rows

    def assess(self, tables: Sequence[SourceTable], launcher_waits: bool) -> Iterator[Finding]:
        """Warns if those tables will not be read as of one moment."""
        yield from ()

    def snapshot(
        self, tables: Sequence[SourceTable]
    ) -> AbstractContextManager[Sequence[SourceTable]]:
        """The tables as of one moment, for as long as this is held, if the source can do that."""
        return nullcontext(tables)


@dataclass(frozen=True)
class OutputTable:
    name: str
    schema: pa.Schema
    default_format: spec.FileFormat
    keys: Keys = field(default_factory=Keys)
    """The primary and unique keys that the directives leave intact, by their new names."""
    takes_changes: bool = False
    """Whether changes follow its snapshot. Some targets then add columns of their own."""
    checks_new_keys: bool = False
    """Whether an insert, or a change of key, that finds more under its key than its `Claim`
    allows must stop the run. Two of the source's rows share the key then, and one would be lost."""
    lengths: Mapping[str, int] = field(default_factory=dict)
    """The most characters that each column holds, where the target's structure is given."""

    def allows_null(self, field: pa.Field) -> bool:
        return bool(field.nullable and field.name not in self.keys.primary)

    def check_required(self, batch: pa.RecordBatch) -> None:
        for column, values in zip(self.schema, batch.columns, strict=True):
            if values.null_count and not self.allows_null(column):
                raise RunError(
                    f"{quote(column.name)} of {self.name} is NULL in some row, but is NOT NULL "
                    'or in the primary key. Mend the row, or set "primaryKey".'
                )

    def check_lengths(self, batch: pa.RecordBatch) -> None:
        """The database would refuse such a value too, but without saying in which column."""
        for name, limit in self.lengths.items():
            values = batch[name]
            if values.type == pa.string() and pc.greater(pc.utf8_length(values), limit).true_count:
                raise RunError(
                    f"{quote(name)} of {self.name} holds {limit} characters in the target, and "
                    "some row has more. Choose a directive that keeps the length, such as mask."
                )


class WriteMode(Enum):
    REPLACE = auto()
    """The rows take the place of all that earlier runs wrote."""
    APPEND = auto()
    """Each change is added as a row."""
    MERGE = auto()
    """Each change is applied to the row with its primary key."""


@dataclass(frozen=True)
class Write:
    """What a run tells the target."""

    run: str
    mode: WriteMode = WriteMode.REPLACE
    overwrites: bool = False
    """Whether it may also replace what this tool did not write."""
    follows: str | None = None
    """To append or merge: the id of the run whose report this one started from."""


@dataclass(frozen=True)
class StagedTable:
    """All that a run has for one table, once every row is staged."""

    table: OutputTable
    parts: Sequence[str]
    """What `stage` returned, in the source's order. There may be none."""
    rejects: Sequence[Reject]


@dataclass(frozen=True)
class Written:
    """A table as `verify` finds it in the target."""

    table: SourceTable
    """It has the columns that are there, which need not be the job's."""
    retyped: frozenset[str] = frozenset()
    """The job's columns that now have another type."""


@dataclass(frozen=True)
class Stray:
    """A file in the target that belongs to none of the job's tables."""

    content: SourceTable
    """Its name is the file's path, with the values of partition folders hidden."""
    among: str | None = None
    """The table whose readers would take it for one of that table's parts."""


class Target(ABC):
    """`begin`, `stage` and `commit` run in the graph, where each may be run twice."""

    modes: ClassVar[frozenset[WriteMode]] = frozenset([WriteMode.REPLACE])
    enforces_keys: ClassVar[bool] = False
    """Whether a snapshot's primary key becomes a constraint, and so must stay distinct."""
    copies_verbatim: ClassVar[bool] = False
    """Whether its columns have the very types of the source's."""
    interval: ClassVar[float] = 1.0
    """The least number of seconds from the start of one pass of `--follow` to that of the next."""
    table_names: Sequence[str] = ()
    """This job's tables. Other jobs may write other tables to the same database."""

    def __init__(self, settings: spec.Target) -> None:
        self.settings = settings

    @property
    def mode_for_changes(self) -> WriteMode | None:
        return next((m for m in (WriteMode.MERGE, WriteMode.APPEND) if m in self.modes), None)

    def for_tables(self, names: Iterable[str]) -> Self:
        narrowed = copy.copy(self)
        narrowed.table_names = list(names)
        return narrowed

    def for_source(self, tables: Sequence[SourceTable]) -> Self:
        """The target for those tables: once they are discovered, and again once they are held."""
        return self

    def destinations(
        self, tables: Sequence[SourceTable], findings: Findings
    ) -> Mapping[str, CatalogueTable]:
        """For each table, the one that its rows have to fit, under that one's qualified name. A
        target that makes its tables to suit the rows has none."""
        return {}

    def review_source(self) -> Iterator[Finding]:
        """Reports what it cannot copy of the source's structure."""
        yield from ()

    def keeps_spelling(self, default_format: spec.FileFormat) -> bool:
        """Whether it stores values as text."""
        return False

    @abstractmethod
    def fit(self, table: OutputTable) -> Iterator[Finding]:
        """Reports the columns that the target holds only in part, or not at all."""

    @abstractmethod
    def assess(
        self, tables: Sequence[OutputTable], source: Source, replace: bool
    ) -> Iterator[Finding]:
        """Reports what would keep a run from writing there. Changes nothing."""

    @abstractmethod
    def locked(self, run: str) -> AbstractContextManager[None]:
        """Keeps other runs out while a launcher waits, and tidies up after a failure."""

    @abstractmethod
    def begin(self, write: Write, tables: Sequence[OutputTable]) -> None:
        """Prepares for staging."""

    @abstractmethod
    def stage(self, write: Write, table: OutputTable, chunk: Chunk) -> str:
        """Puts at least one row where readers of the target do not see it, and says where.

        To append or merge, the chunk is `Changes`. A BEFORE row is there only if its update changes
        the key, or the table has none. BEFORE and DELETE rows have at least the key. An INSERT may
        find its key present, and an UPDATE or DELETE may find it absent.
        """

    @abstractmethod
    def commit(self, write: Write, staged_tables: Sequence[StagedTable], report: Report) -> Report:
        """Publishes what is staged and stores the report, at once or else with the report last.

        To append or merge, the stored report must be that of `write.follows` or of this run: if
        not, raise `overtaken()`. Without a transaction, a pass that was killed midway comes again
        under another run id, perhaps with further changes, and that must be harmless. What is kept
        of earlier reports must not grow without bound.
        """

    @abstractmethod
    def report(self) -> Report | None:
        """The report of the last run that was committed whole."""

    @abstractmethod
    def written(self, tables: Sequence[OutputTable]) -> Iterator[Written | Stray]:
        """Each table as it now stands in the target, and what else lies there, for `verify`."""

    def as_stored(self, table: OutputTable, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The rows as `written` gives them back."""
        return batch
