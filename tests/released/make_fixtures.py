"""Has the first release write `fixtures/`:  python -m tests.released.make_fixtures [PART ...]

It needs the git history, PostgreSQL and MariaDB. Run it only to pin something more, and name that
part. The tests need none of this.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import beam_xform
from tests.released import FIXTURES, ONE_WORKER, job_files, pseudonyms, surface
from tests.support import KEY, ROOT, Project

RELEASE = "5093238"
CODE = Path(beam_xform.__file__).parent.parent
"""Where the package was imported from. Once the script has restarted, that is the release."""


def pin_surface(project):
    save("surface", surface.describe(CODE))
    save("exit-statuses", surface.exit_statuses(project))
    assert all(surface.template_accepts(CODE, *pair) for pair in surface.TEMPLATE_VALUES)


def pin_job_files(project):
    (examples := FIXTURES / "examples").mkdir(exist_ok=True)
    for path in CODE.glob("pipelines/*/job.json"):
        shutil.copy(path, examples / f"{path.parent.name}.json")
    paths = sorted([*job_files.WRITTEN_FOR_THE_TESTS.iterdir(), *examples.iterdir()])
    save("meanings", {path.stem: job_files.meaning(path) for path in paths})


def pin_report(project):
    report = job_files.set_up_snapshot(project).run(ONE_WORKER)
    meaning = job_files.meaning(project.job_path)
    assert report["jobDigest"] == job_files.digest(meaning, project.folder)
    save_folder("snapshot", project)


def pin_pseudonyms(project):
    made = pseudonyms.by_the_product(pseudonyms.ROWS)
    save("pseudonyms", {method: values for (method, _), values in made.items()})


def save(name, content):
    text = json.dumps(content, indent=1, ensure_ascii=False)
    (FIXTURES / f"{name}.json").write_text(f"{text}\n", "utf-8")


def save_folder(name, project):
    """Copies the target's files, with the temporary folder's path taken out."""
    shutil.rmtree(FIXTURES / name, ignore_errors=True)
    for path, content in project.snapshot().items():
        anywhere = content.replace(bytes(project.folder), job_files.FOLDER.encode())
        Project(FIXTURES / name).write(path, anywhere)


PARTS = {
    "surface": pin_surface,
    "job-files": pin_job_files,
    "report": pin_report,
    "pseudonyms": pin_pseudonyms,
}


def restart_with_the_release():
    """Runs this script again, with the released package ahead of today's on the path."""
    with tempfile.TemporaryDirectory() as folder:
        archive = ["git", "archive", RELEASE, "beam_xform", "pipelines", "templates"]
        content = subprocess.check_output(archive, cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=content, check=True)
        settings = {
            "PYTHONPATH": os.pathsep.join([folder, str(ROOT)]),
            "BEAM_XFORM_RELEASE": folder,
            "BEAM_XFORM_KEY": KEY,
            "NO_GCE_CHECK": "true",
        }
        command = [sys.executable, "-m", __spec__.name, *sys.argv[1:]]
        return subprocess.call(command, cwd=folder, env=os.environ | settings)


def main():
    if "BEAM_XFORM_RELEASE" not in os.environ:
        sys.exit(restart_with_the_release())
    assert CODE.samefile(os.environ["BEAM_XFORM_RELEASE"]), "Today's code was imported."
    FIXTURES.mkdir(exist_ok=True)
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Project(Path(folder)))
        print(f"Pinned {part}.")


if __name__ == "__main__":
    main()
