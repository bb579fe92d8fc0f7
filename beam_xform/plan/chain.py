"""A table's directives, bound in order to its columns.

Each directive's effect on the schema is found by running it on no rows, so what validation says
and what a run does cannot differ.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import pyarrow as pa

from beam_xform import monitor
from beam_xform.errors import Finding, JobError, error, invalid
from beam_xform.model import arrays, lineage, names, paths
from beam_xform.model.chunk import Chunk
from beam_xform.model.findings import Note
from beam_xform.model.names import quote
from beam_xform.model.paths import Path
from beam_xform.plan.entries import Entry
from beam_xform.transforms.directive import Directive, Effect, Inputs, Protection, check_is_single
from beam_xform.transforms.in_documents import InDocuments, entering
from beam_xform.transforms.lookup import Lookup
from beam_xform.transforms.parameters import words_of
from beam_xform.transforms.value_directive import Condition, ValueDirective

AnyChunk = TypeVar("AnyChunk", bound=Chunk)
Dependencies = Mapping[str, frozenset[str]]
"""For each column, the source columns that its values are made from."""


@dataclass(frozen=True)
class Step:
    """A directive, and the source fields that its words stand for."""

    directive: Directive
    origin: Path | None
    """The source field that it acts on; None for a calculated column."""
    source_inputs: Sequence[Path]
    tested: Path | None
    """The source field that its condition tests, unless that is a calculated column."""
    depends_on: frozenset[str]
    """All the source columns that its result depends on."""
    columns: Dependencies
    """If it removes rows: the table's columns at the point where it runs."""

    @property
    def removes_rows(self) -> bool:
        return self.effect is Effect.FILTERS or self.directive.signature.may_reject

    @property
    def effect(self) -> Effect:
        return self.directive.signature.effect

    @property
    def protection(self) -> Protection:
        return self.directive.signature.protection


@dataclass(frozen=True)
class Chain:
    source: pa.Schema
    steps: Sequence[Step]
    target: pa.Schema
    origins: Mapping[Path, Path | None]
    """For each field of the target, the source field that it comes from."""
    depends_on: Dependencies

    @classmethod
    def bound(
        cls,
        source: pa.Schema,
        entries: Sequence[Entry],
        note: Note,
        unselected: Sequence[str] = (),
        misspelt: Sequence[str] = (),
        lengths: Mapping[str, int] | None = None,
    ) -> Self:
        """`misspelt` are names that have had their finding already."""
        trial = _Trial(source, unselected, misspelt, lengths or {})
        for entry in entries:
            for finding in trial.attempt(entry):
                note(finding)
        origins = {path: lineage.origin(field) for path, field in paths.walk(trial.schema)}
        chain = cls(source, trial.steps, lineage.untagged(trial.schema), origins, trial.depends_on)
        for step in chain.steps:
            directive = step.directive
            if not trial.may_have_failed(directive.column):
                for finding in directive.review(chain.peers(step)):
                    note(finding.at(None, str(step.origin or directive.column), directive.index))
        return chain

    @property
    def directives(self) -> list[Directive]:
        return [step.directive for step in self.steps]

    @property
    def filters(self) -> list[Step]:
        return [step for step in self.steps if step.effect is Effect.FILTERS]

    @property
    def may_reject(self) -> bool:
        return any(directive.signature.may_reject for directive in self.directives)

    @property
    def copied(self) -> pa.Schema:
        """The source columns whose values all reach the target as they are."""
        edits = (step for step in self.steps if step.effect in (Effect.REPLACES, Effect.DROPS))
        edited = {step.origin.column for step in edits if step.origin}
        return pa.schema([] if self.filters else [f for f in self.source if f.name not in edited])

    @property
    def reads_source_values(self) -> bool:
        return any(step.source_inputs for step in self.steps)

    @cached_property
    def new_names(self) -> dict[str, str]:
        """The target's name for each source column that reaches it."""
        origins = {name: self.origins[Path((name,))] for name in self.target.names}
        return {origin.column: name for name, origin in origins.items() if origin}

    def steps_in(self, column: str) -> Sequence[Step]:
        """Those that act on that source column, or on a field inside it."""
        return self._steps_by_column.get(column, ())

    def steps_on(self, origin: Path | None) -> list[Step]:
        """Those that act on that source field, or on a record around it."""
        if not origin:
            return []
        return [s for s in self.steps_in(origin.column) if s.origin and s.origin.holds(origin)]

    def changing(self, origin: Path) -> list[Step]:
        """Those of `steps_on` that replace its values or drop it."""
        return [s for s in self.steps_on(origin) if s.effect in (Effect.REPLACES, Effect.DROPS)]

    def peers(self, step: Step) -> list[Directive]:
        return [other.directive for other in self.steps_on(step.origin) if other is not step]

    def prepare(self, chunk: AnyChunk) -> AnyChunk:
        """Sets aside what directives need of the values as the source delivered them."""
        with monitor.step(f"read the source values of {chunk.table}"):
            needed = {
                step.directive.index: _set_aside(step, chunk.batch, self.peers(step))
                for step in self.steps
                if step.source_inputs
            }
        return replace(chunk, source_values=needed) if needed else chunk

    def apply(self, chunk: Chunk, lookups: Mapping[str, Lookup]) -> Chunk:
        """All the directives in turn. Each reports its own failures and metrics."""
        return applied(self.directives, self.prepare(chunk), lookups)

    def finish(self, chunk: Chunk) -> Chunk:
        """With exactly the target's schema."""
        return chunk.with_batch(pa.record_batch(chunk.batch.columns, schema=self.target))

    @cached_property
    def _steps_by_column(self) -> dict[str, list[Step]]:
        steps = defaultdict(list)
        for step in self.steps:
            if step.origin:
                steps[step.origin.column].append(step)
        return dict(steps)


def applied(directives: Sequence[Directive], chunk: Chunk, lookups: Mapping[str, Lookup]) -> Chunk:
    for directive in directives:
        (chunk,) = directive.process(chunk, lookups.get(directive.lookup or ""))
    return chunk


def _has(schema: pa.Schema, word: str) -> bool:
    return any(names.leads_into(word, name) for name in schema.names)


def _set_aside(step: Step, rows: pa.RecordBatch, peers: Sequence[Directive]) -> list[pa.Array]:
    values = [paths.values_at(rows, origin) for origin in step.source_inputs]
    return step.directive.set_aside(values, peers)


class _Trial:
    """Applies entries to a batch of no rows, whose fields remember where they came from."""

    def __init__(
        self,
        source: pa.Schema,
        unselected: Sequence[str],
        misspelt: Sequence[str],
        lengths: Mapping[str, int],
    ) -> None:
        self.source, self.unselected, self.lengths = source, unselected, lengths
        self.steps: list[Step] = []
        self.depends_on = {name: frozenset([name]) for name in source.names}
        self._no_rows = arrays.empty_batch(source)
        self._chunk = Chunk("", (), arrays.empty_batch(lineage.tagged(source)))
        self._doubtful = list(misspelt)
        """Names that a bad entry may have meant to create."""
        self._failed: list[str] = []
        """Names that a bad entry may have meant to act on."""

    @property
    def schema(self) -> pa.Schema:
        return self._chunk.batch.schema

    def attempt(self, entry: Entry) -> Iterator[Finding]:
        if not (directive := entry.directive):
            self._doubtful += words_of(entry.text)[1:]
            self._failed += words_of(entry.text)[1:]
            return
        try:
            step = self._applied(entering(directive, self.schema))
        except JobError as failure:
            is_consequence = failure.findings[0].code == "unknown-column" and any(
                names.leads_into(word, name) for word in directive.inputs for name in self._doubtful
            )
            self._doubtful += filter(None, [directive.creates])
            self._failed.append(directive.column)
            if not is_consequence:
                yield failure.findings[0].at(None, directive.column, directive.index)
            return
        self.steps.append(step)
        given = entry.column_name
        if given and (problem := self._disagreement(given, step.directive, step.origin)):
            yield error("wrong-column-name", problem).at(None, given, directive.index)

    def may_have_failed(self, word: str) -> bool:
        return names.closest(word, self._failed) is not None

    def _applied(self, directive: Directive) -> Step:
        path, effect = self._find(directive.column), directive.signature.effect
        source_inputs = [self._source_input(directive, word) for word in directive.source_inputs]
        origin_now = lineage.origin(paths.field_at(self.schema, path))
        if origin_now and not origin_now.parent.steps:
            directive.declared_length = self.lengths.get(origin_now.column)
        directive.check(self.schema, path)
        for origin in source_inputs:
            directive.check_source(self.source, origin)
        depends_on = frozenset(origin.column for origin in source_inputs)
        if effect is not Effect.APPENDS:
            depends_on |= self.depends_on[path.column]
        tested = None
        if isinstance(directive, ValueDirective) and directive.condition:
            tested_now = self._tested(directive.condition)
            tested = lineage.origin(paths.field_at(self.schema, tested_now))
            depends_on |= self.depends_on[tested_now.column]
        step = Step(directive, origin_now, source_inputs, tested, depends_on, {})
        if step.removes_rows:
            step = replace(step, columns=dict(self.depends_on))

        inputs = Inputs(source_values=_set_aside(step, self._no_rows, []))
        self._chunk = directive.apply(self._chunk, path, inputs)
        self._track(step, path)
        return step

    def _track(self, step: Step, path: Path) -> None:
        """Keeps `depends_on` in line with the columns that the step leaves."""
        if step.effect is Effect.REPLACES:
            self.depends_on[path.column] = step.depends_on
        elif step.effect is Effect.APPENDS or not path.parent.steps:
            if step.effect in (Effect.RENAMES, Effect.DROPS):
                del self.depends_on[path.column]
            if step.directive.creates:
                self.depends_on[step.directive.creates] = step.depends_on

    def _tested(self, condition: Condition) -> Path:
        path = self._find(condition.column)
        condition.check(self.schema, path)
        origin = lineage.origin(paths.field_at(self.schema, path))
        for step in self.steps:
            if (
                origin
                and step.origin
                and step.origin.holds(origin)
                and step.protection is Protection.WHOLE
            ):
                # No row would meet the condition, and all would go out unchanged.
                raise invalid(
                    "hidden-condition",
                    f'"when" tests {quote(condition.column)}, whose values entry '
                    f"{step.directive.index + 1} has already replaced. Put this before it.",
                )
        return path

    def _source_input(self, directive: Directive, word: str) -> Path:
        if (
            directive.signature.effect is Effect.REPLACES
            and not _has(self.schema, word)
            and _has(self.source, word)
        ):
            # Its values are still at hand, though an earlier entry has renamed or dropped it.
            check_is_single(path := paths.find(word, self.source), directive.keyword)
            return path
        path = self._find(word)
        check_is_single(path, directive.keyword)
        if not (origin := lineage.origin(paths.field_at(self.schema, path))):
            raise invalid(
                "not-in-source",
                f"{directive.keyword} reads values as the source gives them, and "
                f"{quote(str(path))} is itself calculated. Use its source column instead.",
            )
        return origin

    def _find(self, word: str) -> Path:
        try:
            return paths.find(word, self.schema)
        except JobError as failure:
            raise self._explained(word) or failure from None

    def _explained(self, word: str) -> JobError | None:
        """Why a word that once meant a column no longer does."""
        for step in reversed(self.steps):
            earlier = step.directive
            if earlier.signature.effect in (Effect.RENAMES, Effect.DROPS) and names.leads_into(
                word, earlier.column
            ):
                was = f"Entry {earlier.index + 1} has"
                if earlier.creates:
                    now = f"renamed {quote(earlier.column)} to {quote(earlier.creates)}"
                    return invalid("renamed-column", f"{was} {now}. Use the new name.")
                return invalid(
                    "dropped-column", f"{was} dropped {quote(earlier.column)}. Put this before it."
                )
        if any(names.leads_into(word, name) for name in self.unselected):
            return invalid("not-selected", f'{quote(word)} is not selected. Add it to "columns".')
        return None

    def _disagreement(self, given: str, directive: Directive, origin: Path | None) -> str | None:
        fair = [str(origin), origin.column] if origin else [directive.column]
        if directive.signature.effect is Effect.APPENDS:
            fair.append(str(directive.creates))
        if origin and isinstance(directive, InDocuments):
            fair.append(str(origin.on(directive.steps)))
        others = [name for name in self.source.names if name not in fair]
        if names.matches(given, fair) and given not in others:
            return None
        return (
            f'"columnName" is {quote(given)}, but the directive acts on {quote(fair[0])}. '
            "Correct whichever is wrong."
        )
