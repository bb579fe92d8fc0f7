"""What every directive declares and does. A parsed directive is its own Beam DoFn."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from typing import Any, ClassVar

import apache_beam as beam
import pyarrow as pa
from apache_beam.internal.cloudpickle import cloudpickle

from beam_xform import monitor
from beam_xform.errors import Finding, invalid, warning
from beam_xform.model import names, paths, types
from beam_xform.model.chunk import Chunk
from beam_xform.model.paths import Path
from beam_xform.transforms.lookup import Lookup
from beam_xform.transforms.parameters import (
    WORD,
    Column,
    LookupName,
    NewName,
    Parameter,
    SourceColumn,
    read_arguments,
    words_of,
)
from beam_xform.transforms.pseudonyms import Pseudonymiser

Counts = Mapping[str, int]


class Effect(Enum):
    """What a directive does to the table."""

    REPLACES = auto()
    """Its column gets other values."""
    RENAMES = auto()
    DROPS = auto()
    APPENDS = auto()
    """It adds a column."""
    FILTERS = auto()


class Protection(IntEnum):
    """How much of its column a directive keeps from the target."""

    NONE = 0
    PART = 1
    WHOLE = 2


@dataclass(frozen=True)
class Takes:
    """The types of column that a directive accepts."""

    in_words: str
    test: Callable[[pa.DataType], bool]

    def __reduce__(self) -> tuple[Any, ...]:
        # A directive that narrows its signature takes this along, and pickle refuses a lambda.
        return _load_takes, (self.in_words, cloudpickle.dumps(self.test))

    def accepts(self, kind: pa.DataType) -> bool:
        """A column of the null type has no value that could be of a wrong one."""
        return bool(kind == pa.null() or self.test(types.plain(kind)))


def _load_takes(in_words: str, test: bytes) -> Takes:
    return Takes(in_words, cloudpickle.loads(test))


@dataclass(frozen=True)
class Signature:
    """What the plan may assume of a directive without running it."""

    effect: Effect
    takes: Takes = Takes("any", lambda kind: True)
    protection: Protection = Protection.NONE
    keeps_distinct: bool = False
    """Whether values that differed still do, in rows whose `SourceColumn` values are equal."""
    keeps_type: bool = False
    keeps_length: bool = False
    """Whether a result fits any declared length that the value fitted."""
    keeps_format: bool = False
    """Whether its results can suit a column that takes only some texts, as an enum does."""
    uses_key: bool = False
    uses_subkey: bool = False
    """Whether it derives a key of its own, and so needs a strong one whatever the algorithm."""
    may_reject: bool = False
    """Whether some values make their row a bad one."""
    looks_real: bool = False
    """Whether every value is replaced, by one that may well be another row's real value."""
    ignores_case: bool = False
    """Whether the results for Abc and abc differ in their case at most."""


@dataclass(frozen=True)
class Example:
    """A directive and its effect on one row: a row of the reference, and a test."""

    directive: str
    before: Mapping[str, Any]
    after: Mapping[str, Any] | None


@dataclass(frozen=True, repr=False)
class Inputs:
    """What a directive gets besides its own column."""

    lookup: Lookup | None = None
    source_values: Sequence[pa.Array] = ()
    """One array for each `SourceColumn` argument."""


class Directive(beam.DoFn):
    """A subclass declares its parameters as class attributes, in the order of its syntax."""

    keyword: str
    summary: ClassVar[str] = "Changed in a way that the job's author can explain."
    """What becomes of a value, for a reader who is no engineer. It quotes no argument."""
    variant: ClassVar[str | None] = None
    """Tells it from other directives with the same keyword."""
    other_spellings: ClassVar[tuple[str, ...]] = ()
    signature: Signature
    """Where it depends on the arguments, `__init__` narrows the one that the class declares."""
    examples: ClassVar[Sequence[Example]]
    counters: Mapping[str, Finding | None] = {}
    """What it counts for the report, each with the warning that a count above zero earns."""
    column: Column
    """The parameter for the column or path that it acts on."""
    parameters: tuple[Parameter[Any], ...] = ()
    declared_length: int | None = None
    """The most characters that the source allows in its column. The plan sets it before `check`."""
    alias: str | None = None
    """What its label calls its column, where the plan fears that the name is data."""
    folder: str = ""
    """Where a relative path among its arguments starts. The plan sets it to the job file's."""

    def __init_subclass__(cls) -> None:
        declared = tuple(each for each in vars(cls).values() if isinstance(each, Parameter))
        cls.parameters = declared or cls.parameters

    def __init__(self, text: str, index: int, pseudonymiser: Pseudonymiser) -> None:
        """`index` counts the table's entries from 0."""
        super().__init__()
        self.index, self.pseudonymiser = index, pseudonymiser
        self.arguments = read_arguments(self.parameters, self.argument_words(text), self.syntax())

    # How it is written.

    @classmethod
    def recognises(cls, text: str) -> bool:
        return keyword_of(text) in (cls.keyword, *cls.other_spellings)

    @classmethod
    def argument_words(cls, text: str) -> list[str]:
        return re.findall(WORD, text)[1:]

    @classmethod
    def written_with(cls, arguments: Sequence[str]) -> str:
        return " ".join([cls.keyword, *arguments])

    @classmethod
    def syntax(cls) -> str:
        return cls.written_with(
            [f"[{each.syntax}]" if each.is_optional else each.syntax for each in cls.parameters]
        )

    @property
    def label(self) -> str:
        """Names the step in graphs and reports. It leaves out arguments, which may be data."""
        return f"{self.keyword} {self.alias or self.column}"

    # What follows from its arguments.

    @property
    def inputs(self) -> list[str]:
        """Every column that it reads."""
        return self._names(Column)

    @property
    def source_inputs(self) -> list[str]:
        """The columns that it reads as the source delivered them."""
        return self._names(SourceColumn)

    @property
    def creates(self) -> str | None:
        """The new column name that it introduces."""
        return next(iter(self._names(NewName)), None)

    @property
    def lookup(self) -> str | None:
        return next(iter(self._names(LookupName)), None)

    @property
    def files(self) -> list[str]:
        """The local files and folders that each worker opens for it, once it is checked."""
        return []

    @property
    def treatment(self) -> tuple[object, ...]:
        """Equal for two directives that give equal results for equal values."""
        settings = (p.name for p in self.parameters if not isinstance(p.single, Column))
        return (type(self), *(self.arguments[name] for name in settings))

    def _names(self, kind: type[Parameter[str]]) -> list[str]:
        given = (self.arguments[p.name] for p in self.parameters if isinstance(p.single, kind))
        return [
            name for each in given for name in ([each] if isinstance(each, str) else each or ())
        ]

    # Checks.

    def check(self, schema: pa.Schema, path: Path) -> None:
        """Raises a JobError if the directive cannot act on that field."""
        self.check_type(schema, path, self.signature.takes)

    def check_source(self, schema: pa.Schema, origin: Path) -> None:
        """Raises a JobError if it cannot read that field of the source, a `SourceColumn`."""

    def check_type(self, schema: pa.Schema, path: Path, takes: Takes) -> None:
        if not takes.accepts(kind := paths.field_at(schema, path).type):
            raise invalid(
                "wrong-type",
                f"{self.keyword} takes {takes.in_words} columns, and {names.quote(str(path))} is "
                f"{types.type_name(types.plain(kind))}. Choose another directive or, if it is read "
                'from CSV or JSON Lines, give it a "type" in the job\'s "columns".',
            )

    def review(self, peers: Sequence["Directive"]) -> Iterator[Finding]:
        """Judges the directive beside the others that act on the same source field."""
        yield from ()

    def result_length(self, lookup: Lookup | None) -> int:
        """How many characters its results are known to need, unless it keeps the length."""
        return 0

    def review_on_key(self) -> Iterator[Finding]:
        """Judges the directive on a column of a primary key or a unique constraint."""
        yield from ()

    def check_key(self) -> None:
        if self.signature.uses_subkey:
            self.pseudonymiser.check_is_strong(self.keyword)

    def review_lookup(self, lookup: Lookup) -> Iterator[Finding]:
        yield from ()

    def remarks(self, counts: Counts) -> Iterator[Finding]:
        """Warnings after a run, given the totals of its counters."""
        for name, caution in self.counters.items():
            if caution and counts[name]:
                yield warning(caution.code, f"{self.label}: {caution.message}: {counts[name]:,}.")

    def hidden(self, values: pa.Array) -> pa.Array | None:
        """What it keeps secret of each of the source's values, for `verify` to look for.

        The result has one element for each value: the secret, a list of secrets, or NULL.
        """
        return values if self.signature.protection else None

    # The work.

    def set_aside(self, values: list[pa.Array], peers: Sequence["Directive"]) -> list[pa.Array]:
        """What it keeps of its source inputs, before any directive has changed the rows."""
        return values

    def apply(self, chunk: Chunk, path: Path, inputs: Inputs) -> Chunk:
        raise NotImplementedError

    def __call__(self, chunk: Chunk, lookup: Lookup | None = None) -> Chunk:
        inputs = Inputs(lookup, chunk.source_values.get(self.index, ()))
        if inputs.source_values:
            others = {at: each for at, each in chunk.source_values.items() if at != self.index}
            chunk = replace(chunk, source_values=others)
        return self.apply(chunk, paths.find(self.column, chunk.batch.schema), inputs)

    def process(self, chunk: Chunk, lookup: Lookup | None = None) -> Iterator[Chunk]:
        with monitor.step(f"apply {self.label} (entry {self.index + 1} of {chunk.table})"):
            result = self(chunk, lookup)
        for name in self.counters:
            count = result.tally.entries[self.index, name]
            beam.metrics.Metrics.counter("beam_xform", name).inc(count)
        yield result


def keyword_of(text: str) -> str:
    return next(iter(words_of(text)), "").lower()


def check_name_is_free(name: str, taken: Sequence[str]) -> None:
    if clash := names.matches(name, taken):
        raise invalid(
            "name-clash",
            f"{names.quote(name)} clashes with the column {names.quote(clash[0])}. "
            "Choose another name, or rename or drop that column first.",
        )


def check_is_named(path: Path, keyword: str) -> None:
    if path.steps[-1] is paths.ITEMS:
        raise invalid(
            "wrong-path",
            f"{keyword} takes the list {names.quote(str(path.parent))}, not its items.",
        )


def check_is_single(path: Path, keyword: str) -> None:
    if paths.ITEMS in path.steps:
        raise invalid(
            "wrong-path",
            f"{keyword} needs one value for each row, and {names.quote(str(path))} is in a list.",
        )
