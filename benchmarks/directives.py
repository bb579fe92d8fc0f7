"""Times each directive for a row, beside `anonymize`. No file is read and no pipeline runs."""

import time
import timeit
from functools import partial
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.job.spec import ColumnTransformation
from beam_xform.model.chunk import Chunk
from beam_xform.plan.chain import Chain
from beam_xform.plan.entries import parse_entries
from beam_xform.transforms.pseudonyms import Pseudonymiser

CHUNK_ROWS = 65_000
GOALS = {
    "anonymize email": 1,
    "fake name name": 2,
    "fake email email": 2,
    "fake code iban": 2,
    "shift day 180 by id": 2,
    "bucket amount 10": 2,
    "clamp amount 100 900": 2,
    "scramble id": 5,
    "scramble code": 5,
    "scramble email": 5,
    "scramble uuid": 5,
    "encrypt email": 5,
    "anonymize profile.email": 5,
}
"""The most time that each may take, as a multiple of the first."""


def time_directives(rows: int, turns: int) -> None:
    batches = [_people(at, min(at + CHUNK_ROWS, rows)) for at in range(0, rows, CHUNK_ROWS)]
    chains = {line: _chain(line, batches[0].schema) for line in GOALS}
    seconds: dict[str, list[float]] = {line: [] for line in GOALS}
    for chain in chains.values():
        _apply(chain, batches[:1])  # This pays for the imports.
    for _ in range(turns):
        for line, chain in chains.items():
            work = partial(_apply, chain, batches)
            seconds[line].append(timeit.timeit(work, timer=time.process_time, number=1))
    first = median(next(iter(seconds.values())))
    print(f"\n| {rows:,} distinct rows | CPU µs a row | Ratio | Goal |\n|---|--:|--:|--:|")
    for line, goal in GOALS.items():
        taken = median(seconds[line])
        print(f"| `{line}` | {taken / rows * 1e6:.2f} | {taken / first:.2f} | {goal} |")


def _chain(line: str, schema: pa.Schema) -> Chain:
    key, findings = Pseudonymiser("hmac-sha256", "env:BEAM_XFORM_KEY"), []
    entries = parse_entries([ColumnTransformation(directive=line)], key, findings.append)
    chain = Chain.bound(schema, entries, findings.append)
    if findings:
        raise SystemExit(f"{line}: {findings[0].message}")
    return chain


def _apply(chain: Chain, batches: list[pa.RecordBatch]) -> None:
    for batch in batches:
        if chain.apply(Chunk("people", (), batch), {}).count != len(batch):
            raise SystemExit(f"{chain.directives[0].label} has lost rows.")


def _people(start: int, end: int) -> pa.RecordBatch:
    random, ids = np.random.default_rng(start), np.arange(start, end) + 10_000_000
    number = pa.array(ids).cast(pa.string())

    def joined(*parts: object) -> pa.Array:
        return pc.binary_join_element_wise(*parts, "")

    email = joined("user", number, "@example.org")
    rest = (
        '", "plan": "family", "seats": 4, "tags": ["new", "mobile"], "address": {"city": "Leeds", '
        '"zip": "LS1 4AP"}, "joined": "2024-01-31", "active": true}'
    )
    uuids = pa.array([random.bytes(16) for _ in ids], pa.binary(16))
    return pa.record_batch(
        {
            "id": ids,
            "name": joined("Person ", number),
            "email": email,
            "code": joined("AB-", number),
            "uuid": pa.ExtensionArray.from_storage(pa.uuid(), uuids),
            "day": pa.array(random.integers(0, 20_000, len(ids), np.int32)).cast(pa.date32()),
            "amount": random.random(len(ids)) * 1000,
            "profile": joined('{"id": ', number, ', "email": "', email, rest),
        }
    )
