"""Plans a job's tables: discovers the whole catalogue, decides each column, binds directives."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from beam_xform.connectors.base import OutputTable, Request, Source, SourceTable, Target, Usage
from beam_xform.connectors.files.formats.avro_types import without_telling_symbols
from beam_xform.errors import Finding, invalid
from beam_xform.job import Job, spec
from beam_xform.model import names
from beam_xform.model.catalogue import CatalogueTable
from beam_xform.model.findings import Findings
from beam_xform.model.paths import Path
from beam_xform.plan import changes, exposure, keys, lookups
from beam_xform.plan.chain import (
    Chain,
    Entry,
    directives_of,
    parse_entries,
    pinned_key,
    source_words,
)
from beam_xform.plan.selection import Choice, choose_columns
from beam_xform.plan.state import State
from beam_xform.plan.table import TablePlan
from beam_xform.transforms.directive import Directive
from beam_xform.transforms.lookup import Lookup
from beam_xform.transforms.pseudonyms import Pseudonymiser


class Planner:
    """Keeps what the tables share: lookups, the key and findings."""

    def __init__(self, job: Job) -> None:
        self.job, self.findings = job, Findings()
        self.lookups: dict[str, Lookup] = {}
        self.state: State | None = None
        """What the last run of a job in "changes" mode stored, even if this one starts afresh."""
        self.starts_afresh = False
        given = [e for block in job.table_transformations for e in block.column_transformations]
        self.keyed = pinned_key(given, job.anonymization, self.findings)
        self.catalogue: Mapping[str, SourceTable] = {}
        self._meanings: Counter[str] = Counter()
        """How many fields each word of "allowUnmasked" could mean."""
        self._loaded: dict[str, Lookup | None] = {}
        self._pseudonymiser = self.keyed or Pseudonymiser.of(job.anonymization)

    def tables(
        self, choices: Sequence[Choice], source: Source, target: Target | None
    ) -> list[TablePlan]:
        """A table that cannot be planned is left out, and has a finding."""
        written = {choice.name: self._entries(choice) for choice in choices}
        self.catalogue = self._discover(choices, written, source)
        tables = []
        for choice in choices:
            if table := self.catalogue.get(choice.name):
                with self.findings.catching(choice.name):
                    tables.append(self._bind(choice, table, written[choice.name], target))
        return tables

    def unknown_allowances(self) -> Iterator[Finding]:
        for word in self.job.allow_unmasked:
            if self._meanings[word] != 1:
                yield exposure.unknown_allowance(word, self.catalogue)

    def _allowed(self, choice: Choice, table: CatalogueTable) -> frozenset[Path]:
        found = {
            w: exposure.allowed_paths(w, choice, table.schema) for w in set(self.job.allow_unmasked)
        }
        self._meanings.update({word: len(each) for word, each in found.items()})
        return frozenset(each[0] for each in found.values() if len(each) == 1)

    def _selection(self, choice: Choice, table: CatalogueTable, named: Iterable[str]) -> spec.Table:
        """In changes mode, a column newer than the snapshot waits until the job names it."""
        entry, taken = choice.entry, self.state and self.state.columns(choice.name)
        if not (taken and entry.takes_unlisted):
            return entry
        listed = [column for column in entry.columns if column.name != spec.ALL]
        present = names.Index((name, name) for name in table.schema.names)
        explicit = {name for column in listed for name in present.matches(column.name)}
        wanted = {
            *taken,
            *(n for w in named for start in names.starts(w) for n in present.matches(start)),
        }
        rest = [
            spec.Column(name=name)
            for name in table.schema.names
            if name in wanted and name not in explicit
        ]
        if not (listed or rest):
            raise invalid(
                "no-columns", 'All its columns are new. List those to take under "columns".'
            )
        return entry.model_copy(update={"columns": (*listed, *rest)})

    def _entries(self, choice: Choice) -> list[Entry]:
        note = self.findings.about(choice.name)
        entries = parse_entries(choice.transformations, self._pseudonymiser, note)
        for directive in directives_of(entries):
            directive.folder = spec.folder(self.job)
            with self.findings.catching(choice.name, directive.column, directive.index):
                for finding in self._review_lookup(directive):
                    note(finding.at(None, directive.column, directive.index))
        return entries

    def _discover(
        self, choices: Sequence[Choice], written: Mapping[str, Sequence[Entry]], source: Source
    ) -> Mapping[str, SourceTable]:
        requests = [
            Request(
                c.name,
                c.found,
                c.entry,
                source_words(written[c.name]),
                self.state.types(c.name) if self.state and not self.starts_afresh else {},
            )
            for c in choices
        ]
        with self.findings.catching():
            return source.discover(requests, self.findings) if requests else {}
        return {}

    def _bind(
        self, choice: Choice, table: SourceTable, entries: Sequence[Entry], target: Target | None
    ) -> TablePlan:
        note, allowed = self.findings.about(choice.name), self._allowed(choice, table)
        selection = self._selection(choice, table, [*source_words(entries), *map(str, allowed)])
        keeps_spelling = target is not None and target.keeps_spelling(table.default_format)
        table = table.used_for(Usage(source_words(entries), keeps_spelling))
        selected = choose_columns(selection, table.schema, note)
        unselected = [name for name in table.schema.names if selected.get_field_index(name) < 0]
        columns = names.Index((name, name) for name in table.schema.names)
        misspelt = [word for word in choice.entry.listed if not columns.matches(word)]
        chain = Chain.bound(selected, entries, note, unselected, misspelt, table.lengths)

        source_keys = keys.source_keys(choice.entry, table, note)
        target_keys = keys.target_keys(source_keys, chain)
        schema = without_telling_symbols(chain.target, table.schema, chain.copied)
        output = OutputTable(choice.name, schema, table.default_format, target_keys)
        takes_changes, findings = self.job.mode == "changes", list[Finding]()
        findings += keys.review_directives(source_keys, chain)
        if takes_changes or (target and target.enforces_keys):
            findings += keys.merged_rows(
                source_keys, chain, takes_changes and changes.merges(target)
            )
        if takes_changes:
            output = changes.output_for(output)
            findings += changes.review_key(source_keys.primary, target)
        if target and table.names_are_certain:
            findings += target.fit(output)
        for finding in findings:
            note(finding)
        return TablePlan(
            choice.found.qualified_name,
            table,
            selection,
            entries,
            chain,
            output,
            source_keys.primary,
            allowed,
        )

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
