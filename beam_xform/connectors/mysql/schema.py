"""The database that a run writes to: what it holds, and the statements that change it."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from beam_xform.connectors.mysql.database import BAD_VALUE, THIS_TABLE
from beam_xform.connectors.sql.database import Row, Session
from beam_xform.connectors.sql.definition import OWN_PREFIX
from beam_xform.connectors.sql.taken import Keeper, Taken
from beam_xform.connectors.sql.target import OWN_COMMENT, identifier
from beam_xform.errors import RunError
from beam_xform.model import names

LONGEST_NAME = 64
Role = Literal["rows", "new", "old", "runs", "oldruns", "taken", "oldtaken", "changes"]
"""What a working table holds: staged rows, a table or the record of runs or of taken files on
either side of the swap, or staged changes."""
_PACKET_HEADER = 16
_ANY_DIGEST = "[0-9a-f]{12}"
_A_YEAR = 365 * 86_400
_REFERRING = """
SELECT constraint_name, table_name, constraint_schema
FROM information_schema.referential_constraints
WHERE unique_constraint_schema = database() AND referenced_table_name = CAST(%s AS BINARY)
ORDER BY 3, 2, 1
"""


@dataclass(frozen=True)
class ExistingTable:
    """A table, view or sequence that the target has."""

    is_table: bool
    is_own: bool


@dataclass(frozen=True)
class Schema(Keeper):
    session: Session

    @cached_property
    def name(self) -> str:
        return self.spelt(self.session.value("SELECT database()"))

    @cached_property
    def is_mariadb(self) -> bool:
        return "MariaDB" in self.session.connection.get_server_info()

    @cached_property
    def largest_statement(self) -> int:
        return int(self.session.value("SELECT @@max_allowed_packet")) - _PACKET_HEADER

    @cached_property
    def _lowers_names(self) -> bool:
        return bool(self.session.value("SELECT @@lower_case_table_names = 1"))

    def spelt(self, table: str) -> str:
        """The name as the catalogue has it."""
        return table.lower() if self._lowers_names else table

    def about(self, table: str, view: str, columns: str, rest: str = "") -> list[Row]:
        sql = f"SELECT {columns} FROM information_schema.{view} WHERE {THIS_TABLE} {rest}"
        return self.session.rows(sql, self.spelt(table), self.spelt(table))

    @property
    def taken(self) -> Taken:
        return Taken(self.session)

    def has(self, name: str) -> bool:
        return self.present(name) is not None

    def is_own(self, name: str) -> bool:
        return bool((present := self.present(name)) and present.is_own)

    def present(self, table: str) -> ExistingTable | None:
        for kind, comment in self.about(table, "tables", "table_type, table_comment"):
            return ExistingTable(kind in ("BASE TABLE", "SYSTEM VERSIONED"), OWN_COMMENT in comment)
        return None

    def referring_keys(self, table: str) -> list[Row]:
        """The name, table and database of each foreign key that refers to the table."""
        return self.session.rows(_REFERRING, self.spelt(table))

    def triggers(self, table: str) -> list[str]:
        rows = self.session.rows(
            "SELECT trigger_name FROM information_schema.triggers"
            " WHERE trigger_schema = database() AND event_object_table = CAST(%s AS BINARY)"
            " ORDER BY action_order",
            self.spelt(table),
        )
        return [name for (name,) in rows]

    def create(self, table: str, members: Iterable[str], comment: str = "") -> None:
        """The collation tells all different texts apart, even by a trailing space."""
        collation = "utf8mb4_nopad_bin" if self.is_mariadb else "utf8mb4_0900_bin"
        self.session.rows(
            f"CREATE TABLE IF NOT EXISTS {identifier(table)} ({', '.join(members)})"
            f" ENGINE=InnoDB ROW_FORMAT=DYNAMIC COLLATE={collation} COMMENT='{comment}'"
        )

    def copy(self, table: str, to: str) -> None:
        """Copies one of this tool's own tables, and does not commit its rows."""
        self.drop([to])
        self.session.rows(f"CREATE TABLE {to} LIKE {table}")
        self.session.rows(f"INSERT INTO {to} SELECT * FROM {table}")

    def write(self, statement: str | bytes) -> int:
        """Counts the rows written. Fails where even a strict server only notes a changed value."""
        from pymysql import DataError

        with closing(self.session.connection.cursor()) as cursor:
            count = int(cursor.execute(statement))
            for _, code, text in self.session.rows("SHOW WARNINGS") if cursor.warning_count else ():
                if code in BAD_VALUE:
                    raise DataError(code, text)
        return count

    def working_tables(self, tables: Sequence[str] | None, run: str = "") -> list[str]:
        """Those that the run has for these tables. Without a run, or tables, those of all."""
        wanted = "|".join(map(_digest, tables)) if tables is not None else _ANY_DIGEST
        pattern = re.compile(f"{OWN_PREFIX}_({wanted})_{_digest(run) if run else _ANY_DIGEST}_")
        rows = self.session.rows(
            "SELECT table_name FROM information_schema.tables"
            " WHERE table_schema = database() AND table_name LIKE %s",
            f"{OWN_PREFIX}%",
        )
        return [name for (name,) in rows if pattern.match(name)]

    def drop(self, tables: Iterable[str]) -> None:
        """Foreign keys between them are no obstacle. Like every change of structure, it commits."""
        if listed := ", ".join(map(identifier, tables)):
            with self.ignoring_foreign_keys():
                self.session.rows(f"DROP TABLE IF EXISTS {listed}")

    @contextmanager
    def ignoring_foreign_keys(self) -> Iterator[None]:
        self.session.rows("SET foreign_key_checks = 0")
        yield
        self.session.rows("SET foreign_key_checks = 1")

    def try_lock(self, purpose: str, seconds: int = 0) -> bool:
        """Takes a named lock, which lasts until the connection ends."""
        key = f"{OWN_PREFIX}_{_digest(names.listing([self.name, purpose]), 32)}"
        return bool(self.session.value("SELECT get_lock(%s, %s)", key, seconds))

    def lock(self, purpose: str) -> None:
        if not self.try_lock(purpose, _A_YEAR):
            raise RunError("The wait for another run's commit was interrupted. Run again.")


def working_name(table: str, run: str, role: Role) -> str:
    return f"{OWN_PREFIX}_{_digest(table)}_{_digest(run)}_{role}"


def _digest(text: str, length: int = 12) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]
