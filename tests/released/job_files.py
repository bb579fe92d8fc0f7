"""Job files, the text that their digests are made from, and a small snapshot with its report."""

import hashlib
import shutil
from pathlib import Path

from beam_xform import Job
from tests.support import KEY

WRITTEN_FOR_THE_TESTS = Path(__file__).with_name("jobs")
FOLDER = "<folder>"
"""Loading makes a job's paths absolute, so this stands for the folder of the job file."""


def meaning(path):
    """The job as loaded, without its labels and defaults. `jobDigest` is this text's SHA-256."""
    labels = {"name", "description", "json_schema"}
    text = Job.load(path).model_dump_json(by_alias=True, exclude_defaults=True, exclude=labels)
    return text.replace(str(path.parent), FOLDER)


def digest(meaning, folder):
    return hashlib.sha256(meaning.replace(FOLDER, str(folder)).encode()).hexdigest()


def set_up_snapshot(project):
    """Of its four rows, one is filtered and one is rejected."""
    shutil.copy(WRITTEN_FOR_THE_TESTS / "every-file-key.json", project.job_path)
    project.write("secret.key", f"{KEY}\n")
    lines = [
        "Exported on Monday",
        "id;name;email;ssn;state;born",
        "1;Zoë;zoe@example.com;900-12-3456;TEXAS;20.07.1969",
        "2;=Ken;n/a;123;Atlantis;29.02.2000",
        "3;Ada;ada@example.com;900-55-0003;Texas;01.01.1980",
        "4;Bob;bob@example.com;900-55-0004;Texas;never",
    ]
    project.write("data/export.txt", "\n".join(lines).encode("cp1252"))
    return project
