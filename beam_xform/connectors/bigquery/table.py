"""A table read back from BigQuery. Listing rows, unlike a query, is not billed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
from google.cloud import bigquery

from beam_xform.connectors.base import Piece, SourceTable
from beam_xform.connectors.bigquery import naming
from beam_xform.connectors.bigquery.columns import declared
from beam_xform.connectors.bigquery.dataset import Dataset, asking
from beam_xform.errors import RunError
from beam_xform.model.chunk import Chunk, Tally
from beam_xform.model.names import quote

_ROWS_PER_PIECE = 100_000


@dataclass
class BigQueryTable(SourceTable):
    dataset: Dataset
    name: str
    schema: pa.Schema

    def split(self, share: Piece) -> Iterator[Piece]:
        with asking(f"read {self.name} in {self.dataset}"):
            table = self.dataset.find(naming.table_id(self.name))
        if not table or _shape(table.schema) != _shape(declared(self.schema)):
            state = "has other columns than the job makes" if table else "is missing"
            raise RunError(f"{quote(self.name)} in {self.dataset} {state}. Run the job again.")
        starts = range(0, table.num_rows or 1, _ROWS_PER_PIECE)
        for start in starts:
            # The count leaves out rows that were streamed in, so the last piece has no end.
            count = None if start == starts[-1] else _ROWS_PER_PIECE
            yield Piece(self.name, (start,), (start, count))

    def read(self, piece: Piece, columns: pa.Schema, max_rejects: int) -> Iterator[Chunk]:
        start, count = piece.extent
        table = self.dataset.table(naming.table_id(self.name))
        with asking(f"read {self.name} in {self.dataset}"):
            rows = self.dataset.client.list_rows(table, start_index=start, max_results=count)
            for number, page in enumerate(rows.to_arrow_iterable()):
                batch = page.select(columns.names).cast(columns)
                tally = Tally(Counter(read=batch.num_rows))
                yield Chunk(self.name, (*piece.order, number), batch, tally)


def _shape(fields: list[bigquery.SchemaField]) -> list[object]:
    return [(f.name, f.field_type, f.mode == "REPEATED", _shape(f.fields)) for f in fields]
