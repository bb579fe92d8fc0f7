"""A job file being edited. Each edit changes only the text that it is about."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

from beam_xform.errors import invalid
from beam_xform.job import json_text, spec
from beam_xform.job.json_text import Steps, Verbatim
from beam_xform.model import names

_BLOCKS, _ENTRIES = "tableTransformations", "columnTransformations"


@dataclass(frozen=True)
class Place:
    """Where the file speaks of one of the source's tables."""

    table: spec.Table
    entry: int | None
    """Its index in `tables`."""
    blocks: Sequence[int]
    """Its indexes in `tableTransformations`."""


def table_entry(table: spec.Table) -> dict[str, Any]:
    return {"table": table.table} | ({"schema": table.schema_name} if table.schema_name else {})


@dataclass(frozen=True)
class Draft:
    """It starts from the text of a job that loads."""

    text: str

    @cached_property
    def content(self) -> dict[str, Any]:
        content: dict[str, Any] = json.loads(self.text, parse_float=Decimal)
        return content

    def adding_entries(self, place: Place, entries: Sequence[Mapping[str, str]]) -> Self:
        if place.blocks:
            return self._extending([_BLOCKS, place.blocks[-1], _ENTRIES], list(entries))
        block = {"tableName": place.table.qualified_name, _ENTRIES: list(entries)}
        return self._extending([_BLOCKS], [block])

    def replacing_entry(self, place: Place, index: int, entry: Mapping[str, str]) -> Self:
        block, at = self._entries_from(place, index)[0]
        return self._setting([_BLOCKS, block, _ENTRIES, at], entry)

    def cascade(self, place: Place, index: int) -> list[str]:
        """The directives that `deleting_entry` removes."""
        blocks = self.content[_BLOCKS] if place.blocks else []
        entries = [blocks[block][_ENTRIES][at] for block, at in self._entries_from(place, index)]
        return [_long_form(entry, "directive")["directive"] for entry in entries]

    def deleting_entry(self, place: Place, index: int) -> Self:
        """Those entered after it in that table go too, since they may depend on it."""
        going, draft = self._entries_from(place, index), self
        for block in reversed(place.blocks):
            doomed = {at for owner, at in going if owner == block}
            # Without `tables`, even an empty block is what selects its table.
            if 0 in doomed and self.content.get("tables") is not None:
                draft = draft._removing([_BLOCKS], {block})
            elif doomed:
                draft = draft._removing([_BLOCKS, block, _ENTRIES], doomed)
        return draft

    def listing_tables(self, selected: Sequence[Place]) -> Self:
        """With an entry in `tables` for each selected table, in place of whatever implied it."""
        unlisted = [table_entry(place.table) for place in selected if place.entry is None]
        if not isinstance(tables := self.content.get("tables"), list):
            return self._setting(["tables"], unlisted)
        stars = {at for at, t in enumerate(tables) if _long_form(t, "table")["table"] == spec.ALL}
        return self._extending(["tables"], unlisted)._removing(["tables"], stars)

    def adding_tables(self, places: Sequence[Place]) -> Self:
        return self._extending(["tables"], [table_entry(place.table) for place in places])

    def removing_tables(self, places: Sequence[Place]) -> Self:
        """With their transformations. They must be listed."""
        draft = self._removing(["tables"], {place.entry for place in places})
        if not draft.content["tables"]:  # An empty list would mean all.
            raise invalid("nothing-left", "A job needs at least one table.")
        return draft._removing([_BLOCKS], {block for place in places for block in place.blocks})

    def selecting_columns(
        self, place: Place, wanted: Collection[str], present: Sequence[str]
    ) -> Self:
        """With just the wanted columns of a listed table."""
        if not wanted:  # An empty list would mean all.
            raise invalid("nothing-left", "A table needs at least one column.")
        if self.content["source"].get("header") is False:
            raise invalid(
                "names-by-position",
                'This source has no header, so "columns" must name every column. Use Drop instead.',
            )
        draft, steps, listed = self._with_columns(place, present)
        staying = [name for name in listed if name in wanted]
        going = {at for at, name in enumerate(listed) if name not in wanted}
        new = [name for name in present if name in wanted and name not in staying]
        return draft._extending(steps, new)._removing(steps, going)

    def typing_column(
        self, place: Place, name: str, present: Sequence[str], how: Mapping[str, str]
    ) -> Self:
        """With that `type` and `format`, or none, for a selected column of a listed table."""
        draft, steps, listed = self._with_columns(place, present)
        if name in listed:
            at = listed.index(name)
            kept = _long_form(draft._at(steps)[at], "name")
            kept = {key: value for key, value in kept.items() if key not in ("type", "format")}
            column = {**kept, **how}
            return draft._setting([*steps, at], column if len(column) > 1 else column["name"])
        return draft._extending(steps, [spec.ALL] * (not listed) + [{"name": name, **how}])

    def adding_lookup(self, name: str, rows: str) -> Self:
        """`rows` is JSON text, whose numbers keep their spelling."""
        if not name.strip() or names.matches(name, self.content.get("lookups", {})):
            raise invalid("name-clash", "Give the lookup a name that no other lookup has.")
        try:
            objects = json.loads(rows, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError):
            objects = None
        if not isinstance(objects, list) or not all(isinstance(row, dict) for row in objects):
            raise invalid("bad-lookup", "A lookup is a JSON array of objects that repeat no key.")
        return self._extending(["lookups"], {name: Verbatim(rows)})

    def allowing(self, word: str) -> Self:
        return self._extending(["allowUnmasked"], [word])

    def disallowing(self, words: Collection[str]) -> Self:
        allowed = enumerate(self.content.get("allowUnmasked", []))
        return self._removing(["allowUnmasked"], {at for at, word in allowed if word in words})

    def excusing_rules(self, numbers: Collection[int]) -> Self:
        """Makes those rules optional, unless they are in a file of their own. The first is 1."""
        draft, rules = self, self.content.get("rules")
        for at, rule in enumerate(rules if isinstance(rules, list) else ()):
            if at + 1 in numbers and "optional" not in rule:
                draft = draft._extending(["rules", at], {"optional": True})
        return draft

    def _entries_from(self, place: Place, index: int) -> list[tuple[int, int]]:
        sizes = {block: len(self.content[_BLOCKS][block][_ENTRIES]) for block in place.blocks}
        entries = [(block, at) for block, size in sizes.items() for at in range(size)]
        if not 0 <= index < len(entries):
            raise invalid("unknown-entry", f"The table has no entry {index + 1}.")
        return entries[index:]

    def _with_columns(self, place: Place, present: Sequence[str]) -> tuple[Self, Steps, list[str]]:
        """The table's entry in its long form, the path of its `columns`, and what they mean."""
        assert place.entry is not None, "listing_tables comes first"
        entry = _long_form(self.content["tables"][place.entry], "table")
        words = [_long_form(column, "name")["name"] for column in entry.get("columns", [])]
        known = set(present)
        meant = [w if w in known else next(iter(names.matches(w, present)), w) for w in words]
        is_short = isinstance(self.content["tables"][place.entry], str)
        draft = self._setting(["tables", place.entry], entry) if is_short else self
        return draft, ["tables", place.entry, "columns"], meant

    def _at(self, steps: Steps) -> Any:
        value: Any = self.content
        for step in steps:
            value = value.get(step) if isinstance(value, dict) else value[step]
        return value

    def _setting(self, steps: Steps, value: Any) -> Self:
        return type(self)(json_text.replaced(self.text, steps, value))

    def _extending(self, steps: Steps, more: list[Any] | dict[str, Any]) -> Self:
        if not more:
            return self
        if self._at(steps) is None:
            return self._setting(steps, more)
        return type(self)(json_text.extended(self.text, steps, more))

    def _removing(self, steps: Steps, indexes: Collection[int | None]) -> Self:
        if not indexes:
            return self
        return type(self)(json_text.without(self.text, steps, indexes.__contains__))


def _long_form(value: Any, key: str) -> dict[str, Any]:
    return value if isinstance(value, dict) else {key: value}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return members
