"""Writes what is to be done with each column as few rules, none of which is wider than is safe."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from beam_xform.job import spec
from beam_xform.model import names
from beam_xform.plan import rules
from beam_xform.plan.rules import KEEP
from beam_xform.transforms.directive import Protection


def as_rules(tables: Mapping[str, Mapping[str, str]]) -> list[dict[str, Any]]:
    """`tables` has what to apply to each field of each table, by their names in the job."""
    uses = defaultdict(list)
    for fields in tables.values():
        for name, action in fields.items():
            # A rule for a record, or for a column of JSON, would reach what lies inside it too.
            for start in names.starts(name):
                uses[start].append(action if start == names.fold(name) else KEEP)
    repeated = {
        name
        for name, actions in uses.items()
        if len(actions) > 1 and len(set(actions)) == 1 and _hides_all(actions[0])
    }

    everywhere: dict[str, dict[str, str]] = defaultdict(dict)
    alike: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for table, fields in tables.items():
        own = defaultdict(list)
        for name, action in fields.items():
            if names.fold(name) in repeated:
                everywhere[action].setdefault(names.fold(name), name)
            else:
                own[action].append(name)
        for action, columns in own.items():
            alike[action, tuple(columns)].append(table)

    found = [rules.written([], [*columns.values()], how) for how, columns in everywhere.items()]
    for (action, listed), owners in sorted(alike.items(), key=lambda item: item[0][0] == KEEP):
        found.append(rules.written(owners, listed, action))
    return found


def _hides_all(action: str) -> bool:
    """Only such a directive may decide a column that nobody has seen."""
    if action == KEEP:
        return False
    return rules.parsed(spec.Action(directive=action)).signature.protection is Protection.WHOLE
