"""How chunks travel between workers, and how a plan's parts travel in the graph."""

import pickle
import uuid
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, TypeVar, cast
from weakref import WeakValueDictionary

import apache_beam as beam
import pyarrow as pa

from beam_xform.model.chunk import Chunk

Content = TypeVar("Content")


class ChunkCoder(beam.coders.Coder):
    """Arrow IPC. Pickling a sliced batch would carry the rows outside the slice along."""

    def encode(self, chunk: Chunk) -> bytes:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, chunk.batch.schema) as writer:
            writer.write_batch(chunk.batch)
        return pickle.dumps((replace(chunk, batch=None), sink.getvalue()))

    def decode(self, encoded: bytes) -> Chunk:
        chunk, stream = pickle.loads(encoded)
        return cast(Chunk, chunk).with_batch(pa.ipc.open_stream(stream).read_next_batch())

    def estimate_size(self, chunk: Chunk) -> int:
        # Beam samples element sizes after every step, by default by encoding them.
        return int(chunk.batch.get_total_buffer_size())

    def to_type_hint(self) -> type[Chunk]:
        return Chunk


beam.coders.registry.register_coder(Chunk, ChunkCoder)


class Group(beam.PTransform):
    """Shows the steps that a function builds as one box in the runner's graph."""

    def __init__(self, build: Callable[..., Any], *arguments: Any) -> None:
        super().__init__()
        self._build, self._arguments = build, arguments

    def expand(self, elements: beam.PCollection) -> Any:
        return self._build(elements, *self._arguments)

    def __getstate__(self) -> dict[str, Any]:
        # Beam pickles a composite too, though only the steps inside it ever run.
        return {**vars(self), "_arguments": ()}


class Sealed(Generic[Content]):
    """Holds an object as one compressed pickle, and opens it at most once in each process.

    Beam pickles every step several times as it builds and starts a graph. With the schemas of
    thousands of tables in the steps, that would take longer than the run.
    """

    def __init__(self, content: Content) -> None:
        self._identity = uuid.uuid4().hex
        self._pickled = zlib.compress(pickle.dumps(content), 1)

    def __class_getitem__(cls, content_type: object) -> type:
        # Beam checks annotations at run time, and would find that a Sealed is no Sealed[Chain].
        return cls

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._identity, self._pickled)

    @cached_property
    def content(self) -> Content:
        return cast(Content, pickle.loads(zlib.decompress(self._pickled)))


_in_this_process: WeakValueDictionary[str, Sealed[Any]] = WeakValueDictionary()


def _unpickled(identity: str, pickled: bytes) -> Sealed[Any]:
    sealed: Sealed[Any] = Sealed.__new__(Sealed)
    sealed._identity, sealed._pickled = identity, pickled
    return _in_this_process.setdefault(identity, sealed)
