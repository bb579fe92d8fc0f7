"""One job being edited: its revisions, and the answers to the page's questions."""

import os
import re
import threading

from beam_xform import connectors
from beam_xform.editor import forms
from beam_xform.editor.edits import AddEntries, Edit, NewLookup
from beam_xform.editor.job_file import JobFile
from beam_xform.editor.revision import Revision, while_editing
from beam_xform.editor.table_view import Document, TableView, documents
from beam_xform.errors import invalid
from beam_xform.job import spec
from beam_xform.model import names
from beam_xform.plan import lookups
from beam_xform.plan.sensitive import Survey

_UNDO_STEPS = 100


class Trial(forms.Filled):
    """A form as it is filled in so far."""

    table: str
    lookup: NewLookup | None = None


class Workspace:
    def __init__(self, file: JobFile) -> None:
        self._file, self._lock = file, threading.RLock()
        self._number = 0
        self.reload()

    def reload(self) -> Document:
        """Start again from the file."""
        with self._lock:
            opened = Revision(self._file, self._file.read())
            job = opened.browser.job
            connectors.open_target(job.target)  # The page could not mend it.
            self._history, self._saved = [opened], opened.draft
            self._survey = Survey(job.max_rejects)
            self._number += 1
            return self.overview()

    @property
    def has_unsaved_changes(self) -> bool:
        return self._history[-1].draft != self._saved

    def overview(self) -> Document:
        with self._lock:
            revision = self._history[-1]
            job = revision.browser.job
            return {
                "revision": self._number,
                "file": self._file.as_typed,
                "source": _shown(job.source.url),
                "target": _shown(job.target.url),
                "command": self._file.run_command,
                "unsaved": self.has_unsaved_changes,
                "canUndo": len(self._history) > 1,
                "validated": revision.is_validated,
                "findings": documents(revision.findings.get(None, ())),
                "lookups": list(job.lookups),
                "tables": [_summary(revision, name) for name in revision.browser.found],
            }

    def table(self, name: str) -> Document:
        with self._lock:
            revision = self._history[-1]
            view = TableView(revision, name, self._survey)
            if view.is_selected:
                revision.findings[name] = view.all_findings
                on_the_job = [while_editing(f) for f in view.plan.findings if not f.table]
                known = revision.findings.get(None, [])
                revision.findings[None] = list(dict.fromkeys(known + on_the_job))
            return {"job": self.overview(), "table": view.document()}

    def lookup_fields(self, name: str) -> list[str]:
        known = self._history[-1].browser.job.lookups
        name = names.resolve(name, known, "lookup")
        return list(lookups.load(name, known[name]).rows.column_names)

    def cascade(self, table: str, index: int) -> list[str]:
        with self._lock:
            revision = self._history[-1]
            return revision.draft.cascade(revision.browser.place(table), index)

    def attempt(self, trial: Trial) -> Document:
        """What adding the entry would do."""
        directive = forms.spelt(trial)
        with self._lock:
            edit = AddEntries(table=trial.table, directives=[directive], lookup=trial.lookup)
            view = TableView(edit.applied(self._history[-1]), trial.table, self._survey)
            index = len(view.choice.transformations) - 1
            column = view.column_of(index)
            values = view.pairs(column) if column else []
            return view.entry(index) | {"values": values, "problem": view.values.problem}

    def edit(self, number: int, edit: Edit) -> Document:
        with self._lock:
            self._check_is_current(number)
            revision = edit.applied(self._history[-1])
            return self._moved_to([*self._history[-_UNDO_STEPS:], revision])

    def undo(self, number: int) -> Document:
        with self._lock:
            self._check_is_current(number)
            return self._moved_to(self._history[:-1] or self._history)

    def refresh(self) -> Document:
        """Validate against the source as it is now. The page can browse and edit meanwhile."""
        revision = self._history[-1]
        survey = Survey(revision.browser.job.max_rejects)
        validated = revision.validated(survey)
        with self._lock:
            self._survey = survey
            if self._history[-1] is revision:
                self._history[-1] = validated
            return self.overview()

    def save(self, number: int) -> Document:
        with self._lock:
            self._check_is_current(number)
            self.refresh()
            revision = self._history[-1]
            if revision.errors:
                raise invalid("invalid-job", "Not saved, as the job has errors. Mend them first.")
            self._file.write(revision.draft)
            self._saved = revision.draft
            return self.overview()

    def _moved_to(self, history: list[Revision]) -> Document:
        old, new = self._history[-1], history[-1].browser.chosen
        for name, choice in old.browser.chosen.items():
            is_read_alike = name in new and _formats(new[name].entry) == _formats(choice.entry)
            if not is_read_alike or any(
                f.code == "not-sampled" for f in old.findings.get(name, ())
            ):
                self._survey.forget(choice.name)
        self._history = history
        self._number += 1
        return self.overview()

    def _check_is_current(self, number: int) -> None:
        if number != self._number:
            raise invalid("stale-page", "Another tab has edited the job. Look again, and retry.")


def _summary(revision: Revision, name: str) -> Document:
    choice = revision.browser.chosen.get(name)
    severities = [finding.severity for finding in revision.findings.get(name, ())]
    return {
        "name": name,
        "selected": choice is not None,
        "entries": len(choice.transformations) if choice else 0,
        "errors": severities.count("error"),
        "warnings": severities.count("warning"),
    }


def _formats(entry: spec.Table) -> set[tuple[str, str]]:
    return {(column.name, column.format) for column in entry.columns if column.format}


def _shown(url: str) -> str:
    """A path from the working directory, or a URL without its user and its options."""
    if "://" in url:
        return re.sub(r"(?<=://).*@|\?.*", "", url)
    return min(url, os.path.relpath(url) + "/" * url.endswith("/"), key=len)
