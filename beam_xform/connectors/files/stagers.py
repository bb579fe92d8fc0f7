"""Stages a table's consecutive chunks as parts, and makes the final parts from those.

A worker has one file open at a time. Parts that may have to be joined are listed in a manifest in
the staging folder. The runner gets only its path, and so never sees a partition's values.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from beam_xform import storage
from beam_xform.connectors.base import PartGroup, StagedTable, Stager
from beam_xform.connectors.files import change_log, partitioning
from beam_xform.connectors.files.formats.base import Writer, gathered
from beam_xform.connectors.files.parts import (
    HELD_BYTES,
    Part,
    RollingWriter,
    SizedJoiner,
    join,
    to_join,
)
from beam_xform.connectors.files.staging import Staging
from beam_xform.model.chunk import Chunk

_SLICE_BYTES_PER_COLUMN = 256
"""About what Arrow needs to describe a slice, which counts when partitions are many."""


@dataclass(frozen=True)
class PartitionedTable(StagedTable):
    partitions: Sequence[str] = ()
    """That of each part."""


@dataclass(frozen=True)
class PartMaker(SizedJoiner):
    staging: Staging
    writer: Writer

    def stager(self) -> Stager:
        return _PartitionStager(self) if self.output.partition_by else _PlainStager(self)

    def new_writer(self) -> RollingWriter:
        return RollingWriter(self.writer, self.size, self.staging.new_path)

    def listed(self, written: Sequence[Part]) -> list[str]:
        """What a stager returns for those parts."""
        if not (self.joins and written):
            return [part.path for part in written]
        with storage.create(path := self.staging.new_path()) as file:
            file.write(json.dumps(written).encode())
        return [path]

    def groups(self, parts: Sequence[str]) -> list[PartGroup]:
        return [group for _, group in self._final_parts(parts) if len(group) > 1]

    def join(self, group: PartGroup) -> str:
        join(self.writer, group, path := self.staging.new_path())
        return path

    def finished(self, staged: StagedTable) -> StagedTable:
        """The table with the files that are to be published as its parts."""
        if not self.joins:
            return staged
        final = self._final_parts(staged.parts)
        paths = [
            group[0] if len(group) == 1 else staged.joined.get(group) or self.join(group)
            for _, group in final
        ]
        found = [partition for partition, _ in final]
        return PartitionedTable(**{**vars(staged), "parts": paths}, partitions=found)

    def _final_parts(self, manifests: Sequence[str]) -> list[tuple[str, PartGroup]]:
        """The partition of each, and the files that it is made of."""
        by_partition: dict[str, list[Part]] = defaultdict(list)
        for listed in storage.each(manifests, self._manifest):
            for part in listed:
                by_partition[part.partition].append(part)
        partitioning.check_count(self.output, by_partition)
        return [
            (partition, tuple(part.path for part in group))
            for partition, own in sorted(by_partition.items())
            for group in to_join(own, self.size)
        ]

    def _manifest(self, path: str) -> list[Part]:
        if not storage.is_file(path):
            raise self.staging.rows_gone()
        with storage.open_file(path) as file:
            return [Part(*entry) for entry in json.load(file)]


class _PlainStager(Stager):
    def __init__(self, maker: PartMaker) -> None:
        self._maker, self._writer = maker, maker.new_writer()

    def add(self, chunk: Chunk) -> None:
        table = self._maker.output
        self._writer.write(change_log.rows(table, chunk) if table.takes_changes else chunk.batch)

    def close(self) -> list[str]:
        return self._maker.listed(self._writer.close())

    def abandon(self) -> None:
        self._writer.close()


class _PartitionStager(Stager):
    def __init__(self, maker: PartMaker) -> None:
        self._maker, self._writer = maker, maker.new_writer()
        self._held: dict[str, list[pa.RecordBatch]] = defaultdict(list)
        self._held_bytes = 0
        self._seen: set[str] = set()
        self._written: list[Part] = []

    def add(self, chunk: Chunk) -> None:
        table, batch = self._maker.output, chunk.batch
        divided = partitioning.divided(table, batch)
        self._seen.update(divided)
        partitioning.check_count(table, self._seen)
        for partition, rows in divided.items():
            self._held[partition].append(rows)
        slices = len(divided) * batch.num_columns * _SLICE_BYTES_PER_COLUMN
        self._held_bytes += batch.get_total_buffer_size() + slices
        if self._held_bytes >= HELD_BYTES:
            self._write_held()

    def close(self) -> list[str]:
        self._write_held()
        return self._maker.listed(self._written)

    def abandon(self) -> None:
        self._writer.close()

    def _write_held(self) -> None:
        for partition, batches in self._held.items():
            for batch in gathered(batches, size_of=lambda rows: rows.nbytes):
                self._writer.write(batch)
            self._written += [part._replace(partition=partition) for part in self._writer.close()]
        self._held.clear()
        self._held_bytes = 0
