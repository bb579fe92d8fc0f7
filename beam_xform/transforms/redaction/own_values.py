"""Finds in each text the values of its own row, in any case and however they are punctuated.

Both are reduced to their letters and digits. A value is then looked for at each start of a word,
by a rolling hash, so that no comparison takes longer for a long value. Were two hashes to collide,
one stretch too many would be removed.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache

import numpy as np
import polars as pl
import pyarrow as pa

from beam_xform.model.text import as_text
from beam_xform.transforms.redaction.spans import Kind, Spans, Texts, Vector

_TELLING = 5
"""A value of fewer letters and digits would often match by chance, and has stricter rules."""
_BASE = 0x9E3779B97F4A7C15
_DATE_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *("%Y %-m %-d", "%-d %-m %Y", "%-m %-d %Y", "%-d %-m %y", "%-m %-d %y"),
    *("%-d %B %Y", "%-d %b %Y", "%d %B %Y", "%d %b %Y", "%d %b %y"),
    *("%B %-d %Y", "%b %-d %Y", "%B %d %Y", "%b %d %Y"),
    *("%-dth %B %Y", "%-dth %b %Y", "%-dth of %B %Y", "%B %-dth %Y", "%b %-dth %Y"),
)


class _Class(IntEnum):
    OTHER = 0
    ACCENT = 1
    LETTER = 2
    DIGIT = 3
    UNSPACED = 4
    """A letter of a script that puts no space between words."""


def find(texts: Texts, columns: Sequence[pa.Array]) -> Spans:
    spellings = pl.concat(each for column in columns for each in _spellings(column)).drop_nulls()
    sought = _Letters(Texts.of(spellings["text"].to_arrow().cast(pa.string())))
    kept = np.flatnonzero(np.diff(sought.bounds))
    starts, ends = sought.bounds[kept], sought.bounds[kept + 1]
    terms = pl.DataFrame(
        {
            "row": spellings["row"].to_numpy()[kept].astype(np.int64),
            "initial": sought.codes[starts],
            "size": ends - starts,
            "hash": sought.hashes(starts, ends),
            "words": sought.words(starts, ends),
        }
    ).unique()

    letters = _Letters(texts)
    starts = np.flatnonzero(letters.is_seam[:-1])
    rows = texts.rows_at(letters.origins[starts])
    tries = pl.DataFrame({"row": rows, "initial": letters.codes[starts], "start": starts}).join(
        terms.select("row", "initial", "size").unique(), on=["row", "initial"]
    )
    rows, starts, sizes = (tries[name].to_numpy() for name in ("row", "start", "size"))
    fits = starts + sizes <= letters.bounds[rows + 1]
    rows, starts, ends = rows[fits], starts[fits], (starts + sizes)[fits]
    is_whole = letters.is_edge[starts] & letters.is_edge[ends]
    found = (
        pl.DataFrame({"row": rows, "start": starts, "end": ends})
        .with_columns(hash=letters.hashes(starts, ends), found_words=letters.words(starts, ends))
        .filter(np.where(ends - starts < _TELLING, is_whole, letters.is_seam[ends]))
        .join(terms, on=["row", "hash"])
        .filter((pl.col("size") >= _TELLING) | (pl.col("words") == pl.col("found_words")))
    )
    starts, ends = found["start"].to_numpy(), found["end"].to_numpy()
    return Spans.of(Kind.REDACTED, letters.origins[starts], letters.stops[ends - 1])


def _spellings(values: pa.Array) -> Iterator[pl.DataFrame]:
    """The ways in which a text may mention each value, with the number of the value's row."""
    text = pl.col("text")
    whole = pl.DataFrame({"text": pl.Series(as_text(values))}).with_row_index("row")
    if pa.types.is_floating(values.type):
        whole = whole.with_columns(text.str.strip_suffix(".0"))
    yield whole

    parts = whole.with_columns(text.str.extract_all(r"[^\s,;]+")).explode("text")
    yield parts.filter(text.str.contains(r"\pL.*\pL"))
    names = parts.filter(~text.str.contains(r"[\d@:]") & text.str.contains(r"[^\pL\pM]"))
    yield names.with_columns(text.str.extract_all(r"(?:\pL\pM*){2,}")).explode("text")

    fractions = whole.filter(text.str.contains(r"^-?\d+\.\d+$"))
    shortest = text.str.strip_chars_end("0")
    yield fractions.with_columns(shortest)
    yield fractions.with_columns(shortest.str.replace(r"\.\d$", "${0}0"))

    # This goes by the text, since that is how CSV and JSON deliver a date.
    day = text.str.extract(r"^(\d{4}-\d\d-\d\d)(?:$|[T ])").str.to_date("%F", strict=False)
    dates = whole.with_columns(day).drop_nulls()
    for spelling in _DATE_FORMATS if len(dates) else ():
        spelt = text.dt.to_string(spelling)
        for digit, ending in (("1", "st"), ("2", "nd"), ("3", "rd")) if "th" in spelling else ():
            spelt = spelt.str.replace(rf"\b([23]?{digit})th", f"${{1}}{ending}")
        yield dates.with_columns(spelt)


class _Letters:
    """The letters and digits of some texts, without case or accents."""

    def __init__(self, texts: Texts) -> None:
        # One character may become several, as ß becomes ss.
        folded = texts.translated(_folded, str)
        width = folded.itemsize // 4
        padded = folded.view(np.uint32)
        places = np.flatnonzero(padded)
        self.codes, self.origins = padded[places], places // width
        self.bounds = np.searchsorted(self.origins, texts.bounds)

        classes = texts.translated(_class_of, np.uint8)
        is_stop = np.append(classes != _Class.ACCENT, True)
        is_stop[texts.bounds] = True
        self.stops = np.flatnonzero(is_stop)[np.cumsum(is_stop)[self.origins]]
        """Where each one's character ends in the text, with the accents that follow it."""

        own, gaps = classes[self.origins], self.origins[1:] - self.stops[:-1]
        is_apart = (gaps > 0) | (own[1:] == _Class.UNSPACED) | (own[:-1] == _Class.UNSPACED)
        is_decimal_point = (
            (own[1:] == _Class.DIGIT)
            & (own[:-1] == _Class.DIGIT)
            & (gaps == 1)
            & (texts.codes[self.stops[:-1].clip(max=len(classes) - 1)] == ord("."))
        )
        self.is_edge = self._between(is_apart & ~is_decimal_point)
        """Whether a word starts or ends before each one."""
        self.is_seam = self._between(is_apart | (own[1:] != own[:-1]))
        """The same, and also where letters meet digits and at a decimal point."""
        self._seams_before = np.append(0, np.cumsum(self.is_seam))

        powers = np.cumprod(np.full(len(self.codes), _BASE, np.uint64))
        self._sums = np.append(np.uint64(0), np.cumsum(powers * self.codes))
        self._inverses = np.cumprod(np.full(len(self.codes), pow(_BASE, -1, 2**64), np.uint64))

    def hashes(self, starts: Vector, ends: Vector) -> Vector:
        hashes: Vector = (self._sums[ends] - self._sums[starts]) * self._inverses[starts]
        return hashes

    def words(self, starts: Vector, ends: Vector) -> Vector:
        words: Vector = self._seams_before[ends] - self._seams_before[starts]
        return words

    def _between(self, flags: Vector) -> Vector:
        """Takes a flag for each pair of neighbours, and adds the start and end of each text."""
        everywhere = np.zeros(len(self.codes) + 1, bool)
        everywhere[1:-1] = flags
        everywhere[self.bounds] = True
        return everywhere


@cache
def _folded(character: str) -> str:
    if _class_of(character) == _Class.DIGIT:
        return str(unicodedata.decimal(character))
    if _class_of(character) < _Class.LETTER:
        return ""
    # Upper case comes first so that the Turkish dotless i equals its capital.
    parts = unicodedata.normalize("NFKD", character).upper().casefold()
    return "".join(part for part in parts if _class_of(part) >= _Class.LETTER)[:3]


@cache
def _class_of(character: str) -> _Class:
    category = unicodedata.category(character)
    if unicodedata.combining(character):
        return _Class.ACCENT
    if category == "Nd":
        return _Class.DIGIT
    if category[0] not in "LM":
        return _Class.OTHER
    is_thai_or_lao = "\u0e00" <= character <= "\u0eff"
    is_unspaced = is_thai_or_lao or unicodedata.east_asian_width(character) == "W"
    return _Class.UNSPACED if is_unspaced else _Class.LETTER
