"""Directives as steps of a graph, with lookups as side inputs."""

import urllib.parse
from collections.abc import Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSideInput, AsSingleton

from beam_xform import monitor
from beam_xform.job import spec
from beam_xform.model.chunk import Chunk
from beam_xform.pipeline.pickling import Sealed
from beam_xform.plan import Chain, Plan, lookups
from beam_xform.plan.chain import applied
from beam_xform.transforms.directive import Directive
from beam_xform.transforms.lookup import Lookup

MOST_NAMED_TABLES = 20
"""Beyond this, all tables share one step, so that the graph stops growing."""
MOST_NAMED_DIRECTIVES = 100
"""Beyond this, a table's directives share one step, as Beam recurses once for each step."""

Branch = Mapping[str, Chain]
"""The tables that take one path through the graph, each with its directives."""
SideInputs = Mapping[str, AsSideInput]
"""A Lookup under each word that a directive has for one."""


def branches(plan: Plan) -> dict[str, Branch]:
    """By label: one for each table with directives, while those are few, and one for the rest."""
    chains = {table.name: table.chain for table in plan.tables}
    if sum(bool(chain.steps) for chain in chains.values()) > MOST_NAMED_TABLES:
        return {"All tables": chains}
    grouped: dict[str, dict[str, Chain]] = {}
    for name, chain in chains.items():
        own = f"Table {urllib.parse.quote(name, safe=' ')}"
        grouped.setdefault(own if chain.steps else "Tables without directives", {})[name] = chain
    return dict(grouped)


def apply_branch(chunks: beam.PCollection, branch: Branch, inputs: SideInputs) -> beam.PCollection:
    if not any(chain.steps for chain in branch.values()):
        return chunks
    if len(branch) > 1:
        shared = beam.Map(_apply_chain, Sealed(branch), list(inputs), *inputs.values())
        return chunks | "Directives" >> shared
    (chain,) = branch.values()
    if chain.reads_source_values:
        chunks |= "Set source values aside" >> beam.Map(_prepare, Sealed(chain))
    return apply_directives(chunks, chain.directives, inputs)


def apply_directives(
    chunks: beam.PCollection, directives: Sequence[Directive], inputs: SideInputs
) -> beam.PCollection:
    if len(directives) > MOST_NAMED_DIRECTIVES:
        shared = beam.Map(_apply_all, Sealed(directives), list(inputs), *inputs.values())
        return chunks | "Directives" >> shared
    for directive in directives:
        lookup = [inputs[directive.lookup]] if directive.lookup else []
        # A slash would open a level in the runner's graph.
        label = f"{directive.index + 1}. {directive.label}".replace("/", "_")
        chunks |= label >> beam.ParDo(directive, *lookup).with_output_types(Chunk)
    return chunks


def load_lookups(begin: beam.pvalue.PBegin, plan: Plan) -> dict[str, AsSideInput]:
    loaded = {
        name: load_lookup(begin, name, plan.job.lookups[name])
        for name in sorted({lookup.name for lookup in plan.lookups.values()})
    }
    return {word: loaded[lookup.name] for word, lookup in plan.lookups.items()}


def load_lookup(begin: beam.pvalue.PBegin, name: str, settings: spec.Lookup) -> AsSideInput:
    """Workers read a lookup's file themselves, so a large one does not swell the graph."""
    return AsSingleton(
        begin
        | f"Start lookup {name}" >> beam.Impulse()
        | f"Load lookup {name}" >> beam.Map(_load, name, settings)
    )


def _prepare(chunk: Chunk, chain: Sealed[Chain]) -> Chunk:
    return chain.content.prepare(chunk)


# Beam's type check fails on side inputs that are annotated `*loaded: Lookup` if there are none.
def _apply_chain(chunk: Chunk, branch: Sealed[Branch], words: list[str], *loaded: Any) -> Chunk:
    return branch.content[chunk.table].apply(chunk, dict(zip(words, loaded, strict=True)))


def _apply_all(
    chunk: Chunk, directives: Sealed[Sequence[Directive]], words: list[str], *loaded: Any
) -> Chunk:
    return applied(directives.content, chunk, dict(zip(words, loaded, strict=True)))


def _load(_: bytes, name: str, settings: spec.Lookup) -> Lookup:
    with monitor.step(f"load the lookup {name}"):
        return lookups.load(name, settings)
