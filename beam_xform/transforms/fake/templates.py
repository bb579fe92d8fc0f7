"""Spells stand-ins from templates, whose notation docs/constructions.md defines."""

import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from importlib import resources
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beam_xform.model import arrays
from beam_xform.transforms.fake.check_digits import Characters

Draws = NDArray[np.uint8]
"""A row of 32 keyed bytes for each value."""

_FIELD = re.compile(r"\{(.*?)\}")
_TAG_CHARACTER_BY_BYTE = b"0123456789abcdefghjkmnpqrstvwxyz" * 8


@dataclass(frozen=True)
class Template:
    text: str
    check: Callable[[Characters], None] | None = None
    only_with: str = ""
    """It is only for the values that contain this."""

    def shares(self, locale: str) -> NDArray[np.float64]:
        """For each length from 0 up, the share of its results that have it."""
        parts = _parts(self.text, locale)
        return reduce(np.convolve, (np.bincount(p.lengths) / len(p.lengths) for p in parts))

    def lengths(self, draws: Draws, locale: str) -> NDArray[np.int32]:
        """Those of its results, which are far quicker to measure than to spell."""
        total = np.zeros(len(draws), np.int32)
        for part in _parts(self.text, locale):
            total += part.lengths.take(part.pick(draws))
        return total

    def spelt(self, draws: Draws, locale: str) -> pa.StringArray:
        """One text for each draw, of which there must be at least one."""
        parts = [part.spell(draws) for part in _parts(self.text, locale)]
        text = arrays.concat(*parts) if len(parts) > 1 else parts[0]
        if not self.check:
            return text
        characters = np.frombuffer(arrays.content(text), np.uint8).reshape(len(text), -1) - ord("0")
        self.check(characters)
        characters += ord("0")
        return _of_one_length(characters.ravel().data, characters.shape[1])


class _Part(NamedTuple):
    spell: Callable[[Draws], pa.StringArray | str]
    lengths: NDArray[np.int32]
    """Of each of its entries. A part that has no entries has one length."""
    pick: Callable[[Draws], NDArray[np.uint32] | int] = lambda draws: 0


@cache
def _parts(template: str, locale: str) -> list[_Part]:
    start, *rest = _FIELD.split(template)
    parts = []
    for place, (name, end) in enumerate(zip(rest[::2], rest[1::2], strict=True)):
        if name.startswith("tag:"):
            parts += [_tag(int(name.removeprefix("tag:"))), *([_fixed(end)] if end else [])]
        else:
            # The text around a field is added to its entries once, and not for every row.
            entries = pa.array(_entries(name, locale), pa.string())
            parts.append(_choice(place, arrays.concat("" if place else start, entries, end)))
    return parts


def _choice(place: int, entries: pa.StringArray) -> _Part:
    def pick(draws: Draws) -> NDArray[np.uint32]:
        return np.asarray(draws.view(">u4")[:, place] % np.uint32(len(entries)))

    return _Part(lambda draws: entries.take(pick(draws)), pc.utf8_length(entries).to_numpy(), pick)


def _tag(length: int) -> _Part:
    def spell(draws: Draws) -> pa.StringArray:
        characters = draws[:, 16 : 16 + length].tobytes().translate(_TAG_CHARACTER_BY_BYTE)
        return _of_one_length(characters, length)

    return _Part(spell, np.array([length], np.int32))


def _fixed(text: str) -> _Part:
    return _Part(lambda draws: text, np.array([len(text)], np.int32))


def _entries(name: str, locale: str) -> Iterable[str]:
    if "|" in name:
        return name.split("|")
    if name[0].isdigit():
        first, last = name.split("-")
        return (str(number).zfill(len(first)) for number in range(int(first), int(last) + 1))
    if name == "mixed":
        return ("".join(digits) + digits[0] for digits in permutations("123456789", 8))
    if name.endswith(":ascii"):
        return map(_ascii, _words(name.removesuffix(":ascii"), locale))
    return _words(name, locale)


def _words(name: str, locale: str) -> Sequence[str]:
    file = resources.files(__package__) / "words" / f"{locale}.toml"
    return [word.strip() for word in tomllib.loads(file.read_text("utf-8"))[name].split(",")]


def _ascii(word: str) -> str:
    return re.sub("[^a-z]", "", unicodedata.normalize("NFD", word.casefold()))


def _of_one_length(content: bytes | memoryview, length: int) -> pa.StringArray:
    return arrays.strings(pa.py_buffer(content), np.arange(0, len(content) + 1, length))
