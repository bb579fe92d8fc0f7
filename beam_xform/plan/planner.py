"""Plans a job's tables: discovers the whole catalogue, decides each column, binds directives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from beam_xform.connectors.base import OutputTable, Request, Source, SourceTable, Target, Usage
from beam_xform.connectors.files.formats.avro_types import without_telling_symbols
from beam_xform.errors import Finding
from beam_xform.job import Job, spec
from beam_xform.model import names
from beam_xform.model.catalogue import CatalogueTable
from beam_xform.model.findings import Findings
from beam_xform.plan import changes, keys, lookups
from beam_xform.plan.chain import (
    Chain,
    Entry,
    directives_of,
    parse_entries,
    pinned_key,
    source_words,
)
from beam_xform.plan.selection import Choice, choose_columns
from beam_xform.plan.state import State, pinned
from beam_xform.plan.table import TablePlan
from beam_xform.transforms.directive import Directive
from beam_xform.transforms.lookup import Lookup
from beam_xform.transforms.pseudonyms import Pseudonymiser


@dataclass(frozen=True)
class Decision:
    """What is to become of a table's columns."""

    selection: spec.Table
    """Which of them are read."""
    entries: Sequence[Entry]
    """What is done to those."""


class Planner:
    """Keeps what the tables share: lookups, the key and findings."""

    def __init__(self, job: Job) -> None:
        self.job, self.findings = job, Findings()
        self.lookups: dict[str, Lookup] = {}
        self.state: State | None = None
        """What a job in "changes" mode goes on from."""
        given = [e for block in job.table_transformations for e in block.column_transformations]
        self.keyed = pinned_key(given, job.anonymization, self.findings)
        self._loaded: dict[str, Lookup | None] = {}
        self._pseudonymiser = self.keyed or Pseudonymiser.of(job.anonymization)

    def tables(
        self, choices: Sequence[Choice], source: Source, target: Target | None
    ) -> list[TablePlan]:
        """A table that cannot be planned is left out, and has a finding."""
        written = {choice.name: self._entries(choice) for choice in choices}
        catalogue = self._discover(choices, written, source)
        tables = []
        for choice in choices:
            if table := catalogue.get(choice.name):
                with self.findings.catching(choice.name):
                    decision = self._decide(choice, table, written[choice.name])
                    tables.append(self._bind(choice, table, decision, target))
        return tables

    def _entries(self, choice: Choice) -> list[Entry]:
        note = self.findings.about(choice.name)
        entries = parse_entries(choice.transformations, self._pseudonymiser, note)
        for directive in directives_of(entries):
            with self.findings.catching(choice.name, directive.column, directive.index):
                for finding in self._review_lookup(directive):
                    note(finding.at(None, directive.column, directive.index))
        return entries

    def _discover(
        self, choices: Sequence[Choice], written: Mapping[str, Sequence[Entry]], source: Source
    ) -> Mapping[str, SourceTable]:
        requests = [
            Request(c.name, c.found, c.entry, source_words(written[c.name])) for c in choices
        ]
        with self.findings.catching():
            return source.discover(requests, self.findings) if requests else {}
        return {}

    def _decide(self, choice: Choice, table: CatalogueTable, written: Sequence[Entry]) -> Decision:
        selection = choice.entry
        if self.state and (taken := self.state.columns(choice.name)):
            selection = pinned(selection, table.schema.names, taken)
        return Decision(selection, written)

    def _bind(
        self, choice: Choice, table: SourceTable, decision: Decision, target: Target | None
    ) -> TablePlan:
        note, entries = self.findings.about(choice.name), decision.entries
        keeps_spelling = target is not None and target.keeps_spelling(table.default_format)
        table = table.used_for(Usage(source_words(entries), keeps_spelling))
        selected = choose_columns(decision.selection, table.schema, note)
        unselected = [name for name in table.schema.names if selected.get_field_index(name) < 0]
        columns = names.Index((name, name) for name in table.schema.names)
        misspelt = [word for word in choice.entry.listed if not columns.matches(word)]
        chain = Chain.bound(selected, entries, note, unselected, misspelt, table.lengths)

        source_keys = keys.source_keys(choice.entry, table, note)
        target_keys = keys.target_keys(source_keys, chain)
        schema = without_telling_symbols(chain.target, table.schema, chain.copied)
        output = OutputTable(choice.name, schema, table.default_format, target_keys)
        takes_changes, findings = self.job.mode == "changes", list[Finding]()
        if takes_changes or (target and target.enforces_keys):
            findings += keys.merged_rows(source_keys, chain)
        if takes_changes:
            output = changes.output_for(output)
            findings += changes.review_key(source_keys.primary, target)
        if target and table.names_are_certain:
            findings += target.fit(output)
        for finding in findings:
            note(finding)
        return TablePlan(table, decision.selection, entries, chain, output, source_keys.primary)

    def _review_lookup(self, directive: Directive) -> Iterator[Finding]:
        if not directive.lookup:
            return
        name = names.resolve(directive.lookup, self.job.lookups, "lookup", 'Add it to "lookups".')
        if name not in self._loaded:
            self._loaded[name] = None  # One finding is enough for a lookup that does not load.
            self._loaded[name] = lookups.load(name, self.job.lookups[name], self.findings.note)
        if lookup := self._loaded[name]:
            self.lookups[directive.lookup] = lookup
            yield from directive.review_lookup(lookup)
