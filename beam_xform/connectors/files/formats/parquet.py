"""Reads and writes Parquet."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_xform import storage
from beam_xform.connectors.files.formats import base, int96, parquet_sizes
from beam_xform.connectors.files.formats.base import Reader, Rows, Selection, Writer, WriteRows
from beam_xform.errors import Finding, RunError, error
from beam_xform.model import arrays, types
from beam_xform.model.findings import Note
from beam_xform.model.names import quote

_PROBED_BYTES = 1 << 16
_KEPT_METADATA = (b"PARQUET:field_id", b"beam_xform.")


@contextmanager
def _opened(path: str) -> Iterator[tuple[BinaryIO, pq.ParquetFile]]:
    with storage.open_file(path) as raw:
        try:
            yield raw, _parsed(raw)
        except (pa.ArrowInvalid, OSError) as flaw:
            if getattr(flaw, "errno", None):
                raise
            raise RunError(f"{path} is not a whole, sound Parquet file. Copy it again.") from None


def _parsed(
    raw: BinaryIO, footer: pq.FileMetaData | None = None, int96_unit: str = "us"
) -> pq.ParquetFile:
    return pq.ParquetFile(
        raw,
        metadata=footer,
        buffer_size=1 << 20,  # Otherwise a row group is read whole, however large.
        pre_buffer=False,
        coerce_int96_timestamp_unit=int96_unit,
        arrow_extensions_enabled=True,
        page_checksum_verification=True,
    )


def _batches(
    path: str, raw: BinaryIO, file: pq.ParquetFile, columns: pa.Schema, **extent: Any
) -> Iterator[pa.RecordBatch]:
    batches = file.iter_batches(columns=columns.names, use_threads=False, **extent)
    if not (legacy := [name for name in int96.columns(file) if columns.get_field_index(name) >= 0]):
        yield from batches
        return
    fine = _parsed(raw, file.metadata, "ns")
    in_nanos = fine.iter_batches(columns=legacy, use_threads=False, **extent)
    for batch, nanos in zip(batches, in_nanos, strict=True):
        yield _with_exact_times(path, batch, nanos, columns)


def _with_exact_times(
    path: str, batch: pa.RecordBatch, nanos: pa.RecordBatch, columns: pa.Schema
) -> pa.RecordBatch:
    values = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name in nanos.schema.names:
        values[name] = int96.exact(values[name], nanos[name], columns.field(name).type)
        if values[name] is None:
            raise RunError(
                f"{path}: {quote(name)} has both far dates and nanoseconds, which no "
                "64-bit timestamp holds. Write the file again without INT96."
            )
    return pa.record_batch(values)


def _without_dictionaries(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The batches at the size that they will have once a table has given them its types."""
    is_plain = None
    for batch in batches:
        if is_plain is None:
            is_plain = all(types.plain(kind) == kind for kind in batch.schema.types)
        if not is_plain:
            batch = pa.record_batch(list(map(arrays.plain, batch.columns)), batch.schema.names)
        yield batch


class ParquetReader(Reader):
    def inspect(self, path: str, note: Note) -> pa.Schema:
        with _opened(path) as (raw, file):
            schema = file.schema_arrow
            legacy = pa.schema(map(schema.field, int96.columns(file)))
            first = next(_batches(path, raw, file, legacy), None) if legacy else None
        exact = {field.name: field for field in first.schema} if first else {}
        return pa.schema(
            field.with_type(types.plain(exact.get(field.name, field).type)) for field in schema
        )

    def split(self, path: str) -> Iterator[list[int]]:
        with _opened(path) as (_, file):
            footer = file.metadata
        return parquet_sizes.spans(footer)

    def read(self, path: str, span: Any, selection: Selection) -> Iterator[Rows]:
        with _opened(path) as (raw, file):
            in_file = file.schema_arrow
            fields, left_behind = selection.match(path, in_file.names)
            # With no column to read, any one will tell the number of rows.
            wanted = pa.schema([to.with_name(name) for name, to in fields.items()] or [in_file[0]])
            columns = set(wanted.names)
            rows = min(parquet_sizes.rows_per_batch(raw, file.metadata, n, columns) for n in span)
            last = sum(file.metadata.row_group(n).num_rows for n in range(span[0]))
            batches = _batches(path, raw, file, wanted, batch_size=rows, row_groups=span)
            for batch in base.gathered(_without_dictionaries(batches)):
                selected = {to.name: batch[name] for name, to in fields.items()}
                lines, last = last + 1 + np.arange(len(batch)), last + len(batch)
                yield Rows(
                    arrays.batch_of(selected, len(batch)), left_behind=left_behind, lines=lines
                )


class ParquetWriter(Writer):
    def fit(self, field: pa.Field) -> Finding | None:
        try:
            pq.ParquetWriter(pa.MockOutputStream(), pa.schema([field])).close()
        except pa.ArrowException:
            message = f"Parquet cannot hold {quote(field.name)}. Leave it out, or write JSON Lines."
            return error("unsupported-type", message, field.name)
        return None

    @contextmanager
    def writing(self, file: BinaryIO, sample: pa.RecordBatch) -> Iterator[WriteRows]:
        schema = sample.schema
        flat = [field for field in schema if not field.type.num_fields]
        repeating = [field.name for field in flat if _repeats(sample[field.name])]
        # Statistics of near-unique text, such as pseudonyms, cost time and prune nothing.
        ranged = repeating + [field.name for field in flat if field.type != pa.string()]
        is_flat = len(flat) == len(schema)
        codecs = {
            name: "snappy" if _compresses(sample[name]) else "none" for name in schema.names
        } | dict.fromkeys(repeating, "snappy")
        del sample  # It would stay in memory until the file is full.
        with pq.ParquetWriter(
            file,
            pa.schema(map(_without_foreign_metadata, schema)),
            compression=codecs if is_flat else "snappy",
            use_dictionary=repeating if is_flat else True,
            write_statistics=ranged if is_flat else True,
            write_batch_size=8192,
            store_decimal_as_integer=True,
        ) as writer:
            yield writer.write_batch

    def join(self, file: BinaryIO, parts: Iterator[BinaryIO]) -> None:
        def batches() -> Iterator[pa.RecordBatch]:
            for part in parts:
                read = pq.ParquetFile(part, arrow_extensions_enabled=True)
                for number in range(read.num_row_groups):
                    yield from read.read_row_group(number, use_threads=False).to_batches()

        rest = base.gathered(batches())
        first = next(rest)
        self.write(file, first.schema, chain([first], rest))


def _without_foreign_metadata(field: pa.Field) -> pa.Field:
    """What other tools note about a column may quote any value, even one that is protected."""
    kept = {k: v for k, v in (field.metadata or {}).items() if k.startswith(_KEPT_METADATA)}
    kind = types.map_children(field.type, _without_foreign_metadata)
    return pa.field(field.name, kind, field.nullable, kept or None)


def _repeats(values: pa.Array) -> bool:
    return arrays.repeats_much(getattr(values, "storage", values))


def _compresses(values: pa.Array) -> bool:
    """Whether Snappy is worth its time. It is slowest on text that it cannot shrink."""
    if values.type != pa.string():
        return True
    sample = arrays.content(values)[:_PROBED_BYTES]
    return len(sample) < _PROBED_BYTES or len(pa.compress(sample, "snappy")) < 0.9 * len(sample)
