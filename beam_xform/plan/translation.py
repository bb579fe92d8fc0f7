"""What a job makes of one column's values, with no row around them, and the way back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, cast

import pyarrow as pa

from beam_xform.errors import JobError, RunError, invalid
from beam_xform.model import names, paths, types
from beam_xform.model.chunk import Chunk
from beam_xform.model.names import quote
from beam_xform.model.paths import Path, Steps
from beam_xform.plan.chain import Chain, Step
from beam_xform.plan.plan import Plan
from beam_xform.transforms.directive import Directive, Effect, Inputs
from beam_xform.transforms.in_documents import InDocuments
from beam_xform.transforms.literals import literal
from beam_xform.transforms.lookup import Lookup
from beam_xform.transforms.value_directive import Reversible, ValueDirective


@dataclass(frozen=True)
class Translation:
    source_type: pa.DataType
    directives: Sequence[ValueDirective]
    """Those that replace the column's values."""
    lookups: Mapping[str, Lookup]

    @classmethod
    def of(cls, plan: Plan, word: str) -> Self:
        """`word` is TABLE.COLUMN."""
        chain, column = _table(plan, word)
        origin, inside = _origin(chain, column)
        if origin not in chain.origins.values():
            raise _refusal(f"The job drops {quote(str(origin))}.")
        kind = types.plain(paths.field_at(chain.source, origin).type)
        if pa.types.is_nested(kind):
            raise _refusal(f"{quote(str(origin))} holds other fields. Name one by its path.")
        steps = [step for step in chain.steps_on(origin) if step.effect is Effect.REPLACES]
        directives = [each for step in steps if (each := _acting(step, inside))]
        return cls(pa.string() if inside or kind == pa.null() else kind, directives, plan.lookups)

    def forward(self, lines: Sequence[str]) -> pa.Array:
        values = _read(lines, self.source_type)
        for directive in self.directives:
            values = self._applied(directive, values)
        return values

    def check_is_reversible(self) -> None:
        for directive in self.directives:
            if not isinstance(directive, Reversible) or directive.condition:
                raise invalid(
                    "not-reversible",
                    f"{_named(directive)} cannot be reversed. Only scramble and encrypt can, on a "
                    'column or path of their own, and with no "when".',
                )

    def backward(self, lines: Sequence[str]) -> pa.Array:
        self.check_is_reversible()
        kinds = [self.source_type]
        for directive in self.directives:
            kinds.append(self._applied(directive, pa.nulls(0, kinds[-1])).type)
        values = _read(lines, kinds.pop())
        for directive in reversed(self.directives):
            result = cast(Reversible, directive).undo(values)
            for reason, rows in result.bad.items():
                if rows.true_count:
                    why = f"{_named(directive)} cannot reverse {reason}"
                    raise RunError(f"Line {rows.index(True).as_py() + 1}: {why}.")
            values = _retyped(result.values, kinds.pop())
        return values

    def _applied(self, directive: ValueDirective, values: pa.Array) -> pa.Array:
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


def _origin(chain: Chain, word: str) -> tuple[Path, Steps]:
    """The source field that has this name, in the source or else in the target, and the steps
    that lead on into its JSON documents."""
    split = paths.into_documents(word, chain.source) or paths.into_documents(word, chain.target)
    word, inside = split or (word, ())
    try:
        return paths.find(word, chain.source), inside
    except JobError:
        if origin := chain.origins[paths.find(word, chain.target)]:
            return origin, inside
    raise _refusal(f"{quote(word)} is calculated from another column. Use preview.")


def _acting(step: Step, inside: Steps) -> ValueDirective | None:
    """What the step does to the field's values, or to those at that path in its documents."""
    directive = step.directive
    others = {str(origin) for origin in step.source_inputs}
    if isinstance(directive, ValueDirective) and directive.condition:
        tests_itself = step.tested == step.origin and not inside
        others |= set() if tests_itself else {directive.condition.column}
    if inside and isinstance(directive, InDocuments):
        own, wanted = (
            Path(tuple(s and names.fold(s) for s in each)) for each in (directive.steps, inside)
        )
        if not (own.holds(wanted) or wanted.holds(own)):
            return None
        directive = directive.inner if own == wanted else directive
    if (inside and directive is step.directive) or not isinstance(directive, ValueDirective):
        raise _refusal(f"{_named(directive)} drops this path, or acts on more or less than it.")
    if others:
        raise _refusal(
            f"{_named(directive)} also reads {names.listing(sorted(others))}, so a value alone "
            "does not decide its result. Use preview."
        )
    return directive


def _named(directive: Directive) -> str:
    return f"{directive.keyword} (entry {directive.index + 1})"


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
