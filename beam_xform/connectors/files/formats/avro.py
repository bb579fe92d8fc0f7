"""Reads and writes Avro container files."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO, cast

import fastavro
import numpy as np
import pyarrow as pa

from beam_xform import storage
from beam_xform.connectors.files.formats import avro_types, base
from beam_xform.connectors.files.formats.avro_decoding import (
    Block,
    content,
    decoded,
    without_logical_types,
)
from beam_xform.connectors.files.formats.avro_encoding import encoded
from beam_xform.connectors.files.formats.avro_types import Schema, SchemaBuilder, Unsupported
from beam_xform.connectors.files.formats.base import Reader, Rows, Selection, Writer, WriteRows
from beam_xform.errors import Finding, RunError, error, warning
from beam_xform.model import arrays, types
from beam_xform.model.findings import Note
from beam_xform.model.names import quote

_ROWS_PER_BLOCK = 16_384
_MARKER_BYTES = 16
"""The sync marker that ends each block. fastavro checks it when the block is read."""


@dataclass(frozen=True)
class _Span:
    offset: int
    end: int
    rows_before: int


@contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    with storage.open_file(path) as file:
        try:
            yield file
        except Unsupported as what:
            raise RunError(f"{path} has {what}, which cannot be replicated.") from None
        except (OSError, MemoryError, RunError):
            raise
        except Exception:  # fastavro and its codecs have no common exception.
            raise RunError(f"{path} is not a whole, sound Avro file. Copy it again.") from None


def _row_schema(blocks: fastavro.block_reader) -> tuple[Schema, pa.Schema]:
    """The schema by which to decode a row, and the columns that it gives."""
    written = json.loads(blocks.metadata["avro.schema"])
    named: dict[str, Any] = {}
    row = avro_types.expanded(fastavro.parse_schema(written, named), named)
    if not isinstance(row, dict) or row["type"] != "record":
        raise Unsupported("values that are not records")
    decoding = fastavro.parse_schema(without_logical_types(written))
    return decoding, pa.schema(avro_types.to_field("row", row).type)


class AvroReader(Reader):
    def inspect(self, path: str, note: Note) -> pa.Schema:
        with _opened(path) as file:
            return _row_schema(fastavro.block_reader(file))[1]

    def split(self, path: str) -> Iterator[_Span]:
        with _opened(path) as file:
            row_bytes = _least_row_bytes(_row_schema(fastavro.block_reader(file))[1])
            start = end = file.tell()
            rows = before = 0
            for count, end in _skimmed(file, storage.version(path)[0]):
                rows += count
                if max(end - start, (rows - before) * row_bytes) >= base.CHUNK_BYTES:
                    yield _Span(start, end, before)
                    start, before = end, rows
            if end > start:
                yield _Span(start, end, before)

    def read(self, path: str, span: Any, selection: Selection) -> Iterator[Rows]:
        with _opened(path) as file:
            blocks = fastavro.block_reader(file)
            decoding, schema = _row_schema(blocks)
            fields, left_behind = selection.match(path, schema.names)
            file.seek(span.offset)
            last = span.rows_before
            for some in _chunks(blocks, span.end, decoding, _least_row_bytes(schema)):
                columns = decoded(some, decoding, schema, list(fields))
                batch = columns.rename_columns([to.name for to in fields.values()])
                lines, last = last + 1 + np.arange(len(batch)), last + len(batch)
                yield Rows(batch, left_behind=left_behind, lines=lines)


def _skimmed(file: BinaryIO, length: int) -> Iterator[tuple[int, int]]:
    """Each block's number of rows and its end, without the time that decompressing it takes."""
    while file.tell() < length:
        rows, size = (cast(int, fastavro.schemaless_reader(file, "long")) for _ in range(2))
        if rows < 0 or not 0 <= size <= length - file.tell() - _MARKER_BYTES:
            raise EOFError
        file.read(size + _MARKER_BYTES)  # A seek would keep a bucket from reading ahead.
        yield rows, file.tell()


def _least_row_bytes(schema: pa.Schema) -> int:
    """A NULL is one byte in Avro, but takes the whole width of its type in Arrow."""
    return int(pa.nulls(64, pa.struct(schema)).nbytes // 64)


def _size(block: Any, row_bytes: int) -> int:
    """About how much memory the block's rows take."""
    return int(max(len(content(block).getvalue()), block.num_records * row_bytes))


def _chunks(
    blocks: fastavro.block_reader, end: int, decoding: Schema, row_bytes: int
) -> Iterator[list[Any]]:
    """The blocks up to that offset, in groups of about a chunk. One that is too large is cut."""
    waiting: list[Any] = []
    held = 0
    for block in blocks:
        size = _size(block, row_bytes)
        if waiting and held + size > base.CHUNK_BYTES:
            yield waiting
            waiting, held = [], 0
        if size > base.MAX_CHUNK_BYTES:
            yield from ([part] for part in _parts(block, decoding, row_bytes))
        else:
            waiting.append(block)
            held += size
        if block.offset + block.size >= end:
            break
    if waiting:
        yield waiting


def _parts(block: Any, decoding: Schema, row_bytes: int) -> Iterator[Block]:
    """Only decoding a row tells where it ends."""
    stream, start, rows = content(block), 0, 0
    for remaining in reversed(range(block.num_records)):
        fastavro.schemaless_reader(stream, decoding)
        rows, size = rows + 1, stream.tell() - start
        if not remaining or max(size, rows * row_bytes) >= base.CHUNK_BYTES:
            stream.seek(start)
            yield Block(io.BytesIO(stream.read(size)), rows)
            start, rows = start + size, 0


class AvroWriter(Writer):
    def fit(self, field: pa.Field) -> Finding | None:
        name = quote(field.name)
        if not avro_types.is_name(field.name):
            message = f"Avro names have only ASCII letters, digits and _. Rename {name}."
            return error("unsupported-name", message, field.name)
        try:
            SchemaBuilder().of(field)
        except Unsupported as what:
            message = f"Avro cannot hold {what}, as in {name}. Leave it out, or write Parquet."
            return error("unsupported-type", message, field.name)
        for inner in types.walk(field):
            if getattr(inner.type, "tz", None) not in (None, "UTC"):
                return warning(
                    "partial-type", f"Avro keeps {name} in UTC, without its zone.", field.name
                )
            if pa.types.is_map(inner.type) and inner.type.key_type != pa.string():
                return warning(
                    "partial-type", f"Avro keeps the keys in {name} as text.", field.name
                )
        return None

    @contextmanager
    def writing(self, file: BinaryIO, sample: pa.RecordBatch) -> Iterator[WriteRows]:
        row = pa.field("row", pa.struct(sample.schema), nullable=False)
        writer = fastavro.write.Writer(file, SchemaBuilder().of(row), codec="snappy")

        def write(batch: pa.RecordBatch) -> None:
            for start in range(0, batch.num_rows, _ROWS_PER_BLOCK):
                rows = encoded(batch.slice(start, _ROWS_PER_BLOCK).to_struct_array(), row)
                writer.write_block(Block(io.BytesIO(arrays.content(rows)), len(rows)))

        yield write
        writer.flush()

    def join(self, file: BinaryIO, parts: Iterator[BinaryIO]) -> None:
        first = fastavro.block_reader(next(parts))
        schema = json.loads(first.metadata["avro.schema"])
        writer = fastavro.write.Writer(file, schema, codec="snappy")
        for block in chain(first, chain.from_iterable(map(fastavro.block_reader, parts))):
            writer.write_block(block)
        writer.flush()
