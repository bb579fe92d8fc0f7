"""Where things go in a file target."""

import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import unquote

from beam_xform import storage
from beam_xform.connectors.base import FORMAT_VERSION, Report
from beam_xform.connectors.files.formats import format_of
from beam_xform.errors import RunError

_UNSAFE = re.compile(r"^[._]|[/\\%*?\[\]:\x00-\x1f]")
_IN_A_FOLDER = re.compile(r"(_rejects/)?[^./][^/]*/part-\d+\.\w+|_rejects/[^/]+\.jsonl")


class Files(NamedTuple):
    """What one run writes for a table, relative to the target."""

    parts: list[str]
    rejects: list[str]
    """One, if there are any."""


def folder_name(table: str) -> str:
    """A name that stays inside the target, is not hidden, and is no glob."""
    return _UNSAFE.sub(lambda unsafe: f"%{ord(unsafe[0]):02X}", table)


def table_name(folder: str) -> str:
    return unquote(folder) if folder_name(unquote(folder)) == folder else folder


@dataclass(frozen=True)
class Destination:
    """A target folder, or one target file in a folder that others may share."""

    folder: str
    file: str | None = None

    @classmethod
    def at(cls, url: str) -> "Destination":
        return cls(*posixpath.split(url)) if format_of(url) else cls(url.rstrip("/") or "/")

    @property
    def url(self) -> str:
        return self.path(self.file) if self.file else self.folder

    @property
    def report(self) -> str:
        return self._own("report.json")

    @property
    def marker(self) -> str:
        """Present while old and new parts may be mixed. Lists both."""
        return self._own("unfinished.json")

    @property
    def pending(self) -> str:
        """The next report of a change log, and the staged files that are to be moved in first."""
        return self._own("pending.json")

    @property
    def staging(self) -> str:
        return self._own("beam_xform_staging")

    @property
    def owner(self) -> str:
        """Holds the id of the run that began last."""
        return storage.join(self.staging, "owner")

    def path(self, relative: str) -> str:
        return storage.join(self.folder, relative)

    def parts(self, table: str, count: int, extension: str) -> list[str]:
        if self.file:
            return [self.file]
        digits = max(5, len(str(count)))
        return [f"{folder_name(table)}/part-{n:0{digits}}.{extension}" for n in range(count)]

    def rejects(self, table: str) -> str:
        return f"_rejects/{self.file or folder_name(table)}.jsonl"

    def log_files(self, table: str, log: Mapping[str, Any], since: Mapping[str, Any]) -> Files:
        """Those by which one "log" entry of a report exceeds another."""
        folder = folder_name(table)
        parts, rejects = (range(since.get(key, 0), log[key]) for key in ("parts", "rejectParts"))
        return Files(
            [f"{folder}/part-{n:012}.{log['format']}" for n in parts],
            [f"_rejects/{folder}/part-{n:012}.jsonl" for n in rejects],
        )

    def load(self, path: str) -> Report | None:
        """A report or marker of ours. Anything else of that name is not."""
        if not storage.is_file(path):
            return None
        with storage.open_file(path) as file:
            try:
                report: Report = json.load(file)
                version, _ = int(report["formatVersion"]), dict(report["tables"])
            except (ValueError, TypeError, KeyError):
                return None
        if version > FORMAT_VERSION:
            raise RunError(f"{path} was written by a newer beam-xform. Upgrade to work with it.")
        return report

    def listed_in(self, path: str) -> set[str]:
        """The files that a report or marker claims, as far as a run could have written them."""
        report = self.load(path) or {"tables": {}}
        claimed = list(report.get("staleFiles", []))
        for name, table in report["tables"].items():
            claimed += [*table.get("files", []), table.get("rejectsFile", "")]
            claimed += chain(*self.log_files(name, table["log"], {})) if "log" in table else ()
        return {self.path(relative) for relative in claimed if self.could_write(relative)}

    def could_write(self, relative: str) -> bool:
        if self.file:
            return relative in (self.file, self.rejects(""))
        return bool(_IN_A_FOLDER.fullmatch(relative))

    def _own(self, name: str) -> str:
        return self.path(f"_{self.file}.{name}" if self.file else f"_{name}")


def destinations_that_may_hold(path: str) -> list[Destination]:
    folder, name = posixpath.split(path)
    return [
        Destination(folder, name),
        *([Destination(posixpath.dirname(folder))] * name.startswith("part-")),
    ]
