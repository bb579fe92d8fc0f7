"""Turns values into keyed digests, which may leave the worker that read the values."""

from enum import IntEnum

import numpy as np
import polars as pl
import pyarrow as pa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from beam_xform.engine.verify.buckets import RECORD, Records
from beam_xform.engine.verify.texts import EMAIL

_LONG_NUMBER = r"\d(?:[ -]?\d){8,}"
_IDENTIFIER = rf"{EMAIL}|\b{_LONG_NUMBER}\b"
_DATE_OR_AMOUNT = r"^\d{4}-\d\d-\d\d|^-?\d+\.\d+$"
_COMMONPLACE = r"^(?:-?0*\d{1,8}(?:\.\d+)?|.{1,2}|true|false)$"
_DAY = r"^\d{4}-\d\d-\d\d(?:t00:00:00|$)"
_SAMPLE = 2048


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


def of_protected(pieces: pl.DataFrame, key: bytes) -> Records:
    value = pl.col("text")
    digits = value.str.strip_chars_start("0").str.count_matches(r"\d")
    is_number = (digits >= 12) | ((digits >= 9) & value.str.contains(r"\D"))
    is_distinctive = value.str.contains(EMAIL) | (is_number & ~value.str.contains(_DATE_OR_AMOUNT))
    sort = (
        pl.when(is_distinctive)
        .then(Sort.DISTINCTIVE.value)
        .when(value.str.contains(_COMMONPLACE))
        .then(Sort.COMMONPLACE.value)
        .when(value.str.contains(_DAY))
        .then(Sort.DAY.value)
        .otherwise(Sort.ORDINARY.value)
    )
    return _records(_counted(pieces), sort, key)


def of_found(pieces: pl.DataFrame, key: bytes) -> Records:
    """Also has the e-mail addresses and long numbers that stand inside longer text."""
    text = pl.col("text")
    holders = pieces.filter(text.str.contains(_IDENTIFIER))
    if len(holders):
        within = holders.with_columns(whole=text, text=text.str.extract_all(_IDENTIFIER))
        within = within.explode("text").filter(text != pl.col("whole")).drop("whole")
        pieces = pl.concat([pieces, within])
    return _records(_counted(pieces), pl.lit(Sort.FOUND.value), key)


def of_groups(number: int, keys: pa.StringArray, key: bytes) -> Records:
    counted = pl.DataFrame({"text": keys}).lazy().group_by("text").len("cells")
    return _records(counted.with_columns(field=number), pl.lit(Sort.GROUP.value), key)


def _counted(pieces: pl.DataFrame) -> pl.LazyFrame:
    """Each field's values as they are compared. A value may be listed more than once."""
    text = pl.col("text")
    values = pieces.lazy().select("field", text.str.strip_chars(" '").str.to_lowercase())
    values = values.filter(text != "")
    sample = pieces["text"].gather_every(1 + len(pieces) // _SAMPLE)
    if sample.n_unique() < len(sample):
        return values.group_by("field", "text").len("cells")
    return values.with_columns(cells=1)


def _records(counted: pl.LazyFrame, sort: pl.Expr, key: bytes) -> Records:
    # Two quick hashes make one block of each value, and AES makes the block useless to anyone
    # who lacks the key. A block is never decrypted, and equal blocks must stay equal, hence ECB.
    seeds = np.frombuffer(key[16:], np.uint64).tolist()
    hashes = {f"hash {at}": pl.col("text").hash(seed) for at, seed in enumerate(seeds)}
    frame = counted.select("field", "cells", sort=sort, **hashes).collect()
    blocks = np.column_stack([frame[name].to_numpy() for name in hashes])
    cipher = Cipher(algorithms.AES(key[:16]), modes.ECB()).encryptor()
    halves = np.frombuffer(cipher.update(blocks.tobytes()), np.uint64)
    records = np.empty(len(frame), RECORD)
    records["high"], records["low"] = halves[::2], halves[1::2]
    for name in ("field", "cells", "sort"):
        records[name] = frame[name].to_numpy()
    return records
