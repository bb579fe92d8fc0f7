"""A database on a PostgreSQL server.

Rows are read through ADBC, which fills Arrow arrays without holding Python's lock. All else goes
through psycopg2, which also speaks the replication protocol.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa

from beam_xform.connectors.postgres import queries
from beam_xform.connectors.postgres.columns import column
from beam_xform.connectors.sql import database
from beam_xform.connectors.sql.database import Cells, Database, Definitions, Session
from beam_xform.connectors.sql.definition import Definition, by_table, keys_from
from beam_xform.connectors.sql.table import ranges
from beam_xform.errors import RunError, error, invalid, missing_extra, warning
from beam_xform.job import spec

PIECE_PAGES = 4096
"""32 MiB, at the usual size of a page."""
_TID_RANGES_FROM = 140000
_READING = "ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_GONE = "a table or column is gone, perhaps because another run or a migration has begun"
_NO_SNAPSHOT = "the snapshot is gone, as the launcher has lost its connection"
_REASONS = {  # By SQLSTATE, or by its class.
    "08": "the connection was lost",
    "22021": "a text is not valid in the database's encoding",
    "22023": _NO_SNAPSHOT,
    "22P05": "a text has a character that the database's encoding, or jsonb, lacks",
    "22": "a value does not suit its column's type",
    "23": "a constraint that was added to the table refuses a row",
    "25006": "the server is read-only",
    "2BP01": "a view or a foreign key depends on a table that has to be replaced. Drop that first",
    "0A000": "it does not support that, as when a foreign key refers to a table to be emptied",
    "40": "it ended the transaction, in a conflict with another or with a standby's recovery",
    "42501": f"{database.DENIED}. A source needs USAGE on the schema, and SELECT on "
    "the table or on the columns that the job lists",
    "42703": _GONE,
    "42704": _NO_SNAPSHOT,
    "42P01": _GONE,
    "53100": "its disk is full",
    "53200": "it is out of memory or of locks. For many tables, raise max_locks_per_transaction",
    "54": "a row, a key or the number of columns is over one of its limits",
    "53400": "it is over a limit in its settings, such as temp_file_limit or that on slots",
    "55006": "another session is using the table or the replication slot",
    "55000": "a materialized view has had no REFRESH yet, or a replication slot cannot be read",
    "55P03": "another session keeps the table locked",
    "57": "the statement was cancelled, or the server is shutting down",
}
_ROW_SECURITY = error(
    "row-security",
    "Row-level security would hide rows from this user. Give it BYPASSRLS, or replicate a view of "
    "the rows that you want.",
)
_INHERITED = warning(
    "inherited-table", "Other tables inherit from it. Their rows are not among its own."
)


class Postgres(Database):
    title = "PostgreSQL"
    has_snapshots = True

    def dsn(self) -> str:
        """For libpq. It holds the password, so it is never kept or shown."""
        psycopg2, _ = _drivers()
        try:
            given = psycopg2.extensions.parse_dsn(self.url)
        except psycopg2.ProgrammingError as failure:
            raise invalid("bad-url", f"{self.url} is not valid: {_first_line(failure)}.") from None
        password = (secret := self.secret()).decode(errors="replace")
        if "\0" in password or password.encode() != secret:
            raise invalid("bad-password", "The password is not UTF-8 text. Save it as UTF-8.")
        usual = {"connect_timeout": database.CONNECT_SECONDS, "application_name": "beam-xform"}
        fixed = {"client_encoding": "UTF8", "password": password or None}
        return str(psycopg2.extensions.make_dsn(**usual | given | fixed))

    def connect(self, writes: bool) -> Any:
        psycopg2, _ = _drivers()
        try:
            connection = psycopg2.connect(self.dsn())
        except psycopg2.OperationalError as failure:
            # There are no rows yet, and libpq does not repeat a password.
            raise self.unreachable(_first_line(failure).split("failed: ", 1)[-1]) from None
        _begin(Session(connection), writes)
        return connection

    def explain(self, failure: Exception) -> str | None:
        if not type(failure).__module__.startswith(("psycopg2", "adbc")):
            return None
        code = getattr(failure, "pgcode", None) or getattr(failure, "sqlstate", None) or "08"
        unknown = f"it reports SQLSTATE {code}, whose text may quote data and is in its log"
        return _REASONS.get(code, _REASONS.get(code[:2], unknown))

    def tables(self, session: Session) -> Iterator[tuple[spec.Table, bool]]:
        for schema, name, is_view in session.rows(queries.TABLES):
            yield spec.Table(table=name, schema=schema), is_view

    def qualified(self, table: spec.Table) -> str:
        return f"{self.identifier(str(table.schema_name))}.{self.identifier(table.table)}"

    def catalogue(self, session: Session, tables: Sequence[spec.Table]) -> Definitions:
        wanted = [table.schema_name for table in tables], [table.table for table in tables]
        relations = {(row[0], row[1]): row[2:] for row in session.rows(queries.RELATIONS, *wanted)}
        oids = [oid for oid, *_ in relations.values()]
        columns, unique, foreign, formulas = (
            by_table(session.rows(query, oids))
            for query in (queries.COLUMNS, queries.UNIQUE, queries.FOREIGN, queries.FORMULAS)
        )
        ancestors = by_table(session.rows(queries.ANCESTORS, oids))

        def definition(table: spec.Table) -> Definition:
            if not (relation := relations.get((table.schema_name, table.table))):
                raise RunError("It was dropped while the job was being checked. Run again.")
            oid, is_inherited, is_filtered = relation
            return Definition(
                f"{'ONLY ' if is_inherited else ''}{self.qualified(table)}",
                [column(*row) for row in columns[oid]],
                keys_from(unique[oid], foreign[oid]),
                formulas[oid],
                [_ROW_SECURITY] * is_filtered + [_INHERITED] * is_inherited,
                inherits=[name for (name,) in ancestors[oid]],
            )

        return definition

    def restart(self, session: Session) -> None:
        super().restart(session)
        _begin(session, writes=False)

    def size(self, session: Session, table: spec.Table) -> int:
        return int(sum(rows for _, rows in session.rows(queries.STORAGE, self.qualified(table))))

    def storage_ranges(self, session: Session, table: spec.Table) -> list[str] | None:
        pages = [pages for pages, _ in session.rows(queries.STORAGE, self.qualified(table))]
        if session.connection.server_version < _TID_RANGES_FROM or not any(pages):
            return None
        # A range takes the same pages of every partition.
        step = max(1, PIECE_PAGES * max(pages) // sum(pages))
        return ranges("ctid", [f"'({page},0)'" for page in range(step, max(pages), step)])

    @contextmanager
    def snapshot(self, relations: Sequence[str]) -> Iterator[str]:
        with self.explaining("take a snapshot"):
            session = Session(self.connect(writes=False))
        with closing(session.connection):
            with self.explaining("take a snapshot"):
                # TRUNCATE and rewrites disregard snapshots, but wait for the lock that this takes.
                for relation in relations:
                    session.rows(f"SELECT FROM {relation} LIMIT 0")
                name = session.value("SELECT pg_export_snapshot()")
            yield name

    def sample(self, session: Session, select: str) -> Iterator[Cells]:
        if rows := session.rows(select):
            yield [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]

    def stream(self, select: str, snapshot: str | None) -> Iterator[Cells]:
        _, adbc = _drivers()
        moment = f"SET TRANSACTION SNAPSHOT '{snapshot}';" if snapshot else ""
        with (
            self.explaining("read its rows"),
            adbc.connect(self.dsn(), autocommit=True) as connection,
            connection.cursor() as cursor,
        ):
            cursor.executescript(f"BEGIN {_READING}; {moment} {queries.settings(writes=False)}")
            size = {"adbc.postgresql.batch_size_hint_bytes": str(database.CHUNK_BYTES)}
            cursor.adbc_statement.set_options(**size)
            cursor.execute(select)
            try:
                yield from (batch.columns for batch in cursor.fetch_record_batch() if len(batch))
            except (OSError, pa.ArrowException):
                message = "PostgreSQL broke off while it was sending rows. Its log says why."
                raise RunError(message) from None


def _begin(session: Session, writes: bool) -> None:
    mode = "ISOLATION LEVEL READ COMMITTED" if writes else _READING
    session.rows(f"SET TRANSACTION {mode}; {queries.settings(writes)}")


def _drivers() -> tuple[Any, Any]:
    try:
        import psycopg2.extensions
        from adbc_driver_postgresql import dbapi  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("postgres", "A postgresql:// URL") from None
    return psycopg2, dbapi


def _first_line(failure: Exception) -> str:
    return " ".join(str(failure).partition("\n")[0].replace("FATAL:", "").split())
