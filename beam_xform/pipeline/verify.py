"""A verification as a graph."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import apache_beam as beam

from beam_xform.engine.verify import Verification
from beam_xform.engine.verify.checks import Checker
from beam_xform.engine.verify.leaks import Evidence
from beam_xform.model.chunk import added
from beam_xform.pipeline.directives import apply_branch, branches, load_lookups
from beam_xform.pipeline.pickling import Group, Sealed
from beam_xform.pipeline.reading import read_tables


def verification_graph(begin: beam.pvalue.PBegin, work: Verification) -> None:
    checker, paths = Sealed(work.checker), branches(work.plan)
    start = begin | "Start" >> beam.Impulse()
    # Grouped, so that every worker sees the same one even if this step is retried.
    salts = (
        start | "Draw salt" >> beam.Map(lambda _: os.urandom(16)) | "Fix salt" >> beam.Reshuffle()
    )
    salt = beam.pvalue.AsSingleton(salts)

    def each(method: Callable[..., Any]) -> beam.PTransform:
        return beam.Map(_call, checker, method, salt)

    def flat(method: Callable[..., Any]) -> beam.PTransform:
        return beam.FlatMap(_call, checker, method, salt)

    everything = {"rows": work.target.tables}
    found = (start | "Read target" >> Group(read_tables, work.target, everything))["rows"]
    sums = [found | "Sum target" >> each(Checker.sum_found)]
    digests = [found | "Digest target" >> flat(Checker.digest_flat)]

    chunks = start | "Read source" >> Group(read_tables, work.source, paths)
    lookups = load_lookups(begin, work.plan)
    for label, branch in paths.items():
        made = chunks[label] | label >> Group(apply_branch, branch, lookups)
        sums.append(made | f"{label}: sum" >> each(Checker.sum_expected))
        digests += [
            chunks[label] | f"{label}: protected" >> flat(Checker.digest_protected),
            made | f"{label}: nested" >> flat(Checker.digest_nested),
        ]
    evidence = (
        digests
        | "All digests" >> beam.Flatten()
        | "By bucket" >> beam.GroupByKey()
        | "Drop buckets" >> beam.Values()
        | "Join" >> beam.Map(_call, checker, Checker.join)
    )
    _ = (
        [*sums, evidence]
        | "All counts" >> beam.Flatten()
        | "Add up" >> beam.CombineGlobally(_added)
        | "Judge" >> beam.Map(_call, checker, Checker.judge, work.verdict_path)
    )


def _call(element: Any, checker: Sealed[Checker], method: Callable[..., Any], *more: Any) -> Any:
    return method(checker.content, element, *more)


def _added(counters: Iterable[Evidence]) -> Evidence:
    return added(counters)
