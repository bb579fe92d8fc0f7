"""Parquet's INT96 timestamps, which have more range and more digits than any Arrow unit.

Arrow says nothing when nanoseconds wrap a far date, or when microseconds drop digits. So these
columns are read in both units, and one reading is checked by the other.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_xform.connectors.files.formats.parquet_sizes import prefixes
from beam_xform.model import arrays

_LAST_MICROSECOND_IN_NANOSECONDS = 2**63 // 1000
# Past the year 287,000 Spark's day and time turn negative, and Arrow reads them as unsigned.
_SPARK_WRAP = (2**32 * 86_400 * 10**6 + 2**64 // 1000) % 2**64
_SPARK_WRAP_NANOSECONDS = 2**64 % 1000


def columns(file: pq.ParquetFile) -> list[str]:
    # Not `file.schema`, whose reference cycle keeps the whole footer in memory for each piece.
    schema = pq.ParquetSchema(file.metadata)
    leaves = [schema.column(at) for at in range(len(schema))]
    paths = {path for leaf in leaves if leaf.physical_type == "INT96" for path in prefixes(leaf)}
    return [name for name in file.schema_arrow.names if name in paths] if paths else []


def exact(micros: pa.Array, nanos: pa.Array, wanted: pa.DataType | None = None) -> pa.Array | None:
    """The reading that loses nothing, and is of the wanted type if that is possible."""
    pairs = list(zip(_timestamps(micros), _timestamps(nanos), strict=True))
    is_near = all(not _is_far(coarse).true_count for coarse, _ in pairs)
    if is_near and wanted == nanos.type:
        return nanos
    if not any(pc.not_equal(_extra_nanoseconds(*pair), 0).true_count for pair in pairs):
        return micros
    if is_near:
        return nanos
    if pa.types.is_timestamp(micros.type):
        ((coarse, fine),) = pairs
        extra = _extra_nanoseconds(coarse, fine)
        wrapped = pc.and_(_is_far(coarse), pc.equal(extra, _SPARK_WRAP_NANOSECONDS))
        if wrapped.true_count == pc.not_equal(extra, 0).true_count:
            return pc.if_else(wrapped, pc.subtract(coarse, _SPARK_WRAP), coarse).cast(micros.type)
    return None


def _timestamps(values: pa.Array) -> Iterator[pa.Int64Array]:
    if pa.types.is_timestamp(values.type):
        yield values.cast(pa.int64())
    elif pa.types.is_struct(values.type):
        for member in values.flatten():
            yield from _timestamps(member)
    elif pa.types.is_nested(values.type):
        lists = arrays.entries(values) if pa.types.is_map(values.type) else values
        yield from _timestamps(arrays.items(lists))


def _is_far(micros: pa.Int64Array) -> pa.BooleanArray:
    return pc.greater_equal(pc.abs(micros), _LAST_MICROSECOND_IN_NANOSECONDS)


def _extra_nanoseconds(micros: pa.Int64Array, nanos: pa.Int64Array) -> pa.Int64Array:
    # Both readings wrap alike, so this holds for far dates too.
    return pc.subtract(nanos, pc.multiply(micros, 1000))
