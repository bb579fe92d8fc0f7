"""The settings, status and character sets of a server, which reading its binlog depends on."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from beam_xform.connectors.mysql.binlog.cells import Convert
from beam_xform.connectors.mysql.binlog.table_map import Unreadable
from beam_xform.connectors.mysql.database import THIS_TABLE, error_code
from beam_xform.connectors.sql.database import Row, Session

_UTF_8 = ("utf8", "utf8mb3", "utf8mb4")
_WIDE = {"ucs2": "utf-16-be", "utf16": "utf-16-be", "utf16le": "utf-16-le", "utf32": "utf-32-be"}
_BAD_SYNTAX = 1064


@dataclass
class Server:
    session: Session
    _recoders: dict[int, Convert | None] = field(default_factory=dict)

    @cached_property
    def is_mariadb(self) -> bool:
        return "MariaDB" in self.session.connection.get_server_info()

    @cached_property
    def settings(self) -> dict[str, str]:
        return {row[0]: row[1] for row in self.session.rows("SHOW GLOBAL VARIABLES")}

    def fold(self, name: str) -> str:
        """Normalises a table or database name, ignoring case if the server does."""
        return name if self.settings["lower_case_table_names"] == "0" else name.lower()

    def status(self) -> Row | None:
        """The binlog's last file and offset, then binlog_do_db and binlog_ignore_db."""
        try:
            rows = self.session.rows("SHOW MASTER STATUS")
        except Exception as failure:
            if error_code(failure) != _BAD_SYNTAX:
                raise
            rows = self.session.rows("SHOW BINARY LOG STATUS")  # Its name from MySQL 8.4 on.
        return next(iter(rows), None)

    def about(self, table: str, view: str, columns: str) -> list[Row]:
        sql = f"SELECT {columns} FROM information_schema.{view} WHERE {THIS_TABLE}"
        return self.session.rows(sql, table, table)

    def can_recode(self, charset: str) -> bool:
        sql = "SELECT maxlen FROM information_schema.character_sets WHERE character_set_name = %s"
        return charset in (*_UTF_8, *_WIDE) or self.session.value(sql, charset) == 1

    def recoder(self, collation: int) -> Convert | None:
        """A function from text in that collation to UTF-8, or None for binary data."""
        if collation not in self._recoders:
            self._recoders[collation] = self._recoder(next(self._charsets(collation)))
        return self._recoders[collation]

    def statement_text(self, raw: bytes, collation: int) -> str:
        """A statement is logged in its client's character set, and the names in it are too."""
        if collation and not raw.isascii():
            with suppress(Unreadable):
                raw = (self.recoder(collation) or bytes)(raw)
        return raw.decode(errors="replace")

    def _charsets(self, collation: int) -> Iterator[str]:
        # MariaDB's newer collations have their ids only in the second.
        for view in ("collations", "collation_character_set_applicability"):
            sql = f"SELECT character_set_name FROM information_schema.{view} WHERE id = %s"
            yield from (name for (name,) in self.session.rows(sql, collation))

    def _recoder(self, charset: str) -> Convert | None:
        if charset == "binary":
            return None
        if not self.can_recode(charset):
            raise Unreadable(f"text in {charset}, which cannot be read from it")
        if charset in _UTF_8:
            return bytes
        if codec := _WIDE.get(charset):
            return lambda raw: raw.decode(codec).encode()
        # The server supplies the mapping, because some of its character sets differ from Python's.
        each = (f"CONVERT(CHAR({code} USING {charset}) USING utf8mb4)" for code in range(256))
        (characters,) = self.session.rows(f"SELECT {', '.join(each)}")
        table = {code: character or "?" for code, character in enumerate(characters)}
        return lambda raw: raw.decode("latin-1").translate(table).encode()
