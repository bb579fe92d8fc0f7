"""Directives that replace values, and what they share: conditions, lists and bad rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import Finding, invalid, warning
from beam_xform.model import arrays, lineage, paths, types
from beam_xform.model.chunk import Chunk
from beam_xform.model.paths import Path
from beam_xform.transforms.directive import Counts, Directive, Inputs, Protection


class Condition(Protocol):
    """The test of a `filter`, which "when" borrows."""

    @property
    def column(self) -> str: ...
    @property
    def treatment(self) -> tuple[object, ...]: ...
    def check(self, schema: pa.Schema, path: Path) -> None: ...
    def passes(self, values: pa.Array) -> pa.BooleanArray: ...


class Changed(NamedTuple):
    values: pa.Array
    counts: Counts = {}
    bad: Mapping[str, pa.BooleanArray] = {}
    """By a reason that quotes no value: those that make their row a bad one."""


class ValueDirective(Directive):
    """A directive that replaces each value of a field: a function from array to array."""

    condition: Condition | None = None

    def limit_to(self, condition: Condition) -> None:
        """From now on it leaves alone the rows that do not meet the condition."""
        protection = min(self.signature.protection, Protection.PART)
        self.signature = replace(
            self.signature, protection=protection, keeps_distinct=False, looks_real=False
        )
        self.counters = {**self.counters, "matched": None}
        self.condition = condition

    @property
    def inputs(self) -> list[str]:
        return [*super().inputs, *([self.condition.column] if self.condition else [])]

    @property
    def treatment(self) -> tuple[object, ...]:
        return (*super().treatment, self.condition and self.condition.treatment)

    def remarks(self, counts: Counts) -> Iterator[Finding]:
        yield from super().remarks(counts)
        if self.condition and not counts["matched"]:
            yield warning("filter-unmatched", f'{self.label}: no row meets its "when".')

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        """Each array of `inputs.source_values` has one value for each of `values`."""
        raise NotImplementedError

    def changed_field(self, field: pa.Field, kind: pa.DataType) -> pa.Field:
        return lineage.retyped(field, kind)

    def apply(self, chunk: Chunk, path: Path, inputs: Inputs) -> Chunk:
        batch = chunk.batch
        # Inside a list, a row has any number of values.
        rows = paths.rows_at(batch, path) if paths.ITEMS in path.steps else None

        def for_each_value(column: pa.Array) -> pa.Array:
            return column if rows is None else column.take(rows)

        inputs = replace(inputs, source_values=list(map(for_each_value, inputs.source_values)))
        values = paths.values_at(batch, path)
        if self.condition:
            tested = paths.values_at(batch, paths.find(self.condition.column, batch.schema))
            meets = self.condition.passes(tested)
            chunk = chunk.counting(self.index, {"matched": meets.true_count})
            result = self._change_some(values, inputs, for_each_value(meets))
        else:
            result = self.change(values, inputs)

        def put(field: pa.Field, _: pa.Array) -> tuple[pa.Field, pa.Array]:
            return self.changed_field(field, result.values.type), result.values

        chunk = chunk.with_batch(paths.edit(batch, path, put)).counting(self.index, result.counts)
        return self._without_bad_rows(chunk, result.bad, rows)

    def _change_some(self, values: pa.Array, inputs: Inputs, chosen: pa.BooleanArray) -> Changed:
        some = replace(inputs, source_values=[each.filter(chosen) for each in inputs.source_values])
        result = self.change(values.filter(chosen), some)
        if values.type != pa.null() and types.type_name(result.values.type) != types.type_name(
            values.type
        ):
            kind = types.type_name(values.type)
            raise invalid(
                "wrong-type",
                f'"when" is for directives that keep the column\'s type, and {self.keyword} does '
                f"not keep {kind}.",
            )
        others = values.cast(result.values.type)
        bad = {
            reason: arrays.spliced(pa.repeat(False, len(values)), chosen, flags)
            for reason, flags in result.bad.items()
        }
        return Changed(arrays.spliced(others, chosen, result.values), result.counts, bad)

    def _without_bad_rows(
        self, chunk: Chunk, bad: Mapping[str, pa.BooleanArray], rows: pa.Array | None
    ) -> Chunk:
        by_reason, is_known = {}, np.zeros(chunk.batch.num_rows, bool)
        for reason, flags in bad.items():
            if flags.true_count:
                is_bad = np.zeros_like(is_known)
                is_bad[pc.indices_nonzero(flags) if rows is None else rows.filter(flags)] = True
                by_reason[f"{self.keyword} cannot take {reason}"] = pa.array(is_bad & ~is_known)
                is_known |= is_bad
        if not by_reason:
            return chunk
        return chunk.rejecting(self.index, by_reason, self.column, self.label)


class Reversible(ValueDirective):
    """A directive whose results the holder of the key can turn back."""

    def undo(self, results: pa.Array) -> Changed:
        """If it does not keep the type, the values come back as the bytes that it read."""
        raise NotImplementedError
