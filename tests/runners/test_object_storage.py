"""From gs:// to gs://, against the emulator."""

import json
import subprocess
import sys

import pytest

from beam_xform import storage
from beam_xform.connectors.files.staging import Staging
from tests.runners import shop
from tests.support import COMMAND, cli


@pytest.fixture
def job(gcs, project):
    shop.lay_out(gcs)
    return gcs.url("job.json")


def output(gcs):
    """The target's rows. It must be finished, and hold nothing that its report does not list."""
    report = json.loads(gcs.read("out/_report.json"))
    listed = [f"out/{name}" for table in report["tables"].values() for name in table["files"]]
    assert gcs.names("out/") == sorted(["out/_report.json", *listed])
    return shop.tables(gcs.snapshot("out/"), "out/")


def test_a_job_runs_is_verified_and_replaces_its_own_output(gcs, job):
    assert cli("run", job).exit_code == 0
    assert output(gcs) == shop.EXPECTED
    assert cli("verify", job).exit_code == 0

    gcs.bucket.delete_blob("data/customers/2.csv")
    assert cli("verify", job).exit_code == 1
    assert cli("run", job).exit_code == 0
    assert output(gcs) == shop.EXPECTED | {"customers": shop.EXPECTED["customers"][:200]}


@pytest.mark.parametrize("moment", ["while staging", "before the commit", "during the commit"])
def test_of_two_overlapping_runs_the_first_fails_and_the_second_stands(
    gcs, job, monkeypatch, moment
):
    gcs.write("other/regions.jsonl", '{"region": "east"}\n')
    other = {"source": {"url": "other/"}, "target": {"url": "out/"}}
    waiting = [[*COMMAND, "run", gcs.write("other.json", json.dumps(other))]]
    owner, name, is_due = {
        "while staging": (storage, "create", lambda _: len(gcs.names("out/")) > 2),
        "before the commit": (Staging, "commit", lambda *_: True),
        "during the commit": (storage, "move", lambda sources, _: len(sources) > 1),
    }[moment]
    original = getattr(owner, name)

    def overtaken(*arguments):
        if waiting and is_due(*arguments):
            subprocess.run(waiting.pop(), check=True, capture_output=True)
        return original(*arguments)

    monkeypatch.setattr(owner, name, overtaken)
    result = cli("run", job, "--direct_num_workers=1")
    assert (result.exit_code, waiting) == (1, [])
    assert "Another run began writing" in result.stderr
    assert output(gcs) == {"regions": [{"region": "east"}]}


def test_a_bucket_that_is_not_there_is_named(job):
    result = cli("run", job, "--target", "gs://misspelt/out/")
    assert result.exit_code == 1
    assert "404 Not Found for gs://misspelt/out/" in result.stderr


def test_without_the_extra_it_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.cloud.storage", None)
    result = cli("validate", "gs://bucket/job.json")
    assert result.exit_code == 2
    assert "beam-xform[gcp]" in result.stderr
