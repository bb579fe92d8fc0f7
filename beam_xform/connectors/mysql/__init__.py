"""MySQL and MariaDB as a source and a change log."""

from collections.abc import Sequence

from beam_xform.connectors.base import CapturedTable, ChangeLog
from beam_xform.connectors.mysql.binlog.log import Binlog
from beam_xform.connectors.mysql.database import MySql
from beam_xform.connectors.sql.source import DatabaseSource


class MySqlSource(DatabaseSource):
    engine = MySql
    has_change_log = True

    def change_log(self, tables: Sequence[CapturedTable], name: str) -> ChangeLog:
        return Binlog(self.database, tables)
