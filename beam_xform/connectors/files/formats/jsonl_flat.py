"""Reads flat JSON Lines with Arrow, which makes no Python objects and lets other threads run.

Arrow is lenient in places and its errors quote values. So it only takes blocks that are beyond
doubt, and leaves the others to the general parser.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from beam_xform.model import arrays, parsing

_BLOCK_BYTES = 1 << 18
"""Small enough for the CPU's cache. Arrow refuses a line that is longer."""
_TINY, _ZEROS = re.compile(rb"-(?<=[eE]-)\d\d+\s*[,}]"), b"0" * 30
"""Signs of a number so far below a decimal's scale that Arrow may read it as 0."""


def is_read_exactly(kind: pa.DataType) -> bool:
    """Not so a double, which Arrow would round without a word."""
    if pa.types.is_decimal(kind):
        # Arrow counts a number's digits before it scales the number, which may then wrap around.
        return bool(kind.precision + kind.scale <= parsing.DECIMAL_DIGITS)
    return kind in (pa.string(), pa.bool_(), pa.int32(), pa.int64())


def read(text: bytes, keys: pa.Schema) -> pa.RecordBatch | None:
    """A row for each line. None unless every line is one object of those keys and types."""
    codes = np.frombuffer(text, np.uint8)
    starts = np.append(0, np.flatnonzero(codes[:-1] == ord("\n")) + 1)
    if not text or (codes[starts] != ord("{")).any():  # Arrow would take `null` for a row.
        return None
    try:
        table = json.read_json(
            pa.BufferReader(text),
            json.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES),
            json.ParseOptions(explicit_schema=keys, unexpected_field_behavior="error"),
        )
        batch = arrays.single_batch(table)
        batch.validate(full=True)  # Only this checks UTF-8, and the digits of a decimal.
    except pa.ArrowException:
        return None
    if any(map(_has_decimal_zero, batch.columns)) and (_TINY.search(text) or _ZEROS in text):
        return None
    return batch if batch.num_rows == len(starts) else None


def _has_decimal_zero(values: pa.Array) -> bool:
    return bool(pa.types.is_decimal(values.type) and pc.equal(pc.sign(values), 0).true_count)
