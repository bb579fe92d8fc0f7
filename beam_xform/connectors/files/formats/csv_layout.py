"""Finds a CSV file's delimiter and header, or says which option settles them."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from beam_xform.connectors.base import Request
from beam_xform.connectors.files.formats.csv_dialect import ESCAPE_ADVICE, Dialect
from beam_xform.connectors.files.formats.lines import Span, count_lines, encoding_error
from beam_xform.errors import RunError
from beam_xform.job import spec
from beam_xform.model import names

HEAD_BYTES = 1 << 20
DELIMITERS = ",;\t|"
_LOOKS_LIKE_DATA = re.compile(r"[\W\d]*\d[\W\d]*|\S+@\S+\.\w+|\d{4}-\d\d-\d\dT.*")


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: tuple[str, ...]
    width: int
    """The cells in a row: one for each name, and then any trailing empty ones."""
    body: Span

    def boundary(self, text: bytes, is_last: bool) -> int:
        return self.dialect.boundary(self.width, text, is_last)


@dataclass(frozen=True)
class Head:
    """What the start of a file shows."""

    layout: Layout
    title_lines: int
    rows: list[list[str]]
    is_spaced: bool
    """Whether a space comes before every unquoted cell but the first, as when people type."""
    has_rows: bool
    """True even where the first row is malformed, and `rows` is therefore empty."""


class _Row(NamedTuple):
    cells: list[str]
    start: int
    end: int

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def looks_like_data(self) -> bool:
        return any(_LOOKS_LIKE_DATA.fullmatch(cell[:200]) for cell in self.cells)


class _Candidate:
    """The first rows of a file, as one of the possible delimiters divides them."""

    def __init__(self, text: bytes, start: int, dialect: Dialect, request: Request) -> None:
        self.dialect = dialect.fitted_to(rest := text[start:])
        records = self.dialect.leading_records(rest)
        ends = list(accumulate(map(len, records), initial=start))
        rows = map(_Row, _cells_of_each(records, self.dialect), ends, ends[1:])
        self.rows = [row for row in rows if any(row.cells)]
        mentioned = request.mentioned(set().union(*(row.cells for row in self.rows)) - {""})
        self.known_names = [len(mentioned.intersection(row.cells)) for row in self.rows]

    def header(self, header_is_first: bool) -> int:
        """The row with the most names that the job knows, or else the first that is no title."""
        if header_is_first or not self.rows:
            return 0
        if max(self.known_names):
            return self.known_names.index(max(self.known_names))
        fullest = max(row.filled for row in self.rows)
        return next(at for at, row in enumerate(self.rows) if 2 * row.filled > fullest)

    def score(self, header_is_first: bool) -> tuple[int, bool, float]:
        """Ranks by the names that the job knows, then by having columns, then by even rows."""
        if not (rows := self.rows[(at := self.header(header_is_first)) :]):
            return -1, False, 0
        width = len(rows[0].cells)
        alike = sum(len(row.cells) == width for row in rows)
        return self.known_names[at], width > 1, alike / len(self.rows)


def _cells_of_each(records: list[bytes], dialect: Dialect) -> list[list[str]]:
    # Python's csv module refuses a cell of over 128 KiB, by a setting that the process shares.
    return [
        _quoted_cells(record, dialect)
        if b'"' in record
        else list(map(str.strip, record.decode(errors="replace").split(dialect.delimiter)))
        for record in records
    ]


def _quoted_cells(record: bytes, dialect: Dialect) -> list[str]:
    line = dialect.standard(record).decode(errors="replace").rstrip("\r\n")
    delimiter = re.escape(dialect.delimiter)
    quoted = "(?!)()" if dialect.quotes is False else '"((?:[^"]++|"")*+)"'
    found = re.findall(f"(?:{quoted}|([^{delimiter}]*+)){delimiter}", line + dialect.delimiter)
    cells = [inside.replace('""', '"') or unquoted for inside, unquoted in found]
    return [cell.strip() for cell in cells]


def read_head(
    path: str, text: bytes, settings: spec.Source, request: Request, is_lookup: bool
) -> Head:
    """`text` is the file's first HEAD_BYTES."""
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in text[:2]:
        raise encoding_error(path, "UTF-8")
    if len(text) == HEAD_BYTES:
        text = text[: max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1]
    start = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    if settings.skip_rows:
        start += sum(map(len, text[start:].splitlines(keepends=True)[: settings.skip_rows]))
    header_is_first = settings.header is not None or bool(settings.skip_rows)
    candidate = _best_candidate(path, text, start, settings, request, header_is_first)

    def span_from(offset: int) -> Span:
        return Span(offset, 1 + count_lines(text, offset))

    if settings.header is False:
        rows, listed = candidate.rows, tuple(request.entry.listed)
        if not listed:
            raise RunError(f'{path} has no header, so "columns" must name its columns, in order.')
        layout = Layout(candidate.dialect, listed, _width(len(listed), 0, rows), span_from(start))
        return _head(text, layout, 0, rows)

    if not candidate.rows:
        if candidate.dialect.lacks_escape(text[start:].partition(b"\n")[0]):
            raise RunError(f"{path}, line {span_from(start).line}: {ESCAPE_ADVICE}.")
        below = ' below "skipRows"' if settings.skip_rows else ""
        raise RunError(
            f"{path} has no header: it is empty{below}, or its first line has an unclosed quote "
            f"or is over {HEAD_BYTES >> 20} MiB. Mend or remove the file."
        )
    at = candidate.header(header_is_first)
    header, rows = candidate.rows[at], candidate.rows[at + 1 :]
    where = f"{path}, line {span_from(header.start).line}"
    if any("\ufffd" in cell for cell in header.cells) and "\ufffd".encode() not in text:
        raise encoding_error(where, "UTF-8")
    if not (settings.header or (is_lookup and at)):
        _check_is_header(where, candidate, at)
    columns = _names(where, header)
    width = _width(len(columns), len(header.cells), rows)
    layout = Layout(candidate.dialect, columns, width, span_from(header.end))
    return _head(text, layout, at, rows)


def _head(text: bytes, layout: Layout, title_lines: int, rows: list[_Row]) -> Head:
    has_rows = bool(text[layout.body.offset :].strip(f" \r\n{layout.dialect.delimiter}".encode()))
    cells = [row.cells for row in rows]
    return Head(layout, title_lines, cells, _is_spaced(text, layout, rows), has_rows)


def _is_spaced(text: bytes, layout: Layout, rows: list[_Row]) -> bool:
    dialect = layout.dialect
    if f"{dialect.delimiter} ".encode() not in text:
        return False
    body = dialect.standard(b"".join(text[row.start : row.end] for row in rows))
    outside = dialect.without_quoted_cells(body)
    delimiter = re.escape(dialect.delimiter.encode())
    # What is left of a quoted cell is an empty one, which counts neither way.
    followers = set(re.findall(rb"%s([^\r\n%s])" % (delimiter, delimiter), outside))
    return followers == {b" "}


def _best_candidate(
    path: str,
    text: bytes,
    start: int,
    settings: spec.Source,
    request: Request,
    header_is_first: bool,
) -> _Candidate:
    delimiters = settings.delimiter or [d for d in DELIMITERS if d.encode() in text] or ","
    if not settings.delimiter and "," not in delimiters:
        delimiters = [",", *delimiters]  # The file may have one column.
    candidates = [
        _Candidate(text, start, Dialect(delimiter, settings.quotes, settings.escape), request)
        for delimiter in delimiters
    ]
    scores = {candidate: candidate.score(header_is_first) for candidate in candidates}
    best = max(scores.values())
    winners = [candidate for candidate, score in scores.items() if score == best]
    if len(winners) > 1 and best[1]:
        tied = names.listing(winner.dialect.delimiter for winner in winners)
        raise RunError(f'{path} could be separated by any of {tied}. Set "delimiter" in "source".')
    return winners[0]


def _check_is_header(where: str, candidate: _Candidate, at: int) -> None:
    above, header, below = candidate.rows[:at], candidate.rows[at], candidate.rows[at + 1 :]
    if candidate.known_names[at]:
        is_certain = all(row.filled < header.filled and not header.looks_like_data for row in above)
    elif above:
        is_certain = not header.looks_like_data and any(row.looks_like_data for row in below)
    elif header.looks_like_data:
        raise RunError(
            f'{where} looks like data, not like a header. In "source", set "header": false and '
            'name the "columns"; or "skipRows" for lines above the header; or "header": true if '
            "these are the names."
        )
    else:
        return
    if not is_certain:
        raise RunError(
            f'{where} may be the header, but there is text above it. In "source", set "skipRows" '
            'to the number of lines above the header, or "header": true if the first line is it.'
        )


def _names(where: str, header: _Row) -> tuple[str, ...]:
    """A column without a name is named by its number, unless it is at the end of the header.

    There it is padding. An unquoted delimiter could push a protected value into it.
    """
    cells = list(header.cells)
    while not cells[-1]:
        cells.pop()
    columns = tuple(cell or f"column_{number}" for number, cell in enumerate(cells, 1))
    name, count = Counter(columns).most_common(1)[0]
    if count > 1:
        first, second, *_ = (number for number, other in enumerate(columns, 1) if other == name)
        raise RunError(
            f"{where}: columns {first} and {second} have the same name. Rename one in the file, "
            'or set "header": false and "skipRows", and name the "columns".'
        )
    return columns


def _width(named: int, in_header: int, rows: list[_Row]) -> int:
    """Rows and header may differ in trailing delimiters, if all the rows agree."""
    widths = {len(row.cells) for row in rows}
    if len(widths) == 1 and (width := widths.pop()) >= named:
        is_padding = not any(any(row.cells[named:]) for row in rows)
        # In a lone row, an extra cell may as well come from an unquoted delimiter.
        if is_padding and (width <= in_header or len(rows) > 1):
            return width
    return max(named, in_header)
