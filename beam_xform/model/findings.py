"""Collects findings, so that validation can go on past the first."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from beam_xform.errors import UNREADABLE, Finding, JobError, RunError, error, guard
from beam_xform.model.names import fold

Note = Callable[[Finding], None]
"""Takes a finding, and lets the caller carry on."""
_PER_FILE = ("no-rows", "missing-column", "title-skipped", "spaced-cells")
"""Warnings that a table can get once for each of its files."""
_MOST_OF_A_KIND = 5


class Findings:
    def __init__(self) -> None:
        self._found: dict[Finding, None] = {}
        self._tables: dict[str | None, None] = {None: None}
        self._per_file: Counter[tuple[str | None, str]] = Counter()

    def __iter__(self) -> Iterator[Finding]:
        """Those on the whole job, and then each table's in the order of its entries."""
        order = {table: rank for rank, table in enumerate(self._tables)}
        return iter(
            sorted(self._found, key=lambda f: (order[f.table], f.index is not None, f.index))
        )

    def note(self, finding: Finding) -> None:
        if finding.code in _PER_FILE:
            self._per_file[finding.table, finding.code] += 1
            if self._per_file[finding.table, finding.code] > _MOST_OF_A_KIND:
                return
        self._tables.setdefault(finding.table)
        self._found[finding] = None

    def gather(self, findings: Iterable[Finding]) -> None:
        """Note them all, and the failure that may cut them short."""
        with self.catching():
            for finding in findings:
                self.note(finding)

    def about(self, table: str) -> Note:
        self._tables.setdefault(table)
        return lambda finding: self.note(replace(finding, table=table))

    @contextmanager
    def catching(
        self, table: str | None = None, column: str | None = None, index: int | None = None
    ) -> Iterator[None]:
        """Turn a failure into a finding, and carry on after the block."""
        try:
            with guard("check the job"):
                yield
        except JobError as failure:
            for finding in failure.findings:
                self.note(finding.at(table, column, index))
        except RunError as failure:
            self.note(error(UNREADABLE, str(failure)).at(table, column, index))


def acknowledged(finding: Finding, words: Collection[str]) -> Finding:
    """Marks a warning that one of the words accepts: code, code:table or code:table.column."""
    places = ["", f":{finding.table}", f":{finding.table}.{finding.column}"]
    spellings = {fold(f"{finding.code}{place}") for place in places}
    is_accepted = finding.severity == "warning" and not spellings.isdisjoint(map(fold, words))
    return replace(finding, acknowledged=True) if is_accepted else finding
