"""A directive whose path goes on inside JSON documents, of which it need know nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import Finding, JobError, invalid, warning
from beam_xform.model import json_values, lineage, names, paths
from beam_xform.model.chunk import Chunk
from beam_xform.model.documents import MAX_DEPTH, Matches
from beam_xform.model.json_scan import Flags
from beam_xform.model.paths import Path, Steps
from beam_xform.transforms.directive import (
    Counts,
    Directive,
    Effect,
    Inputs,
    Protection,
    Takes,
    check_is_named,
)
from beam_xform.transforms.drop import Drop
from beam_xform.transforms.lookup import Lookup
from beam_xform.transforms.value_directive import Changed, ValueDirective


def entering(directive: Directive, schema: pa.Schema) -> Directive:
    """The directive as it acts on a table with that schema: on a field, or inside its documents."""
    if isinstance(directive, ValueDirective | Drop) and (
        split := paths.into_documents(directive.column, schema)
    ):
        return InDocuments(directive, *split)
    return directive


class _Around(Directive):
    """Stands in for another directive, under that one's name and with its arguments."""

    def __init__(self, inner: Directive) -> None:
        self.keyword, self.index, self.signature = inner.keyword, inner.index, inner.signature
        self.parameters, self.arguments = inner.parameters, inner.arguments
        self.pseudonymiser, self.inner = inner.pseudonymiser, inner

    @property
    def label(self) -> str:
        return self.inner.label


class MayEnter(_Around):
    """For a graph that is built before the types are known: each chunk's own schema decides."""

    def __init__(self, inner: Directive) -> None:
        super().__init__(inner)
        self._known: dict[tuple[type, str], Directive] = {}

    @classmethod
    def if_needed(cls, directive: Directive) -> Directive:
        return cls(directive) if len(names.starts(directive.column)) > 1 else directive

    def process(self, chunk: Chunk, lookup: Lookup | None = None) -> Iterator[Chunk]:
        directive = entering(self.inner, chunk.batch.schema)
        # The first for each column is kept, since checking a directive may load a model.
        known = self._known.setdefault((type(directive), directive.column), directive)
        yield from known.process(chunk, lookup)


class InDocuments(_Around, ValueDirective):
    """To the plan, this replaces the values of the documents' column, and protects it in part."""

    def __init__(self, inner: ValueDirective | Drop, column: str, steps: Steps) -> None:
        super().__init__(inner)
        self.steps = steps
        self._column = column
        self.condition = inner.condition if isinstance(inner, ValueDirective) else None
        self.counters = {**inner.counters, "withPath": None, "withoutPath": None}
        self.signature = replace(
            inner.signature,
            effect=Effect.REPLACES,
            takes=Takes("JSON and text", paths.may_hold_documents),
            protection=min(inner.signature.protection, Protection.PART),
            keeps_distinct=False,
            keeps_type=True,
            keeps_length=isinstance(inner, Drop),
            may_reject=True,
            looks_real=False,
        )

    @property
    def column(self) -> str:  # type: ignore[override]
        return self._column

    @property
    def files(self) -> list[str]:
        return self.inner.files

    @property
    def treatment(self) -> tuple[object, ...]:
        return (self.folded_steps, *self.inner.treatment)

    def check(self, schema: pa.Schema, path: Path) -> None:
        if isinstance(self.inner, Drop):
            check_is_named(path.on(self.steps), self.keyword)
        elif not self._types:
            for kind in filter(self.inner.signature.takes.accepts, json_values.TYPES):
                self._check_inner(kind)
            raise invalid("wrong-type", f"{self.keyword} takes no value that JSON can hold.")

    def check_source(self, schema: pa.Schema, origin: Path) -> None:
        self.inner.check_source(schema, origin)

    def review(self, peers: Sequence[Directive]) -> Iterator[Finding]:
        return self.inner.review(self._on_same_values(peers))

    def set_aside(self, values: list[pa.Array], peers: Sequence[Directive]) -> list[pa.Array]:
        return self.inner.set_aside(values, self._on_same_values(peers))

    def remarks(self, counts: Counts) -> Iterator[Finding]:
        yield from self.inner.remarks(counts)
        if (lacking := counts["withoutPath"]) and not counts["withPath"]:
            yield warning(
                "path-unmatched",
                f"{self.label}: no document has this path, so nothing was changed. Check its "
                f"spelling. Documents without it: {lacking:,}.",
            )

    def hidden(self, values: pa.Array) -> pa.Array | None:
        """For each row, what it hides of the values at the path: a list for each type of them."""
        matches, lists = Matches.of(values, self.steps), {}
        for group in json_values.grouped(matches.text, self._types):
            if (secrets := self.inner.hidden(group.values)) is not None:
                lists[str(group.values.type)] = matches.by_row(secrets, group.numbers)
        return pa.StructArray.from_arrays(lists.values(), list(lists)) if lists else None

    def changed_field(self, field: pa.Field, kind: pa.DataType) -> pa.Field:
        return lineage.emptied(field).with_type(kind)

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        matches = Matches.of(values, self.steps, with_keys=isinstance(self.inner, Drop))
        new = self._new_text(matches, inputs)

        def rows_of(chosen: Flags | slice) -> Flags:
            return np.bincount(matches.row_numbers[chosen], minlength=len(values)) > 0

        path = names.quote(self.inner.column)
        not_json = (
            f"a value that is not JSON, or is nested more than {MAX_DEPTH} deep. There is no "
            f"column {path}, so that is a path into JSON"
        )
        bad = {
            not_json: matches.rows.broken,
            f"a document of another shape than {path} needs": matches.rows.misshapen,
            **{reason: rows_of(np.asarray(flags)) for reason, flags in new.bad.items()},
        }
        is_bad, has_path = np.logical_or.reduce(list(bad.values())), rows_of(slice(None))
        counts = {
            "withPath": int((has_path & ~is_bad).sum()),
            "withoutPath": int((matches.rows.sound & ~has_path).sum()),
        }
        results = matches.replaced(new.values)
        if is_bad.any():
            # A bad row may go on as a delete, and must not take its document along.
            results = results.take(pa.array(np.arange(len(values)), mask=is_bad))
        reasons = {reason: pa.array(rows) for reason, rows in bad.items() if rows.any()}
        return Changed(results, {**new.counts, **counts}, reasons)

    def _new_text(self, matches: Matches, inputs: Inputs) -> Changed:
        """For each match. The directive runs once for each type of value among them."""
        size = len(matches.starts)
        if not isinstance(self.inner, ValueDirective):
            return Changed(pa.repeat("", size))
        text, counts = matches.text, Counter[str]()
        parts, picks = [pa.array(["null"])], np.zeros(size, np.intp)
        bad: dict[str, Flags] = defaultdict(lambda: np.zeros(size, bool))
        for group in json_values.grouped(text, self._types):
            rows = matches.row_numbers[group.numbers]
            beside = [column.take(rows) for column in inputs.source_values]
            result = self.inner.change(group.values, replace(inputs, source_values=beside))
            picks[group.numbers] = sum(map(len, parts)) + np.arange(len(rows))
            parts.append(group.spelt(result.values))
            counts.update(result.counts)
            for reason, flags in result.bad.items():
                bad[reason][group.numbers] = np.asarray(flags.fill_null(False))
        wrong_type = f"the type of value that a document has at {names.quote(self.inner.column)}"
        bad[wrong_type] = (picks == 0) & np.asarray(pc.not_equal(text, "null"))
        flagged = {reason: pa.array(flags) for reason, flags in bad.items()}
        is_one_group = len(parts[-1]) == size and picks.all()
        new = parts[-1] if is_one_group else pa.concat_arrays(parts).take(picks)
        return Changed(new, counts, flagged)

    @cached_property
    def _types(self) -> list[pa.DataType]:
        """Those that the directive takes with its arguments: `clamp x 0 9` takes no date."""
        if isinstance(self.inner, Drop):
            return list(json_values.TYPES)

        def is_taken(kind: pa.DataType) -> bool:
            try:
                self._check_inner(kind)
            except JobError as failure:
                if failure.findings[0].code != "wrong-type":
                    raise
                return False
            return True

        return list(filter(is_taken, filter(self.inner.signature.takes.accepts, json_values.TYPES)))

    def _check_inner(self, kind: pa.DataType) -> None:
        self.inner.check(pa.schema([(self.inner.column, kind)]), Path((self.inner.column,)))

    @property
    def folded_steps(self) -> Steps:
        return tuple(step and names.fold(step) for step in self.steps)

    def _on_same_values(self, peers: Sequence[Directive]) -> list[Directive]:
        return [
            peer.inner
            for peer in peers
            if isinstance(peer, InDocuments) and peer.folded_steps == self.folded_steps
        ]
