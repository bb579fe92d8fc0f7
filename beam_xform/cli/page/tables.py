"""What the job does to each table and column, and why, in plain words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from beam_xform.cli.page.naming import Naming
from beam_xform.connectors.base import Report
from beam_xform.engine.verify.verdict import Verdict
from beam_xform.plan import Plan, TablePlan
from beam_xform.plan.decisions import Decider
from beam_xform.plan.mapping import ColumnMapping, Status, column_mappings
from beam_xform.transforms.directive import Directive, Effect
from beam_xform.transforms.in_documents import InDocuments
from beam_xform.transforms.value_directive import ValueDirective

_REASONS = {
    Decider.ENTRY: "Instruction {} for this table",
    Decider.FOLLOW_KEYS: "It refers to {}",
    Decider.RULE: "Rule {} of the policy",
    Decider.COLUMNS: "The job lists it by name",
    Decider.ALLOW_UNMASKED: "The job allows it unprotected",
    Decider.UNCLASSIFIED: "No rule or instruction covers it",
}


class Treatment(NamedTuple):
    keyword: str
    summary: str
    part: str | None
    """The field that it acts on, if that is not the whole column."""
    is_conditional: bool


@dataclass(frozen=True)
class Column:
    name: str
    new_name: str | None
    status: Status
    is_calculated: bool
    treatments: Sequence[Treatment]
    reasons: Sequence[str]

    @property
    def is_treated_in_part(self) -> bool:
        return self.status != "leftBehind" and any(each.part for each in self.treatments)


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    run: Mapping[str, Any] | None
    """The last run's counts, unless that run only applied changes."""
    errors: int
    columns: Sequence[Column]

    @property
    def coverage(self) -> Counter[str]:
        return Counter(column.status for column in self.columns if not column.is_calculated)


def described(plan: Plan, verdict: Verdict, report: Report, naming: Naming) -> list[Table]:
    rows = {each.table: each.rows for each in verdict.tables}
    errors = Counter(finding.table for finding in verdict.errors)
    runs = report["tables"] if plan.job.mode == "snapshot" else {}
    return [
        Table(
            table.name,
            rows[table.name],
            runs.get(table.name),
            errors[table.name],
            [_column(mapping, table, naming) for mapping in column_mappings(table)],
        )
        for table in plan.tables
    ]


def _column(mapping: ColumnMapping, table: TablePlan, naming: Naming) -> Column:
    source, target = (field and field.name for field in (mapping.source, mapping.target))
    reasons = [_REASONS[each.by].format(each.detail) for each in mapping.decisions]
    if mapping.source is None:
        reasons = [f"Made from {naming.column(table.name, str(mapping.origin))}"]
    is_renamed = source and target and source != target
    return Column(
        naming.column(table.name, source or target or ""),
        naming.column(table.name, str(target)) if is_renamed else None,
        mapping.status,
        mapping.source is None,
        list(dict.fromkeys(_treatment(each, table, naming) for each in mapping.directives)),
        list(dict.fromkeys(reasons)),
    )


def _treatment(directive: Directive, table: TablePlan, naming: Naming) -> Treatment:
    inner = directive.inner if isinstance(directive, InDocuments) else directive
    step, part = table.chain.steps[directive.index], None
    is_nested = step.origin and step.origin.parent.steps and step.effect is not Effect.APPENDS
    if step.origin and (is_nested or inner is not directive):
        is_nameable = table.nameable(step) == step.origin
        part = naming.column(table.name, inner.column) if is_nameable else "some fields"
    is_conditional = isinstance(inner, ValueDirective) and inner.condition is not None
    return Treatment(inner.keyword, inner.summary, part, is_conditional)
