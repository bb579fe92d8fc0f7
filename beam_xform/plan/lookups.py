"""Loads a job's lookups: once to validate them, and again inside the graph."""

from collections.abc import Iterator

import pyarrow as pa

from beam_xform import storage
from beam_xform.connectors.base import Request, Usage
from beam_xform.connectors.files.formats import FORMATS, format_of
from beam_xform.connectors.files.formats.lines import LineReader
from beam_xform.connectors.files.table import FileTable
from beam_xform.errors import RunError, invalid
from beam_xform.job import document, spec
from beam_xform.model import arrays, names
from beam_xform.model.findings import Note
from beam_xform.model.text import as_text
from beam_xform.transforms import lookup
from beam_xform.transforms.lookup import Lookup


def load(name: str, settings: spec.Lookup, note: Note = lambda finding: None) -> Lookup:
    rows = settings.rows
    if isinstance(rows, str) and (file_format := format_of(rows)):
        table = _read_file(name, rows, file_format, note)
        pa.default_memory_pool().release_unused()  # Reading took several times the table's size.
    else:
        objects = document.read(rows, "lookup file") if isinstance(rows, str) else rows
        if not isinstance(objects, list) or not all(isinstance(row, dict) for row in objects):
            raise invalid("bad-lookup", f"{rows} must hold a JSON array of objects.")
        lookup.check_size(name, len(objects))
        table = lookup.text_table(objects)
    return Lookup(name, table, settings.ignore_case, settings.max_misses)


def _read_file(name: str, path: str, file_format: spec.FileFormat, note: Note) -> pa.Table:
    try:
        return pa.Table.from_batches(_text_batches(name, path, file_format, note)).combine_chunks()
    except RunError as failure:  # Its advice names options that only a source has.
        flaw = str(failure).partition(". ")[0]
        advice = (
            "A lookup's file takes no options: save it as plain UTF-8 with no bad row, or as JSON."
        )
        raise invalid("bad-lookup", f"{flaw}. {advice}") from None


def _text_batches(
    name: str, path: str, file_format: spec.FileFormat, note: Note
) -> Iterator[pa.RecordBatch]:
    storage.check_scheme(path)
    if not storage.is_file(path):
        raise invalid("missing-file", f"There is no lookup file at {path}. Check the path.")
    reader = FORMATS[file_format].reader(spec.Source(url=path), Request.whole(name), is_lookup=True)
    _check_bytes(name, storage.version(path)[0])
    if isinstance(reader, LineReader):
        _check_bytes(name, reader.text_size(path, document.MAX_BYTES))
    table = FileTable.inspected([path], reader, note).used_for(Usage(keeps_spelling=True))
    yield pa.record_batch({field: pa.array([], pa.string()) for field in table.schema.names})
    rows = size = 0
    for chunk in table.chunks(table.schema, max_rejects=0):
        columns = list(map(as_text, chunk.batch.columns))
        lookup.check_size(name, rows := rows + chunk.batch.num_rows)
        _check_bytes(name, size := size + sum(len(arrays.content(text)) for text in columns))
        yield pa.record_batch(columns, table.schema.names)


def _check_bytes(name: str, size: int) -> None:
    if size > document.MAX_BYTES:
        raise invalid(
            "too-large",
            f"The lookup {names.quote(name)} is over the limit of {document.MAX_BYTES >> 20} MiB, "
            "packed or unpacked. Join it in the source instead.",
        )
