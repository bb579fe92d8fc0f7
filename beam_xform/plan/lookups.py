"""Loads a job's lookups: once to validate them, and again inside the graph."""

from collections.abc import Iterator

import pyarrow as pa

from beam_xform import storage
from beam_xform.connectors.base import Request, Usage
from beam_xform.connectors.files.formats import FORMATS, format_of
from beam_xform.connectors.files.table import FileTable
from beam_xform.errors import RunError, invalid
from beam_xform.job import document, spec
from beam_xform.model import names
from beam_xform.model.findings import Note
from beam_xform.model.text import as_text
from beam_xform.transforms import lookup
from beam_xform.transforms.lookup import Lookup


def load(name: str, settings: spec.Lookup, note: Note = lambda finding: None) -> Lookup:
    rows = settings.rows
    if isinstance(rows, str) and (file_format := format_of(rows)):
        table = _read_file(name, rows, file_format, note)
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
    except RunError as failure:  # Its advice is about the options of a source.
        flaw = str(failure).partition(". ")[0]
        advice = "A lookup's file must be plain: UTF-8, with its header first and no bad row."
        raise invalid("bad-lookup", f"{flaw}. {advice}") from None


def _text_batches(
    name: str, path: str, file_format: spec.FileFormat, note: Note
) -> Iterator[pa.RecordBatch]:
    storage.check_scheme(path)
    if not storage.is_file(path):
        raise invalid("missing-file", f"There is no lookup file at {path}. Check the path.")
    if storage.version(path)[0] > document.MAX_BYTES:
        limit = f"the limit of {document.MAX_BYTES >> 20} MiB"
        raise invalid("too-large", f"The lookup {names.quote(name)} is over {limit}.")
    request = Request.whole(name)
    reader = FORMATS[file_format].reader(spec.Source(url=path), request)
    table = FileTable.inspected([path], reader, note).used_for(Usage(keeps_spelling=True))
    yield pa.record_batch({field: pa.array([], pa.string()) for field in table.schema.names})
    rows = 0
    for chunk in table.chunks(table.schema, max_rejects=0):
        lookup.check_size(name, rows := rows + chunk.batch.num_rows)
        yield pa.record_batch(list(map(as_text, chunk.batch.columns)), table.schema.names)
