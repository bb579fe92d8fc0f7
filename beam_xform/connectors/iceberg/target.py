"""A namespace as the target."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import pyarrow as pa
from pyiceberg.exceptions import NamespaceAlreadyExistsError, TableAlreadyExistsError

from beam_xform import storage
from beam_xform.connectors.base import (
    Joiner,
    OutputTable,
    Record,
    Report,
    Source,
    StagedTable,
    Stager,
    Target,
    Write,
    WriteMode,
    Written,
)
from beam_xform.connectors.changes.merging import packed
from beam_xform.connectors.files import parts
from beam_xform.connectors.iceberg import columns, records, runs, store
from beam_xform.connectors.iceberg.committing import Commit
from beam_xform.connectors.iceberg.layout import Layout
from beam_xform.connectors.iceberg.namespace import OWN_PREFIX, Namespace, as_path, asking
from beam_xform.connectors.iceberg.run_folder import RUN, RunFolder
from beam_xform.connectors.iceberg.snapshots import retrying
from beam_xform.connectors.iceberg.source import IcebergTable
from beam_xform.connectors.iceberg.staging import DataStager, Staging
from beam_xform.connectors.sql.target import foreign_tables, overlap, with_rejects
from beam_xform.errors import Finding, RunError, error
from beam_xform.job import spec
from beam_xform.model import types
from beam_xform.model.change import Changes
from beam_xform.model.chunk import Chunk
from beam_xform.model.names import quote

_NO_FOLDER_NAME = re.compile(r"[/\\?#\x00-\x1f]|^\.+$")


class IcebergTarget(Target):
    modes = frozenset([WriteMode.REPLACE, WriteMode.APPEND, WriteMode.MERGE])
    can_partition = True
    interval = 60.0
    """Each pass adds a snapshot, and writes again the files that it changes."""

    def __init__(self, settings: spec.Target) -> None:
        super().__init__(settings)
        self.namespace = Namespace.at(settings.url, settings.password)

    @property
    def part_size(self) -> int:
        return self.settings.part_size or parts.DEFAULT_SIZE

    def fit(self, table: OutputTable) -> Iterator[Finding]:
        if table.name.lower().startswith(OWN_PREFIX):
            yield error("bad-name", f"Names that start with {OWN_PREFIX} are this tool's own.")
        if _NO_FOLDER_NAME.search(table.name):
            message = f"A table's name becomes a folder's, which {quote(table.name)} cannot be."
            yield error("bad-name", f"{message} Rename it in the source.")
        yield from columns.fit(table.schema)
        for name in table.keys.primary if table.takes_changes else ():
            if table.schema.field(name).type.num_fields:
                message = f"Rows cannot be matched by {quote(name)}, a list or record."
                yield error("unsupported-type", f'{message} Set another "primaryKey".', name)
        for name in table.partition_by:
            kind = table.schema.field(name).type
            if kind.num_fields or pa.types.is_floating(kind):
                message = f"{quote(name)} is a {types.type_name(kind)}, which makes no partitions."
                yield error("bad-partition", f"{message} Choose another column.", name)

    def assess(
        self, tables: Sequence[OutputTable], source: Source, replace: bool
    ) -> Iterator[Finding]:
        try:
            with asking(f"open {self.namespace}"):
                found = {table.name: self.namespace.find(table.name) for table in tables}
                folder = self.namespace.folder
        except RunError as failure:
            yield error("no-access", str(failure))
            return
        present = {name: table for name, table in found.items() if table}
        # Two catalogues, or two names for one, may lead to the same files.
        places = [as_path(table.location_provider().data_path) for table in present.values()]
        places += [storage.join(folder, name) for name in found.keys() - present if folder]
        if any(map(source.would_read, places)):
            yield overlap(str(self.namespace))
        elif not replace and (others := [n for n, t in present.items() if RUN not in t.properties]):
            yield error("foreign-table", foreign_tables(others))
        for name, table in present.items():
            if table.format_version > 2:
                message = f"It has format version {table.format_version}, which cannot be written."
                yield error("bad-target", f"{message} Drop it, or choose another target.").at(name)

    def review_workers(self) -> Iterator[Finding]:
        return self.namespace.review_workers()

    @contextmanager
    def locked(self, run: str) -> Iterator[None]:
        """A catalogue has no lock. Of two runs at once, the commit stops one."""
        try:
            yield
        except BaseException:
            with suppress(Exception):  # The first failure is the one to report.
                self._tidy(run, self.table_names)
            raise

    def begin(self, write: Write, tables: Sequence[OutputTable]) -> None:
        """Creates the tables that are missing, without rows: only then does the catalogue say
        where their files go, and hand out the credentials for that place."""
        needed = [t for t in tables if write.mode is not WriteMode.MERGE or t.reshape]
        if not needed:
            return
        namespace = self.namespace
        with asking(f"create tables in {namespace}"):
            if not namespace.catalog.namespace_exists(namespace.levels):
                with suppress(NamespaceAlreadyExistsError):
                    namespace.catalog.create_namespace(namespace.levels)
            self._create(store.TABLE, store.PROPERTIES)
            for table in needed:
                self._create(table, {})

    def stage(self, write: Write, table: OutputTable, chunk: Chunk) -> str:
        if stager := self.stager(write, table):
            stager.add(chunk)
            return stager.close()[0]
        assert isinstance(chunk, Changes), "a merge has no other rows"
        # Keys that differ only in what Iceberg cuts off must count as one from here on.
        content = packed(chunk.with_batch(self.as_stored(table, chunk.batch)))
        with (staging := self._staging(write, table)).writing():
            return staging.folder().stage_bytes(content)

    def stager(self, write: Write, table: OutputTable) -> Stager | None:
        return None if write.mode is WriteMode.MERGE else DataStager(self._staging(write, table))

    def joiner(self, write: Write, table: OutputTable) -> Joiner | None:
        staging = self._staging(write, table)
        return staging if staging.joins and write.mode is not WriteMode.MERGE else None

    def commit(self, write: Write, staged_tables: Sequence[StagedTable], report: Report) -> Report:
        with asking(f"commit to {self.namespace}"):
            commit = Commit(self.namespace, write, self.table_names, self.settings.part_size)
            report = commit.carry_out(staged_tables, with_rejects(report, staged_tables))
        with asking(f"delete the staged files in {self.namespace}, though the tables are in place"):
            self._tidy(write.run, [s.table.name for s in staged_tables if _has_folder(write, s)])
        return report

    def report(self) -> Report | None:
        with asking(f"read the last run's report in {self.namespace}"):
            last = retrying(
                lambda: runs.last_run(store.Store.open(self.namespace), self.table_names)
            )
        return last.report if last else None

    def records(self) -> Mapping[str, Record]:
        with asking(f"read which files {self.namespace} has taken"):
            return retrying(partial(records.read, self.namespace, self.table_names))

    def written(self, tables: Sequence[OutputTable]) -> Iterator[Written]:
        for table in tables:
            with asking(f"read {table.name} in {self.namespace}"):
                if not (found := self.namespace.find(table.name)):
                    raise RunError(
                        f"{quote(table.name)} is missing from the target. Run the job again."
                    )
                rows = IcebergTable(self.namespace, table.name, found)
            kinds = dict(zip(rows.schema.names, rows.schema.types, strict=True))
            stored = columns.stored_schema(table.schema)
            retyped = {f.name for f in stored if kinds.get(f.name, f.type) != f.type}
            yield Written(rows, frozenset(retyped))

    def as_stored(self, table: OutputTable, batch: pa.RecordBatch) -> pa.RecordBatch:
        return columns.stored(batch)

    def _staging(self, write: Write, table: OutputTable) -> Staging:
        return Staging(table, self.settings.part_size, self.namespace, write)

    def _create(self, table: OutputTable, properties: Mapping[str, str]) -> None:
        namespace = self.namespace
        if namespace.find(table.name):
            return
        layout, own = Layout.of(table, None), {**properties, RUN: "", "format-version": "2"}
        with suppress(TableAlreadyExistsError):
            namespace.catalog.create_table(
                (*namespace.levels, table.name), layout.schema, None, layout.spec, properties=own
            )

    def _tidy(self, run: str, names: Sequence[str]) -> None:
        for table in filter(None, map(self.namespace.find, names)):
            RunFolder(table, run).tidy()


def _has_folder(write: Write, staged: StagedTable) -> bool:
    return bool(staged.parts or staged.table.reshape or write.mode is not WriteMode.MERGE)
