"""Stages chunks one by one, and commits them all from their receipts."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import pyarrow as pa

from beam_xform import monitor
from beam_xform.connectors.base import (
    ChangeLog,
    OutputTable,
    Report,
    StagedTable,
    Target,
    Write,
    WriteMode,
)
from beam_xform.engine.changes import ChangeRules
from beam_xform.engine.report import Reporter
from beam_xform.model.change import Changes
from beam_xform.model.chunk import Chunk, Order, Tally, check_rejects
from beam_xform.plan.state import State


@dataclass(frozen=True)
class Receipt:
    """What became of one chunk. Unlike the chunk, it is small and holds no value."""

    table: str
    order: Order
    part: str | None
    """Where the rows are staged; None if no row was left."""
    tally: Tally


@dataclass(frozen=True)
class Writer:
    """A runner may call any method twice."""

    target: Target
    write: Write
    tables: Mapping[str, OutputTable]
    max_rejects: int
    rules: Mapping[str, ChangeRules] = field(default_factory=dict)
    """For each table, in a pass of changes."""
    log: ChangeLog | None = None
    """In a snapshot that changes will follow."""

    def only(self, names: Collection[str]) -> Self:
        """A smaller writer, that can stage those tables alone."""
        rules = {name: self.rules[name] for name in names if name in self.rules}
        tables = {name: self.tables[name] for name in names}
        return replace(self, tables=tables, rules=rules, log=None)

    def begin(self) -> None:
        with monitor.step("prepare the target"):
            self.target.begin(self.write, list(self.tables.values()))

    def stage(self, chunk: Chunk) -> Receipt:
        table, part = self.tables[chunk.table], None
        with monitor.step(f"write {table.name}"):
            # The commit checks the total. This spares a run that is bound to fail the wait.
            check_rejects(chunk.tally.rejects, self.max_rejects)
            if chunk.batch.num_rows:
                part = self.target.stage(self.write, table, self._finished(table, chunk))
        tally = Tally.total([chunk.tally, Tally(Counter(written=chunk.count))])
        monitor.rows_done(chunk.table, tally.rows["read"])
        return Receipt(chunk.table, chunk.order, part, tally)

    def commit(
        self, receipts: Iterable[Receipt], reporter: Reporter, state: State | None
    ) -> Report:
        is_snapshot = self.write.mode is WriteMode.REPLACE
        with monitor.step("commit the output" if is_snapshot else "apply the changes"):
            by_table: dict[str, list[Receipt]] = {name: [] for name in self.tables}
            # Of two attempts at one chunk, either will do.
            for _, receipt in sorted({(r.table, r.order): r for r in receipts}.items()):
                by_table[receipt.table].append(receipt)
            tallies = {name: Tally.total(r.tally for r in own) for name, own in by_table.items()}
            staged_tables = [
                StagedTable(
                    self.tables[name], [r.part for r in own if r.part], tallies[name].rejects
                )
                for name, own in by_table.items()
            ]
            if state and self.log:
                state = replace(state, position=self.log.after_snapshot(state.position))
            return self.target.commit(self.write, staged_tables, reporter.report(tallies, state))

    def _finished(self, table: OutputTable, chunk: Chunk) -> Chunk:
        if isinstance(chunk, Changes):
            return self.rules[table.name].settled(chunk)
        return chunk.with_batch(pa.record_batch(chunk.batch.columns, schema=table.schema))
