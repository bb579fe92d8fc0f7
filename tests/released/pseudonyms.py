"""Values of each type, the bytes that the manual says are hashed, and what the product gives."""

import hashlib
import hmac
import json
import tempfile
from datetime import date
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import apache_beam as beam
import pyarrow as pa

from beam_xform import Transform
from tests.support import KEY

MANY = 10_500
"""From 10,000 values in a batch, another kernel does the hashing."""
METHODS = {
    "hmac-sha256": ("hmac-sha256", KEY.encode()),
    "hmac-sha256 with a binary key": ("hmac-sha256", bytes(range(200, 232))),
    **{f"{name} with a key": (name, KEY.encode()) for name in ("sha1", "sha256", "sha512")},
    **{f"{name} without a key": (name, b"") for name in ("sha1", "sha256", "sha512")},
}
AN_ID = "123e4567-e89b-12d3-a456-426614174000"

# By column: its type, how to make distinct filler, and values with the bytes that are hashed.
# A string in place of the bytes is the result itself.
SAMPLES = {
    "text": (
        pa.string(),
        "100user_{}_x".format,
        [
            ("100BOB   _Zoë😀_7", "100BOB   _Zoë😀_7".encode()),
            (" Ada\t  ", b" Ada\t"),
            ("  ", ""),
            (None, None),
        ],
    ),
    "integer": (
        pa.int64(),
        int,
        [(42, b"42"), (0, b"0"), (-(2**63), b"-9223372036854775808"), (None, None)],
    ),
    "decimal": (
        pa.decimal128(20, 10),
        Decimal,
        [
            (Decimal("1.10"), b"1.1"),
            (Decimal("-100"), b"-100"),
            (Decimal("1E-10"), b"0.0000000001"),
            (Decimal("0"), b"0"),
        ],
    ),
    "date": (
        pa.date32(),
        date.fromordinal,
        [
            (date(2024, 1, 31), b"2024-01-31"),
            (date(1, 1, 1), b"0001-01-01"),
            (date(9999, 12, 31), b"9999-12-31"),
            (None, None),
        ],
    ),
    "uuid": (
        pa.uuid(),
        lambda number: UUID(int=number).bytes,
        [
            (UUID(AN_ID).bytes, AN_ID.encode()),
            (b"\x00" * 16, b"00000000-0000-0000-0000-000000000000"),
            (b"\xff" * 16, b"ffffffff-ffff-ffff-ffff-ffffffffffff"),
            (None, None),
        ],
    ),
    "bytes": (
        pa.binary(),
        lambda number: b"%d" % number,
        [(b"\x00\xff", b"\x00\xff"), (b"BOB ", b"BOB "), (b"", b""), (None, None)],
    ),
}
CALCULATIONS = {
    "substring": ("ANON_SUBSTRING(text, 4, 6)", [b"BOB", b"a\t", "", None]),
    "split": ('ANON_SPLIT(text, "_", 2)', ["Zoë😀".encode(), "", "", None]),
    "year": ('ANON_SPLIT(date, "-", 1)', [b"2024", b"0001", b"9999", None]),
    "digits": ("ANON_SUBSTRING(decimal, 1, 4)", [b"1.1", b"-100", b"0.00", b"0"]),
}
ROWS = 4


def by_the_manual(method):
    algorithm, key = METHODS[method]

    def pseudonym(hashed):
        if not isinstance(hashed, bytes):
            return hashed
        if algorithm == "hmac-sha256":
            return hmac.new(key, hashed, "sha256").hexdigest()
        return hashlib.new(algorithm, key + hashed).hexdigest()

    columns = {name: [hashed for _, hashed in pairs] for name, (*_, pairs) in SAMPLES.items()}
    columns |= {name: hashed for name, (_, hashed) in CALCULATIONS.items()}
    return {name: list(map(pseudonym, values)) for name, values in columns.items()}


def by_the_product(*sizes):
    """The samples' pseudonyms, by method and by the size of the batch that they were in."""
    directives = [f"calculate {name} {call}" for name, (call, _) in CALCULATIONS.items()]
    directives += [f"anonymize {name}" for name in SAMPLES]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        with beam.Pipeline("FnApiRunner") as pipeline:
            batches = pipeline | beam.Create(sizes) | beam.Map(_batch)
            for method, (algorithm, key) in METHODS.items():
                (key_file := folder / f"{method}.key").write_bytes(key)
                settings = {"algorithm": algorithm, "key": f"file:{key_file}" if key else None}
                hashed = batches | method >> Transform(directives, anonymization=settings)
                hashed | f"Keep {method}" >> beam.Map(_keep_samples, f"{folder}/{method}")
        return {
            (method, size): json.loads((folder / f"{method}.{size}").read_text())
            for method in METHODS
            for size in sizes
        }


def _batch(size):
    columns = {
        name: pa.array([*(value for value, _ in pairs), *map(filler, range(ROWS, size))], kind)
        for name, (kind, filler, pairs) in SAMPLES.items()
    }
    return pa.record_batch(columns)


def _keep_samples(batch, stem):
    Path(f"{stem}.{batch.num_rows}").write_text(json.dumps(batch[:ROWS].to_pydict()))
