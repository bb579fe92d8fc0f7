"""Columns that go out in clear: those that the job allows to, and those that should not."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from beam_xform.connectors.base import SourceTable
from beam_xform.errors import Finding, invalid, warning
from beam_xform.job import Job
from beam_xform.model import names, paths
from beam_xform.model.findings import Findings
from beam_xform.model.names import quote
from beam_xform.model.paths import Path
from beam_xform.plan.chain import Chain
from beam_xform.plan.selection import Choice
from beam_xform.plan.table import TablePlan
from beam_xform.transforms.directive import Effect


def with_allowances(
    job: Job, choices: Sequence[Choice], tables: Sequence[TablePlan], findings: Findings
) -> list[TablePlan]:
    columns = {
        f"{spelling}.{path}": (table.name, path)
        for choice, table in zip(choices, tables, strict=True)
        for spelling in {table.name, choice.found.qualified_name, choice.entry.qualified_name}
        for path, _ in (paths.walk(table.source.schema) if job.allow_unmasked else ())
    }
    allowed = set()
    for word in job.allow_unmasked:
        with findings.catching():
            if len(names.matches(word, columns)) != 1:
                hint = names.suggestion(word, columns) or "Write table.column, as in the source."
                raise invalid(
                    "unknown-column",
                    f'"allowUnmasked" has no such column: {names.quote(word)}. {hint}',
                )
            allowed.add(columns[names.resolve(word, columns, "column")])
    return [
        replace(
            table, allowed_in_clear=frozenset(path for name, path in allowed if name == table.name)
        )
        for table in tables
    ]


def generated_in_clear(
    table: SourceTable, chain: Chain, allowed: Container[Path]
) -> Iterator[Finding]:
    """A search vector or a lower-case copy can give away a column without repeating it."""

    def is_protected(column: str) -> bool:
        return any(s.effect in (Effect.REPLACES, Effect.DROPS) for s in chain.steps_in(column))

    for column, inputs in table.generated.items():
        if column not in chain.new_names or is_protected(column) or Path((column,)) in allowed:
            continue
        if protected := list(filter(is_protected, inputs)):
            message = (
                f"{quote(column)} goes out in clear, and the source computes it from "
                f"{names.listing(protected)}. Drop or protect it too, or list "
                f'{quote(f"{table.name}.{column}")} under "allowUnmasked".'
            )
            yield warning("generated-in-clear", message, column).at(table.name)
