"""Stages chunks, and commits them all from their receipts."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import pyarrow as pa

from beam_xform import monitor
from beam_xform.connectors.base import (
    ChangeLog,
    Joiner,
    OutputTable,
    PartGroup,
    Record,
    Report,
    StagedTable,
    Stager,
    Target,
    Write,
    WriteMode,
)
from beam_xform.engine.changes import ChangeRules
from beam_xform.engine.report import Reporter
from beam_xform.errors import RunError
from beam_xform.model.change import Changes
from beam_xform.model.chunk import Chunk, Order, Tally, check_rejects
from beam_xform.plan.state import State


@dataclass(frozen=True)
class Receipt:
    """What became of a chunk, or of several in a row. It is small and holds no value."""

    table: str
    order: Order
    """That of its first chunk."""
    parts: Sequence[str]
    """Where the rows are staged; nowhere if no row was left."""
    tally: Tally
    chunks: int = 1

    @property
    def last_order(self) -> Order:
        return _later(self.order, self.chunks - 1)


def _later(order: Order, chunks: int) -> Order:
    return (*order[:-1], order[-1] + chunks) if order else ()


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
    records: Mapping[str, Record] = field(default_factory=dict)
    """For each table, in a run that appends."""

    def only(self, names: Collection[str]) -> Self:
        """A smaller writer, that can stage those tables alone."""
        rules = {name: self.rules[name] for name in names if name in self.rules}
        tables = {name: self.tables[name] for name in names}
        return replace(self, tables=tables, rules=rules, log=None, records={})

    def begin(self) -> None:
        with monitor.step("prepare the target"):
            self.target.begin(self.write, list(self.tables.values()))

    def stage(self, chunk: Chunk, stager: Stager | None = None) -> Receipt:
        """With a stager, the receipt lacks the parts, which are known once that is closed."""
        table, parts = self.tables[chunk.table], []
        with monitor.step(f"write {table.name}"):
            # The commit checks the total. This spares a run that is bound to fail the wait.
            check_rejects(chunk.tally.rejects, self.max_rejects)
            if chunk.batch.num_rows and stager:
                stager.add(self._finished(table, chunk))
            elif chunk.batch.num_rows:
                parts.append(self.target.stage(self.write, table, self._finished(table, chunk)))
        tally = Tally.total([chunk.tally, Tally(Counter(written=chunk.count))])
        monitor.rows_done(chunk.table, tally.rows["read"])
        return Receipt(chunk.table, chunk.order, parts, tally)

    @cached_property
    def joiners(self) -> dict[str, Joiner]:
        found = {name: self.target.joiner(self.write, t) for name, t in self.tables.items()}
        return {name: joiner for name, joiner in found.items() if joiner}

    def groups(self, receipts: Iterable[Receipt]) -> list[tuple[str, PartGroup]]:
        """The parts that are to be joined, each group with its table."""
        with monitor.step("find the small parts"):
            by_table = self._by_table(receipts)
            return [
                (name, group)
                for name, joiner in self.joiners.items()
                for group in joiner.groups(_parts(by_table[name]))
            ]

    def join(self, table: str, group: PartGroup) -> str:
        with monitor.step(f"join parts of {table}"):
            return self.joiners[table].join(group)

    def commit(
        self,
        receipts: Iterable[Receipt],
        reporter: Reporter,
        state: State | None,
        joined: Mapping[PartGroup, str] = {},
    ) -> Report:
        # The commit runs in other threads than the workers did, which cannot reuse their memory.
        pa.default_memory_pool().release_unused()
        has_rows = self.write.mode in (WriteMode.REPLACE, WriteMode.APPEND)
        with monitor.step("commit the output" if has_rows else "apply the changes"):
            by_table = self._by_table(receipts)
            tallies = {name: Tally.total(r.tally for r in own) for name, own in by_table.items()}
            staged_tables = [
                StagedTable(
                    self.tables[name],
                    _parts(own),
                    tallies[name].rejects,
                    self.records.get(name),
                    joined,
                )
                for name, own in by_table.items()
            ]
            if state and self.log:
                state = replace(state, position=self.log.after_snapshot(state.position))
            return self.target.commit(self.write, staged_tables, reporter.report(tallies, state))

    def _by_table(self, receipts: Iterable[Receipt]) -> dict[str, list[Receipt]]:
        by_table: dict[str, list[Receipt]] = {name: [] for name in self.tables}
        # Of two attempts at one chunk, either will do.
        for _, receipt in sorted({(r.table, r.order): r for r in receipts}.items()):
            if (own := by_table[receipt.table]) and receipt.order <= own[-1].last_order:
                raise RunError(f"The runner wrote rows of {receipt.table} twice. Run again.")
            own.append(receipt)
        return by_table

    def _finished(self, table: OutputTable, chunk: Chunk) -> Chunk:
        if isinstance(chunk, Changes):
            return self.rules[table.name].settled(chunk)
        return chunk.with_batch(pa.record_batch(chunk.batch.columns, schema=table.schema))


def _parts(receipts: Iterable[Receipt]) -> list[str]:
    return [part for receipt in receipts for part in receipt.parts]


class Bundle:
    """Stages the chunks that one worker gets, of which neighbours may share a part.

    No receipt is given for rows in a part that is still open, so a runner that redoes the bundle
    loses nothing.
    """

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._stager: Stager | None = None
        self._waiting: list[Receipt] = []

    def add(self, chunk: Chunk) -> list[Receipt]:
        writer, last = self._writer, self._waiting[-1] if self._waiting else None
        follows = last and (last.table, _later(last.order, 1)) == (chunk.table, chunk.order)
        receipts = [] if follows else self.finish()
        self._stager = self._stager or writer.target.stager(
            writer.write, writer.tables[chunk.table]
        )
        (self._waiting if self._stager else receipts).append(writer.stage(chunk, self._stager))
        return receipts

    def finish(self) -> list[Receipt]:
        if not self._stager:
            return []
        first, tally = self._waiting[0], Tally.total(each.tally for each in self._waiting)
        with monitor.step(f"write {first.table}"):
            receipt = replace(
                first, parts=self._stager.close(), tally=tally, chunks=len(self._waiting)
            )
        self._stager, self._waiting = None, []
        return [receipt]

    def abandon(self) -> None:
        if self._stager:
            with suppress(Exception):  # The first failure is the one to report.
                self._stager.abandon()
        self._stager, self._waiting = None, []
