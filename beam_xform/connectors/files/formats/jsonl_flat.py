"""Reads flat JSON Lines with Arrow, which makes no Python objects and lets other threads run.

Arrow is lenient in places and its errors quote values. So it only takes blocks that are beyond
doubt, and leaves the others to the general parser.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from beam_xform.model import arrays, parsing

_BLOCK_BYTES = 1 << 18
"""Small enough for the CPU's cache. Arrow refuses a line that is longer."""
_LONG_FRACTION = r'\.\d{30}|[eE]-0*\d{1,4}"?\s*[,}]'
"""Arrow may read a number as 0 if it has far more digits after the point than its decimal."""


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
    if batch.num_rows != len(starts):
        return None
    lines = arrays.strings(pa.py_buffer(text), np.append(starts, len(text)))
    return None if any(_has_doubtful_zero(values, lines) for values in batch.columns) else batch


def _has_doubtful_zero(values: pa.Array, lines: pa.StringArray) -> bool:
    if not pa.types.is_decimal(values.type):
        return False
    with_zero = lines.filter(pc.equal(pc.sign(values), 0))
    return bool(pc.match_substring_regex(with_zero, _LONG_FRACTION).true_count)
