"""Replicate inside a pipeline that the user builds and runs."""

import json

import apache_beam as beam
import pytest

from beam_xform import Job, JobError, Replicate
from tests.library.pipes import MAP, STATES, bounded, counters, elements
from tests.support import pseudonym


@pytest.fixture
def job(project):
    project.write("data/t.csv", "id,state\n1,Texas\n2,Ohio\n")
    return Job.load(project.job("anonymize id", MAP, lookups={"states": STATES}).job_path)


def test_its_output_is_the_report_and_comes_after_the_commit(project, job):
    report_path = project.out / "_report.json"
    output = bounded() | Replicate(job) | beam.Map(lambda report: (report, report_path.read_text()))
    ((report, committed),) = elements(output)
    assert report == json.loads(committed)
    assert report["tables"]["t"]["written"] == 2
    assert project.rows() == [
        {"id": pseudonym("1"), "state": "TX"},
        {"id": pseudonym("2"), "state": "Ohio"},
    ]


def test_its_counts_are_metrics(job):
    counts = counters(bounded() | Replicate(job))
    assert counts["Write", "rows.read"] == counts["Write", "rows.written"] == 2
    assert counts["2. map state", "misses"] == 1


def test_two_jobs_share_a_pipeline(project, job):
    other = Job.load(project.job_path, target=str(project.folder / "copy.jsonl"))
    pipeline = bounded()
    reports = [pipeline | "A" >> Replicate(job), pipeline | "B" >> Replicate(other)]
    assert len(elements(reports | beam.Flatten())) == 2
    lines = (project.folder / "copy.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == project.rows()


def test_an_invalid_job_is_refused_as_the_pipeline_is_built(project, job):
    with pytest.raises(JobError) as failure:
        bounded() | Replicate(Job.load(project.job("drop ssn").job_path))
    assert [(f.code, f.table, f.index) for f in failure.value.findings] == [
        ("unknown-column", "t", 0)
    ]
    assert not project.out.exists()


def test_only_replace_overwrites_what_others_wrote(project, job):
    theirs = project.write("theirs.csv", "kept\n")
    job = Job.load(project.job_path, target=str(theirs))
    with pytest.raises(JobError, match="--replace"):
        bounded() | Replicate(job)
    assert theirs.read_text() == "kept\n"
    elements(bounded() | Replicate(job, replace=True))
    assert theirs.read_text().startswith("id,state")
