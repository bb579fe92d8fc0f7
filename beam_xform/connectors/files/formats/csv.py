"""Reads and writes CSV and TSV. A cell is read as text unless the job gives its column a type."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, reduce
from typing import Any, BinaryIO, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from beam_xform.connectors.files.formats import json_types
from beam_xform.connectors.files.formats.base import Rows, Selection, Writer, WriteRows, is_gzip
from beam_xform.connectors.files.formats.csv_dialect import ESCAPE_ADVICE
from beam_xform.connectors.files.formats.csv_layout import (
    DELIMITERS,
    HEAD_BYTES,
    Head,
    Layout,
    read_head,
)
from beam_xform.connectors.files.formats.lines import BlockParser, LineReader, Span, base64_warning
from beam_xform.errors import Finding, RunError, warning
from beam_xform.job import spec
from beam_xform.model import arrays, names, parsing, types
from beam_xform.model.findings import Note
from beam_xform.model.parsing import BadValue
from beam_xform.model.text import as_text

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?$"


class CsvReader(LineReader):
    declares_names = False
    usual_delimiter: ClassVar[str | None] = None

    def inspect(self, path: str, note: Note) -> pa.Schema:
        head = self._head(path)
        self._check_is_divided(path, head.layout)
        if head.title_lines:
            note(warning("title-skipped", f"{path}: the text above the header is passed over."))
        if head.is_spaced:
            message = (
                f"{path} has a space after every delimiter. The spaces are read as part of the "
                "unquoted values, and so change pseudonyms and lookups; remove them if they are "
                "padding."
            )
            note(warning("spaced-cells", message))
        if not head.has_rows:
            note(warning("no-rows", f"{path} has no rows."))
        return pa.schema(
            (name, self._type(name, (row[at] for row in head.rows if at < len(row))))
            for at, name in enumerate(head.layout.names)
        )

    def common_type(self, one: pa.DataType, other: pa.DataType) -> pa.DataType:
        # Only whether a timestamp has a zone can differ, where one file showed no value.
        return other if getattr(other, "tz", None) else one

    def split(self, path: str) -> Iterator[tuple[Layout, Span]]:
        layout = self._head(path).layout
        for span in self.spans(path, layout.body, layout.boundary):
            yield layout, span

    def read(self, path: str, span: Any, selection: Selection) -> Iterator[Rows]:
        layout, body = span
        parser = _Parser(self, path, layout, selection)
        for line, text in self.blocks(path, body, layout.boundary):
            yield parser.rows(line, text)

    def read_together(self, spans: Sequence[tuple[str, Any]], selection: Selection) -> Rows | None:
        first, (layout, _) = spans[0]
        if any(other != layout or is_gzip(path) for path, (other, _) in spans):
            return None
        texts = [
            text if text.endswith(b"\n") else text + b"\n"
            for path, (_, body) in spans
            for _, text in self.blocks(path, body, layout.boundary)
        ]
        try:
            return _Parser(self, first, layout, selection).parse(b"".join(texts))
        except BadValue:
            return None

    def _head(self, path: str) -> Head:
        with self.text(path) as stream:
            text = stream.read(HEAD_BYTES)
        return read_head(path, text, self._known, self.request, self.is_lookup)

    @cached_property
    def _known(self) -> spec.Source:
        """The job's settings, and those that go without saying."""
        known: dict[str, Any] = {"delimiter": self.settings.delimiter or self.usual_delimiter}
        if self.own_output:
            known |= {"header": True, "quotes": True}
        return self.settings.model_copy(update=known)

    def _check_is_divided(self, path: str, layout: Layout) -> None:
        """With the wrong delimiter, as for commas in a .tsv file, a whole row is one cell."""
        heading, *others = layout.names
        if others or self.request.mentions(heading):
            return
        for delimiter in DELIMITERS:
            if any(self.request.mentions(name.strip('" ')) for name in heading.split(delimiter)):
                raise RunError(
                    f"{path} seems to be separated by {names.quote(delimiter)}, and not by "
                    f'{names.quote(layout.dialect.delimiter)}. Set "delimiter" in "source".'
                )

    def _type(self, name: str, examples: Iterable[str]) -> pa.DataType:
        if not (declared := self.request.typing(name)):
            return pa.string()
        return parsing.declared_type(declared.type or "string", declared.format, list(examples))


class TsvReader(CsvReader):
    usual_delimiter = "\t"


class _Parser(BlockParser):
    def __init__(self, reader: CsvReader, path: str, layout: Layout, selection: Selection) -> None:
        super().__init__(path, selection)
        self.reader, self.layout, self.dialect = reader, layout, layout.dialect
        self.separators = parsing.Separators(reader.settings.decimal, reader.settings.thousands)
        self.fields, self.left_behind = selection.match(path, layout.names)

    def records(self, text: bytes) -> list[bytes]:
        return self.dialect.records(text)

    def parse(self, text: bytes) -> Rows:
        try:
            cells = self._cells(self.dialect.standard(text))
        except pa.ArrowInvalid:
            if self.dialect.lacks_escape(text):
                raise BadValue(ESCAPE_ADVICE) from None
            if text.strip(f' \t\r\n"{self.dialect.delimiter}'.encode()):
                raise BadValue(
                    f"the row does not have {self.layout.width} cells like the others; a value "
                    f"that holds {self.dialect.delimiter!r} needs quotes"
                ) from None
            cells = self._cells(b"")
        named = len(self.layout.names)
        if any(pc.not_equal(column, "").true_count for column in cells.columns[named:]):
            raise BadValue("there is a value beyond the last named column")
        filled = cells
        if not self.reader.own_output:
            self._check_no_header(cells.select(range(named)))
            filled = _without_blank_rows(cells)
        by_name = dict(zip(self.layout.names, filled.columns, strict=False))
        columns = {to.name: self._typed(by_name[name], to) for name, to in self.fields.items()}
        return Rows(
            arrays.batch_of(columns, filled.num_rows),
            blank=cells.num_rows - filled.num_rows,
            left_behind=self.left_behind,
        )

    def _check_no_header(self, cells: pa.RecordBatch) -> None:
        """Concatenated files repeat their header. If its order differs, later values would land in
        the wrong columns."""
        folded = [names.fold(name) for name in self.layout.names]
        if len(folded) == 1:
            return
        for at in range(cells.num_columns):
            if not (is_name := pc.is_in(cells.column(at), self._headings)).true_count:
                return
            cells = cells.filter(is_name)
        for row in cells.to_pylist():
            found = [names.fold(cell.removeprefix("\ufeff")) for cell in row.values()]
            if found == folded:
                raise BadValue("the row repeats the header")
            if sorted(found) == sorted(folded):
                raise RunError(
                    f"{self.path} has a row with the names of its columns in another order, so "
                    "values would go under the wrong names. Split the file there, or mend the "
                    'order of "columns".'
                )

    @cached_property
    def _headings(self) -> pa.StringArray:
        cases = [case(name) for name in self.layout.names for case in (str, str.upper, str.lower)]
        return pa.array([start + name for name in cases for start in ("", " ", "\ufeff")])

    def _cells(self, text: bytes) -> pa.RecordBatch:
        schema = pa.schema((str(number), pa.string()) for number in range(self.layout.width))
        if not text:
            return arrays.empty_batch(schema)
        table = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=schema.names),
            csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                quote_char=self.dialect.quotes is not False and '"',
                newlines_in_values=True,
                ignore_empty_lines=self.layout.width > 1,  # With one column, it is a NULL.
            ),
            csv.ConvertOptions(
                column_types=schema,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        return arrays.single_batch(table)

    def _typed(self, text: pa.StringArray, field: pa.Field) -> pa.Array:
        if spellings := self.reader.settings.null_values:
            text = pc.if_else(pc.is_in(text, pa.array(spellings)), None, text)
        declared = self.reader.request.declaration(field.name)
        return parsing.parse(text, field, declared.format if declared else None, self.separators)


def _without_blank_rows(cells: pa.RecordBatch) -> pa.RecordBatch:
    """Spreadsheets save a row that was cleared as a line of delimiters."""
    if not all(column.null_count for column in cells.columns):
        return cells
    return cells.filter(reduce(pc.or_, (column.is_valid() for column in cells.columns)))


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
            message = (
                f"CSV has no nested values, so {names.quote(field.name)} is written as JSON text."
            )
            return warning("partial-type", message, field.name)
        return base64_warning(field, "CSV")

    def as_stored(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = list(map(self._formulas_escaped, map(_cell_text, batch.schema, batch.columns)))
        headings = self._formulas_escaped(pa.array(batch.schema.names)).to_pylist()
        return pa.record_batch(columns, names=headings)

    @contextmanager
    def writing(self, file: BinaryIO, sample: pa.RecordBatch) -> Iterator[WriteRows]:
        headings = self._cells(self._formulas_escaped(pa.array(sample.schema.names))).to_pylist()
        file.write(f"{self.delimiter.join(headings)}\n".encode())
        yield lambda batch: file.write(self._lines(batch))

    def join(self, file: BinaryIO, parts: Iterator[BinaryIO]) -> None:
        for number, part in enumerate(parts):
            header = part.readline()
            while header.count(b'"') % 2:  # A column's name has a line break.
                header += part.readline()
            file.write(b"" if number else header)
            shutil.copyfileobj(part, file)

    def _lines(self, batch: pa.RecordBatch) -> pa.Buffer:
        cells = map(self._cells, self.as_stored(batch).columns)
        rows = pc.binary_join_element_wise(*cells, self.delimiter, null_handling="replace")
        return arrays.content(arrays.concat(rows, "\n"))

    def _formulas_escaped(self, text: pa.StringArray) -> pa.StringArray:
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
