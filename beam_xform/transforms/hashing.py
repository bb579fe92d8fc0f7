"""Keyed hashes of many values at once, as hex digits. Each algorithm has its quickest kernel."""

import hashlib
import hmac
from functools import cache, partial
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.job.spec import Algorithm
from beam_xform.model import arrays

if TYPE_CHECKING:
    import datafusion

NATIVE_FROM = 2000
"""Fewer values than this are not worth the import of a native kernel."""


def hex_digests(values: pa.Array, algorithm: Algorithm, key: bytes) -> pa.StringArray:
    # The native HMAC takes its key as text.
    key_fits = algorithm != "hmac-sha256" or key.decode(errors="ignore").encode() == key
    native = _by_datafusion if algorithm in ("sha256", "sha512") else _by_polars
    is_native = key_fits and len(values) >= NATIVE_FROM
    kernel = partial(native if is_native else _by_hashlib, algorithm, key)
    values = values.cast(pa.binary())
    return arrays.per_distinct(values, kernel) if arrays.repeats_much(values) else kernel(values)


def _by_hashlib(algorithm: Algorithm, key: bytes, values: pa.BinaryArray) -> pa.StringArray:
    if algorithm == "hmac-sha256":
        return arrays.spell_each(values, lambda value: hmac.digest(key, value, "sha256").hex())
    return arrays.spell_each(values, lambda value: hashlib.new(algorithm, key + value).hexdigest())


def _by_polars(algorithm: Algorithm, key: bytes, values: pa.BinaryArray) -> pa.StringArray:
    import polars as pl
    import polars_hash

    if algorithm == "hmac-sha256":
        digests = polars_hash.col("value").chash.hmac_sha256(key=key.decode())
    else:
        digests = cast(polars_hash.HExpr, pl.lit(key) + pl.col("value")).nchash.sha1()
    hashed = pl.DataFrame({"value": values}).select(digests).to_series()
    return hashed.to_arrow(compat_level=pl.CompatLevel.newest()).cast(pa.string())


def _by_datafusion(algorithm: Algorithm, key: bytes, values: pa.BinaryArray) -> pa.StringArray:
    from datafusion import col

    digest = col("salted").sha256() if algorithm == "sha256" else col("salted").sha512()
    salted = pa.record_batch({"salted": pc.binary_replace_slice(values, 0, 0, key)})
    hashed = _session().read_batch(salted).select(digest).to_arrow_table()
    # `_hex` reads the buffers, whose layout must not depend on DataFusion's choice of type.
    return _hex(arrays.single_batch(hashed).column(0).cast(pa.binary()))


@cache
def _session() -> "datafusion.SessionContext":
    from datafusion import SessionConfig, SessionContext

    # With one partition, rows stay in order.
    return SessionContext(SessionConfig().with_target_partitions(1).with_batch_size(1 << 30))


def _hex(digests: pa.BinaryArray) -> pa.StringArray:
    """Two bytes at a time, which is four times as fast as DataFusion's own `encode`."""
    pairs = np.frombuffer(arrays.content(digests), np.uint16)
    digits = pc.take(_digits_of_pairs(), pa.array(pairs), boundscheck=False)
    valid = digests.is_valid().buffers()[1] if digests.null_count else None
    return arrays.strings(digits.buffers()[1], 2 * arrays.offsets(digests), valid)


@cache
def _digits_of_pairs() -> pa.UInt32Array:
    pairs = np.arange(2**16, dtype=np.uint16)
    return pa.array(np.frombuffer(pairs.tobytes().hex().encode(), np.uint32))
