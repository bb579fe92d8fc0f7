"""The table in which a database keeps each table's `Record`. Nothing here commits."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from beam_xform.connectors import records
from beam_xform.connectors.base import OutputTable, Record, StagedTable, Write
from beam_xform.connectors.sql.database import Row, Session
from beam_xform.connectors.sql.definition import OWN_PREFIX

TAKEN = f"{OWN_PREFIX}_taken"
_COLUMNS = ", ".join(records.RecordRow._fields)


def members(long_text: str = "text") -> list[str]:
    return [
        "table_name varchar(255) NOT NULL",
        "run_id varchar(64) NOT NULL",
        "piece integer NOT NULL",
        f"content {long_text} NOT NULL",
        "PRIMARY KEY (table_name, piece, run_id)",
    ]


@dataclass(frozen=True)
class Taken:
    session: Session
    relation: str = TAKEN
    """As it is written in a statement that has parameters."""
    mark: str = "%s"
    """What stands for a parameter."""

    def records(self, tables: Iterable[str]) -> dict[str, Record]:
        return records.from_rows(self._select(_COLUMNS, tables))

    def runs(self, tables: Iterable[str]) -> dict[str, str]:
        return {row[0]: row[1] for row in self._select("table_name, run_id", tables, "piece = 0")}

    def add(self, write: Write, staged_tables: Sequence[StagedTable]) -> None:
        marks = ", ".join([self.mark] * len(records.RecordRow._fields))
        for staged in staged_tables:
            name = staged.table.name
            self._delete(name, "piece = 0" if write.adds_to(name) else "true")
            for row in records.as_rows(staged):
                self.session.rows(
                    f"INSERT INTO {self.relation} ({_COLUMNS}) VALUES ({marks})", *row
                )

    def forget(self, tables: Iterable[str]) -> None:
        for name in self.runs(tables):
            self._delete(name, "true")

    def _select(self, columns: str, tables: Iterable[str], condition: str = "true") -> list[Row]:
        """One statement for each table, which so gives its head and pieces as of one moment."""
        sql = f"SELECT {columns} FROM {self.relation} {self._where(condition)}"
        return [row for name in tables for row in self.session.rows(sql, name)]

    def _delete(self, table: str, condition: str) -> None:
        self.session.rows(f"DELETE FROM {self.relation} {self._where(condition)}", table)

    def _where(self, condition: str) -> str:
        return f"WHERE table_name = {self.mark} AND {condition}"


class Keeper(ABC):
    """A server's schema, as far as it keeps the records of its tables."""

    @property
    @abstractmethod
    def taken(self) -> Taken: ...

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def is_own(self, name: str) -> bool:
        """A record says nothing of a table that somebody has dropped, or made anew."""

    def records(self, tables: Iterable[str]) -> dict[str, Record]:
        return self.taken.records(filter(self.is_own, tables)) if self.has(TAKEN) else {}

    def recorded_runs(self, tables: Iterable[str]) -> dict[str, str]:
        own = list(filter(self.is_own, tables))
        return self.taken.runs(own) if own and self.has(TAKEN) else {}

    def growing(self, tables: Iterable[OutputTable]) -> Container[str]:
        """Those that a run would add to, so that nothing that users have built on them is lost."""
        return self.recorded_runs(table.name for table in tables if table.takes_appends)
