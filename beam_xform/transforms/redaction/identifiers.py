"""Finds what can be told by its form: addresses, phone numbers, cards and the like.

The patterns read a copy of the text that has one lower-case ASCII character for each of its own.
They run in order, and each blanks what it has found, so that the strict ones come before the loose.
Polars runs them without backtracking, in a time that is linear in the text.
"""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
import pyarrow as pa

from beam_xform.model import arrays
from beam_xform.transforms.redaction import checks
from beam_xform.transforms.redaction.spans import Kind, Spans, Texts, Vector, strings

_MARK, _BLANK, _IDEOGRAPH, _CURRENCY = "\x00", "\x01", "\x02", "$"


@dataclass(frozen=True)
class Pattern:
    kind: Kind | None
    """None for what is to stay, although a later pattern would match it."""
    shape: str
    confirm: Callable[[str], object] | None = None
    before: str = r"\b"
    after: str = r"\b"

    def places(self, texts: pl.Series) -> Vector:
        """The start and end of each match, as a row."""
        # Polars gives no offsets, so each match is put between two marks, and those are located.
        regex = f"(?-u)({self.before})({self.shape})({self.after})"
        marked = texts.str.replace_all(regex, f"${{1}}{_MARK}${{2}}{_MARK}${{3}}")
        content = np.frombuffer(arrays.content(marked.to_arrow().cast(pa.string())), np.uint8)
        marks = np.flatnonzero(content == ord(_MARK))
        return (marks - np.arange(len(marks))).reshape(-1, 2)


def _labelled(words: str, gap: int) -> str:
    return rf"\b(?:{words})[[:ascii:]--\d{_BLANK}]{{0,{gap}}}?"


_EDGE = r"\b|[a-z_]"
"""The end of a number whose form is so telling that it may touch a word."""
_LABEL = rf"[a-z\d{_IDEOGRAPH}-]+"
_DOT = r"(?:\.| ?[\[(]dot[\])] ?)"
_EMAIL = (
    rf"""(?:\w[\w.%+'&=#$*~!-]*|{_IDEOGRAPH}+|"[[:ascii:]--"@]{{1,64}}")"""
    r"(?:@|%40| ?[\[(]at[\])] ?)"
    rf"(?:(?:{_LABEL}{_DOT})+(?:xn--[a-z\d]+|[a-z]{{2,}}|{_IDEOGRAPH}{{2,3}})|\[[\w.:]{{7,50}}\])"
)
_REST_OF_URL = rf"""[[:ascii:]--\s<>"{_BLANK}]*[[:ascii:]--\s<>"'.,;:!?)\]}}{_BLANK}]"""
_HOST = r"(?:[a-z\d][a-z\d-]*\.)+"
_PLAIN_ENDINGS = r"com|org|net|edu|gov|info|biz|io|eu|de|fr|nl|ch|ru|uk|ca|au|br|cn|jp"
_BARE_URL = (
    rf"www\.{_REST_OF_URL}|{_HOST}[a-z]{{2,6}}(?::\d+)?/{_REST_OF_URL}"
    rf"|{_HOST}(?:{_PLAIN_ENDINGS})\b(?:[?#:]{_REST_OF_URL})?"
)
_HEX = r"[\da-f]{1,4}"
_HEXES = rf"{_HEX}(?::{_HEX}){{0,7}}(?:(?:\.\d{{1,3}}){{3}})?\b"
_IPV6 = rf"\b{_HEXES}::(?:{_HEXES})?|\b(?:{_HEX}:){{7}}{_HEXES}|\B::{_HEXES}"
_IBAN = "|".join(
    rf"(?:{'|'.join(countries)}) ?\d\d(?:[\s.-]?[a-z\d]){{{length}}}"
    for length, countries in checks.iban_countries().items()
)
_CARD = r"\d{12,19}|\d{4}(?:[\s.-]{1,3}\d{3,8}){3,}|\d{4}(?:[\s.-]\d{4,8}){2}(?:[ -]\d\d?)?"
_EXTENSION = r"(?: ?(?:x|ext\.?) ?\d{1,6})?"
_NEXT_DIGIT = r"(?:(?:[ ./-]| [/-] |[ .-]?\(|\)[ .-]?)?\d)"
_PHONE = rf"(?:\(\d{{1,5}}\)|\b\d){_NEXT_DIGIT}{{6,}}{_EXTENSION}"
_NORTH_AMERICAN = r"(?:(?:\+|\b00|\b)1[ .-]?)?(?:\(\d{3}\)[ -]?\d{3}[ .-]?|\d{3}[.-]\d{3}[.-])\d{4}"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_SUM = r"[1-9]\d{0,2}(?:[ .,]\d{3}){1,4}(?:[.,]\d\d)?|[1-9]\d{0,8}(?:[.,]\d\d)?"
_MONEY = r"(?:\$|\b(?:usd|eur|gbp|chf|euros?|dollars|pounds)\b)"
_PHONE_WORDS = (
    r"(?:tele|cell)?phone|tel\b|telefon|mobil|cell\b|fax|call|dial|text\b|sms|whatsapp|reach|ring\b"
    r"|contact"
)
_ID_WORDS = (
    r"ssn|social security|national (?:id|insurance)|passport|(?:tax|personal) id|aadhaar|nhs\b"
    r"|driv(?:er'?s?|ing) licen[cs]e"
)

PATTERNS = (
    Pattern(Kind.URL, rf"[a-z][a-z\d+]{{1,15}}://{_REST_OF_URL}", before="", after=""),
    Pattern(Kind.EMAIL, _EMAIL, before="", after=""),
    Pattern(Kind.URL, _BARE_URL, after=""),
    # UUIDs, digests and versions have stretches that look like cards and IP addresses.
    Pattern(None, r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{32}(?:[\da-f]{8}){0,4}"),
    Pattern(None, r"(?:v|version:? )\d{1,2}(?:\.\d{1,3}){3}"),
    Pattern(Kind.IBAN, _IBAN, checks.is_iban, r"\b|_|iban", r"\b|_"),
    # After a word that announces it, a number needs no valid check digit: it may be mistyped.
    Pattern(Kind.IBAN, r"\b[a-z]{2}\d\d(?: ?[a-z]{4})?(?: ?\d){8,}", None, _labelled("iban", 20)),
    Pattern(Kind.IP, _IPV6, checks.has_digit, "", ""),
    Pattern(Kind.PHONE, _NORTH_AMERICAN + _EXTENSION, None, r"^|[[:ascii:]--\d]", _EDGE),
    Pattern(Kind.NATIONAL_ID, r"\d{3}-\d\d-\d{4}|\d{3}\.\d\d\.\d{4}", None, _EDGE, _EDGE),
    Pattern(
        Kind.PHONE,
        rf"(?:\(\+\d{{1,3}}\)|\+ ?[1-9]){_NEXT_DIGIT}{{6,}}{_EXTENSION}",
        checks.is_international_phone,
        r"^|[[:ascii:]--\d]",
        "",
    ),
    Pattern(Kind.IP, r"\d+(?:\.\d+){3,}", checks.is_ipv4, "", ""),
    Pattern(None, r"\d{1,6}\.\d{12,}"),  # A long fraction is no card.
    Pattern(Kind.CARD, _CARD, checks.holds_card, _EDGE, _EDGE),
    Pattern(None, r"\d+(?:[.,:/-]\d+)+", checks.is_ordinary, "", ""),
    Pattern(Kind.NATIONAL_ID, r"\d{3} \d\d \d{4}|[a-z]{2}\d{6}[a-d]|[a-z]{2}(?: \d\d){3} [a-d]"),
    Pattern(Kind.CARD, r"\d(?:[ -]?\d){11,}", None, _labelled("card|visa|mastercard|amex", 20)),
    Pattern(Kind.NATIONAL_ID, r"\b[a-z]{0,3}\d(?:[ -]?\d){5,}\w*", None, _labelled(_ID_WORDS, 20)),
    Pattern(None, rf"{_MONEY} ?(?:{_SUM})\b|\b(?:{_SUM}) ?{_MONEY}", None, "", ""),
    Pattern(None, rf"{_MONTH} (?:\d\d?,? )?{checks.YEAR}|[a-z]{{2,4}}-{checks.YEAR}-\d{{1,6}}"),
    Pattern(Kind.PHONE, _PHONE, None, _labelled(_PHONE_WORDS, 25)),
    Pattern(Kind.NATIONAL_ID, "|".join(checks.NATIONAL_IDS.values()), checks.is_national_id),
    Pattern(Kind.PHONE, _PHONE, checks.is_phone, ""),
)


def find(texts: Texts) -> Iterator[Spans]:
    plain = texts.translated(_in_ascii, "S1").view(np.uint8)
    for pattern in PATTERNS:
        places = pattern.places(pl.Series(strings(plain, texts.bounds)))
        if pattern.confirm and len(places):
            candidates = strings(plain, places.ravel())[::2].dictionary_encode()
            verdicts = [bool(pattern.confirm(each)) for each in candidates.dictionary.to_pylist()]
            places = places[np.array(verdicts)[candidates.indices]]
        starts, ends = places.T
        sizes = ends - starts
        plain[np.repeat(ends - np.cumsum(sizes), sizes) + np.arange(sizes.sum())] = ord(_BLANK)
        if pattern.kind:
            yield Spans.of(pattern.kind, starts, ends)


@cache
def _in_ascii(character: str) -> str:
    """Word processors and keyboards have many dashes, spaces and digits, which all must match."""
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category == "Pd" or character == "\N{MINUS SIGN}":
        return "-"
    if category == "Sc":
        return _CURRENCY
    if character == "\N{RIGHT SINGLE QUOTATION MARK}":
        return "'"
    base = unicodedata.normalize("NFKD", character)[0].lower()[0]
    if " " <= base <= "~" or base == "\n":
        return base
    if category == "Lo":
        return _IDEOGRAPH
    return "z" if category[0] in "LM" else " "
