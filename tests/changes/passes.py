"""The calls that the pipelines of "changes" mode make of a target, without a source."""

import pickle
from dataclasses import replace
from itertools import count

import pyarrow as pa

from beam_xform.connectors import open_target
from beam_xform.connectors.base import OutputTable, StagedTable, Write
from beam_xform.job import spec
from beam_xform.model.catalogue import Keys
from beam_xform.model.change import Changes, Op
from beam_xform.model.chunk import Chunk

SAME = object()
"""A cell that an update leaves unchanged."""
SCHEMA = pa.schema({"id": pa.int64(), "v": pa.string()})
TABLE = OutputTable("t", SCHEMA, "parquet", Keys(("id",)), takes_changes=True)


class Passes:
    """A change is an operation's name and then its cells, of which the last may be left out."""

    def __init__(self, tables=(TABLE,), **settings):
        tables = [replace(table, takes_changes=True) for table in tables]
        target = open_target(spec.Target(**settings)).for_tables(table.name for table in tables)
        self.target, self.tables = pickle.loads(pickle.dumps(target)), tables
        self._runs = (f"run{id(self)}x{number}" for number in count())

    def snapshot(self, *rows):
        """Each table gets the same rows."""
        run, staged_tables = next(self._runs), []
        self.target.begin(Write(run), self.tables)
        for table in self.tables:
            chunk = Chunk(table.name, (), _batch(table, rows))
            staged_tables.append(
                StagedTable(
                    table, [self.target.stage(Write(run), table, chunk)] if rows else [], []
                )
            )
        return self.target.commit(Write(run), staged_tables, self._report(run, 0, len(rows)))

    def staged(self, *chunks, rejects=()):
        """Stages the same changes for each table, and gives the call that applies them."""
        run, last = next(self._runs), self.target.report()
        write = Write(run, self.target.mode_for_changes, follows=last["runId"])
        self.target.begin(write, self.tables)
        staged_tables = []
        for table in self.tables:
            numbers = count(last["changes"]["position"] + 1)
            places = [
                self.target.stage(write, table, _changes(table, chunk, numbers)) for chunk in chunks
            ]
            staged_tables.append(StagedTable(table, places, rejects))
        position = last["changes"]["position"] + sum(map(len, chunks))
        return lambda: self.target.commit(write, staged_tables, self._report(run, position))

    def apply(self, *chunks, **options):
        return self.staged(*chunks, **options)()

    @property
    def position(self):
        return self.target.report()["changes"]["position"]

    def _report(self, run, position, written=0):
        return {
            "formatVersion": 1,
            "runId": run,
            "finishedAt": "2024-01-31T00:00:00+00:00",
            "tables": {table.name: {"written": written} for table in self.tables},
            "changes": {"position": position, "snapshotRunId": f"run{id(self)}x0"},
        }


def _batch(table, rows):
    known = ([None if cell is SAME else cell for cell in row] for row in rows)
    records = [dict(zip(table.schema.names, row, strict=False)) for row in known]
    return pa.RecordBatch.from_pylist(records, table.schema)


def _changes(table, chunk, numbers):
    rows = [cells for _, *cells in chunk]
    flags = {
        name: pa.array([at < len(row) and row[at] is SAME for row in rows])
        for at, name in enumerate(table.schema.names)
    }
    return Changes(
        table.name,
        (),
        _batch(table, rows),
        operations=pa.array([Op[word] for word, *_ in chunk], pa.int8()),
        sequence=pa.array([next(numbers) for _ in chunk]),
        missing={name: each for name, each in flags.items() if each.true_count},
    )
