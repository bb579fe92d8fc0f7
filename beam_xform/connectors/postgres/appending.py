"""Adds the staged rows and their records to the target's tables, in the commit's transaction."""

from collections.abc import Iterable, Sequence

from beam_xform.connectors.base import Report, StagedTable, Write
from beam_xform.connectors.postgres import replacing
from beam_xform.connectors.postgres.schema import Schema, staging_name
from beam_xform.connectors.records import still_due
from beam_xform.connectors.sql import taken
from beam_xform.connectors.sql.taken import TAKEN
from beam_xform.connectors.sql.target import column_list, identifier


def begin(schema: Schema) -> None:
    members = ", ".join(taken.members())
    schema.session.rows(f"CREATE TABLE IF NOT EXISTS {schema.qualified(TAKEN)} ({members})")


def forget(schema: Schema, tables: Sequence[str]) -> None:
    if schema.has(TAKEN):
        _lock(schema, tables)
        schema.taken.forget(tables)


def commit(
    schema: Schema, write: Write, staged_tables: Sequence[StagedTable], report: Report
) -> None:
    tables = [staged.table.name for staged in staged_tables]
    _lock(schema, tables)
    due = still_due(write, staged_tables, schema.recorded_runs(tables))
    for staged in due:
        if write.adds_to(staged.table.name):
            _insert(schema, write.run, staged, report)
    fresh = [staged for staged in due if not write.adds_to(staged.table.name)]
    replacing.put_in_place(schema, write.run, fresh, report, write.overwrites)
    schema.taken.add(write, due)


def _insert(schema: Schema, run: str, staged: StagedTable, report: Report) -> None:
    table, staging = staged.table, staging_name(staged.table.name, run)
    replacing.discard_retries(schema, staging, staged, report)
    with replacing.naming_the_key(table):
        schema.session.rows(
            f"INSERT INTO {schema.qualified(table.name)} {column_list(table.schema.names)}"
            f" SELECT {', '.join(map(identifier, table.schema.names))}"
            f" FROM {schema.qualified(staging)}"
        )
    schema.drop([staging])


def _lock(schema: Schema, tables: Iterable[str]) -> None:
    for name in sorted(tables):
        schema.lock(f"record {name}")
