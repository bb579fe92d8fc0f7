"""From Arrow back to Python rows. What no directive changed is the very object that came in."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.utils.timestamp import Timestamp

from beam_xform.errors import JobError, invalid
from beam_xform.model.paths import ITEMS, Path
from beam_xform.plan import Chain
from beam_xform.transforms.directive import Effect


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """None for what is not a record."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, beam.Row):
        return dict(vars(value))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def columns_of(row: Any) -> Mapping[Any, Any]:
    if (fields := fields_of(row)) is None:
        raise not_rows(type(row).__name__)
    return fields


def like(record: Any, fields: dict[Any, Any]) -> Any:
    """A record of the same kind. A class that has other fields gives way to `beam.Row`."""
    if isinstance(record, Mapping):
        return fields
    fits = list(fields) == list(columns_of(record))
    return type(record)(**fields) if fits else beam.Row(**fields)


def not_rows(kind: str) -> JobError:
    return invalid(
        "wrong-element",
        f"Transform takes dicts, Beam rows or pyarrow.RecordBatch, not {kind}. "
        "Convert the elements in a step before it.",
    )


@dataclass(frozen=True)
class FieldEdit:
    """What a chain does to one field of the source, or to the whole row."""

    name: str | None
    """What the field is called afterwards."""
    dropped: bool
    reads: bool
    replaces: bool
    inner: Mapping[str | None, FieldEdit]
    """For those of its fields, or its items, that a directive acts on or goes through."""
    appended: Sequence[str] = ()

    @classmethod
    def of(cls, chain: Chain) -> FieldEdit:
        destinations = {origin: path for path, origin in chain.origins.items()}
        effects = [(step.origin, step.effect) for step in chain.steps if step.origin]
        also_read = [o for step in chain.steps for o in (*step.source_inputs, step.tested) if o]
        named = [*(origin for origin, _ in effects), *also_read]

        def inside(path: Path) -> dict[str | None, FieldEdit]:
            below = [origin for origin in named if path.holds(origin) and origin != path]
            ways = {origin.steps[len(path.steps)] for origin in below}
            return {way: at(path / way) for way in ways}

        def at(path: Path) -> FieldEdit:
            own = {effect for origin, effect in effects if origin == path}
            destination = destinations.get(path)
            return cls(
                name=destination.steps[-1] if destination else None,
                dropped=destination is None,
                reads=path in also_read or bool(own & {Effect.REPLACES, Effect.FILTERS}),
                replaces=Effect.REPLACES in own,
                inner=inside(path),
            )

        calculated = [name for name in chain.target.names if not chain.origins[Path((name,))]]
        return cls(None, False, False, False, inside(Path()), calculated)

    def rows(self, originals: Sequence[Any], result: pa.RecordBatch) -> list[Any]:
        edited = [e.name for e in self.inner.values() if not e.dropped and (e.replaces or e.inner)]
        changes = result.select([*edited, *self.appended]).to_pylist() or [{}] * len(originals)
        return [self._record(old, new) for old, new in zip(originals, changes, strict=True)]

    def _record(self, old: Any, new: Mapping[Any, Any]) -> Any:
        fields = {}
        for key, value in columns_of(old).items():
            if (edit := self.inner.get(key)) is None:
                fields[key] = value
            elif not edit.dropped:
                fields[edit.name] = edit._value(value, new.get(edit.name))
        for name in self.appended:
            fields[name] = new[name]
        return like(old, fields)

    def _value(self, old: Any, new: Any) -> Any:
        if self.replaces:
            was_beams = isinstance(old, Timestamp) and isinstance(new, datetime)
            return Timestamp(int(new.timestamp())) if was_beams else new
        if old is None or not self.inner:
            return old
        if ITEMS not in self.inner:
            return self._record(old, new)
        items = [self.inner[ITEMS]._value(*pair) for pair in zip(old, new, strict=True)]
        return tuple(items) if isinstance(old, tuple) else items
