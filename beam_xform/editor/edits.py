"""The edits that the page may ask for."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from beam_xform import systems
from beam_xform.editor.revision import Revision
from beam_xform.errors import JobError, invalid
from beam_xform.job.editing import Draft
from beam_xform.model import names
from beam_xform.plan import TablePlan
from beam_xform.plan.browser import allowances

Entries = list[dict[str, str]]


class SelectTables(BaseModel):
    action: Literal["select-tables"]
    tables: list[str]
    """All that are to be selected."""

    def applied(self, before: Revision) -> Revision:
        listed = _listed(before)
        browser = listed.browser
        new = [name for name in self.tables if name not in browser.chosen]
        going = [name for name in browser.chosen if name not in self.tables]
        words = {word for name in going for word in allowances(browser.job, browser.choice(name))}
        draft = listed.draft.adding_tables(list(map(browser.place, new)))
        draft = draft.removing_tables(list(map(browser.place, going))).disallowing(words)
        # A rule that matched in a table that goes may now match nothing, which is no slip.
        draft = draft.excusing_rules(browser.rules_matching(going))
        return _of_the_same_tables(before, before.then(draft, new + going))


class TableEdit(BaseModel):
    table: str

    def applied(self, before: Revision) -> Revision:
        if self.table not in before.browser.chosen:
            raise invalid("not-selected", f"Select the table {names.quote(self.table)} first.")
        after = before.then(self.edited(before), [self.table])
        if after.browser.chosen.keys() != before.browser.chosen.keys():
            # Where `tables` does not list them, having transformations is what selects tables.
            after = before.then(self.edited(_listed(before)), [self.table])
        return _of_the_same_tables(before, after)

    def edited(self, before: Revision) -> Draft:
        raise NotImplementedError

    def _planned(self, revision: Revision) -> TablePlan:
        plan = revision.browser.plan(self.table)
        if not plan.tables:
            raise JobError.of(plan.errors)
        return plan.tables[0]

    def _with_column_names(
        self, before: Revision, write: Callable[[Entries], Draft], first: int, texts: Sequence[str]
    ) -> Draft:
        """Only a plan knows an entry's source column, and only if the entry can be applied."""
        trial = before.then(write([{"directive": text} for text in texts]))
        plan = trial.browser.plan(self.table)
        steps = {step.directive.index: step for t in plan.tables for step in t.chain.steps}
        entries = []
        for index, text in enumerate(texts, first):
            if not (step := steps.get(index)):
                raise JobError.of([f for f in plan.errors if f.index == index] or plan.errors)
            column = str(step.origin or step.directive.column)
            entries.append({"columnName": column, "directive": text})
        return write(entries)


class NewLookup(BaseModel):
    name: str
    rows: str


class AddEntries(TableEdit):
    action: Literal["add"] = "add"
    directives: list[str] = Field(min_length=1)
    lookup: NewLookup | None = None

    def edited(self, before: Revision) -> Draft:
        draft, place = before.draft, before.browser.place(self.table)
        if self.lookup:
            draft = draft.adding_lookup(self.lookup.name, self.lookup.rows)
        first = len(before.browser.choice(self.table).transformations)
        return self._with_column_names(
            before, lambda entries: draft.adding_entries(place, entries), first, self.directives
        )


class ChangeEntry(TableEdit):
    action: Literal["change"]
    index: int
    directive: str
    when: str = ""

    def edited(self, before: Revision) -> Draft:
        def write(entries: Entries) -> Draft:
            condition = {"when": self.when} if self.when.strip() else {}
            return before.draft.replacing_entry(place, self.index, {**entries[0], **condition})

        place = before.browser.place(self.table)
        return self._with_column_names(before, write, self.index, [self.directive])


class DeleteEntry(TableEdit):
    action: Literal["delete"]
    index: int

    def edited(self, before: Revision) -> Draft:
        return before.draft.deleting_entry(before.browser.place(self.table), self.index)


class SelectColumns(TableEdit):
    action: Literal["select-columns"]
    columns: list[str]
    """All that are to be selected."""

    def edited(self, before: Revision) -> Draft:
        listed = _listed(before, self.table)
        present = self._planned(before).source.schema.names
        wanted = set(self.columns).intersection(present)
        return listed.draft.selecting_columns(listed.browser.place(self.table), wanted, present)


class ReadColumnAs(TableEdit):
    action: Literal["read-as"]
    column: str
    type: str
    format: str

    def edited(self, before: Revision) -> Draft:
        listed = _listed(before, self.table)
        how = {key: value for key in ("type", "format") if (value := getattr(self, key))}
        present = self._planned(before).source.schema.names
        place = listed.browser.place(self.table)
        draft = listed.draft.typing_column(place, self.column, present, how)
        self._planned(before.then(draft))
        return draft


class Allow(TableEdit):
    action: Literal["allow"]
    word: str

    def edited(self, before: Revision) -> Draft:
        return before.draft.allowing(self.word)


class Disallow(TableEdit):
    action: Literal["disallow"]
    words: list[str]

    def edited(self, before: Revision) -> Draft:
        return before.draft.disallowing(self.words)


Edit = Annotated[
    SelectTables
    | AddEntries
    | ChangeEntry
    | DeleteEntry
    | SelectColumns
    | ReadColumnAs
    | Allow
    | Disallow,
    Field(discriminator="action"),
]


def _listed(revision: Revision, table: str | None = None) -> Revision:
    """The same job, in which `tables` lists that table, or each that is selected."""
    browser = revision.browser
    if table and browser.place(table).entry is not None:
        return revision
    return revision.then(revision.draft.listing_tables(list(map(browser.place, browser.chosen))))


def _of_the_same_tables(before: Revision, after: Revision) -> Revision:
    gone = before.browser.found.keys() - after.browser.found.keys()
    is_files = systems.at(before.browser.job.source.url) is systems.FILES
    if is_files and any(not before.browser.choice(name).entry.path for name in gone):
        raise invalid(
            "tables-would-merge",
            "With only one table selected, every file that the source's pattern matches would "
            'count as that table. Narrow "url" in the job file instead.',
        )
    return after
