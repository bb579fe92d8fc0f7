"""The steps of a verification. Values stay in the worker that reads them; only digests move."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from beam_xform import monitor, storage
from beam_xform.connectors.base import Target
from beam_xform.engine.verify import leaks, rows
from beam_xform.engine.verify.leaks import Evidence, Field
from beam_xform.errors import Finding
from beam_xform.model import paths, types
from beam_xform.model.chunk import Chunk
from beam_xform.model.paths import Path
from beam_xform.plan import TablePlan
from beam_xform.transforms.pseudonyms import Pseudonymiser

Digests = tuple[int, tuple[int, pa.Table]]
"""A bucket, the number of a field, and that field's digests in the bucket."""


def _leaves(schema: pa.Schema) -> list[Path]:
    kinds = [(path, field.type) for path, field in paths.walk(schema)]
    return [path for path, kind in kinds if not (pa.types.is_struct(kind) or types.is_list(kind))]


@dataclass(frozen=True)
class Checker:
    tables: Mapping[str, TablePlan]
    target: Target
    pseudonymiser: Pseudonymiser | None
    buckets: int

    @cached_property
    def fields(self) -> dict[int, Field]:
        protected, shown = [], []
        for name, table in self.tables.items():
            chain = table.chain
            for path in _leaves(chain.source):
                if any(step.protection for step in chain.steps_on(path)):
                    protected.append(Field(name, path, path, is_protected=True))
            for path in _leaves(chain.target):
                origin = chain.origins[path]
                if not (
                    origin and any(allowed.holds(origin) for allowed in table.allowed_in_clear)
                ):
                    shown.append(Field(name, path, origin, is_protected=False))
        return dict(enumerate(protected + shown)) if protected else {}

    def sum_expected(self, chunk: Chunk, salt: bytes) -> Evidence:
        with monitor.step(f"verify {chunk.table}"):
            table = self.tables[chunk.table]
            stored = self.target.as_stored(table.output, table.chain.finish(chunk).batch)
        monitor.rows_done(chunk.table, chunk.tally.rows["read"])
        return self._sums("expected", chunk.with_batch(stored), salt)

    def sum_found(self, chunk: Chunk, salt: bytes) -> Evidence:
        return self._sums("found", chunk, salt)

    def digest_protected(self, chunk: Chunk, salt: bytes) -> list[Digests]:
        with monitor.step(f"verify {chunk.table}"):
            found: list[Digests] = []
            for number, field in self._fields_of(chunk.table, is_protected=True):
                values = paths.values_at(chunk.batch, field.path)
                steps = self.tables[chunk.table].chain.steps_on(field.path)
                hidden = [step.directive.hidden(values) for step in steps]
                for secrets in {id(each): each for each in hidden if each is not None}.values():
                    found += self._digests(number, secrets, salt)
            return found

    def digest_flat(self, chunk: Chunk, salt: bytes) -> list[Digests]:
        columns = self.tables[chunk.table].chain.target.names
        return self._digest_shown(
            chunk.with_batch(chunk.batch.rename_columns(columns)), salt, False
        )

    def digest_nested(self, chunk: Chunk, salt: bytes) -> list[Digests]:
        """A text target has flattened these, so they are taken from the rows that it must equal."""
        return self._digest_shown(chunk, salt, True)

    def join(self, parts: Iterable[tuple[int, pa.Table]]) -> Evidence:
        with monitor.step("look for protected values"):
            return leaks.evidence(parts, self.fields)

    def judge(self, total: Evidence, verdict_path: str) -> None:
        with monitor.step(f"write the verdict to {verdict_path}"):
            sums: dict[tuple[str, str], dict[str | int, int]] = defaultdict(dict)
            for key, number in total.items():
                if key[0] in ("expected", "found"):
                    sums[key[:2]][key[2]] = number
            findings: list[Finding] = [
                finding.at(name)
                for name, table in self.tables.items()
                for finding in rows.differences(
                    table.output.schema, sums["expected", name], sums["found", name]
                )
            ]
            sound = self.tables.keys() - {finding.table for finding in findings}
            findings += leaks.judge(Counter(total), self.fields, sound)
            counts = [{"table": n, "rows": sums["found", n].get("rows", 0)} for n in self.tables]
            verdict: dict[str, Any] = {"findings": list(map(asdict, findings)), "tables": counts}
            with storage.create(verdict_path) as file:
                file.write(json.dumps(verdict).encode())

    def _key(self, salt: bytes) -> bytes:
        """The runner stores the salt beside the digests, but never the job's key."""
        secret = self.pseudonymiser.key if self.pseudonymiser else b""
        return hashlib.sha256(salt + secret).digest()[:16]

    def _sums(self, side: str, chunk: Chunk, salt: bytes) -> Evidence:
        with monitor.step(f"verify {chunk.table}"):
            sums = rows.sums(chunk.batch, self._key(salt))
        return Counter({(side, chunk.table, name): number for name, number in sums.items()})

    def _fields_of(self, table: str, is_protected: bool) -> Sequence[tuple[int, Field]]:
        return self._grouped_fields.get((table, is_protected), ())

    @cached_property
    def _grouped_fields(self) -> dict[tuple[str, bool], list[tuple[int, Field]]]:
        groups = defaultdict(list)
        for number, field in self.fields.items():
            groups[field.table, field.is_protected].append((number, field))
        return groups

    def _digest_shown(self, chunk: Chunk, salt: bytes, nested: bool) -> list[Digests]:
        schema = self.tables[chunk.table].chain.target
        with monitor.step(f"verify {chunk.table}"):
            found: list[Digests] = []
            for number, field in self._fields_of(chunk.table, is_protected=False):
                kind = schema.field(field.path.column).type
                if nested == (pa.types.is_nested(kind) or kind == types.JSON):
                    found += self._digests(number, paths.values_at(chunk.batch, field.path), salt)
            return found

    def _digests(self, number: int, values: pa.Array, salt: bytes) -> list[Digests]:
        parts = leaks.digests(
            values, self._key(salt), self.fields[number].is_protected, self.buckets
        )
        return [(bucket, (number, part)) for bucket, part in parts]
