"""Whether two tables hold the same rows, in any order, from sums of their digests."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from beam_xform.errors import Finding, error
from beam_xform.model import arrays, names
from beam_xform.model.text import as_json

Sums = Mapping[str | int, int]
"""The number of rows, the sum of their digests, and that sum for each column by its number."""
_MODULUS = 2**40
"""Sums are kept this small so that millions of them add up within Beam's 64-bit integers."""


def sums(batch: pa.RecordBatch, key: bytes) -> Sums:
    if not batch.num_columns:
        return {"rows": batch.num_rows}
    seed = int.from_bytes(key[:8])
    cells = pa.table({str(at): _comparable(values) for at, values in enumerate(batch.columns)})
    digests = pl.DataFrame(cells).select(pl.all().hash(seed))
    totals: Sums = {at: _sum(column) for at, column in enumerate(digests)}
    return {"rows": batch.num_rows, "digest": _sum(digests.hash_rows(seed)), **totals}


def _comparable(values: pa.Array) -> pa.Array:
    """JSON spells every type exactly, but some are quicker to hash as they are."""
    values = arrays.plain(values)
    kind = values.type
    if pa.types.is_decimal(kind) or pa.types.is_temporal(kind):
        return values.view(pa.binary(kind.byte_width))
    return values if pa.types.is_string(kind) or pa.types.is_integer(kind) else as_json(values)


def _sum(digests: pl.Series) -> int:
    return int(digests.to_numpy().sum(dtype=np.uint64)) % _MODULUS


def differences(columns: Sequence[str], expected: Sums, found: Sums) -> Iterator[Finding]:
    def differs(name: str | int) -> bool:
        return (expected.get(name, 0) - found.get(name, 0)) % _MODULUS != 0

    advice = "The source, the job or the target has changed since the run; run the job again."
    if differs("rows"):
        have, want = found.get("rows", 0), expected.get("rows", 0)
        code = "missing-rows" if have < want else "extra-rows"
        yield error(code, f"The target has {have:,} rows, and the job makes {want:,}. {advice}")
    elif differs("digest"):
        changed = [name for at, name in enumerate(columns) if differs(at)]
        where = f"in {names.listing(changed)}" if changed else "in which values share a row"
        yield error(
            "changed-rows", f"The target differs from what the job makes, {where}. {advice}"
        )
