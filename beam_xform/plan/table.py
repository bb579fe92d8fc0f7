"""All that is decided about one table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from beam_xform.connectors.base import OutputTable, SourceTable, Usage
from beam_xform.job import spec
from beam_xform.model import paths, types
from beam_xform.model.catalogue import CatalogueTable, ForeignKey
from beam_xform.model.paths import Path
from beam_xform.plan.chain import Chain, Step
from beam_xform.plan.decisions import Decisions
from beam_xform.plan.entries import Entry


@dataclass(frozen=True)
class TablePlan:
    qualified_name: str
    """In the source, as foreign keys have it."""
    source: SourceTable
    usage: Usage
    selection: spec.Table
    """Its entry in the job's "tables"."""
    entries: Sequence[Entry]
    chain: Chain
    output: OutputTable
    key: tuple[str, ...]
    """The primary key, by the source's names."""
    foreign_keys: Sequence[ForeignKey]
    """The source's own, and the job's "references"."""
    decisions: Decisions
    allowed_in_clear: frozenset[Path]
    destination: CatalogueTable | None = None
    """The table that its rows have to fit, where the target's structure is given."""
    sets_rows_aside: bool = False
    """Whether "maxRejects" lets a run go on without a bad row."""

    @property
    def loses_rows(self) -> bool:
        """Whether a row may be missing from the target for another reason than the subset, which
        leaves no orphan."""
        return self.sets_rows_aside or bool(self.chain.filters)

    @property
    def name(self) -> str:
        return self.output.name

    def allows_in_clear(self, origin: Path) -> bool:
        return any(allowed.holds(origin) for allowed in self.allowed_in_clear)

    def nameable(self, step: Step) -> Path:
        """The source field that the step acts on, or else the nearest around it that may be named.

        The name of a record's field may be data, unless it goes out or the job's author wrote it.
        """
        assert step.origin, "a calculated column has no source field"
        path = step.origin
        if self.entries[step.directive.index].reason:
            while path.parent.steps and path not in self.chain.origins.values():
                path = path.parent
        return path

    def opened(self) -> Self:
        """The same table, with paths into the JSON that passes to a text target unparsed."""
        if types.JSON not in self.source.schema.types:
            return self
        source = self.source.used_for(replace(self.usage, keeps_spelling=False))
        if source.schema == self.source.schema or _size(source) <= _size(self.source):
            return self
        selected = pa.schema(map(source.schema.field, self.chain.source.names))
        chain = Chain.bound(selected, self.entries, lambda _: None, lengths=source.lengths)
        return replace(self, source=source, chain=chain)


def _size(table: SourceTable) -> int:
    return len(list(paths.walk(table.schema)))
