"""Which BigQuery type holds which column, and the values as they go into it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from google.cloud.bigquery import SchemaField

from beam_xform.errors import Finding, RunError, error, warning
from beam_xform.model import arrays, paths, types
from beam_xform.model.names import quote
from beam_xform.model.paths import Path
from beam_xform.model.text import as_json, as_text

_MOST_FIELDS = 10_000
_MOST_LEVELS = 15
_WIDEST_KEY = 16
_KEY_TYPES = [
    "BIGNUMERIC",
    "BOOLEAN",
    "BYTES",
    "DATE",
    "DATETIME",
    "INTEGER",
    "NUMERIC",
    "STRING",
    "TIMESTAMP",
]
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FIRST_DAY, _LAST_DAY = ((day - date(1970, 1, 1)).days for day in (date.min, date.max))
_AS_JSON = "is written as JSON text in a STRING"
_TO_MICROSECONDS = "is cut to microseconds"


@dataclass(frozen=True)
class _Holder:
    type: str
    convert: Callable[[pa.Array], pa.Array]
    loss: str = ""
    """What becomes of the column, if the type holds it only in part."""


class _Unfit(Exception):
    """Says what kind of value it was."""


def fit(schema: pa.Schema) -> Iterator[Finding]:
    for field in schema:
        yield from _fit(field.type, Path((field.name,)), 0)
    if len(list(paths.walk(schema))) > _MOST_FIELDS:
        message = f'BigQuery takes {_MOST_FIELDS:,} columns and fields. List fewer "columns".'
        yield error("too-large", message)


def _fit(kind: pa.DataType, path: Path, records_around: int) -> Iterator[Finding]:
    holder, name = _holder(kind), quote(str(path))
    if not holder or (holder.type == "RECORD" and records_around == _MOST_LEVELS):
        what = f"records over {_MOST_LEVELS} deep" if holder else types.type_name(kind)
        message = f"BigQuery cannot hold {name} ({what}). Drop it, or leave it out."
        yield error("unsupported-type", message, str(path))
        return
    if holder.loss:
        yield warning("partial-type", f"In BigQuery, {name} {holder.loss}.", str(path))
    if holder.type == "REPEATED":
        yield from _fit(kind.value_type, path / paths.ITEMS, records_around)
    elif holder.type == "RECORD":
        for member in kind:
            yield from _fit(member.type, path / member.name, records_around + 1)


def stored(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The rows in types that BigQuery loads from Parquet, and gives back unchanged."""
    fields, columns = [], []
    for field, values in zip(batch.schema, batch.columns, strict=True):
        try:
            columns.append(_converted(values))
        except _Unfit as unfit:
            raise RunError(
                f"{quote(field.name)} has {unfit}, which BigQuery cannot hold. "
                "Mend the source, or drop the column."
            ) from None
        fields.append(pa.field(field.name, columns[-1].type, field.nullable))
    return pa.record_batch(columns, schema=pa.schema(fields))


def stored_schema(schema: pa.Schema) -> pa.Schema:
    return stored(arrays.empty_batch(schema)).schema


def declared(schema: pa.Schema) -> list[SchemaField]:
    return list(map(_declared, stored_schema(schema)))


def can_be_key(fields: Sequence[SchemaField], key: Sequence[str]) -> bool:
    fitting = {f.name for f in fields if f.field_type in _KEY_TYPES and f.mode != "REPEATED"}
    return 0 < len(key) <= _WIDEST_KEY and fitting.issuperset(key)


def is_comparable(kind: pa.DataType) -> bool:
    holder = _holder(kind)
    return not holder or holder.type not in ("RECORD", "REPEATED")


def _declared(field: pa.Field) -> SchemaField:
    kind, mode = field.type, "NULLABLE" if field.nullable else "REQUIRED"
    if types.is_list(kind):
        kind, mode = kind.value_type, "REPEATED"
    holder = _holder(kind)
    assert holder, "it is a stored type"
    return SchemaField(field.name, holder.type, mode, fields=map(_declared, types.children(kind)))


def _converted(values: pa.Array) -> pa.Array:
    holder = _holder(values.type)
    assert holder, "validation has refused other types"
    return holder.convert(arrays.plain(values))


def _holder(kind: pa.DataType) -> _Holder | None:
    kind = types.plain(kind)
    if kind == types.JSON:  # Parquet's JSON type is not among those that BigQuery loads.
        return _Holder("STRING", lambda values: values.storage, _AS_JSON)
    if kind == types.UUID:
        return _Holder("STRING", as_text)
    if isinstance(kind, pa.BaseExtensionType):
        inner = _holder(kind.storage_type)
        return inner and _Holder(inner.type, lambda v: _converted(v.storage), inner.loss)
    if pa.types.is_nested(kind):
        return _nested_holder(kind)
    if pa.types.is_temporal(kind):
        return _temporal_holder(kind)
    if pa.types.is_decimal(kind):
        return _decimal_holder(kind.precision - kind.scale, max(kind.scale, 0))
    if kind == pa.uint64():
        return _decimal_holder(20, 0)
    for is_kind, name, layout in [
        (pa.types.is_integer, "INTEGER", pa.int64()),
        (pa.types.is_floating, "FLOAT", pa.float64()),
        (pa.types.is_boolean, "BOOLEAN", pa.bool_()),
        (types.is_bytes, "BYTES", pa.binary()),
        (pa.types.is_string, "STRING", pa.string()),
        (pa.types.is_null, "STRING", pa.string()),
    ]:
        if is_kind(kind):
            return _Holder(name, partial(pc.cast, target_type=layout))
    return None


def _decimal_holder(whole: int, scale: int) -> _Holder:
    if whole > 38 or scale > 38:
        return _Holder("STRING", as_text, "is a STRING of digits, being too wide for BIGNUMERIC")
    precision = max(whole, 0) + scale
    layout = (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
    name = "NUMERIC" if whole <= 29 and scale <= 9 else "BIGNUMERIC"
    return _Holder(name, partial(pc.cast, target_type=layout))


def _temporal_holder(kind: pa.DataType) -> _Holder | None:
    loss = _TO_MICROSECONDS if getattr(kind, "unit", None) == "ns" else ""
    if pa.types.is_date(kind):
        return _Holder("DATE", _within_the_calendar)
    if pa.types.is_timestamp(kind):
        return _Holder("TIMESTAMP" if kind.tz else "DATETIME", _moments, loss)
    if pa.types.is_time(kind):
        return _Holder("TIME", partial(pc.cast, target_type=pa.time64("us"), safe=False), loss)
    if pa.types.is_duration(kind):
        counted = f"is an INTEGER that counts {kind.unit}"
        return _Holder("INTEGER", partial(pc.cast, target_type=pa.int64()), counted)
    return None


def _nested_holder(kind: pa.DataType) -> _Holder | None:
    if pa.types.is_struct(kind) and kind.num_fields:
        return _Holder("RECORD", _records)
    if types.is_list(kind) and not types.is_list(kind.value_type):
        loss = "is an ARRAY: a NULL list becomes an empty one, and a NULL item stops the run"
        return _Holder("REPEATED", _lists, loss)
    is_spelt = not pa.types.is_union(kind) and all(_holder(f.type) for f in types.children(kind))
    return _Holder("STRING", as_json, _AS_JSON) if is_spelt else None


def _within_the_calendar(values: pa.Array) -> pa.Array:
    is_date = pa.types.is_date(values.type)
    per_day = 1 if is_date else 86_400 * _TICKS[values.type.unit]
    ends = pc.min_max(values.cast(pa.int32() if is_date else pa.int64())).as_py().values()
    if any(not _FIRST_DAY <= (end or 0) // per_day <= _LAST_DAY for end in ends):
        raise _Unfit("a date outside the years 1 to 9999")
    return values


def _moments(values: pa.TimestampArray) -> pa.TimestampArray:
    naive = _within_the_calendar(values).cast(pa.timestamp(values.type.unit))
    if values.type.unit == "ns":  # A cast alone would round up before 1970.
        naive = pc.floor_temporal(naive, unit="microsecond")
    return naive.cast(pa.timestamp("us", values.type.tz and "UTC"))


def _records(values: pa.StructArray) -> pa.StructArray:
    members = list(map(_converted, values.flatten()))
    return pa.StructArray.from_arrays(members, values.type.names, mask=values.is_null())


def _lists(values: pa.Array) -> pa.ListArray:
    items = _converted(arrays.items(values))
    if items.null_count:
        raise _Unfit("a list with a NULL item")
    lists = arrays.with_items(values, items)
    return lists.fill_null(pa.scalar([], lists.type))
