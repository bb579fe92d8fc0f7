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
    command = ["pg_dump", "--no-owner", "--no-acl", *options, database.url]
    environment = os.environ | {"PGPASSWORD": servers.PASSWORD}
    text = subprocess.check_output(command, env=environment, text=True)
    return re.sub(r"(?m)^\\(un)?restrict.*", "", text)


def structure_of(database):
    if isinstance(database, servers.Sqlite):
        own = "tbl_name NOT GLOB '_beam_xform*'"
        return database.rows(f"SELECT type, name, sql FROM sqlite_master WHERE {own} ORDER BY 2")
    return dump(database, "--schema-only", "--exclude-table=_beam_xform*")
