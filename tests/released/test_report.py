"""Today's code takes over a folder of files that the release wrote."""

import json
import shutil

import pytest

from tests.released import FIXTURES, ONE_WORKER, breaks, job_files, released


@pytest.fixture
def snapshot(project):
    shutil.copytree(FIXTURES / "snapshot", project.out)
    return job_files.set_up_snapshot(project)


def test_verify_accepts_the_released_output(snapshot):
    result = snapshot.cli("verify", ONE_WORKER)
    assert result.exit_code == 0, result.output


def test_a_run_replaces_it_with_the_same_rows_and_report(snapshot):
    then, rows = released("snapshot/_report"), snapshot.text("people")
    now = snapshot.run(ONE_WORKER)

    assert snapshot.text("people") == rows
    assert json.loads((snapshot.out / "_report.json").read_text()) == now
    assert now["runId"] != then["runId"]
    digest = job_files.digest(released("meanings")["every-file-key"], snapshot.folder)
    this_run = {"runId": now["runId"], "finishedAt": now["finishedAt"], "jobDigest": digest}
    assert breaks(then | this_run, now) == []


def test_only_files_that_the_report_lists_are_its_own(snapshot):
    assert "foreign-files" not in snapshot.codes()
    (snapshot.out / "_report.json").unlink()
    assert "foreign-files" in snapshot.codes()
