"""What a database holds, each thing with the statement that the server says would make it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from beam_xform.connectors.mysql import syntax
from beam_xform.connectors.mysql.database import MySql
from beam_xform.connectors.sql.database import Session
from beam_xform.errors import invalid
from beam_xform.model import names

_LISTINGS = (
    """
    SELECT if(table_type IN ('VIEW', 'SEQUENCE'), table_type, 'TABLE'), table_name
    FROM information_schema.tables WHERE table_schema = database() ORDER BY 2
    """,
    """
    SELECT routine_type, routine_name FROM information_schema.routines
    WHERE routine_schema = database() ORDER BY concat(routine_type), 2
    """,
    # Triggers fire in the order in which they were made.
    """
    SELECT 'TRIGGER', trigger_name FROM information_schema.triggers
    WHERE trigger_schema = database() ORDER BY event_object_table, action_order
    """,
    "SELECT 'EVENT', event_name FROM information_schema.events WHERE event_schema = database()",
)
_TRIGGERED = """
SELECT action_timing, event_manipulation, event_object_table FROM information_schema.triggers
WHERE trigger_schema = database() AND trigger_name = CAST(%s AS BINARY)
"""
_SETTINGS = ("sql_mode", "time_zone", "character_set_client", "collation_connection")


class Name(NamedTuple):
    kind: str
    """In the words that CREATE and DROP take."""
    name: str

    def __str__(self) -> str:
        return f"{self.kind.lower()} {self.name}"

    @property
    def sql(self) -> str:
        return f"{self.kind} {MySql.identifier(self.name)}"


@dataclass(frozen=True)
class Statement:
    sql: str
    settings: Mapping[str, str]
    """Those of the session that made the thing, on which its meaning depends."""
    event: str = ""
    """When a trigger fires, such as BEFORE INSERT."""
    table: str = ""
    """The table of a trigger."""

    def execute(self, session: Session) -> None:
        # A definition that is not ASCII has reached us as UTF-8, whatever it was written in.
        settings = {
            name: value
            for name, value in {"sql_mode": "NO_ENGINE_SUBSTITUTION", **self.settings}.items()
            if name != "character_set_client" or self.sql.isascii()
        }
        with _set(session, settings):
            session.rows(self.sql)

    def renamed(self, old: Name, name: str) -> Self:
        """For a routine or an event."""
        named = re.compile(rf"{old.kind} {syntax.NAME}")
        return replace(self, sql=named.sub(Name(old.kind, name).sql, self.sql, count=1))

    def as_trigger(self, name: str, table: str, body: str) -> Self:
        head = f"CREATE {syntax.definer(self.sql)}TRIGGER {name} {self.event} ON {table}"
        return replace(self, sql=f"{head} FOR EACH ROW {body}")


def listed(session: Session) -> Iterator[Name]:
    for listing in _LISTINGS:
        yield from (Name(*row) for row in session.rows(listing))


def statement(session: Session, of: Name) -> Statement:
    # Names then come in backticks, which every mode accepts.
    plain = {"sql_mode": "", "sql_quote_show_create": "ON"}
    with _set(session, plain), closing(session.connection.cursor()) as cursor:
        cursor.execute(f"SHOW CREATE {of.sql}")
        shown: dict[str, Any] = {
            column[0]: cell
            for column, cell in zip(cursor.description, cursor.fetchone(), strict=True)
        }
    sql = next(cell for title, cell in shown.items() if title.startswith(("Create ", "SQL Orig")))
    if not sql:
        raise invalid(
            "no-permission",
            f"This user may not read the definition of the {names.quote(str(of))}. Grant "
            "SHOW_ROUTINE in MySQL, or SELECT on mysql.proc in MariaDB.",
        )
    found = Statement(sql, {name: shown[name] for name in _SETTINGS if name in shown})
    if of.kind != "TRIGGER":
        return found
    ((timing, event, table),) = session.rows(_TRIGGERED, of.name)
    return replace(found, event=f"{timing} {event}", table=table)


@contextmanager
def _set(session: Session, settings: Mapping[str, str]) -> Iterator[None]:
    (usual,) = session.rows(f"SELECT {', '.join(f'@@{name}' for name in settings)}")
    assignments = f"SET {', '.join(f'{name} = %s' for name in settings)}"
    session.rows(assignments, *settings.values())
    try:
        yield
    finally:
        session.rows(assignments, *usual)
