"""Turns values into keyed digests, which may leave the worker that read the values."""

import string
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cache

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from beam_xform.engine.verify.buckets import RECORD, Records
from beam_xform.engine.verify.texts import EMAIL
from beam_xform.model import arrays

_LONG_NUMBER = r"\d(?:[ -]?\d){8,}"
_IDENTIFIER = rf"{EMAIL}|\b{_LONG_NUMBER}\b"
_MAY_HOLD_IDENTIFIER = rf"@|{_LONG_NUMBER}"
"""Quicker, since a search for the edge of a word is slow outside ASCII."""
_DATE_OR_AMOUNT = r"^\d{4}-\d\d-\d\d|^-?\d+\.\d+$"
_COMMONPLACE = r"^(?:-?0*\d{1,8}(?:\.\d+)?|.{1,2}|true|false)$"
_DAY = r"^\d{4}-\d\d-\d\d(?:t00:00:00|$)"
_PROSE = r"\p{L}\s+\p{L}|\p{Han}{4}"
_PADDING = " '"
_CACHED_BYTES = 1 << 16
_COUNTED = pa.schema({"field": pa.uint32(), "text": pa.string(), "cells": pa.uint32()})

Fields = Sequence[tuple[int, pa.Table]]
"""Each field's number, and its pieces of text."""


class Sort(IntEnum):
    """How much it says that a protected value is also found elsewhere."""

    FOUND = 0
    """It is a value of the target, and not a protected one."""
    COMMONPLACE = 1
    """A small number or a short code, which occurs everywhere."""
    ORDINARY = 2
    DISTINCTIVE = 3
    """An e-mail address or a long number, which nobody has by chance."""
    DAY = 4
    """A date, or a timestamp at midnight."""
    GROUP = 5
    """It is no value, but a row's key for "risk". Its field is the number of that entry."""


def of_protected(fields: Fields, key: bytes) -> Records:
    rest, found = _frame(_comparable(_counted(*field)) for field in fields), []
    for sort, test in _tests():
        if len(rest):  # A search takes its time even over nothing.
            passes = rest.select(test).to_series()
            found.append(rest.filter(passes).with_columns(sort=sort.value))
            rest = rest.filter(~passes)
    found.append(rest.with_columns(sort=Sort.ORDINARY.value))
    return _records(pl.concat(found, rechunk=False), key)


@cache
def _tests() -> list[tuple[Sort, pl.Expr]]:
    """The first that a protected value passes gives its sort, and spares it the others."""
    value = pl.col("text").str
    significant, is_measure = value.strip_chars_start("0").str, value.contains(_DATE_OR_AMOUNT)
    is_punctuated_number = significant.contains(r"^(?:\D*\d){9}") & value.contains(r"\D")
    return [
        (Sort.DISTINCTIVE, value.contains(EMAIL)),
        (Sort.DISTINCTIVE, significant.contains(r"^(?:\D*\d){12}") & ~is_measure),
        (Sort.DISTINCTIVE, is_punctuated_number & ~is_measure),
        (Sort.COMMONPLACE, value.contains(_COMMONPLACE)),
        (Sort.DAY, value.contains(_DAY)),
    ]


def of_found(fields: Fields, key: bytes) -> tuple[Records, list[int]]:
    """Also has the e-mail addresses and long numbers that stand inside longer text.

    With them come the numbers of the fields that hold prose.
    """
    counted = [_counted(*field) for field in fields]
    # Pseudonyms and numbers are most of the text in a target, and have no parts to search.
    divisible = [each for each in counted if not _is_alphanumeric(each["text"])]
    spaced = [each for each in divisible if _may_be_prose(each["text"])]
    counted += _identifiers(_frame(divisible)) if divisible else []
    found = _frame(map(_comparable, counted)).with_columns(sort=Sort.FOUND.value)
    return _records(found, key), _with_prose(_frame(spaced)) if spaced else []


def _identifiers(counted: pl.DataFrame) -> list[pa.RecordBatch]:
    text = pl.col("text")
    if (holders := counted.filter(text.str.contains(_MAY_HOLD_IDENTIFIER))).is_empty():
        return []
    within = holders.with_columns(whole=text, text=text.str.extract_all(_IDENTIFIER))
    within = within.explode("text").filter(text != pl.col("whole"))
    within = within.group_by("field", "text").agg(pl.sum("cells"))
    return list(within.to_arrow().cast(_COUNTED).to_batches())


def _with_prose(counted: pl.DataFrame) -> list[int]:
    return counted["field"].filter(counted["text"].str.contains(_PROSE)).unique().to_list()


def of_groups(number: int, keys: pa.StringArray, key: bytes) -> Records:
    counted = pl.DataFrame({"text": keys}).group_by("text").len("cells")
    return _records(counted.with_columns(field=number, sort=Sort.GROUP.value), key)


def _counted(number: int, pieces: pa.Table) -> pa.RecordBatch:
    """A field's texts, each with how many cells it stands for. One may be listed more than once."""
    text = arrays.single_batch(pieces)["text"].drop_null()
    if arrays.repeats_much(text):
        text, cells = text.value_counts().flatten()
    else:
        cells = np.ones(len(text), np.uint32)
    return pa.record_batch([np.full(len(text), number, np.uint32), text, cells], schema=_COUNTED)


def _frame(counted: Iterable[pa.RecordBatch]) -> pl.DataFrame:
    """A call to Polars costs more than a small table's rows do, so all fields share each call."""
    return pl.DataFrame(pa.Table.from_batches(counted, _COUNTED))


def _is_alphanumeric(text: pa.StringArray) -> bool:
    """Whether it has only ASCII letters and digits."""
    codes = np.frombuffer(arrays.content(text), np.uint8)
    steps = np.split(codes, range(_CACHED_BYTES, len(codes), _CACHED_BYTES))
    # Bytes are unsigned, so those below a range wrap around to above it.
    return all(((b - ord("0") < 10) | ((b | 32) - ord("a") < 26)).all() for b in steps)


def _may_be_prose(text: pa.StringArray) -> bool:
    return bool(not arrays.is_ascii(text) or arrays.occurring(text, string.whitespace))


def _comparable(counted: pa.RecordBatch) -> pa.RecordBatch:
    """Without padding, and in lower case. Arrow is far quicker, but knows only ASCII's cases."""
    text = counted["text"]
    if arrays.occurring(text, _PADDING):
        text = pc.ascii_trim(text, _PADDING)
    if arrays.is_ascii(text):
        text = pc.ascii_lower(text)
    else:
        text = pl.Series(text).str.to_lowercase().to_arrow().cast(pa.string())
    counted, is_empty = counted.set_column(1, "text", text), pc.equal(pc.binary_length(text), 0)
    return counted.filter(pc.invert(is_empty)) if is_empty.true_count else counted


def _records(counted: pl.DataFrame, key: bytes) -> Records:
    # Two quick hashes make one block of each value, and AES makes the block useless to anyone
    # who lacks the key. A block is never decrypted, and equal blocks must stay equal, hence ECB.
    seeds = np.frombuffer(key[16:], np.uint64).tolist()
    hashes = {f"hash {at}": pl.col("text").hash(seed) for at, seed in enumerate(seeds)}
    frame = counted.select("field", "cells", "sort", **hashes)
    blocks = np.column_stack([frame[name].to_numpy() for name in hashes])
    cipher = Cipher(algorithms.AES(key[:16]), modes.ECB()).encryptor()
    room = np.empty(blocks.size + 2, np.uint64)  # The cipher asks for a block to spare.
    cipher.update_into(blocks.ravel().view(np.uint8).data, room.view(np.uint8).data)
    halves = room[:-2]
    records = np.empty(len(frame), RECORD)
    records["high"], records["low"] = halves[::2], halves[1::2]
    for name in ("field", "cells", "sort"):
        records[name] = frame[name].to_numpy()
    return records
