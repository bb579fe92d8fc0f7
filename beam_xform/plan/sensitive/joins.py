"""Which personal columns tables may be joined on. Both sides then need the same directive."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from beam_xform.model.names import quote
from beam_xform.model.paths import Path
from beam_xform.plan.sensitive.leaves import Leaf
from beam_xform.plan.sensitive.recognition import Suspect
from beam_xform.plan.table import TablePlan

Column = tuple[str, Path]
_SHORTEST_KEY = 6
"""Shorter values, such as small numbers, meet by chance."""


@dataclass(frozen=True)
class Judged:
    """A table, as it looks on its own."""

    table: TablePlan
    leaves: Sequence[Leaf]
    suspects: Sequence[Suspect]


@dataclass(frozen=True)
class Case:
    """A suspect in its table."""

    judged: Judged
    suspect: Suspect
    is_in_foreign_key: bool = False
    """On either side."""


def joined(tables: Mapping[str, Judged]) -> list[list[Case]]:
    """Each suspect, in one group with all the columns that join with it, suspect or not."""
    leaves = {(name, leaf.path): leaf for name, t in tables.items() for leaf in t.leaves}
    found = {(name, s.leaf.path): s for name, t in tables.items() for s in t.suspects}
    leaves |= {column: suspect.leaf for column, suspect in found.items()}
    ties: defaultdict[Column, dict[Column, str]] = defaultdict(dict)
    declared: set[Column] = set()
    for one, other in _foreign_keys(tables):
        declared |= {one, other}
        if one in leaves and other in leaves:
            ties[one][other] = ties[other][one] = "a foreign key ties it to"
    for column, holder in _sharing_values(leaves, found):
        ties[column].setdefault(holder, "it shares values with")
        ties[holder].setdefault(column, "it shares values with")

    groups, seen = [], set()
    for first in list(found):
        if first in seen:
            continue
        seen.add(first)
        for column in (group := [first]):  # It grows meanwhile.
            for other in [other for other in ties[column] if other not in seen]:
                reason = f"as {ties[column][other]} {quote(f'{column[0]}.{column[1]}')}"
                found.setdefault(other, Suspect(leaves[other], found[column].kind, reason))
                seen.add(other)
                group.append(other)
        groups.append([Case(tables[each[0]], found[each], each in declared) for each in group])
    return groups


def _foreign_keys(tables: Mapping[str, Judged]) -> Iterator[tuple[Column, Column]]:
    known = {judged.table.qualified_name: name for name, judged in tables.items()}
    for name, judged in tables.items():
        for key in judged.table.foreign_keys:
            parent = known.get(key.table, key.table)
            for own, referenced in zip(key.columns, key.referenced, strict=True):
                yield (name, Path((own,))), (parent, Path((referenced,)))


def _sharing_values(
    leaves: Mapping[Column, Leaf], suspects: Mapping[Column, Suspect]
) -> Iterator[tuple[Column, Column]]:
    """Each column of which half the values or more are a personal column's, and that column."""
    holders = {
        value: column
        for column, suspect in reversed(list(suspects.items()))
        for value in suspect.leaf.values
        if suspect.kind.may_be_key and len(value) >= _SHORTEST_KEY
    }
    for column, leaf in leaves.items():
        if holders.keys().isdisjoint(leaf.values):
            continue
        shared = Counter(filter(None, map(holders.get, leaf.values)))
        del shared[column]
        for holder, count in shared.most_common(1):
            if 2 * count >= len(leaf.values):
                yield column, holder
