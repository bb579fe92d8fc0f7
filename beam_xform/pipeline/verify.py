"""A verification as a graph."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput

from beam_xform.engine.verify import Verification
from beam_xform.engine.verify.buckets import Parcel
from beam_xform.engine.verify.checks import Checker, Outputs
from beam_xform.model.chunk import Chunk, added
from beam_xform.pipeline.directives import load_lookups
from beam_xform.pipeline.pickling import Group, Sealed
from beam_xform.pipeline.reading import read_tables


def verification_graph(begin: beam.pvalue.PBegin, work: Verification) -> None:
    checker = Sealed(work.checker)
    start = begin | "Start" >> beam.Impulse()
    # The shuffle stores the salt, so every worker sees the same one even if this step is retried.
    salts = (
        start | "Draw salt" >> beam.Map(lambda _: os.urandom(16)) | "Fix salt" >> beam.Reshuffle()
    )
    salt, lookups = beam.pvalue.AsSingleton(salts), load_lookups(begin, work.plan)

    source = start | "Read source" >> Group(read_tables, work.source, {"rows": work.source.tables})
    target = start | "Read target" >> Group(read_tables, work.target, {"rows": work.target.tables})
    examine_source = beam.FlatMap(_examine_source, checker, salt, list(lookups), *lookups.values())
    examine_target = beam.FlatMap(_examine_target, checker, salt)
    sides = [
        source["rows"] | "Examine source" >> examine_source.with_outputs("parcels", main="counts"),
        target["rows"] | "Examine target" >> examine_target.with_outputs("parcels", main="counts"),
    ]
    joined = (
        [start | "Open buckets" >> beam.FlatMap(_open, checker), *(side.parcels for side in sides)]
        | "All digests" >> beam.Flatten().with_output_types(Parcel)
        | "By bucket" >> beam.GroupByKey()
        | "Join" >> beam.Map(_join, checker)
    )
    _ = (
        [joined, *(side.counts for side in sides)]
        | "All counts" >> beam.Flatten()
        | "Add up" >> beam.CombineGlobally(_AddUp())
        | "Judge" >> beam.Map(_judge, checker, work.verdict_path)
    )


def _examine_source(
    chunk: Chunk, checker: Sealed[Checker], salt: bytes, words: list[str], *loaded: Any
) -> Iterator[Any]:
    lookups = dict(zip(words, loaded, strict=True))
    return _routed(checker.content.examine_source(chunk, salt, lookups))


def _examine_target(chunk: Chunk, checker: Sealed[Checker], salt: bytes) -> Iterator[Any]:
    return _routed(checker.content.examine_target(chunk, salt))


def _routed(outputs: Outputs) -> Iterator[Any]:
    return (
        each if isinstance(each, Counter) else TaggedOutput("parcels", each) for each in outputs
    )


def _open(_: bytes, checker: Sealed[Checker]) -> Iterator[Any]:
    return checker.content.buckets.opened()


def _join(bucket: Any, checker: Sealed[Checker]) -> Any:
    return checker.content.join(bucket)


def _judge(total: Any, checker: Sealed[Checker], verdict_path: str) -> None:
    checker.content.judge(total, verdict_path)


class _AddUp(beam.CombineFn):
    """Adds in place. With a plain function, Beam would copy the growing total again and again."""

    def create_accumulator(self) -> Any:
        return Counter()

    def add_input(self, total: Any, counts: Any) -> Any:
        total.update(counts)
        return total

    def merge_accumulators(self, totals: Iterable[Any]) -> Any:
        return added(totals)

    def extract_output(self, total: Any) -> Any:
        return total
