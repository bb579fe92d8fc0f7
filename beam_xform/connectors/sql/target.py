"""What the database targets have in common."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Generic, TypeVar

import pyarrow as pa

from beam_xform.connectors.base import OutputTable, Report, StagedTable, Target, WriteMode
from beam_xform.connectors.sql.database import Database
from beam_xform.connectors.sql.definition import OWN_PREFIX
from beam_xform.errors import Finding, RunError, error, warning
from beam_xform.model import arrays, names
from beam_xform.model.types import type_name

RUNS = f"{OWN_PREFIX}_runs"
OWN_COMMENT = "Written by beam-xform"
"""Marks a table as this tool's. Unlike a list of names, it goes if the table is made anew."""
Engine = TypeVar("Engine", bound=Database)
identifier = Database.identifier


class DatabaseTarget(Target, Generic[Engine]):
    modes = frozenset([WriteMode.REPLACE, WriteMode.MERGE])
    enforces_keys = True
    engine: type[Engine]

    @property
    def database(self) -> Engine:
        return self.engine(self.settings.url, self.settings.password)

    @abstractmethod
    def storable(self, values: pa.Array) -> pa.Array:
        """The values in a type that the database has."""

    @abstractmethod
    def sql_type(self, field: pa.Field) -> str: ...

    @abstractmethod
    def loss(self, field: pa.Field) -> str | None:
        """What becomes of a type that the database holds only in part."""

    def name_flaw(self, name: str) -> str | None:
        """Why a table or column cannot be called that."""
        return "it has a NUL character" if "\0" in name else None

    def fit(self, table: OutputTable) -> Iterator[Finding]:
        title = self.database.title
        if table.name.lower().startswith(OWN_PREFIX):
            yield error("bad-name", f"Names that start with {OWN_PREFIX} are this tool's own.")
        for name, column in [(table.name, None), *((name, name) for name in table.schema.names)]:
            if flaw := self.name_flaw(name):
                message = f"{title} cannot take the name {names.quote(name)}: {flaw}. Rename it."
                yield error("bad-name", message, column)
        for field in table.schema:
            if loss := self.loss(field):
                message = (
                    f"{title} has no {type_name(field.type)}, so {names.quote(field.name)} {loss}."
                )
                yield warning("partial-type", message, field.name)

    def as_stored(self, table: OutputTable, batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch(list(map(self.storable, batch.columns)), table.schema.names)

    def stored_schema(self, table: OutputTable) -> pa.Schema:
        return self.as_stored(table, arrays.empty_batch(table.schema)).schema

    def column_definitions(self, table: OutputTable) -> list[str]:
        return [
            f"{identifier(field.name)} {self.sql_type(field)}"
            + ("" if table.allows_null(field) else " NOT NULL")
            for field in table.schema
        ]


def column_list(columns: Sequence[str]) -> str:
    return f"({', '.join(map(identifier, columns))})"


def constraints(table: OutputTable) -> list[str]:
    primary = [f"PRIMARY KEY {column_list(table.keys.primary)}"] if table.keys.primary else []
    return primary + [f"UNIQUE {column_list(key)}" for key in table.keys.unique]


def on_conflict(table: OutputTable) -> str:
    """Updates in place, so that what the user has attached to a row outlives a change to it."""
    others = [identifier(name) for name in table.schema.names if name not in table.keys.primary]
    settings = ", ".join(f"{name} = excluded.{name}" for name in others)
    key = ", ".join(map(identifier, table.keys.primary))
    return f"ON CONFLICT ({key}) DO {f'UPDATE SET {settings}' if others else 'NOTHING'}"


def repeated_key(table: OutputTable) -> RunError:
    keys = " or ".join(
        f"({names.listing(key)})" for key in [table.keys.primary, *table.keys.unique] if key
    )
    return RunError(
        f"Two rows of {table.name} have the same {keys}, so nothing was committed. Check "
        '"primaryKey", and mind that anonymize disregards trailing spaces.'
    )


def foreign_tables(tables: Sequence[str]) -> str:
    return (
        f"The target has {names.listing(tables)}, which this tool did not create. Move that away, "
        "or pass --replace to have it replaced."
    )


def overlap(url: str) -> Finding:
    return error(
        "overlap", f"The job reads tables from where it writes, in {url}. Choose another target."
    )


def with_rejects(report: Report, staged_tables: Sequence[StagedTable]) -> Report:
    """Puts the rejects in the report, as a database has no file for them."""
    for staged_table in staged_tables:
        if staged_table.rejects:
            report["tables"][staged_table.table.name]["rejects"] = list(
                map(asdict, staged_table.rejects)
            )
    return report
