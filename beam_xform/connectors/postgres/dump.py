"""A database's structure as SQL, from pg_dump and pg_restore."""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from beam_xform.connectors.postgres.database import Postgres
from beam_xform.connectors.sql.definition import OWN_PREFIX
from beam_xform.errors import RunError, invalid

_DUMP = [
    *("--format=custom", "--encoding=UTF8", "--no-password", "--lock-wait-timeout=60s"),
    # Unlike --schema-only, these sections include the refreshing of materialised views.
    *("--section=pre-data", "--section=post-data", "--no-blobs"),
    f"--exclude-table=*.{OWN_PREFIX}*",
]
_RESTORE = ["--no-owner", "--no-privileges", "--no-tablespaces", "--no-security-labels"]
_ENTRY = re.compile(r"^(\d+); \d+ \d+ (.*)(?:\n;\s+depends on:([ \d]*))?", re.MULTILINE)
_SIDE_DOORS = (
    *("FOREIGN TABLE ", "FOREIGN DATA WRAPPER ", "SERVER ", "USER MAPPING ", "SUBSCRIPTION "),
    *("PUBLICATION ", "EVENT TRIGGER ", "STATISTICS DATA ", "EXTENDED STATISTICS DATA "),
)
"""These could bring in the source's rows or secrets, or reach out from the copy."""
_ALREADY_THERE = ("SCHEMA - ", "COMMENT - EXTENSION ")
# The first is a command of psql's. The second is a setting that an older server does not know.
_NOT_FOR_US = re.compile(r"^(\\(un)?restrict \w+|SET transaction_timeout = 0;)$", re.MULTILINE)


@dataclass(frozen=True)
class Dump:
    before_rows: str
    """Types, tables, functions and views. The schemas must exist already."""
    after_rows: str
    """Indexes, constraints, triggers, policies, and the filling of materialised views."""
    left_behind: Sequence[str]

    @classmethod
    def of(cls, source: Postgres, snapshot: str | None) -> Self:
        _check_version(source)
        dsn, password = source.dsn_and_password()
        with tempfile.TemporaryDirectory() as folder:
            archive, chosen = f"{folder}/archive", Path(folder, "chosen")
            moment = [f"--snapshot={snapshot}"] if snapshot else []
            _run("pg_dump", *_DUMP, *moment, "--file", archive, "--dbname", dsn, password=password)
            entries = _ENTRY.findall(_run("pg_restore", "--list", "--verbose", archive))
            behind = _behind(entries)
            kept = (
                f"{number};\n"
                for number, what, _ in entries
                if number not in behind and not what.startswith(_ALREADY_THERE)
            )
            chosen.write_text("".join(kept))
            restore = ["pg_restore", *_RESTORE, f"--use-list={chosen}", "--file=-", archive]
            before, after = (
                _NOT_FOR_US.sub("", _run(*restore, f"--section={section}"))
                for section in ("pre-data", "post-data")
            )
        # An entry ends with the name of its owner.
        named = [what.rpartition(" ")[0].replace(" - ", " ") for what in behind.values()]
        return cls(before, after, named)


def _behind(entries: Sequence[tuple[str, str, str]]) -> dict[str, str]:
    """The side doors and all that depends on them, by their numbers in the archive."""
    found = {number: what for number, what, _ in entries if what.startswith(_SIDE_DOORS)}
    while more := {
        number: what
        for number, what, needs in entries
        if number not in found and not found.keys().isdisjoint(needs.split())
    }:
        found |= more
    return found


def _check_version(source: Postgres) -> None:
    with source.session("inspect the source") as session:
        needed = session.connection.server_version // 10_000
    for program in ("pg_dump", "pg_restore"):
        try:
            version = int(re.findall(r"\) (\d+)", _run(program, "--version"))[0])
        except FileNotFoundError:
            version = 0
        if version < needed:
            found = f"the one there is {version}" if version else "there is none"
            message = f'"structure": "full" needs {program} {needed} or later on PATH, and {found}.'
            raise invalid("missing-program", message)


def _run(program: str, *arguments: str, password: str = "") -> str:
    # Other users can see a program's arguments, but not its environment.
    environment = os.environ | ({"PGPASSWORD": password} if password else {})
    done = subprocess.run([program, *arguments], capture_output=True, env=environment, check=False)
    if done.returncode:
        # No row has been read, so the program's words hold none.
        said = done.stderr.decode(errors="replace").partition("\n")[0]
        raise RunError(f"The source's structure cannot be read. {said}")
    return done.stdout.decode()
