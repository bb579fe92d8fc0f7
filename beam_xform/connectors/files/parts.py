"""Brings parts to their size: rolls over to a new one while writing, and joins small ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple, cast

import pyarrow as pa

from beam_xform import storage
from beam_xform.connectors.base import Joiner, OutputTable
from beam_xform.connectors.files.formats.base import Writer

DEFAULT_SIZE = 128_000_000
HELD_BYTES = 64 << 20
"""The rows that a worker holds back, so that each partition gets more than a few at a time."""
STEPS = 4
"""A part is written in at least this many steps, so that the last one cannot overshoot by much."""


class Part(NamedTuple):
    path: str
    """Where it is staged."""
    size: int
    partition: str = ""
    """Its folders below the table's, such as `year=2024/country=DE`."""


@dataclass(frozen=True)
class SizedJoiner(Joiner):
    output: OutputTable
    asked_size: int | None

    @property
    def size(self) -> int:
        return self.asked_size or DEFAULT_SIZE

    @property
    def joins(self) -> bool:
        """Joining writes rows a second time, so it is done only for a job that asks."""
        return bool(self.asked_size or self.output.partition_by)


class RollingWriter:
    """Writes rows in order, and starts another file whenever one has about `size` bytes."""

    def __init__(self, writer: Writer, size: int, new_path: Callable[[], str]) -> None:
        self._writer, self._size, self._new_path = writer, size, new_path
        self._stack = ExitStack()
        self._path: str | None = None
        self._done: list[Part] = []
        self._expansion = 2.0
        """Bytes in the file for each byte in memory, as last seen."""

    def write(self, batch: pa.RecordBatch) -> None:
        rest = batch
        while rest.num_rows:
            if not self._path:
                self._open(sample=rest)
            rows, before = self._step(rest), self._file.tell()
            self._write(rows)
            after, rest = self._file.tell(), rest.slice(rows.num_rows)
            self._expansion = (after - before) / max(1, rows.nbytes)
            if after >= self._size - self._size / STEPS / 2:
                self._finish_part()

    def close(self) -> list[Part]:
        """The parts since it was last closed. It may be written to again."""
        if self._path:
            self._finish_part()
        done, self._done = self._done, []
        return done

    def _open(self, sample: pa.RecordBatch) -> None:
        path = self._new_path()
        # Arrow's wrapper counts the bytes, which an upload may not.
        self._file = pa.PythonFile(self._stack.enter_context(storage.create(path)), "w")
        self._writing = self._stack.enter_context(ExitStack())
        rows = self._writer.writing(cast(BinaryIO, self._file), sample)
        self._write, self._path = self._writing.enter_context(rows), path

    def _step(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        while rows.num_rows > 1 and rows.nbytes * self._expansion > self._size / STEPS:
            rows = rows.slice(0, rows.num_rows // 2)
        return rows

    def _finish_part(self) -> None:
        path, self._path = str(self._path), None
        with self._stack:
            self._writing.close()
            size = self._file.tell()
        if size >= self._size / 2:  # A smaller one may yet be joined, and never need the disk.
            storage.start_sync(path)
        self._done.append(Part(path, size))


def to_join(parts: Iterable[Part], size: int) -> list[list[Part]]:
    """Groups neighbours so that each group has from half to twice the size, where that can be."""
    groups: list[list[Part]] = []
    totals: list[int] = []
    for part in parts:
        if not groups or (totals[-1] >= size / 2 and totals[-1] + part.size > size):
            groups.append([])
            totals.append(0)
        groups[-1].append(part)
        totals[-1] += part.size
    if len(groups) > 1 and totals[-1] < size / 2 and sum(totals[-2:]) <= 2 * size:
        groups[-2:] = [groups[-2] + groups[-1]]
    return groups


def join(writer: Writer, paths: Sequence[str], path: str) -> None:
    """Writes one file with the rows of them all."""

    def opened() -> Iterator[BinaryIO]:
        for each in paths:
            with storage.open_file(each) as part:
                yield part

    with storage.create(path) as file:
        writer.join(file, opened())
