"""A folder of events as a log. There is no snapshot: the events include the first rows."""

import re
import zlib
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, cast

import msgspec

from beam_xform import storage
from beam_xform.connectors.base import CapturedTable, ChangeLog, Start
from beam_xform.connectors.changes.images import MISSING, Image, Images
from beam_xform.connectors.events import ordering
from beam_xform.connectors.events.event import CLOCK_SKEW_MS, Event
from beam_xform.connectors.events.folder import Folder, partition_columns
from beam_xform.connectors.events.ledger import FileScan, Ledger
from beam_xform.connectors.events.table import Cells, EventTable, to_array
from beam_xform.errors import Finding, RunError, error
from beam_xform.model.change import Changes, Claim, Op, Position
from beam_xform.model.names import fold, quote

_ZERO = re.compile(r"(AA==|1970-01-01.*|[0:.TZ+-]*|\{\}|\[\])")
"""How text spells the zero of a type, which Debezium gives a NOT NULL cell that is not logged."""


class Feed:
    """A late event is followed by the applied ones that come after it and touch its row, so that
    it cannot undo them. Other applied events are passed over."""

    def __init__(self, table: CapturedTable, images: Images, ledger: Ledger) -> None:
        self._source, self._name = _events_of(table), table.name
        self._images, self._cells = images, Cells(self._source, table.columns)
        self._columns: list[str] = table.columns.names
        self._known = frozenset(self._source.schema.names)
        self._key = [self._columns.index(name) for name in table.key if name in self._columns]
        self._reach, self._since = ledger.reach(table.name), ledger.since.setdefault(table.name, {})
        self._ledger, self._last_record = ledger, self._reach
        # A filter must not hold back a delete on the strength of a cell that may be a default.
        self._shows_deleted_rows = table.needs_whole_rows and not table.is_filtered
        self._disturbed: set[Hashable] = set()
        self._is_all_disturbed = False
        self._deleted: tuple[Event, Image] | None = None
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
        is_paired = self._deleted is not None and self._deleted[0].position == event.position
        if self._deleted and is_paired and new and not old and self._key:
            old, self._deleted = self._deleted[1], None
        self.flush()
        if old and not new:
            self._deleted = event, old
        else:
            self._images.claim = self._claim(event, is_new)
            self._give(event.position, event.operation, old, new)
        self._last_record = event.record

    def flush(self) -> None:
        if self._deleted:
            event, old = self._deleted
            self._give(event.position, Op.DELETE, self._deleted_row(event) or old, None)
        self._deleted = None

    def _claim(self, event: Event, is_new: bool) -> Claim:
        if not is_new or event.position < self._reach:
            return Claim.ANY_ROW
        if event.is_read:
            # Only the table's first snapshot cannot meet an older version of its rows.
            is_first = event.is_snapshot and event.position == min(self._since.values(), default="")
            return Claim.SAME_ROW if is_first else Claim.ANY_ROW
        if (overlaps_until := self._ledger.overlaps_until.get(self._name)) is not None:
            if 0 < event.committed_at < overlaps_until:
                return Claim.ANY_ROW
            if not (overlaps_until and event.committed_at > overlaps_until + CLOCK_SKEW_MS):
                return Claim.SAME_ROW
        # A connector that restarts can repeat the changes of one record in any order.
        return Claim.SAME_ROW if self._last_record.startswith(event.record) else Claim.NOTHING

    def _deleted_row(self, event: Event) -> Image | None:
        """The whole row, if PostgreSQL logged it. No field says so, but a cell that is more than
        NULL or zero shows it."""
        if not (event.has_old_key_only and event.old and self._shows_deleted_rows):
            return None
        key = [self._columns[at] for at in self._key]
        cells = (cell for name, cell in event.old.items() if name not in key)
        if any(cell and not (isinstance(cell, str) and _ZERO.fullmatch(cell)) for cell in cells):
            return self._cells.of(event, event.old, absent=MISSING)
        return None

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
        for table in self.tables:
            for finding in _events_of(table).review(table.columns.names):
                yield finding.at(table.name)
        try:
            self._names()
        except RunError as refusal:
            yield error("value-in-path", str(refusal))

    def start(self, abandoned: Position | None) -> AbstractContextManager[Start]:
        if abandoned:
            self._check_nothing_is_lost(abandoned)
        return nullcontext(Start(msgspec.to_builtins(Ledger())))

    def end(self, after: Position) -> Position | None:
        # Pairs, as JSON need not keep the order of an object.
        present = list(map(list, self._versions().items()))
        applied = {name: file["version"] for name, file in after["files"].items()}
        is_behind = any(applied.get(name) != version for name, version in present)
        return {"present": present} if is_behind else None

    def read(self, after: Position, until: Position) -> Iterator[Changes | Position]:
        ledger = Ledger.of(after)
        images = Images(self.tables, lambda table, field, cells: to_array(field, cells))
        tables = {_events_of(table).table_name: table for table in self.tables}
        feeds = {table_name: Feed(table, images, ledger) for table_name, table in tables.items()}
        keys = {table_name: table.key for table_name, table in tables.items()}
        entries = ordering.in_order(self._scan(ledger).runs(dict(until["present"])))
        entries = ordering.without_repeats(ordering.checked_against_clock(entries))
        for entry in ordering.checked_for_ties(entries, keys):
            feeds[entry.event.table_name].take(entry.event, entry.is_new)
            if images.is_full:
                yield from images.drain()
        for feed in feeds.values():
            feed.flush()
        yield from images.drain()
        yield msgspec.to_builtins(ledger)

    def _scan(self, ledger: Ledger) -> FileScan:
        names = {_events_of(table).table_name: table.name for table in self.tables}
        return FileScan(self.folder, names, ledger)

    def _versions(self) -> dict[str, str]:
        return {name: self.folder.version(name) for name in self._names()}

    def _names(self) -> list[str]:
        """The ledger stores them, so they must not hold values that the job holds back."""
        names = self.folder.names()
        in_paths = {fold(column) for name in names for column in partition_columns(name)}
        for table in self.tables:
            events = _events_of(table)
            for column in (name for name in events.schema.names if fold(name) in in_paths):
                if events.is_directed(column) or column not in table.columns.names:
                    raise RunError(
                        f"The paths of the files hold values of {quote(column)}, and the report "
                        "lists those paths. Have the sink partition by time or by another column."
                    )
        return names

    def _check_nothing_is_lost(self, abandoned: Position) -> None:
        """The consent names the position, so it does not carry over to a later loss."""
        consent = f"_accept-loss-{zlib.crc32(msgspec.json.encode(abandoned, order='sorted')):08x}"
        if storage.is_file(self.folder.path(consent)):
            return
        if not self._scan(Ledger.of(abandoned)).has_all_applied(self._versions()):
            raise RunError(
                "Events that the target was filled from are no longer in the files, so --replace "
                "would drop their rows. Bring those files back. If the files that are there hold "
                "all you want, as after a new snapshot, create the empty file "
                f"{self.folder.path(consent)} and run with --replace again."
            )


def _events_of(table: CapturedTable) -> EventTable:
    return cast(EventTable, table.table)
