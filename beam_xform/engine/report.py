"""The report. It sums receipts, since Beam's metrics also count attempts that were retried."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from beam_xform.connectors.base import FORMAT_VERSION, Report
from beam_xform.errors import RunError
from beam_xform.job import spec
from beam_xform.model.chunk import Tally, check_rejects
from beam_xform.plan import Plan, history
from beam_xform.plan.state import State
from beam_xform.transforms.directive import Directive
from beam_xform.transforms.lookup import too_many_misses


@dataclass(frozen=True)
class Reporter:
    run: str
    job_digest: str
    key_fingerprint: str | None
    directives: Mapping[str, Sequence[Directive]]
    columns: Mapping[str, Sequence[str]]
    max_rejects: int
    max_misses: Mapping[str, tuple[str, int]]
    """For each word that names a lookup with a limit: its name, and that limit."""

    @classmethod
    def of(cls, plan: Plan, run: str) -> Self:
        directives = {t.name: t.chain.directives for t in plan.tables}
        max_misses = {
            word: (lookup.name, lookup.max_misses)
            for word, lookup in plan.lookups.items()
            if lookup.max_misses is not None
        }
        digest = spec.digest(plan.job)
        columns = {table.name: history.outgoing(table) for table in plan.tables}
        return cls(
            run, digest, plan.key_fingerprint, directives, columns, plan.job.max_rejects, max_misses
        )

    def report(self, tallies: Mapping[str, Tally], state: State | None = None) -> Report:
        """Raises if the counts show that the run must not be committed."""
        check_rejects(Tally.total(tallies.values()).rejects, self.max_rejects)
        self._check_misses(tallies)
        return {
            "formatVersion": FORMAT_VERSION,
            "runId": self.run,
            "finishedAt": datetime.now(UTC).isoformat(timespec="seconds"),
            "jobDigest": self.job_digest,
            "keyFingerprint": self.key_fingerprint,
            "tables": {name: self._table(name, tally) for name, tally in tallies.items()},
            **({"changes": state.stored()} if state else {}),
        }

    def _check_misses(self, tallies: Mapping[str, Tally]) -> None:
        misses: Counter[tuple[str, int]] = Counter()
        for table, tally in tallies.items():
            for directive in self.directives[table]:
                if limit := self.max_misses.get(directive.lookup or ""):
                    misses[limit] += tally.entries[directive.index, "misses"]
        for (name, most), count in misses.items():
            if count > most:
                raise too_many_misses(name, count, most)

    def _table(self, name: str, tally: Tally) -> dict[str, Any]:
        rows = tally.rows
        if rows["read"] != rows["written"] + rows["filtered"] + rows["rejected"]:
            raise RunError(f"The rows of {name} do not add up, so nothing was committed.")
        return {
            **{key: rows[key] for key in ("read", "written", "filtered", "rejected", "blank")},
            "columns": list(self.columns[name]),
            "columnsLeftBehind": sorted(tally.left_behind),
            "transformations": [
                {
                    "step": directive.label,
                    **{key: tally.entries[directive.index, key] for key in directive.counters},
                }
                for directive in self.directives[name]
            ],
        }
