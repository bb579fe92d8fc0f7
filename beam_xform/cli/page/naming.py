"""Which names the page may show."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Self

from beam_xform.engine.verify.verdict import Place
from beam_xform.errors import Finding
from beam_xform.plan import TablePlan

WITHHELD = "(name withheld)"


@dataclass(frozen=True)
class Naming:
    tables: Set[str]
    headed_by_data: Set[str | None]
    """The tables whose column names may be a row of data."""

    @classmethod
    def of(cls, tables: Sequence[TablePlan], findings: Iterable[Finding]) -> Self:
        suspects = {finding.table for finding in findings if finding.code == "sensitive-header"}
        return cls({table.name for table in tables}, suspects)

    def may_quote(self, finding: Finding) -> bool:
        """A message of `verify` has names and counts, and may name any table's columns."""
        is_about_a_file = finding.table not in self.tables or finding.code == "extra-file"
        return not (is_about_a_file or self.headed_by_data)

    def column(self, table: str, column: str) -> str:
        return WITHHELD if table in self.headed_by_data else column

    def place(self, table: str, column: str | None) -> str:
        return str(Place(table, column and self.column(table, column)))

    def in_target(self, table: str | None, column: str | None) -> str:
        """Whoever left an extra file in the target may have named it after a person."""
        if table is None or table not in self.tables:
            return "An extra file"
        return self.place(table, column)

    def listed(self, places: Iterable[Place]) -> list[str]:
        return list(dict.fromkeys(self.in_target(each.table, each.column) for each in places))
