import json
import os
import pty
import subprocess
import sys

import pytest

from tests.support import COMMAND, pseudonym

ENTRIES = [
    {"columnName": "SSN", "directive": "mask ssn right # 2"},
    "rename ssn tax_id",
    "map state states state_long state_short ??",
    "anonymize objkey",
    "calculate username ANON_SUBSTRING(objkey, 7, 8)",
]


@pytest.fixture
def project(project):
    project.write(
        "data/customers.csv",
        "id,name,SSN,state,objkey,joined,notes\n"
        "1,Zoë,123-45-6789,Alabama,12345_USER0042_67890,2024-01-31,x\n"
        "2,Ken\x1b[2J,12,Atlantis,12345,,y\n",
    )
    return project.job(
        *ENTRIES,
        table="customers",
        target={"format": "parquet"},
        columns=["id", "name", "SSN", "state", "objkey", {"name": "joined", "type": "date"}],
        lookups={"states": [{"state_long": "Alabama", "state_short": "AL"}]},
    )


def test_run_in_a_process_of_its_own(project):
    run = project.spawn("run", stderr=subprocess.PIPE)
    results, messages = run.communicate()
    assert run.returncode == 0
    assert results.split()[-8:] == [
        "customers",
        "2",
        "2",
        "The",
        "output",
        "is",
        "in",
        f"{project.out}/",
    ]
    assert [line.split()[0] for line in messages.splitlines()] == [
        "warning[column-left-behind]",
        "warning[sensitive-in-clear]",
        "warning[too-short]",
        "warning[lookup-misses]",
    ]
    first, second = project.rows("customers")
    assert first == {
        "id": "1",
        "name": "Zoë",
        "tax_id": "#########89",
        "state": "AL",
        "objkey": pseudonym("12345_USER0042_67890"),
        "joined": first["joined"].fromisoformat("2024-01-31"),
        "username": pseudonym("USER0042"),
    }
    assert (second["tax_id"], second["state"], second["username"]) == ("12", "??", "")


def test_the_report(project):
    report = project.run()
    assert report == json.loads((project.out / "_report.json").read_text())
    assert report["formatVersion"] == 1
    assert report["tables"]["customers"]["transformations"] == [
        {"step": "mask ssn", "tooShort": 1},
        {"step": "rename ssn"},
        {"step": "map state", "misses": 1},
        {"step": "anonymize objkey"},
        {"step": "calculate username"},
    ]
    again = project.run("--key", f"file:{project.write('key', 'another key of sixteen bytes')}")
    assert all(again[name] != report[name] for name in ("jobDigest", "keyFingerprint", "runId"))


def test_preview_marks_changes_and_writes_nothing(project):
    lines = [line.split() for line in project.succeeds("preview").stdout.splitlines()]
    assert ["*", "SSN", "→", "tax_id", "123-45-6789", "#########89"] in lines
    assert ["name", "Ken\\x1b[2J", "Ken\\x1b[2J"] in lines
    assert len(project.previewed("--rows", 1, "--table", "CUSTOMERS")) == 1
    assert project.cli("preview", "--table", "orders").exit_code == 2
    assert not project.out.exists()


def test_an_option_that_beam_does_not_know_either(project):
    assert 'Did you mean "--runner"?' in project.failure(2, "--runer=FlinkRunner")


def test_a_local_run_uses_no_network(project):
    watch = (
        "import sys, os\n"
        "sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo')"
        " and os._exit(99))\n"
        "from beam_xform.cli import main; main()"
    )
    command = [sys.executable, "-c", watch, "run", project.job_path, "--runner=DirectRunner"]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_progress_on_a_terminal(project):
    screen, terminal = pty.openpty()
    run = project.spawn("run", stderr=terminal, env=os.environ | {"TERM": "xterm"})
    run.communicate()
    assert run.returncode == 0
    assert b"Replicating" in os.read(screen, 1 << 16)


def test_help_does_not_wait_for_beam():
    result = subprocess.run(
        [COMMAND[0], "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, check=True
    )
    assert b"validate" in result.stdout
    assert b"beam_xform.cli" in result.stderr
    assert b"apache_beam" not in result.stderr
