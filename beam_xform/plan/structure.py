"""Whether the rows will fit tables whose structure is given: the source's own, or the target's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from beam_xform.errors import Finding, error
from beam_xform.model import names, types
from beam_xform.model.catalogue import CatalogueTable, ForeignKey
from beam_xform.model.names import quote
from beam_xform.model.paths import Path
from beam_xform.plan import keys
from beam_xform.plan.chain import Step
from beam_xform.plan.entries import explained
from beam_xform.plan.table import TablePlan
from beam_xform.transforms.directive import Effect
from beam_xform.transforms.lookup import Lookup
from beam_xform.transforms.nullify import Nullify
from beam_xform.transforms.parameters import as_word


def review(
    tables: Sequence[TablePlan], lookups: Mapping[str, Lookup], is_full: bool
) -> Iterator[Finding]:
    """With `is_full`, each table goes into its own likeness, and the other tables stay empty."""
    fits = {
        table.destination.name: _Fit(table, table.destination, lookups, is_full)
        for table in tables
        if table.destination and table.source.names_are_certain
    }
    for fit in fits.values():
        for finding in [
            *fit.columns(),
            *fit.computed(),
            *fit.unique_keys(),
            *fit.foreign_keys(fits),
        ]:
            yield explained(finding, fit.table.entries).at(fit.table.name)


@dataclass(frozen=True)
class _Fit:
    table: TablePlan
    destination: CatalogueTable
    lookups: Mapping[str, Lookup]
    is_full: bool

    def columns(self) -> Iterator[Finding]:
        schema, given = self.destination.schema, self.table.chain.target
        for name in given.names:
            if name in self.destination.generated:
                problem = "is computed by the target, from the other columns"
                yield self._misfit(name, problem, "Protect those, and leave this one unnamed.")
            elif name not in schema.names:
                hint = names.suggestion(name, schema.names) or "Rename it, or drop it."
                advice = "Keep the source's columns and their names." if self.is_full else hint
                yield self._misfit(name, "is not a column of the table there", advice)
            elif flaw := self._problem(given.field(name), schema.field(name)):
                yield self._misfit(name, flaw, self._advice(name))
        for field in schema:
            if field.name not in given.names and field.name not in self.destination.generated:
                yield from self._absent(field)

    def computed(self) -> Iterator[Finding]:
        """A rule cannot act on a generated column, which is only as protected as its inputs."""
        generated = self.destination.generated
        for leaf, decision in self.table.decisions.items():
            inputs = [name for name in generated.get(leaf.column, ()) if name not in generated]
            if decision.overrules and inputs and all(map(self._is_in_clear, inputs)):
                problem = f"is computed from {names.listing(inputs)}, which would be in clear"
                advice = (
                    f"So {decision.overrules} cannot protect it. Protect what it is computed "
                    "from, or keep it by an earlier rule."
                )
                yield self._misfit(leaf.column, problem, advice, "generated-in-clear")

    def unique_keys(self) -> Iterator[Finding]:
        primary = self.destination.keys.primary
        for key in filter(None, [primary, *self.destination.keys.unique]):
            if key != primary and any(map(self._is_null, key)):
                continue
            origins = [self._origins[name] for name in key if name in self._origins]
            for name in filter(self._origins.__contains__, key):
                if keys.merging(self.table.chain, self._origins[name], origins):
                    problem = f"is in the unique key ({names.listing(key)}), and could repeat"
                    yield self._misfit(name, problem, self._advice(name), "key-not-distinct")

    def foreign_keys(self, fits: Mapping[str, "_Fit"]) -> Iterator[Finding]:
        foreign = [
            k for k in self.destination.keys.foreign if not any(map(self._is_null, k.columns))
        ]
        # A key to a partitioned table is listed for each of its partitions too.
        served = {key.columns for key in foreign if key.table in fits}
        for key in foreign:
            if parent := fits.get(key.table):
                yield from self._join(key, parent)
            elif self.is_full and key.columns not in served:
                problem = f"refers to {quote(key.table)}, which the job leaves empty"
                advice = 'Add that to "tables", or nullify this column.'
                yield self._misfit(key.columns[0], problem, advice, "broken-join")

    def _join(self, key: ForeignKey, parent: "_Fit") -> Iterator[Finding]:
        for name, referenced in zip(key.columns, key.referenced, strict=True):
            if self._treatment(name) != parent._treatment(referenced):
                other = quote(f"{parent.table.name}.{referenced}")
                problem = f"refers to {other}, which is treated differently"
                advice = 'Give both the same directives, as "followKeys": true does.'
                yield self._misfit(name, problem, advice, "broken-join")
        in_source = ForeignKey(
            tuple(self._origins.get(name, name) for name in key.columns),
            key.table,
            tuple(parent._origins.get(name, name) for name in key.referenced),
        )
        if keys.leaves_orphans(self.table.chain, in_source, parent.table.chain):
            problem = f"refers to {quote(parent.table.name)}, from which a filter removes rows"
            advice = 'Use "subset", which keeps related rows together.'
            yield self._misfit(key.columns[0], problem, advice, "orphaned-rows")

    def _absent(self, field: pa.Field) -> Iterator[Finding]:
        name, chain = field.name, self.table.chain
        if self.is_full and name in chain.source.names:
            if name not in chain.new_names:  # A new name has had its finding.
                yield self._misfit(name, "is dropped, but the table keeps it", self._advice(name))
        elif not field.nullable and name not in self.destination.defaulted:
            advice = (
                f"Select it. {self._advice(name)}" if self.is_full else "Rename a column to it."
            )
            yield self._misfit(name, "is NOT NULL with no default, and gets no values", advice)

    def _problem(self, given: pa.Field, wanted: pa.Field) -> str | None:
        name, steps = given.name, self._replacing(given.name)
        origin = self.table.source.schema.field(self._origins[name]) if steps else given
        is_required = not wanted.nullable or name in self.destination.keys.primary
        if is_required and (
            any(isinstance(step.directive, Nullify) for step in steps)
            or (given.nullable and not origin.nullable)
        ):
            return "is NOT NULL, and would get NULL"
        if not self._has_fitting_type(given, wanted):
            kind = "of a type with a format of its own"
            kind = kind if name in self.destination.formatted else types.type_name(wanted.type)
            return f"is {kind}, and would get {types.type_name(types.plain(given.type))} values"
        resizing = [step.directive for step in steps if not step.directive.signature.keeps_length]
        if resizing and (limit := self.destination.lengths.get(name)):
            length = resizing[-1].result_length(self.lookups.get(resizing[-1].lookup or ""))
            if length > limit:
                return f"holds {limit} characters, and would get {length}"
        return None

    def _has_fitting_type(self, given: pa.Field, wanted: pa.Field) -> bool:
        kind, steps = types.plain(given.type), self._replacing(given.name)
        if kind != pa.string():
            return kind == pa.null() or _holds(wanted.type, kind)
        if wanted.type == pa.string() and wanted.name not in self.destination.formatted:
            return True
        # The database has to parse this text, so it must be spelt by the source or by the job.
        if steps:
            return all(step.directive.signature.keeps_format for step in steps)
        return wanted.type == kind or self._origins.get(given.name) in self.table.source.formatted

    def _advice(self, name: str) -> str:
        """Directives that would fit that column."""
        destination, word = self.destination, as_word(self._origins.get(name, name))
        if not (self.is_full or self._replacing(name)):
            return 'Give it a "type" under "columns".'
        field = destination.schema.field(name)
        is_unique = any(name in key for key in (destination.keys.primary, *destination.keys.unique))
        is_text = field.type == pa.string() and name not in destination.formatted
        fitting = {
            f"scramble {word}": is_text
            or pa.types.is_integer(field.type)
            or field.type == types.UUID,
            f"fake {word} {'email' if is_unique else 'KIND'}": is_text,
            f"anonymize {word} length {destination.lengths.get(name)}": is_text
            and 16 <= destination.lengths.get(name, 0) < 64,
            f"shift {word} DAYS by SUBJECT": pa.types.is_date(field.type)
            or pa.types.is_timestamp(field.type),
            f"set {word} VALUE": not (is_unique or pa.types.is_nested(field.type)),
            f"nullify {word}": field.nullable and name not in destination.keys.primary,
        }
        choices = [quote(directive) for directive, fits in fitting.items() if fits]
        return f"Use {' or '.join(choices)}." if choices else "Keep it as it is."

    def _misfit(self, name: str, problem: str, advice: str, code: str = "does-not-fit") -> Finding:
        origin = self._origins.get(name, name)
        steps = [s for s in self.table.chain.steps_in(origin) if s.effect is not Effect.FILTERS]
        index = steps[-1].directive.index if steps else None
        message = f"In the target, {quote(name)} {problem}. {advice}"
        return error(code, message, origin).at(None, index=index)

    def _replacing(self, name: str) -> list[Step]:
        steps = (
            self.table.chain.changing(Path((self._origins[name],))) if name in self._origins else []
        )
        return [step for step in steps if step.effect is Effect.REPLACES]

    def _is_in_clear(self, name: str) -> bool:
        return name in self._origins and not any(
            step.effect is Effect.REPLACES
            for step in self.table.chain.steps_in(self._origins[name])
        )

    def _treatment(self, name: str) -> list[object]:
        return [step.directive.treatment for step in self._replacing(name)]

    def _is_null(self, name: str) -> bool:
        """Whether the column is NULL in every row, so that no key constrains it."""
        if name not in self.table.chain.target.names:
            return name not in self.destination.defaulted
        last = [step.directive for step in self._replacing(name)[-1:]]
        return any(isinstance(each, Nullify) and not each.condition for each in last)

    @cached_property
    def _origins(self) -> dict[str, str]:
        """The source's name for each column that reaches the target."""
        return {new: old for old, new in self.table.chain.new_names.items()}


def _holds(wanted: pa.DataType, given: pa.DataType) -> bool:
    """Whether a column takes such values without rounding. The database checks their range."""
    if types.is_list(wanted) and types.is_list(given):
        return _holds(wanted.value_type, types.plain(given.value_type))
    if pa.types.is_integer(given):
        return types.is_number(wanted)
    if pa.types.is_decimal(given) and pa.types.is_decimal(wanted):
        return bool(given.scale <= wanted.scale)
    if pa.types.is_floating(given) and pa.types.is_floating(wanted):
        return bool(given.bit_width <= wanted.bit_width)
    if pa.types.is_timestamp(given) and pa.types.is_timestamp(wanted):
        return bool(given.tz) == bool(wanted.tz)
    if wanted == types.JSON and pa.types.is_nested(given):
        return not types.is_list(given) or pa.types.is_nested(given.value_type)
    return bool(wanted == given or (wanted == pa.string() and not types.is_bytes(given)))
