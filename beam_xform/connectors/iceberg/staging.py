"""The data files of a snapshot or an append: workers write them, and then join the small ones."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from pyiceberg.manifest import DataFile
from pyiceberg.table import Table

from beam_xform import storage
from beam_xform.connectors.base import PartGroup, StagedTable, Stager, Write, WriteMode
from beam_xform.connectors.changes.stops import missing_table
from beam_xform.connectors.files.parts import Part, SizedJoiner, to_join
from beam_xform.connectors.iceberg import columns
from beam_xform.connectors.iceberg.layout import Layout
from beam_xform.connectors.iceberg.namespace import Namespace, asking
from beam_xform.connectors.iceberg.reading import Fragment
from beam_xform.connectors.iceberg.run_folder import RunFolder
from beam_xform.connectors.iceberg.writing import DataWriter, check_partitions
from beam_xform.model.chunk import Chunk


@dataclass(frozen=True)
class Staging(SizedJoiner):
    """One table's, in one run. Each part is a manifest that lists data files."""

    namespace: Namespace
    write: Write

    @property
    def keeps_rows(self) -> bool:
        return self.write.mode is WriteMode.APPEND and self.write.adds_to(self.output.name)

    def writing(self) -> AbstractContextManager[None]:
        return asking(f"write {self.output.name} in {self.namespace}")

    def folder(self) -> RunFolder:
        if not (table := self.namespace.recent(self.output.name, self.write.run)):
            raise missing_table(self.output)
        return RunFolder(table, self.write.run)

    def layout(self, table: Table) -> Layout:
        return Layout.of(self.output, table, self.keeps_rows)

    def groups(self, parts: Sequence[str]) -> list[PartGroup]:
        with self.writing():
            folder = self.folder()
            groups = self._grouped(folder, self.layout(folder.table), parts)
        return [group for group in groups if len(group) > 1]

    def join(self, group: PartGroup) -> str:
        with self.writing():
            folder = self.folder()
            layout = self.layout(folder.table)
            read = (Fragment(path).read(folder.table, layout.schema.fields) for path in group)
            batches = (batch for own in read for batch, _ in own)
            return folder.stage_files(
                layout, DataWriter(folder, layout, 2 * self.size).write_all(batches)
            )

    def finished(self, staged: StagedTable, table: Table, layout: Layout) -> list[DataFile]:
        """The files that are to be committed."""
        folder = RunFolder(table, self.write.run)
        groups = self._grouped(folder, layout, staged.parts)
        whole = [files[0] for files in groups.values() if len(files) == 1]
        joined = [staged.joined.get(g) or self.join(g) for g in groups if len(g) > 1]
        return whole + _listed(folder, layout, joined)

    def _grouped(
        self, folder: RunFolder, layout: Layout, parts: Sequence[str]
    ) -> dict[PartGroup, list[DataFile]]:
        files = {file.file_path: file for file in _listed(folder, layout, parts)}
        by_partition = defaultdict(list)
        for path, file in files.items():
            by_partition[file.partition].append(Part(path, file.file_size_in_bytes))
        check_partitions(folder, layout, len(by_partition))
        groups = [
            tuple(part.path for part in group)
            for own in by_partition.values()
            for group in (to_join(own, self.size) if self.joins else [[part] for part in own])
        ]
        return {group: [files[path] for path in group] for group in groups}


class DataStager(Stager):
    def __init__(self, staging: Staging) -> None:
        with staging.writing():
            self._staging, self._folder = staging, staging.folder()
            self._layout = staging.layout(self._folder.table)
        self._writer = DataWriter(self._folder, self._layout, staging.size)

    def add(self, chunk: Chunk) -> None:
        rows = columns.stored(chunk.batch)
        self._staging.output.check_required(rows)
        with self._staging.writing():
            self._writer.add(rows)

    def close(self) -> list[str]:
        with self._staging.writing():
            files = self._writer.close()
            return [self._folder.stage_files(self._layout, files)] if files else []

    def abandon(self) -> None:
        self._writer.abandon()


def _listed(folder: RunFolder, layout: Layout, parts: Sequence[str]) -> list[DataFile]:
    listings = storage.each(parts, partial(folder.staged_files, layout=layout))
    return [file for files in listings for file in files]
