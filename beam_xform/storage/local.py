"""The local disk, and what only it has: real folders, links, and writes that wait in memory."""

import errno
import fcntl
import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import filterfalse
from pathlib import Path
from typing import BinaryIO

from beam_xform.errors import JobError, invalid
from beam_xform.model.partitions import shown
from beam_xform.storage import globs
from beam_xform.storage.base import Store, Version, is_local, join

_locked: ContextVar[tuple[str, ...]] = ContextVar("folders", default=())


class LocalDisk(Store):
    def is_file(self, path: str) -> bool:
        return os.path.isfile(path)

    def version(self, path: str) -> Version:
        status = os.stat(path)
        return status.st_size, status.st_mtime

    def matching(self, pattern: str) -> Iterable[str]:
        found = glob.glob(pattern, recursive=True)
        # A broken link is kept, so that reading it fails.
        return filterfalse(os.path.isdir, filter(os.path.lexists, found))

    def files_under(self, folder: str) -> Iterable[str]:
        found: list[str] = []

        def unlisted(failure: OSError) -> None:
            if not isinstance(failure, FileNotFoundError | NotADirectoryError):
                found.append(join(failure.filename, ""))

        for path, folders, files in os.walk(join(folder, ""), onerror=unlisted, followlinks=True):
            folders[:] = [name for name in folders if not name.startswith(".")]
            found += [join(path, name) for name in files if not name.startswith(".")]
        return found

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def create(self, path: str) -> BinaryIO:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        return open(path, "wb")

    def move(self, sources: Sequence[str], destinations: Sequence[str]) -> None:
        for folder in set(map(os.path.dirname, destinations)):
            os.makedirs(folder, exist_ok=True)
        for source, destination in zip(sources, destinations, strict=True):
            os.rename(source, destination)

    def delete(self, paths: Sequence[str]) -> None:
        for path in filter(os.path.isfile, paths):
            os.remove(path)


@contextmanager
def locking(folder: str) -> Iterator[None]:
    """Makes the folder, and waits until nobody else is in a block with it. It may be nested."""
    if folder in _locked.get():
        yield
        return
    os.makedirs(folder, exist_ok=True)
    descriptor, outer = os.open(folder, os.O_RDONLY), _locked.set((*_locked.get(), folder))
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        _locked.reset(outer)
        os.close(descriptor)


def unlisted_folders(pattern: str) -> list[str]:
    """The local folders that a glob would look into but cannot list. Each ends in a slash."""
    if not is_local(pattern):
        return []
    parts = pattern.split("/")
    entered = {
        join("/".join(parts[: depth + (part == "**")]), "")
        for depth, part in enumerate(parts)
        if glob.has_magic("/".join(parts[: depth + 1]))
    }
    folders = {folder for each in entered for folder in glob.glob(each, recursive=True)}
    return sorted(filterfalse(_can_list, folders))


def passed_over(pattern: str) -> list[str]:
    """The local files that a glob such as `**.csv` does not match, and would in a bucket."""
    if not is_local(pattern) or not (deeper := globs.spellings(pattern)[1:]):
        return []
    disk = LocalDisk()
    found = {path for spelling in deeper for path in disk.matching(spelling)}
    return sorted(found.difference(disk.matching(pattern)))


def _can_list(folder: str) -> bool:
    with suppress(OSError), os.scandir(folder):
        return True
    return False


def cannot_list(folder: str) -> JobError:
    message = f"{shown(folder)} is a folder that cannot be listed. Give this account access."
    return invalid("no-source", message)


def sync(files: Iterable[str]) -> None:
    """Makes local files, and their names, survive a power cut. An object store does so itself."""
    paths = [Path(file).resolve() for file in files if is_local(file)]
    folders = {folder for path in paths for folder in path.parents}
    # A folder that this account cannot change has no new name to lose.
    for path in [*paths, *(f for f in folders if os.access(f, os.R_OK | os.W_OK))]:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as failure:
            if failure.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
                raise
        finally:
            os.close(descriptor)


def start_sync(file: str) -> None:
    """Has a local file go to the disk in the background, so that `sync` has less to wait for."""
    if is_local(file) and hasattr(os, "posix_fadvise"):  # macOS lacks it.
        with suppress(OSError), open(file, "rb") as opened:  # It is only advice.
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def prune(folder: str) -> None:
    """Remove the folder and those below it where they are empty. Object stores have none."""
    for path, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            os.rmdir(path)
