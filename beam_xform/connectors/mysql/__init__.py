"""MySQL and MariaDB as a source, a change log and a target."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from beam_xform.connectors.base import CapturedTable, ChangeLog
from beam_xform.connectors.mysql.binlog.log import Binlog
from beam_xform.connectors.mysql.database import MySql
from beam_xform.connectors.sql.definition import Column, Definition
from beam_xform.connectors.sql.source import DatabaseSource
from beam_xform.errors import invalid

_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d|(\d{4}-\d\d-\d\d |-)?\d{2,3}:\d\d:\d\d(\.\d+)?")


class MySqlSource(DatabaseSource):
    engine = MySql
    has_change_log = True
    samples_types = False

    def configured(self, definition: Definition) -> Definition:
        """Has "nullValues" apply to dates and times outside the primary key."""
        spellings = self.settings.null_values
        if not all(map(_DATE_OR_TIME.fullmatch, spellings)):
            message = 'For MySQL, "nullValues" lists only dates and times, such as "0000-00-00".'
            raise invalid("bad-value", message)

        def with_nulls(column: Column) -> Column:
            field = column.field
            if not pa.types.is_temporal(field.type) or field.name in definition.keys.primary:
                return column
            field = field.with_nullable(field.nullable or bool(spellings))
            return replace(column, field=field, null_values=spellings)

        return replace(definition, columns=list(map(with_nulls, definition.columns)))

    def change_log(self, tables: Sequence[CapturedTable], name: str) -> ChangeLog:
        return Binlog(self.database, tables)
