"""The pieces of text in values of any type, however deep they lie."""

from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.model import arrays, types
from beam_xform.transforms.pseudonyms import fixed_text

EMAIL = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
_IS_NESTED = r"^[\[{]"
_JSON_STRING = r'"(?:[^"\\]|\\.)*"(?:\s*:)?'
_LIST_ITEM = r'"(?:[^"\\]|\\.)*"|[^\[\]{},:"]+'
_PIECES = pa.schema({"at": pa.int64(), "text": pa.string()})


def holds_text(kind: pa.DataType) -> bool:
    inner = (field.type for field in types.walk(pa.field("", types.plain(kind))))
    return any(each in (pa.string(), types.JSON) for each in inner)


def texts(values: pa.Array, with_keys: bool = True) -> pa.Table:
    """Each piece as "text", and as "at" the position of the value that holds it.

    The keys of JSON objects are pieces too, if `with_keys`.
    """
    values = arrays.plain(values)
    if pa.types.is_map(values.type):
        values = arrays.entries(values)
    if pa.types.is_struct(values.type):
        members = (texts(member, with_keys) for member in values.flatten())
        return pa.concat_tables([_PIECES.empty_table(), *members])
    if types.is_list(values.type):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        parents = pa.array(np.repeat(np.arange(len(values)), lengths))
        return placed(texts(arrays.items(values), with_keys), parents)
    pieces = _numbered(fixed_text(values))
    if values.type != types.JSON:
        return pieces
    is_nested = pc.match_substring_regex(values.storage, _IS_NESTED)
    if not is_nested.true_count:
        return pieces
    strings = _matches(pieces.filter(is_nested), _JSON_STRING)
    if not with_keys:
        strings = strings.filter(~pl.col("text").str.ends_with(":"))
    decoded = strings["text"].str.strip_chars_end(": \t\r\n").str.json_decode(pl.String)
    inside = strings.with_columns(text=decoded).to_arrow().cast(_PIECES)
    return pa.concat_tables([pieces.filter(pc.invert(is_nested)), inside])


def foreign_texts(values: pa.Array) -> pa.Table:
    """The pieces of a column of unknown origin. Its bytes may be text, and its text a list."""
    pieces = texts(values)
    lists = pieces.filter(pc.match_substring_regex(pieces["text"], _IS_NESTED))
    items = _matches(lists, _LIST_ITEM).with_columns(pl.col("text").str.strip_chars('"'))
    more = [items.to_arrow().cast(_PIECES)]
    if types.is_bytes(values.type):
        more.append(_numbered(arrays.spell_each(values, lambda raw: raw.decode(errors="replace"))))
    return pa.concat_tables([pieces, *more])


def placed(pieces: pa.Table, positions: pa.Array) -> pa.Table:
    """With each "at" replaced by the position that stands there."""
    return pa.table([positions.take(pieces["at"]), pieces["text"]], schema=_PIECES)


def stacked(fields: Iterable[tuple[int, pa.Table]]) -> pl.DataFrame:
    """The pieces of many fields, with each one's number as "field".

    A call to Polars costs more than a small table's rows do, so all fields share each call.
    """
    numbered = list(fields)
    numbers = np.array([number for number, _ in numbered], np.uint32)
    tables = [pieces for _, pieces in numbered]
    whole = pa.concat_tables(tables or [_PIECES.empty_table()]).combine_chunks()
    owners = numbers.repeat([len(pieces) for pieces in tables])
    return pl.DataFrame(whole.append_column("field", pa.array(owners)).drop_null())


def _numbered(text: pa.StringArray) -> pa.Table:
    return pa.table([np.arange(len(text)), text], schema=_PIECES)


def _matches(pieces: pa.Table, pattern: str) -> pl.DataFrame:
    found = pl.DataFrame(pieces).with_columns(pl.col("text").str.extract_all(pattern))
    return found.explode("text").drop_nulls()
