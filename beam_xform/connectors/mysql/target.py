"""A MySQL or MariaDB database as the target. Workers insert into staging tables there."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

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
from beam_xform.connectors.mysql import (
    access,
    appending,
    merging,
    replacing,
    runs,
    staging,
    storage,
)
from beam_xform.connectors.mysql.columns import EXACT_FLOAT
from beam_xform.connectors.mysql.database import MySql
from beam_xform.connectors.mysql.schema import LONGEST_NAME, Schema, working_name
from beam_xform.connectors.sql.database import Session
from beam_xform.connectors.sql.definition import OWN_PREFIX, Column
from beam_xform.connectors.sql.target import COMMITTING, ServerTarget, overlap, with_rejects
from beam_xform.errors import Finding, RunError, error
from beam_xform.job import spec
from beam_xform.model import names
from beam_xform.model.change import Changes

_TO_MERGE = ("UPDATE", "DELETE", "CREATE TEMPORARY TABLES")


class MySqlTarget(ServerTarget[MySql]):
    engine = MySql
    grants: tuple[str, ...] = ("SELECT", "INSERT", "CREATE", "ALTER", "DROP")

    def storable(self, values: pa.Array) -> pa.Array:
        return storage.storable(values)

    def sql_type(self, field: pa.Field) -> str:
        return storage.sql_type(storage.stored_type(field.type))

    def loss(self, field: pa.Field) -> str | None:
        return storage.loss(field.type)

    def name_flaw(self, name: str) -> str | None:
        if not 0 < len(name) <= LONGEST_NAME:
            return f"a name there has 1 to {LONGEST_NAME} characters"
        if name != name.rstrip(" \t\n\v\f\r"):
            return "it ends in a space"
        if max(name) > "\uffff":
            return "it has a character beyond U+FFFF, such as an emoji"
        return "it is reserved" if name.lower().startswith(OWN_PREFIX) else super().name_flaw(name)

    def fit(self, table: OutputTable) -> Iterator[Finding]:
        yield from super().fit(table)
        yield from _clashes(table.schema.names, str.lower)

    def assess(
        self, tables: Sequence[OutputTable], source: Source, replace: bool
    ) -> Iterator[Finding]:
        merges, written = any(t.takes_changes for t in tables), [table.name for table in tables]
        grants = [*self.grants, *(_TO_MERGE if merges else ())]
        if any(table.takes_appends for table in tables):
            grants.append("DELETE")
        with self._schema("inspect the target") as schema:
            yield from _clashes(written, schema.spelt)
            if access.overlaps(schema, source, self._overwritten(schema)):
                yield overlap(self.database.url)
            elif lacking := list(access.lacking(schema, grants)):
                yield from lacking
            elif replace or not (merges and "changes" in (runs.last(schema, written) or {})):
                growing = () if replace else schema.growing(tables)
                anew = [table for table in tables if table.name not in growing]
                yield from self.obstacles(schema, anew, replace)
            else:
                yield from replacing.foreign(schema, [t for t in tables if t.reshape])

    def obstacles(
        self, schema: Schema, tables: Sequence[OutputTable], replace: bool
    ) -> Iterator[Finding]:
        return replacing.obstacles(schema, tables, replace)

    @contextmanager
    def locked(self, run: str) -> Iterator[None]:
        with self._schema("reserve the target") as held:
            for name in self.table_names:
                if not held.try_lock(f"table {held.spelt(name)}"):
                    raise RunError(f"Another run is writing {names.quote(name)}. Wait for it.")
            try:
                yield
            except BaseException:
                # The first failure is the one to report.
                with suppress(Exception), self._schema("tidy up") as schema:
                    schema.drop(self._working_tables(schema, run))
                raise
            finally:
                # The server may notice a closed connection only after the next run has asked.
                with suppress(Exception):
                    held.session.rows("SELECT release_all_locks()")

    def begin(self, write: Write, tables: Sequence[OutputTable]) -> None:
        with self._alone("create staging tables") as schema:
            if runs.report_of(schema, write.run):
                return
            own = self._working_tables(schema, write.run)
            schema.drop(name for name in self._working_tables(schema) if name not in own)
            if write.mode is WriteMode.APPEND:
                appending.begin(schema)
            if write.mode is WriteMode.MERGE:
                merging.begin(schema, self._changes_staging(write.run))
            else:
                runs.create(schema)
                for table in tables:
                    staging.begin(schema, write.run, table)

    def commit(self, write: Write, staged_tables: Sequence[StagedTable], report: Report) -> Report:
        run, merges = write.run, write.mode is WriteMode.MERGE
        with self._alone(COMMITTING[write.mode]) as schema:
            if done := runs.report_of(schema, run):
                report = done
                if self._working_tables(schema, run):
                    self._resume(schema, write)
            elif merges:
                earlier = superseded(runs.last(schema, self.table_names), write.follows)
                merging.apply(schema, self._changes_staging(run), staged_tables)
                runs.commit(schema, with_rejects(report, staged_tables), earlier)
            elif write.mode is WriteMode.APPEND:
                appending.commit(schema, write, staged_tables, with_rejects(report, staged_tables))
            else:
                report = with_rejects(report, staged_tables)
                appending.forget(schema, self.table_names)
                self._replace(schema, write, staged_tables, report)
            schema.drop(self._working_tables(schema, run))
        return report

    def report(self) -> Report | None:
        with self._schema("read the last run's report") as schema:
            return runs.last(schema, self.table_names)

    def records(self) -> dict[str, Record]:
        with self._schema("read which files have been taken") as schema:
            return schema.records(self.table_names)

    def located(self, session: Session, names: Sequence[str]) -> list[spec.Table]:
        schema = Schema(session)
        return [spec.Table(table=schema.spelt(name), schema=schema.name) for name in names]

    def read_back(self, field: pa.Field) -> Column:
        return Column(field, expression=EXACT_FLOAT if pa.types.is_floating(field.type) else "{}")

    def _stage_changes(self, session: Session, run: str, attempt: int, changes: Changes) -> None:
        merging.stage(Schema(session), self._changes_staging(run), attempt, changes)

    def _stage_rows(
        self, session: Session, run: str, attempt: int, table: OutputTable, rows: pa.RecordBatch
    ) -> None:
        staging.stage(Schema(session), run, table.name, attempt, rows)

    def _replace(
        self, schema: Schema, write: Write, staged_tables: Sequence[StagedTable], report: Report
    ) -> None:
        """Publishes the rows together with the report."""
        replacing.put_in_place(schema, write.run, staged_tables, report, write.overwrites)

    def _resume(self, schema: Schema, write: Write) -> None:
        """Completes a commit that was interrupted after it had stored the report."""

    def _overwritten(self, schema: Schema) -> Sequence[str]:
        """The target's tables that a run would replace."""
        return self.table_names

    def _working_tables(self, schema: Schema, run: str = "") -> list[str]:
        return schema.working_tables(self.table_names, run)

    def _changes_staging(self, run: str) -> str:
        """One staging table holds a pass's changes to all of the job's tables."""
        return working_name(min(self.table_names), run, "changes")

    @contextmanager
    def _schema(self, doing: str) -> Iterator[Schema]:
        with self.database.session(doing, writes=True) as session:
            yield Schema(session)

    @contextmanager
    def _alone(self, doing: str) -> Iterator[Schema]:
        """Waits for any other `begin` or `commit` of this job, such as a killed run's last one."""
        with self._schema(doing) as schema:
            schema.lock(f"step {min(self.table_names)}")
            yield schema


def _clashes(found: Sequence[str], fold: Callable[[str], str]) -> Iterator[Finding]:
    counts = Counter(map(fold, found))
    if alike := [name for name in found if counts[fold(name)] > 1]:
        yield error("bad-name", f"MySQL cannot tell {names.listing(alike)} apart. Rename one.")
