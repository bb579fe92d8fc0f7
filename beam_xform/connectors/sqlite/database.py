"""A SQLite file."""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform import systems
from beam_xform.connectors.sql.database import Cells, Database, Definitions, Session, cells_of
from beam_xform.connectors.sql.definition import Column, Definition, keys_from
from beam_xform.connectors.sqlite.columns import column
from beam_xform.job import spec
from beam_xform.model import arrays, types

_BUSY_SECONDS = 60
_TOKEN = r"""(?s)--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|`[^`]*`|\[[^]]*]|."""
_REASONS = {
    "SQLITE_BUSY": f"another program has kept the file locked for {_BUSY_SECONDS} seconds",
    "SQLITE_CANTOPEN": "the file cannot be opened. Check its permissions, and its folder's",
    "SQLITE_CONSTRAINT": "a constraint or trigger of the table refuses a row",
    "SQLITE_CORRUPT": "the file is damaged",
    "SQLITE_ERROR": "a table or column is gone, or its formula fails or needs an extension",
    "SQLITE_FULL": "the disk is full",
    "SQLITE_NOTADB": "the file is not a SQLite database, or is encrypted",
    "SQLITE_READONLY": "the file or its folder is read-only",
}


class Sqlite(Database):
    title = "SQLite"
    name = ""
    estimates_size = False

    @property
    def path(self) -> str:
        return self.url.removeprefix(systems.SQLITE_PREFIX)

    def connect(self, writes: bool) -> sqlite3.Connection:
        if not writes and not os.path.isfile(self.path):
            raise self.unreachable("there is no such file. An absolute path takes a fourth slash")
        uri = f"{Path(self.path).as_uri()}?mode={'rwc' if writes else 'ro'}"
        # An abandoned reader is closed by the garbage collector, which may run in any thread.
        return sqlite3.connect(
            uri, _BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False
        )

    def explain(self, failure: Exception) -> str | None:
        if not isinstance(failure, sqlite3.Error):
            return None
        code = getattr(failure, "sqlite_errorname", type(failure).__name__)
        return _REASONS.get("_".join(code.split("_")[:2]), f"it reports {code}")

    @staticmethod
    def identifier(name: str) -> str:
        # In double quotes, the name of a column that has gone would be taken for a string.
        return "`" + name.replace("`", "``") + "`"

    def can_search(self, column: Column) -> bool:
        # SQLite keeps a value as it was written: padded, in capitals, or as a number in a column
        # that has no type.
        is_untyped = pa.binary() in column.alternatives
        has_spellings = is_untyped or column.is_padded or column.field.type == types.UUID
        return super().can_search(column) and not has_spellings

    def text_literals(self, text: pa.StringArray) -> pa.StringArray:
        quoted = arrays.concat("'", pc.replace_substring(text, "'", "''"), "'")
        return pc.replace_substring(quoted, "\0", "' || char(0) || '")

    def row_list(self, rows: str, relation: str, columns: Sequence[str]) -> str:
        return f"SELECT * FROM (VALUES {rows})"  # With a plain list, it would not use an index.

    def tables(self, session: Session) -> Iterator[tuple[spec.Table, bool]]:
        for name, kind in session.rows(
            "SELECT name, type FROM pragma_table_list"
            " WHERE schema = 'main' AND type <> 'shadow' AND name NOT GLOB 'sqlite_*' ORDER BY name"
        ):
            # A full-text index, which is a virtual table, repeats another table's text.
            yield spec.Table(table=name), kind != "table"

    def catalogue(self, session: Session, tables: Sequence[spec.Table]) -> Definitions:
        # There is no round trip to save, and one virtual table's error would fail a bulk query.
        return partial(self._definition, session)

    def restart(self, session: Session) -> None:
        session.connection.text_factory = str

    def _definition(self, session: Session, table: spec.Table) -> Definition:
        name = table.table
        found = session.rows(
            'SELECT name, upper(type), "notnull", pk FROM pragma_table_xinfo(?) WHERE hidden <> 1',
            name,
        )
        primary = [("", True, row[0]) for row in sorted(found, key=lambda row: row[3]) if row[3]]
        unique = session.rows(
            "SELECT i.name, 0, c.name FROM pragma_index_list(?) i, pragma_index_info(i.name) c"
            ' WHERE i."unique" AND NOT i.partial ORDER BY i.name, c.seqno',
            name,
        )
        foreign = session.rows(
            'SELECT f.id, t.name, f."from", c.name FROM pragma_foreign_key_list(?) f'
            " JOIN sqlite_master t ON t.type = 'table' AND t.name = f.\"table\" COLLATE NOCASE"
            " JOIN pragma_table_xinfo(t.name) c"
            ' ON coalesce(c.name = f."to" COLLATE NOCASE, c.pk = f.seq + 1) ORDER BY f.id, f.seq',
            name,
        )
        # A primary key may hold NULL, unless it is an alias of the rowid, which has no index.
        is_row_id = primary and not session.value(
            "SELECT 1 FROM pragma_index_list(?) WHERE origin = 'pk'", name
        )
        columns = [
            column(each, declared, not (not_null or (in_key and is_row_id)))
            for each, declared, not_null, in_key in found
        ]
        keys = keys_from(primary + unique, foreign)
        defaulted = session.rows(
            "SELECT name FROM pragma_table_info(?) WHERE dflt_value IS NOT NULL OR (pk AND ?)",
            *(name, bool(is_row_id)),
        )
        return Definition(
            self.identifier(name),
            columns,
            keys,
            _formulas(session, name),
            defaulted=[each for (each,) in defaulted],
        )

    def size(self, session: Session, table: spec.Table) -> int:
        return int(session.value(f"SELECT count(*) FROM {self.identifier(table.table)}"))

    def sample(self, session: Session, select: str) -> Iterator[Cells]:
        session.connection.text_factory = bytes
        return cells_of(list(map(_as_bytes, row)) for row in session.connection.execute(select))


def _formulas(session: Session, table: str) -> list[tuple[str, str]]:
    """Each generated column's definition, cut from the CREATE statement, its only record."""
    generated = session.rows("SELECT cid, name FROM pragma_table_xinfo(?) WHERE hidden > 1", table)
    sql = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?"
    members, depth = [""], 0
    for token in re.findall(_TOKEN, session.value(sql, table) if generated else ""):
        depth += (token == "(") - (token == ")")
        if token == "," and depth == 1:
            members.append("")
        elif depth and not token.startswith(("--", "/*")):
            members[-1] += token
    return [(name, members[place]) for place, name in generated]


def _as_bytes(value: Any) -> bytes | None:
    # SQLite's own cast keeps only 15 digits of a float.
    return value if value is None or type(value) is bytes else b"%r" % value
