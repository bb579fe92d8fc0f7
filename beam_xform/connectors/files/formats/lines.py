"""What CSV and JSON Lines share: blocks of whole records, and setting the bad ones aside."""

import codecs
import gzip
import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import BinaryIO, cast

import numpy as np
import pyarrow as pa

from beam_xform import storage
from beam_xform.connectors.files.formats import base
from beam_xform.connectors.files.formats.base import Reader, Rows, Selection, is_gzip
from beam_xform.errors import Finding, RunError, warning
from beam_xform.model import names, types
from beam_xform.model.chunk import Lines, Reject, too_many_rejects
from beam_xform.model.parsing import BadValue

MAX_ROW_BYTES = 32 << 20
_STEPS_IN_A_CHUNK = 32


@dataclass(frozen=True)
class Span:
    """A run of whole records in a file's UTF-8 text. With no length, it goes to the file's end."""

    offset: int
    line: int
    length: int | None = None


class Malformed(Exception):
    """The text cannot be divided into records from this offset in the block on."""

    def __init__(self, offset: int, reason: str) -> None:
        super().__init__(reason)
        self.offset, self.reason = offset, reason


Boundary = Callable[[bytes, bool], int]
"""Where the last whole record of some text ends, given whether any more text will come."""


def count_lines(text: bytes, end: int | None = None) -> int:
    codes, step = np.frombuffer(text, np.uint8)[:end], 1 << 20  # A step stays in the CPU's cache.
    feeds = sum(
        int(np.count_nonzero(codes[at : at + step] == ord("\n")))
        for at in range(0, len(codes), step)
    )
    return feeds or text.count(b"\r", 0, end)


def _in_chunks(spans: Iterable[Span]) -> Iterator[Span]:
    """Joins neighbours for as long as they fit in a chunk."""
    first, length = None, 0
    for span in spans:
        assert span.length
        if first and length + span.length > base.CHUNK_BYTES:
            yield replace(first, length=length)
            first, length = None, 0
        first, length = first or span, length + span.length
    if first:
        yield replace(first, length=length)


def encoding_error(where: str, encoding: str) -> RunError:
    return RunError(
        f'{where}: the text is not {encoding}. Set "encoding" in "source" to what the file was '
        'saved in, such as "cp1252" or "utf-16".'
    )


class LineReader(Reader):
    @cached_property
    def is_utf_8(self) -> bool:
        return codecs.lookup(self.settings.encoding).name in ("utf-8", "utf-8-sig")

    @contextmanager
    def text(self, path: str) -> Iterator[BinaryIO]:
        """The file's content as UTF-8."""
        with ExitStack() as stack:
            stream = stack.enter_context(storage.open_file(path))
            if is_gzip(path):
                stream = cast(BinaryIO, stack.enter_context(gzip.open(stream)))
            if not self.is_utf_8:
                encoded = pa.PythonFile(stream, "r")
                stream = pa.transcoding_input_stream(encoded, self.settings.encoding, "utf-8")
            try:
                yield stream
            except UnicodeError:
                raise encoding_error(path, self.settings.encoding) from None
            except (EOFError, gzip.BadGzipFile, zlib.error):
                raise RunError(f"{path} is not a whole gzip file. Copy it again.") from None

    def text_size(self, path: str, enough: int) -> int:
        """The bytes of the unpacked text, counted only until there are more than `enough`."""
        size = 0
        with self.text(path) as stream:
            while size <= enough and (more := stream.read(base.CHUNK_BYTES)):
                size += len(more)
        return size

    def spans(self, path: str, rest: Span, boundary: Boundary) -> Iterator[Span]:
        """Divides the file between records, unless it can only be read from its start."""
        if is_gzip(path) or not self.is_utf_8 or storage.version(path)[0] <= base.CHUNK_BYTES:
            yield rest
            return
        # One worker does this while the others wait, so its steps stay in the CPU's cache.
        step = math.ceil(base.CHUNK_BYTES / _STEPS_IN_A_CHUNK)
        yield from _in_chunks(span for span, _ in self._scan(path, rest, boundary, step))

    def blocks(self, path: str, span: Span, boundary: Boundary) -> Iterator[tuple[int, bytes]]:
        """The span in blocks of whole records, each with the number of its first line."""
        if span.length is None:
            for found, text in self._scan(path, span, boundary, base.CHUNK_BYTES):
                yield found.line, text[: found.length]
        else:
            with self.text(path) as stream:
                stream.seek(span.offset)
                yield span.line, stream.read(span.length)

    def _scan(
        self, path: str, rest: Span, boundary: Boundary, step: int
    ) -> Iterator[tuple[Span, bytes]]:
        offset, line, text = rest.offset, rest.line, b""
        with self.text(path) as stream:
            stream.read(offset)
            while True:
                # Never more than one byte over the limit, so that no longer row can end in `text`.
                more = stream.read(min(max(step, len(text)), MAX_ROW_BYTES + 1 - len(text)))
                text += more
                try:
                    end = boundary(text, not more)
                except Malformed as flaw:
                    line += count_lines(text, flaw.offset)
                    raise RunError(f"{path}, line {line}: {flaw.reason}") from None
                if end:
                    yield Span(offset, line, end), text
                    offset, line, text = offset + end, line + count_lines(text, end), text[end:]
                if not more:
                    return
                if len(text) > MAX_ROW_BYTES:
                    raise RunError(
                        f"{path}, line {line}: the row is over the limit of {MAX_ROW_BYTES >> 20} "
                        "MiB. Look for a quote that is never closed, or missing line breaks."
                    )


class BlockParser(ABC):
    """Parses the blocks of one file. A block that fails is halved until its bad rows are found."""

    def __init__(self, path: str, selection: Selection) -> None:
        self.path, self.selection, self.rejected = path, selection, 0

    @abstractmethod
    def parse(self, text: bytes) -> Rows:
        """Raises BadValue if any of the records cannot be read."""

    @abstractmethod
    def records(self, text: bytes) -> list[bytes]:
        """Divides the text into records, each with its line end."""

    def rows(self, line: int, text: bytes) -> Rows:
        try:
            return self._placed(line, text)
        except BadValue:
            self._check_encoding(line, text)
        outcomes = list(self._bisect(line, self.records(text)))
        good = [self._placed(line, b""), *(part for part in outcomes if isinstance(part, Rows))]
        lines = [part.lines for part in good if part.lines is not None]
        return Rows(
            pa.concat_batches([part.batch for part in good]),
            [part for part in outcomes if isinstance(part, Reject)],
            sum(part.blank for part in good),
            [name for part in good for name in part.left_behind],
            np.concatenate(lines) if lines else None,
        )

    def _placed(self, line: int, text: bytes) -> Rows:
        rows = self.parse(text)
        if not self.selection.needs_lines:
            return rows
        return replace(rows, lines=line + self._starts(text, rows.batch.num_rows))

    def _starts(self, text: bytes, count: int) -> Lines:
        """How many lines lie before each of the text's `count` rows."""
        if count in (0, count_lines(text.rstrip(b"\r\n")) + 1):
            return np.arange(count)
        records, end = self.records(text), b"\n" if b"\n" in text else b"\r"
        starts = np.cumsum([0, *(record.count(end) for record in records[:-1])])
        filled = starts if len(records) == count else starts[[not r.isspace() for r in records]]
        if len(filled) == count or len(records) == 1:
            return np.resize(filled, count)
        # Only parsing tells which of the other records are blank rows.
        half = len(records) // 2
        first, second = b"".join(records[:half]), b"".join(records[half:])
        before = self.parse(first).batch.num_rows
        rest = starts[half] + self._starts(second, count - before)
        return np.concatenate([self._starts(first, before), rest])

    def _check_encoding(self, line: int, text: bytes) -> None:
        try:
            text.decode()
        except UnicodeDecodeError as flaw:
            where = f"{self.path}, line {line + count_lines(text, flaw.start)}"
            raise encoding_error(where, "UTF-8") from None

    def _bisect(self, line: int, records: Sequence[bytes]) -> Iterator[Rows | Reject]:
        try:
            yield self._placed(line, b"".join(records))
        except BadValue as flaw:
            if len(records) == 1:
                yield self.set_aside(Reject(self.path, line, flaw.column, flaw.reason), flaw)
                return
            first, second = records[: len(records) // 2], records[len(records) // 2 :]
            yield from self._bisect(line, first)
            yield from self._bisect(line + count_lines(b"".join(first)), second)

    def set_aside(self, reject: Reject, flaw: BadValue) -> Reject:
        self.rejected += 1
        if self.rejected > self.selection.max_rejects:
            raise too_many_rejects(reject, self.selection.max_rejects)
        return reject


def base64_warning(field: pa.Field, format_name: str) -> Finding | None:
    if not any(types.is_bytes(inner.type) for inner in types.walk(field)):
        return None
    message = (
        f"{format_name} has no bytes, so those of {names.quote(field.name)} are written as Base64."
    )
    return warning("partial-type", message, field.name)
