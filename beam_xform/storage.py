"""Files at any location that Beam's FileSystems serves, with names taken literally."""

import errno
import glob
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http import HTTPStatus
from importlib import import_module
from itertools import filterfalse
from pathlib import Path
from typing import BinaryIO, TypeVar, cast

from apache_beam.io.filesystem import BeamIOError, CompressionTypes, FileMetadata
from apache_beam.io.filesystems import FileSystems

from beam_xform.errors import JobError, RunError, invalid, missing_extra
from beam_xform.model.partitions import shown

Result = TypeVar("Result")
_ADVICE = {
    HTTPStatus.UNAUTHORIZED: "Sign in, or provide credentials.",
    HTTPStatus.FORBIDDEN: "Give this account access to the bucket.",
    HTTPStatus.NOT_FOUND: "Check that the bucket exists, and that nothing else is changing it.",
}


def is_local(path: str) -> bool:
    return FileSystems.get_scheme(path) is None


def check_scheme(path: str) -> None:
    scheme = FileSystems.get_scheme(path)
    if scheme == "gs":
        check_gcp_extra("A gs:// location")
    try:
        FileSystems.get_filesystem(path)
    except ValueError:
        raise invalid(
            "unsupported-url",
            f"Nothing installed serves {scheme}:// locations. Use a path, or install the "
            "apache-beam extra for that file system.",
        ) from None


def check_gcp_extra(need: str) -> None:
    try:
        import_module("google.cloud.storage")
    except ImportError:
        raise missing_extra("gcp", need) from None


@contextmanager
def _reporting_status(path: str) -> Iterator[None]:
    """Reports an object store's HTTP status, which `guard` would hide with the error's text."""
    try:
        yield
    except Exception as failure:
        if is_local(path) or not (status := _http_status(failure)):
            raise
        advice = _ADVICE.get(status, "Try again.")
        raise RunError(
            f"The storage answers {status} {status.phrase} for {shown(path)}. {advice}"
        ) from None


def _http_status(failure: object) -> HTTPStatus | None:
    """Finds the status, which Beam and each of Google's clients keep in a different place."""
    if isinstance(failure, BeamIOError):
        return next(
            filter(None, map(_http_status, (failure.exception_details or {}).values())), None
        )
    answered = getattr(getattr(failure, "response", None), "status_code", None)
    code = answered or getattr(failure, "code", failure)
    return next((status for status in HTTPStatus if status == code), None)


def join(folder: str, *parts: str) -> str:
    return "/".join([folder.rstrip("/"), *parts])


def canonical(path: str) -> str:
    return os.path.realpath(path) if is_local(path) else path.rstrip("/")


def is_within(path: str, folder: str) -> bool:
    return join(canonical(path), "").startswith(join(canonical(folder), ""))


def is_file(path: str) -> bool:
    if is_local(path):
        return os.path.isfile(path)
    with _reporting_status(path):
        return path.count("/") > 2 and not path.endswith("/") and bool(FileSystems.exists(path))


def version(path: str) -> tuple[int, float]:
    """The file's size and time of last change."""
    with _reporting_status(path):
        metadata = FileSystems.get_filesystem(path).metadata(path)
    return metadata.size_in_bytes, metadata.last_updated_in_seconds


def is_empty(path: str) -> bool:
    return is_file(path) and not version(path)[0]


def each(paths: Sequence[str], ask: Callable[[str], Result]) -> list[Result]:
    """Calls `ask` for each path, in threads if the calls have to wait for the network."""
    if all(map(is_local, paths)):
        return list(map(ask, paths))
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(ask, paths))


def matching(pattern: str) -> list[str]:
    if is_local(pattern):  # Beam's own listing does not follow a link to a folder.
        # A broken link is kept, so that reading it fails.
        paths = filter(os.path.lexists, glob.glob(pattern, recursive=True))
        return sorted(filterfalse(os.path.isdir, paths))
    with _reporting_status(pattern):
        found: list[FileMetadata] = FileSystems.match([pattern])[0].metadata_list
    return sorted(file.path for file in found if not file.path.endswith("/"))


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


def _can_list(folder: str) -> bool:
    with suppress(OSError), os.scandir(folder):
        return True
    return False


def cannot_list(folder: str) -> JobError:
    message = f"{shown(folder)} is a folder that cannot be listed. Give this account access."
    return invalid("no-source", message)


def would_match(pattern: str, path: str) -> bool:
    return bool(re.match(FileSystems.get_filesystem(path).translate_pattern(pattern), path))


def files_under(folder: str) -> list[str]:
    """Lists the files at any depth, but on a local disk no name that starts with a dot.

    Broken links are included, and so are unreadable folders, which end in a slash.
    """
    if not is_local(folder):
        return matching(join(glob.escape(folder), "**"))
    found: list[str] = []

    def unlisted(failure: OSError) -> None:
        if not isinstance(failure, FileNotFoundError | NotADirectoryError):
            found.append(join(failure.filename, ""))

    for path, folders, files in os.walk(join(folder, ""), onerror=unlisted, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [join(path, name) for name in files if not name.startswith(".")]
    return sorted(found)


def open_file(path: str) -> BinaryIO:
    return cast(BinaryIO, FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED))


def read_text(path: str, what: str, limit: int) -> str:
    """A small UTF-8 file that the job is made of. `what` names it in errors."""
    check_scheme(path)
    if not is_file(path):
        raise invalid("missing-file", f"There is no {what} at {path}. Check the path.")
    if version(path)[0] > limit:
        raise invalid("too-large", f"The {what} {path} is over the limit of {limit >> 20} MiB.")
    with open_file(path) as file:
        content = file.read()
    with suppress(UnicodeDecodeError):
        return content.decode("utf-8-sig")
    raise invalid("not-utf-8", f"The {what} {path} is not UTF-8 text. Save it as UTF-8.")


@contextmanager
def create(path: str) -> Iterator[BinaryIO]:
    with (
        _reporting_status(path),
        FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED) as file,
    ):
        yield file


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


def move(sources: Sequence[str], destinations: Sequence[str]) -> None:
    for folder in {os.path.dirname(path) for path in destinations if is_local(path)}:
        os.makedirs(folder, exist_ok=True)
    if sources:
        with _reporting_status(sources[0]):
            FileSystems.rename(list(sources), list(destinations))


def delete(paths: Sequence[str]) -> None:
    """Delete those of the files that exist."""
    if patterns := [glob.escape(path) for path in paths if is_file(path)]:
        with _reporting_status(paths[0]):
            FileSystems.delete(patterns)


def prune(folder: str) -> None:
    """Remove the folder and those below it where they are empty. Object stores have none."""
    for path, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            os.rmdir(path)
