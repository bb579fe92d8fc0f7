"""With "followKeys", a column gets the directives of the column that it refers to."""

from collections import defaultdict
from collections.abc import Mapping

import pyarrow as pa

from beam_xform.errors import error
from beam_xform.job import spec
from beam_xform.model import types
from beam_xform.model.findings import Findings
from beam_xform.model.names import quote
from beam_xform.model.paths import Path
from beam_xform.plan import rules
from beam_xform.plan.decisions import Decider, Decision, Decisions, Described
from beam_xform.transforms.directive import Effect

Column = tuple[str, str]
"""A table's qualified name, and one of its columns."""


class Following:
    """Gives each column that refers to another the directives of the column where its keys end."""

    def __init__(
        self, tables: Mapping[str, Described], alone: Mapping[str, Decisions], findings: Findings
    ) -> None:
        self._tables, self._alone, self._findings = tables, alone, findings
        self._parents: dict[Column, list[Column]] = defaultdict(list)
        for name, table in tables.items():
            for key in table.keys.foreign:
                for column, referenced in zip(key.columns, key.referenced, strict=True):
                    child, parent = (name, column), (key.table, referenced)
                    if child != parent and self._own(child) and self._own(parent):
                        self._parents[child].append(parent)

    def decisions(self, table: str) -> dict[Path, Decision]:
        found = {}
        for name in self._tables[table].source.schema.names:
            column = (table, name)
            leader = self._leader(column) if self._refers(column) else None
            if leader is None or leader == column:
                continue
            if self._actions(column) and not self._actions(leader):
                continue  # Following a column that is in clear must not undo a protecting rule.
            detail = f"{self._tables[leader[0]].choice.name}.{leader[1]}"
            self._check(column, leader, detail)
            found[Path((name,))] = Decision(Decider.FOLLOW_KEYS, detail, self._actions(leader))
        return found

    def _own(self, column: Column) -> Decision | None:
        return self._alone.get(column[0], {}).get(Path((column[1],)))

    def _refers(self, column: Column) -> bool:
        """A column that its table's own entry decides follows no other."""
        own = self._own(column)
        return column in self._parents and own is not None and own.by is not Decider.ENTRY

    def _leader(self, column: Column) -> Column | None:
        """The column whose directives it takes. Where its keys end at several, a protected one
        leads, and `review_joins` reports the joins that then break."""
        reached = [column]
        for each in reached:  # It grows meanwhile.
            if self._refers(each):
                reached += [parent for parent in self._parents[each] if parent not in reached]
        # A cycle has no end, so all its columns agree on the first of them.
        ends = [each for each in reached if not self._refers(each)] or sorted(reached)
        usable = [end for end in ends if self._can_lead(end)]
        return max(usable, key=lambda end: bool(self._actions(end)), default=None)

    def _can_lead(self, column: Column) -> bool:
        """One that is dropped or undecided has nothing to hand on."""
        own, chain = self._own(column), self._tables[column[0]].chain
        is_dropped = any(
            rules.parsed(a).signature.effect is Effect.DROPS for a in self._actions(column)
        )
        is_read = column[1] in chain.source.names or bool(self._actions(column))
        return bool(own and own.by is not Decider.UNCLASSIFIED and is_read and not is_dropped)

    def _actions(self, column: Column) -> tuple[spec.Action, ...]:
        table, own = self._tables[column[0]], self._own(column)
        if own and own.by is not Decider.ENTRY:
            return own.actions
        steps = table.chain.changing(Path((column[1],)))
        return tuple(rules.without_column(table.entries[step.directive.index]) for step in steps)

    def _check(self, column: Column, leader: Column, detail: str) -> None:
        """Reports why the two sides cannot get equal results."""
        kinds = [
            self._tables[table].source.schema.field(name).type for table, name in (column, leader)
        ]
        for directive in map(rules.parsed, self._actions(leader)):
            if len(directive.inputs) > 1:
                problem = "depends on other columns of its row"
            elif directive.signature.keeps_type and not _are_alike(*kinds):
                here, there = map(types.type_name, kinds)
                problem = f"keeps the type, which is {here} here and {there} there"
            else:
                continue
            message = (
                f"{quote(column[1])} follows {quote(detail)}, but would not join it, as "
                f"{directive.keyword} {problem}. Use anonymize, or give this column its own entry."
            )
            self._findings.note(
                error("broken-join", message).at(self._tables[column[0]].choice.name, column[1])
            )


def _are_alike(one: pa.DataType, other: pa.DataType) -> bool:
    def is_whole(kind: pa.DataType) -> bool:
        return bool(pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and not kind.scale))

    return bool(types.plain(one) == types.plain(other) or (is_whole(one) and is_whole(other)))
