"""A lookup table as it travels in a side input, and the index that a worker keeps of it."""

import json
import threading
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import pyarrow as pa

from beam_xform.errors import RunError, invalid
from beam_xform.model import names

MAX_ROWS = 10_000_000
_indexing = threading.Lock()


@dataclass(frozen=True)
class Lookup:
    name: str
    rows: pa.Table = field(compare=False, repr=False)
    """Every field as text, in one chunk."""
    ignore_case: bool = False
    max_misses: int | None = None
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)
    """A runner hands each bundle a fresh copy. Copies with the same identity share one index."""

    def column(self, word: str) -> pa.StringArray:
        if not self.rows.num_rows:
            return pa.array([], pa.string())
        known = f"The lookup {names.quote(self.name)} has {names.listing(self.rows.column_names)}."
        name = names.resolve(word, self.rows.column_names, "field", known)
        (values,) = self.rows[name].chunks
        if values.null_count:
            row = values.is_null().index(True).as_py() + 1
            raise invalid(
                "incomplete-lookup",
                f"Row {row} of the lookup {names.quote(self.name)} has no {names.quote(name)}. "
                "Fill it in, or remove the row.",
            )
        return values

    def comparable(self, keys: pa.StringArray) -> list[str]:
        texts: list[str] = keys.to_numpy(zero_copy_only=False).tolist()
        return list(map(str.casefold, texts)) if self.ignore_case else texts

    def row_numbers(self, key: str, cells: pa.StringArray) -> pa.Int32Array:
        """For each cell, the last row that has it as its key; NULL where none does."""
        return pa.array(list(map(self._index(key).get, self.comparable(cells))), pa.int32())

    def has_repeats(self, key: str) -> bool:
        return bool(len(self._index(key)) < self.rows.num_rows)

    def _index(self, key: str) -> dict[str, int]:
        with _indexing:
            return _build_index(self, key)


@lru_cache(maxsize=32)
def _build_index(lookup: Lookup, key: str) -> dict[str, int]:
    keys = lookup.comparable(lookup.column(key))
    return dict(zip(keys, range(len(keys)), strict=True))


def check_size(name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise invalid(
            "too-large",
            f"The lookup {names.quote(name)} has over {MAX_ROWS:,} rows, and every worker would "
            "hold them all. Join it in the source instead.",
        )


def too_many_misses(name: str, misses: int, limit: int) -> RunError:
    return RunError(
        f'{misses:,} values are not in the lookup {names.quote(name)}, and its "maxMisses" is '
        f'{limit}. Add rows for them, or set "ignoreCase" if the source has changed case.'
    )


def text_table(rows: Iterable[Mapping[str, Any]]) -> pa.Table:
    rows = list(rows)
    fields = dict.fromkeys(name for row in rows for name in row)
    return pa.table({f: pa.array([_text(row.get(f)) for row in rows], pa.string()) for f in fields})


def _text(value: Any) -> str | None:
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)
