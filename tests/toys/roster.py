"""A whole source, for the test that one file and one line are enough: roster://N has N people."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

from beam_xform.connectors.base import Source, SourceTable
from beam_xform.job import spec
from beam_xform.model.catalogue import Keys
from beam_xform.model.chunk import Chunk, Tally


class RosterSource(Source):
    def tables(self, wanted, note):
        return [spec.Table(table="people")]

    def describe(self, request, note):
        return People(request.name, int(self.settings.url.removeprefix("roster://")))


@dataclass
class People(SourceTable):
    name: str
    count: int
    schema = pa.schema({"id": pa.int64(), "given": pa.string(), "family": pa.string()})
    keys = Keys(primary=("id",))

    def read(self, piece, columns, max_rejects):
        rows = [{"id": n, "given": f"Ada{n}", "family": f"Quill{n}"} for n in range(self.count)]
        batch = pa.RecordBatch.from_pylist(rows, columns)
        yield Chunk(self.name, piece.order, batch, Tally(Counter(read=self.count)))
