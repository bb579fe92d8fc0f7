"""Gives dates and times their types, and sets aside the rows that have one such as 0000-00-00.

The target ends up as a fresh snapshot would leave it: with just the rows that can be read.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.connectors.base import CapturedTable
from beam_xform.connectors.sql.decoding import decode
from beam_xform.connectors.sql.definition import Column
from beam_xform.connectors.sql.table import database_table
from beam_xform.model.change import Changes, Flags, Op, as_flags, blanked
from beam_xform.model.chunk import Reject, Tally
from beam_xform.model.parsing import BadValue


@dataclass
class Dates:
    """Serves one table for one pass."""

    table: CapturedTable
    changes_seen: int = 0

    @property
    def as_text(self) -> CapturedTable:
        """The table as the log is to be read, before `typed`."""
        fields = (
            field.with_type(pa.string()) if pa.types.is_temporal(field.type) else field
            for field in self.table.columns
        )
        return replace(self.table, columns=pa.schema(fields))

    def typed(self, changes: Changes) -> Changes:
        columns, bad, reasons = [], {}, {}
        for field, values in zip(self.table.columns, changes.batch.columns, strict=True):
            if pa.types.is_temporal(field.type):
                column = database_table(self.table).definition.column(field.name)
                try:
                    values = decode(values, column)
                except BadValue as flaw:
                    bad[field.name], reasons[field.name] = _bad_cells(values, column), flaw.reason
                    values = decode(blanked(values, bad[field.name]), column)
            columns.append(values)
        typed = replace(changes, batch=pa.record_batch(columns, schema=self.table.columns))
        if bad:
            typed = self._without(typed, bad, reasons)
        self.changes_seen += changes.count
        return typed

    def _without(self, changes: Changes, bad: dict[str, Flags], reasons: dict[str, str]) -> Changes:
        """An update that spoils a row becomes a delete, and one that mends it an insert."""
        is_bad = np.logical_or.reduce(list(bad.values()))
        is_before, is_new = changes.are(Op.BEFORE), changes.are(Op.INSERT, Op.UPDATE)
        numbers = self.changes_seen + np.cumsum(~is_before)
        rejects = []
        for row in np.flatnonzero(is_bad & is_new):
            column = next(name for name, cells in bad.items() if cells[row])
            place = f"This pass's changes to {changes.table}"
            rejects.append(Reject(place, int(numbers[row]), column, reasons[column]))

        operations = changes.operations.to_numpy().copy()
        operations[is_before & np.roll(is_bad, -1)] = Op.DELETE
        operations[np.roll(is_before & is_bad, 1)] = Op.INSERT
        # The target can have a row with a bad cell, if "nullValues" once let it in. So the delete
        # of such a row is kept, wherever its key can be read.
        key = self.table.key or self.table.columns.names
        lacks_key = np.logical_or.reduce([bad.get(name, np.zeros_like(is_bad)) for name in key])
        operations[is_before & is_bad] = Op.DELETE
        missing = {name: pa.array(cells & ~is_new) for name, cells in bad.items()}
        tally = Tally(Counter(rejected=len(rejects)), rejects=tuple(rejects))
        return replace(
            changes,
            operations=pa.array(operations),
            missing={**missing, **changes.missing},
            tally=Tally.total([changes.tally, tally]),
        ).only(pa.array(~(lacks_key | (is_bad & is_new))))


def _bad_cells(text: pa.StringArray, column: Column) -> Flags:
    """Finds the values that cannot be read by halving the distinct ones."""

    def bad_among(values: pa.StringArray) -> list[str]:
        try:
            decode(values, column)
        except BadValue:
            if half := len(values) // 2:
                return bad_among(values[:half]) + bad_among(values[half:])
            return [values[0].as_py()]
        return []

    return as_flags(pc.is_in(text, pa.array(bad_among(text.unique()), pa.string())))
