"""Whether a run may write to the target: the user's grants, and whether it is the source."""

import secrets
from collections.abc import Iterable, Iterator, Sequence

from beam_xform.connectors.base import Source
from beam_xform.connectors.mysql.database import NO_PRIVILEGE, READ_ONLY, MySql, error_code
from beam_xform.connectors.mysql.schema import Schema
from beam_xform.connectors.sql.definition import OWN_PREFIX
from beam_xform.connectors.sql.source import DatabaseSource
from beam_xform.errors import Finding, error
from beam_xform.model import names

_ABSENT = f"{OWN_PREFIX}_absent"
_PROBES = {
    "SELECT": f"SELECT 1 FROM {_ABSENT}",
    "INSERT": f"INSERT INTO {_ABSENT} VALUES ()",
    "CREATE": f"CREATE TABLE {_ABSENT}_too LIKE {_ABSENT}",
    "ALTER": f"ALTER TABLE {_ABSENT} COMMENT ''",
    "DROP": f"DROP TABLE {_ABSENT}",
    "UPDATE": f"UPDATE {_ABSENT} SET a = 1",
    "DELETE": f"DELETE FROM {_ABSENT}",
    "TRIGGER": f"CREATE TRIGGER {_ABSENT} BEFORE INSERT ON {_ABSENT} FOR EACH ROW DO 0",
    "CREATE TEMPORARY TABLES": f"CREATE TEMPORARY TABLE {_ABSENT}_too LIKE {_ABSENT}",
}
"""A statement on a table that does not exist changes nothing, and its error tells whether the user
has the grant. The catalogue would not show what the user has through a role."""
_DENIALS = (*NO_PRIVILEGE, 1142, 1143)
_VIEWS = "SELECT table_schema, table_name, view_definition FROM information_schema.views"


def lacking(schema: Schema, grants: Iterable[str]) -> Iterator[Finding]:
    codes = {grant: _error_of(schema, _PROBES[grant]) for grant in grants}
    if READ_ONLY in codes.values():
        yield error("no-permission", "The target is read-only. Is it a replica?")
    elif missing := [grant for grant, code in codes.items() if code in _DENIALS]:
        yield error(
            "no-permission",
            f"This user may not write the target's tables. Grant {', '.join(missing)} on the "
            f"database {names.quote(schema.name)}.",
        )


def overlaps(schema: Schema, source: Source, written: Sequence[str]) -> bool:
    """Whether the source is this database, or has a view that draws on one of those tables."""
    if not (isinstance(source, DatabaseSource) and isinstance(source.database, MySql)):
        return False
    # Only the same server knows of the lock. URLs differ, and a clone has the same identifiers.
    token = f"{OWN_PREFIX}_{secrets.token_hex(16)}"
    schema.session.rows("SELECT get_lock(%s, 0)", token)
    with source.database.session("inspect the source") as session:
        if session.value("SELECT is_used_lock(%s)", token) is None:
            return False
        if (origin := Schema(session).name) == schema.name:
            return True
        views = session.rows(_VIEWS) + schema.session.rows(_VIEWS)
    reached = [_qualified(schema.name, schema.spelt(name)) for name in written]
    for relation in reached:  # The loop also visits the views that it appends.
        users = {_qualified(database, view) for database, view, sql in views if relation in sql}
        reached += users.difference(reached)
    return any(_qualified(origin, found.table) in reached for found in source.discovered)


def _qualified(database: str, table: str) -> str:
    return f"{MySql.identifier(database)}.{MySql.identifier(table)}"


def _error_of(schema: Schema, statement: str) -> int | None:
    try:
        schema.session.rows(statement)
    except Exception as failure:
        if (code := error_code(failure)) is None:
            raise
        return code
    return None
