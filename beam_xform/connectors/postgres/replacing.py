"""Replaces the target's tables with the staging tables, in one transaction.

Renaming a staging table takes no time, but loses all that was attached to the old one. So a table
that has views, grants or the like is emptied and filled again instead.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from beam_xform.connectors.base import OutputTable, Report, StagedTable
from beam_xform.connectors.postgres import catalogue, copy
from beam_xform.connectors.postgres.columns import sql_type, stored_type
from beam_xform.connectors.postgres.schema import ExistingTable, Schema, staging_name
from beam_xform.connectors.sql.definition import OWN_PREFIX, by_table, keys_from
from beam_xform.connectors.sql.target import (
    OWN_COMMENT,
    constraints,
    foreign_tables,
    identifier,
    repeated_key,
)
from beam_xform.errors import Finding, RunError, error, warning
from beam_xform.model import names

ATTEMPT = f"{OWN_PREFIX}_attempt"
"""A column of staging tables: which attempt at a chunk wrote the row."""
_UNIQUE_VIOLATION = "23505"


def obstacle(
    schema: Schema, table: OutputTable, replace: bool, is_merged: bool = False
) -> Finding | None:
    """Reports why an existing table cannot be written, or what replacing it would lose."""
    if not (present := schema.present(table.name)):
        return None
    name = names.quote(table.name)
    if not present.is_table:
        return error("bad-target", f"The target's {name} is not a plain table. Move it away.")
    if not present.may_replace:
        return error("no-permission", f"The target's {name} has another owner. Run as that one.")
    if not (present.is_own or replace):
        return error("foreign-table", foreign_tables([table.name]))
    if is_merged and primary_key(schema, table.name) == table.keys.primary:
        return None
    if not (present.attached or present.grants) or _has_same_shape(schema, present, table):
        return None
    anew = f"The columns or key of {name} change, so it has to be made anew, without"
    if present.views:
        views = names.listing(present.views, 3)
        return error("table-in-use", f"{anew} its views. Drop {views} first.")
    if present.attached and not replace:
        attached = names.listing(present.attached, 3)
        return error("table-in-use", f"{anew} {attached}. Drop that first, or pass --replace.")
    return warning("grants-lost", f"{anew} its grants or indexes. Add them again after the run.")


def blocking_keys(schema: Schema, tables: Sequence[OutputTable]) -> Iterator[Finding]:
    """Reports the foreign keys that would keep one of the tables from being emptied or dropped."""
    outputs = {table.name: table for table in tables}

    def is_refilled(name: str) -> bool:
        present = schema.present(name)
        return present is not None and _has_same_shape(schema, present, outputs[name])

    for name in outputs:
        for key, other, other_schema in schema.referring_keys(name):
            if other_schema != schema.name or other not in outputs:
                remedy = "Drop that key first, or have this job write that table too."
            elif is_refilled(other) and not is_refilled(name):
                remedy = "Its columns or key change, so drop that key first."
            else:
                continue
            message = (
                f"The target's {names.quote(name)} cannot be replaced while the foreign key "
                f"{names.quote(key)} of {names.quote(f'{other_schema}.{other}')} refers to it."
            )
            yield error("table-in-use", f"{message} {remedy}").at(name)


def stage(schema: Schema, staging: str, attempt: int, batch: pa.RecordBatch) -> None:
    session, relation = schema.session, schema.qualified(staging)
    batch = batch.append_column(ATTEMPT, pa.repeat(attempt, len(batch)))
    # These rows need no flush yet: the final commit counts them, and flushes them with its own.
    session.rows("SET LOCAL synchronous_commit = off")
    copy.Rows.of(batch, copy.type_oids(session, relation)).send(session, relation)


def put_in_place(
    schema: Schema, run: str, staged_tables: Sequence[StagedTable], report: Report, replace: bool
) -> None:
    if blocked := next(blocking_keys(schema, [each.table for each in staged_tables]), None):
        raise RunError(blocked.message)
    renamed, refilled = [], []
    for staged_table in staged_tables:
        table = staged_table.table
        if (found := obstacle(schema, table, replace)) and found.severity == "error":
            raise RunError(found.message)
        staged = staging_name(table.name, run)
        discard_retries(schema, staged, staged_table, report)
        _finish(schema, staged, table)
        old, new = schema.present(table.name), schema.present(staged)
        assert new, "it was just finished"
        is_kept = old and (
            old.attached or old.is_customised or (old.owner, old.grants) != (new.owner, new.grants)
        )
        if old and is_kept and _has_same_shape(schema, old, table):
            refilled.append(table.name)
        else:
            renamed.append(table.name)
    # Only from here on do readers of the old tables have to wait.
    schema.drop(renamed)
    for name in renamed:
        schema.rename(staging_name(name, run), name)
    if refilled:
        _refill(schema, run, refilled)


def discard_retries(schema: Schema, staged: str, staged_table: StagedTable, report: Report) -> None:
    """Deletes the rows of attempts that the runner discarded, and counts the rest."""
    session, table = schema.session, staged_table.table
    relation, written = schema.qualified(staged), report["tables"][table.name]["written"]
    session.rows(f"LOCK TABLE {relation}")
    counts = session.rows(f"SELECT {ATTEMPT}::text, count(*) FROM {relation} GROUP BY {ATTEMPT}")
    kept = set(staged_table.parts)
    if sum(count for attempt, count in counts if attempt in kept) != written:
        raise RunError(f"Staged rows of {table.name} are gone. Did the server restart? Run again.")
    if others := [attempt for attempt, _ in counts if attempt not in kept]:
        session.rows(f"DELETE FROM {relation} WHERE {ATTEMPT} IN ({', '.join(others)})")


@contextmanager
def naming_the_key(table: OutputTable) -> Iterator[None]:
    try:
        yield
    except Exception as failure:
        if getattr(failure, "pgcode", None) == _UNIQUE_VIOLATION:
            raise repeated_key(table) from None
        raise


def _finish(schema: Schema, staged: str, table: OutputTable) -> None:
    changes = [f"DROP COLUMN {ATTEMPT}", "RESET (autovacuum_enabled)"]
    changes += (f"ADD {key}" for key in constraints(table))
    with naming_the_key(table):
        schema.session.rows(f"ALTER TABLE {schema.qualified(staged)} {', '.join(changes)}")
    schema.claim_unique(staged, [sql for sql, _, _ in schema.unique_constraints(staged)])


def _match_unique(schema: Schema, table: str, staged: str) -> None:
    """Gives the table the job's current unique constraints, and keeps those that users added."""
    missing = [sql for sql, _, _ in schema.unique_constraints(staged)]
    alter = f"ALTER TABLE {schema.qualified(table)}"
    for sql, name, is_own in schema.unique_constraints(table):
        if sql in missing:
            missing.remove(sql)
        elif is_own:
            schema.session.rows(f"{alter} DROP CONSTRAINT {identifier(name)}")
    for sql in missing:
        schema.session.rows(f"{alter} ADD {sql}")
    schema.claim_unique(table, missing)


def _refill(schema: Schema, run: str, tables: Sequence[str]) -> None:
    staged = [staging_name(name, run) for name in tables]
    schema.session.rows(f"TRUNCATE ONLY {', ONLY '.join(map(schema.qualified, tables))}")
    for pair in zip(tables, staged, strict=True):
        _match_unique(schema, *pair)
    # In one statement, so that foreign keys between them are checked only at its end.
    inserts = (
        f"t{at} AS (INSERT INTO {schema.qualified(name)} OVERRIDING SYSTEM VALUE"
        f" TABLE {schema.qualified(staged[at])})"
        for at, name in enumerate(tables)
    )
    schema.session.rows(f"WITH {', '.join(inserts)} SELECT 1")
    schema.drop(staged)
    for name in tables:
        if (present := schema.present(name)) and not present.is_own:
            schema.session.rows(f"COMMENT ON TABLE {schema.qualified(name)} IS '{OWN_COMMENT}'")


def column_types(schema: Schema, table: OutputTable) -> dict[str, str]:
    """The type that each column is to have, as the catalogue spells it."""
    wanted = [sql_type(field.with_type(stored_type(field.type))) for field in table.schema]
    # The catalogue has other names for the same types, and the cast drops a numeric's digits.
    usual = schema.session.value("SELECT %s::regtype[]::text[]", wanted)
    spelt = (kind if "(" in kind else name for kind, name in zip(wanted, usual, strict=True))
    return dict(zip(table.schema.names, spelt, strict=True))


def primary_key(schema: Schema, table: str) -> tuple[str, ...]:
    oid = schema.session.value("SELECT %s::regclass::oid", schema.qualified(table))
    return keys_from(by_table(schema.session.rows(catalogue.UNIQUE, [oid]))[oid], []).primary


def _has_same_shape(schema: Schema, present: ExistingTable, table: OutputTable) -> bool:
    # An identity has to be NOT NULL, whatever the source's column is.
    identities = {name for name, *_, is_identity in present.columns if is_identity == "true"}
    columns = [
        [field.name, kind, str(field.name in identities or not table.allows_null(field)).lower()]
        for field, kind in zip(table.schema, column_types(schema, table).values(), strict=True)
    ]
    has_same_columns = columns == [each[:3] for each in present.columns]
    return has_same_columns and primary_key(schema, table.name) == table.keys.primary
