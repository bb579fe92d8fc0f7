"""Reads and writes Avro container files."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import fastavro
import pyarrow as pa

from beam_xform import storage
from beam_xform.connectors.files.formats import avro_types, base
from beam_xform.connectors.files.formats.avro_decoding import (
    content,
    decoded,
    without_logical_types,
)
from beam_xform.connectors.files.formats.avro_encoding import encoded
from beam_xform.connectors.files.formats.avro_types import Schema, SchemaBuilder, Unsupported
from beam_xform.connectors.files.formats.base import Reader, Rows, Selection, Writer
from beam_xform.errors import Finding, RunError, error, warning
from beam_xform.model import arrays, types
from beam_xform.model.findings import Note
from beam_xform.model.names import quote

_ROWS_PER_BLOCK = 16_384


@dataclass(frozen=True)
class _Block:
    """Encoded rows, under the names that fastavro looks for."""

    bytes_: io.BytesIO
    num_records: int


@dataclass(frozen=True)
class _Span:
    header_length: int
    offset: int
    length: int


@contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    with storage.open_file(path) as file:
        try:
            yield file
        except Unsupported as what:
            raise RunError(f"{path} has {what}, which cannot be replicated.") from None
        except (OSError, RunError):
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
            blocks = fastavro.block_reader(file)
            header_length = start = end = file.tell()
            size = 0
            for block in blocks:
                end, size = block.offset + block.size, size + len(content(block).getbuffer())
                if size >= base.CHUNK_BYTES:
                    yield _Span(header_length, start, end - start)
                    start, size = end, 0
            if end != storage.version(path)[0]:
                raise EOFError
            if end > start:
                yield _Span(header_length, start, end - start)

    def read(self, path: str, span: Any, selection: Selection) -> Iterator[Rows]:
        with _opened(path) as file:
            header = file.read(span.header_length)
            file.seek(span.offset)
            blocks = fastavro.block_reader(io.BytesIO(header + file.read(span.length)))
            decoding, schema = _row_schema(blocks)
            fields, left_behind = selection.match(path, schema.names)
            columns = decoded(blocks, decoding, schema, list(fields))
            batch = columns.rename_columns([to.name for to in fields.values()])
        yield Rows(batch, left_behind=left_behind)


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

    def write(self, file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        row = pa.field("row", pa.struct(schema), nullable=False)
        writer = fastavro.write.Writer(file, SchemaBuilder().of(row), codec="snappy")
        for batch in batches:
            for start in range(0, batch.num_rows, _ROWS_PER_BLOCK):
                rows = encoded(batch.slice(start, _ROWS_PER_BLOCK).to_struct_array(), row)
                writer.write_block(_Block(io.BytesIO(arrays.content(rows)), len(rows)))
        writer.flush()
