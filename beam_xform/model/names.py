"""How a word that the user typed finds a table, column or lookup."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Generic, TypeVar

from beam_xform.errors import invalid

Named = TypeVar("Named")
_COPY_WORDS = "copy|old|orig|original|backup|bak|raw|dup|plain|clear"
# pandas numbers a repeated name as `email.1`, and spreadsheets as `email (1)`.
_COPY = re.compile(rf"^(?:{_COPY_WORDS})(?: of)?[ _-]|(?:[ _-](?:{_COPY_WORDS})|\.\d+| ?\(\d+\))$")


def fold(name: str) -> str:
    return name.strip().casefold()


def fold_each(names: Iterable[str]) -> Iterator[str]:
    return map(str.casefold, map(str.strip, names))


def skeleton(name: str) -> str:
    """Equal for spellings that may well be one column: `email`, `E-Mail` and `email_copy`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKD", name)).casefold()
    return re.sub(r"[\W_]", "", _COPY.sub("", words.strip())) or fold(name)


def quote(name: str) -> str:
    """The name as messages show it, with control characters escaped."""
    return json.dumps(name, ensure_ascii=False)


def listing(names: Iterable[str], most: int = 10) -> str:
    quoted = [quote(name) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def matches(word: str, names: Iterable[str]) -> list[str]:
    """The exact name, or else all that equal the word apart from case and padding."""
    names, folded = list(names), fold(word)
    return [word] if word in names else [name for name in names if fold(name) == folded]


class Index(Generic[Named]):
    """Does what `matches` does, in constant time."""

    def __init__(self, items: Iterable[tuple[str, Named]]) -> None:
        self._by_fold: dict[str, list[tuple[str, Named]]] = {}
        for name, item in items:
            self._by_fold.setdefault(fold(name), []).append((name, item))

    def matches(self, word: str) -> list[Named]:
        alike = self._by_fold.get(fold(word), [])
        return [item for name, item in alike if name == word] or [item for _, item in alike]


def resolve(word: str, names: Iterable[str], kind: str, advice: str = "") -> str:
    """The one name that the word means; none or several is an error."""
    names = list(names)
    match matches(word, names):
        case [name]:
            return name
        case []:
            hint = suggestion(word, names) or advice or "Check its spelling."
            raise invalid(f"unknown-{kind}", f"There is no {kind} {quote(word)}. {hint}")
        case several:
            raise invalid(
                f"ambiguous-{kind}",
                f"{quote(word)} could be any of {listing(several)}. Spell it exactly.",
            )


def closest(word: str, names: Iterable[str]) -> str | None:
    """The name that the word is probably a slip for."""

    def likeness(name: str) -> float:
        ratio = SequenceMatcher(None, fold(word)[:100], fold(name)[:100]).ratio()
        floor = 0.66 if fold(word)[:1] == fold(name)[:1] else 0.75
        return ratio if ratio >= floor else 0

    best = max(names, key=likeness, default=None)
    return best if best is not None and likeness(best) else None


def suggestion(word: str, names: Iterable[str]) -> str:
    close = closest(word, names)
    return f"Did you mean {quote(close)}?" if close else ""


def starts(word: str) -> list[str]:
    """The word, and each shorter path that it starts with, all folded."""
    word = fold(word)
    return [word, *(word[: step.start()] for step in re.finditer(r"\.|\[\]", word))]


def leads_into(word: str, name: str) -> bool:
    """Whether the word is that column, or a path that starts there."""
    word, name = fold(word), fold(name)
    return word == name or word.startswith((f"{name}.", f"{name}[]"))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
