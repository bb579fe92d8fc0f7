"""One table, made of files whose columns are matched by name."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

import pyarrow as pa

from beam_xform import storage
from beam_xform.connectors.base import Piece, Request, SourceTable, Usage
from beam_xform.connectors.files.formats.base import Reader, Rows, Selection, align, unexamined
from beam_xform.errors import RunError, error, guard, warning
from beam_xform.job import spec
from beam_xform.model import arrays, names, paths, types
from beam_xform.model.chunk import Chunk, Tally
from beam_xform.model.findings import Note

Result = TypeVar("Result")
_UNDECIDED = Usage()


class _Part(NamedTuple):
    path: str
    version: tuple[int, float]
    span: Any

    def check_is_unchanged(self) -> None:
        if storage.version(self.path) != self.version:
            raise RunError(f"{self.path} changed while it was being read. Run the job again.")


@dataclass
class FileTable(SourceTable):
    name: str
    files: Sequence[str]
    reader: Reader
    inferred: pa.Schema
    """The schema before the reader has settled what the files leave open."""
    usage: Usage = _UNDECIDED
    default_format: spec.FileFormat = "parquet"
    names_are_certain: bool = True
    partitions: Mapping[str, Mapping[str, str | None]] | None = None
    """For each file, the columns that only the names of its folders hold."""

    def __post_init__(self) -> None:
        self.schema = self.reader.settled(self.inferred, self.usage)

    @classmethod
    def inspected(cls, files: Sequence[str], reader: Reader, note: Note) -> Self:
        schemas = _for_each(files, lambda path: _checked(path, reader.inspect(path, note)))
        schema = reader.completed(_combined(schemas, reader, note), files)
        if not schema.names:
            raise RunError(f"{files[0]} has no columns. Leave the table out until it has.")
        request = reader.request
        is_silent = not (request.words or request.entry.listed)
        is_certain = reader.declares_names or is_silent or any(map(request.mentions, schema.names))
        return cls(request.name, files, reader, schema, names_are_certain=is_certain)

    def partitioned(self, partitions: Mapping[str, Mapping[str, str | None]]) -> Self:
        found = dict.fromkeys(name for cells in partitions.values() for name in cells)
        new = [name for name in found if not names.matches(name, self.schema.names)]
        if not new:
            return self
        schema = pa.schema([*self.inferred, *(pa.field(name, pa.string()) for name in new)])
        cells = {path: {name: own.get(name) for name in new} for path, own in partitions.items()}
        return replace(self, inferred=schema, partitions=cells)

    def used_for(self, usage: Usage) -> Self:
        return replace(self, usage=usage)

    def shares(self) -> list[Piece]:
        sizes = _for_each(self.files, lambda path: storage.version(path)[0])
        groups = grouped(sizes)
        return [Piece(self.name, (number,), paths) for number, paths in enumerate(groups)]

    def split(self, share: Piece) -> Iterator[Piece]:
        parts = (part for path in share.extent for part in self._parts(path))
        extents = ([part] for part in parts) if len(share.extent) == 1 else [list(parts)]
        for number, extent in enumerate(extents):
            yield Piece(self.name, (*share.order, number), extent)

    def read(self, piece: Piece, columns: pa.Schema, max_rejects: int) -> Iterator[Chunk]:
        takes_unlisted = self.reader.request.entry.takes_unlisted
        selection = Selection(columns, self.schema.names, takes_unlisted, max_rejects)
        found = (rows for part in piece.extent for rows in self._rows(part, selection))
        chunks = (
            Chunk(self.name, (*piece.order, number), rows.batch, _tally(rows))
            for number, rows in enumerate(found)
        )
        return chunks if len(piece.extent) == 1 else _joined(chunks)

    def _parts(self, path: str) -> Iterator[_Part]:
        with guard(f"read {path}"):
            version = storage.version(path)
            for span in self.reader.split(path):
                yield _Part(path, version, span)

    def _rows(self, part: _Part, selection: Selection) -> Iterator[Rows]:
        path, constants = part.path, (self.partitions or {}).get(part.path, {})
        with guard(f"read {path}"):
            try:
                for rows in self.reader.read(path, part.span, selection):
                    # Offsets and column positions from an older file could unmask a value.
                    part.check_is_unchanged()
                    batch = _conformed(path, rows.batch, selection.columns, constants)
                    yield replace(rows, batch=batch)
            except RunError:
                part.check_is_unchanged()  # That would be the real cause.
                raise


def _for_each(files: Sequence[str], ask: Callable[[str], Result]) -> dict[str, Result]:
    def guarded(path: str) -> Result:
        with guard(f"read {path}"):
            return ask(path)

    # Threads only pay where each file is a round trip away.
    if all(map(storage.is_local, files)):
        return {path: guarded(path) for path in files}
    with ThreadPoolExecutor(16) as pool:
        return dict(zip(files, pool.map(guarded, files), strict=True))


def _checked(path: str, schema: pa.Schema) -> pa.Schema:
    for field in schema:
        if types.depth(field.type) > types.MAX_NESTING:
            limit = f"the limit of {types.MAX_NESTING} levels"
            raise RunError(f"{path}: {names.quote(field.name)} nests beyond {limit}.")
    for record in [schema, *(f.type for column in schema for f in types.walk(column))]:
        if len(set(found := getattr(record, "names", ()))) < len(found):
            raise RunError(f"{path} has two columns or fields of the same name. Rename one.")
    return schema


def _combined(schemas: dict[str, pa.Schema], reader: Reader, note: Note) -> pa.Schema:
    fields: dict[str, pa.Field] = {}
    request = reader.request
    for path, schema in schemas.items():
        aligned = align(schema.names, list(fields))
        new = [name for name in schema.names if name not in aligned]
        lacking = [name for name in fields if name not in set(aligned.values())]
        if fields and new and not aligned:
            raise RunError(f"{path} has none of the table's columns. Is its header missing?")
        unknown = [n for n in new if request.entry.takes_unlisted and not request.mentions(n)]
        for name, known in aligned.items():
            unknown += _late_members(fields[known], schema.field(name), request)
        if fields and unknown:
            note(error("late-column", f"{path} {unexamined(unknown)}", unknown[0]))
        if lacking and schema.names:
            message = f"{path} lacks {names.listing(lacking)}, which will be NULL in its rows."
            note(warning("missing-column", message, lacking[0]))
            fields.update({name: fields[name].with_nullable(True) for name in lacking})
        for name, known in aligned.items():
            fields[known] = _common_field(path, fields[known], schema.field(name), reader)
        is_late = bool(fields)
        fields.update(
            {n: schema.field(n).with_nullable(is_late or schema.field(n).nullable) for n in new}
        )
    return pa.schema(fields.values())


def _late_members(known: pa.Field, other: pa.Field, request: Request) -> list[str]:
    """What a later file adds inside a replicated column, and the job says nothing of."""
    if other.type == known.type or known.type == types.JSON:
        return []
    if not (request.entry.takes_unlisted or request.declaration(known.name)):
        return []
    seen = {path for path, _ in paths.walk(pa.schema([known]))}
    words = [*request.words, *(word for word in request.entry.listed if request.typing(word))]
    return [
        str(path)
        for path, _ in paths.walk(pa.schema([other.with_name(known.name)]))
        if path not in seen
        and path.steps[-1] is not paths.ITEMS
        and not any(names.leads_into(w, str(path)) or names.leads_into(str(path), w) for w in words)
    ]


def _common_field(path: str, known: pa.Field, other: pa.Field, reader: Reader) -> pa.Field:
    if known.equals(other, check_metadata=True):
        return known
    kind = reader.common_type(known.type, other.type)
    if kind is None:
        raise RunError(
            f"{path} has {names.quote(other.name)} as {types.type_name(other.type)}, and an "
            f'earlier file as {types.type_name(known.type)}. Make them two tables with "path".'
        )
    # What one file says of its values, such as an enum's symbols, need not hold for the other.
    return types.without_metadata(pa.field(known.name, kind, known.nullable or other.nullable))


def _conformed(
    path: str, batch: pa.RecordBatch, columns: pa.Schema, constants: Mapping[str, str | None]
) -> pa.RecordBatch:
    def column(field: pa.Field) -> pa.Array:
        if field.name in constants:
            return pa.repeat(pa.scalar(constants[field.name], field.type), batch.num_rows)
        if field.name not in present:
            return pa.nulls(batch.num_rows, field.type)
        values = batch.column(field.name)
        # A cast would drop a record's new field without a word.
        if len(list(types.walk(batch.field(field.name)))) > len(list(types.walk(field))):
            raise RunError(f"{path} has new fields in {names.quote(field.name)}. Run again.")
        return arrays.as_type(values, field.type)

    present = set(batch.schema.names)
    return pa.record_batch([column(field) for field in columns], schema=columns)


def _tally(rows: Rows) -> Tally:
    rejected = len(rows.rejects)
    counts = Counter(read=rows.batch.num_rows + rejected, rejected=rejected, blank=rows.blank)
    return Tally(counts, rejects=tuple(rows.rejects), left_behind=frozenset(rows.left_behind))


SMALL_BYTES = 128 << 10
MAX_TOGETHER = 64
"""Also the fewest groups: a table keeps enough of them to occupy its workers."""
_FULL_BYTES = 4 << 20


def grouped(sizes: Mapping[str, int]) -> list[list[str]]:
    """The files in their order. Small neighbours go together, as each chunk has a fixed cost."""
    most = min(MAX_TOGETHER, len(sizes) // MAX_TOGETHER)
    groups: list[list[str]] = []
    for path, size in sizes.items():
        if groups and len(groups[-1]) < most and max(size, sizes[groups[-1][0]]) <= SMALL_BYTES:
            groups[-1].append(path)
        else:
            groups.append([path])
    return groups


def _joined(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Goes by the size in memory, since a small compressed file can hold very many rows."""
    waiting: list[Chunk] = []
    size = 0
    for chunk in chunks:
        waiting.append(chunk)
        size += chunk.batch.get_total_buffer_size()
        if size >= _FULL_BYTES:
            yield _as_one(waiting)
            waiting, size = [], 0
    if waiting:
        yield _as_one(waiting)


def _as_one(chunks: Sequence[Chunk]) -> Chunk:
    first, *others = chunks
    if not others:
        return first
    batch = pa.concat_batches([chunk.batch for chunk in chunks])
    return Chunk(first.table, first.order, batch, Tally.total(chunk.tally for chunk in chunks))
