"""What is decided of a column, and by what."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from beam_xform.connectors.base import SourceTable
from beam_xform.job import spec
from beam_xform.model.catalogue import Keys
from beam_xform.model.paths import Path
from beam_xform.plan import rules
from beam_xform.plan.chain import Chain
from beam_xform.plan.entries import Entry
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
    overrules: str = ""
    """The protecting rule that cannot act, because the target computes the column."""

    @property
    def drops(self) -> bool:
        return any(rules.parsed(each).signature.effect is Effect.DROPS for each in self.actions)

    def __str__(self) -> str:
        return f"{self.by} {self.detail}".strip()


Decisions = Mapping[Path, Decision]
"""For each leaf of a table: a field that has no path inside it."""


def drops_table(decisions: Decisions) -> bool:
    """Whether rules drop all of its columns, which leaves the table out."""
    return bool(decisions) and all(d.by is Decider.RULE and d.drops for d in decisions.values())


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
