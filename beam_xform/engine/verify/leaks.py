"""Finds protected values that stand in clear elsewhere, by joining keyed digests of both."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import Finding, error, warning
from beam_xform.model import arrays, types
from beam_xform.model.paths import Path
from beam_xform.transforms.pseudonyms import fixed_text, hex_digests

MANY = 5
"""Half of one column's values is a copy only from this many on."""
_DIGEST_BYTES = 12
_EMAIL = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
_IDENTIFIER = rf"{_EMAIL}|\b\d(?:[ -]?\d){{8,}}\b"
_JSON_STRING = r'"(?:[^"\\]|\\.)*"'
_DATE_OR_AMOUNT = r"^\d{4}-\d\d-\d\d|^-?\d+\.\d+$"
_COMMONPLACE = r"^(?:-?0*\d{1,8}(?:\.\d+)?|.{1,2}|true|false)$"

Evidence = Counter[tuple[Any, ...]]


@dataclass(frozen=True)
class Field:
    """A protected field of the source, or any field of the target."""

    table: str
    path: Path
    origin: Path | None
    is_protected: bool

    def __str__(self) -> str:
        return f"{self.table}.{self.path}"


def digests(
    values: pa.Array, key: bytes, is_protected: bool, buckets: int
) -> Iterator[tuple[int, pa.Table]]:
    """The distinct values' digests, with how often each occurs and how telling a match would be."""
    text = _texts(values)
    if not is_protected:
        within = text.str.extract_all(_IDENTIFIER)
        text = pl.concat([text, within.filter(within.list.first() != text).explode()])
    found = (
        text.drop_nulls()
        .str.strip_chars(" '")
        .str.to_lowercase()
        .rename("value")
        .value_counts(name="rows")
    )
    found = found.filter(pl.col("value") != "")
    value = pl.col("value")
    digits = value.str.strip_chars_start("0").str.count_matches(r"\d")
    is_number = (digits >= 12) | ((digits >= 9) & value.str.contains(r"\D"))
    hashed = hex_digests(found["value"].to_arrow(), "sha256", key)
    frame = found.select(
        "rows",
        digest=pl.Series(hashed).str.slice(0, 2 * _DIGEST_BYTES).str.decode("hex"),
        bucket=pl.Series(hashed).str.slice(-6).str.to_integer(base=16) % buckets,
        distinctive=value.str.contains(_EMAIL) | (is_number & ~value.str.contains(_DATE_OR_AMOUNT)),
        commonplace=value.str.contains(_COMMONPLACE),
    )
    for (bucket,), part in frame.partition_by("bucket", as_dict=True, include_key=False).items():
        yield bucket, part.to_arrow()


def _texts(values: pa.Array) -> pl.Series:
    if pa.types.is_map(values.type):
        values = arrays.entries(values)
    if pa.types.is_nested(values.type):
        members = values.flatten() if pa.types.is_struct(values.type) else [arrays.items(values)]
        return pl.concat([pl.Series(dtype=pl.String), *map(_texts, members)])
    if values.type != types.JSON:
        return pl.Series(fixed_text(values))
    is_nested = pc.match_substring_regex(values.storage, r"^[\[{]")
    strings = pl.Series(values.storage.filter(is_nested)).str.extract_all(_JSON_STRING).explode()
    scalars = pl.Series(fixed_text(values.filter(pc.invert(is_nested))))
    return pl.concat([scalars, strings.str.json_decode(pl.String)])


def evidence(parts: Iterable[tuple[int, pa.Table]], fields: Mapping[int, Field]) -> Evidence:
    """What one bucket shows: each field's distinct values, and each pair's shared ones."""
    frame = pl.concat(pl.DataFrame(part).with_columns(field=number) for number, part in parts)
    frame = frame.group_by("field", "digest", "distinctive", "commonplace").agg(pl.sum("rows"))
    found: Evidence = Counter({(f, "distinct"): n for f, n in frame["field"].value_counts().rows()})
    is_protected = pl.col("field").is_in([n for n, field in fields.items() if field.is_protected])
    pairs = (
        frame.filter(~is_protected)
        .join(frame.filter(is_protected).select("digest", protected="field"), on="digest")
        .group_by("protected", "field")
        .agg(pl.len().alias("shared"), pl.sum("rows", "distinctive", "commonplace"))
    )
    for pair in pairs.iter_rows(named=True):
        numbers = pair.pop("protected"), pair.pop("field")
        found.update({(*numbers, name): count for name, count in pair.items()})
    return found


def judge(found: Evidence, fields: Mapping[int, Field], sound: set[str]) -> Iterator[Finding]:
    """`sound` are the tables whose rows are as the job makes them."""
    for hidden, shown in sorted(key[:2] for key in found if key[-1] == "shared"):
        protected, clear = fields[hidden], fields[shown]
        is_itself = (clear.table, clear.origin) == (protected.table, protected.origin)
        if is_itself and clear.table in sound:
            continue  # What its own directive leaves visible, such as a value too short to mask.
        shared, rows = found[hidden, shown, "shared"], found[hidden, shown, "rows"]
        telling = shared
        if not _is_named_after(clear, protected):
            telling -= found[hidden, shown, "commonplace"]
        sizes = found[hidden, "distinct"], found[shown, "distinct"]
        is_copy = 2 * telling >= max(sizes) or (2 * telling >= min(sizes) and telling >= MANY)
        fact = (
            f"{clear} holds {shared:,} of the protected values of {protected} in clear, "
            f"in {rows:,} of its cells"
        )
        if is_copy or found[hidden, shown, "distinctive"]:
            finding = error("leak", f'{fact}. Protect it too, or list it in "allowUnmasked".')
        elif telling or 2 * shared >= max(sizes):
            finding = warning("chance-match", f"{fact}. That may be chance.")
        else:
            continue
        yield finding.at(clear.table, str(clear.path))


def _is_named_after(clear: Field, protected: Field) -> bool:
    """As `BillingPostalCode` is after `PostalCode`, and `customer_id` after `customers.id`."""

    def letters(name: object) -> str:
        return re.sub(r"[\W_]", "", str(name).casefold())

    name = letters(str(protected.path).rpartition(".")[2])
    if name == "id":
        name = f"{letters(protected.table).removesuffix('s')}id"
    return name in letters(clear.origin or clear.path)
