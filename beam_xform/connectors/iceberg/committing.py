"""Commits a run: one table after another, and the report last.

A catalogue has no lock, and no transaction across tables. So the report is stored with the version
of each table that belongs to it. A pass of changes first rolls back any table that has another,
as a run that was killed or overtaken has changed it since.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from pyiceberg.table import Table

from beam_xform.connectors.base import (
    Report,
    Reshape,
    StagedTable,
    Write,
    WriteMode,
)
from beam_xform.connectors.changes.stops import START_AFRESH, missing_table, overtaken
from beam_xform.connectors.iceberg import records, runs
from beam_xform.connectors.iceberg.merging import Merge
from beam_xform.connectors.iceberg.namespace import Namespace
from beam_xform.connectors.iceberg.run_folder import RUN, RunFolder
from beam_xform.connectors.iceberg.runs import Run, Version
from beam_xform.connectors.iceberg.snapshots import Revision, retrying, roll_back
from beam_xform.connectors.iceberg.staging import Staging
from beam_xform.connectors.iceberg.store import Store
from beam_xform.connectors.sql.target import foreign_tables
from beam_xform.errors import RunError
from beam_xform.model.names import listing


@dataclass(frozen=True)
class Commit:
    namespace: Namespace
    write: Write
    table_names: Collection[str]
    asked_size: int | None

    def carry_out(self, staged_tables: Sequence[StagedTable], report: Report) -> Report:
        """Gives the report that is stored for this run, perhaps by another attempt at it."""
        last = retrying(lambda: self._last(Store.open(self.namespace)))
        if last and last.id == self.write.run:
            return last.report
        earlier = last.versions if last else {}
        try:
            return self._carry_out(staged_tables, report, dict(earlier))
        except RunError:
            if self.write.mode is WriteMode.MERGE:
                with suppress(Exception):  # The next pass would do it too.
                    self._give_way(earlier)
            raise

    def _carry_out(
        self, staged_tables: Sequence[StagedTable], report: Report, versions: dict[str, Version]
    ) -> Report:
        # Whatever can stop the run is found before the first table changes.
        drafts = [retrying(partial(self._draft, staged, versions)) for staged in staged_tables]
        if additions := {s.table.name: s.record for s in staged_tables if s.record}:
            retrying(partial(records.prepare, self.namespace, self.write, additions))
        for staged, draft in zip(staged_tables, drafts, strict=True):
            versions[staged.table.name] = self._published(staged, draft, versions)
        if self.write.mode is WriteMode.REPLACE:
            # Two snapshots at once may each have been the later one at some of the tables.
            tables = (self.namespace.load(staged.table.name) for staged in staged_tables)
            if any(table.properties.get(RUN) != self.write.run for table in tables):
                raise overtaken()
        versions = {name: versions[name] for name in self.table_names if name in versions}
        run = Run(self.write.run, self.table_names, versions, report)
        return retrying(partial(self._record, run))

    def _give_way(self, earlier: Mapping[str, Version]) -> None:
        """If another run has been committed, puts back what this one undid of its work."""
        winner = runs.last_run(Store.open(self.namespace), self.table_names)
        if not winner or winner.id in (self.write.follows, self.write.run):
            return
        for name, version in winner.versions.items():
            table = self.namespace.load(name)
            own_marks = {self.write.run, earlier.get(name, version).run} - {version.run}
            if table.properties.get(RUN) in own_marks:
                roll_back(table, *version)

    def _last(self, store: Store) -> Run | None:
        last, write = runs.last_run(store, self.table_names), self.write
        if write.mode is WriteMode.MERGE and not (last and last.id in (write.follows, write.run)):
            raise overtaken()
        return last

    def _record(self, run: Run) -> Report:
        last = self._last(store := Store.open(self.namespace))
        if last and last.id == run.id:
            return last.report
        runs.record(store, run, self.write.follows)
        return run.report

    def _published(
        self, staged: StagedTable, draft: Revision | Version, versions: dict[str, Version]
    ) -> Version:
        drafts = [draft]

        def attempt() -> Version:
            draft = drafts.pop() if drafts else self._draft(staged, versions)
            if isinstance(draft, Version):
                return draft
            RunFolder(draft.table, self.write.run).announce_commit(staged.parts)
            draft.commit()
            return Version.of(draft.table)

        return retrying(attempt)

    def _draft(self, staged: StagedTable, versions: dict[str, Version]) -> Revision | Version:
        """What is to be committed or, if that is nothing, the table's version."""
        write, output = self.write, staged.table
        if not (table := self.namespace.find(output.name)):
            raise missing_table(output)
        if table.properties.get(RUN) == write.run:
            return Version.of(table)
        is_merge, version = write.mode is WriteMode.MERGE, versions.get(output.name)
        if is_merge and not output.reshape and not (version and table.properties.get(RUN)):
            raise missing_table(output)
        if RUN not in table.properties and not write.overwrites:
            raise RunError(foreign_tables([output.name]))
        staging = Staging(output, self.asked_size, self.namespace, write)
        if not is_merge:
            return _of_files(staging, staged, table)
        keeps_rows = output.reshape is not Reshape.REMAKE and bool(
            version and table.properties[RUN]
        )
        if version and keeps_rows and table.properties[RUN] != version.run:
            self._roll_back(table, version)
        if not (staged.parts or output.reshape):
            return Version.of(table)
        merge = Merge(output, RunFolder(table, write.run), keeps_rows, staging.size)
        return replace(merge.revision(staged.parts), properties={records.PROPERTY: ""})

    def _roll_back(self, table: Table, version: Version) -> None:
        self._last(Store.open(self.namespace))  # The other run may have been committed by now.
        if not table.snapshot_by_id(version.snapshot):
            raise RunError(
                f"A run stopped after changing {table.name()[-1]}, and the snapshot from before "
                f"that has been expired. {START_AFRESH}"
            )
        roll_back(table, *version)


def _of_files(staging: Staging, staged: StagedTable, table: Table) -> Revision:
    write, layout = staging.write, staging.layout(table)
    record = records.next_name(table, write) if write.mode is WriteMode.APPEND else ""
    if staging.keeps_rows and (retyped := layout.retyped(table)):
        raise RunError(
            f"{listing(retyped)} of {staged.table.name} has another type in the target than the "
            "new rows have. Run with --replace to take every file again."
        )
    added, removed = staging.finished(staged, table, layout), () if staging.keeps_rows else None
    return Revision(table, write.run, layout, added, removed, {records.PROPERTY: record})
