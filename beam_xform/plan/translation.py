"""What a job makes of one column's values, with no row around them, and the way back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, cast

import pyarrow as pa

from beam_xform.errors import JobError, RunError, invalid
from beam_xform.model import names, paths, types
from beam_xform.model.chunk import Chunk
from beam_xform.model.names import quote
from beam_xform.model.paths import Path
from beam_xform.plan.chain import Chain, Step
from beam_xform.plan.plan import Plan
from beam_xform.transforms.directive import Effect, Inputs
from beam_xform.transforms.literals import literal
from beam_xform.transforms.lookup import Lookup
from beam_xform.transforms.value_directive import Reversible, ValueDirective


@dataclass(frozen=True)
class Translation:
    source_type: pa.DataType
    steps: Sequence[Step]
    """Those that replace the column's values."""
    lookups: Mapping[str, Lookup]

    @classmethod
    def of(cls, plan: Plan, word: str) -> Self:
        """`word` is TABLE.COLUMN."""
        chain, column = _table(plan, word)
        origin = _origin(chain, column)
        if origin not in chain.origins.values():
            raise _refusal(f"The job drops {quote(str(origin))}.")
        kind = types.plain(paths.field_at(chain.source, origin).type)
        if pa.types.is_nested(kind) or any(
            step.origin and step.origin != origin and origin.holds(step.origin)
            for step in chain.steps
        ):
            raise _refusal(f"{quote(str(origin))} holds other fields. Name one by its path.")
        steps = [step for step in chain.steps_on(origin) if step.effect is Effect.REPLACES]
        for step in steps:
            if others := step.depends_on - {origin.column} or _other_fields(step):
                raise _refusal(
                    f"{_named(step)} also reads {names.listing(sorted(others))}, so a value alone "
                    "does not decide its result. Use preview."
                )
        return cls(pa.string() if kind == pa.null() else kind, steps, plan.lookups)

    def forward(self, lines: Sequence[str]) -> pa.Array:
        values = _read(lines, self.source_type)
        for step in self.steps:
            values = self._applied(step, values)
        return values

    def check_is_reversible(self) -> None:
        for step in self.steps:
            if not isinstance(step.directive, Reversible) or step.directive.condition:
                raise invalid(
                    "not-reversible",
                    f"{_named(step)} cannot be reversed. Only scramble and encrypt can, "
                    'with no "when".',
                )

    def backward(self, lines: Sequence[str]) -> pa.Array:
        self.check_is_reversible()
        kinds = [self.source_type]
        for step in self.steps:
            kinds.append(self._applied(step, pa.nulls(0, kinds[-1])).type)
        values = _read(lines, kinds.pop())
        for step in reversed(self.steps):
            result = cast(Reversible, step.directive).undo(values)
            for reason, rows in result.bad.items():
                if rows.true_count:
                    why = f"{_named(step)} cannot reverse {reason}"
                    raise RunError(f"Line {rows.index(True).as_py() + 1}: {why}.")
            values = _retyped(result.values, kinds.pop())
        return values

    def _applied(self, step: Step, values: pa.Array) -> pa.Array:
        directive = cast(ValueDirective, step.directive)
        # A condition finds its column by name, and here that is the only column.
        name = (directive.condition or directive).column
        inputs = Inputs(self.lookups.get(directive.lookup or ""))
        chunk = directive.apply(
            Chunk("", (), pa.record_batch({name: values})), Path((name,)), inputs
        )
        if rejects := chunk.tally.rejects:
            raise RunError(f"Line {rejects[0].line}: {rejects[0].reason}.")
        return chunk.batch[name]


def _table(plan: Plan, word: str) -> tuple[Chain, str]:
    """The table's directives, and the rest of the word. Both names may have dots of their own."""
    chains = {table.name: table.chain for table in plan.tables}
    dots = [at for at, character in enumerate(word) if character == "."]
    if not dots:
        raise invalid("syntax", f"Write {quote(word)} as TABLE.COLUMN.")
    dot = next((at for at in reversed(dots) if names.matches(word[:at], chains)), dots[0])
    return chains[names.resolve(word[:dot], chains, "table")], word[dot + 1 :]


def _origin(chain: Chain, word: str) -> Path:
    """The source field that has this name, in the source or else in the target."""
    try:
        return paths.find(word, chain.source)
    except JobError:
        if origin := chain.origins[paths.find(word, chain.target)]:
            return origin
    raise _refusal(f"{quote(word)} is calculated from another column. Use preview.")


def _other_fields(step: Step) -> set[str]:
    """Those of the same column that it reads."""
    tested = [step.tested] if step.tested and step.tested != step.origin else []
    return set(map(str, [*step.source_inputs, *tested]))


def _named(step: Step) -> str:
    return f"{step.directive.keyword} (entry {step.directive.index + 1})"


def _refusal(message: str) -> JobError:
    return invalid("not-translatable", message)


def _read(lines: Sequence[str], kind: pa.DataType) -> pa.Array:
    """An empty line is NULL, unless the column is text."""
    if kind == pa.string():
        return pa.array(lines, kind)
    values = []
    for number, line in enumerate(lines, 1):
        try:
            values.append(pa.repeat(literal(line, kind, "It"), 1) if line else pa.nulls(1, kind))
        except JobError as failure:
            raise RunError(f"Line {number}: {failure}") from None
    return pa.concat_arrays([pa.nulls(0, kind), *values])


def _retyped(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """A token gives back bytes, which are a value's text unless the column held bytes."""
    if values.type == kind or types.is_bytes(kind):
        return values
    return _read([(raw or b"").decode(errors="replace") for raw in values.to_pylist()], kind)
