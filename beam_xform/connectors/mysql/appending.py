"""Adds the staged rows and their records to the target's tables.

No transaction can include a new table. So the tables that keep their rows get the new ones in a
transaction, and the others are then swapped in together with a copy of the records.
"""

from collections.abc import Sequence

from beam_xform.connectors.base import Report, StagedTable, Write
from beam_xform.connectors.mysql import replacing, runs, staging
from beam_xform.connectors.mysql.schema import Schema, working_name
from beam_xform.connectors.records import still_due
from beam_xform.connectors.sql import taken
from beam_xform.connectors.sql.taken import TAKEN, Taken
from beam_xform.connectors.sql.target import RUNS


def begin(schema: Schema) -> None:
    schema.create(TAKEN, taken.members("longtext"))


def forget(schema: Schema, tables: Sequence[str]) -> None:
    if schema.has(TAKEN):
        schema.lock(RUNS)
        schema.taken.forget(tables)
        schema.session.commit()


def commit(
    schema: Schema, write: Write, staged_tables: Sequence[StagedTable], report: Report
) -> None:
    tables = sorted(staged.table.name for staged in staged_tables)
    for name in tables:
        schema.lock(f"record {schema.spelt(name)}")
    due = still_due(write, staged_tables, schema.recorded_runs(tables))
    schema.session.commit()  # An open read would hold up another job's swap.
    kept = [staged for staged in due if write.adds_to(staged.table.name)]
    fresh = [staged for staged in due if not write.adds_to(staged.table.name)]
    replacing.make_anew(schema, write.run, fresh, report, write.overwrites)
    for staged in kept:
        with staging.naming_the_key(staged.table):
            staging.unload(schema, write.run, staged, report, staged.table.name)
    schema.lock(RUNS)  # It also keeps others from the records while they are copied.
    schema.taken.add(write, kept)
    if fresh:
        schema.session.commit()
        _swap(schema, write, fresh, report)
    else:
        runs.commit(schema, report)


def _swap(schema: Schema, write: Write, fresh: Sequence[StagedTable], report: Report) -> None:
    tables = [staged.table.name for staged in fresh]
    new, old = (working_name(min(tables), write.run, role) for role in ("taken", "oldtaken"))
    schema.copy(TAKEN, new)
    Taken(schema.session, new).add(write, fresh)
    schema.session.commit()
    runs.swap(schema, write.run, tables, report, [(TAKEN, old), (new, TAKEN)])
