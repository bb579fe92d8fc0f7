"""Which fields of some rows hold personal data."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import islice

import pyarrow as pa

from beam_xform.model import names, types
from beam_xform.model.paths import ITEMS, Path, Steps
from beam_xform.plan.sensitive import kinds, prose
from beam_xform.plan.sensitive.kinds import CATEGORIES, Category, Setting, ValuePattern
from beam_xform.plan.sensitive.leaves import Leaf

_SEVERAL = 3
_FLAGS = {"true", "false", "yes", "no", "y", "n", "t", "f", "x", "0", "1"}
_WHOSE = (
    "billing|shipping|home|work|office|business|customer|cust|user|contact|primary|alt|cliente?"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_ONLY_OF_PEOPLE = (kinds.EMAIL, kinds.NATIONAL_ID, kinds.BIRTH, kinds.FIRST_NAME, kinds.LAST_NAME)
_BY_NAME, _BY_VALUES = "going by its name", "going by its values"


@dataclass(frozen=True)
class Suspect:
    leaf: Leaf
    kind: Category
    reason: str
    within: Leaf | None = None
    """The field in whose JSON documents it lies."""

    @property
    def origin(self) -> Path:
        """The field of the table."""
        return (self.within or self.leaf).path


def suspects(table: str, fields: Sequence[Leaf], telling: Container[str]) -> list[Suspect]:
    """`telling` are the texts in which `prose` has found an identifier."""
    found = {leaf.path: list(_judged(table, leaf, telling)) for leaf in fields}
    records = defaultdict(list)
    for leaf in fields:
        records[_named_part(leaf.path).parent].append(leaf)
    for record, members in records.items():
        owner = _words(record.steps) or _words((table,))
        plain = [each for leaf in members for each in found[leaf.path] if not each.within]
        settings = _settings(owner, members, plain)
        is_of_patient = patient_column(owner, [leaf.path for leaf in members]) is not None
        for leaf in members:
            if not (
                found[leaf.path] or (leaf.is_opaque and leaf.inside) or _are_flags(leaf.values)
            ):
                found[leaf.path] += islice(_by_setting(leaf, settings, is_of_patient), 1)
    return [suspect for leaf in fields for suspect in found[leaf.path]]


def suspects_inside(
    table: str, leaf: Leaf, telling: Container[str], hidden: Sequence[Steps] = ()
) -> Iterator[Suspect]:
    """What its JSON documents or maps hold, apart from what lies at the `hidden` steps."""

    def folded(steps: Steps) -> str:
        return str(Path(tuple(step and names.fold(step) for step in ("document", *steps))))

    def is_hidden(inner: Suspect) -> bool:
        steps = inner.leaf.path.steps[len(leaf.path.steps) :]
        return any(names.leads_into(folded(steps), folded(each)) for each in hidden)

    left = [inner for inner in suspects(table, leaf.inside, telling) if not is_hidden(inner)]
    if all(inner.leaf.has_path for inner in left):
        yield from (replace(inner, within=leaf) for inner in left)
    else:
        # Its keys may be data too, so the reason does not name them.
        is_whole = left[0].leaf.path == leaf.path
        yield Suspect(leaf, left[0].kind, left[0].reason if is_whole else "going by a field in it")


def patient_column(table: str, fields: Sequence[Path]) -> Path | None:
    """The field that says which patient a row is about, going by the names."""
    own = "|id" if _ending(kinds.PATIENTS).search(_words((table,))) else ""
    named = _compiled(rf"(id )?({kinds.PATIENTS}) ?(id|key|uuid|nr|no|number|nummer|mrn)?{own}")
    found = [path for path in fields if named.fullmatch(_words(path.steps[-1:]))]
    found += [path for path in fields if _words(path.steps[-1:]) == "mrn"]
    return next(iter(found), None)


def is_named_like_its_values(suspect: Suspect) -> bool:
    """As when a file has no header, and its first row is taken for one."""
    name = suspect.leaf.path.column
    is_label = _ending(suspect.kind.names).match(_words((name,)))  # Such as "Straße 1".
    return not is_label and any(
        _compiled(shape.pattern).fullmatch(name) and shape.check(name)
        for shape in suspect.kind.shapes
    )


def _judged(table: str, leaf: Leaf, telling: Container[str]) -> Iterator[Suspect]:
    """By its own name and values."""
    if leaf.is_opaque and leaf.inside:
        yield from suspects_inside(table, leaf, telling)
    elif not _are_flags(leaf.values):
        possible = _possible(leaf.type)
        named = _named(leaf.path, possible)
        # An address in a sentence does not make a column of addresses.
        is_prose = leaf.type == pa.string() and prose.is_prose(leaf.values)
        for kind in possible:
            shapes = () if is_prose and kind is kinds.EMAIL else kind.shapes
            if any(_has_shape(leaf.values, shape) for shape in shapes):
                is_narrower = named is kinds.HEALTH_ID and kind is kinds.NATIONAL_ID
                yield Suspect(leaf, named if named and is_narrower else kind, _BY_VALUES)
                return
        if named:
            yield Suspect(leaf, named, _BY_NAME)
        elif any(value in telling for value in leaf.values):
            yield Suspect(leaf, kinds.FREE_TEXT, _BY_VALUES)


def _settings(owner: str, members: Sequence[Leaf], found: Sequence[Suspect]) -> list[Setting]:
    words = [_words(leaf.path.steps[-1:]) for leaf in members]
    refers_to_person = _compiled(rf"({kinds.PEOPLE}|author|sender) ?(id|nr)").fullmatch
    holds = {
        Setting.PEOPLE: _ending(kinds.PEOPLE).search(owner)
        or {"first", "last"} <= set(words)
        or any(each.kind in _ONLY_OF_PEOPLE for each in found),
        Setting.ACTIVITY: _ending(kinds.WRITINGS).search(owner)
        or any(map(refers_to_person, words)),
        Setting.HEALTH: _compiled(rf"\b({kinds.HEALTH})s?\b").search(" ".join([owner, *words])),
    }
    return [setting for setting in Setting if holds[setting]]


def _by_setting(leaf: Leaf, settings: Sequence[Setting], is_of_patient: bool) -> Iterator[Suspect]:
    if is_of_patient and _is_date(leaf.type):
        yield Suspect(leaf, kinds.CARE_DATE, "as its rows are about patients")
    words = _words(_named_part(leaf.path).steps[-1:])
    for setting in settings:
        for kind in _possible(leaf.type):
            if _compiled(kind.vague_names.get(setting, kinds.NO_NAME)).fullmatch(words):
                yield Suspect(leaf, kind, setting)


def _named_part(path: Path) -> Path:
    """The items of a list go by the list's name, and belong to the same record."""
    return _named_part(path.parent) if path.steps[-1] is ITEMS else path


@cache
def _possible(kind: pa.DataType) -> tuple[Category, ...]:
    # JSON gets here only without values, as a field of JSON Lines that is always null does.
    is_text = kind in (pa.string(), pa.null(), types.JSON) or pa.types.is_map(kind)
    return tuple(
        category
        for category in CATEGORIES
        if (is_text and category.may_be_text)
        or (types.is_number(kind) and category.may_be_number)
        or (_is_date(kind) and category.may_be_date)
        or ((types.is_bytes(kind) or kind == types.UUID) and category is kinds.PASSWORD)
    )


@lru_cache(maxsize=4096)
def _named(path: Path, possible: tuple[Category, ...]) -> Category | None:
    words = _words(path.steps)
    spelt = unicodedata.normalize("NFKC", str(path)).lower().replace("_", " ")
    return next(
        (k for k in possible if _ending(k.names).search(words) or spelt.endswith(k.other_scripts)),
        None,
    )


def _is_date(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def _are_flags(values: Sequence[str]) -> bool:
    return bool(values) and all(value.lower() in _FLAGS for value in values)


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


@lru_cache(maxsize=4096)
def _words(steps: Steps) -> str:
    spelt = unicodedata.normalize("NFKD", " ".join(filter(None, steps)).replace("ß", "ss"))
    unaccented = "".join(c for c in spelt if not unicodedata.combining(c))
    return " ".join(_WORD.findall(unaccented)).lower()
