"""Reads tables in three steps, between which a runner spreads the work: list, split and read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

import pyarrow as pa

from beam_xform import monitor
from beam_xform.connectors.base import Piece, SourceTable
from beam_xform.model.chunk import Chunk
from beam_xform.plan import Plan

Item = TypeVar("Item")


@dataclass(frozen=True)
class TableReader:
    tables: Mapping[str, SourceTable]
    columns: Mapping[str, pa.Schema]
    max_rejects: int = 0

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls(
            {
                t.name: t.source.with_places() if t.chain.may_reject else t.source
                for t in plan.tables
            },
            {table.name: table.chain.source for table in plan.tables},
            plan.job.max_rejects,
        )

    def shares(self) -> Iterator[Piece]:
        for name, table in self.tables.items():
            with monitor.step(f"list {name}"):
                shares = table.shares()
            yield from shares

    def split(self, share: Piece) -> Iterator[Piece]:
        return stepwise(f"read {share.table}", self.tables[share.table].split(share))

    def read(self, piece: Piece) -> Iterator[Chunk]:
        chunks = self.tables[piece.table].read(piece, self.columns[piece.table], self.max_rejects)
        return stepwise(f"read {piece.table}", chunks)


def stepwise(doing: str, items: Iterator[Item]) -> Iterator[Item]:
    """Guards the making of each item, but not what the caller does with it."""
    while True:
        with monitor.step(doing):
            item = next(items, None)
        if item is None:
            return
        yield item
