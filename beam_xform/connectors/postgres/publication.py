"""What the server knows of a job's slot, publication and tables."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from beam_xform.connectors.base import CapturedTable
from beam_xform.connectors.changes.stops import START_AFRESH
from beam_xform.connectors.postgres.catalogue import qualified
from beam_xform.connectors.sql.database import Session
from beam_xform.connectors.sql.table import database_table
from beam_xform.errors import RunError
from beam_xform.model.names import quote

TableVersion = dict[str, Any]
"""What is stored of a table, to detect the DDL after which its log cannot be trusted.

It has the `oid` of the table, that of its place in the publication under `published`, and the
number and type of each replicated column under `columns`. `attributes` has an `Attribute` for every
column. The first release did not store those.
"""
GENERATED_COLUMNS_FROM = 180000
"""From this version on, stored generated columns can be published. They also have to be, where the
replica identity includes them, or the table refuses UPDATE and DELETE."""
_PUBLISH_GENERATED = "publish_generated_columns = stored"
_TEXT, _VARCHAR = 25, 1043
_NOT_IN_PREREQUISITE_STATE, _INVALID_COLUMN_REFERENCE = "55000", "42P10"

_SLOT = """
SELECT confirmed_flush_lsn::text, wal_status = 'lost', active FROM pg_replication_slots
WHERE slot_name = %s AND database = current_database() AND plugin = 'pgoutput'
"""
# Lists of columns and row filters came with version 15.
_PUBLISHED = """
SELECT r.prrelid, r.oid, translate(to_jsonb(r) ->> 'prattrs', '[]', '{}')::int[]
FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
WHERE p.pubname = %s AND p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate
  AND p.pubviaroot AND to_jsonb(r) ->> 'prqual' IS NULL
"""
_COLUMNS = """
SELECT given.name, attrelid, CASE WHEN attisdropped THEN '' ELSE attname END, attnum,
  attgenerated <> '', atttypid, atttypmod
FROM unnest(%s::text[]) AS given (name) JOIN pg_attribute ON attrelid = to_regclass(given.name)
WHERE attnum > 0 ORDER BY attnum
"""
_OWNS = "SELECT pg_has_role(pubowner, 'USAGE') FROM pg_publication WHERE pubname = %s"
_DELETABLE = """
SELECT c.oid::regclass::text FROM unnest(%s::regclass[]) AS root, pg_class c
WHERE c.oid = ANY (root || ARRAY(SELECT relid FROM pg_partition_tree(root)))
  AND c.relkind = 'r' AND has_table_privilege(c.oid, 'DELETE')
  AND has_schema_privilege(c.relnamespace, 'USAGE')
"""
_FILE_NODES = """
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


class Attribute(NamedTuple):
    """A column, replicated or not."""

    number: int
    name: str
    """Empty if it is dropped, and its last name is not known."""
    is_always_logged: bool


def lsn(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) * 2**32 + int(low, 16)


def relation(table: CapturedTable) -> str:
    return qualified(database_table(table).found)


def type_of(oid: int, modifier: int) -> str:
    """Names a type for comparison. All text types are one, as a new limit changes no value."""
    return "text" if oid in (_TEXT, _VARCHAR) else f"{oid}({modifier})"


def versions(
    session: Session, tables: Sequence[CapturedTable], publication: str
) -> dict[str, TableVersion]:
    published = {oid: rest for oid, *rest in session.rows(_PUBLISHED, publication)}
    by_relation = {relation(table): table for table in tables}
    found: dict[str, TableVersion] = {
        t.name: {"oid": 0, "published": 0, "columns": {}, "attributes": []} for t in tables
    }
    for name, oid, column, number, is_generated, *kind in session.rows(_COLUMNS, list(by_relation)):
        table = by_relation[name]
        version = found[table.name]
        membership, column_list = published.get(oid, (0, None))
        version.update(oid=oid, published=membership)
        is_logged = number in column_list if column_list else not is_generated
        version["attributes"].append([number, column, bool(column) and is_logged])
        if table.columns.get_field_index(column) >= 0:
            version["columns"][column] = [number, type_of(*kind)]
    return found


def column_numbers(logged: Sequence[str], then: TableVersion, now: TableVersion) -> dict[str, int]:
    """Tells which column each name in a Relation message stood for, from its place in the message.

    A name alone proves nothing, as two columns can swap names and swap back between two passes.
    The message lists columns by number, without the dropped and the unpublished ones. So a column
    that it may lack is taken to be there only if the next name is that column's. The result is
    empty if the message has more names than that accounts for.
    """
    old, new = _attributes(then), _attributes(now)
    unused = set(logged) - {attribute.name for attribute in new.values()}
    replicated = {number for number, _ in then["columns"].values()}

    def is_there(current: Attribute, name: str) -> bool:
        is_new = bool(old) and current.number not in old
        earlier = old.get(current.number, current)
        if is_new or current.number in replicated:
            return True
        if earlier.is_always_logged and current.is_always_logged:
            return True
        # Without stored attributes, a dropped column can have had any name that is now unused.
        return name in ({earlier.name, current.name} if old or current.name else unused)

    names, numbers = deque(logged), {}
    for attribute in new.values():
        if names and is_there(attribute, names[0]):
            numbers[names.popleft()] = attribute.number
    return {} if names else numbers


def updated(then: TableVersion, now: TableVersion) -> TableVersion:
    """The version to store. A dropped column keeps its name, as the next pass may still meet it."""
    names = {number: attribute.name for number, attribute in _attributes(then).items()}
    attributes = [
        [n, name or names.get(n, ""), is_logged] for n, name, is_logged in now["attributes"]
    ]
    return then | {"attributes": attributes}


def _attributes(version: TableVersion) -> dict[int, Attribute]:
    return {row[0]: Attribute(*row) for row in version.get("attributes", ())}


def is_published(session: Session, tables: Sequence[CapturedTable], publication: str) -> bool:
    return all(version["published"] for version in versions(session, tables, publication).values())


def is_owned(session: Session, publication: str) -> bool:
    """Whether it exists, and this user may alter or drop it."""
    return bool(session.value(_OWNS, publication))


def create_statement(session: Session, tables: Sequence[CapturedTable], publication: str) -> str:
    members = ", ".join(f"ONLY {relation(table)}" for table in tables)
    options = "publish_via_partition_root = true"
    if session.connection.server_version >= GENERATED_COLUMNS_FROM:
        options += f", {_PUBLISH_GENERATED}"
    return f"CREATE PUBLICATION {publication} FOR TABLE {members} WITH ({options})"


def publish_generated_statement(publication: str) -> str:
    return f"ALTER PUBLICATION {publication} SET ({_PUBLISH_GENERATED})"


def upgrade(session: Session, publication: str) -> None:
    """Adds generated columns to a publication from an earlier release, or from an older server."""
    if session.connection.server_version < GENERATED_COLUMNS_FROM:
        return
    if session.value(f"{_OWNS} AND pubgencols <> 's'", publication):
        session.rows(publish_generated_statement(publication))


def check_writable(session: Session, tables: Sequence[CapturedTable]) -> None:
    """Asks the server itself whether the tables take writes under the uncommitted publication.

    EXPLAIN makes the checks that DELETE and UPDATE share, but touches no row and fires no trigger.
    """
    for (name,) in session.rows(_DELETABLE, list(map(relation, tables))):
        try:
            session.rows(f"EXPLAIN DELETE FROM ONLY {name} WHERE false")
        except Exception as failure:
            code = getattr(failure, "pgcode", None)
            if code not in (_NOT_IN_PREREQUISITE_STATE, _INVALID_COLUMN_REFERENCE):
                raise
            raise RunError(
                f"Once published, {name} would refuse UPDATE and DELETE, so nothing was published. "
                "Its REPLICA IDENTITY is missing, or has a column that one of its publications "
                "leaves out. Mend that, and run again."
            ) from None


def file_nodes(session: Session, tables: Sequence[CapturedTable]) -> object:
    """The tables' file nodes, which change when a table is rewritten or truncated."""
    return session.value(_FILE_NODES, list(map(relation, tables)))


def altered(table: str, column: str) -> RunError:
    return RunError(
        f"The column {quote(column)} of {table} was dropped, renamed or given another type. "
        f"{START_AFRESH}"
    )
