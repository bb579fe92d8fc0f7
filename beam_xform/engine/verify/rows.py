"""Whether two tables hold the same rows, in any order, from sums of their digests."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
import pyarrow as pa

from beam_xform.errors import Finding, error
from beam_xform.model import names
from beam_xform.model.text import as_json

Sums = Mapping[str | int, int]
"""The number of rows, the sum of their digests, and that sum for each column by its number."""
_MODULUS = 2**40
"""Leaves room to add up millions of sums within the 64 bits of Beam's integers."""


def sums(batch: pa.RecordBatch, key: bytes) -> Sums:
    seed = int.from_bytes(key[:8])
    cells = pl.DataFrame({str(at): as_json(column) for at, column in enumerate(batch.columns)})
    totals: Sums = {at: _sum(column.hash(seed)) for at, column in enumerate(cells)}
    return {"rows": batch.num_rows, "digest": _sum(cells.hash_rows(seed)), **totals}


def _sum(digests: pl.Series) -> int:
    return int(digests.to_numpy().sum(dtype=np.uint64)) % _MODULUS


def differences(schema: pa.Schema, expected: Sums, found: Sums) -> Iterator[Finding]:
    def differs(name: str | int) -> bool:
        return (expected.get(name, 0) - found.get(name, 0)) % _MODULUS != 0

    advice = "The source, the job or the target has changed since the run; run the job again."
    if differs("rows"):
        have, want = found.get("rows", 0), expected.get("rows", 0)
        code = "missing-rows" if have < want else "extra-rows"
        yield error(code, f"The target has {have:,} rows, and the job makes {want:,}. {advice}")
    elif differs("digest"):
        changed = [name for at, name in enumerate(schema.names) if differs(at)]
        where = f"in {names.listing(changed)}" if changed else "in which values share a row"
        yield error(
            "changed-rows", f"The target differs from what the job makes, {where}. {advice}"
        )
