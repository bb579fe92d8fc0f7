"""A table's first rows, before and after. Apart from the editor, nothing else shows values."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa

from beam_xform.connectors.base import read_first_rows
from beam_xform.errors import guard
from beam_xform.model.chunk import Chunk, check_rejects
from beam_xform.plan.plan import Plan
from beam_xform.plan.table import TablePlan


@dataclass(frozen=True)
class Preview:
    table: TablePlan
    before: pa.RecordBatch
    after: pa.RecordBatch
    kept: list[int]
    """The row of `before` that each row of `after` was made from."""


def preview(plan: Plan, table: TablePlan, rows: int) -> Preview:
    return transformed(plan, table, first_rows(table, rows, plan.job.max_rejects))


def first_rows(table: TablePlan, rows: int, max_rejects: int) -> pa.RecordBatch:
    """Of the selected columns, as the source gives them."""
    with guard(f"read the first rows of {table.name}"):
        return read_first_rows(table.source, table.chain.source, rows, max_rejects)


def transformed(plan: Plan, table: TablePlan, before: pa.RecordBatch) -> Preview:
    with guard(f"preview {table.name}"):
        chunk = Chunk(table.name, (), before, row_numbers=pa.array(np.arange(len(before))))
        after = table.chain.finish(table.chain.apply(chunk, plan.lookups))
        check_rejects(after.tally.rejects, plan.job.max_rejects)
        return Preview(table, before, after.batch, cast(pa.Array, after.row_numbers).to_pylist())
