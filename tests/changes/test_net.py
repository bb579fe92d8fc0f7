"""Applying what changes net out to is the same as applying them one by one."""

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from beam_xform.connectors.base import OutputTable
from beam_xform.connectors.changes.net import net
from beam_xform.model.catalogue import Keys
from beam_xform.model.change import Changes, Op

SCHEMA = pa.schema({"a": pa.int8(), "b": pa.string(), "x": pa.int64(), "y": pa.int64()})
TABLE = OutputTable("t", SCHEMA, "parquet", Keys(("a", "b")))
KEYS = st.tuples(st.integers(0, 2), st.sampled_from("pq"))
STEPS = st.tuples(st.integers(0, 19), KEYS, KEYS, st.sets(st.sampled_from("xy")))


def played(table, steps):
    """Changes the table as a source would, and gives the rows of its log."""
    for number, (dice, key, other, unchanged) in enumerate(steps):
        cells = {"x": number, "y": -number}
        if dice == 0:
            table.clear()
            yield Op.TRUNCATE, (None, None), {}
        elif key not in table:
            table[key] = cells
            yield Op.INSERT, key, cells
        elif dice < 5:
            del table[key]
            yield Op.DELETE, key, {}
        else:
            new_key = key if other in table else other
            cells = {name: cell for name, cell in cells.items() if name not in unchanged}
            table[new_key] = table.pop(key) | cells
            yield from [(Op.BEFORE, key, {})] if new_key != key else []
            yield Op.UPDATE, new_key, cells


def keys_of(batch):
    return [(row["a"], row["b"]) for row in batch.to_pylist()]


@given(st.sets(KEYS), st.lists(STEPS, min_size=1, max_size=30))
def test_netting_gives_the_table_that_the_source_has(present, steps):
    old = {key: {"x": 100 + n, "y": 200 + n} for n, key in enumerate(sorted(present))}
    log = list(played(expected := dict(old), steps))
    changes = Changes(
        "t",
        (),
        pa.RecordBatch.from_pylist([{"a": a, "b": b, **cells} for _, (a, b), cells in log], SCHEMA),
        operations=pa.array([op for op, _, _ in log], pa.int8()),
        sequence=pa.array(range(len(log))),
        missing={
            c: pa.array([op == Op.UPDATE and c not in cells for op, _, cells in log]) for c in "xy"
        },
    )

    result = net(TABLE, changes)

    removed, written = keys_of(result.removed), keys_of(result.rows)
    assert len({*removed, *written}) == len(removed) + len(written)
    table = {k: row for k, row in old.items() if result.truncates is None and k not in removed}
    for at, (key, origin) in enumerate(zip(written, keys_of(result.origins), strict=True)):
        kept = [name for name, flags in result.missing.items() if flags[at].as_py()]
        table[key] = {c: old[origin][c] if c in kept else result.rows[c][at].as_py() for c in "xy"}
    assert table == expected
