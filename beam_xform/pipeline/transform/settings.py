"""The arguments of `Transform`, checked as the same keys of a job file are."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import apache_beam as beam
from pydantic import Field

from beam_xform.job import document, spec
from beam_xform.job.fields import Surroundings, short_for
from beam_xform.model import names
from beam_xform.model.findings import Findings
from beam_xform.pipeline.transform.planning import RowPlanner
from beam_xform.pipeline.transform.rows import fields_of
from beam_xform.plan import lookups
from beam_xform.plan.entries import parse_entries, pinned_key
from beam_xform.transforms.directive import Directive
from beam_xform.transforms.pseudonyms import Pseudonymiser


class _Arguments(spec.Section):
    directives: tuple[Annotated[spec.ColumnTransformation, short_for("directive", str)], ...]
    lookups: dict[str, spec.LookupEntry] = {}
    anonymization: spec.Anonymization = Field(default_factory=spec.Anonymization)


@dataclass(frozen=True)
class UsedLookup:
    name: str
    settings: spec.Lookup
    directives: list[Directive]
    pcollection: beam.PCollection | None
    """Takes the place of the rows in `settings`."""


@dataclass(frozen=True)
class Settings:
    planner: RowPlanner
    lookups: list[UsedLookup]

    @classmethod
    def checked(cls, directives: Any, given_lookups: Any, anonymization: Any) -> Self:
        """Raises a JobError that lists all that is wrong whatever the rows are."""
        pcollections: dict[str, beam.PCollection] = {}
        if isinstance(given_lookups, Mapping):
            given_lookups = {n: _as_json(n, v, pcollections) for n, v in given_lookups.items()}
        given = {"directives": directives, "lookups": given_lookups, "anonymization": anonymization}
        content = {key: value for key, value in given.items() if value is not None}
        arguments = document.parse(_Arguments, content, Surroundings())
        findings = Findings()
        key = pinned_key(arguments.directives, arguments.anonymization, findings)
        key = key or Pseudonymiser.of(arguments.anonymization)
        planner = RowPlanner(parse_entries(arguments.directives, key, findings.note))
        used: dict[str, UsedLookup] = {}
        for directive in planner.directives:
            if not directive.lookup:
                continue
            with findings.catching(None, directive.column, directive.index):
                name = names.resolve(
                    directive.lookup, arguments.lookups, "lookup", 'Add it to "lookups".'
                )
                entry = UsedLookup(name, arguments.lookups[name], [], pcollections.get(name))
                used.setdefault(name, entry).directives.append(directive)
        for entry in used.values():
            if entry.pcollection is None:
                _review(entry, findings)
        for finding in planner.findings_for_any_rows():
            findings.note(finding)
        planner.settle(findings)
        return cls(planner, list(used.values()))


def _as_json(name: str, lookup: Any, pcollections: dict[str, beam.PCollection]) -> Any:
    """The lookup as a job file would have it. A PCollection is set aside."""
    if isinstance(lookup, Mapping):
        return {k: _as_json(name, v, pcollections) if k == "rows" else v for k, v in lookup.items()}
    if isinstance(lookup, beam.PCollection):
        pcollections[name] = lookup
        return []
    if isinstance(lookup, list | tuple):
        return [row if (fields := fields_of(row)) is None else dict(fields) for row in lookup]
    return os.fspath(lookup) if isinstance(lookup, os.PathLike) else lookup


def _review(entry: UsedLookup, findings: Findings) -> None:
    with findings.catching():
        lookup = lookups.load(entry.name, entry.settings)
        for directive in entry.directives:
            with findings.catching(None, directive.column, directive.index):
                for finding in directive.review_lookup(lookup):
                    findings.note(finding.at(None, directive.column, directive.index))
