from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import Finding, warning
from beam_xform.model import lineage, paths, types
from beam_xform.model.paths import Path
from beam_xform.model.text import as_text
from beam_xform.transforms.directive import (
    Directive,
    Effect,
    Example,
    Inputs,
    Protection,
    Signature,
    Takes,
)
from beam_xform.transforms.literals import literal
from beam_xform.transforms.lookup import Lookup
from beam_xform.transforms.parameters import Column, Text
from beam_xform.transforms.value_directive import Changed, ValueDirective


class Set(ValueDirective):
    """Puts VALUE, read as the column's type, in place of every value that is not NULL: a known
    password hash for a staging database, say."""

    keyword = "set"
    summary = "Replaced by one fixed value."
    column = Column("COL")
    value = Text("VALUE")
    signature = Signature(
        Effect.REPLACES,
        Takes("unnested", lambda kind: not pa.types.is_nested(kind)),
        Protection.WHOLE,
        keeps_type=True,
        keeps_format=True,
    )
    examples = (
        Example('set password "not a hash"', {"password": "$2b$12$x"}, {"password": "not a hash"}),
        Example("set is_admin false", {"is_admin": True}, {"is_admin": False}),
        Example("set salary 0", {"id": 1, "salary": None}, {"id": 1, "salary": None}),
    )

    def check(self, schema: pa.Schema, path: Path) -> None:
        super().check(schema, path)
        literal(self.value, types.plain(paths.field_at(schema, path).type), "VALUE")

    def review(self, peers: Sequence[Directive]) -> Iterator[Finding]:
        if self.declared_length is not None and len(self.value) > self.declared_length:
            message = f"The source allows {self.declared_length} characters, and VALUE has more."
            yield warning("too-long", message)

    def result_length(self, lookup: Lookup | None) -> int:
        return len(self.value)

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        if values.type == pa.null():
            return Changed(values)
        one = pa.repeat(literal(self.value, values.type, "VALUE"), 1)
        return Changed(one.take(pc.if_else(values.is_valid(), 0, None)))

    def changed_field(self, field: pa.Field, kind: pa.DataType) -> pa.Field:
        """jsonb stays jsonb. Text may be of a narrower SQL type, which VALUE need not suit."""
        return lineage.emptied(field) if kind == types.JSON else lineage.retyped(field, kind)

    def hidden(self, values: pa.Array) -> pa.Array:
        stays = pc.equal(as_text(values), self.value)
        return values.take(pc.if_else(stays, None, np.arange(len(values))))
