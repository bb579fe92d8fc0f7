"""Plans a chain for whatever is known of the rows: all, a part, or nothing."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from beam_xform.errors import Finding, JobError, error
from beam_xform.model import names, paths, types
from beam_xform.model.names import quote
from beam_xform.model.paths import ITEMS, Path
from beam_xform.pipeline.transform.shapes import OTHERS
from beam_xform.plan.chain import Chain
from beam_xform.plan.entries import Entry, directives_of, source_words
from beam_xform.plan.exposure import look_alikes, protected_path
from beam_xform.transforms.directive import Directive, Effect

_STEP = re.compile(r"\[\]|(?:(?!\[\])[^.])+")


@dataclass
class RowPlanner:
    entries: Sequence[Entry]
    _logged: set[Finding] = field(default_factory=set)

    @property
    def directives(self) -> list[Directive]:
        return directives_of(self.entries)

    def settle(self, findings: Iterable[Finding]) -> None:
        """Raise the errors, or else log each warning once."""
        findings = list(findings)
        if errors := _errors(findings):
            raise JobError.of(errors)
        for finding in findings:
            if finding not in self._logged:
                self._logged.add(finding)
                logging.getLogger("beam_xform").warning("%s", finding)

    def chain(self, source: pa.Schema) -> Chain:
        findings: list[Finding] = []
        chain = Chain.bound(source, self.entries, findings.append)
        for step, twin in look_alikes(chain):
            if any(other.effect is Effect.RENAMES for other in chain.steps_on(twin)):
                continue  # A Transform has no "allowUnmasked", so a new name accepts the column.
            message = (
                f"{quote(str(twin))} would go out in clear, and is named like "
                f"{quote(str(protected_path(step)))}. Drop or protect it too, or rename it if "
                "it is harmless."
            )
            findings.append(
                error("look-alike-column", message).at(None, str(twin), step.directive.index)
            )
        self.settle(findings)
        return chain

    def findings_for_any_rows(self) -> list[Finding]:
        """What is wrong whichever way the words are read: `a.b` may be a path or a plain name."""
        words = source_words(self.entries)
        heads = {names.fold(head): head for word in words for head in _STEP.findall(word)[:1]}
        readings = []
        for columns in (heads.values(), dict.fromkeys(words)):
            findings: list[Finding] = []
            source = pa.schema([*((name, pa.null()) for name in columns), OTHERS])
            Chain.bound(self.filled_in(source), self.entries, findings.append)
            readings.append([finding for finding in findings if finding.code != "unknown-column"])
        return min(readings, key=lambda findings: len(_errors(findings)))

    def filled_in(self, source: pa.Schema) -> pa.Schema:
        """None, an empty list and a field of any type may hold whatever a path expects there."""
        blank = [path for path, f in paths.walk(source) if f.type in (pa.null(), pa.struct([]))]
        for count, entry in enumerate(self.entries if blank else ()):
            if not entry.directive or len(_STEP.findall(word := entry.directive.column)) < 2:
                continue
            so_far = Chain.bound(source, self.entries[:count], lambda finding: None)
            if not (known := [p for p in so_far.origins if names.leads_into(word, str(p))]):
                continue
            nearest = max(known, key=lambda path: len(str(path)))
            if (origin := so_far.origins[nearest]) and any(path.holds(origin) for path in blank):
                rest = _STEP.findall(word)[len(_STEP.findall(str(nearest))) :]
                wanted = Path((*origin.steps, *(ITEMS if step == "[]" else step for step in rest)))
                source = pa.schema(_holding(pa.struct(source), wanted.steps))
        return source


def _errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def _holding(kind: pa.DataType, steps: Sequence[str | None]) -> pa.DataType:
    if not steps:
        return kind
    if steps[0] is ITEMS:
        item = kind.value_field if types.is_list(kind) else pa.field("item", pa.null())
        return pa.list_(item.with_type(_holding(item.type, steps[1:])))
    known = list(kind) if pa.types.is_struct(kind) else []
    members = {member.name: member for member in known or [OTHERS]}
    member = members.get(steps[0], pa.field(steps[0], pa.null()))
    members[member.name] = member.with_type(_holding(member.type, steps[1:]))
    return pa.struct(members.values())
