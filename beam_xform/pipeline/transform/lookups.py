"""Lookups as side inputs, from rows, a file or a PCollection, and their limits on misses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter
from typing import Any, Self

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.trigger import DefaultTrigger
from apache_beam.transforms.userstate import CombiningValueStateSpec
from apache_beam.transforms.window import GlobalWindows

from beam_xform import monitor
from beam_xform.errors import invalid
from beam_xform.model import names
from beam_xform.model.chunk import Chunk
from beam_xform.model.text import as_text
from beam_xform.pipeline.directives import load_lookup
from beam_xform.pipeline.transform import element_types
from beam_xform.pipeline.transform.planning import RowPlanner
from beam_xform.pipeline.transform.rows import columns_of
from beam_xform.pipeline.transform.settings import UsedLookup
from beam_xform.plan import lookups
from beam_xform.transforms.directive import Directive
from beam_xform.transforms.lookup import MAX_ROWS, Lookup, check_size, text_table, too_many_misses


def side_input(rows: beam.PCollection, used: UsedLookup, planner: RowPlanner) -> Any:
    if used.pcollection is None:
        return load_lookup(rows.pipeline, used.name, used.settings)
    _check(rows, used.pcollection, used)
    empty = lookups.load(used.name, used.settings)
    versions = (
        used.pcollection
        | f"Read lookup {used.name}" >> beam.FlatMap(_timed_rows, used.name)
        | f"Gather lookup {used.name}" >> beam.GroupByKey()
        | f"Load lookup {used.name}" >> beam.Map(_version, empty, used.directives, planner)
    )
    return _AsLatest(versions, empty)


def _check(rows: beam.PCollection, lookup: beam.PCollection, used: UsedLookup) -> None:
    element_types.check_holds_rows(lookup.element_type)
    if schema := element_types.schema_of(lookup.element_type):
        one_row = text_table([{field.name: "" for field in schema.fields}])
        for directive in used.directives:
            list(directive.review_lookup(Lookup(used.name, one_row)))
    windows = lookup.windowing.windowfn
    if lookup.pipeline is not rows.pipeline:
        problem = "belongs to another pipeline. Read it in this one."
    elif windows.is_merging():
        problem = "is in windows that merge, which no side input can be. Give it other windows."
    elif windows != GlobalWindows() and rows.windowing.windowfn == GlobalWindows():
        problem = "is windowed and the rows are not, so no row would find it. Window both alike."
    elif not lookup.is_bounded and lookup.windowing.is_default():
        problem = "is unbounded, and would never be complete. Give it windows or a trigger."
    else:
        return
    raise invalid("bad-lookup", f"The lookup {names.quote(used.name)} {problem}")


def _timed_rows(
    element: Any, name: str, timestamp: Any = beam.DoFn.TimestampParam
) -> Iterator[tuple[str, Any]]:
    with monitor.step(f"read the lookup {name}"):
        if isinstance(element, pa.RecordBatch):
            texts = pa.record_batch(list(map(as_text, element.columns)), element.schema.names)
            rows = texts.to_pylist()
        else:
            rows = [dict(columns_of(element))]
    return ((name, (timestamp.micros, row)) for row in rows)


def _version(
    gathered: tuple[str, Iterable[tuple[int, Any]]],
    empty: Lookup,
    directives: list[Directive],
    planner: RowPlanner,
    pane: Any = beam.DoFn.PaneInfoParam,
) -> tuple[int, Lookup]:
    name, timed_rows = gathered
    with monitor.step(f"load the lookup {name}"):
        rows = list(islice(timed_rows, MAX_ROWS + 1))
        check_size(name, len(rows))
        # A PCollection has no order but that of time, so the last of a key's rows is its latest.
        table = text_table(row for _, row in sorted(rows, key=itemgetter(0)))
        lookup = Lookup(name, table, empty.ignore_case, empty.max_misses)
        planner.settle(
            replace(finding, index=directive.index)
            for directive in directives
            for finding in directive.review_lookup(lookup)
        )
    return pane.index, lookup


class _AsLatest(beam.pvalue.AsSideInput):
    """Like AsSingleton with a default, which however fails once a trigger has fired twice."""

    def __init__(self, versions: beam.PCollection, empty: Lookup) -> None:
        super().__init__(versions)
        self._empty = empty

    def _view_options(self) -> dict[str, Any]:
        return {**super()._view_options(), "empty": self._empty}

    @staticmethod
    def _from_runtime_iterable(
        versions: Iterable[tuple[int, Lookup]], options: Mapping[str, Any]
    ) -> Lookup:
        return max(versions, key=itemgetter(0), default=(0, options["empty"]))[1]


@dataclass(frozen=True)
class Limits:
    by_lookup: dict[str, tuple[int, list[int]]]
    """The limit, and the entries whose misses count towards it."""

    @classmethod
    def of(cls, lookups: Sequence[UsedLookup]) -> Self:
        return cls(
            {
                used.name: (used.settings.max_misses, [d.index for d in used.directives])
                for used in lookups
                if used.settings.max_misses is not None
            }
        )

    def check(self, name: str, misses: int) -> None:
        if misses > (limit := self.by_lookup[name][0]):
            raise too_many_misses(name, misses, limit)

    def misses(self, chunk: Chunk) -> Iterator[tuple[str, int]]:
        for name, (_, entries) in self.by_lookup.items():
            if misses := sum(chunk.tally.entries[index, "misses"] for index in entries):
                yield name, misses

    def checked(self, chunk: Chunk) -> Chunk:
        for name, misses in self.misses(chunk):
            self.check(name, misses)
        return chunk


def within_limits(chunks: beam.PCollection, limits: Limits) -> beam.PCollection:
    """Bounded chunks wait for the total, so that no row reaches a sink from a run that fails."""
    if not limits.by_lookup:
        return chunks
    misses = chunks | "Count misses" >> beam.FlatMap(limits.misses)
    if chunks.is_bounded or chunks.windowing.windowfn.is_merging():
        misses |= "Ignore windows" >> beam.WindowInto(GlobalWindows(), trigger=DefaultTrigger())
    if not chunks.is_bounded:
        misses | "Check misses so far" >> beam.ParDo(_RunningTotal(limits))
        return chunks | "Check misses" >> beam.Map(limits.checked)
    # Beam's streaming test runner fails on a CombinePerKey that leads to a side input.
    verdicts = (
        misses
        | "Gather misses" >> beam.GroupByKey()
        | "Check misses" >> beam.MapTuple(lambda name, counts: limits.check(name, sum(counts)))
    )
    return chunks | "Await the check" >> beam.Map(_after, beam.pvalue.AsList(verdicts))


def _after(chunk: Chunk, verdicts: Iterable[None]) -> Chunk:
    return chunk


class _RunningTotal(beam.DoFn):
    """Beam keeps the state for each lookup and window apart."""

    _TOTAL = beam.DoFn.StateParam(CombiningValueStateSpec("total", combine_fn=sum))

    def __init__(self, limits: Limits) -> None:
        super().__init__()
        self._limits = limits

    def process(self, found: tuple[str, int], total: Any = _TOTAL) -> None:
        name, misses = found
        total.add(misses)
        self._limits.check(name, total.read())
