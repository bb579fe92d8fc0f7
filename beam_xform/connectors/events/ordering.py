"""Events of many files in the order of their positions, with few of them in memory."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, islice
from typing import Any, NamedTuple

from beam_xform.connectors.events.event import Event
from beam_xform.errors import RunError

BLOCK_EVENTS = 1024


class OrderedEvent(NamedTuple):
    """Sorts by position, and among equals in the order of arrival."""

    position: str
    is_new: bool
    file: int
    number: int
    event: Event


@dataclass
class EventFile:
    """A file's events, in any order."""

    name: str
    events: Callable[[], Iterable[Event]]
    applied: int
    """How many of the first ones an earlier pass took."""
    count: int = 0
    _lows: list[tuple[str, bool]] = field(default_factory=list)

    def note(self, event: Event) -> None:
        """Called for each event, in a first reading."""
        rank = (event.position, self.count >= self.applied)
        if self.count % BLOCK_EVENTS:
            rank = min(rank, self._lows.pop())
        self._lows.append(rank)
        self.count += 1

    def blocks(self, file: int) -> Iterator[tuple[tuple[Any, ...], Iterator[OrderedEvent]]]:
        """Each with a bound that its entries, and those of all later blocks, sort after."""
        entries = self._entries(file)
        bounds = reversed(list(accumulate(reversed(self._lows), min)))
        for number, bound in enumerate(bounds):
            yield (*bound, file, number * BLOCK_EVENTS), islice(entries, BLOCK_EVENTS)

    def _entries(self, file: int) -> Iterator[OrderedEvent]:
        number = -1
        for number, event in enumerate(islice(self.events(), self.count)):
            yield OrderedEvent(event.position, number >= self.applied, file, number, event)
        if number + 1 < self.count:
            raise RunError(f"{self.name} changed while it was being read. EventFile the job again.")


def in_order(runs: Sequence[EventFile]) -> Iterator[OrderedEvent]:
    """A block is read only when its turn may have come."""
    held: list[OrderedEvent] = []
    blocks = (run.blocks(file) for file, run in enumerate(runs))
    for bound, block in heapq.merge(*blocks, key=lambda pair: pair[0]):
        while held and held[0][:4] < bound:
            yield heapq.heappop(held)
        for entry in block:
            heapq.heappush(held, entry)
    yield from sorted(held)


def without_repeats(entries: Iterable[OrderedEvent]) -> Iterator[OrderedEvent]:
    """Events are delivered at least once. Where positions are coarse, or a table has no key, the
    same change can also happen twice, so only what another file has as often is a repeat."""
    for _, tied in groupby(entries, lambda entry: entry.position):
        most, in_file = Counter[bytes](), Counter[tuple[int, bytes]]()
        for entry in tied:
            event = entry.event
            if not event.is_snapshot:  # There can be too many of those to remember.
                content = repr((event.table_name, event.operation, event.old, event.new))
                digest = hashlib.blake2b(content.encode(), digest_size=16).digest()
                in_file[entry.file, digest] += 1
                if in_file[entry.file, digest] <= most[digest]:
                    continue
                most[digest] += 1
            yield entry
