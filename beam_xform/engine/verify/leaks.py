"""Finds protected values that stand in clear elsewhere, by joining the digests of both."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beam_xform.engine.verify.buckets import Records
from beam_xform.engine.verify.digests import Sort
from beam_xform.engine.verify.survey import Field, Role
from beam_xform.errors import Finding, error, warning

MANY = 5
"""A column that shares fewer values than this is no copy, however few values it has."""
_WIDESPREAD = 20
"""A commonplace value in more protected fields than this is compared only where names agree."""
_MARKS = 1 << 21
_DIGEST = ["high", "low"]

Evidence = Counter[tuple[Any, ...]]
"""Counts that workers add up. The first part of each key says what is counted."""
Pair = tuple[int, int]
"""The numbers of a protected field and of a field in the target."""


@dataclass(frozen=True)
class Leaks:
    fields: Sequence[Field]

    def join(self, records: Records) -> Evidence:
        """What one bucket shows: each field's distinct values, and each pair's shared ones."""
        if not len(records):
            return Counter()
        may_repeat = _may_be_repeated(records["high"])
        some = records.compress(may_repeat)
        frame = pl.DataFrame({name: some[name].copy() for name in records.dtype.names or ()})
        repeated = frame.group_by("field", "sort", *_DIGEST).agg(pl.sum("cells"))
        sizes = np.bincount(np.append(records["field"][~may_repeat], repeated["field"]))
        found: Evidence = Counter(
            {("distinct", field): int(sizes[field]) for field in np.flatnonzero(sizes).tolist()}
        )
        counts = self._matches(repeated).group_by("protected", "field", "sort")
        for protected, field, sort, values, cells in counts.agg(pl.len(), pl.sum("cells")).rows():
            found["shared", (protected, field)] += values
            found["shared as", (protected, field), sort] += values
            found["cells", (protected, field)] += cells
        return found

    def judge(
        self, found: Evidence, sound: Container[str], uncompared: Container[str] = ()
    ) -> Iterator[tuple[Pair, Finding]]:
        """`sound` are the tables whose rows are as the job makes them, or, for those that are
        also `uncompared`, not known to be otherwise."""
        for pair in sorted(key[1] for key in found if key[0] == "shared"):
            protected, clear = (self.fields[number] for number in pair)
            is_itself = (clear.table, clear.origin) == (protected.table, protected.origin)
            is_itself &= clear.table not in uncompared
            # A directive may leave a value visible, as `mask` does with one that is too short.
            # A result that looks real may equal any real value.
            is_expected = (is_itself or clear.looks_real) and clear.table in sound
            if not is_expected and (finding := self._finding(found, pair)):
                yield pair, finding.at(clear.table, str(clear.path))

    def _finding(self, found: Evidence, pair: Pair) -> Finding | None:
        protected, clear = (self.fields[number] for number in pair)
        telling = shared = found["shared", pair]
        if _own_name(protected) not in _searched_name(clear):
            telling -= found["shared as", pair, Sort.COMMONPLACE.value]
            # Any two columns over one period share its days, so it takes more to show a copy.
            is_aligned = 2 * found["same row", pair] >= found["cells", pair]
            if protected.looks_real and clear.role is not Role.FOREIGN and not is_aligned:
                telling -= found["shared as", pair, Sort.DAY.value]
        sizes = [found["distinct", number] for number in pair]
        is_copy = 2 * telling >= max(sizes) or (2 * telling >= min(sizes) and telling >= MANY)
        remedy = 'Protect it too, or list it in "allowUnmasked".'
        if clear.role is Role.FOREIGN:
            is_copy, remedy = is_copy or 2 * telling >= sizes[1], "Remove it from the target."
        fact = (
            f"{clear} holds {shared:,} of the protected values of {protected} in clear, "
            f"in {found['cells', pair]:,} of its cells"
        )
        if is_copy or found["shared as", pair, Sort.DISTINCTIVE.value]:
            return error("leak", f"{fact}. {remedy}")
        if telling or 2 * shared >= max(sizes):
            return warning("chance-match", f"{fact}. That may be chance.")
        return None

    def _matches(self, digests: pl.DataFrame) -> pl.DataFrame:
        """A row for each value that a protected field and a field in the target share."""
        is_found = pl.col("sort") == Sort.FOUND.value
        clear = digests.filter(is_found).drop("sort")
        secret = digests.filter(~is_found).select(*_DIGEST, "sort", protected="field")
        # If thousands of tables all hold the number 1, pairing them all would take for ever.
        is_commonplace = pl.col("sort") == Sort.COMMONPLACE.value
        is_widespread = is_commonplace & (pl.len().over(_DIGEST) > _WIDESPREAD)
        matches = clear.join(secret.filter(~is_widespread), on=_DIGEST)
        if len(widespread := secret.filter(is_widespread)):
            named = clear.join(self._namesakes, on="field")
            named = named.join(widespread, on=[*_DIGEST, "protected"])
            matches = pl.concat([matches, named.select(matches.columns)])
        return matches

    @cached_property
    def _namesakes(self) -> pl.DataFrame:
        """Each field in the target, with every protected field that it is named after."""
        numbered = pl.DataFrame(
            [(f.role is Role.PROTECTED, _own_name(f), _searched_name(f)) for f in self.fields],
            ["is_protected", "name", "searched"],
            orient="row",
        ).with_row_index("field")
        secret = numbered.filter("is_protected").select("name", protected="field")
        known = secret["name"].unique().to_list()
        within = pl.col("searched").str.extract_many(known, overlapping=True).list.unique()
        clear = numbered.filter(~pl.col("is_protected")).select("field", name=within)
        return clear.explode("name").join(secret, on="name").drop("name")


def _may_be_repeated(digests: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """True for each that occurs twice, and for a few more. A hash table of all is far slower."""
    short = digests.astype(np.uint32)
    ordered, marked = np.sort(short), np.zeros(_MARKS, np.bool_)
    marked[ordered[1:][ordered[1:] == ordered[:-1]] % _MARKS] = True
    return marked[short % _MARKS]


def _own_name(protected: Field) -> str:
    """What the name of a copy would contain: `postalcode`, or `customerid` for `customers.id`."""
    name = _letters(str(protected.origin).rpartition(".")[2])
    return f"{_letters(protected.table).removesuffix('s')}id" if name == "id" else name


def _searched_name(clear: Field) -> str:
    return _letters(str(clear.origin or clear.path))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
