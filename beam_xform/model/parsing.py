"""Text read as the type that the job declares for it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import invalid
from beam_xform.model import arrays, names, types

_TYPES = {
    "string": pa.string(),
    "int": pa.int32(),
    "long": pa.int64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "json": types.JSON,
}
_ZONED = re.compile(r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)\s*$")
_SEPARATED_NUMBER = r"^[+-]?\d*([.,'’_\pZ]\d+)+$"  # noqa: RUF001
_IS_NOT_ZERO = r"^[^eE]*[1-9]"
_DOUBLE_DIGITS = 17
DECIMAL_DIGITS = 38
"""The most that 128 bits hold."""


class BadValue(Exception):
    """Some row cannot be read. The reason quotes no value."""

    def __init__(self, reason: str, column: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.column = reason, column


@dataclass(frozen=True)
class Separators:
    """How a CSV file writes its numbers."""

    decimal: str
    thousands: str | None

    def removed(self, text: pa.StringArray) -> pa.StringArray:
        """The numbers with a decimal point and no grouping. Raises ValueError for any other."""
        if self == Separators(".", None):
            return text
        whole = r"\d*"
        if self.thousands:
            whole += rf"|[1-9]\d{{0,2}}(\Q{self.thousands}\E\d{{3}})+"
        number = rf"^[+-]?(({whole})(\Q{self.decimal}\E\d*)?([eE][+-]?\d+)?|[A-Za-z]+)$"
        if pc.match_substring_regex(text, number).false_count:
            raise ValueError("wrongly grouped, or with another separator")
        if self.thousands:
            text = pc.replace_substring(text, self.thousands, "")
        return pc.replace_substring(text, self.decimal, ".")

    def advice(self, text: pa.StringArray) -> str:
        """The option of a CSV source that may let these values be read."""
        if not pc.match_substring_regex(text, _SEPARATED_NUMBER).true_count:
            return '"nullValues" in "source" lists other spellings of NULL'
        thousands = names.quote(self.thousands) if self.thousands else "none"
        return (
            f'its separators are taken to be {names.quote(self.decimal)} for "decimal" and '
            f'{thousands} for "thousands", and "source" sets both'
        )


def declared_type(word: str, date_format: str | None, examples: Iterable[str] = ()) -> pa.DataType:
    """The type that `columns[].type` names. Examples show whether a timestamp has a zone."""
    name = names.fold(word)
    if (digits := re.fullmatch(r"decimal\( *(\d{1,2}) *, *(\d{1,2}) *\)", name)) and (
        max(1, scale := int(digits[2])) <= (precision := int(digits[1])) <= 76
    ):
        return (pa.decimal128 if precision <= DECIMAL_DIGITS else pa.decimal256)(precision, scale)
    if name not in _TYPES:
        known = ", ".join([*_TYPES, "decimal(p,s)"])
        raise invalid("unknown-type", f"{names.quote(word)} is not a type. Use one of {known}.")
    if date_format and name not in ("date", "timestamp"):
        raise invalid("unknown-type", '"format" needs the type "date" or "timestamp".')
    if date_format:
        _check_date_format(date_format)
    if name == "timestamp" and (
        "%z" in date_format if date_format else any(map(_ZONED.search, examples))
    ):
        return pa.timestamp("us", "UTC")
    return _TYPES[name]


def _check_date_format(date_format: str) -> None:
    codes = set(re.findall("%(.)", date_format))
    is_sound = bool(codes & set("Yy")) and ("M" not in codes or bool(codes & set("HI")))
    try:
        datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(date_format), date_format)
    except (ValueError, re.error):
        is_sound = False
    if not is_sound:
        raise invalid(
            "bad-format",
            f"{names.quote(date_format)} is not a format for a date. Use each of strptime's codes "
            "at most once: %Y for the year, %m the month, %d the day and %H:%M:%S the time.",
        )


def parse(
    text: pa.StringArray,
    field: pa.Field,
    date_format: str | None = None,
    separators: Separators | None = None,
) -> pa.Array:
    kind = field.type
    if kind == pa.string():
        return text
    if kind == types.JSON:
        return _checked_json(text, field)
    text = pc.ascii_trim_whitespace(text)
    if (empty := pc.equal(text, "")).true_count:
        text = pc.if_else(empty, None, text)
    separators = separators if _is_number(kind) else None
    try:
        if date_format:
            return arrays.per_distinct(
                text, lambda distinct: _strptime(distinct, kind, date_format)
            )
        if pa.types.is_integer(kind) and arrays.occurring(text, "xX"):
            raise ValueError("Arrow would read this as hexadecimal")
        plain = separators.removed(text) if separators else text
        values = as_decimals(plain, kind) if pa.types.is_decimal(kind) else plain.cast(kind)
        if kind == pa.float64():
            _check_precision(plain, values)
        return values
    except ValueError:
        reasons = [_expected(kind, date_format), separators.advice(text) if separators else None]
        raise BadValue("; ".join(filter(None, reasons)), field.name) from None


def _is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _expected(kind: pa.DataType, date_format: str | None) -> str:
    expected = f"the value cannot be read as {types.type_name(kind)}"
    if date_format:
        return f"{expected} in the format {date_format}"
    if pa.types.is_temporal(kind):
        return f'{expected} in ISO 8601; "format" sets another spelling'
    return f'{expected}; "type": "string" keeps it as it is'


def _checked_json(text: pa.StringArray, field: pa.Field) -> pa.Array:
    try:
        for value in text.drop_null().to_pylist():
            msgspec.json.decode(value, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        raise BadValue(_expected(field.type, None), field.name) from None
    return text.cast(types.JSON)


def _strptime(text: pa.StringArray, kind: pa.DataType, date_format: str) -> pa.Array:
    # Arrow's own strptime turns 30 February into 1 March.
    def moment(value: str) -> datetime:
        parsed = datetime.strptime(value, date_format)
        if value.isdigit() and len(value) < len(parsed.replace(year=2000).strftime(date_format)):
            raise ValueError("2024111 could be in January or in November")
        return parsed

    return pa.array([moment(value) for value in text.to_pylist()], kind)


def as_decimals(text: pa.StringArray, kind: pa.DataType) -> pa.Array:
    """Raises ValueError unless each is exact. Arrow refuses a number that has a few digits too
    many, but makes another number of one that has far too many."""
    decimals = text.cast(kind)
    longest = pc.max(pc.binary_length(text)).as_py() or 0
    if longest + kind.scale <= DECIMAL_DIGITS and not arrays.occurring(text, "eE"):
        return decimals
    written, read = text.cast(pa.float64()), decimals.cast(pa.float64())
    is_off = pc.greater(pc.abs(pc.subtract(written, read)), pc.multiply(pc.abs(read), 1e-9))
    zeros = text.filter(pc.equal(read, 0))  # A double loses the very smallest numbers too.
    if is_off.true_count or pc.match_substring_regex(zeros, _IS_NOT_ZERO).true_count:
        raise ValueError("too many digits")
    return decimals


def _check_precision(text: pa.StringArray, doubles: pa.DoubleArray) -> None:
    """Refuse what a double would round: more range or more digits than it has."""
    extreme = text.filter(pc.or_(pc.is_inf(doubles), pc.equal(doubles, 0)))
    if pc.match_substring_regex(extreme, _IS_NOT_ZERO).true_count:
        raise ValueError("too large or too small")
    long = pc.greater(pc.binary_length(text), 15)
    text, magnitudes = text.filter(long), pc.abs(doubles.filter(long))
    whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "+-"))
    digits = pc.ascii_trim(pc.replace_substring_regex(text, r"[eE].*|\D", ""), "0")
    if (
        pc.and_(whole, pc.greater_equal(magnitudes, 2.0**53)).true_count
        or pc.greater(pc.binary_length(digits), _DOUBLE_DIGITS).true_count
    ):
        raise ValueError("too many digits")
