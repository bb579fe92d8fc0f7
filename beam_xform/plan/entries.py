"""A table's entries, parsed but not yet bound to columns, and what their words alone tell."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from beam_xform import transforms
from beam_xform.errors import Finding, JobError
from beam_xform.job import spec
from beam_xform.model import names
from beam_xform.model.findings import Findings, Note
from beam_xform.model.names import quote
from beam_xform.transforms.directive import Directive, Effect
from beam_xform.transforms.parameters import words_of
from beam_xform.transforms.pseudonyms import Pseudonymiser


@dataclass(frozen=True)
class Entry:
    """One of a table's transformations."""

    text: str
    column_name: str | None
    directive: Directive | None
    """None if the text could not be parsed."""
    when: str | None = None
    reason: str | None = None
    """What added it, such as a rule, unless it is the table's own."""

    @property
    def words(self) -> list[str]:
        return words_of(self.text) + (["when", *words_of(self.when)] if self.when else [])


def parse_entries(
    given: Sequence[spec.ColumnTransformation],
    pseudonymiser: Pseudonymiser,
    note: Note,
    first: int = 0,
    folder: str = "",
) -> list[Entry]:
    entries = []
    for index, each in enumerate(given, first):
        directive = None
        try:
            directive = transforms.parse(each.directive, index, pseudonymiser, each.when)
            directive.folder = folder
        except JobError as failure:
            note(failure.findings[0].at(None, each.column_name, index))
        entries.append(Entry(each.directive, each.column_name, directive, each.when))
    return entries


def explained(finding: Finding, entries: Sequence[Entry]) -> Finding:
    """An entry that the policy added has no number in the job file, so its finding says why."""
    if finding.index is None or not (reason := (entry := entries[finding.index]).reason):
        return finding
    label = entry.directive.label if entry.directive else entry.text
    return replace(finding, index=None, message=f"By {reason}, {quote(label)}: {finding.message}")


def directives_of(entries: Iterable[Entry]) -> list[Directive]:
    return [entry.directive for entry in entries if entry.directive]


def pinned_key(
    given: Sequence[spec.ColumnTransformation],
    settings: spec.Anonymization,
    findings: Findings,
    seeds: Sequence[spec.Seed] = (),
) -> Pseudonymiser | None:
    """The key, if any of the directives or seeds uses it and it is sound."""
    unchecked = Pseudonymiser.of(settings)
    directives = directives_of(parse_entries(given, unchecked, lambda finding: None))
    takes_percent = any(seed.percent for seed in seeds)
    if takes_percent or any(directive.signature.uses_key for directive in directives):
        with findings.catching():
            if takes_percent:
                unchecked.check_is_strong('"percent"')
            for directive in directives:
                directive.check_key()
            pinned = unchecked.pinned()
            findings.gather(pinned.warnings())
            return pinned
    return None


def discarded(entries: Sequence[Entry]) -> frozenset[str]:
    """The columns, folded, of which the entries only ever drop or nullify the whole."""
    uses = Counter(start for word in source_words(entries) for start in set(names.starts(word)))
    emptying = (
        d for d in directives_of(entries) if d.keyword in ("drop", "nullify") and len(d.inputs) == 1
    )
    return frozenset(column for d in emptying if uses[column := names.fold(d.column)] == 1)


def only_renamed(entries: Sequence[Entry]) -> frozenset[str]:
    """The columns, folded, that the entries rename, and whose values none of them reads."""
    earlier_names: defaultdict[str, set[str]] = defaultdict(set)
    renamed, read = set[str](), set[str]()
    for directive in directives_of(entries):
        named = {start for word in directive.inputs for start in names.starts(word)}
        named = named.union(*(earlier_names[name] for name in named))
        if directive.signature.effect is Effect.RENAMES:
            earlier_names[names.fold(str(directive.creates))] |= named
            renamed |= named
        else:
            read |= named
    return frozenset(renamed - read)


def source_words(entries: Sequence[Entry]) -> list[str]:
    """The columns and paths that the entries name, and that no earlier entry has created."""
    words: list[str] = []
    created: set[str] = set()
    for directive in directives_of(entries):
        words += [word for word in directive.inputs if created.isdisjoint(names.starts(word))]
        if directive.creates:
            created.add(names.fold(directive.creates))
    return words
