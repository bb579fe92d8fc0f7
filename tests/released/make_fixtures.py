"""Has the first release write `fixtures/`:  python -m tests.released.make_fixtures [PART ...]

It needs the git history, PostgreSQL and MariaDB. Run it only to pin something more, and name that
part. The tests need none of this.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import beam_xform
from tests import servers
from tests.released import (
    FIXTURES,
    ONE_WORKER,
    editor,
    job_files,
    positions,
    pseudonyms,
    shop,
    surface,
)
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


def pin_editor(project):
    save("editor", editor.visit(project))


def pin_events_to_sqlite(project):
    pin_events_to_database(project, "events-to-sqlite", servers.Sqlite(project.folder / "copy.db"))


def pin_events_to_postgres(project):
    pin_events_to_database(project, "events-to-postgres", servers.postgres_server().another())


def pin_events_to_database(project, name, target):
    follow_events(project, target.settings)
    save_dump(name, target)
    shop.write_later_events(project)
    save_next_run(name, project)


def pin_events_to_files(project):
    follow_events(project, shop.CHANGE_LOG)
    save_folder("replicas/events-to-files", project)
    shop.write_later_events(project)
    save_next_run("events-to-files", project)
    save("replicas/log", {table: project.text(table) for table in shop.DIRECTIVES})


def pin_postgres_to_sqlite(project):
    source, target = servers.postgres_server().another(), servers.Sqlite(project.folder / "copy.db")
    source.execute(shop.FIRST_ROWS + positions.WHOLE_ROWS_IN_POSTGRES)
    pin_database_to_sqlite(project, "postgres-to-sqlite", source, target, positions.in_postgres)
    assert list(positions.slots(source)) == [positions.slot_name(source, target)]


def pin_mysql_to_sqlite(project):
    source, target = servers.mariadb_server().another(), servers.Sqlite(project.folder / "copy.db")
    source.execute(f"{positions.WHOLE_ROWS_IN_MYSQL}; {shop.FIRST_ROWS}")
    pin_database_to_sqlite(project, "mysql-to-sqlite", source, target, positions.in_mysql)


def pin_database_to_sqlite(project, name, source, target, moved):
    shop.job(project, source.settings, target.settings).run(ONE_WORKER)
    source.execute(shop.EARLIER_CHANGES)
    position = project.run(ONE_WORKER)["changes"]["position"]
    assert moved(position, source) == position
    save_dump(name, target)
    source.execute(shop.LATER_CHANGES)
    save_next_run(name, project, without=["position"])


def follow_events(project, target):
    shop.write_first_events(project)
    shop.job(project, shop.DEBEZIUM, target, shop.EVENT_TABLES).run(ONE_WORKER)
    shop.write_earlier_events(project)
    project.run(ONE_WORKER)


def save_next_run(name, project, without=()):
    """Keeps the part of its report that depends on neither the time nor the machine."""
    report = project.run(ONE_WORKER)
    for key in ("runId", "finishedAt", "jobDigest"):
        del report[key]
    for key in ("asOf", *without):
        del report["changes"][key]
    save(f"replicas/{name}.next", report)


def save_dump(name, database):
    if isinstance(database, servers.Sqlite):
        with closing(database.connect()) as connection:
            lines = list(connection.iterdump())
    else:
        command = ["pg_dump", "--inserts", "--no-owner", database.url]
        environment = os.environ | {"PGPASSWORD": servers.PASSWORD}
        dump = subprocess.check_output(command, env=environment, text=True)
        # Comments, settings and psql's own commands differ between versions of the server.
        lines = [line for line in dump.splitlines() if not re.match(r"$|--|SET |\\", line)]
    Project(FIXTURES).write(f"replicas/{name}.sql", "".join(f"{line}\n" for line in lines))


def save(name, content):
    text = json.dumps(content, indent=1, ensure_ascii=False)
    Project(FIXTURES).write(f"{name}.json", f"{text}\n")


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
    "editor": pin_editor,
    "events-to-sqlite": pin_events_to_sqlite,
    "events-to-postgres": pin_events_to_postgres,
    "events-to-files": pin_events_to_files,
    "postgres-to-sqlite": pin_postgres_to_sqlite,
    "mysql-to-sqlite": pin_mysql_to_sqlite,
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
