"""The job as it stands after some edit, and what is known of it so far."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from beam_xform.editor.job_file import JobFile
from beam_xform.errors import Finding
from beam_xform.job.editing import Draft
from beam_xform.plan import Plan
from beam_xform.plan.browser import Browser
from beam_xform.plan.sensitive import Survey


@dataclass
class Revision:
    file: JobFile
    draft: Draft
    findings: dict[str | None, list[Finding]] = field(default_factory=dict)
    """By table, as far as it has been looked at; under None, those on the job as a whole."""
    is_validated: bool = False

    @cached_property
    def browser(self) -> Browser:
        return Browser(self.file.job(self.draft))

    def then(self, draft: Draft, touched: Collection[str] = ()) -> Self:
        findings = {table: found for table, found in self.findings.items() if table not in touched}
        return replace(self, draft=draft, findings=findings, is_validated=False)

    def validated(self, survey: Survey) -> Self:
        """Against the source as it is now. Files in the target are a matter for `run`."""
        fresh = self.then(self.draft)
        plan = Plan.of(fresh.browser.job, replace=True)
        owners: dict[str | None, str] = {c.name: name for name, c in fresh.browser.chosen.items()}
        findings: dict[str | None, list[Finding]] = defaultdict(list)
        for finding in [*map(while_editing, plan.findings), *survey.findings(plan)]:
            findings[owners.get(finding.table)].append(finding)
        fresh.findings, fresh.is_validated = dict(findings), True
        return fresh

    @property
    def errors(self) -> list[Finding]:
        return [f for found in self.findings.values() for f in found if f.severity == "error"]


def while_editing(finding: Finding) -> Finding:
    """The key is no part of the job, and setting it takes a restart, which would lose the edits."""
    if finding.code != "missing-key":
        return finding
    message = f"You can edit and save without the key, but a run needs it. {finding.message}"
    return replace(finding, severity="warning", message=message)
