"""Counts the target's rows that share their values of some columns, for the job's "risk"."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.engine.verify.buckets import Records
from beam_xform.engine.verify.leaks import Evidence
from beam_xform.engine.verify.verdict import Band, GroupSizes
from beam_xform.errors import Finding, error
from beam_xform.model import names
from beam_xform.model.text import as_json
from beam_xform.plan.risk import Grouping

_BAND_STARTS = (1, 2, 3, 5, 10, 20, 50, 100, 1000)


def keys(batch: pa.RecordBatch) -> pa.StringArray:
    """One text for each row, which two rows share only if all their cells are equal."""
    # A cell's JSON is never empty and has no line break, so NULL and the borders are unmistakable.
    cells = (as_json(values).fill_null("") for values in batch.columns)
    return pc.binary_join_element_wise(*cells, "\n")


def join(records: Records) -> Evidence:
    """How many groups of each size one bucket has. All of a group's records are in one bucket."""
    if not len(records):
        return Counter()
    frame = pl.DataFrame({name: records[name].copy() for name in ("field", "high", "low", "cells")})
    sizes = frame.group_by("field", "high", "low").agg(pl.col("cells").cast(pl.Int64).sum())
    counts = sizes.group_by("field", "cells").len().rows()
    return Counter({("groups", number, size): groups for number, size, groups in counts})


def sizes(number: int, grouping: Grouping, found: Evidence) -> GroupSizes:
    by_size = {key[2]: groups for key, groups in found.items() if key[:2] == ("groups", number)}
    # A band starts at k, so that each band is wholly too small or wholly large enough.
    starts = sorted({*_BAND_STARTS, grouping.k})
    groups, rows = Counter[int](), Counter[int]()
    for size, count in by_size.items():
        start = starts[bisect_right(starts, size) - 1]
        groups[start] += count
        rows[start] += count * size
    ends = [*(start - 1 for start in starts[1:]), None]
    return GroupSizes(
        grouping.table,
        grouping.columns,
        grouping.k,
        groups=groups.total(),
        smallest=min(by_size, default=None),
        groupsUnderK=sum(groups[start] for start in starts if start < grouping.k),
        rowsUnderK=sum(rows[start] for start in starts if start < grouping.k),
        histogram=[
            Band(at, end, groups[at], rows[at]) for at, end in zip(starts, ends, strict=True)
        ],
    )


def judge(counted: GroupSizes) -> Iterator[Finding]:
    if counted.groupsUnderK:
        yield error(
            "small-groups",
            f"Over {names.listing(counted.columns)}, the target has "
            f"{names.count(counted.rowsUnderK, 'row')} in "
            f"{names.count(counted.groupsUnderK, 'group')} of fewer than {counted.k:,}. "
            "Coarsen or drop one of these columns, or filter those rows out.",
        ).at(counted.table)
