"""The files that events arrive in."""

import glob
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from beam_xform import storage
from beam_xform.connectors.events.event import Event
from beam_xform.errors import guard


@dataclass(frozen=True)
class Folder:
    """Or a glob, or one file. Files go by their names below it, so that it can be moved."""

    url: str
    reader: Callable[[str], Iterator[Event]]

    def names(self) -> list[str]:
        """In natural order: 9 comes before 10."""
        if storage.is_file(self.url):
            paths = [self.url]
        else:
            is_glob = glob.has_magic(self.url)
            paths = storage.matching(self.url) if is_glob else storage.files_under(self.url)
        names = (path.removeprefix(self._root).lstrip("/") for path in paths)
        visible = (name for name in names if not re.search(r"(^|/)[._]|\.md$", name))
        return sorted(visible, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))

    def path(self, name: str) -> str:
        return storage.join(self._root, name)

    def version(self, name: str) -> str:
        return "{}@{}".format(*storage.version(self.path(name)))

    def events(self, name: str) -> Iterator[Event]:
        with guard(f"read {self.path(name)}"):
            yield from self.reader(self.path(name))

    def would_read(self, path: str) -> bool:
        if glob.has_magic(self.url):
            return storage.would_match(self.url, path)
        return storage.is_within(path, self.url) or storage.is_within(self.url, path)

    @cached_property
    def _root(self) -> str:
        if glob.has_magic(self.url) or storage.is_file(self.url):
            return posixpath.dirname(re.split(r"[*?[]", self.url)[0])
        return self.url.rstrip("/")
