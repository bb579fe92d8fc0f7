"""A few of a column's values, before and after, as the page shows them."""

from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import JobError, RunError
from beam_xform.model import paths
from beam_xform.model.text import as_text
from beam_xform.plan import Plan, TablePlan
from beam_xform.plan.mapping import ColumnMapping
from beam_xform.plan.preview import transformed
from beam_xform.transforms.calculation import Calculation
from beam_xform.transforms.pseudonyms import fixed_text

_SHOWN, _LONGEST = 3, 200


@dataclass(frozen=True)
class Values:
    before: pa.RecordBatch
    after: pa.RecordBatch | None
    """Row for row. Without it, `problem` says why."""
    problem: str | None = None

    @classmethod
    def of(cls, plan: Plan, table: TablePlan, rows: pa.RecordBatch) -> Self:
        try:
            shown = transformed(plan, table, rows)
        except (JobError, RunError) as failure:
            return cls(rows, None, f"The results cannot be shown. {failure}")
        if rows.num_rows and not shown.kept:
            return cls(rows, None, f"The filters remove all of the first {rows.num_rows} rows.")
        return cls(rows.take(pa.array(shown.kept, pa.int64())), shown.after)

    def pairs(self, column: ColumnMapping) -> list[dict[str, Any]]:
        """The first that are not NULL, which say more of a column than its first rows may."""
        if self.before.schema.get_field_index(column.origin.column) < 0:
            return []
        before = paths.values_at(self.before, column.origin)
        rows = pc.indices_nonzero(before.is_valid())[:_SHOWN]
        rows = rows if len(rows) else pa.array(range(min(1, len(before))), pa.int64())
        before = before.take(rows)
        pairs: list[dict[str, Any]] = [{"before": text} for text in _texts(as_text(before))]
        if self.after is not None and column.destination:
            after = paths.values_at(self.after, column.destination)
            if len(rows) and rows[-1].as_py() < len(after):  # A list may have been nullified.
                for pair, text in zip(pairs, _texts(as_text(after.take(rows))), strict=True):
                    pair["after"] = text
        if column.source is None and isinstance(maker := column.directives[0], Calculation):
            for pair, parts in zip(pairs, _slices(maker, fixed_text(before)), strict=True):
                pair["parts"] = parts
        return pairs


def _texts(values: pa.StringArray) -> list[str | None]:
    return [_cut(text) if text else text for text in values.to_pylist()]


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"


def _slices(calculation: Calculation, values: pa.StringArray) -> list[list[str] | None]:
    """Each value as what stands before the slice, the slice, and the rest."""
    starts = calculation.start(values)
    starts = [starts] * len(values) if isinstance(starts, int) else starts.to_pylist()
    cuts = zip(values.to_pylist(), starts, calculation.cut(values).to_pylist(), strict=True)
    return [
        None if text is None else list(map(_cut, [text[:at], part, text[at + len(part) :]]))
        for text, at, part in cuts
    ]
