"""All that the page shows of one table."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cache
from typing import Any

import pyarrow as pa

from beam_xform import transforms
from beam_xform.editor.forms import form_id
from beam_xform.editor.revision import Revision
from beam_xform.editor.values import Values
from beam_xform.errors import Finding
from beam_xform.model import names, types
from beam_xform.model.types import type_name
from beam_xform.plan import Plan, TablePlan
from beam_xform.plan.browser import Browser, allowances
from beam_xform.plan.mapping import ColumnMapping, column_mappings
from beam_xform.plan.sensitive import Exposure, Survey
from beam_xform.transforms.directive import Effect
from beam_xform.transforms.parameters import as_word

Document = dict[str, Any]


class TableView:
    def __init__(self, revision: Revision, name: str, survey: Survey) -> None:
        browser = revision.browser
        self.name, self.choice = name, browser.choice(name)
        self.is_selected = name in browser.chosen
        self.plan = browser.plan(name)
        self.is_text = False
        self.columns: list[ColumnMapping] = []
        self.exposures: list[Exposure] = []
        self._allowances = allowances(browser.job, self.choice)
        # A full validation also knows what the target thinks of the table.
        found = [*self.plan.findings, *revision.findings.get(name, ())]
        self.findings = [f for f in dict.fromkeys(found) if f.table and f.code not in _FROM_SURVEY]
        for planned in self.plan.tables:
            self.table = planned.opened()
            self.is_text = planned.source.default_format in _TEXT_FORMATS
            self.columns = column_mappings(self.table, nested=True)
            sample = (survey if self.is_selected else Survey(0)).sample(self.table)
            self.findings += filter(None, [sample.unread])
            rows = sample.rows.select(self.table.chain.source.names)
            self.values = _values(browser, self.plan, name, self.table, rows)
            if self.is_selected:
                self.exposures = list(survey.exposures(self.table, planned))

    @property
    def all_findings(self) -> list[Finding]:
        return [*self.findings, *(each.finding(self.choice.name) for each in self.exposures)]

    def document(self) -> Document:
        exposures = {each.origin: each for each in self.exposures}
        used = {column.origin.column for column in self.columns if column.directives}
        rows = {str(column.origin) for column in self.columns}
        unplaced = [f for f in self.findings if f.index is None]
        on_columns = [f for f in unplaced if f.column in rows and f.code != "column-left-behind"]
        return {
            "name": self.name,
            "selected": self.is_selected,
            "isText": self.is_text,
            "problem": self._problem(),
            "findings": documents(f for f in unplaced if f not in on_columns),
            "entries": list(map(self.entry, range(len(self.choice.transformations)))),
            "columns": [
                self._column(column, exposures.get(column.origin), on_columns)
                | {"isUsed": column.origin.column in used}
                for column in self.columns
            ],
        }

    def entry(self, index: int) -> Document:
        findings = [finding for finding in self.findings if finding.index == index]
        needs_cover = any(finding.code == "source-in-clear" for finding in findings)
        return {
            "directive": self.choice.transformations[index].directive,
            "when": self.choice.transformations[index].when,
            "findings": documents(findings),
            "remedy": self._cover_for(index) if needs_cover else None,
        }

    def column_of(self, index: int) -> ColumnMapping | None:
        return next((c for c in self.columns if any(d.index == index for d in c.directives)), None)

    def pairs(self, column: ColumnMapping) -> list[Document]:
        pairs = self.values.pairs(column)
        if not self.plan.pseudonymiser and any(
            each.signature.uses_key for each in column.directives
        ):
            return [pair | {"after": None, "needsKey": True} for pair in pairs]
        return pairs

    def _problem(self) -> str | None:
        if self.plan.tables and not self.columns:
            return (
                "The columns are hidden until a rule names one of them correctly, as the "
                "file's first line may be data. Edit the transformation that has the error."
            )
        return self.values.problem if self.columns else None

    def _cover_for(self, index: int) -> str | None:
        chain = self.table.chain
        (origin,) = (step.origin for step in chain.steps if step.directive.index == index)
        now = [path for path, source in chain.origins.items() if source == origin]
        return f"anonymize {as_word(str(now[0]))}" if now else None

    def _column(
        self, column: ColumnMapping, exposure: Exposure | None, findings: Sequence[Finding]
    ) -> Document:
        source, target, origin = column.source, column.target, column.origin
        declared = self._declaration(origin.column) if source is not None else {}
        return {
            "origin": str(origin),
            "calculated": source is None,
            "depth": len(origin.steps) - 1 if source is not None else 0,
            "selected": self.table.chain.source.get_field_index(origin.column) >= 0,
            "sourceType": None if source is None else type_name(source.type, with_fields=True),
            "targetName": str(column.destination) if column.destination else None,
            "targetType": column.target_type,
            "declared": declared,
            "forms": _offered(source, target),
            "steps": [
                {"index": each.index, "keyword": each.keyword}
                for each in column.directives
                if each.index < len(self.choice.transformations)
            ],
            "decidedBy": column.decided_by,
            "values": [] if _has_fields(source) else self.pairs(column),
            "findings": documents(f for f in findings if f.column == str(origin)),
            "exposure": _exposure(exposure) if exposure and source is not None else None,
            "allowances": [w for w in self._allowances if self._is_about(w, column)],
        }

    def _declaration(self, name: str) -> Document:
        typed = {column.name: column for column in self.choice.entry.columns if column.type}
        found = [typed[word] for word in names.matches(name, typed)]
        return found[0].model_dump(include={"type", "format"}) if found else {}

    def _is_about(self, word: str, column: ColumnMapping) -> bool:
        is_allowed = column.source is not None and column.origin in self.table.allowed_in_clear
        return is_allowed and names.fold(word).endswith(f".{names.fold(str(column.origin))}")


_FROM_SURVEY = ("sensitive-in-clear", "not-sampled")
_TEXT_FORMATS = ("csv", "tsv", "jsonl")


def documents(findings: Iterable[Finding]) -> list[Document]:
    return list(map(asdict, findings))


def _values(
    browser: Browser, plan: Plan, name: str, table: TablePlan, rows: pa.RecordBatch
) -> Values:
    """Without the key, pseudonyms are made with none and not shown, so that the rest can be."""
    if not plan.pseudonymiser and any(
        step.directive.signature.uses_key for step in table.chain.steps
    ):
        keyless = browser.job.anonymization.model_copy(update={"algorithm": "sha256", "key": None})
        browser = Browser(browser.job.model_copy(update={"anonymization": keyless}))
        plan = browser.plan(name)
        table = plan.tables[0].opened()
    return Values.of(plan, table, rows)


def _has_fields(field: pa.Field | None) -> bool:
    return field is not None and (pa.types.is_struct(field.type) or types.is_list(field.type))


def _offered(source: pa.Field | None, target: pa.Field | None) -> list[str]:
    if target is None:
        return []
    return _accepting(None if source is None else source.type, target.type)


@cache
def _accepting(source: pa.DataType | None, target: pa.DataType) -> list[str]:
    """A calculation reads the column as the source gives it, and the others as it is by then."""
    return [
        form_id(kind)
        for kind in transforms.DIRECTIVES
        if (read := source if kind.signature.effect is Effect.APPENDS else target) is not None
        and kind.signature.takes.accepts(read)
    ]


def _exposure(exposure: Exposure) -> Document:
    return {
        "holds": exposure.holds,
        "reason": exposure.reason,
        "remedy": exposure.remedy,
        "allowance": exposure.allowance,
    }
