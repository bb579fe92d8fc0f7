"""The tables in which workers leave their rows, and the way from there into the real ones."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from beam_xform.connectors.base import OutputTable, Report, StagedTable
from beam_xform.connectors.mysql import storage
from beam_xform.connectors.mysql.database import BAD_VALUE, REPEATED, error_code
from beam_xform.connectors.mysql.inserting import insert
from beam_xform.connectors.mysql.schema import Schema, working_name
from beam_xform.connectors.sql.definition import OWN_PREFIX
from beam_xform.connectors.sql.target import identifier, repeated_key
from beam_xform.errors import RunError
from beam_xform.model import names

_ATTEMPT = f"{OWN_PREFIX}_attempt"
"""Which attempt at a chunk wrote the row. A runner may make several, and keeps one."""
_ROW = f"{OWN_PREFIX}_row"


def begin(schema: Schema, run: str, table: OutputTable) -> None:
    columns = (f"{identifier(field.name)} {storage.sql_type(field.type)}" for field in table.schema)
    own = [f"{_ATTEMPT} bigint", f"{_ROW} bigint", f"PRIMARY KEY ({_ATTEMPT}, {_ROW})"]
    schema.create(working_name(table.name, run, "rows"), [*columns, *own])


def stage(schema: Schema, run: str, table: str, attempt: int, batch: pa.RecordBatch) -> None:
    batch = batch.append_column(_ATTEMPT, pa.repeat(attempt, len(batch)))
    batch = batch.append_column(_ROW, pa.array(np.arange(len(batch))))
    insert(schema, working_name(table, run, "rows"), batch)


def unload(schema: Schema, run: str, staged_table: StagedTable, report: Report, into: str) -> None:
    """Copies the rows of the attempts that the runner kept, and does not commit."""
    table = staged_table.table
    listed = ", ".join(map(identifier, table.schema.names))
    copy = (
        f"INSERT INTO {identifier(into)} ({listed})"
        f" SELECT {listed} FROM {working_name(table.name, run, 'rows')} WHERE {_ATTEMPT} = "
    )
    with naming_the_column(table):
        copied = sum(schema.write(f"{copy}{int(attempt)}") for attempt in staged_table.parts)
    if copied != report["tables"][table.name]["written"]:
        raise RunError(f"Staged rows of {table.name} are gone. Did the server restart? Run again.")


@contextmanager
def naming_the_key(table: OutputTable) -> Iterator[None]:
    try:
        yield
    except Exception as failure:
        if error_code(failure) == REPEATED:
            raise repeated_key(table) from None
        raise


@contextmanager
def naming_the_column(table: OutputTable) -> Iterator[None]:
    """The server's text can quote a value, so only a name that the table has is taken from it."""
    try:
        yield
    except Exception as failure:
        code = error_code(failure)
        if code in BAD_VALUE:
            for name in table.schema.names:
                if re.search(rf"['`]{re.escape(name)}['`] at row \d+$", failure.args[1]):
                    raise RunError(
                        f"{names.quote(name)} of {table.name} has a value that the target's column "
                        f"cannot hold: {BAD_VALUE[code]}. Nothing was committed."
                    ) from None
        raise
