"""How an integer, a UUID or a text becomes a number in a range for FF1, and a value again.

Users store the results, so nothing here ever changes. docs/constructions.md is the definition.
"""

import string
from collections.abc import Callable
from enum import IntEnum
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from beam_xform.model import arrays, types
from beam_xform.transforms import limbs
from beam_xform.transforms.ff1 import FF1
from beam_xform.transforms.limbs import Limbs, Words

MOST_CHARACTERS = 255
"""The most letters and digits in one text. The work grows with the square of their number."""

_STRONG_FROM = 1_000_000
_DIGITS = 76
_INTEGER = pa.decimal256(_DIGITS, 0)
_INTEGER_LIMBS = 8
_NUMERALS_IN_A_WORD = 6

Bytes = NDArray[np.uint8]


class Scrambled(NamedTuple):
    values: pa.Array
    weak: int
    """How many of them had fewer than a million possibilities."""


def scrambled(ff1: FF1, values: pa.Array) -> Scrambled:
    """There must be some values, and none may be NULL."""
    if values.type == types.UUID:
        return _uuids(ff1, values)
    return _texts(ff1, values) if values.type == pa.string() else _integers(ff1, values)


def _tweak(kind: str, details: NDArray[np.integer]) -> Words:
    return np.uint64(ord(kind) << 24) | details.astype(np.uint64)


def _count_weak(largest: Limbs) -> int:
    return int(((largest[0] < _STRONG_FROM - 1) & ~largest[1:].any(axis=0)).sum())


def _cells(values: pa.Array, width: int) -> Bytes:
    """The bytes of values that have a fixed width, with a row for each."""
    cells = np.frombuffer(values.buffers()[1], np.uint8, len(values) * width, values.offset * width)
    return cells.reshape(-1, width)


def _from_cells(cells: NDArray[np.integer], kind: pa.DataType) -> pa.Array:
    content = pa.py_buffer(np.ascontiguousarray(cells))
    return pa.Array.from_buffers(kind, len(cells), [None, content])


def _looked_up(table: bytes, indices: Bytes) -> Bytes:
    # This is several times quicker than indexing, which first widens each index.
    return np.frombuffer(indices.tobytes().translate(table), np.uint8).reshape(indices.shape)


# Integers.


@cache
def _bands(is_negative: bool) -> tuple[Limbs, Limbs]:
    """Each band's first magnitude, and how far its last lies beyond that."""
    limits = [10**digits for digits in range(1, _DIGITS + 1)]
    for bits in (8, 16, 24, 32, 64):
        limits += [2 ** (bits - 1) + 1] if is_negative else [2 ** (bits - 1), 2**bits]
    last_tenths = [limit - limit // 10 for limit in limits if limit > 10]
    cuts = sorted({0, 1, *limits, *last_tenths})
    spans = [end - 1 - start for start, end in pairwise(cuts)]
    return limbs.of(cuts[:-1], _INTEGER_LIMBS), limbs.of(spans, _INTEGER_LIMBS)


def _integers(ff1: FF1, values: pa.Array) -> Scrambled:
    signed = values.cast(_INTEGER)
    is_negative = _cells(signed, 32)[:, -1] >= 0x80
    words = _cells(pc.abs(signed), 32).view("<u4").copy()
    weak = 0
    for sign in np.unique(is_negative).tolist():
        rows = np.flatnonzero(is_negative == sign)
        starts, spans = _bands(sign)
        magnitudes = words.take(rows, axis=0).T
        bands = np.searchsorted(_sortable(starts), _sortable(magnitudes), side="right") - 1
        # Limbs that even the highest of these bands does not reach are left out of the work.
        count = len(np.trim_zeros(limbs.add(starts, spans)[:, bands.max()], "b")) or 1
        start, span = starts[:count].take(bands, axis=1), spans[:count].take(bands, axis=1)
        numbers = limbs.subtract(magnitudes[:count].astype(np.uint64, order="C"), start)
        numbers = ff1.permute(numbers, span, _tweak("-" if sign else "+", bands))
        words[rows, :count] = limbs.add(numbers, start).T
        weak += _count_weak(span)
    results = _from_cells(words, _INTEGER)
    return Scrambled(pc.if_else(is_negative, pc.negate(results), results).cast(values.type), weak)


def _sortable(numbers: NDArray[np.unsignedinteger]) -> NDArray[np.bytes_]:
    """As big-endian strings, which NumPy can search."""
    return numbers[::-1].T.astype(">u4", order="C").view(f"S{4 * len(numbers)}").ravel()


# Strings of numerals, each with a radix of its own.


def _numerals(ff1: FF1, numerals: Bytes, radices: Bytes, tweaks: Words) -> tuple[Bytes, int]:
    """Both have the shape (words, numerals in a word, rows), the most significant first."""
    word_radices = radices.prod(axis=1, dtype=np.uint32).astype(np.uint64)
    numbers = largest = np.zeros((0, len(tweaks)), np.uint64)
    for word, radix in enumerate(word_radices):
        value = np.zeros(len(tweaks), np.uint32)
        for at in range(_NUMERALS_IN_A_WORD):
            value = value * radices[word, at] + numerals[word, at]
        numbers = limbs.multiply_add(numbers, radix, value.astype(np.uint64))
        largest = limbs.multiply_add(largest, radix, radix - np.uint64(1))

    numbers = ff1.permute(numbers, largest, tweaks)

    results = np.empty_like(numerals)
    for word in reversed(range(len(numerals))):
        numbers, remainder = limbs.divide(numbers[: word + 1], word_radices[word])
        value = remainder.astype(np.uint32)
        for at in reversed(range(_NUMERALS_IN_A_WORD)):
            value, results[word, at] = np.divmod(value, radices[word, at])
    return results, _count_weak(largest)


# UUIDs.

_FREE_NIBBLES = [at for at in range(32) if at not in (12, 16)]
"""The other two hold the version and the variant."""
_HEX_PLACES = [at for at in range(36) if at not in (8, 13, 18, 23)]


def _nibbles(ff1: FF1, nibbles: Bytes) -> Bytes:
    """They have the shape (32, rows)."""
    rows = nibbles.shape[1]
    free = nibbles[_FREE_NIBBLES].reshape(-1, _NUMERALS_IN_A_WORD, rows)
    free, _ = _numerals(ff1, free, np.full_like(free, 16), _tweak("U", np.zeros(rows, np.uint8)))
    results = nibbles.copy()
    results[_FREE_NIBBLES] = free.reshape(-1, rows)
    return results


def _uuids(ff1: FF1, values: pa.Array) -> Scrambled:
    cells = _cells(values.storage, 16).T
    nibbles = _nibbles(ff1, np.stack([cells >> 4, cells & 15], axis=1).reshape(32, -1))
    storage = _from_cells((nibbles[::2] << 4 | nibbles[1::2]).T, pa.binary(16))
    return Scrambled(pa.ExtensionArray.from_storage(types.UUID, storage), 0)


def _spelt_uuids(alphabet: bytes, ff1: FF1, text: pa.StringArray) -> Scrambled:
    digits = bytes(range(16))
    cells = np.frombuffer(arrays.content(text), np.uint8).reshape(-1, 36).copy()
    nibbles = _looked_up(bytes.maketrans(alphabet, digits), cells.T[_HEX_PLACES])
    cells.T[_HEX_PLACES] = _looked_up(bytes.maketrans(digits, alphabet), _nibbles(ff1, nibbles))
    return Scrambled(_from_cells(cells, pa.binary(36)).cast(pa.string()), 0)


# Text.


def _table(entry: Callable[[str], int], otherwise: int) -> bytes:
    """For each byte, that entry of the alphabet that it is in."""
    table = np.full(256, otherwise, np.uint8)
    for alphabet in (string.digits, string.ascii_lowercase, string.ascii_uppercase):
        table[list(alphabet.encode())] = entry(alphabet)
    return table.tobytes()


_RADIX = _table(len, otherwise=1)
_FIRST = _table(lambda alphabet: ord(alphabet[0]), otherwise=0)


def _characters(ff1: FF1, text: pa.StringArray, keeps_zero: bool = False) -> Scrambled:
    """The letters and digits of each value, as one number. Everything else stays in place."""
    content = np.frombuffer(arrays.content(text), np.uint8).copy()
    lengths = pc.binary_length(text).to_numpy()
    offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    changes = _looked_up(_RADIX, content) > 1
    if keeps_zero:
        changes[offsets[:-1] + pc.find_substring(text, "0").to_numpy()] = False
    counts = np.zeros_like(lengths)
    counts[lengths > 0] = np.add.reduceat(changes, offsets[:-1][lengths > 0], dtype=np.int32)
    content[changes], weak = _runs(ff1, content[changes], counts)
    buffers = map(pa.py_buffer, (offsets, content))
    return Scrambled(pa.StringArray.from_buffers(len(text), *buffers), weak)


def _runs(ff1: FF1, characters: Bytes, counts: NDArray[np.int32]) -> tuple[Bytes, int]:
    """`characters` are the letters and digits of all the values, end to end."""
    results, weak = np.empty_like(characters), int((counts == 0).sum())
    starts, word_counts = counts.cumsum() - counts, -(-counts // _NUMERALS_IN_A_WORD)
    padded = np.pad(characters, (0, _NUMERALS_IN_A_WORD))
    for words in np.unique(word_counts[counts > 0]).tolist():
        chosen, width = word_counts == words, words * _NUMERALS_IN_A_WORD
        # What fills the last word has radix 1, and so adds nothing to the number.
        is_used = np.arange(width, dtype=np.int32) < counts[chosen, None]
        cells = sliding_window_view(padded, width)[starts[chosen]] * is_used
        cells = np.ascontiguousarray(cells.T).reshape(words, _NUMERALS_IN_A_WORD, -1)
        radices, firsts = _looked_up(_RADIX, cells), _looked_up(_FIRST, cells)
        letters = (radices == 26).sum(axis=(0, 1), dtype=np.uint8).astype(np.int32)
        tweaks = _tweak("T", letters << 8 | counts[chosen] - letters)
        numerals, some = _numerals(ff1, cells - firsts, radices, tweaks)
        cells = np.ascontiguousarray((numerals + firsts).reshape(width, -1).T)
        results[chosen.repeat(counts)] = cells[is_used]
        weak += some
    return results, weak


class _Form(IntEnum):
    """What a text looks like. The first that fits counts."""

    INTEGER = 0
    ZERO_LED = 1
    UUID = 2
    CAPITAL_UUID = 3
    OTHER = 4


_UUID = "x{8}-x{4}-x{4}-x{4}-x{12}"
_PATTERNS = {
    _Form.INTEGER: f"-?[1-9][0-9]{{0,{_DIGITS - 1}}}",
    _Form.ZERO_LED: f"-?0[0-9]{{0,{_DIGITS - 1}}}",
    _Form.UUID: _UUID.replace("x", "[0-9a-f]"),
    _Form.CAPITAL_UUID: _UUID.replace("x", "[0-9A-F]"),
}
_STEPS: dict[_Form, Callable[[FF1, pa.StringArray], Scrambled]] = {
    _Form.INTEGER: _integers,
    _Form.ZERO_LED: partial(_characters, keeps_zero=True),
    _Form.UUID: partial(_spelt_uuids, b"0123456789abcdef"),
    _Form.CAPITAL_UUID: partial(_spelt_uuids, b"0123456789ABCDEF"),
    _Form.OTHER: _characters,
}


def _forms(text: pa.StringArray) -> NDArray[np.int64]:
    forms = np.full(len(text), _Form.OTHER.value)
    # These two tests are far quicker than the patterns, and rule most values out.
    has_uuid_length = pc.equal(pc.binary_length(text), 36)
    rows = np.flatnonzero(pc.or_(has_uuid_length, pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))))
    for form, pattern in _PATTERNS.items():
        fits = np.asarray(pc.match_substring_regex(text.take(rows), f"^{pattern}$"))
        forms[rows[fits]], rows = form, rows[~fits]
    return forms


def _texts(ff1: FF1, padded: pa.StringArray) -> Scrambled:
    text = pc.ascii_rtrim(padded, " ")
    padding = pc.subtract(pc.binary_length(padded), pc.binary_length(text))
    forms, weak = _forms(text), 0
    for form in map(_Form, np.unique(forms).tolist()):
        rows = pa.array(forms == form)
        results = _keeping_form(form, ff1, text.filter(rows))
        text = arrays.spliced(text, rows, results.values)
        weak += results.weak
    blanks = pc.equal(text, "").true_count
    return Scrambled(arrays.concat(text, pc.binary_repeat(" ", padding)), weak - blanks)


def _keeping_form(form: _Form, ff1: FF1, text: pa.StringArray) -> Scrambled:
    """A result of another form could equal one of that form's own, so it is scrambled again."""
    results, weak = _STEPS[form](ff1, text)
    if form >= _Form.CAPITAL_UUID and (strays := pa.array(_forms(results) != form)).true_count:
        again = _keeping_form(form, ff1, results.filter(strays))
        results = arrays.spliced(results, strays, again.values)
    return Scrambled(results, weak)
