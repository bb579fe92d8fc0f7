"""PostgreSQL as a source, a change log and a target."""

from collections.abc import Sequence
from typing import cast

from beam_xform.connectors.base import CapturedTable, ChangeLog
from beam_xform.connectors.postgres.database import Postgres
from beam_xform.connectors.postgres.log import PostgresLog
from beam_xform.connectors.sql.source import DatabaseSource


class PostgresSource(DatabaseSource):
    engine = Postgres
    has_change_log = True

    def change_log(self, tables: Sequence[CapturedTable], name: str) -> ChangeLog:
        return PostgresLog(cast(Postgres, self.database), tables, name)
