"""The columns that some targets add to a table's own."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.connectors.base import OutputTable, Piece, SourceTable
from beam_xform.errors import Finding, error
from beam_xform.model.chunk import Chunk
from beam_xform.model.names import fold, quote

SEQUENCE_NUM = "_sequence_num"


def clashes(table: OutputTable, added: Collection[str]) -> Iterator[Finding]:
    for name in table.schema.names:
        if fold(name) in added:
            message = f"The target adds a column {quote(fold(name))} itself. Rename or drop this."
            yield error("bad-name", message, name)


class LiveRows(SourceTable):
    """A table read back without those columns, and without the rows that one flags as deleted."""

    def __init__(self, whole: SourceTable, own: Collection[str], flag: str) -> None:
        self.name, self._whole = whole.name, whole
        self._flag = flag if flag in own and flag in whole.schema.names else None
        self.schema = pa.schema(field for field in whole.schema if field.name not in own)

    def shares(self) -> Sequence[Piece]:
        return self._whole.shares()

    def split(self, share: Piece) -> Iterator[Piece]:
        return self._whole.split(share)

    def read(self, piece: Piece, columns: pa.Schema, max_rejects: int) -> Iterator[Chunk]:
        for chunk in self._whole.read(piece, self._whole.schema, max_rejects):
            if self._flag:
                chunk = chunk.keeping(pc.invert(chunk.batch[self._flag].fill_null(False)))
            yield chunk.with_batch(chunk.batch.select(columns.names))
