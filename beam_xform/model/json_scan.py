"""Where values lie in the bytes of valid JSON documents.

The places of the quotes, brackets and commas tell that, and NumPy finds them for many documents at
once. Nothing is decoded but the keys that may be on the path.
"""

import json
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_xform.model import arrays, names
from beam_xform.model.paths import ITEMS, Steps

Places = NDArray[np.intp]
Flags = NDArray[np.bool_]

_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE, _NULL = b'"\\,: n'
_OBJECT, _ARRAY, _ARRAY_END = b"{[]"
_CURLY = 0x20
"""With this bit set, a square bracket becomes a curly one."""


class Spans(NamedTuple):
    """Values, in the order of their places."""

    keys: Places
    """Where the key before each starts, or else the value itself."""
    starts: Places
    ends: Places

    def only(self, chosen: Flags) -> "Spans":
        return Spans(*(places[chosen] for places in self))

    def hold(self, places: Places) -> Flags:
        """Whether each place lies inside one of them."""
        ends = np.concatenate([[0], self.ends])
        return np.asarray(places < ends[np.searchsorted(self.starts, places, "right")])


class Scan:
    """Of valid documents that lie end to end. A document's top level has the depth 1."""

    def __init__(self, content: pa.Buffer) -> None:
        self._content = content
        self._bytes = np.frombuffer(content, np.uint8)
        plain = _without_escapes(self._bytes)
        curly = plain | _CURLY
        marks = np.flatnonzero((plain == _QUOTE) | (curly == _OBJECT) | (curly == ord("}")))
        is_quote = plain.take(marks) == _QUOTE
        self._quotes = marks[is_quote]
        # A bracket after an odd number of quotes is part of a string.
        others = np.flatnonzero(~is_quote)
        self._brackets = marks[others[(others - np.arange(len(others))) & 1 == 0]]
        self._opens = curly[self._brackets] == _OBJECT
        self._depths = np.cumsum(self._opens.view(np.int8) * 2 - 1)
        """Just after each bracket."""

    def outermost(self) -> Places:
        """The brackets that open and close whole documents."""
        return np.extract(self._depths == self._opens, self._brackets)

    def deeper_than(self, depth: int) -> Places:
        return np.extract(self._depths > depth, self._brackets)

    def follow(self, documents: Spans, steps: Steps) -> tuple[Spans, Places]:
        """The values at the path, and where those start that the path should enter and cannot."""
        nowhere = documents.starts[:0]
        obstacles = [nowhere]
        found = [Spans(nowhere, nowhere, nowhere), *self._follow(documents, steps, 1, obstacles)]
        # No two values overlap, so their keys, starts and ends all sort alike.
        merged = (np.sort(np.concatenate(each), kind="stable") for each in zip(*found, strict=True))
        return Spans(*merged), np.concatenate(obstacles)

    def with_commas(self, members: Spans) -> tuple[Places, Places]:
        """Where to cut, for those members to leave their objects and valid JSON to remain."""
        after = self.skip_space(members.ends)
        has_comma = self._bytes[after] == _COMMA
        starts, ends = members.keys, members.ends.copy()
        ends[has_comma] = self.skip_space(after[has_comma] + 1)
        # Neighbours go as one. Where they end their object, the comma before them goes too.
        is_first = starts != np.roll(ends, 1)
        is_last = np.roll(is_first, -1)
        starts, ends, has_comma = starts[is_first], ends[is_last], has_comma[is_last]
        before = self.skip_space(starts - 1, direction=-1)
        return np.where(~has_comma & (self._bytes[before] == _COMMA), before, starts), ends

    def skip_space(self, places: Places, direction: int = 1) -> Places:
        """The nearest byte that is not white space, from each place on or back."""
        places = places + direction * (self._bytes.take(places) <= _SPACE)
        if (in_run := self._bytes.take(places) <= _SPACE).any():
            edges = self._edges_of_space
            run = np.searchsorted(edges, places[in_run], "right")
            places[in_run] = edges[run] if direction > 0 else edges[run - 1] - 1
        return places

    def _follow(
        self, values: Spans, steps: Steps, depth: int, obstacles: list[Places]
    ) -> Iterator[Spans]:
        if not steps:
            yield values
            return
        first = self._bytes.take(values.starts)
        fits = first == (_ARRAY if steps[0] is ITEMS else _OBJECT)
        obstacles.append(values.starts[~fits & (first != _NULL)])
        if steps[0] is ITEMS:
            ways = [self._items(values.only(fits), depth)]
        else:
            # A key may itself be named `a.b`, and so stand for two steps.
            named = steps[: steps.index(ITEMS)] if ITEMS in steps else steps
            keys = [".".join(map(str, named[: count + 1])) for count in range(len(named))]
            ways = list(self._members(values.only(fits), depth, list(map(names.fold, keys))))
        for count, inner in enumerate(ways, 1):
            if len(inner.starts):
                yield from self._follow(inner, steps[count:], depth + 1, obstacles)

    def _members(self, objects: Spans, depth: int, keys: Sequence[str]) -> Iterator[Spans]:
        """For each key, the values of all that equal it apart from case, padding and escapes."""
        first_bytes = self._bytes[1:].take(self._quotes[::2])
        quotes = 2 * np.flatnonzero(_may_start(keys[0][:1]).take(first_bytes))
        quotes = quotes[self._are_children(self._quotes[quotes], objects, depth)]
        colons = self.skip_space(self._quotes[quotes + 1] + 1)
        is_key = self._bytes.take(colons) == _COLON
        quotes, colons = quotes[is_key], colons[is_key]
        starts, ends = self._quotes[quotes], self._quotes[quotes + 1] + 1
        spelt = arrays.excerpts(self._content, starts, ends).dictionary_encode()
        folded = [names.fold(json.loads(each)) for each in spelt.dictionary.to_pylist()]
        for key in keys:
            is_it = np.array([each == key for each in folded], bool).take(spelt.indices.to_numpy())
            values = self.skip_space(colons[is_it] + 1)
            yield Spans(starts[is_it], values, self._ends(values, quotes[is_it] + 2, depth))

    def _items(self, lists: Spans, depth: int) -> Spans:
        commas = self._commas[self._are_children(self._commas, lists, depth)]
        starts = self.skip_space(np.sort(np.concatenate([lists.starts, commas])) + 1)
        starts = starts[self._bytes[starts] != _ARRAY_END]
        return Spans(starts, starts, self._ends(starts, self._quotes.searchsorted(starts), depth))

    def _are_children(self, places: Places, parents: Spans, depth: int) -> Flags:
        """Whether each place is directly inside one of the parents."""
        inside = parents.hold(places)
        inside[inside] = self._depths[self._brackets.searchsorted(places[inside]) - 1] == depth
        return inside

    def _ends(self, starts: Places, quotes_before: Places, depth: int) -> Places:
        """Of the values that start there, inside an object or array of that depth."""
        first, ends = self._bytes.take(starts), np.empty_like(starts)
        is_string, is_nested = first == _QUOTE, first | _CURLY == _OBJECT
        ends[is_string] = self._quotes[quotes_before[is_string] + 1]
        if is_nested.any():
            closing = self._brackets[~self._opens & (self._depths == depth)]
            ends[is_nested] = _next(closing, starts[is_nested])
        if (is_bare := ~is_string & ~is_nested).any():
            commas, bare = np.append(self._all_commas, len(self._bytes)), starts[is_bare]
            after = np.minimum(_next(commas, bare), _next(self._brackets, bare))
            ends[is_bare] = self.skip_space(after - 1, direction=-1)
        return ends + 1

    @cached_property
    def _all_commas(self) -> Places:
        return np.flatnonzero(self._bytes == _COMMA)

    @cached_property
    def _commas(self) -> Places:
        """Those outside strings."""
        return np.extract(self._quotes.searchsorted(self._all_commas) & 1 == 0, self._all_commas)

    @cached_property
    def _edges_of_space(self) -> Places:
        return np.flatnonzero(np.diff(self._bytes <= _SPACE)) + 1


def _without_escapes(text: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """With a zero for each escaped byte, so that only the quotes around strings remain."""
    if not (is_backslash := text == _BACKSLASH).any():
        return text
    places = np.flatnonzero(is_backslash)
    starts_run = np.diff(places, prepend=-2) > 1
    in_run = places - np.maximum.accumulate(np.where(starts_run, places, 0))
    text = text.copy()
    text[places[in_run & 1 == 0] + 1] = 0
    return text


@cache
def _may_start(letter: str) -> Flags:
    """By byte. A key's first rules most out, unless it is padding, an escape or not ASCII."""
    return np.array([byte > 127 or chr(byte).lower() in (letter, " ", "\\") for byte in range(256)])


def _next(marks: Places, places: Places) -> Places:
    return marks[marks.searchsorted(places, "right")]
