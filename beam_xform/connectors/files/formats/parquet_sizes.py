"""How many rows of a Parquet file can be read at once without taking too much memory.

Arrow reads by the number of rows. The footer has only encoded sizes, and those say neither where
in a row group the long values are, nor how far a dictionary will expand.
"""

from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_xform.connectors.files.formats import base

_AMPLE_ROWS = 1 << 17
_CHUNKS_IN_A_BATCH = 3
"""A chunk has fixed costs, so a batch may be this much larger to come nearer to ample rows."""
_CAUTIOUS_ROWS = 128
_MOST_CAUTION = 16
"""A row group of this many times MAX_CHUNK_BYTES is read in the smallest batches."""
_BYTES_PER_VALUE = 8


def spans(footer: pq.FileMetaData) -> Iterator[list[int]]:
    """The numbers of neighbouring row groups that make at least about one chunk."""
    groups: list[int] = []
    size = 0
    for number in range(footer.num_row_groups):
        if (group := footer.row_group(number)).num_rows:
            groups.append(number)
            size += group.total_byte_size + group.num_rows * group.num_columns * _BYTES_PER_VALUE
        if size >= base.CHUNK_BYTES:
            yield groups
            groups, size = [], 0
    if groups:
        yield groups


def rows_per_batch(
    file: BinaryIO, footer: pq.FileMetaData, number: int, columns: Collection[str]
) -> int:
    """For those columns of one row group."""
    group, schema = footer.row_group(number), pq.ParquetSchema(footer)
    leaves = [
        (leaf, group.column(at))
        for at, leaf in enumerate(map(schema.column, range(len(schema))))
        if any(path in columns for path in prefixes(leaf))
    ]
    indexed = [leaf.path for leaf, chunk in leaves if _has_dictionary(chunk)]
    longest = _longest_entries(file, footer, number, [path for path in indexed if path in columns])
    even = uneven = 0  # Bytes that are spread over all the rows, and bytes that a few may hold.
    is_understated = False
    for leaf, chunk in leaves:
        width = max(_BYTES_PER_VALUE, leaf.length, longest.get(leaf.path, 0))
        if leaf.max_repetition_level:
            uneven += chunk.num_values * width
        else:
            even += chunk.num_values * width
        if chunk.physical_type == "BYTE_ARRAY":
            uneven += chunk.total_uncompressed_size
            is_understated |= "DELTA_BYTE_ARRAY" in chunk.encodings
    is_understated |= any(path not in longest for path in indexed)
    most, fewest = (1 + (even + uneven) // (n * base.CHUNK_BYTES) for n in (1, _CHUNKS_IN_A_BATCH))
    batches = min(most, max(fewest, 1 + group.num_rows // _AMPLE_ROWS))
    rows: int = -(-group.num_rows // batches)
    if is_understated:
        return min(rows, _CAUTIOUS_ROWS)
    if uneven > base.MAX_CHUNK_BYTES:
        # Small batches are slow, so they shrink only as the most that one could hold grows.
        return min(rows, _CAUTIOUS_ROWS * max(1, _MOST_CAUTION * base.MAX_CHUNK_BYTES // uneven))
    return rows


def prefixes(leaf: pq.ColumnSchema) -> Iterator[str]:
    """The names that the leaf's top-level column may have, since a name can hold dots."""
    return accumulate(leaf.path.split("."), "{}.{}".format)


def _has_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    return chunk.physical_type == "BYTE_ARRAY" and any("DICTIONARY" in e for e in chunk.encodings)


def _longest_entries(
    file: BinaryIO, footer: pq.FileMetaData, number: int, columns: list[str]
) -> dict[str, int]:
    """A flat column's first row comes with its whole dictionary."""
    if not columns:
        return {}
    reader = pq.ParquetFile(
        file, metadata=footer, read_dictionary=columns, buffer_size=1 << 14, pre_buffer=False
    )
    first = next(reader.iter_batches(1, [number], columns, use_threads=False))
    return {
        name: pc.max(pc.binary_length(values.dictionary)).as_py() or 0
        for name, values in zip(first.schema.names, first.columns, strict=True)
        if pa.types.is_dictionary(values.type) and not pa.types.is_decimal(values.type.value_type)
    }
