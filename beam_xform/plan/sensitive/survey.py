"""Samples tables, and tells which of their personal columns a plan lets out in clear."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from beam_xform import transforms
from beam_xform.errors import Finding, JobError, RunError, error, guard, warning
from beam_xform.model import arrays, paths, types
from beam_xform.model.documents import Matches
from beam_xform.model.names import quote
from beam_xform.model.paths import Path, Steps
from beam_xform.plan.chain import Chain
from beam_xform.plan.plan import Plan
from beam_xform.plan.preview import first_rows
from beam_xform.plan.sensitive import kinds, recognition
from beam_xform.plan.sensitive.joins import Judged, with_joins
from beam_xform.plan.sensitive.recognition import Suspect
from beam_xform.plan.table import TablePlan
from beam_xform.transforms.directive import Directive, Effect
from beam_xform.transforms.in_documents import InDocuments
from beam_xform.transforms.map import Map
from beam_xform.transforms.parameters import as_word

SAMPLE_ROWS = 100


@dataclass(frozen=True, repr=False)
class Sample:
    rows: pa.RecordBatch
    unread: Finding | None
    """Why there are no rows, if the table has some."""
    judged: Judged


@dataclass(frozen=True)
class Exposure:
    origin: Path
    holds: str
    reason: str
    remedies: Sequence[str]
    """Directives that would protect it, best first."""
    allowance: str
    """The word for `allowUnmasked`."""

    def finding(self, table: str) -> Finding:
        remedy = f"Add {quote(self.remedies[0])}" if self.remedies else "Leave it out"
        return warning(
            "sensitive-in-clear",
            f"{quote(str(self.origin))} goes out in clear, and seems to hold {self.holds}, "
            f'{self.reason}. {remedy}, or list {quote(self.allowance)} under "allowUnmasked".',
        ).at(table, str(self.origin))


class Survey:
    """Remembers a sample of each table that it has seen."""

    def __init__(self, max_rejects: int) -> None:
        self._max_rejects = max_rejects
        self._samples: dict[str, Sample] = {}

    def sample(self, table: TablePlan) -> Sample:
        """Its rows may have more columns than are selected by now."""
        known = self._samples.get(table.name)
        if not known or not set(table.chain.source) <= set(known.rows.schema):
            self._samples[table.name] = self._taken(table)
            self.__dict__.pop("_suspects", None)
        return self._samples[table.name]

    def forget(self, table: str) -> None:
        self._samples.pop(table, None)

    def exposures(self, table: TablePlan, planned: TablePlan) -> Iterator[Exposure]:
        """`table` is `planned.opened()`. Sample the other tables first, so
        that the remedies keep joins with them intact."""
        if not table.source.names_are_certain:
            return
        self.sample(table)
        chain = table.chain
        destinations = {origin: path for path, origin in chain.origins.items()}
        for suspect in self._suspects_left(table):
            origin = suspect.leaf.path
            is_allowed = table.allows_in_clear(origin)
            is_hidden = any(_hides(step.directive) for step in chain.steps_on(origin))
            if origin not in destinations or is_allowed or is_hidden:
                continue
            fitting = list(remedies(suspect, chain.target, destinations[origin]))
            is_unparsed = planned.source.schema.field(origin.column).type == types.JSON
            allowance = f"{table.name}.{origin.column if is_unparsed else origin}"
            yield Exposure(origin, suspect.kind.plural, suspect.reason, fitting, allowance)

    def not_json(self, table: TablePlan) -> Iterator[Finding]:
        """A path into a column of plain text, as `name.first`, is a slip of the pen."""
        rows = self.sample(table).rows
        for origin, directive in _in_documents(table.chain):
            found = Matches.of(paths.values_at(rows, origin), directive.steps[:1]).rows
            is_text = paths.field_at(rows.schema, origin).type != types.JSON
            is_plain = (found.broken | found.misshapen).any() and not found.sound.any()
            if is_text and is_plain and not directive.condition:
                yield error(
                    "unknown-column",
                    f"There is no column {quote(directive.inner.column)}, and none of the first "
                    f"values of {quote(str(origin))} is JSON that the path could enter. Check "
                    "its spelling.",
                ).at(table.name, directive.inner.column, directive.index)

    def header_of_data(self, table: TablePlan) -> Finding | None:
        """No directive hides a column's name. The finding does not quote it."""
        for suspect in filter(
            recognition.is_named_like_its_values, self.sample(table).judged.suspects
        ):
            number = table.source.schema.names.index(suspect.leaf.path.column) + 1
            return warning(
                "sensitive-header",
                f"Column {number} seems to hold {suspect.kind.plural}, and is named like one, so "
                "a row of data may go out in clear as the header. Give the file a header, or in "
                '"source" set "header": false and name the "columns".',
            ).at(table.name)
        return None

    def findings(self, plan: Plan) -> Iterator[Finding]:
        """What an invalid table lets out is not known, so it has none."""
        invalid = {finding.table for finding in plan.errors}
        planned = [table for table in plan.tables if table.name not in invalid]
        opened = [table.opened() for table in planned]
        yield from filter(None, [self.sample(table).unread for table in opened])
        if plan.job.source.header is None:
            yield from filter(None, map(self.header_of_data, opened))
        for table, original in zip(opened, planned, strict=True):
            yield from self.not_json(table)
            yield from (each.finding(table.name) for each in self.exposures(table, original))

    def _suspects_left(self, table: TablePlan) -> Iterator[Suspect]:
        """Documents that directives enter are judged by what those leave in them."""
        hidden: dict[Path, list[Steps]] = defaultdict(list)
        for origin, directive in _in_documents(table.chain):
            hidden[origin] += [directive.steps] * _hides(directive.inner)
        for allowed in table.allowed_in_clear:
            if allowed.parent in hidden:
                hidden[allowed.parent].append(allowed.steps[-1:])
        yield from (each for each in self._suspects[table.name] if each.leaf.path not in hidden)
        for origin, steps in hidden.items():
            leaf = recognition.documents_at(self.sample(table).rows, origin)
            inside = recognition.suspects_inside(table.name, leaf, steps)
            yield from {suspect.kind: suspect for suspect in inside}.values()

    @cached_property
    def _suspects(self) -> dict[str, list[Suspect]]:
        return with_joins({name: sample.judged for name, sample in self._samples.items()})

    def _taken(self, table: TablePlan) -> Sample:
        rows, unread = arrays.empty_batch(table.chain.source), None
        try:
            rows = first_rows(table, SAMPLE_ROWS, self._max_rejects)
        except (JobError, RunError) as failure:
            message = f"Only its column names were checked for personal data. {failure}"
            unread = warning("not-sampled", message).at(table.name)
        with guard(f"look for personal data in {table.name}"):
            leaves = recognition.leaves(rows)
            suspects = recognition.suspects(table.name, leaves)
        return Sample(rows, unread, Judged(leaves, suspects, table.source.keys))


def _hides(directive: Directive) -> bool:
    if isinstance(directive, Map):
        return directive.default is not None
    signature = directive.signature
    is_hiding = signature.effect in (Effect.REPLACES, Effect.DROPS) and bool(signature.protection)
    return is_hiding and not isinstance(directive, InDocuments)


def _in_documents(chain: Chain) -> Iterator[tuple[Path, InDocuments]]:
    for step in chain.steps:
        if step.origin and isinstance(step.directive, InDocuments):
            yield step.origin, step.directive


def with_sensitive_columns(plan: Plan) -> Plan:
    return plan.noting(Survey(plan.job.max_rejects).findings(plan))


_YEAR_FIRST = re.compile(r"(19|20)\d\d(\D|\d{4}$)")


def remedies(suspect: Suspect, schema: pa.Schema, path: Path) -> Iterator[str]:
    """`path` is where the column stands in `schema`, after the entries so far."""
    kind, values = suspect.kind, suspect.leaf.values
    forms = ["anonymize {}"] if suspect.is_key else list(kind.remedies)
    if kind is kinds.BIRTH and values and all(map(_YEAR_FIRST.match, values)):
        forms.append("mask {} left * 4 strict")
    for form in [*forms, "nullify {}"]:
        text = form.format(as_word(str(path)))
        try:
            directive = transforms.parse(text)
            directive.check(schema, path)
            if paths.find(directive.column, schema) == path:
                yield text
        except JobError:
            continue
