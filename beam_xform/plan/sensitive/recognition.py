"""Which fields of some rows hold personal data."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.model import documents, names, paths, types
from beam_xform.model.paths import ITEMS, Path, Steps
from beam_xform.model.text import as_json, as_text
from beam_xform.plan.sensitive import kinds
from beam_xform.plan.sensitive.kinds import CATEGORIES, Category, ValuePattern

_LONGEST = 2000
"""Only so much of a value is looked at."""
_SEVERAL = 3
_FLAGS = {"true", "false", "yes", "no", "y", "n", "t", "f", "x", "0", "1"}
_WHOSE = (
    "billing|shipping|home|work|office|business|customer|cust|user|contact|primary|alt|cliente?"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_NUMBERS = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_floating)
_ONLY_OF_PEOPLE = (kinds.EMAIL, kinds.NATIONAL_ID, kinds.BIRTH)


@dataclass(frozen=True, repr=False)
class Leaf:
    """A field that has no paths inside it, with its distinct values as text."""

    path: Path
    type: pa.DataType
    values: Sequence[str]


@dataclass(frozen=True)
class Suspect:
    leaf: Leaf
    kind: Category
    reason: str
    is_key: bool = False


def leaves(rows: pa.RecordBatch) -> list[Leaf]:
    found = []
    for path, field in paths.walk(rows.schema):
        kind = types.plain(field.type)
        if kind == types.JSON:
            found.append(documents_at(rows, path))
        elif not (pa.types.is_struct(kind) or types.is_list(kind)):
            values = paths.values_at(rows, path)
            if _is_opaque(kind):
                text = as_json(values)
            else:
                text = pc.utf8_slice_codeunits(as_text(values), 0, _LONGEST)
            distinct = pc.utf8_trim_whitespace(text).unique().to_pylist()
            found.append(Leaf(path, kind, list(filter(None, distinct))))
    return found


def suspects(table: str, fields: Sequence[Leaf]) -> list[Suspect]:
    found = {leaf.path: suspect for leaf in fields if (suspect := _judged(table, leaf))}
    about_people = {
        path.parent
        for path, suspect in found.items()
        if suspect.kind in _ONLY_OF_PEOPLE or _ending(kinds.PART_OF_NAME).search(_words(path.steps))
    }
    for leaf in fields:
        is_bare_name = _compiled(kinds.NAME).fullmatch(_words(leaf.path.steps[-1:]))
        if is_bare_name and leaf.type == pa.string() and leaf.path not in found:
            owner = _words(leaf.path.parent.steps or [table])
            if leaf.path.parent in about_people or _ending(kinds.PEOPLE).search(owner):
                found[leaf.path] = Suspect(leaf, kinds.PERSON, "as its rows are about people")
    return [found[leaf.path] for leaf in fields if leaf.path in found]


def is_named_like_its_values(suspect: Suspect) -> bool:
    """As when a file has no header, and its first row is taken for one."""
    name = suspect.leaf.path.column
    is_label = _ending(suspect.kind.names).match(_words([name]))  # Such as "Straße 1".
    return not is_label and any(
        _compiled(shape.pattern).fullmatch(name) and shape.check(name)
        for shape in suspect.kind.shapes
    )


def suspects_inside(table: str, leaf: Leaf, hidden: Sequence[Steps] = ()) -> Iterator[Suspect]:
    """What its JSON documents or maps hold, apart from what lies at the `hidden` steps."""

    def folded(steps: Steps) -> str:
        return str(Path(tuple(step and names.fold(step) for step in ("document", *steps))))

    for inner in suspects(table, _inside(leaf)):
        steps = inner.leaf.path.steps[len(leaf.path.steps) :]
        if not any(names.leads_into(folded(steps), folded(each)) for each in hidden):
            # Its keys may be data too, so the reason does not name them.
            yield Suspect(leaf, inner.kind, "going by a field in it" if steps else inner.reason)


def documents_at(rows: pa.RecordBatch, path: Path) -> Leaf:
    """A field of JSON, or of text that is meant to be JSON."""
    text = documents.readable(paths.values_at(rows, path)).storage
    return Leaf(path, types.JSON, text.unique().to_pylist())


def _judged(table: str, leaf: Leaf) -> Suspect | None:
    if _is_opaque(leaf.type):
        return next(suspects_inside(table, leaf), None)
    is_number = any(test(leaf.type) for test in _NUMBERS)
    is_date = pa.types.is_date(leaf.type) or pa.types.is_timestamp(leaf.type)
    if is_number:
        possible = [kind for kind in CATEGORIES if kind.may_be_number]
    elif leaf.type in (pa.string(), pa.null()):
        possible = list(CATEGORIES)
    else:
        possible = [kinds.BIRTH] * is_date + [kinds.PASSWORD] * types.is_bytes(leaf.type)
    if leaf.values and all(value.lower() in _FLAGS for value in leaf.values):
        return None
    for kind in possible:
        if any(_has_shape(leaf.values, shape) for shape in kind.shapes):
            return Suspect(leaf, kind, "going by its values")
    words = _words(leaf.path.steps)
    spelt = unicodedata.normalize("NFKC", str(leaf.path)).lower().replace("_", " ")
    for kind in possible:
        if _ending(kind.names).search(words) or spelt.endswith(kind.other_scripts):
            return Suspect(leaf, kind, "going by its name")
    return None


def _has_shape(values: Sequence[str], shape: ValuePattern) -> bool:
    if len(values) < (_SEVERAL if shape.share == kinds.NEARLY_ALL else 1):
        return False
    fits, spare = _compiled(shape.pattern).fullmatch, len(values) * (100 - shape.share) // 100
    # Most columns are ruled out by the first values that could not all be exceptions.
    if not any(map(shape.check, filter(fits, values[: spare + 1]))):
        return False
    misfits = (value for value in values if not (fits(value) and shape.check(value)))
    return next(islice(misfits, spare, None), None) is None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.DOTALL)


@cache
def _ending(pattern: str) -> re.Pattern[str]:
    """Also in the plural, numbered, or with a word on either side that says whose it is."""
    return re.compile(rf"(^| )({_WHOSE})?({pattern})(e?s)?( (\d+|number|value|{_WHOSE}))?$")


def _words(steps: Sequence[str | None]) -> str:
    spelt = unicodedata.normalize("NFKD", " ".join(filter(None, steps)).replace("ß", "ss"))
    unaccented = "".join(c for c in spelt if not unicodedata.combining(c))
    return " ".join(_WORD.findall(unaccented)).lower()


def _is_opaque(kind: pa.DataType) -> bool:
    return bool(kind == types.JSON or pa.types.is_map(kind))


def _inside(leaf: Leaf) -> list[Leaf]:
    def scalars(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
        if len(path.steps) > types.MAX_NESTING:
            return
        if isinstance(value, dict):
            for key, member in value.items():
                yield path / "", key
                yield from scalars(member, path / key)
        elif isinstance(value, list):
            for item in value:
                yield from scalars(item, path / ITEMS)
        elif value is not None:
            yield path, str(value)[:_LONGEST]

    found: dict[Path, dict[str, None]] = defaultdict(dict)
    for text in leaf.values:
        for path, value in scalars(json.loads(text, parse_int=str, parse_float=str), leaf.path):
            found[path][value] = None
    return [Leaf(path, pa.string(), list(values)) for path, values in found.items()]
