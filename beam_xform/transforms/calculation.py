"""What the `calculate` directives share: each appends a slice of a value as the source gave it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import pyarrow as pa

from beam_xform.errors import Finding, error
from beam_xform.model import arrays
from beam_xform.model.chunk import Chunk
from beam_xform.model.names import quote
from beam_xform.model.paths import Path
from beam_xform.transforms.directive import (
    Directive,
    Effect,
    Inputs,
    Protection,
    Signature,
    Takes,
    check_name_is_free,
)
from beam_xform.transforms.parameters import QUOTED, WORD, NewName, Number
from beam_xform.transforms.pseudonyms import fixed_text, has_fixed_text

_CALL = re.compile(rf"\s*calculate\s+({WORD})\s+(\w+)\s*\((.*)\)\s*", re.IGNORECASE | re.DOTALL)
_ARGUMENT = re.compile(rf"(?:^|,)\s*({QUOTED}(?=\s*(?:,|$))|[^,]*)")


class Calculation(Directive):
    """The new column is worked out before any directive has changed the rows, so the clear value
    does not have to travel with them."""

    keyword = "calculate"
    function: ClassVar[str]
    new: NewName
    signature = Signature(
        Effect.APPENDS,
        Takes("text, integer, decimal, date and UUID", has_fixed_text),
        keeps_distinct=True,
    )

    @classmethod
    def recognises(cls, text: str) -> bool:
        call = _CALL.fullmatch(text)
        return call is not None and call[2].upper() == cls.function

    @classmethod
    def argument_words(cls, text: str) -> list[str]:
        new, _, arguments = _CALL.findall(text)[0]
        return [new, *(argument.strip() for argument in _ARGUMENT.findall(arguments))]

    @classmethod
    def written_with(cls, arguments: Sequence[str]) -> str:
        return f"calculate {arguments[0]} {cls.function}({', '.join(arguments[1:])})"

    @property
    def label(self) -> str:
        return f"calculate {self.new}"

    def check(self, schema: pa.Schema, path: Path) -> None:
        check_name_is_free(self.new, schema.names)

    def check_source(self, schema: pa.Schema, origin: Path) -> None:
        self.check_type(schema, origin, self.signature.takes)

    def set_aside(self, values: list[pa.Array], peers: Sequence[Directive]) -> list[pa.Array]:
        return [self.calculate(values[0], peers)]

    def apply(self, chunk: Chunk, path: Path, inputs: Inputs) -> Chunk:
        return chunk.with_batch(chunk.batch.append_column(self.new, inputs.source_values[0]))

    def cut(self, text: pa.StringArray) -> pa.StringArray:
        raise NotImplementedError

    def start(self, text: pa.StringArray) -> pa.Array | int:
        """How many characters stand before the slice."""
        raise NotImplementedError

    def fixed_range(self) -> range:
        """The characters that the slice covers whatever the value."""
        raise NotImplementedError

    def calculate(self, values: pa.Array, peers: Sequence[Directive]) -> pa.StringArray:
        raise NotImplementedError


class ByPosition(Calculation):
    """A slice that is given by START and LENGTH."""

    first: Number
    length: Number

    @property
    def characters(self) -> range:
        return range(self.first - 1, self.first - 1 + self.length)

    def cut(self, text: pa.StringArray) -> pa.StringArray:
        return arrays.characters(text, self.characters.start, self.characters.stop)

    def start(self, text: pa.StringArray) -> int:
        return self.characters.start

    def fixed_range(self) -> range:
        return self.characters


class Pseudonymous(Calculation):
    """A slice that goes out as a pseudonym."""

    signature = replace(Calculation.signature, protection=Protection.PART, uses_key=True)

    def hidden(self, values: pa.Array) -> pa.StringArray:
        return self.cut(fixed_text(values))

    def calculate(self, values: pa.Array, peers: Sequence[Directive]) -> pa.StringArray:
        return self.pseudonymiser(self.hidden(values))

    def review(self, peers: Sequence[Directive]) -> Iterator[Finding]:
        if not any(peer.signature.protection is Protection.WHOLE for peer in peers):
            yield error(
                "source-in-clear",
                f"{quote(self.column)} would go out readable, and give {quote(self.new)} away. "
                "Add an entry that anonymizes or drops it.",
            )
