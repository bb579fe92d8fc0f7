"""The paths of a table's files, kept out of messages and the graph where they hold data."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from os.path import commonprefix
from posixpath import dirname
from typing import Any, Self

from beam_xform import storage
from beam_xform.errors import Finding, JobError, RunError, guard
from beam_xform.model import names, partitions


@dataclass(frozen=True, repr=False)
class FileList:
    """Other code refers to a file by its index here, and names it with `shown`."""

    _paths: "Sequence[str] | _Listing"
    root: str | None = None
    """The location that the job gives. The partition folders below it are columns."""
    in_clear: frozenset[str] = frozenset()
    """The partition columns whose values may be shown."""

    @cached_property
    def paths(self) -> Sequence[str]:
        if isinstance(self._paths, _Listing):
            return self._paths.paths(self.in_clear)
        return self._paths

    def partition_values(self, path: str) -> dict[str, str | None]:
        below = "" if self.root is None else path.removeprefix(self.root.rstrip("/"))
        return {each.column: each.value for each in partitions.partitions_of(below)}

    def shown(self, path: str) -> str:
        return partitions.shown(path, self.in_clear, self._numbers)

    def redacted(self, finding: Finding, path: str) -> Finding:
        return replace(finding, message=self._redact(finding.message, [path]))

    @contextmanager
    def reading(self, *paths: str) -> Iterator[None]:
        """Guards a reader's work on those files, and redacts their paths in its errors."""
        with guard(f"read {self.shown(paths[0])}"):
            try:
                yield
            except RunError as failure:
                raise RunError(self._redact(str(failure), paths)) from None
            except JobError as failure:
                raise JobError.of(
                    replace(finding, message=self._redact(finding.message, paths))
                    for finding in failure.findings
                ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return FileList, (self._for_workers, self.root, self.in_clear)

    @cached_property
    def _for_workers(self) -> "Sequence[str] | _Listing":
        if isinstance(self._paths, _Listing) or self.root is None:
            return self._paths
        if all(self.in_clear.issuperset(self.partition_values(path)) for path in self._paths):
            return self._paths
        return _Listing.of(self._paths, self.root, self.in_clear)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """Each partition folder's place among its siblings, in order of name."""
        folders = {p.folder for path in self.paths for p in partitions.partitions_of(path)}
        siblings: Counter[str] = Counter()
        numbers = {}
        for folder in sorted(folders):
            siblings[dirname(folder)] += 1
            numbers[folder] = siblings[dirname(folder)]
        return numbers

    def _redact(self, text: str, paths: Iterable[str]) -> str:
        for path in paths:
            text = text.replace(names.quote(path), names.quote(self.shown(path)))
            text = text.replace(path, self.shown(path))
        return text


@dataclass(frozen=True)
class _Listing:
    """Tells a worker how to find the paths by listing their folder again. It holds no value."""

    folder: str
    patterns: frozenset[str]
    """The paths with their values hidden. New files that match none of them are ignored."""
    positions: Sequence[int]
    """Where each of the table's files comes among those that match."""
    checksum: int

    @classmethod
    def of(cls, paths: Sequence[str], root: str, in_clear: Collection[str]) -> Self:
        patterns = frozenset(partitions.shown(path, in_clear) for path in paths)
        shared = commonprefix([*paths, *patterns])  # noqa: RUF071 (commonpath breaks gs://)
        folder = max(dirname(shared), root, key=len)
        found = _matching(folder, patterns, in_clear)
        positions = {path: position for position, path in enumerate(found)}
        if not all(path in positions for path in paths):
            raise _changed(folder)
        return cls(folder, patterns, [positions[path] for path in paths], _checksum(found))

    def paths(self, in_clear: Collection[str]) -> list[str]:
        found = _matching(self.folder, self.patterns, in_clear)
        if _checksum(found) != self.checksum:
            raise _changed(self.folder)
        return [found[position] for position in self.positions]


def _matching(folder: str, patterns: Collection[str], in_clear: Collection[str]) -> list[str]:
    return [p for p in storage.files_under(folder) if partitions.shown(p, in_clear) in patterns]


def _checksum(paths: Sequence[str]) -> int:
    return zlib.crc32("\n".join(paths).encode(errors="surrogateescape"))


def _changed(folder: str) -> RunError:
    where = partitions.shown_location(folder)
    return RunError(f"The partitions in {where} changed after the run began. Run the job again.")
