"""Writes CSV, TSV and JSON Lines."""

from collections.abc import Iterable
from typing import BinaryIO, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.connectors.files.formats import json_types
from beam_xform.connectors.files.formats.base import Writer
from beam_xform.errors import Finding, warning
from beam_xform.model import arrays, types
from beam_xform.model.names import quote
from beam_xform.model.text import as_json, as_text

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?$"


def _bytes_as_base64(field: pa.Field, format_name: str) -> Finding | None:
    if not any(types.is_bytes(inner.type) for inner in types.walk(field)):
        return None
    message = f"{format_name} has no bytes, so those of {quote(field.name)} are written as Base64."
    return warning("partial-type", message, field.name)


def _cell_text(field: pa.Field, values: pa.Array) -> pa.StringArray:
    """A JSON string keeps its quotes, or else "123" could not be told from 123."""
    is_json = values.type == types.JSON and not json_types.is_undecided(field)
    return values.storage if is_json else as_text(values)


class CsvWriter(Writer):
    """NULL is an empty cell, and the empty string a quoted one."""

    is_text = True
    usual_delimiter: ClassVar[str] = ","

    @property
    def delimiter(self) -> str:
        return self.settings.delimiter or self.usual_delimiter

    def fit(self, field: pa.Field) -> Finding | None:
        if pa.types.is_nested(field.type):
            message = f"CSV has no nested values, so {quote(field.name)} is written as JSON text."
            return warning("partial-type", message, field.name)
        return _bytes_as_base64(field, "CSV")

    def as_stored(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = list(map(self._defused, map(_cell_text, batch.schema, batch.columns)))
        headings = self._defused(pa.array(batch.schema.names)).to_pylist()
        return pa.record_batch(columns, names=headings)

    def write(self, file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        headings = self._cells(self._defused(pa.array(schema.names))).to_pylist()
        file.write(f"{self.delimiter.join(headings)}\n".encode())
        for batch in batches:
            cells = map(self._cells, self.as_stored(batch).columns)
            rows = pc.binary_join_element_wise(*cells, self.delimiter, null_handling="replace")
            file.write(arrays.content(arrays.concat(rows, "\n")))

    def _defused(self, text: pa.StringArray) -> pa.StringArray:
        if not self.settings.escape_formulas:
            return text
        is_formula = pc.and_not(
            pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
        )
        return pc.if_else(is_formula, arrays.concat("'", text), text)

    def _cells(self, text: pa.StringArray) -> pa.StringArray:
        # A spreadsheet may split at another delimiter than ours, and find a formula after it.
        others = ",;\t" if self.settings.escape_formulas else ""
        needs_quotes = pc.equal(text, "")
        for character in arrays.occurring(text, f'"\r\n{self.delimiter}{others}'):
            needs_quotes = pc.or_(needs_quotes, pc.match_substring(text, character))
        if not needs_quotes.true_count:
            return text
        quoted = arrays.concat('"', pc.replace_substring(text, '"', '""'), '"')
        return pc.if_else(needs_quotes, quoted, text)


class TsvWriter(CsvWriter):
    usual_delimiter = "\t"


class JsonlWriter(Writer):
    is_text = True

    def fit(self, field: pa.Field) -> Finding | None:
        return _bytes_as_base64(field, "JSON")

    def as_stored(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        texts = [as_json(column) for column in batch.columns]
        columns = [pc.if_else(pc.equal(text, "null"), None, text) for text in texts]
        return pa.record_batch([text.cast(types.JSON) for text in columns], batch.schema.names)

    def write(self, file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        for batch in batches:
            file.write(arrays.content(arrays.concat(as_json(batch.to_struct_array()), "\n")))
