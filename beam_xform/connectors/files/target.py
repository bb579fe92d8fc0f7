"""A folder of tables, or one file, as the target."""

import gzip
import json
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from itertools import chain
from posixpath import basename
from typing import BinaryIO, cast

import pyarrow as pa

from beam_xform import storage
from beam_xform.connectors.base import (
    Joiner,
    OutputTable,
    Record,
    Report,
    Reshape,
    Source,
    StagedTable,
    Stager,
    Stray,
    Target,
    Write,
    WriteMode,
    Written,
)
from beam_xform.connectors.changes.own_columns import clashes
from beam_xform.connectors.changes.stops import overtaken
from beam_xform.connectors.files import appending, change_log, layout, partitioning, parts
from beam_xform.connectors.files.file_list import FileList
from beam_xform.connectors.files.formats import FORMATS, format_of
from beam_xform.connectors.files.formats.base import Writer, is_gzip
from beam_xform.connectors.files.stagers import PartitionedTable, PartMaker
from beam_xform.connectors.files.staging import Pending, Staging
from beam_xform.connectors.files.written import TableFolder, content_of
from beam_xform.connectors.records import still_due
from beam_xform.errors import Finding, RunError, error, warning
from beam_xform.job import spec
from beam_xform.model import arrays, names
from beam_xform.model.chunk import Chunk
from beam_xform.model.partitions import shown
from beam_xform.model.text import as_text

_OTHER_FORMAT = re.compile(r"\.(json|xlsx?|txt|orc|zip|db|sqlite3?)$", re.IGNORECASE)


class FileTarget(Target):
    modes = frozenset([WriteMode.REPLACE, WriteMode.APPEND, WriteMode.LOG])
    can_partition = True
    interval = 5.0
    """Each pass adds a file to every table that changed."""

    def __init__(self, settings: spec.Target) -> None:
        super().__init__(settings)
        storage.check_scheme(settings.url)
        self.destination = layout.Destination.at(settings.url)

    @property
    def part_size(self) -> int | None:
        return None if self.destination.file else self.settings.part_size or parts.DEFAULT_SIZE

    def keeps_spelling(self, default_format: spec.FileFormat) -> bool:
        return FORMATS[self._format(default_format)].writer.is_text

    def fit(self, table: OutputTable) -> Iterator[Finding]:
        yield from filter(None, map(self._writer(table).fit, partitioning.inside_files(table)))
        if table.partition_by:
            yield from partitioning.review(table)
        if table.takes_changes:
            yield from clashes(table, [field.name for field in change_log.OWN_FIELDS])

    def assess(
        self, tables: Sequence[OutputTable], source: Source, replace: bool
    ) -> Iterator[Finding]:
        destination, last = self.destination, self.report()
        appended = appending.entries_in(last) if any(t.takes_appends for t in tables) else {}
        anew = [table for table in tables if table.name not in appended]
        if problem := self._unsuitable(tables):
            yield error("bad-target", problem)
        elif any(map(source.would_read, [destination.url, *(self._first_part(t) for t in tables)])):
            yield error(
                "overlap", f"The target {destination.url} overlaps the source. Choose another."
            )
        elif anew and not replace and (foreign := self._foreign_files(anew)):
            yield error("foreign-files", _foreign_files_message(foreign))
        elif gone := (last or {"tables": {}})["tables"].keys() - {*appended, *self.table_names}:
            message = (
                f"A run removes {names.listing(sorted(gone))}, which the last run wrote there."
            )
            yield warning("table-removed", message)
        logs = [table for table in tables if table.takes_changes and not replace]
        for table in logs:
            if problem := change_log.mismatch(
                change_log.entry_in(last, table), self._dialect(table)
            ):
                yield error("job-changed", problem).at(table.name)
        for table in () if replace else tables:
            if problem := appending.mismatch(appended.get(table.name), self._dialect(table)):
                yield error("job-changed", problem).at(table.name)

    def locked(self, run: str) -> AbstractContextManager[None]:
        return Staging(self.destination, run).locked()

    def begin(self, write: Write, tables: Sequence[OutputTable]) -> None:
        Staging(self.destination, write.run).begin()

    def stage(self, write: Write, table: OutputTable, chunk: Chunk) -> str:
        if (maker := self._part_maker(write, table)) and maker.joins:
            (stager := maker.stager()).add(chunk)
            return stager.close()[0]
        path = Staging(self.destination, write.run).new_path()
        if table.takes_changes:
            return self._write(
                path, change_log.with_log_columns(table), [change_log.rows(table, chunk)]
            )
        if not self.destination.file:
            return self._write(path, table, [chunk.batch])
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with (
            storage.create(path) as file,
            pa.ipc.new_stream(file, table.schema, options=options) as to,
        ):
            to.write_batch(chunk.batch)
        return path

    def stager(self, write: Write, table: OutputTable) -> Stager | None:
        maker = self._part_maker(write, table)
        return maker.stager() if maker else None

    def joiner(self, write: Write, table: OutputTable) -> Joiner | None:
        maker = self._part_maker(write, table)
        return maker if maker and maker.joins else None

    def commit(self, write: Write, staged_tables: Sequence[StagedTable], report: Report) -> Report:
        staging = Staging(self.destination, write.run)
        if done := staging.committed():
            return done
        ways = {WriteMode.APPEND: self._append, WriteMode.LOG: self._extend_logs}
        finish = ways.get(write.mode, self._replace)
        with staging.blaming_other_runs():
            finish(staging, write, [self._finished(write, s) for s in staged_tables], report)
        return report

    def report(self) -> Report | None:
        if (pending := Pending.at(self.destination)) and pending.has_all_files:
            return pending.report
        return (
            None
            if storage.is_file(self.destination.marker)
            else self.destination.load(self.destination.report)
        )

    def records(self) -> dict[str, Record]:
        entries = appending.entries_in(self.report())
        own = filter(entries.__contains__, self.table_names)
        return {name: appending.record(self.destination, entries[name]) for name in own}

    def settle(self) -> None:
        Staging(self.destination, uuid.uuid4().hex).settle()

    def written(self, tables: Sequence[OutputTable]) -> Iterator[Written | Stray]:
        destination, report = self.destination, self.report() or {"tables": {}}
        known = {destination.report, destination.pending, *self._written_by_runs()}
        for table in tables:
            change_log.check_is_snapshot(change_log.entry_in(report, table), table)
            schema = self.as_stored(table, arrays.empty_batch(table.schema)).schema
            file_format, files = self._format(table.default_format), self._data_files(table)
            folder = TableFolder(
                table.name, file_format, self._writer(table), schema, table.partition_by
            )
            folder.check_format(report["tables"].get(table.name, {}))
            yield from folder.inspect(FileList(files, self._folder(table)))
            known.update(files)
        everything = FileList(
            [] if destination.file else storage.files_under(destination.folder), destination.folder
        )
        for path in everything.paths:
            if path not in known and not path.startswith(storage.join(destination.staging, "")):
                yield Stray(content_of(path, everything))

    def as_stored(self, table: OutputTable, batch: pa.RecordBatch) -> pa.RecordBatch:
        if table.takes_changes:
            batch = change_log.rows(table, Chunk(table.name, (), batch))
        stored = self._writer(table).as_stored(batch)
        for name in table.partition_by:
            at = batch.schema.get_field_index(name)
            stored = stored.set_column(at, name, as_text(batch[name]))
        return stored

    def _part_maker(self, write: Write, table: OutputTable) -> PartMaker | None:
        """None where each chunk is staged by itself."""
        if self.destination.file or write.mode is WriteMode.LOG:
            return None
        staging = Staging(self.destination, write.run)
        return PartMaker(table, self.settings.part_size, staging, self._writer(table))

    def _finished(self, write: Write, staged: StagedTable) -> StagedTable:
        maker = self._part_maker(write, staged.table)
        return maker.finished(staged) if maker else staged

    def _replace(
        self, staging: Staging, write: Write, staged_tables: Sequence[StagedTable], report: Report
    ) -> None:
        staging.check_is_owner()
        foreign = self._foreign_files([staged.table for staged in staged_tables])
        if foreign and not write.overwrites:
            raise RunError(_foreign_files_message(foreign))
        moves: dict[str, str] = {}
        for staged in staged_tables:
            table, entry = (
                change_log.with_log_columns(staged.table),
                report["tables"][staged.table.name],
            )
            if self.destination.file or not staged.parts:  # An empty table still gets its header.
                whole = self._write(staging.new_path(), table, _staged_batches(staged.parts))
                staged = replace(staged, parts=[whole])
            if table.takes_changes:
                entry["log"] = change_log.new_entry(self._dialect(table), len(staged.parts))
            moves |= self._moves(staging, staged, self._final_paths(write, staged, entry), entry)
        staging.commit(moves, self._written_by_runs() | set(foreign), report)

    def _append(
        self, staging: Staging, write: Write, staged_tables: Sequence[StagedTable], report: Report
    ) -> None:
        with staging.exclusively():
            staging.check_is_owner()
            entries = appending.entries_in(self.report())
            due = still_due(write, staged_tables, {n: e["runId"] for n, e in entries.items()})
            addition = appending.Addition(staging, write, dict(entries))
            for staged in due:
                self._add(addition, staged, report["tables"][staged.table.name])
            if anew := [staged.table for staged in due if not write.adds_to(staged.table.name)]:
                foreign = self._foreign_files(anew)
                if foreign and not write.overwrites:
                    raise RunError(_foreign_files_message(foreign))
                storage.delete(foreign)
                kept = {n: entries[n] for n in entries.keys() - {table.name for table in anew}}
                addition.stale |= self._written_by_runs() - self.destination.appended(kept)
            report["records"] = addition.entries
            staging.append(addition.moves, report, addition.stale)

    def _add(self, addition: appending.Addition, staged: StagedTable, entry: Report) -> None:
        table, staging = staged.table, addition.staging
        if not (staged.parts or addition.write.adds_to(table.name)):  # It still gets its header.
            staged = replace(staged, parts=[self._write(staging.new_path(), table, [])])
        files = addition.files_for(staged, _partitions(staged), self._dialect(table))
        addition.moves |= self._moves(staging, staged, files, entry)

    def _extend_logs(
        self, staging: Staging, write: Write, staged_tables: Sequence[StagedTable], report: Report
    ) -> None:
        last = self.report()
        if not last or last["runId"] != write.follows:
            raise overtaken()
        moves: dict[str, str] = {}
        for staged in staged_tables:
            entry = report["tables"][staged.table.name]
            entry["log"] = self._log_to_extend(last, staged.table)
            if problem := change_log.mismatch(entry["log"], self._dialect(staged.table)):
                raise RunError(problem)
            moves |= self._moves(staging, staged, self._final_paths(write, staged, entry), entry)
        if taken := list(filter(storage.is_file, moves.values())):
            raise RunError(f"The log cannot go on past {names.listing(taken, 3)}. Move that away.")
        staging.append(moves, report)

    def _log_to_extend(self, last: Report, table: OutputTable) -> Report:
        """A table that is made in a new way loses its earlier parts, but not their numbers."""
        log = change_log.entry_in(last, table) or change_log.new_entry(self._dialect(table), 0)
        if table.reshape is Reshape.REMAKE:
            earlier = chain(*self.destination.log_files(table.name, log, {}))
            storage.delete(list(map(self.destination.path, earlier)))
        return log

    def _moves(
        self, staging: Staging, staged_table: StagedTable, files: layout.Files, entry: Report
    ) -> dict[str, str]:
        """Where the table's staged files go. Also lists them in its entry in the report."""
        table, staged = staged_table.table, list(staged_table.parts)
        if table.partition_by:
            whole = list(map(self.destination.path, files.parts))
            partitioning.check_paths(table, self._folder(table), whole, staging.folder)
        entry["files"] = list(map(layout.listed_as, files.parts))
        if staged_table.rejects:
            (entry["rejectsFile"],) = files.rejects
            with storage.create(path := staging.new_path()) as file:
                file.writelines(
                    f"{json.dumps(r.stored())}\n".encode() for r in staged_table.rejects
                )
            staged.append(path)
        return dict(zip(staged, map(self.destination.path, chain(*files)), strict=True))

    def _final_paths(self, write: Write, staged: StagedTable, entry: Report) -> layout.Files:
        table, destination = staged.table, self.destination
        if table.takes_changes:
            old, entry["log"] = entry["log"], change_log.extended(entry["log"], staged)
            return destination.log_files(table.name, entry["log"], old)
        extension = self._format(table.default_format)
        paths = destination.parts(table.name, len(staged.parts), extension)
        if table.partition_by:
            paths = destination.parts_in(table.name, _partitions(staged), extension, write.run)
        return layout.Files(paths, [destination.rejects(table.name)] if staged.rejects else [])

    def _folder(self, table: OutputTable) -> str:
        destination = self.destination
        return (
            destination.folder
            if destination.file
            else destination.path(layout.folder_name(table.name))
        )

    def _dialect(self, table: OutputTable) -> change_log.Dialect:
        delimiter = getattr(self._writer(table), "delimiter", None)
        return {"format": self._format(table.default_format), "delimiter": delimiter}

    def _format(self, default: spec.FileFormat) -> spec.FileFormat:
        return self.settings.format or format_of(self.destination.file or "") or default

    def _writer(self, table: OutputTable) -> Writer:
        return FORMATS[self._format(table.default_format)].writer(self.settings)

    def _write(self, path: str, table: OutputTable, batches: Iterable[pa.RecordBatch]) -> str:
        with ExitStack() as stack:
            file = stack.enter_context(storage.create(path))
            if is_gzip(self.destination.file or ""):
                file = cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "wb", 6, file, 0)))
            self._writer(table).write(file, partitioning.inside_files(table), batches)
        return path

    def _unsuitable(self, tables: Sequence[OutputTable]) -> str | None:
        url, file, folder = self.destination.url, self.destination.file, self.destination.folder
        formats = {self._format(table.default_format) for table in tables}
        if file and any(table.takes_changes for table in tables):
            return f"{url} is one file, but a change log grows by parts. Name a folder."
        if file and (self.settings.part_size or any(table.partition_by for table in tables)):
            return f'{url} is one file, but "partSize" and "partitionBy" make many. Name a folder.'
        if file and any(table.takes_appends for table in tables):
            return f"{url} is one file, but each run adds parts. Name a folder."
        if file and len(tables) > 1:
            return f"{url} is one file, but the job has {len(tables)} tables. Name a folder."
        if file and formats - {format_of(file)}:
            return f'{url} would not hold the "format" that its name says. Change either.'
        if is_gzip(file or "") and not all(FORMATS[f].writer.is_text for f in formats):
            return f"{url} would be compressed twice. Leave out the .gz."
        if not file and _OTHER_FORMAT.search(self.settings.url):
            return (
                f"{url} looks like a file, but not of {', '.join(FORMATS)}. For SQLite, "
                "write sqlite:///FILE; for a folder of that name, end it with a slash."
            )
        if storage.is_local(folder) and storage.is_file(folder):
            return f"{folder} is a file, not a folder. Choose another target."
        if (
            (self.settings.delimiter or self.settings.escape_formulas)
            and formats.isdisjoint(["csv", "tsv"])
            and formats
        ):
            return '"delimiter" and "escapeFormulas" apply to CSV only. Remove them from "target".'
        return None

    def _first_part(self, table: OutputTable) -> str:
        return self.destination.path(
            self.destination.parts(table.name, 1, self._format(table.default_format))[0]
        )

    def _data_files(self, table: OutputTable) -> list[str]:
        if self.destination.file:
            return list(filter(storage.is_file, [self.destination.url]))
        paths = storage.files_under(self._folder(table))
        return [path for path in paths if format_of(path) and basename(path)[0] not in "_."]

    def _written_by_runs(self) -> set[str]:
        destination = self.destination
        return set().union(
            *map(
                destination.listed_in, [destination.report, destination.marker, destination.pending]
            )
        )

    def _foreign_files(self, tables: Sequence[OutputTable]) -> list[str]:
        """Files that a run would overwrite, or mix its own with, and that no run wrote."""
        destination = self.destination
        present = {path for table in tables for path in self._data_files(table)}
        present.update(
            filter(storage.is_file, (destination.path(destination.rejects(t.name)) for t in tables))
        )
        if storage.is_file(destination.report) and not destination.load(destination.report):
            present.add(destination.report)
        return sorted(present - self._written_by_runs())


def _partitions(staged: StagedTable) -> Sequence[str]:
    """That of each part. It is empty in a table that has none."""
    if not staged.table.partition_by:
        return [""] * len(staged.parts)
    assert isinstance(staged, PartitionedTable)
    return staged.partitions or [partitioning.null_partition(staged.table)] * len(staged.parts)


def _foreign_files_message(foreign: Sequence[str]) -> str:
    return (
        f"The target holds {names.listing(map(shown, foreign), 3)}, which this tool did not write. "
        "Move that away, or pass --replace to have it deleted."
    )


def _staged_batches(paths: Sequence[str]) -> Iterator[pa.RecordBatch]:
    for path in paths:
        with storage.open_file(path) as file:
            yield from pa.ipc.open_stream(file)
