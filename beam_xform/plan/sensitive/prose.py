"""Free text, and whether `redact` would find an identifier in it."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.plan.sensitive.leaves import Leaf
from beam_xform.transforms.redaction.spans import Kind, Texts, portions

_SENTENCE = re.compile(r" [a-z]+\W? (.* )?[a-z]{2,}\b|(\S+\s+){7}")
_MAY_IDENTIFY = r"@|(\d[ ()./-]{0,3}){7}"
_WORDS = r"\pL{2}.*\s|\s.*\pL{2}|\p{Lo}"
_BROWSER = "Mozilla/"
"""Its version, such as 120.0.0.0, looks like an IP address."""


def is_prose(values: Sequence[str]) -> bool:
    first = values[:20]
    return 2 * sum(" " in value and bool(_SENTENCE.search(value)) for value in first) > len(first)


def telling(leaves: Iterable[Leaf]) -> set[str]:
    """The values that have words and an identifier. A call is slow to start, so make few."""
    text = pa.array(_texts(leaves), pa.string())
    for pattern in (_MAY_IDENTIFY, _WORDS):
        text = text.filter(pc.match_substring_regex(text, pattern))
    text = text.filter(pc.invert(pc.starts_with(text, _BROWSER))).unique()
    if not len(text):
        return set()
    from beam_xform.transforms.redaction import identifiers

    found: set[str] = set()
    for rows in portions(text):
        texts = Texts.of(text[rows])
        for spans in identifiers.find(texts):
            starts = spans.starts[spans.kinds != Kind.URL]
            holders = np.searchsorted(texts.bounds, starts, "right") - 1
            found.update(text[rows].take(holders).to_pylist())
    return found


def _texts(leaves: Iterable[Leaf]) -> Iterator[str]:
    for leaf in leaves:
        if leaf.type == pa.string() and not leaf.is_opaque:
            yield from leaf.values
        yield from _texts(leaf.inside)
