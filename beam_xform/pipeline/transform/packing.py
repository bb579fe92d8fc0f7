"""The two ends of the chain: elements into chunks, and chunks back into elements."""

import json
import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.internal.cloudpickle import cloudpickle
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from beam_xform import monitor
from beam_xform.errors import JobError, invalid
from beam_xform.model import names
from beam_xform.model.chunk import Chunk, Reject
from beam_xform.pipeline import pickling  # noqa: F401 (it registers itself)
from beam_xform.pipeline.transform import shapes
from beam_xform.pipeline.transform.planning import RowPlanner
from beam_xform.pipeline.transform.rows import FieldEdit, columns_of, fields_of
from beam_xform.plan import Chain

BAD = "bad"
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


@dataclass(frozen=True, repr=False, kw_only=True)
class BatchChunk(Chunk):
    """A pyarrow.RecordBatch, with the columns that its bad rows are to keep."""

    kept: pa.RecordBatch


def bad_element(
    reason: str, directive: str | None, row: Any, keep: Sequence[str]
) -> dict[str, Any]:
    fields = fields_of(row) or {}
    return {"reason": reason, "directive": directive, **{name: fields.get(name) for name in keep}}


class Pack(beam.DoFn):
    """Holds no row beyond the end of its bundle, so it adds no wait to a stream."""

    def __init__(self, label: str, planner: RowPlanner, keep: Sequence[str] | None) -> None:
        """With `keep`, rows that the directives do not fit go to the output BAD."""
        super().__init__()
        self._label, self._planner, self._keep = label, planner, keep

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
            chunks = [
                output
                for (shape, window, pane), group in groups.items()
                for output in self._packed(shape, group, window, pane)
            ]
        _count("read", len(waiting))
        yield from chunks

    def _packed(
        self, shape: shapes.Shape, group: Originals, window: Any, pane: Any
    ) -> Iterator[Any]:
        try:
            chunk = self._rows_chunk(shape, group)
        except JobError as failure:
            if self._keep is None:
                raise
            yield from self._set_aside(failure, shape, group, window, pane)
        else:
            # At its earliest row's time, a chunk that has to wait holds the watermark for all.
            yield WindowedValue(chunk, min(group.timestamps), [window], pane)

    def _set_aside(
        self, failure: JobError, shape: shapes.Shape, group: Originals, window: Any, pane: Any
    ) -> Iterator[Any]:
        if len(group.rows) > 1:  # An item that one row's list lacks is no fault of the others.
            for row, timestamp in zip(group.rows, group.timestamps, strict=True):
                yield from self._packed(shape, Originals([row], [timestamp]), window, pane)
            return
        finding = failure.findings[0]
        label = None if finding.index is None else self._planner.directives[finding.index].label
        bad = bad_element(finding.message, label, group.rows[0], self._keep or ())
        _count("rejected", 1)
        yield beam.pvalue.TaggedOutput(BAD, WindowedValue(bad, group.timestamps[0], [window], pane))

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
        kept = batch.select([name for name in self._keep or () if name in batch.schema.names])
        numbers, rows = pa.array(np.arange(len(batch))), _without_stale_dtypes(batch, chain)
        return chain.prepare(BatchChunk(self._label, (), rows, row_numbers=numbers, kept=kept))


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

    def __init__(self, retyped: bool, keep: Sequence[str] | None) -> None:
        super().__init__()
        self._retyped, self._keep = retyped, keep

    def process(
        self,
        chunk: Chunk,
        window: Any = beam.DoFn.WindowParam,
        pane: Any = beam.DoFn.PaneInfoParam,
    ) -> Iterator[Any]:
        for reject in chunk.tally.rejects:
            yield beam.pvalue.TaggedOutput(BAD, self._bad(reject, chunk, window, pane))
            _count("rejected", 1)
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

    def _bad(self, reject: Reject, chunk: Chunk, window: Any, pane: Any) -> Any:
        if self._keep is None:
            raise invalid(
                "bad-row",
                f"{chunk.table}, column {names.quote(str(reject.column))}: {reject.reason}. "
                "with_exception_handling() sets such rows aside.",
            )
        at = reject.line - 1
        if isinstance(chunk, RowsChunk):
            bad = bad_element(reject.reason, reject.step, chunk.originals.rows[at], self._keep)
            return WindowedValue(bad, chunk.originals.timestamps[at], (window,), pane)
        kept = cast(BatchChunk, chunk).kept
        row = {name: kept[name][at].as_py() for name in kept.schema.names}
        return bad_element(reject.reason, reject.step, row, self._keep)


def _count(what: str, rows: int) -> None:
    beam.metrics.Metrics.counter("beam_xform", f"rows.{what}").inc(rows)
