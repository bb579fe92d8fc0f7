"""A schema of a PostgreSQL database as the target. Workers COPY into staging tables there."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain

import pyarrow as pa

from beam_xform.connectors.base import (
    OutputTable,
    Record,
    Report,
    Source,
    StagedTable,
    Write,
    WriteMode,
)
from beam_xform.connectors.changes.merging import superseded
from beam_xform.connectors.postgres import appending, catalogue, columns, copy, merging, replacing
from beam_xform.connectors.postgres.database import Postgres
from beam_xform.connectors.postgres.schema import LONGEST_NAME, NO_VACUUM, Schema, staging_name
from beam_xform.connectors.sql.database import Session
from beam_xform.connectors.sql.definition import Column
from beam_xform.connectors.sql.source import DatabaseSource
from beam_xform.connectors.sql.target import COMMITTING, RUNS, ServerTarget, overlap, with_rejects
from beam_xform.errors import Finding, RunError, error
from beam_xform.job import spec
from beam_xform.model import names, types
from beam_xform.model.change import Changes

_RUNS_COLUMNS = """
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id text NOT NULL UNIQUE,
    finished_at timestamptz NOT NULL,
    report json NOT NULL
"""
_MAY_MERGE = """
SELECT has_database_privilege(current_database(), 'TEMPORARY')
  AND coalesce(has_table_privilege(to_regclass(%s), 'DELETE'), true)
"""
# The start time identifies a server. URLs do not, and a clone shares the system identifier.
IDENTITY = "SELECT pg_postmaster_start_time(), current_database()"


class PostgresTarget(ServerTarget[Postgres]):
    engine = Postgres
    staging_kind = "TABLE"
    reshapes_atomically = True

    def storable(self, values: pa.Array) -> pa.Array:
        return copy.storable(values)

    def sql_type(self, field: pa.Field) -> str:
        return columns.sql_type(field.with_type(columns.stored_type(field.type)))

    def loss(self, field: pa.Field) -> str | None:
        given, stored = types.plain(field.type), columns.stored_type(field.type)
        if types.is_list(stored):
            given, stored = given.value_type, stored.value_type
        if stored in (types.JSON, pa.string()) and given not in (stored, pa.null()):
            return f"is written as {'JSON' if stored == types.JSON else 'text'}"
        return "is cut to microseconds" if getattr(given, "unit", None) == "ns" else None

    def name_flaw(self, name: str) -> str | None:
        if not 0 < len(name.encode()) <= LONGEST_NAME:
            return f"a name there has 1 to {LONGEST_NAME} bytes"
        is_system = name in ("cmax", "cmin", "ctid", "tableoid", "xmax", "xmin", replacing.ATTEMPT)
        return "it is reserved" if is_system else super().name_flaw(name)

    def fit(self, table: OutputTable) -> Iterator[Finding]:
        yield from super().fit(table)
        for name in dict.fromkeys(chain(table.keys.primary, *table.keys.unique)):
            if self.sql_type(table.schema.field(name)).removesuffix("[]") == "json":
                message = (
                    f"{names.quote(name)} is in a primary or unique key, and PostgreSQL cannot "
                    'compare json. Give it "type": "string" under "columns", or leave it out.'
                )
                yield error("bad-key", message, name)

    def assess(
        self, tables: Sequence[OutputTable], source: Source, replace: bool
    ) -> Iterator[Finding]:
        merges = any(table.takes_changes for table in tables)
        with self._schema("inspect the target") as schema:
            if problem := unwritable(schema):
                yield error("no-permission", problem)
            elif _overlaps(schema, source, [table.name for table in tables]):
                yield overlap(self.database.url)
            else:
                growing = () if replace else schema.growing(tables)
                tables = [table for table in tables if table.name not in growing]
                goes_on = merges and not replace and "changes" in (self._last(schema) or {})
                for table in tables:
                    if found := replacing.obstacle(schema, table, replace, goes_on):
                        yield found.at(table.name)
                if not goes_on:
                    yield from replacing.blocking_keys(schema, tables)
            if merges and not schema.session.value(_MAY_MERGE, schema.qualified(RUNS)):
                message = (
                    f"To merge, this user needs TEMPORARY on the target, and DELETE on {RUNS}."
                )
                yield error("no-permission", message)

    @contextmanager
    def locked(self, run: str) -> Iterator[None]:
        with self._schema("reserve the target") as held:
            for name in self.table_names:
                if not held.lock(f"table {name}", waits=False):
                    raise RunError(f"Another run is writing {names.quote(name)}. Wait for it.")
            try:
                yield
            except BaseException:
                # The first failure is the one to report.
                with suppress(Exception), self._schema("tidy up") as schema:
                    schema.drop([staging_name(name, run) for name in self.table_names])
                    schema.session.commit()
                raise

    def begin(self, write: Write, tables: Sequence[OutputTable]) -> None:
        with self._schema("create staging tables") as schema:
            schema.lock("begin")
            if _report_of(schema, write.run):
                return
            schema.drop_abandoned([table.name for table in tables], write.run)
            if write.mode is WriteMode.APPEND:
                appending.begin(schema)
            if write.mode is WriteMode.MERGE:
                merging.begin(schema, self._changes_staging(write.run))
            else:
                for table in tables:
                    staging = schema.qualified(staging_name(table.name, write.run))
                    members = [*self.column_definitions(table), f"{replacing.ATTEMPT} bigint"]
                    schema.session.rows(
                        f"CREATE {self.staging_kind} IF NOT EXISTS {staging} ({', '.join(members)})"
                        f" {NO_VACUUM}"
                    )
            schema.session.commit()

    def commit(self, write: Write, staged_tables: Sequence[StagedTable], report: Report) -> Report:
        run, merges = write.run, write.mode is WriteMode.MERGE
        with self._schema(COMMITTING[write.mode]) as schema:
            schema.lock(f"changes {self._changes_staging()}" if merges else f"run {run}")
            if done := _report_of(schema, run):
                return done
            earlier = None
            if merges:
                earlier = superseded(self._last(schema), write.follows)
                merging.apply(schema, self._changes_staging(run), staged_tables)
            elif write.mode is WriteMode.APPEND:
                appending.commit(schema, write, staged_tables, report)
            else:
                appending.forget(schema, self.table_names)
                self._replace(schema, write, staged_tables, report)
            _record(schema, with_rejects(report, staged_tables), earlier)
            schema.session.commit()
        return report

    def report(self) -> Report | None:
        with self._schema("read the last run's report") as schema:
            return self._last(schema)

    def records(self) -> dict[str, Record]:
        with self._schema("read which files have been taken") as schema:
            return schema.records(self.table_names)

    def located(self, session: Session, names: Sequence[str]) -> list[spec.Table]:
        schema = Schema(session).name
        return [spec.Table(table=name, schema=schema) for name in names]

    def read_back(self, field: pa.Field) -> Column:
        return columns.stored(field)

    def _stage_changes(self, session: Session, run: str, attempt: int, changes: Changes) -> None:
        merging.stage(Schema(session), self._changes_staging(run), attempt, changes)

    def _stage_rows(
        self, session: Session, run: str, attempt: int, table: OutputTable, rows: pa.RecordBatch
    ) -> None:
        staging = staging_name(table.name, run)
        replacing.stage(Schema(session), staging, attempt, self.as_stored(table, rows))

    def _replace(
        self, schema: Schema, write: Write, staged_tables: Sequence[StagedTable], report: Report
    ) -> None:
        replacing.put_in_place(schema, write.run, staged_tables, report, write.overwrites)

    def _changes_staging(self, run: str = "") -> str:
        """One staging table holds a pass's changes to all of the job's tables."""
        return staging_name(min(self.table_names), run)

    def _last(self, schema: Schema) -> Report | None:
        return _last_report(schema, "report::jsonb -> 'tables' ?| %s", list(self.table_names))

    @contextmanager
    def _schema(self, doing: str) -> Iterator[Schema]:
        with self.database.session(doing, writes=True) as session:
            yield Schema(session)


def _before_parameters(sql: str) -> str:
    return sql.replace("%", "%%")


def _record(schema: Schema, report: Report, earlier: str | None) -> None:
    schema.lock("runs")
    runs = schema.qualified(RUNS)
    schema.session.rows(f"CREATE TABLE IF NOT EXISTS {runs} ({_RUNS_COLUMNS})")
    schema.session.rows(
        f"INSERT INTO {_before_parameters(runs)} (run_id, finished_at, report) VALUES (%s, %s, %s)",
        *(report["runId"], report["finishedAt"], json.dumps(report)),
    )
    if earlier:
        schema.session.rows(f"DELETE FROM {_before_parameters(runs)} WHERE run_id = %s", earlier)


def _last_report(schema: Schema, condition: str, parameter: object) -> Report | None:
    if not schema.has(RUNS):
        return None
    runs = _before_parameters(schema.qualified(RUNS))
    sql = f"SELECT report FROM {runs} WHERE {condition} ORDER BY number DESC LIMIT 1"
    report: Report | None = schema.session.value(sql, parameter)
    return report


def _report_of(schema: Schema, run: str) -> Report | None:
    return _last_report(schema, "run_id = %s", run)


def unwritable(schema: Schema) -> str | None:
    value, name = schema.session.value, names.quote(schema.name)
    if value("SHOW transaction_read_only") == "on":
        return "The target is read-only. Is it a standby?"
    if not value("SELECT has_schema_privilege(%s, 'CREATE')", schema.name):
        return f"This user may not create tables in the target. Grant CREATE on the schema {name}."
    may = "SELECT has_table_privilege(t, 'SELECT') AND has_table_privilege(t, 'INSERT')"
    if value(f"{may} FROM to_regclass(%s) AS t", schema.qualified(RUNS)) is False:
        return f"This user may not record a run. Grant SELECT and INSERT on {RUNS} in {name}."
    return None


def _overlaps(schema: Schema, source: Source, written: list[str]) -> bool:
    if not (isinstance(source, DatabaseSource) and isinstance(source.database, Postgres)):
        return False
    with source.database.session("inspect the source") as session:
        return session.rows(IDENTITY) == schema.session.rows(IDENTITY) and any(
            found.schema_name == schema.name
            or session.value(catalogue.DRAWS_ON, catalogue.qualified(found), schema.name, written)
            for found in source.discovered
        )
