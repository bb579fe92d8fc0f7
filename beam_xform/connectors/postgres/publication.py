"""What the server knows of a job's slot, publication and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from beam_xform.connectors.base import CapturedTable
from beam_xform.connectors.changes.stops import START_AFRESH
from beam_xform.connectors.postgres.database import Postgres
from beam_xform.connectors.sql.database import Session
from beam_xform.connectors.sql.table import DatabaseTable
from beam_xform.errors import RunError
from beam_xform.model.names import quote

TableVersion = dict[str, Any]
"""Differs after any change to a table that would make the log miss rows or mean other values."""
_TEXT, _VARCHAR = 25, 1043

_SLOT = """
SELECT confirmed_flush_lsn::text, wal_status = 'lost', active FROM pg_replication_slots
WHERE slot_name = %s AND database = current_database() AND plugin = 'pgoutput'
"""
# Lists of columns and row filters came with version 15.
_PUBLISHED = """
SELECT r.prrelid, r.oid FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
WHERE p.pubname = %s AND p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate
  AND p.pubviaroot AND to_jsonb(r) ->> 'prqual' IS NULL
"""
_COLUMNS = """
SELECT given.name, attrelid, attname, attnum, atttypid, atttypmod
FROM unnest(%s::text[]) AS given (name) JOIN pg_attribute ON attrelid = to_regclass(given.name)
WHERE attnum > 0 AND NOT attisdropped
"""
_FILES = """
SELECT array_agg(pg_relation_filenode(part) ORDER BY part)
FROM unnest(%s::regclass[]) AS root,
  unnest(root || ARRAY(SELECT relid FROM pg_partition_tree(root))) AS part
"""


@dataclass(frozen=True)
class Slot:
    confirmed: str | None
    is_lost: bool
    is_in_use: bool

    @classmethod
    def named(cls, session: Session, name: str) -> Self | None:
        return next((cls(*row) for row in session.rows(_SLOT, name)), None)


def lsn(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def own(table: CapturedTable) -> DatabaseTable:
    assert isinstance(table.table, DatabaseTable)
    return table.table


def relation(table: CapturedTable) -> str:
    found = own(table).found
    return f"{Postgres.identifier(str(found.schema_name))}.{Postgres.identifier(found.table)}"


def type_of(oid: int, modifier: int) -> str:
    """A longer limit on text changes no value."""
    return "text" if oid in (_TEXT, _VARCHAR) else f"{oid}({modifier})"


def versions(
    session: Session, tables: Sequence[CapturedTable], publication: str
) -> dict[str, TableVersion]:
    published = dict(map(tuple, session.rows(_PUBLISHED, publication)))
    by_relation = {relation(table): table for table in tables}
    found: dict[str, TableVersion] = {
        t.name: {"oid": 0, "published": 0, "columns": {}} for t in tables
    }
    for name, oid, column, number, *kind in session.rows(_COLUMNS, list(by_relation)):
        table = by_relation[name]
        found[table.name].update(oid=oid, published=published.get(oid, 0))
        if table.columns.get_field_index(column) >= 0:
            found[table.name]["columns"][column] = [number, type_of(*kind)]
    return found


def is_published(session: Session, tables: Sequence[CapturedTable], publication: str) -> bool:
    return all(version["published"] for version in versions(session, tables, publication).values())


def publishing(tables: Sequence[CapturedTable], publication: str) -> str:
    """The statement that makes the publication."""
    members = ", ".join(f"ONLY {relation(table)}" for table in tables)
    options = "publish_via_partition_root = true"
    return f"CREATE PUBLICATION {publication} FOR TABLE {members} WITH ({options})"


def files(session: Session, tables: Sequence[CapturedTable]) -> object:
    """Differs once one of the tables has been rewritten or truncated."""
    return session.value(_FILES, list(map(relation, tables)))


def altered(table: str, column: str) -> RunError:
    return RunError(
        f"The column {quote(column)} of {table} was dropped, renamed or given another type. "
        f"{START_AFRESH}"
    )
