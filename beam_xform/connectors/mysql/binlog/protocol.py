"""The events that a server sends to a replica."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from beam_xform.connectors.sql.database import Session

_DUMP_COMMAND = 0x12
_STOP_AT_THE_END = 1
_HEADER = struct.Struct("<xIBIIIH")
_CHECKSUM_BYTES = 4
_CRC32 = 1


class EventType(IntEnum):
    QUERY = 2
    ROTATE = 4
    FORMAT = 15
    COMMIT = 16
    LOAD_DATA = 18
    TABLE_MAP = 19
    OLD_INSERT = 23
    OLD_UPDATE = 24
    OLD_DELETE = 25
    INCIDENT = 26
    INSERT = 30
    UPDATE = 31
    DELETE = 32
    PARTIAL_UPDATE = 39


COMPRESSED = frozenset([40, *range(165, 172)])


class EventReader(io.BytesIO):
    """Reads the numbers and strings that events are made of."""

    def number(self, size: int) -> int:
        return int.from_bytes(self.read(size), "little")

    def packed(self) -> int:
        first = self.read(1)[0]
        return first if first < 251 else self.number({252: 2, 253: 3, 254: 8}[first])

    def counted(self) -> bytes:
        return self.read(self.packed())

    def name(self) -> str:
        return self.read(self.number(1) + 1)[:-1].decode()

    def to_the_end(self) -> Iterator[Self]:
        end = len(self.getbuffer())
        while self.tell() < end:
            yield self


@dataclass(frozen=True, repr=False)
class BinlogEvent:
    kind: int
    body: bytes
    file: str
    origin: str
    """The id of the server that began the file, and when. Names recur after a reset or failover."""
    end: int
    """The offset at which it ends in the file, or 0 if the server does not give one."""


def events(session: Session, file: str, offset: int) -> Iterator[BinlogEvent]:
    """The events from that offset to the end of the log. The first describes the file's format."""
    # Unless it is told the capability, MariaDB rewrites its events as for an older replica.
    session.rows(
        "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE',"
        " @mariadb_slave_capability = 4"
    )
    # With the server id 0, this reader displaces no replica and no other job.
    request = struct.pack("<IHI", offset, _STOP_AT_THE_END, 0) + file.encode()
    connection = session.connection
    connection._execute_command(_DUMP_COMMAND, request)
    origin, trailer, next_file = "", 0, b""
    while not (packet := connection._read_packet()).is_eof_packet():
        data = packet.get_all_data()
        time, kind, server, _, end, _ = _HEADER.unpack_from(data)
        if kind == EventType.FORMAT:
            file, origin = next_file.decode() or file, f"{server}@{time}"
            trailer = _CHECKSUM_BYTES * (data[-_CHECKSUM_BYTES - 1] == _CRC32)
        body = data[_HEADER.size : len(data) - trailer]
        if kind == EventType.ROTATE:
            next_file = body[8:]
        else:
            yield BinlogEvent(kind, body, file, origin, end)
