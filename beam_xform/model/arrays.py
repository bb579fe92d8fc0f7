"""Small array operations that Arrow lacks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, AnyStr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beam_xform.model import types

_SAMPLE = 2048


def batch_of(columns: Mapping[str, pa.Array], rows: int) -> pa.RecordBatch:
    """A batch that knows its length even without a column."""
    if columns:
        return pa.record_batch(dict(columns))
    return pa.record_batch({"": pa.nulls(rows)}).select([])


def single_batch(table: pa.Table) -> pa.RecordBatch:
    batches = table.combine_chunks().to_batches()
    return batches[0] if batches else empty_batch(table.schema)


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)


def as_type(values: pa.Array, kind: pa.DataType) -> pa.Array:
    # Even a cast to the same type refuses a NULL record that has a required member.
    return values if values.type == kind else values.cast(kind)


def plain(values: pa.Array) -> pa.Array:
    return as_type(values, types.plain(values.type))


def filtered(batch: pa.RecordBatch, rows: pa.BooleanArray) -> pa.RecordBatch:
    try:
        return batch.filter(rows)
    except pa.ArrowNotImplementedError:  # Arrow cannot filter string_view or binary_view.
        columns = [as_type(plain(values).filter(rows), values.type) for values in batch.columns]
        return pa.record_batch(columns, schema=batch.schema)


def content(text: pa.StringArray) -> pa.Buffer:
    """The bytes of all the values, end to end and without a copy."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return pa.py_buffer(b"")
    start, end = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]]
    return data.slice(start, end - start)


def offsets(text: pa.StringArray) -> NDArray[np.intp]:
    """Where each value starts in `content`, and where the last one ends."""
    if not len(text):
        return np.zeros(1, np.intp)
    own = np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset)
    return np.asarray(own - own[0], np.intp)


def strings(
    data: pa.Buffer, offsets: NDArray[np.intp], valid: pa.Buffer | None = None
) -> pa.StringArray:
    """The opposite of `content` and `offsets`."""
    narrow = pa.py_buffer(offsets.astype(np.int32))
    return pa.StringArray.from_buffers(len(offsets) - 1, narrow, data, valid)


def excerpts(data: pa.Buffer, starts: NDArray[np.intp], ends: NDArray[np.intp]) -> pa.StringArray:
    """The text between each start and its end. They must be in order, and not overlap."""
    if not len(starts):
        return pa.array([], pa.string())
    with_gaps = strings(data, np.column_stack([starts, ends]).ravel())
    return with_gaps.take(np.arange(0, len(with_gaps), 2))


def occurring(text: pa.StringArray, characters: str) -> list[str]:
    """Those of the characters that some value holds. Far quicker than a search per value."""
    everything = content(text).to_pybytes()
    least = int(np.frombuffer(everything, np.uint8).min(initial=127))
    return [each for each in characters if ord(each) >= least and each.encode() in everything]


def translated(text: pa.StringArray, table: bytes) -> pa.StringArray:
    """With each byte replaced, as by `bytes.translate`, which would hold Python's lock."""
    valid = text.is_valid().buffers()[1] if text.null_count else None
    new, old = (pa.array(np.frombuffer(each, np.uint8)) for each in (table, content(text)))
    return strings(pc.take(new, old, boundscheck=False).buffers()[1], offsets(text), valid)


def is_ascii(text: pa.StringArray) -> bool:
    return bool(np.frombuffer(content(text), np.uint8).max(initial=0) < 128)


def characters(text: pa.StringArray, start: int, stop: int | None = None) -> pa.StringArray:
    """Each value's slice, by code points. Where those are bytes, there is no need to count."""
    if is_ascii(text):
        end = 2**31 if stop is None else stop
        return pc.binary_slice(text.view(pa.binary()), start, end).view(pa.string())
    return pc.utf8_slice_codeunits(text, start, stop)


def concat(*parts: pa.StringArray | str) -> pa.StringArray:
    """Row by row; NULL wherever a part is."""
    return pc.binary_join_element_wise(*fewest(parts, ""), "")


def fewest(parts: Iterable[pa.Array | AnyStr], empty: AnyStr) -> Iterator[pa.Array | AnyStr]:
    """With neighbouring constants joined, since each part costs time in every row."""
    for is_constant, run in groupby(parts, lambda part: isinstance(part, type(empty))):
        neighbours = list(run)
        yield from [empty.join(neighbours)] if is_constant else neighbours


def items(lists: pa.Array) -> pa.Array:
    """Those of all the lists, end to end."""
    # Where there are none, flatten cannot make an empty array of JSON or of UUIDs.
    return lists.flatten() if pc.sum(pc.list_value_length(lists)).as_py() else lists.values[:0]


def with_items(lists: pa.Array, new: pa.Array, item: pa.Field | None = None) -> pa.ListArray:
    """The lists, with new items in place of their own."""
    offsets = np.zeros(len(lists) + 1, np.int32)
    np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy(), out=offsets[1:])
    kind = pa.list_(item or new.type)
    return pa.ListArray.from_arrays(offsets, new, kind, mask=lists.is_null())


def entries(maps: pa.MapArray) -> pa.ListArray:
    """A map as a list of key and value records, which more kernels understand."""
    return pa.ListArray.from_buffers(
        pa.list_(maps.type.field(0)),
        len(maps),
        maps.buffers()[:2],
        offset=maps.offset,
        children=[maps.values],
    )


def spell_each(values: pa.Array, spell: Callable[[Any], str]) -> pa.StringArray:
    """Spell the values in Python, for want of a kernel. NULL stays NULL."""
    return pa.array([None if v is None else spell(v) for v in values.to_pylist()], pa.string())


def patch(
    text: pa.StringArray, rows: pa.BooleanArray, values: pa.Array, spell: Callable[[Any], str]
) -> pa.StringArray:
    """Spell the values of a few rows in Python, where the kernel has no right answer."""
    if not rows.true_count:
        return text
    rows = rows.fill_null(False)
    return pc.replace_with_mask(text, rows, spell_each(values.filter(rows), spell))


def spliced(values: pa.Array, chosen: pa.BooleanArray, new: pa.Array) -> pa.Array:
    """With `new`, in order, in place of the chosen values. Unlike Arrow's own, for any type."""
    picks = np.arange(len(values))
    picks[pc.indices_nonzero(chosen).to_numpy()] = np.arange(len(new)) + len(values)
    return pa.concat_arrays([values, new]).take(picks)


def repeats_much(values: pa.Array) -> bool:
    """Whether a sample suggests that work on the distinct values alone will pay."""
    if len(values) <= _SAMPLE:
        return True
    rows = np.linspace(0, len(values) - 1, _SAMPLE, dtype=np.int64)
    repeats = _SAMPLE - len(pc.unique(values.take(rows)))
    # Among d equally likely values, a sample of n has about n² / 2d repeats.
    return bool(repeats * len(values) > 2 * _SAMPLE**2)


def per_distinct(values: pa.Array, kernel: Callable[[pa.Array], pa.Array]) -> pa.Array:
    encoded = values.dictionary_encode()
    return kernel(encoded.dictionary).take(encoded.indices)


def is_infinite(moments: pa.Array) -> pa.BooleanArray:
    """Which dates or timestamps stand for infinity, in either direction."""
    if moments.type == pa.date32():
        return pc.equal(pc.abs(moments.cast(pa.int32())), types.INFINITE_DAYS)
    return pc.equal(pc.abs(moments.cast(pa.int64())), types.INFINITE_TICKS)
