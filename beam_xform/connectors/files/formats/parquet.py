"""Reads and writes Parquet."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from beam_xform import storage
from beam_xform.connectors.files.formats import base, int96
from beam_xform.connectors.files.formats.base import Reader, Rows, Selection, Writer
from beam_xform.errors import Finding, RunError, error
from beam_xform.model import arrays, types
from beam_xform.model.findings import Note
from beam_xform.model.names import quote

_PROBED_ROWS = 256
_PROBED_BYTES = 1 << 16


@dataclass(frozen=True)
class _Span:
    row_groups: list[int]
    rows_per_chunk: int


@contextmanager
def _opened(path: str, int96_unit: str = "us") -> Iterator[pq.ParquetFile]:
    with storage.open_file(path) as file:
        try:
            yield pq.ParquetFile(
                file,
                buffer_size=1 << 20,  # Otherwise a row group is read whole, however large.
                pre_buffer=False,
                coerce_int96_timestamp_unit=int96_unit,
                arrow_extensions_enabled=True,
                page_checksum_verification=True,
            )
        except (pa.ArrowInvalid, OSError) as flaw:
            if getattr(flaw, "errno", None):
                raise
            raise RunError(f"{path} is not a whole, sound Parquet file. Copy it again.") from None


def _batches(path: str, columns: pa.Schema, **extent: Any) -> Iterator[dict[str, pa.Array]]:
    with _opened(path) as file, ExitStack() as stack:
        batches = file.iter_batches(columns=columns.names, use_threads=False, **extent)
        legacy = [name for name in int96.columns(file) if name in columns.names]
        fine = stack.enter_context(_opened(path, "ns")) if legacy else None
        in_nanos = fine.iter_batches(columns=legacy, **extent) if fine else repeat({})
        for batch, nanos in zip(batches, in_nanos, strict=False):
            values = {name: batch[name] for name in columns.names}
            for name in legacy:
                values[name] = int96.exact(batch[name], nanos[name], columns.field(name).type)
                if values[name] is None:
                    raise RunError(
                        f"{path}: {quote(name)} has both far dates and nanoseconds, which no "
                        "64-bit timestamp holds. Write the file again without INT96."
                    )
            yield values


class ParquetReader(Reader):
    def inspect(self, path: str, note: Note) -> pa.Schema:
        with _opened(path) as file:
            schema, legacy = file.schema_arrow, int96.columns(file)
        first = next(_batches(path, pa.schema(map(schema.field, legacy))), {}) if legacy else {}
        return pa.schema(
            field.with_type(types.plain(first.get(field.name, field).type)) for field in schema
        )

    def split(self, path: str) -> Iterator[_Span]:
        with _opened(path) as file:
            metadata = file.metadata
            rows = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
            per_chunk = _PROBED_ROWS
            if metadata.num_rows > _PROBED_ROWS:
                # Sizes in the footer are those of encoded pages, which can be far smaller.
                probe = next(file.iter_batches(_PROBED_ROWS, use_threads=False))
                per_chunk = max(
                    1, base.CHUNK_BYTES * probe.num_rows // max(probe.nbytes, probe.num_rows)
                )
        group: list[int] = []
        total = 0
        for at, count in enumerate(rows):
            group, total = [*group, at], total + count
            if total and (total >= per_chunk or at == len(rows) - 1):
                chunks = max(1, round(total / per_chunk))
                yield _Span(group, -(-total // chunks))
                group, total = [], 0

    def read(self, path: str, span: Any, selection: Selection) -> Iterator[Rows]:
        with _opened(path) as file:
            in_file = file.schema_arrow
        fields, left_behind = selection.match(path, in_file.names)
        # With no column to read, any one will tell the number of rows.
        wanted = pa.schema([to.with_name(name) for name, to in fields.items()] or [in_file[0]])
        extent = {"batch_size": span.rows_per_chunk, "row_groups": span.row_groups}
        for values in _batches(path, wanted, **extent):
            columns = {to.name: values[name] for name, to in fields.items()}
            batch = arrays.batch_of(columns, len(values[wanted[0].name]))
            yield Rows(batch, left_behind=left_behind)


class ParquetWriter(Writer):
    def fit(self, field: pa.Field) -> Finding | None:
        try:
            pq.ParquetWriter(pa.MockOutputStream(), pa.schema([field])).close()
        except pa.ArrowException:
            message = f"Parquet cannot hold {quote(field.name)}. Leave it out, or write JSON Lines."
            return error("unsupported-type", message, field.name)
        return None

    def write(self, file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        batches = iter(batches)
        first = next(batches, arrays.empty_batch(schema))
        flat = [field for field in schema if not field.type.num_fields]
        repeating = [field.name for field in flat if _repeats(first[field.name])]
        # Statistics of near-unique text, such as pseudonyms, cost time and prune nothing.
        ranged = repeating + [field.name for field in flat if field.type != pa.string()]
        is_flat = len(flat) == len(schema)
        codecs = {
            name: "snappy" if name in repeating or _compresses(first[name]) else "none"
            for name in schema.names
        }
        with pq.ParquetWriter(
            file,
            schema,
            compression=codecs if is_flat else "snappy",
            use_dictionary=repeating if is_flat else True,
            write_statistics=ranged if is_flat else True,
            write_batch_size=8192,
            store_decimal_as_integer=True,
        ) as writer:
            for batch in chain([first], batches):
                writer.write_batch(batch)


def _repeats(values: pa.Array) -> bool:
    return arrays.repeats_much(getattr(values, "storage", values))


def _compresses(values: pa.Array) -> bool:
    """Snappy takes longest over what it cannot shrink, such as pseudonyms."""
    if values.type != pa.string():
        return True
    sample = arrays.content(values)[:_PROBED_BYTES]
    return len(sample) < _PROBED_BYTES or len(pa.compress(sample, "snappy")) < 0.9 * len(sample)
