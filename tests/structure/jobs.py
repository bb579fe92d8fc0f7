"""Jobs into a given structure, and dumps by the databases' own tools."""

import os
import re
import subprocess
from contextlib import closing

from tests import servers

CANARY = "canary0451"


def job(project, source, target, structure, *rules, **keys):
    return project.job(
        source=source.settings if source else {},
        target=target.settings | {"structure": structure},
        rules=rules,
        **keys,
    )


def dump(database, *options):
    if isinstance(database, servers.Sqlite):
        with closing(database.connect()) as connection:
            return "\n".join(connection.iterdump())
    if isinstance(database, servers.MariaDb):
        return _mysql_dump(database, *options)
    command = ["pg_dump", "--no-owner", "--no-acl", *options, database.url]
    environment = os.environ | {"PGPASSWORD": servers.PASSWORD}
    text = subprocess.check_output(command, env=environment, text=True)
    return re.sub(r"(?m)^\\(un)?restrict.*", "", text)


def _mysql_dump(database, *options):
    """MariaDB's program reads MySQL too."""
    program = "mariadb-dump"
    command = [program, "--no-defaults", "-h127.0.0.1", f"-P{database.port}", f"-u{servers.USER}"]
    command += ["--routines", "--events", "--skip-comments", *options, database.name]
    own = ("runs", "objects")
    command += [f"--ignore-table={database.name}._beam_xform_{name}" for name in own]
    environment = os.environ | {"MYSQL_PWD": servers.PASSWORD}
    text = subprocess.check_output(command, env=environment, text=True, errors="replace")
    return text.replace(f"`{database.name}`", "`db`")


def structure_of(database):
    if isinstance(database, servers.MariaDb):
        # MySQL keeps the semicolon after a body only if it came in a script.
        incidental = r"(?m) AUTO_INCREMENT=\d+|(SELECT|DO) SETVAL.*|;(?= ?$)"
        return re.sub(incidental, "", dump(database, "--no-data"))
    if isinstance(database, servers.Sqlite):
        own = "tbl_name NOT GLOB '_beam_xform*'"
        return database.rows(f"SELECT type, name, sql FROM sqlite_master WHERE {own} ORDER BY 2")
    return dump(database, "--schema-only", "--exclude-table=_beam_xform*")
