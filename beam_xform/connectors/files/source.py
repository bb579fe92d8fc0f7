"""Which files make up which table."""

import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import cast
from urllib.parse import unquote

from beam_xform import storage
from beam_xform.connectors.base import Request, Source, SourceTable
from beam_xform.connectors.files import layout
from beam_xform.connectors.files.formats import FORMATS, format_of, stem
from beam_xform.connectors.files.table import FileTable
from beam_xform.errors import RunError, invalid, warning
from beam_xform.job import spec
from beam_xform.model import names
from beam_xform.model.findings import Note

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_FORMAT_LOG = re.compile(r"(.*/)(_delta_log/|metadata/[^/]*\.metadata\.json$)")


class FileSource(Source):
    def __init__(self, settings: spec.Source) -> None:
        storage.check_scheme(settings.url)
        super().__init__(settings)
        self.url = settings.url
        # The formats of change events select another source.
        self._format = cast(spec.FileFormat | None, settings.format)
        self._files: dict[str, list[str]] = {}
        self._is_one_file = storage.is_file(self.url)
        self._in_folder = [] if self._is_one_file else storage.files_under(self.url)
        self._is_glob = glob.has_magic(self.url) and not (self._is_one_file or self._in_folder)

    def tables(self, wanted: Sequence[spec.Table], note: Note) -> list[spec.Table]:
        placed = {entry.table: self._at(entry.path) for entry in wanted if entry.path}
        taken = {path for paths in placed.values() for path in paths}
        found: dict[str, list[str]] = defaultdict(list)
        if self._is_one_file or self._is_glob:
            named = [entry.table for entry in wanted if entry.table != spec.ALL]
            is_one_table = len(named) == 1 and (self._is_one_file or len(wanted) == 1)
            for path in self._matching(self.url):
                found[named[0] if is_one_table else stem(path)].append(path)
        else:
            for path in self._data_files(self.url, self._in_folder, taken, note):
                first, *rest = _below(self.url, path)
                found[layout.table_name(first) if rest else stem(first)].append(path)
        self._files = {**found, **placed}
        if not self._files:
            raise invalid(
                "no-source",
                f"There are no data files at {self.url}. Check the path; where files do not end "
                f'in .{", .".join(FORMATS)}, set "format" in "source".',
            )
        return [spec.Table(table=name) for name in self._files]

    def describe(self, request: Request, note: Note) -> SourceTable:
        paths = self._files[request.found.table]
        self._check_is_plain(paths[0])
        file_format = self._format_of(paths)
        reader = FORMATS[file_format].reader(self.settings, request, _is_own_output(paths[0]))
        root = self.url if self._in_folder else _root(self.url)
        partitions = {path: _partitions(root, path) for path in paths}
        table = FileTable.inspected(paths, reader, note)
        return replace(table, default_format=file_format).partitioned(partitions)

    def _format_of(self, paths: Sequence[str]) -> spec.FileFormat:
        match list({self._format or format_of(path) for path in paths}):
            case [file_format] if file_format:
                return file_format
        raise invalid(
            "unknown-format",
            f"The names of {names.listing(paths, 3)} do not show one format. Set "
            '"format" in "source", or choose the table\'s files with "path".',
        )

    def would_read(self, path: str) -> bool:
        if storage.canonical(path) in self._places:
            return True
        if self._is_glob:
            return storage.would_match(self.url, path)
        return storage.is_within(path, self.url)

    @cached_property
    def _places(self) -> set[str]:
        """Every file, and every folder above one."""
        places: set[str] = set()
        for path in map(storage.canonical, chain.from_iterable(self._files.values())):
            while path not in places:
                places.add(path)
                path = posixpath.dirname(path)
        return places

    @cached_property
    def _managed_folders(self) -> set[str]:
        return {found[1] for found in map(_TABLE_FORMAT_LOG.match, self._in_folder) if found}

    def _check_is_plain(self, path: str) -> None:
        for folder in filter(path.startswith, self._managed_folders):
            raise invalid(
                "unknown-format",
                f"{folder} is a Delta Lake or Iceberg table, whose files still hold deleted rows. "
                "Export it to plain Parquet first.",
            )

    def _at(self, path: str) -> list[str]:
        where = storage.join(self.url, path)
        paths = [] if storage.is_file(where) else storage.files_under(where)
        pattern = where if storage.is_file(where) else storage.join(glob.escape(self.url), path)
        paths = self._data_files(where, paths, set(), lambda _: None) or self._matching(pattern)
        if not paths:
            raise invalid("no-source", f'There are no data files at {where}. Check "path".')
        return paths

    def _matching(self, pattern: str) -> list[str]:
        if storage.is_file(pattern):
            return [pattern]
        return [path for path in storage.matching(pattern) if _is_visible(_root(pattern), path)]

    def _data_files(self, folder: str, paths: list[str], taken: set[str], note: Note) -> list[str]:
        paths = [path for path in paths if _is_visible(folder, path) and path not in taken]
        data = [path for path in paths if _may_hold(path, self._format)]
        others = sorted(set(paths).difference(data))
        if inside := [path for path in others if len(_below(folder, path)) > 1]:
            note(
                warning(
                    "file-passed-over",
                    f"Passed over, as the name shows no data format: {names.listing(inside, 3)}.",
                )
            )
        return data


def _may_hold(path: str, file_format: spec.FileFormat | None) -> bool:
    """Given a format, other names count too: exports end in .txt, or in .csv and hold tabs."""
    if (named := format_of(path)) or not file_format:
        return bool(named) and (
            file_format in (None, named) or {named, file_format} == {"csv", "tsv"}
        )
    extension = posixpath.splitext(path)[1].lower()
    return extension != ".md" and (extension != ".json" or file_format == "jsonl")


def _root(pattern: str) -> str:
    return posixpath.dirname(re.split(r"[*?[]", pattern)[0])


def _partitions(root: str, path: str) -> dict[str, str | None]:
    """Hive's convention, as in country=DE/part-0.parquet."""
    pairs = [
        map(unquote, name.split("=", 1)) for name in _below(root, path)[:-1] if "=" in name[1:]
    ]
    return {name: None if value == _HIVE_NULL else value for name, value in pairs}


def _below(folder: str, path: str) -> list[str]:
    return path.removeprefix(folder.rstrip("/")).strip("/").split("/")


def _is_visible(folder: str, path: str) -> bool:
    return not any(part.startswith(("_", ".")) for part in _below(folder, path))


def _is_own_output(path: str) -> bool:
    """Whether a finished run wrote the file. An unfinished one's output is no source."""
    for place in layout.destinations_that_may_hold(path):
        if storage.is_file(place.marker):
            raise RunError(f"{path} is part of an unfinished run. Run that job again first.")
        if storage.is_file(place.report):
            return path in place.listed_in(place.report)
    return False
