"""Which keys a subset follows from its seeds, and so how it reaches each table."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import pyarrow as pa

from beam_xform.connectors.base import Source, SourceTable, Usage
from beam_xform.errors import Finding, error, invalid, warning
from beam_xform.job import Job, spec
from beam_xform.model.findings import Findings
from beam_xform.plan.decisions import Described
from beam_xform.plan.discovery import Discovery
from beam_xform.plan.seeds import Percent, Seed, Where, tested_words
from beam_xform.plan.selection import Choice, TableIndex
from beam_xform.plan.table import TablePlan
from beam_xform.transforms.pseudonyms import Pseudonymiser


class End(NamedTuple):
    """One end of a foreign key."""

    table: str
    columns: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.table}({', '.join(self.columns)})"


class Tie(NamedTuple):
    child: End
    parent: End

    def __str__(self) -> str:
        return f"{self.child} → {self.parent}"


@dataclass(frozen=True)
class Route:
    """How the subset reaches one of the job's tables."""

    table: str
    reach: Literal["seed", "dependent", "referenced", "none", "all"]
    how: str


@dataclass(frozen=True)
class Subset:
    seeds: Sequence[Seed]
    downward: Sequence[Tie]
    """The keys to follow from a seed, or from a row that depends on one, to its children."""
    upward: Sequence[Tie]
    """The keys to follow from any chosen row to its parent."""
    routes: Sequence[Route]
    crossed: Sequence[SourceTable]
    """The tables whose keys it follows, though the job leaves them out."""

    @cached_property
    def reduced(self) -> frozenset[str]:
        """The job's tables that are not copied whole."""
        return frozenset(route.table for route in self.routes if route.reach != "all")

    @property
    def kept_ties(self) -> list[Tie]:
        """Those that have both ends in the target."""
        return [tie for tie in self.upward if {tie.child.table, tie.parent.table} <= self.reduced]

    def seeds_of(self, table: str) -> list[Seed]:
        return [seed for seed in self.seeds if seed.table == table]


class SubsetPlanner:
    """Works on the whole source, so that the choice does not depend on which tables are taken."""

    def __init__(
        self,
        job: Job,
        tables: Sequence[TablePlan],
        choices: Sequence[Choice],
        discovery: Discovery,
        findings: Findings,
    ) -> None:
        """`choices` are all the source's tables, whether the job takes them or not."""
        self._job, self._findings = job, findings
        self._taken = {table.name: table for table in tables}
        self._index = TableIndex([choice.found for choice in choices])
        self._own_index = TableIndex([c.found for c in choices if c.name in self._taken])
        seeded = {t.qualified_name for s in job.subset for t in self._index.candidates(s.table)}
        self._known = discovery.whole_source(choices, seeded)
        self._sources = {t.choice.name: self._source(t) for t in self._known.values()}
        self._ties = list(dict.fromkeys(self._declared_ties()))

    def planned(self, key: Pseudonymiser) -> Subset | None:
        """None if a seed is wrong, which then has a finding."""
        seeds = []
        for given in self._job.subset:
            with self._findings.catching(given.table):
                seeds.append(self._seed(given, key))
        if len(seeds) < len(self._job.subset):
            return None
        start = [seed.table for seed in seeds]
        downward, upward = self._followed(start)
        self._findings.gather(self._spelt_apart(dict.fromkeys([*downward, *upward])))
        touched = {*start, *(end.table for tie in (*downward, *upward) for end in tie)}
        crossed = [t for name, t in self._sources.items() if name in touched - self._taken.keys()]
        return Subset(seeds, downward, upward, list(self._routes(seeds)), crossed)

    def _source(self, table: Described) -> SourceTable:
        if taken := self._taken.get(table.choice.name):
            return taken.source
        words = list(tested_words(self._job.subset, table.choice))
        # Its keys must be spelt like those that they join.
        verbatim = any(taken.usage.copies_verbatim for taken in self._taken.values())
        unselected = frozenset(table.source.schema.names)
        return table.source.used_for(Usage(words, copies_verbatim=verbatim, unselected=unselected))

    def _declared_ties(self) -> Iterator[Tie]:
        for table in self._known.values():
            for key in table.keys.foreign:
                if parent := self._known.get(key.table):
                    child = End(table.choice.name, key.columns)
                    yield Tie(child, End(parent.choice.name, key.referenced))

    def _seed(self, given: spec.Seed, key: Pseudonymiser) -> Seed:
        index = self._own_index if self._own_index.candidates(given.table) else self._index
        if not (table := self._known.get(index.find(given.table).qualified_name)):
            raise invalid("no-permission", '"subset" starts from it, but it cannot be read.')
        name, tests = table.choice.name, list[Percent | Where]()
        if given.percent:
            tests.append(Percent(given.percent, self._identity(table), key))
        if given.where:
            tests.append(Where.bound(given.where, self._sources[name].schema))
        return Seed(name, tests)

    def _identity(self, table: Described) -> Sequence[str]:
        """Files declare no primary key, but what other tables refer to is most likely that."""
        referenced = [t.parent.columns for t in self._ties if t.parent.table == table.choice.name]
        return table.keys.primary or min(referenced, default=table.chain.source.names)

    def _followed(self, start: Sequence[str]) -> tuple[list[Tie], list[Tie]]:
        """Spares the reading of a left-out table, such as a log, that can bring in no row."""
        leading = _reached(self._taken, _down(self._ties))
        upward = [tie for tie in self._ties if tie.parent.table in leading]
        onward = defaultdict(list)
        for tie in upward:
            onward[tie.child.table].append(tie)

        def brings_rows(tie: Tie) -> bool:
            only_leads_back = onward[tie.child.table] in ([], [tie]) and is_unique(
                self._sources[tie.parent.table], tie.parent.columns
            )
            return tie.child.table in self._taken or not only_leads_back

        useful = _reached((t.parent.table for t in self._ties if brings_rows(t)), _up(self._ties))
        downward = [tie for tie in self._ties if brings_rows(tie) or tie.child.table in useful]
        dependent = _reached(start, _down(downward))
        referenced = _reached(dependent, _up(upward))
        return (
            [tie for tie in downward if tie.parent.table in dependent],
            [tie for tie in upward if tie.child.table in referenced],
        )

    def _spelt_apart(self, ties: Iterable[Tie]) -> Iterator[Finding]:
        """A column that is tested gets parsed, while the one that it joins may pass as text."""
        discovered = {table.choice.name: table.source for table in self._known.values()}

        def kinds(end: End, tables: Mapping[str, SourceTable]) -> list[pa.DataType]:
            return [tables[end.table].schema.field(name).type for name in end.columns]

        for tie in ties:
            for parsed, other in (tie, tie[::-1]):
                own, theirs = kinds(parsed, self._sources), kinds(other, self._sources)
                for at, declared in enumerate(kinds(other, discovered)):
                    if theirs[at] == pa.string() != declared == own[at]:
                        message = (
                            f"This end of {tie} is parsed and the other is copied as it is spelt, "
                            'so rows could be missed. Give it "type": "string" under "columns".'
                        )
                        yield error("key-spelt-apart", message).at(parsed.table, parsed.columns[at])

    def _routes(self, seeds: Sequence[Seed]) -> Iterator[Route]:
        start, down, up = [seed.table for seed in seeds], _down(self._ties), _up(self._ties)
        dependent = _reached(start, down)
        referenced = _reached(dependent, up)
        tied = _reached(referenced, [*down, *up])
        for name in self._taken:
            if name in start:
                yield Route(name, "seed", " or ".join(str(s) for s in seeds if s.table == name))
            elif name in dependent:
                yield Route(name, "dependent", str(dependent[name]))
            elif name in referenced:
                yield Route(name, "referenced", str(referenced[name]))
            elif name in tied:
                yield Route(name, "none", str(tied[name]))
            else:
                yield Route(name, "all", "no key ties it to a seed")


def is_unique(table: SourceTable, columns: Collection[str]) -> bool:
    """Whether the source enforces that."""
    return any(key and set(key) <= set(columns) for key in (table.keys.primary, *table.keys.unique))


def review(
    job: Job, subset: Subset | None, source: Source, launcher_waits: bool
) -> Iterator[Finding]:
    """Says where a subset cannot be kept true. `keys.review_joins` speaks of filters."""
    if job.subset and job.mode == "changes":
        yield error(
            "wrong-mode",
            'A change can tie any row to the "subset", and the log would not bring that row. '
            'Use "mode": "snapshot".',
        )
    if not subset or job.mode == "changes":
        return
    if not source.holds_still(launcher_waits):
        yield warning(
            "subset-without-snapshot",
            "The subset is chosen first and read afterwards, with no snapshot, so a write in "
            "between can leave an orphan. Read a copy that is at rest, or run verify.",
        )
    if job.max_rejects and subset.kept_ties:
        yield warning(
            "orphaned-rows",
            'A bad row that "maxRejects" sets aside leaves the rows that refer to it without a '
            "parent. Mend such rows, or run verify.",
        )
    for route in subset.routes:
        if route.reach == "none":
            yield warning(
                "empty-in-subset",
                f"It is tied to the subset, by {route.how}, but neither depends on a seed nor is "
                'referred to, so it stays empty. For rows of it, add it to "subset".',
            ).at(route.table)


Step = tuple[str, str, Tie]
"""From one table to another, by that key."""


def _down(ties: Iterable[Tie]) -> list[Step]:
    return [(tie.parent.table, tie.child.table, tie) for tie in ties]


def _up(ties: Iterable[Tie]) -> list[Step]:
    return [(tie.child.table, tie.parent.table, tie) for tie in ties]


def _reached(start: Iterable[str], steps: Iterable[Step]) -> Mapping[str, Tie | None]:
    """The tables that the steps lead to, each with the last key of a shortest way there."""
    leaving = defaultdict(list)
    for origin, table, tie in steps:
        leaving[origin].append((table, tie))
    reached: dict[str, Tie | None] = dict.fromkeys(start)
    queue = list(reached)
    for origin in queue:  # The loop also visits the tables that it appends.
        for table, tie in leaving[origin]:
            if table not in reached:
                reached[table] = tie
                queue.append(table)
    return reached
