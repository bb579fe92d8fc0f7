"""Which personal columns tables may be joined on. Both sides then need the same pseudonyms."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from beam_xform.model.catalogue import Keys
from beam_xform.model.names import quote
from beam_xform.model.paths import Path
from beam_xform.plan.sensitive.recognition import Leaf, Suspect

Column = tuple[str, Path]
_SHORTEST_KEY = 6
"""Shorter values, such as small numbers, meet by chance."""


@dataclass(frozen=True)
class Judged:
    """A table, as it looks on its own."""

    leaves: Sequence[Leaf]
    suspects: Sequence[Suspect]
    keys: Keys


def with_joins(tables: Mapping[str, Judged]) -> dict[str, list[Suspect]]:
    """Each table's suspects, and the columns that give nothing away but join with one."""
    leaves = {(name, leaf.path): leaf for name, t in tables.items() for leaf in t.leaves}
    found = {(name, s.leaf.path): s for name, t in tables.items() for s in t.suspects}
    ties = _declared(tables, leaves)
    for column, holder in _sharing_values(leaves, found):
        ties[column].setdefault(holder, "it shares values with")
        ties[holder].setdefault(column, "it shares values with")
    for column in (queue := list(found)):
        for other, tie in ties[column].items():
            if other not in found:
                reason = f"as {tie} {quote(f'{column[0]}.{column[1]}')}"
                found[other] = Suspect(leaves[other], found[column].kind, reason)
                queue.append(other)

    # Samples cannot show that two tables' phone numbers never meet.
    tables_with = Counter(kind for _, kind in {(name, s.kind) for (name, _), s in found.items()})
    suspects: dict[str, list[Suspect]] = {name: [] for name in tables}
    for column in filter(found.__contains__, leaves):
        (name, path), suspect = column, found[column]
        is_declared = bool(ties[column]) or str(path) in tables[name].keys.primary
        is_likely = suspect.kind.may_be_key and tables_with[suspect.kind] > 1
        suspects[name].append(replace(suspect, is_key=is_declared or is_likely))
    return suspects


def _declared(
    tables: Mapping[str, Judged], leaves: Mapping[Column, Leaf]
) -> defaultdict[Column, dict[Column, str]]:
    ties: defaultdict[Column, dict[Column, str]] = defaultdict(dict)
    for name, table in tables.items():
        for key in table.keys.foreign:
            # A table goes without its schema unless it has a namesake.
            parent = key.table if key.table in tables else key.table.partition(".")[2]
            for own, referenced in zip(key.columns, key.referenced, strict=True):
                one, other = (name, Path((own,))), (parent, Path((referenced,)))
                if one in leaves and other in leaves:
                    ties[one][other] = ties[other][one] = "a foreign key ties it to"
    return ties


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
        shared = Counter(filter(None, map(holders.get, leaf.values)))
        del shared[column]
        for holder, count in shared.most_common(1):
            if 2 * count >= len(leaf.values):
                yield column, holder
