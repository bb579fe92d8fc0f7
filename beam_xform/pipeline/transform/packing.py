"""The two ends of the chain: elements into chunks, and chunks back into elements."""

import json
import pickle
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import apache_beam as beam
import pyarrow as pa
from apache_beam.internal.cloudpickle import cloudpickle
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from beam_xform import monitor
from beam_xform.errors import invalid
from beam_xform.model import names
from beam_xform.model.chunk import Chunk
from beam_xform.pipeline import pickling  # noqa: F401 (it registers itself)
from beam_xform.pipeline.transform import shapes
from beam_xform.pipeline.transform.planning import RowPlanner
from beam_xform.pipeline.transform.rows import FieldEdit, columns_of
from beam_xform.plan import Chain

BATCH_ROWS = 4096
_PLANS_KEPT = 1024


@dataclass(repr=False)
class Originals:
    rows: list[Any]
    timestamps: list[Timestamp]

    def __reduce__(self) -> tuple[Any, ...]:
        # Plain pickle cannot find the classes of the user's main module on a worker.
        return _load_originals, (cloudpickle.dumps((self.rows, self.timestamps)),)


def _load_originals(pickled: bytes) -> Originals:
    return Originals(*pickle.loads(pickled))


@dataclass(frozen=True, repr=False, kw_only=True)
class RowsChunk(Chunk):
    """Python rows of one shape and window. Its batch holds only what the directives read."""

    originals: Originals
    edit: FieldEdit


class Pack(beam.DoFn):
    """Holds no row beyond the end of its bundle, so it adds no wait to a stream."""

    def __init__(self, label: str, planner: RowPlanner) -> None:
        super().__init__()
        self._label, self._planner = label, planner

    def setup(self) -> None:
        self._mentioned = shapes.mentioned_by(self._planner.directives)
        self._plan_for_shape = lru_cache(_PLANS_KEPT)(self._plan_rows)
        self._plan_for_schema = lru_cache(_PLANS_KEPT)(self._planner.chain)

    def start_bundle(self) -> None:
        self._waiting: list[tuple[Any, Timestamp, Any, Any]] = []

    def process(
        self,
        element: Any,
        timestamp: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
        pane: Any = beam.DoFn.PaneInfoParam,
    ) -> Iterator[Any]:
        if isinstance(element, pa.RecordBatch):
            with monitor.step(f"read a batch in {self._label}"):
                chunk = self._batch_chunk(element)
            _count("read", element.num_rows)
            yield chunk
        else:
            self._waiting.append((element, timestamp, window, pane))
            if len(self._waiting) >= BATCH_ROWS:
                yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[WindowedValue]:
        waiting, self._waiting = self._waiting, []
        groups: dict[tuple[Any, ...], Originals] = defaultdict(lambda: Originals([], []))
        with monitor.step(f"read the rows in {self._label}"):
            for row, timestamp, window, pane in waiting:
                group = groups[shapes.shape_of(columns_of(row), self._mentioned), window, pane]
                group.rows.append(row)
                group.timestamps.append(timestamp)
            # At its earliest row's time, a chunk that has to wait holds the watermark for all.
            chunks = [
                WindowedValue(self._rows_chunk(shape, group), min(group.timestamps), [window], pane)
                for (shape, window, pane), group in groups.items()
            ]
        _count("read", len(waiting))
        yield from chunks

    def _plan_rows(self, shape: shapes.Shape) -> tuple[Chain, FieldEdit]:
        chain = self._planner.chain(self._planner.filled_in(pa.schema(shapes.type_of(shape))))
        return chain, FieldEdit.of(chain)

    def _rows_chunk(self, shape: shapes.Shape, originals: Originals) -> Chunk:
        chain, edit = self._plan_for_shape(shape)
        batch = shapes.batch_of(originals.rows, chain.source, edit)
        numbers = pa.array(range(batch.num_rows))
        return chain.prepare(
            RowsChunk(self._label, (), batch, row_numbers=numbers, originals=originals, edit=edit)
        )

    def _batch_chunk(self, batch: pa.RecordBatch) -> Chunk:
        for name in filter(self._mentioned, batch.schema.names):
            if batch.schema.names.count(name) > 1:
                raise invalid("ambiguous-column", f"A batch has two columns {names.quote(name)}.")
        fields = [f if self._mentioned(f.name) else f.with_type(pa.null()) for f in batch.schema]
        chain = self._plan_for_schema(pa.schema([field.with_nullable(True) for field in fields]))
        return chain.prepare(Chunk(self._label, (), _without_stale_dtypes(batch, chain)))


def _without_stale_dtypes(batch: pa.RecordBatch, chain: Chain) -> pa.RecordBatch:
    """A batch from pandas notes each column's dtype, and to_pandas fails where one is wrong."""
    if not (notes := batch.schema.pandas_metadata):
        return batch
    retyped = {field.name for field in set(chain.target) - set(chain.source)}
    for column in notes["columns"]:
        if column.get("field_name") in retyped:
            column.update(pandas_type="object", numpy_type="object", metadata=None)
    return batch.replace_schema_metadata(batch.schema.metadata | {b"pandas": json.dumps(notes)})


class Unpack(beam.DoFn):
    """With `retyped`, the class of the rows no longer describes them, and they become beam.Row."""

    def __init__(self, retyped: bool) -> None:
        super().__init__()
        self._retyped = retyped

    def process(
        self,
        chunk: Chunk,
        window: Any = beam.DoFn.WindowParam,
        pane: Any = beam.DoFn.PaneInfoParam,
    ) -> Iterator[Any]:
        for reject in chunk.tally.rejects:
            raise invalid(
                "bad-row",
                f"{chunk.table}, column {names.quote(str(reject.column))}: {reject.reason}.",
            )
        _count("written", chunk.batch.num_rows)
        _count("filtered", chunk.tally.rows["filtered"])
        if not isinstance(chunk, RowsChunk):
            yield chunk.batch
            return
        with monitor.step(f"rebuild the rows in {chunk.table}"):
            kept = cast(pa.Array, chunk.row_numbers).to_pylist()
            rows = chunk.edit.rows([chunk.originals.rows[number] for number in kept], chunk.batch)
            if self._retyped:
                rows = [beam.Row(**columns_of(row)) for row in rows]
        for row, number in zip(rows, kept, strict=True):
            # A TimestampedValue would be windowed afresh, and fall out of a merged session.
            yield WindowedValue(row, chunk.originals.timestamps[number], (window,), pane)


def _count(what: str, rows: int) -> None:
    beam.metrics.Metrics.counter("beam_xform", f"rows.{what}").inc(rows)
