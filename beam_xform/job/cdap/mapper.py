"""A StaticMapper stage as lookups and `map` directives."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from beam_xform.errors import JobError, invalid
from beam_xform.job.cdap.export import Stage
from beam_xform.job.cdap.translation import Translation
from beam_xform.model import names

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class _Mapping:
    field: str
    key: str
    value: str
    default: str | None = None


def directives(stage: Stage, columns: Sequence[str], result: Translation) -> Iterator[str]:
    """Adds the lookups that they need to the job."""
    rows = _rows(stage, result.setting(stage, "json_data"))
    by_field: dict[str, list[_Mapping]] = defaultdict(list)
    for mapping in _mappings(stage, result):
        _check_rows(stage, rows, mapping)
        same = names.matches(mapping.field, columns or by_field)
        by_field[next(iter(same), mapping.field)].append(mapping)
    lookups = result.job.setdefault("lookups", {})
    for field, mappings in by_field.items():
        name, mapping, content = stage.name, mappings[0], rows
        if len(mappings) > 1:
            name = f"{stage.name}:{field}"
            mapping, content = _merged(mappings, rows)
        while lookups.setdefault(name, content) is not content:
            name += "+"
        default = [] if mapping.default is None else [mapping.default]
        yield directive("map", mapping.field, name, mapping.key, mapping.value, *default)


def directive(*words: str) -> str:
    return " ".join(
        word if re.fullmatch(r'[^\s"]+', word) else '"' + word.replace('"', '""') + '"'
        for word in words
    )


def _merged(mappings: Sequence[_Mapping], rows: Rows) -> tuple[_Mapping, Rows]:
    """Each mapping reads the stage's input and the last to yield a value wins, so they make one."""
    pairs: dict[str, str] = {}
    default = None
    for mapping in mappings:
        if mapping.default is not None:  # It always yields.
            pairs, default = {}, mapping.default
        pairs.update((row[mapping.key], row[mapping.value]) for row in rows)
    merged = [{"key": key, "value": value} for key, value in pairs.items()]
    return _Mapping(mappings[0].field, "key", "value", default), merged


def _mappings(stage: Stage, result: Translation) -> Iterator[_Mapping]:
    # Java's split drops trailing empty parts.
    entries = result.setting(stage, "mappings").rstrip(",").split(",")
    for number, entry in enumerate(entries, 1):
        slots = entry.rstrip(":").split(":")
        if len(slots) < 3 or not all(slot.strip() for slot in slots[:3]):
            raise _flaw(
                stage,
                f'entry {number} of "mappings" must be field:key:value or field:key:value:default, '
                "and a default cannot hold a comma",
            )
        if len(slots) > 4:
            message = f"In the stage {stage}, the default of mapping {number} ends at its colon."
            result.warn("default-cut", message)
        yield _Mapping(*slots[:4])


def _rows(stage: Stage, text: str) -> Rows:
    try:
        content = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, list):
        raise _flaw(stage, '"json_data" must hold an array in strict JSON')
    return [
        {key: json.dumps(cell) if isinstance(cell, bool) else cell for key, cell in row.items()}
        for row in content
        if isinstance(row, dict)
    ]


def _check_rows(stage: Stage, rows: Rows, mapping: _Mapping) -> None:
    for number, row in enumerate(rows, 1):
        for key in (mapping.key, mapping.value):
            if not isinstance(row.get(key), str):
                problem = f'object {number} of "json_data" needs a plain {names.quote(key)}'
                raise _flaw(stage, problem)


def _flaw(stage: Stage, problem: str) -> JobError:
    return invalid("bad-value", f"In the stage {stage}, {problem}.")
