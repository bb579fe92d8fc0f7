"""Whether each row of a subset finds its parent in the target. It reads only the keys."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import polars as pl

from beam_xform.connectors.base import SourceTable
from beam_xform.engine.reading import TableReader
from beam_xform.engine.subset.keys import Gathering, keys_of
from beam_xform.engine.subset.table import schema_of
from beam_xform.engine.verify.verdict import Place, Scope, Topic, Verdict
from beam_xform.errors import Finding, error, warning
from beam_xform.model import names
from beam_xform.plan import Plan
from beam_xform.plan.subset import End, Tie


def with_orphans(verdict: Verdict, plan: Plan, source: TableReader, target: TableReader) -> Verdict:
    """The verdict with that check too."""
    assert plan.subset
    new_names = {table.name: table.chain.new_names for table in plan.tables}
    chosen = cache(source.narrowed)

    def in_target(end: End) -> End | None:
        columns = tuple(new_names[end.table].get(column, "") for column in end.columns)
        is_there = set(columns) <= set(target.tables[end.table].schema.names)
        return End(end.table, columns) if is_there else None

    findings, checked, unchecked = list(verdict.findings), list[Tie](), list[Tie]()
    for tie in plan.subset.kept_ties:
        child, parent = map(in_target, tie)
        (checked if child and parent else unchecked).append(tie)
        if not (child and parent):
            continue
        written = target.tables[child.table], target.tables[parent.table]
        if orphans := _orphans(Tie(child, parent), *written, target.max_rejects):
            sources = chosen().tables[child.table], source.tables[parent.table]
            findings.append(_finding(tie, orphans, _orphans(tie, *sources, source.max_rejects)))
    return replace(
        verdict,
        findings=findings,
        checked=[*verdict.checked, *_scope("These keys of the subset, for orphans", checked)],
        unchecked=[
            *_scope("Orphans by these keys, of which the target lacks a column", unchecked),
            *verdict.unchecked,
        ],
    )


def _orphans(tie: Tie, child: SourceTable, parent: SourceTable, max_rejects: int) -> int:
    """How many of the child's distinct values no row of the parent has."""

    def keys(table: SourceTable, end: End) -> Iterator[pl.Series]:
        chunks = table.chunks(schema_of(table, end.columns), max_rejects)
        return (keys_of(chunk.batch, end.columns) for chunk in chunks)

    referring, present = Gathering(tie.child), Gathering(tie.parent)
    for each in keys(child, tie.child):
        referring.add(each)
    wanted = referring.all()
    for each in keys(parent, tie.parent):
        present.add(each.filter(wanted.has(each)))
    return len(wanted) - len(present.all())


def _finding(tie: Tie, orphans: int, in_source: int) -> Finding:
    values = f"{names.count(orphans, 'value')} of ({names.listing(tie.child.columns)})"
    message = f"No row of {names.quote(tie.parent.table)} in the target has {values}."
    if orphans <= in_source:
        finding = warning("orphans-in-source", f"{message} The source lacks them too.")
    else:
        advice = "See what validate says of the key, and run the job again."
        finding = error("orphaned-rows", f"{message} {advice}")
    return finding.at(tie.child.table, tie.child.columns[0])


def _scope(message: str, ties: Sequence[Tie]) -> list[Scope]:
    places = [Place(tie.child.table, column) for tie in ties for column in tie.child.columns]
    return [Scope(Topic.ORPHANS, message, list(dict.fromkeys(places)))] if places else []
