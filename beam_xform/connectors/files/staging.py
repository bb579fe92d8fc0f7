"""Replacing a target's files with no lock and no atomic swap to rely on.

A run stages under its own id, marks the target unfinished, moves its parts in, deletes the stale
ones and writes the report. Each step may be repeated, and a kill between any two is visible.

A change log is only added to. There a run first writes down its moves and its report, and should
it be killed, the next run carries them out. So a part that a reader has seen stays as it is.
"""

import fcntl
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from posixpath import dirname
from typing import Self

from beam_xform import storage
from beam_xform.connectors.base import Report
from beam_xform.connectors.files.layout import Destination
from beam_xform.errors import RunError


@dataclass(frozen=True)
class Pending:
    """What a run that adds to a change log has written down, and not yet finished."""

    report: Report
    moves: Mapping[str, str]

    @classmethod
    def at(cls, place: Destination) -> Self | None:
        if not (report := place.load(place.pending)):
            return None
        moves = {
            place.path(old): place.path(new)
            for old, new in report.pop("moves", {}).items()
            if storage.is_within(place.path(old), place.staging) and place.could_write(new)
        }
        return cls(report, moves)

    @property
    def is_whole(self) -> bool:
        return all(storage.is_file(old) or storage.is_file(new) for old, new in self.moves.items())


@dataclass(frozen=True)
class Staging:
    place: Destination
    run: str

    @property
    def folder(self) -> str:
        return storage.join(self.place.staging, self.run)

    def new_path(self) -> str:
        """Each attempt at a part has its own, so two attempts never write one file."""
        return storage.join(self.folder, uuid.uuid4().hex)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The kernel drops the lock when its process dies, so none is ever left over."""
        with ExitStack() as stack:
            if storage.is_local(self.place.folder):
                self._lock(stack)
            self._catch_up()
            try:
                yield
            except BaseException:
                with suppress(Exception):  # The first failure is the one to report.
                    self._catch_up()
                    self._clear(self.place.staging if self._is_owner() else self.folder)
                raise

    def _lock(self, stack: ExitStack) -> None:
        if not os.path.exists(self.place.folder):
            stack.callback(storage.prune, self.place.folder)
        os.makedirs(self.place.staging, exist_ok=True)
        descriptor = os.open(self.place.staging, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            stack.pop_all()
            os.close(descriptor)
            raise RunError(f"Another run is writing to {self.place.url}. Wait for it.") from None
        stack.callback(storage.prune, self.place.staging)

    def begin(self) -> None:
        self._catch_up()
        storage.write_whole(self.place.owner, self.run.encode(), self.folder)
        abandoned = [
            path
            for path in storage.files_under(self.place.staging)
            if path != self.place.owner and not storage.is_within(path, self.folder)
        ]
        storage.delete(abandoned)

    def committed(self) -> Report | None:
        """This run's report, if an earlier attempt at the commit got that far."""
        self._catch_up()
        report = self.place.load(self.place.report)
        if not report or report.get("runId") != self.run:
            return None
        self._finish(report)
        return report

    def check_is_owner(self) -> None:
        if not self._is_owner():
            raise RunError(
                f"Another run began writing to {self.place.url} meanwhile, so this one stops. "
                "Do not let runs to one target overlap."
            )

    @contextmanager
    def blaming_other_runs(self) -> Iterator[None]:
        """A run that begins deletes this one's staged files, which shows as a storage error."""
        try:
            yield
        except RunError:
            self.check_is_owner()
            raise

    def commit(self, moves: Mapping[str, str], stale: set[str], report: Report) -> None:
        """`moves` takes staged files to their final paths."""
        place = self.place
        stale = stale.difference(moves.values())
        self.check_is_owner()
        resumes = (place.load(place.marker) or {}).get("runId") == self.run
        waiting = set(storage.files_under(self.folder)).intersection(moves)
        if any(not (resumes and storage.is_file(moves[path])) for path in moves.keys() - waiting):
            raise self._rows_gone()
        # Other people's files are not listed, as their paths may hold partition values.
        own = filter(place.could_write, (path.removeprefix(place.path("")) for path in stale))
        marker = {**report, "staleFiles": sorted(own)}
        self._write(place.marker, marker)
        storage.delete([place.report])
        storage.move(list(waiting), [moves[path] for path in waiting])
        storage.delete(sorted(stale))
        for folder in set(map(dirname, stale)) - {place.folder}:
            storage.prune(folder)
        if _is_log(report):
            storage.sync(moves.values())
        if not self._is_owner():  # These parts may have landed on top of the other run's.
            self._write(place.marker, marker)
        self.check_is_owner()
        self._write(place.report, report)
        self._finish(report)

    def append(self, moves: Mapping[str, str], report: Report) -> None:
        """Like `commit`, for files that join those of earlier runs."""
        self.check_is_owner()
        if not all(map(storage.is_file, moves)):
            raise self._rows_gone()
        inside = self.place.path("")
        relative = {
            old.removeprefix(inside): new.removeprefix(inside) for old, new in moves.items()
        }
        storage.sync(moves)
        self._write(self.place.pending, {**report, "moves": relative})
        if not self.committed():
            raise self._rows_gone()

    def _catch_up(self) -> None:
        """Finish an `append`, or take it back if someone has deleted what it had staged."""
        place = self.place
        if not (pending := Pending.at(place)):
            return
        if pending.is_whole:
            waiting = list(filter(storage.is_file, pending.moves))
            storage.move(waiting, [pending.moves[path] for path in waiting])
            storage.sync(pending.moves.values())
            self._write(place.report, pending.report)
        elif (place.load(place.report) or {}).get("runId") != pending.report["runId"]:
            storage.delete(list(pending.moves.values()))
        storage.delete([place.pending])

    def _rows_gone(self) -> RunError:
        return RunError(f"Staged rows are gone from {self.folder}. Can every worker reach it?")

    def _finish(self, report: Report) -> None:
        if (self.place.load(self.place.marker) or {}).get("runId") == self.run:
            storage.delete([self.place.marker])
            if _is_log(report):
                storage.sync([self.place.report])  # Its folder has just lost the marker.
        self._clear(self.place.staging if self._is_owner() else self.folder)

    def _is_owner(self) -> bool:
        if not storage.is_file(self.place.owner):
            return False
        with storage.open_file(self.place.owner) as file:
            return file.read() == self.run.encode()

    def _write(self, path: str, report: Report) -> None:
        content = f"{json.dumps(report, indent=2)}\n".encode()
        storage.write_whole(path, content, self.folder, durable=_is_log(report))

    def _clear(self, folder: str) -> None:
        storage.delete(storage.files_under(folder))
        storage.prune(folder)


def _is_log(report: Report) -> bool:
    """The source forgets what a change log has committed, so a log must survive a power cut."""
    return any("log" in table for table in report["tables"].values())
