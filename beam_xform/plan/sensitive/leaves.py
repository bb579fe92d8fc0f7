"""The fields of some rows, and those inside their JSON documents, each with its values."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.model import documents, paths, types
from beam_xform.model.paths import ITEMS, Path
from beam_xform.model.text import as_json, as_text

_LONGEST = 2000
"""Only so much of a value is looked at."""
_DATA_AS_NAME = re.compile(r"\w@[\w-]+\.\w|(\d[ .()-]{0,2}){9}")
_PLAIN_KEY = re.compile(r"[^\W\d]([\w -]*\w)?")
_JSON_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


@dataclass(frozen=True, repr=False)
class Leaf:
    """A field that has no other field of the table inside it, with its distinct values as text."""

    path: Path
    type: pa.DataType
    values: Sequence[str]
    inside: Sequence["Leaf"] = ()
    """What those of its values hold that are documents."""
    is_opaque: bool = False
    """Whether they all are: JSON, maps, or records whose fields are named by data."""
    has_path: bool = True
    """Whether a directive could name it and reach it in every document."""


def leaves(rows: pa.RecordBatch) -> list[Leaf]:
    found: list[Leaf] = []
    for path, field in paths.walk(rows.schema):
        kind = types.plain(field.type)
        if found and found[-1].path.holds(path):
            continue
        if kind == types.JSON:
            text = documents.readable(paths.values_at(rows, path)).storage
            found.append(Leaf(path, kind, (), _inside(path, _parsed(_distinct(text))), True))
        elif pa.types.is_map(kind) or _is_named_by_data(kind):
            inside = _inside(path, _parsed(_distinct(as_json(paths.values_at(rows, path)))))
            found.append(Leaf(path, kind, (), [replace(i, has_path=False) for i in inside], True))
        elif pa.types.is_temporal(kind) or kind == pa.bool_():
            found.append(Leaf(path, kind, ()))  # Their values all look alike.
        elif not (pa.types.is_struct(kind) or types.is_list(kind)):
            found.append(_scalar(path, kind, _distinct(as_text(paths.values_at(rows, path)))))
    return found


def _is_named_by_data(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and any(map(_DATA_AS_NAME.search, kind.names))


def _distinct(text: pa.Array) -> list[str]:
    return list(filter(None, pc.utf8_trim_whitespace(text).unique().to_pylist()))


def _scalar(path: Path, kind: pa.DataType, values: Sequence[str]) -> Leaf:
    if kind != pa.string():
        return Leaf(path, kind, values)
    parsed = _parsed([value for value in values if value[0] in "{["])
    starts = [value[:_LONGEST] for value in values]
    return Leaf(path, kind, starts, _inside(path, parsed), 0 < len(parsed) == len(values))


def _parsed(texts: Sequence[str]) -> list[Any]:
    """Those that are JSON."""
    found = []
    for text in texts:
        with suppress(ValueError, RecursionError):
            # `int` refuses NaN and Infinity, as JSON does.
            found.append(json.loads(text, parse_constant=int))
    return found


def _inside(top: Path, parsed: Sequence[Any]) -> list[Leaf]:
    values: dict[Path, dict[str, None]] = defaultdict(dict)
    classes: dict[Path, set[type]] = defaultdict(set)
    occurrences = Counter[Path]()
    for document in parsed:
        for path, value in _walk(document, top):
            occurrences[path] += 1
            classes[path].add(type(value))
            if not isinstance(value, dict | list):
                # JSON can spell half of a surrogate pair, which Arrow refuses.
                values[path][str(value)[:_LONGEST].encode(errors="replace").decode()] = None

    def has_path(path: Path) -> bool:
        """A key that holds more keys in only one of several objects may be a person's name."""
        steps = path.from_top[len(top.steps) :]
        return bool(steps) and all(
            (step.steps[-1] is ITEMS or _PLAIN_KEY.fullmatch(str(step.steps[-1])))
            and not _DATA_AS_NAME.search(str(step.steps[-1]))
            and len(classes[step.parent]) == 1
            and (step == path or occurrences[step] >= min(2, occurrences[step.parent]))
            for step in steps
        )

    def type_at(path: Path) -> pa.DataType:
        """Values of several types are read as text, but only `nullify` takes them all."""
        kinds = {_JSON_TYPES.get(each) for each in classes[path]}
        return kinds.pop() if len(kinds) == 1 else pa.null()

    return [
        Leaf(path, type_at(path), list(found), has_path=has_path(path))
        for path, found in values.items()
    ]


def _walk(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """An object's keys come as the values of a field without a name."""
    if value is None or len(path.steps) > types.MAX_NESTING:
        return
    yield path, value
    if isinstance(value, dict):
        for key, member in value.items():
            yield path / "", key
            yield from _walk(member, path / key)
    elif isinstance(value, list):
        for item in value:
            yield from _walk(item, path / ITEMS)
