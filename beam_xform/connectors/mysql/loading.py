"""Moves staged rows into MySQL tables that have a structure of their own."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby

import pyarrow as pa

from beam_xform.connectors.base import Report, StagedTable
from beam_xform.connectors.mysql import staging, syntax
from beam_xform.connectors.mysql.database import REPEATED, MySql, error_code
from beam_xform.connectors.mysql.schema import Schema, working_name
from beam_xform.connectors.mysql.target import MySqlTarget
from beam_xform.connectors.sql.database import Session
from beam_xform.connectors.sql.definition import Column
from beam_xform.connectors.sql.structure import LoadingTarget, refused
from beam_xform.connectors.sql.target import identifier
from beam_xform.errors import RunError
from beam_xform.job import spec
from beam_xform.model.names import quote

_NO_PARTITION = 1526
_BROKEN_CHECK = {3819: r"Check constraint '(.*)' is", 4025: r"CONSTRAINT `(.*)` failed for"}
"""MySQL's message and MariaDB's. Neither quotes a value."""


class MySqlLoader(LoadingTarget[MySql], MySqlTarget):
    def located(self, session: Session, names: Sequence[str]) -> list[spec.Table]:
        return MySqlTarget.located(self, session, [self.places[name].table for name in names])

    def read_back(self, field: pa.Field) -> Column:
        """The column may be of another number type than the staged one, or BIT."""
        kind, column = field.type, super().read_back(field)
        if pa.types.is_integer(kind):
            return replace(column, expression="CAST({} AS SIGNED)")
        if pa.types.is_decimal(kind):
            return replace(column, expression=f"CAST({{}} AS {self.sql_type(field)})")
        return column


def load(
    schema: Schema,
    run: str,
    staged: StagedTable,
    report: Report,
    into: str,
    called: Mapping[str, str],
) -> None:
    """`called` gives the real name of each constraint that has a provisional one."""
    table = staged.table
    _check_fractions(schema, run, staged, into)
    with _naming_constraints(schema, table.name, into, called):
        staging.unload(schema, run, staged, report, into)


def check_foreign_keys(schema: Schema, table: str, into: str, called: Mapping[str, str]) -> None:
    """The server checks row by row or not at all, and no order of rows suits a cycle."""
    rows = schema.about(
        into,
        "key_column_usage",
        "constraint_name, referenced_table_schema, referenced_table_name, column_name,"
        " referenced_column_name",
        "AND referenced_table_name IS NOT NULL ORDER BY constraint_name, ordinal_position",
    )
    for (key, database, parent), members in groupby(rows, lambda row: row[:3]):
        pairs = [(f"c.{identifier(row[3])}", f"p.{identifier(row[4])}") for row in members]
        if schema.session.value(
            f"SELECT 1 FROM {identifier(into)} c"
            f" LEFT JOIN {identifier(database)}.{identifier(parent)} p"
            f" ON {' AND '.join(map(' = '.join, pairs))} WHERE {pairs[0][1]} IS NULL"
            f" AND {' AND '.join(f'{own} IS NOT NULL' for own, _ in pairs)}"
            " LIMIT 1 LOCK IN SHARE MODE"
        ):
            raise refused(table, f"the foreign key {quote(called.get(key, key))}")


def advance_sequences(schema: Schema, table: str) -> None:
    """Makes MariaDB's sequences go on beyond the keys that were loaded. None is turned back."""
    for column, default in schema.about(table, "columns", "column_name, column_default"):
        if match := re.fullmatch(rf"nextval\(({syntax.NAME}\.{syntax.NAME})\)", str(default)):
            end = "min" if schema.session.value(f"SELECT increment < 0 FROM {match[1]}") else "max"
            select = f"SELECT CAST({end}({identifier(column)}) AS SIGNED) FROM {identifier(table)}"
            if (last := schema.session.value(select)) is not None:
                schema.session.rows(f"SELECT setval({match[1]}, {last})")


@contextmanager
def showing_why(doing: str, outcome: str = "The target is as it was.") -> Iterator[None]:
    """For statements that touch no row, whose errors can therefore be shown."""
    try:
        yield
    except Exception as failure:
        if not error_code(failure):
            raise
        raise RunError(f"MySQL could not {doing}: {failure.args[1]}. {outcome}") from None


def _check_fractions(schema: Schema, run: str, staged: StagedTable, into: str) -> None:
    """Even a strict server rounds the seconds without a word."""
    table = staged.table
    for name, digits in schema.about(
        into, "columns", "column_name, datetime_precision", "AND datetime_precision < 6"
    ):
        if name in table.schema.names and schema.session.value(
            f"SELECT 1 FROM {working_name(table.name, run, 'rows')}"
            f" WHERE microsecond({identifier(name)}) % {10 ** (6 - digits)} > 0 LIMIT 1"
        ):
            raise RunError(
                f"{quote(name)} of {table.name} has {digits} decimals of a second in the target, "
                "and some row has more. Widen the column, or truncate the values."
            )


@contextmanager
def _naming_constraints(
    schema: Schema, table: str, into: str, called: Mapping[str, str]
) -> Iterator[None]:
    try:
        yield
    except Exception as failure:
        code = error_code(failure)
        if code in _BROKEN_CHECK and (match := re.match(_BROKEN_CHECK[code], failure.args[1])):
            raise refused(table, f"the check {quote(called.get(match[1], match[1]))}") from None
        if code == _NO_PARTITION:
            raise refused(table, "the bounds of its partitions") from None
        if code == REPEATED:
            # The text quotes the value, so only a name that the table has is taken from it.
            for (name,) in schema.about(into, "statistics", "index_name"):
                if failure.args[1].endswith((f"'{name}'", f".{name}'")):
                    raise refused(table, f"the unique key {quote(name)}") from None
        raise
