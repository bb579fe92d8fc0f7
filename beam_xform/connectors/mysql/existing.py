"""MySQL tables that the user's own migrations made, whose rows one transaction replaces."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace

from beam_xform.connectors.base import OutputTable, Report, StagedTable, Write
from beam_xform.connectors.mysql import loading, objects, runs, syntax
from beam_xform.connectors.mysql.database import MySql
from beam_xform.connectors.mysql.loading import MySqlLoader, showing_why
from beam_xform.connectors.mysql.objects import Name, Statement
from beam_xform.connectors.mysql.schema import Schema, working_name
from beam_xform.connectors.sql.definition import OWN_PREFIX
from beam_xform.connectors.sql.structure import ExistingTarget, foreign_rows, stop_at, stranded
from beam_xform.connectors.sql.target import identifier
from beam_xform.errors import Finding, error
from beam_xform.model.names import quote

_SAVED = f"{OWN_PREFIX}_triggers"
"""Holds the triggers as the user made them, for as long as they are changed."""
_LOADING = f"@{OWN_PREFIX}_loading"
_HAS_TRANSACTIONS = (
    "engine IN (SELECT engine FROM information_schema.engines WHERE transactions = 'YES')"
)


class ExistingMySql(ExistingTarget[MySql], MySqlLoader):
    # Without TRIGGER, the catalogue would hide the triggers, and they would fire.
    grants = ("SELECT", "INSERT", "DELETE", "CREATE", "DROP", "TRIGGER")

    def obstacles(
        self, schema: Schema, tables: Sequence[OutputTable], replace: bool
    ) -> Iterator[Finding]:
        loaded = (runs.last(schema, self.table_names) or {}).get("tables", {})
        own = {(schema.name, place.table) for place in self.places.values()}
        for name, place in self.places.items():
            if schema.about(place.table, "tables", _HAS_TRANSACTIONS) != [(1,)]:
                message = "Its engine in the target could not undo a failed load. Make it InnoDB."
                yield error("bad-target", message).at(name)
            elif not (replace or name in loaded) and _has_rows(schema, schema.name, place.table):
                yield foreign_rows(name)
            referring = {(db, other) for _, other, db in schema.referring_keys(place.table)}
            for database, other in sorted(referring - own):
                if _has_rows(schema, database, other):
                    yield stranded(other, name)

    def _overwritten(self, schema: Schema) -> list[str]:
        return [place.table for place in self.places.values()]

    def _replace(
        self, schema: Schema, write: Write, staged_tables: Sequence[StagedTable], report: Report
    ) -> None:
        places = {name: place.table for name, place in self.places.items()}
        stop_at(self.obstacles(schema, [], write.overwrites))
        with _silencing_triggers(schema, write.run, places), schema.ignoring_foreign_keys():
            for staged in staged_tables:
                into = places[staged.table.name]
                schema.write(f"DELETE FROM {identifier(into)}")
                loading.load(schema, write.run, staged, report, into, {})
            for name, into in places.items():
                loading.check_foreign_keys(schema, name, into, {})
                loading.advance_sequences(schema, into)
            runs.commit(schema, report)

    def _resume(self, schema: Schema, write: Write) -> None:
        _restore_triggers(schema, self._overwritten(schema))


def _has_rows(schema: Schema, database: str, table: str) -> bool:
    relation = f"{identifier(database)}.{identifier(table)}"
    return bool(schema.session.value(f"SELECT 1 FROM {relation} LIMIT 1"))


@contextmanager
def _silencing_triggers(schema: Schema, run: str, places: Mapping[str, str]) -> Iterator[None]:
    """MySQL cannot disable a trigger, and no transaction can undo dropping one. So each gets a
    condition that only this session fails, and works for all others even if the run is killed."""
    session, tables = schema.session, list(places.values())
    _restore_triggers(schema, tables)
    triggers = _triggers(schema, tables)
    staging = {table: working_name(name, run, "rows") for name, table in places.items()}
    for name, trigger in triggers.items():
        # Nothing is dropped before it is certain that this user can make it again.
        with showing_why(f"keep the trigger {quote(name)} from firing"):
            trial = trigger.as_trigger(staging[trigger.table], staging[trigger.table], "DO 0")
            session.rows(f"DROP TRIGGER IF EXISTS {staging[trigger.table]}")
            trial.execute(session)
    if triggers:
        schema.create(_SAVED, ["name varchar(64) PRIMARY KEY", "place int", "definition longtext"])
        for place, (name, trigger) in enumerate(triggers.items()):
            insert = f"REPLACE INTO {_SAVED} VALUES (%s, %s, %s)"
            session.rows(insert, name, place, json.dumps(asdict(trigger)))
        session.commit()
    try:
        _remake(schema, {name: _with_condition(each) for name, each in triggers.items()})
        session.rows(f"SET {_LOADING} = 1")
        yield
    except BaseException:
        # The first failure is the one to report. Without the rollback, DROP would commit the rows.
        with suppress(Exception):
            session.connection.rollback()
            _restore_triggers(schema, tables)
        raise
    _restore_triggers(schema, tables)


def _triggers(schema: Schema, tables: Sequence[str]) -> dict[str, Statement]:
    return {
        name: objects.statement(schema.session, Name("TRIGGER", name))
        for table in tables
        for name in schema.triggers(table)
    }


def _with_condition(trigger: Statement) -> Statement:
    head, body = syntax.trigger_parts(trigger.sql)
    body = body.strip().removesuffix(";")
    return replace(trigger, sql=f"{head} IF {_LOADING} IS NULL THEN {body}\n; END IF")


def _restore_triggers(schema: Schema, tables: Sequence[str]) -> None:
    """One that a migration has changed since a killed run is left as it is."""
    if not schema.present(_SAVED):
        return
    session, present = schema.session, _triggers(schema, tables)
    rows = session.rows(f"SELECT name, definition FROM {_SAVED} ORDER BY place")
    saved = {name: Statement(**json.loads(definition)) for name, definition in rows}
    own = {name: each for name, each in saved.items() if each.table in tables}
    changed = {name: each for name, each in present.items() if _LOADING not in each.sql}
    _remake(schema, {name: changed.get(name, each) for name, each in own.items()})
    if len(own) == len(saved):
        schema.drop([_SAVED])
    elif own:
        session.rows(f"DELETE FROM {_SAVED} WHERE name IN %s", list(own))
        session.commit()


def _remake(schema: Schema, triggers: Mapping[str, Statement]) -> None:
    for name, trigger in triggers.items():
        schema.session.rows(f"DROP TRIGGER IF EXISTS {identifier(name)}")
        trigger.execute(schema.session)
