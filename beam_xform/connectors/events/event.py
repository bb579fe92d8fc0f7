"""A change event, with nothing of its metadata but its table and its position."""

import base64
import hashlib
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from beam_xform.connectors.events.decoders import Decoder
from beam_xform.model.change import Op

Row = Mapping[str, Any]


class TableName(NamedTuple):
    database: str | None
    schema: str | None
    table: str


@dataclass(frozen=True, eq=False)
class EventSchema:
    """What a schema says of a table. Events with the same schema share one."""

    columns: Mapping[str, Decoder]
    key: tuple[str, ...] = ()


@dataclass(slots=True, repr=False)
class Event:
    place: str
    """For messages: the file, and where in it."""
    table_name: TableName
    position: str
    operation: Op
    old: Row | None
    new: Row | None
    event_schema: EventSchema | None
    is_snapshot: bool = False
    has_old_key_only: bool = False
    """Whether the other cells of `old` may be mere filling."""


def position(*parts: int | str) -> str:
    """Text that sorts as the parts do."""
    return "\t".join(f"{part:020}" if isinstance(part, int) else part for part in parts)


_TEXT = "__debezium_unavailable_value"
_BYTES = _TEXT.encode()
_SPELLINGS = frozenset(
    [_TEXT, _BYTES, _BYTES.hex(), base64.b64encode(_BYTES).decode(), f'{{"{_TEXT}":"{_TEXT}"}}']
)
_UUID = str(uuid.UUID(bytes=hashlib.md5(_BYTES, usedforsecurity=False).digest(), version=3))
_COLLECTIONS = (list(_BYTES), [_UUID], {_TEXT: _TEXT}, *([each] for each in _SPELLINGS))


def is_placeholder(value: Any) -> bool:
    if isinstance(value, str | bytes):
        return value in _SPELLINGS
    return isinstance(value, list | dict) and value in _COLLECTIONS
