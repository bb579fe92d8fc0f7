"""A value that a directive's text gives, read as its column's type."""

import base64
import re
import uuid
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import invalid
from beam_xform.model import parsing, types
from beam_xform.model.parsing import BadValue

_ZONED = re.compile(r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$")


@lru_cache(maxsize=1024)
def literal(text: str, kind: pa.DataType, role: str) -> pa.Scalar:
    """It is spelt as preview shows such a value. The message leaves it out, as it may be data."""
    try:
        return _read(text, kind)
    except (ValueError, BadValue, pa.ArrowNotImplementedError):
        message = f"{role} is no {types.type_name(kind)}, as the column is."
        raise invalid("wrong-type", f"{message} Write it as preview shows such values.") from None


def _read(text: str, kind: pa.DataType) -> pa.Scalar:
    if kind in (pa.string(), pa.null()):
        return pa.scalar(text)
    if kind == types.UUID:
        return pa.scalar(uuid.UUID(text).bytes, kind)
    if types.is_bytes(kind):
        return pa.scalar(base64.b64decode(text, validate=True), kind)
    if pa.types.is_time(kind):
        return pa.scalar(f"1970-01-01 {text}").cast(pa.timestamp(kind.unit)).cast(kind)
    if getattr(kind, "tz", None) and not _ZONED.search(text):
        return pc.assume_timezone(pa.scalar(text).cast(pa.timestamp(kind.unit)), kind.tz)
    if not (value := parsing.parse(pa.array([text]), pa.field("", kind))[0]).is_valid:
        raise ValueError("it is blank")
    return value
