"""SQLite as a source and a target."""

from beam_xform.connectors.sql.source import DatabaseSource
from beam_xform.connectors.sqlite.database import Sqlite


class SqliteSource(DatabaseSource):
    engine = Sqlite
