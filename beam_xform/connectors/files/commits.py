"""Recognises the output of a Spark or Hadoop job that has not committed."""

import re
from collections.abc import Iterator, Sequence
from posixpath import basename, dirname

from beam_xform import storage
from beam_xform.connectors.files import file_names
from beam_xform.errors import RunError
from beam_xform.model.partitions import is_partition, shown_location

_DATABRICKS_PART = re.compile(r"part-\d+-tid-(\d+)-")


def check_are_committed(paths: Sequence[str]) -> None:
    parts = list(filter(file_names.is_part, paths))
    folders = sorted({folder for part in parts for folder in _output_folders(part)})
    storage.each(folders, _check_has_no_temporary_files)
    started = {
        storage.join(dirname(part), f"_started_{found[1]}")
        for part in parts
        if (found := _DATABRICKS_PART.match(basename(part)))
    }
    storage.each(sorted(started), _check_transaction)


def _output_folders(part: str) -> Iterator[str]:
    """The folders that the job may have been told to write to."""
    yield (folder := dirname(part))
    while is_partition(basename(folder)):
        yield (folder := dirname(folder))


def _check_has_no_temporary_files(folder: str) -> None:
    temporary, success = (storage.join(folder, name) for name in ("_temporary", "_SUCCESS"))
    try:
        is_unfinished = storage.files_under(temporary) and not storage.is_file(success)
    except RunError:  # An account need not be allowed to list above the source.
        return
    if is_unfinished:
        raise RunError(
            f"{shown_location(folder)} has _temporary files and no _SUCCESS, so rows may be "
            "missing. Let the job that writes it finish, or delete _temporary."
        )


def _check_transaction(started: str) -> None:
    folder, transaction = started.rsplit("/_started_", 1)
    if storage.is_file(started) and not storage.is_file(f"{folder}/_committed_{transaction}"):
        raise RunError(
            f"{shown_location(folder)} has parts of the transaction {transaction}, which was never "
            "committed, so rows may be missing or repeated. VACUUM the folder in Databricks."
        )
