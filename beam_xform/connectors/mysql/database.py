"""A database on a MySQL or MariaDB server, through PyMySQL."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from beam_xform.connectors.mysql.columns import column
from beam_xform.connectors.sql.database import (
    CONNECT_SECONDS,
    DENIED,
    Cells,
    Database,
    Definitions,
    Row,
    Session,
    cells_of,
)
from beam_xform.connectors.sql.definition import Definition, by_table, keys_from
from beam_xform.errors import invalid, missing_extra
from beam_xform.job import spec
from beam_xform.model import names


def _flag(text: str) -> bool:
    return ("false", "true", "0", "1").index(text.lower()) % 2 == 1


def _seconds(text: str) -> int:
    if not 0 < int(text) <= 365 * 86_400:
        raise ValueError("PyMySQL would refuse it")
    return int(text)


_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(["charset", "unix_socket", "ssl_ca", "ssl_cert", "ssl_key"], str),
    **dict.fromkeys(["ssl_disabled", "ssl_verify_cert", "ssl_verify_identity"], _flag),
    **dict.fromkeys(["connect_timeout", "read_timeout"], _seconds),
}
_SESSION = (
    "SET SESSION TRANSACTION READ ONLY",
    # The server gives up on a reader that pauses, as one does while its rows are written.
    "SET time_zone = '+00:00', sql_mode = '', net_write_timeout = 3600",
    "SET sql_select_limit = 18446744073709551615 /*!50708 , max_execution_time = 0 */"
    " /*M!100101 , max_statement_time = 0 */",
)
_NO_SELECT = f"{DENIED}. Grant SELECT on the table, or on the columns that the job lists"
_LOST = "the connection was lost"
NO_PRIVILEGE = (1044, 1045, 1227)
_REASONS = {
    **dict.fromkeys(NO_PRIVILEGE, f"{DENIED}. The command validate names the grant"),
    1054: "a column is gone since the job was validated",
    1142: _NO_SELECT,
    1143: _NO_SELECT,
    1146: "a table is gone since the job was validated",
    1205: "another session keeps the table locked",
    1792: "the session is read-only",
    2006: _LOST,
    2013: _LOST,
}
THIS_TABLE = "table_schema = database() AND table_name = %s AND table_name = CAST(%s AS BINARY)"
_COLUMNS = """
SELECT table_name, column_name, data_type, column_type, is_nullable = 'YES', numeric_precision,
  numeric_scale, character_maximum_length
FROM information_schema.columns WHERE {} ORDER BY ordinal_position
"""
_UNIQUE = """
SELECT table_name, index_name, index_name = 'PRIMARY', column_name
FROM information_schema.statistics WHERE {} AND non_unique = 0 ORDER BY index_name, seq_in_index
"""
_FOREIGN = """
SELECT table_name, constraint_name, concat(referenced_table_schema, '.', referenced_table_name),
  column_name, referenced_column_name
FROM information_schema.key_column_usage WHERE {} AND referenced_table_name IS NOT NULL
ORDER BY constraint_name, ordinal_position
"""
_FORMULAS = """
SELECT table_name, column_name, generation_expression FROM information_schema.columns
WHERE {} AND generation_expression <> ''
"""


def error_code(failure: Exception) -> int | None:
    """None unless it is an error of the driver's."""
    if not type(failure).__module__.startswith("pymysql"):
        return None
    return failure.args[0] if failure.args and isinstance(failure.args[0], int) else 0


class MySql(Database):
    title = "MySQL"

    def connect(self, writes: bool) -> Any:
        try:
            import pymysql
        except ImportError:
            raise missing_extra("mysql", "A mysql:// source") from None
        try:
            connection = pymysql.connect(**self.arguments(), password=self.secret())
        except pymysql.OperationalError as failure:
            # There are no rows yet, and the server does not repeat a password.
            raise self.unreachable(str(failure.args[-1])) from None
        except OSError:
            raise self.unreachable("a certificate or key file cannot be read") from None
        for statement in _SESSION:
            Session(connection).rows(statement)
        return connection

    def arguments(self) -> dict[str, Any]:
        """What PyMySQL needs to connect, but for the password."""
        try:
            url = urlsplit(self.url)
            given = dict(parse_qsl(url.query))
            for option in given:
                names.resolve(option, _OPTIONS, "option", f"Use {names.listing(_OPTIONS)}.")
            options = {name: _OPTIONS[name](text) for name, text in given.items()}
            address = {"host": url.hostname, "port": url.port or 3306}
        except (ValueError, KeyError):
            raise invalid("bad-url", f"The port or an option of {self.url} is not valid.") from None
        if not self.name:
            raise invalid("bad-url", f"{self.url} names no database. Write mysql://user@host/db.")
        # With a certificate authority named, PyMySQL would still accept any certificate.
        checks = {"ssl_verify_cert": True} if "ssl_ca" in options else {}
        return {
            **address,
            "user": url.username and unquote(url.username),
            "database": self.name,
            "connect_timeout": CONNECT_SECONDS,
            **checks,
            **options,
            "charset": "utf8mb4",
        }

    def explain(self, failure: Exception) -> str | None:
        if (code := error_code(failure)) is None:
            return None
        return _REASONS.get(code, f"it reports error {code}, whose text may quote data")

    @staticmethod
    def identifier(name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def tables(self, session: Session) -> Iterator[tuple[spec.Table, bool]]:
        for schema, name, kind in session.rows(
            "SELECT table_schema, table_name, table_type FROM information_schema.tables"
            " WHERE table_schema = database() AND table_type <> 'SEQUENCE' ORDER BY table_name"
        ):
            yield spec.Table(table=name, schema=schema), kind == "VIEW"

    def catalogue(self, session: Session, tables: Sequence[spec.Table]) -> Definitions:
        def about_each(sql: str) -> dict[str, list[Row]]:
            these = "table_schema = database() AND table_name IN %s"
            return by_table(session.rows(sql.format(these), [table.table for table in tables]))

        columns, unique, foreign, formulas = map(
            about_each, [_COLUMNS, _UNIQUE, _FOREIGN, _FORMULAS]
        )

        def definition(table: spec.Table) -> Definition:
            name = table.table
            # The catalogue hides the columns that a user may not read, and a key can be among them.
            visible = {row[0] for row in columns[name]}
            hidden = {key for key, _, member in unique[name] if member not in visible}
            keys = keys_from([row for row in unique[name] if row[0] not in hidden], foreign[name])
            described = [column(*row) for row in columns[name]]
            return Definition(self.identifier(name), described, keys, formulas[name])

        return definition

    def size(self, session: Session, table: spec.Table) -> int:
        sql = f"SELECT table_rows FROM information_schema.tables WHERE {THIS_TABLE}"
        return int(session.value(sql, table.table, table.table) or 0)

    def sample(self, session: Session, select: str) -> Iterator[Cells]:
        from pymysql.cursors import SSCursor

        connection = session.connection
        connection.use_unicode, connection.decoders = False, {}
        cursor = connection.cursor(SSCursor)
        cursor.execute(select)
        try:
            yield from cells_of(cursor.fetchall_unbuffered())
        finally:
            # PyMySQL would otherwise read the rest of the table before it lets go.
            cursor._result.unbuffered_active = False
