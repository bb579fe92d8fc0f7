"""A folder of events as a log. There is no snapshot: the events include the first rows."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, cast

import msgspec

from beam_xform.connectors.base import CapturedTable, ChangeLog, Start
from beam_xform.connectors.changes.images import MISSING, Image, Images
from beam_xform.connectors.events.event import Event
from beam_xform.connectors.events.folder import Folder
from beam_xform.connectors.events.ledger import FileScan, Ledger
from beam_xform.connectors.events.ordering import in_order, without_repeats
from beam_xform.connectors.events.table import Cells, EventTable, to_array
from beam_xform.errors import Finding, RunError
from beam_xform.model.change import Changes, Op, Position
from beam_xform.model.names import quote


class Feed:
    """A late event is followed by the applied ones that come after it and touch its row, so that
    it cannot undo them. Other applied events are passed over."""

    def __init__(self, table: CapturedTable, images: Images, ledger: Ledger) -> None:
        self._source, self._name = cast(EventTable, table.table), table.name
        self._images, self._cells = images, Cells(self._source, table.columns)
        self._columns: list[str] = table.columns.names
        self._known = frozenset(self._source.schema.names)
        self._key = [self._columns.index(name) for name in table.key if name in self._columns]
        self._reach, self._since = ledger.reach(table.name), ledger.since.setdefault(table.name, {})
        self._disturbed: set[Hashable] = set()
        self._is_all_disturbed = False
        self._deleted: tuple[str, Image] | None = None
        """Held back, as a change of key is a delete and an insert at one position."""
        self._last: tuple[str, Image | None, Image | None] | None = None

    def take(self, event: Event, is_new: bool) -> None:
        if not (is_new or self._disturbed or self._is_all_disturbed):
            return
        old, new = self._old(event), self._new(event)
        if event.position <= self._reach:
            keys = {repr([image[at] for at in self._key]) for image in (old, new) if image}
            is_touched = self._is_all_disturbed or not keys or not self._disturbed.isdisjoint(keys)
            if not (is_new or is_touched):
                return
            self._disturbed |= keys if self._key else set()
            self._is_all_disturbed |= event.operation == Op.TRUNCATE
        if self._deleted and self._deleted[0] == event.position and new and not old and self._key:
            old, self._deleted = self._deleted[1], None
        self.flush()
        if old and not new:
            self._deleted = event.position, old
        else:
            self._give(event.position, event.operation, old, new)

    def flush(self) -> None:
        if self._deleted:
            self._give(self._deleted[0], Op.DELETE, self._deleted[1], None)
        self._deleted = None

    def _give(self, position: str, operation: Op, old: Image | None, new: Image | None) -> None:
        # A connector that restarts repeats itself, even within a file.
        if self._key and self._last == (position, old, new):
            return
        self._last, size = (position, old, new), _size([*(old or ()), *(new or ())])
        if new and (old or operation == Op.UPDATE or MISSING in new):
            self._images.update(self._name, old, new, size)
        elif new:
            self._images.insert(self._name, new, size)
        elif old:
            self._images.delete(self._name, old, size)
        else:
            self._images.truncate(self._name)

    def _old(self, event: Event) -> Image | None:
        if event.old is None:
            return None
        image = self._cells.of(event, event.old, absent=MISSING)
        if not (event.has_old_key_only and self._key):
            return self._keyed(event, image)
        for at in self._key:
            image[at] = MISSING if image[at] is None else image[at]
        return self._keyed(event, [c if at in self._key else MISSING for at, c in enumerate(image)])

    def _new(self, event: Event) -> Image | None:
        if (row := event.new) is None:
            return None
        for name in self._columns:
            since = self._since.get(name)
            if name in row and (since is None or event.position < since):
                self._since[name] = event.position
            elif name not in row and since is not None and event.position > since:
                raise RunError(
                    f"{event.place} lacks {quote(name)}, which earlier events of {self._name} "
                    'have. Leave it out of "columns", and run with --replace.'
                )
        if not self._known.issuperset(row):
            self._images.leave_behind(self._name, [name for name in row if name not in self._known])
        return self._keyed(event, self._cells.of(event, row))

    def _keyed(self, event: Event, image: list[Any]) -> Image:
        for at in self._key:
            if image[at] is MISSING:
                raise RunError(
                    f"{event.place} does not give {quote(self._columns[at])}, so its row cannot be "
                    'found. Set "primaryKey" to the key that the source logs.'
                )
        return image


def _size(image: Image) -> int:
    return sum(len(cell) for cell in image if isinstance(cell, str | bytes | list))


@dataclass(frozen=True)
class EventLog(ChangeLog):
    folder: Folder
    tables: Sequence[CapturedTable]

    def assess(self, position: Position | None) -> Iterator[Finding]:
        yield from ()

    def start(self, abandoned: Position | None) -> AbstractContextManager[Start]:
        return nullcontext(Start(msgspec.to_builtins(Ledger())))

    def end(self, after: Position) -> Position | None:
        # Pairs, as JSON need not keep the order of an object.
        present = [[name, self.folder.version(name)] for name in self.folder.names()]
        applied = {
            name: file.version for name, file in msgspec.convert(after, Ledger).files.items()
        }
        is_behind = any(applied.get(name) != version for name, version in present)
        return {"present": present} if is_behind else None

    def read(self, after: Position, until: Position) -> Iterator[Changes | Position]:
        ledger = msgspec.convert(after, Ledger)
        images = Images(self.tables, lambda table, field, cells: to_array(field, cells))
        tables = {cast(EventTable, table.table).table_name: table for table in self.tables}
        feeds = {table_name: Feed(table, images, ledger) for table_name, table in tables.items()}
        names = {table_name: table.name for table_name, table in tables.items()}
        runs = FileScan(self.folder, names, ledger).runs(dict(until["present"]))
        for entry in without_repeats(in_order(runs)):
            feeds[entry.event.table_name].take(entry.event, entry.is_new)
            if images.is_full:
                yield from images.drain()
        for feed in feeds.values():
            feed.flush()
        yield from images.drain()
        yield msgspec.to_builtins(ledger)
