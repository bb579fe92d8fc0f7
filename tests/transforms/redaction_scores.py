"""How much of some labelled sentences a directive removes, judged by its output alone."""

import json
import re
from collections import defaultdict
from difflib import SequenceMatcher
from statistics import mean

import pyarrow as pa

from tests.transforms.chains import applied, cells

OTHER = "other words"
_TOKEN = r"\[[A-Z_]+\]|\w+|\S"


def read(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def shares_removed(directive, sentences):
    """By kind: the share of labelled spans of which no word is left, and that of other words."""
    batch = pa.record_batch({"c": [sentence["text"] for sentence in sentences]})
    outcomes = defaultdict(list)
    for sentence, result in zip(sentences, cells(applied([directive], batch).batch), strict=True):
        words = _words(sentence["text"], result)
        others = dict(words)
        for kind, start, end in sentence["spans"]:
            inside = [(a, b) for a, b in words if a < end and b > start]
            outcomes[kind].append(all(words[place] for place in inside))
            for place in inside:
                others.pop(place, None)
        outcomes[OTHER] += others.values()
    return {kind: mean(removed) for kind, removed in outcomes.items()}


def _words(text, result):
    """By the place of each word of the text: whether it is gone from the result."""
    tokens = list(re.finditer(_TOKEN, text))
    matcher = SequenceMatcher(None, [t[0] for t in tokens], re.findall(_TOKEN, result), False)
    kept = {at + n for at, _, size in matcher.get_matching_blocks() for n in range(size)}
    return {t.span(): at not in kept for at, t in enumerate(tokens) if re.match(r"\w", t[0])}
