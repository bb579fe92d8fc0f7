"""Files on the local disk, in a bucket, or wherever Beam's FileSystems reach, by literal names."""

import os
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from typing import BinaryIO, TypeVar

from apache_beam.io.filesystems import FileSystems

from beam_xform.errors import invalid, missing_extra
from beam_xform.storage import globs
from beam_xform.storage.base import Store, Version, in_threads, is_local, join
from beam_xform.storage.beam import BeamStore
from beam_xform.storage.local import (
    LocalDisk,
    cannot_list,
    locking,
    passed_over,
    prune,
    start_sync,
    sync,
    unlisted_folders,
)
from beam_xform.storage.objects import Settings

__all__ = [
    "Version",
    "cannot_list",
    "canonical",
    "check_gcp_extra",
    "check_scheme",
    "checksum",
    "create",
    "delete",
    "each",
    "exclusively",
    "files_under",
    "is_empty",
    "is_file",
    "is_local",
    "is_within",
    "join",
    "locking",
    "matching",
    "move",
    "open_file",
    "passed_over",
    "prune",
    "read_text",
    "start_sync",
    "sync",
    "unlisted_folders",
    "version",
    "versions_under",
    "would_match",
    "write_whole",
]

Result = TypeVar("Result")
_DISK = LocalDisk()


def _store(path: str) -> Store:
    match FileSystems.get_scheme(path):
        case None:
            return _DISK
        case "gs":
            check_gcp_extra("A gs:// location")
            from beam_xform.storage import gcs

            return gcs.connect(Settings.current())
        case "s3":
            _check_extra("boto3", "aws", "An s3:// location")
            from beam_xform.storage import s3

            return s3.connect(Settings.current())
        case _:
            return BeamStore(path)


def check_scheme(path: str) -> None:
    _store(path)


def check_gcp_extra(need: str) -> None:
    _check_extra("google.cloud.storage", "gcp", need)


def _check_extra(module: str, extra: str, need: str) -> None:
    try:
        import_module(module)
    except ImportError:
        raise missing_extra(extra, need) from None


def canonical(path: str) -> str:
    return os.path.realpath(path) if is_local(path) else path.rstrip("/")


def is_within(path: str, folder: str) -> bool:
    return join(canonical(path), "").startswith(join(canonical(folder), ""))


def is_file(path: str) -> bool:
    return _store(path).is_file(path)


def version(path: str) -> Version:
    return _store(path).version(path)


def checksum(path: str) -> str:
    """Changes with the file's content. A bucket has one ready, and any other file is read whole."""
    return _store(path).checksum(path)


def is_empty(path: str) -> bool:
    return is_file(path) and not version(path)[0]


def each(paths: Sequence[str], ask: Callable[[str], Result]) -> list[Result]:
    """Calls `ask` for each path, in threads if the calls have to wait for the network."""
    return list(map(ask, paths)) if all(map(is_local, paths)) else in_threads(ask, paths)


def matching(pattern: str) -> list[str]:
    """The files that a glob matches. The rules are in `globs`."""
    return sorted(set(_store(pattern).matching(pattern)))


def would_match(pattern: str, path: str) -> bool:
    """Whether it would on some store."""
    return globs.matcher(pattern)(path)


def files_under(folder: str) -> list[str]:
    """Lists the files at any depth, but on a local disk no name that starts with a dot.

    Broken links are included, and so are unreadable folders, which end in a slash.
    """
    return sorted(_store(folder).files_under(folder))


def versions_under(folder: str) -> dict[str, Version]:
    """The `version` of each file below the folder. In a bucket it takes only the listing."""
    return dict(sorted(_store(folder).versions_under(folder)))


def open_file(path: str) -> BinaryIO:
    return _store(path).open(path)


def read_text(path: str, what: str, limit: int) -> str:
    """A small UTF-8 file that the job is made of. `what` names it in errors."""
    if not is_file(path):
        raise invalid("missing-file", f"There is no {what} at {path}. Check the path.")
    if version(path)[0] > limit:
        raise invalid("too-large", f"The {what} {path} is over the limit of {limit >> 20} MiB.")
    with open_file(path) as file:
        content = file.read()
    with suppress(UnicodeDecodeError):
        return content.decode("utf-8-sig")
    raise invalid("not-utf-8", f"The {what} {path} is not UTF-8 text. Save it as UTF-8.")


def create(path: str) -> AbstractContextManager[BinaryIO]:
    return _store(path).create(path)


def write_whole(path: str, content: bytes, scratch: str, durable: bool = False) -> None:
    """Writes the file so that nobody sees half of it. If `durable`, not even after a power cut."""
    draft = join(scratch, uuid.uuid4().hex)
    with create(draft) as file:
        file.write(content)
    if durable:
        sync([draft])
    move([draft], [path])
    if durable:
        sync([path])


def move(sources: Sequence[str], destinations: Sequence[str]) -> None:
    """Within one store. In a bucket, each file is for a while in both places."""
    if sources:
        _store(sources[0]).move(sources, destinations)


def delete(paths: Sequence[str]) -> None:
    """Deletes those of the files that exist. All are in one bucket, or on one file system."""
    if paths:
        _store(paths[0]).delete(paths)


def exclusively(lock: str) -> AbstractContextManager[None]:
    """In a bucket, waits until nobody else is in a block with that lock file. It may be nested.

    Other stores have no conditional writes, so there it does nothing.
    """
    return _store(lock).exclusively(lock)
