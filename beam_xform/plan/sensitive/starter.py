"""A first job for a source: every table and column, and a directive for what seems personal."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from beam_xform.errors import Finding, JobError
from beam_xform.job import Job, document
from beam_xform.job.editing import table_entry
from beam_xform.job.fields import Surroundings
from beam_xform.plan.browser import Browser
from beam_xform.plan.sensitive.survey import Exposure, Survey
from beam_xform.plan.table import TablePlan


@dataclass
class Starter:
    content: dict[str, Any]
    proposals: dict[str, list[Exposure]] = field(default_factory=dict)
    """By table. The first remedy of each is in the job."""
    remarks: list[Finding] = field(default_factory=list)


def starting_job(source: Mapping[str, str], target: str) -> Starter:
    starter = Starter({"source": dict(source), "target": {"url": target}})
    browser = Browser(_parsed(starter.content))
    survey = Survey(max_rejects=0)
    tables: dict[str, tuple[TablePlan, TablePlan]] = {}
    for name in browser.found:
        plan = browser.plan(name)
        starter.remarks += plan.findings if plan.tables else map(_left_out, plan.errors)
        for planned in plan.tables:
            table = planned.opened()
            if doubt := survey.header_of_data(table):
                starter.remarks.append(_left_out(doubt))
                survey.forget(table.name)
            else:
                tables[name] = table, planned
                starter.remarks += filter(None, [survey.sample(table).unread])
    if not tables:
        raise JobError.of(replace(each, severity="error") for each in starter.remarks)
    starter.content["tables"] = [
        table_entry(browser.spelling(name)) | {"columns": table.source.schema.names}
        for name, (table, _) in tables.items()
    ]
    exposed = {name: list(survey.exposures(*plans)) for name, plans in tables.items()}
    starter.proposals = {name: [e for e in each if e.remedies] for name, each in exposed.items()}
    while _give_way(starter, browser):
        pass
    for name, exposures in exposed.items():
        covered = {each.origin for each in starter.proposals.get(name, ())}
        bare = [each for each in exposures if each.origin not in covered]
        starter.remarks += [replace(each, remedies=()).finding(name) for each in bare]
    return starter


def _give_way(starter: Starter, source: Browser) -> bool:
    """Write the proposals into the job. Whether any fails there, and has made way for its next."""
    starter.proposals = {name: each for name, each in starter.proposals.items() if each}
    starter.content["tableTransformations"] = [
        {
            "tableName": source.spelling(name).qualified_name,
            "columnTransformations": [each.remedies[0] for each in exposures],
        }
        for name, exposures in starter.proposals.items()
    ]
    browser, failed = Browser(_parsed(starter.content)), False
    for name, exposures in starter.proposals.items():
        faulty = {f.index for f in browser.plan(name).errors if f.index is not None}
        for at in faulty:
            exposures[at] = replace(exposures[at], remedies=exposures[at].remedies[1:])
        exposures[:] = [each for each in exposures if each.remedies]
        failed |= bool(faulty)
    return failed


def _parsed(content: Mapping[str, Any]) -> Job:
    return document.parse(Job, content, Surroundings())


def _left_out(failure: Finding) -> Finding:
    return replace(failure, severity="warning", message=f"Left out of the job. {failure.message}")
