"""What a run of changes comes to for each key, so that a target can apply it as a set."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beam_xform.connectors.base import OutputTable
from beam_xform.connectors.changes.stops import missing_value, shared_key
from beam_xform.model.change import Changes, Op, as_flags

Indices = NDArray[np.int64]


@dataclass(frozen=True, repr=False)
class Net:
    """To apply it: empty the table if `truncates`; check `new_keys`; fill the `missing` cells of
    `rows`; remove `removed`; then insert or replace `rows`. No key is twice in those last two."""

    truncates: int | None
    """The sequence number of the last truncate."""
    rows: pa.RecordBatch
    sequence: pa.Int64Array
    """Of the last change to each of `rows`."""
    missing: Mapping[str, pa.BooleanArray]
    """By column, where it has any: the cells of `rows` that only the target can supply. They are
    NULL here. If the target lacks the row, raise `missing_value`."""
    origins: pa.RecordBatch
    """For each of `rows`, the key of the target's row that has those cells, before any of this is
    applied. It differs from the row's own if an update changed the key."""
    removed: pa.RecordBatch
    """Key columns only. The target may not have them."""
    removed_sequence: pa.Int64Array
    new_keys: pa.RecordBatch
    """Key columns only, and no rows unless the table `checks_new_keys`. If the target already has
    one of these keys, raise `shared_key`."""


def net(table: OutputTable, changes: Changes) -> Net:
    truncates = None
    if len(found := np.flatnonzero(changes.are(Op.TRUNCATE))):
        truncates = changes.numbers[found[-1]].as_py()
        changes = changes.only(pa.array(np.arange(len(changes.batch)) > found[-1]))
    keys = changes.batch.select(table.keys.primary)
    earlier, is_last = _neighbours(key_numbers(keys))
    is_gone = changes.are(Op.BEFORE, Op.DELETE)
    staying, leaving = np.flatnonzero(is_last & ~is_gone), np.flatnonzero(is_last & is_gone)

    # For each update: the row that has its old key, and the version of its row that it follows.
    own, is_update = np.arange(len(keys)), changes.are(Op.UPDATE)
    old_key = own - (is_update & np.roll(changes.are(Op.BEFORE), 1))
    follows = np.where(is_update & (earlier[old_key] >= 0), earlier[old_key], own)

    has_new_key = (changes.are(Op.INSERT) | (old_key != own)) & table.checks_new_keys
    if (has_new_key & (earlier >= 0) & ~is_gone[earlier]).any():
        raise shared_key(table)

    columns, missing = [], {}
    for name, values in zip(changes.batch.schema.names, changes.batch.columns, strict=True):
        giving = staying
        if name in changes.missing:
            is_missing = as_flags(changes.missing[name])
            giving = _ends(np.where(is_missing, follows, own))[staying]
            is_open = is_missing[giving]
            if is_gone[giving].any() or (truncates is not None and is_open.any()):
                raise missing_value(table.name)
            if is_open.any():
                missing[name] = pa.array(is_open)
        columns.append(values.take(giving))
    return Net(
        truncates,
        pa.record_batch(columns, schema=changes.batch.schema),
        changes.numbers.take(staying),
        missing,
        keys.take(old_key[_ends(follows)[staying]] if missing else staying),
        keys.take(leaving),
        changes.numbers.take(leaving),
        keys.filter(pa.array(has_new_key & (earlier < 0))),
    )


def key_numbers(keys: pa.RecordBatch) -> Indices:
    """Equal for rows whose keys are equal."""
    numbers = np.zeros(len(keys), np.int64)
    for values in keys.columns:
        plain = values.storage if isinstance(values, pa.ExtensionArray) else values
        codes = pc.dictionary_encode(plain, null_encoding="encode").indices.to_numpy()
        numbers = np.unique(numbers * len(keys) + codes, return_inverse=True)[1]
    return numbers


def _neighbours(keys: Indices) -> tuple[Indices, NDArray[np.bool_]]:
    """For each row: the one before it with its key, or -1; and whether none comes after it."""
    order = np.argsort(keys, kind="stable")
    repeats = keys[order[1:]] == keys[order[:-1]]
    earlier, is_last = np.full(len(keys), -1), np.ones(len(keys), bool)
    earlier[order[1:][repeats]] = order[:-1][repeats]
    is_last[order[:-1][repeats]] = False
    return earlier, is_last


def _ends(links: Indices) -> Indices:
    """Where following the links leads: to a row that links to itself."""
    while not np.array_equal(further := links[links], links):
        links = further
    return links
