"""What is decided of a column, and the entries that carry it out."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from beam_xform.connectors.base import SourceTable
from beam_xform.job import spec
from beam_xform.model import paths
from beam_xform.model.catalogue import Keys
from beam_xform.model.paths import Path
from beam_xform.plan import rules
from beam_xform.plan.chain import Chain, Entry
from beam_xform.plan.selection import Choice
from beam_xform.transforms.directive import Effect


class Decider(StrEnum):
    """In order of precedence."""

    TARGET = "target"
    ENTRY = "entry"
    FOLLOW_KEYS = "followKeys"
    RULE = "rule"
    COLUMNS = "columns"
    ALLOW_UNMASKED = "allowUnmasked"
    UNCLASSIFIED = "unclassified"


@dataclass(frozen=True)
class Decision:
    by: Decider
    detail: str = ""
    """Which entry or rule, or the column that it follows."""
    actions: tuple[spec.Action, ...] = ()
    """The directives that are still to be added for it."""
    scope: Path | None = None
    """The field that the rule matched, which may be a record or list around the decided one."""

    def __str__(self) -> str:
        return f"{self.by} {self.detail}".strip()


Decisions = Mapping[Path, Decision]
"""For each leaf of a table: a field that has no path inside it."""


@dataclass(frozen=True)
class Described:
    """A table as its catalogue and its own part of the job describe it."""

    choice: Choice
    source: SourceTable
    keys: Keys
    listed: Collection[str]
    """The columns that "columns" names."""
    allowed: frozenset[Path]
    entries: Sequence[Entry]
    chain: Chain
    """Those entries alone, bound to the columns that "columns" admits."""


def grouped(table: Described, decisions: Decisions) -> Iterator[tuple[Path, Decision]]:
    """Each field that gets directives. A record or list stands for its leaves where they all get
    the same, and the directives can take it whole."""
    leaves_in = defaultdict(list)
    for leaf in decisions:
        for around in leaf.from_top:
            leaves_in[around].append(leaf)

    def takes_whole(path: Path, decision: Decision) -> bool:
        kind, first = (
            paths.field_at(table.source.schema, path).type,
            rules.parsed(decision.actions[0]),
        )
        is_in_scope = decision.scope is not None and decision.scope.holds(path)
        return (
            (is_in_scope or first.signature.effect is Effect.DROPS)
            and first.signature.takes.accepts(kind)
            and all(decisions[leaf].actions == decision.actions for leaf in leaves_in[path])
        )

    found: dict[Path, Decision] = {}
    for leaf, decision in decisions.items():
        if decision.actions:
            whole = next((path for path in leaf.from_top[:-1] if takes_whole(path, decision)), leaf)
            found.setdefault(whole, decision)
    return iter(found.items())


def in_safe_order(found: Iterable[tuple[str, Decision]]) -> list[tuple[str, Decision]]:
    """Conditions are tested before values are replaced, and columns are dropped last."""

    def rank(item: tuple[str, Decision]) -> tuple[bool, bool]:
        actions = item[1].actions
        drops = any(rules.parsed(each).signature.effect is Effect.DROPS for each in actions)
        return not any(each.when for each in actions), drops

    return sorted(found, key=rank)
