"""Which source column becomes which target column."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import pyarrow as pa

from beam_xform.model import names, paths, types
from beam_xform.model.paths import Path
from beam_xform.model.types import type_name
from beam_xform.plan.chain import Chain, Step
from beam_xform.plan.decisions import Decider, Decision
from beam_xform.plan.table import TablePlan
from beam_xform.transforms.directive import Directive, Effect

Status = Literal["protected", "kept", "leftBehind", "undecided"]


@dataclass(frozen=True)
class ColumnMapping:
    source: pa.Field | None
    """None for a calculated column."""
    target: pa.Field | None
    """None for one that is dropped or not selected."""
    directives: list[Directive]
    """Those that act on it. A calculation belongs to the column that it makes."""
    origin: Path
    """Where in the source its values come from."""
    destination: Path | None
    decisions: Sequence[Decision] = ()
    """Those of its leaves."""

    @property
    def decided_by(self) -> str:
        if self.source is None:
            return f"entry {self.directives[0].index + 1}"
        return ", ".join(dict.fromkeys(map(str, self.decisions)))

    @property
    def status(self) -> Status:
        if self.target is None:
            return "leftBehind"
        if any(each.by is Decider.UNCLASSIFIED and not each.actions for each in self.decisions):
            return "undecided"
        signatures = [directive.signature for directive in self.directives]
        return (
            "protected"
            if any(s.protection or s.effect is Effect.REPLACES for s in signatures)
            else "kept"
        )

    @property
    def source_type(self) -> str | None:
        """With a record's fields only if they all go out, as their names may be data."""
        if self.source is None:
            return None
        size = len(list(types.walk(self.source)))
        goes_out = self.target is not None and len(list(types.walk(self.target))) == size
        return type_name(self.source.type, with_fields=goes_out)

    @property
    def target_type(self) -> str | None:
        return None if self.target is None else type_name(self.target.type, with_fields=True)


def column_mappings(table: TablePlan, nested: bool = False) -> list[ColumnMapping]:
    """With `nested`, the fields inside a column have mappings, and directives, of their own."""
    if not table.source.names_are_certain:
        return []
    chain = table.chain
    targets = dict(paths.walk(chain.target))
    destinations = {origin: path for path, origin in chain.origins.items() if origin}
    acting: dict[Path, list[Directive]] = defaultdict(list)
    for step in chain.steps:
        if step.origin and step.effect is not Effect.APPENDS:
            acting[step.origin if nested else Path(step.origin.steps[:1])].append(step.directive)

    decisions = defaultdict(list)
    for leaf, decision in table.decisions.items():
        for around in leaf.from_top:
            decisions[around].append(decision)

    def mapping(field: pa.Field, origin: Path) -> ColumnMapping:
        path = destinations.get(origin)
        target = targets[path] if path else None
        return ColumnMapping(field, target, acting[origin], origin, path, decisions[origin])

    sources = paths.walk(table.source.schema)
    mappings = [mapping(field, path) for path, field in sources if nested or not path.parent.steps]
    for path, steps in _calculated(chain):
        assert steps[0].origin, "a calculation reads the source"
        directives = [step.directive for step in steps]
        mappings.append(ColumnMapping(None, targets[path], directives, steps[0].origin, path))
    return mappings


def _calculated(chain: Chain) -> list[tuple[Path, list[Step]]]:
    """Each calculated column of the target, with the steps that made and changed it."""
    histories: dict[str, list[Step]] = {}
    for step in chain.steps:
        directive = step.directive
        if step.effect is Effect.APPENDS:
            histories[str(directive.creates)] = [step]
        elif not step.origin:
            name = names.resolve(directive.column, histories, "column")
            loses_name = step.effect in (Effect.RENAMES, Effect.DROPS)
            history = histories.pop(name) if loses_name else histories[name]
            history.append(step)
            if directive.creates:
                histories[directive.creates] = history
    return [(Path((name,)), histories[name]) for name in chain.target.names if name in histories]


def as_document(table: TablePlan) -> dict[str, Any]:
    columns = [
        {
            "sourceName": None if column.source is None else column.source.name,
            "sourceType": column.source_type,
            "targetName": None if column.target is None else column.target.name,
            "targetType": column.target_type,
            "status": column.status,
            "decidedBy": column.decided_by,
        }
        for column in column_mappings(table)
    ]
    return {"table": table.name, "columns": columns}


def coverage(tables: Iterable[TablePlan], left_behind: Mapping[str, int]) -> dict[Status, int]:
    """How many of the source's columns have each status."""
    columns = (column for table in tables for column in column_mappings(table))
    counts = Counter(column.status for column in columns if column.source is not None)
    counts["leftBehind"] += sum(left_behind.values())
    return {status: counts[status] for status in get_args(Status)}
