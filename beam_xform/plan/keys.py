"""What becomes of a table's keys, and of the ties between its columns and to other tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from beam_xform.connectors.base import SourceTable
from beam_xform.errors import Finding, JobError, error, invalid, warning
from beam_xform.job import spec
from beam_xform.model import names, types
from beam_xform.model.catalogue import ForeignKey, Keys
from beam_xform.model.findings import Note
from beam_xform.model.names import quote
from beam_xform.model.paths import Path
from beam_xform.plan.chain import Chain
from beam_xform.plan.decisions import Decider
from beam_xform.plan.table import TablePlan
from beam_xform.transforms.directive import Directive, Effect


def source_keys(entry: spec.Table, table: SourceTable, note: Note) -> Keys:
    """The source's own, but for a primary key that the job gives."""
    if entry.primary_key is None:
        return table.keys
    primary = []
    for word in entry.primary_key:
        try:
            primary.append(names.resolve(word, table.schema.names, "column"))
        except JobError as failure:
            finding = failure.findings[0]
            note(replace(finding, message=f'"primaryKey": {finding.message}', column=word))
    return replace(table.keys, primary=tuple(dict.fromkeys(primary)))


def declared_key(
    reference: spec.Reference,
    child: pa.Schema,
    parent_name: str,
    parent: pa.Schema,
    key: Sequence[str],
) -> ForeignKey:
    """One of "references". `key` is the parent's primary key."""
    columns = tuple(names.resolve(word, child.names, "column") for word in reference.columns)
    referenced = tuple(names.resolve(word, parent.names, "column") for word in reference.to or key)
    if not referenced:
        message = f'{quote(reference.table)} has no primary key, so a reference to it needs "to".'
        raise invalid("bad-value", message)
    if len(columns) != len(referenced):
        message = f'A reference to {quote(reference.table)} needs as many in "to" as in "columns".'
        raise invalid("bad-value", message)
    return ForeignKey(columns, parent_name, referenced)


def target_keys(keys: Keys, chain: Chain) -> Keys:
    """Those that still tell rows apart, by their new names."""
    new_names = chain.new_names

    def carried(key: Sequence[str]) -> tuple[str, ...]:
        is_intact = all(column in new_names and not merging(chain, column, key) for column in key)
        return tuple(new_names[column] for column in key) if is_intact else ()

    primary = carried(keys.primary)
    return Keys(primary, tuple(key for key in map(carried, keys.unique) if key and key != primary))


def merged_rows(keys: Keys, chain: Chain, needs_key: bool) -> Iterator[Finding]:
    """Why a target that tells rows apart by the primary key could not."""
    remedy = f'or set "primaryKey" to other columns{"" if needs_key else ", or to [] for none"}.'
    for column in keys.primary:
        subject = f"{quote(column)} is in the primary key"
        if column not in chain.source.names:
            message = f'{subject}, but is not selected. Add it to "columns", {remedy}'
            yield error("key-not-selected", message, column)
        for directive in merging(chain, column, keys.primary)[:1]:
            message = (
                f"{subject}, and after {directive.keyword} different rows could have the same "
                f"key. Use anonymize, {remedy}"
            )
            yield error("key-not-distinct", message, column).at(None, index=directive.index)


def review_joins(tables: Sequence[TablePlan], follows_keys: bool) -> Iterator[Finding]:
    by_name = {table.qualified_name: table for table in tables}
    for table in tables:
        for key in table.foreign_keys:
            parent = by_name.get(key.table)
            if not parent or not table.chain.new_names.keys() >= set(key.columns):
                continue
            for column, referenced in zip(key.columns, key.referenced, strict=True):
                yield from _review_join(table, column, parent, referenced, follows_keys)
            if leaves_orphans(table.chain, key, parent.chain):
                message = (
                    f"A filter removes rows of {quote(parent.name)} that "
                    f"({names.listing(key.columns)}) refers to, so some rows here will have no "
                    "parent. Filter both tables alike."
                )
                yield warning("orphaned-rows", message, key.columns[0]).at(table.name)


def leaves_orphans(child: Chain, key: ForeignKey, parent: Chain) -> bool:
    """It does unless each of the parent's filters is on the key, and the child has it too."""
    referenced = dict(zip(key.columns, key.referenced, strict=True))
    own = {(referenced.get(str(step.origin)), step.directive.treatment) for step in child.filters}
    return any((str(step.origin), step.directive.treatment) not in own for step in parent.filters)


def review_directives(keys: Keys, chain: Chain) -> Iterator[Finding]:
    """What directives have to say of being on a column that tells rows apart."""
    for column in dict.fromkeys(column for key in (keys.primary, *keys.unique) for column in key):
        for step in chain.steps_in(column):
            for finding in step.directive.review_on_key():
                yield finding.at(None, column, step.directive.index)


def _review_join(
    table: TablePlan, column: str, parent: TablePlan, referenced: str, follows_keys: bool
) -> Iterator[Finding]:
    other = quote(f"{parent.name}.{referenced}")
    if _treatment(table.chain, column) != _treatment(parent.chain, referenced):
        message = (
            f"{quote(column)} refers to {other}, which is treated differently, so the two will not "
            "join. Give both the same directives"
        )
        # Only the table's own entry may knowingly break a join that the job asks to keep.
        decision = table.decisions.get(Path((column,)))
        if follows_keys and not (decision and decision.by is Decider.ENTRY):
            advice = 'or give this one an entry under "tableTransformations" if that is meant'
            yield error("broken-join", f"{message}, {advice}.").at(table.name, column)
        else:
            yield warning("broken-join", f"{message}.").at(table.name, column)
    elif column in table.source.case_insensitive and _pseudonym_keeps_case(table.chain, column):
        message = (
            f"{quote(column)} joins {other} without regard to case, but Abc and abc get different "
            "pseudonyms. Use anonymize COL lower on both. Keys that differ in accents still will "
            "not join."
        )
        yield warning("case-insensitive-join", message, column).at(table.name)
    elif table.usage.copies_verbatim:
        yield from _spelt_apart(table, column, parent, referenced)
        yield from _spelt_apart(parent, referenced, table, column)


def _spelt_apart(table: TablePlan, column: str, other: TablePlan, joined: str) -> Iterator[Finding]:
    """A column that a directive reads is parsed and written anew, and SQLite compares spellings."""
    kind = table.source.schema.field(column).type
    if (pa.types.is_temporal(kind) or kind == types.UUID) and joined in other.source.formatted:
        message = (
            f"A directive reads {quote(column)}, which may then be spelt unlike "
            f"{quote(f'{other.name}.{joined}')}, and no longer join it. Give it "
            '"type": "string" under "columns".'
        )
        yield warning("key-spelt-apart", message, column).at(table.name)


def _pseudonym_keeps_case(chain: Chain, column: str) -> bool:
    directives = (step.directive for step in chain.steps_in(column))
    first = next((directive for directive in directives if directive.signature.uses_key), None)
    return first is not None and not first.signature.ignores_case


def merging(chain: Chain, column: str, key: Sequence[str]) -> list[Directive]:
    """The directives on that column of the key after which two rows' keys could be equal."""
    return [
        step.directive
        for step in chain.steps_in(column)
        if not step.directive.signature.keeps_distinct
        or any(origin.column not in key for origin in step.source_inputs)
    ]


def _treatment(chain: Chain, column: str) -> list[object] | None:
    """Equal for two columns whose values are changed alike. None for one that stays behind."""
    if column not in chain.new_names:
        return None
    return [s.directive.treatment for s in chain.steps_in(column) if s.effect is Effect.REPLACES]
