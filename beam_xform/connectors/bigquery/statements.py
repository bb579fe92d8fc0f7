"""Consecutive changes to one table, as rows to load and the statements that apply them.

The loaded columns are named by their position, so that none can clash with the user's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from beam_xform.connectors.base import OutputTable
from beam_xform.connectors.bigquery import columns, naming
from beam_xform.connectors.bigquery.dataset import Dataset
from beam_xform.connectors.bigquery.staging import LoadFiles
from beam_xform.connectors.changes.merging import netted
from beam_xform.connectors.changes.net import Net, key_numbers
from beam_xform.connectors.changes.own_columns import SEQUENCE_NUM
from beam_xform.model.change import Changes, Op

Columns = dict[str, pa.Array]
IS_DELETED = "_is_deleted"
_PUT, _REMOVE, _MARK, _NEW_KEY, _REPEAT = "put", "remove", "mark", "new key", "repeat"


@dataclass(frozen=True)
class Merge:
    table: OutputTable
    name: str
    """The name of the staging table that `file` is loaded into."""
    file: str
    schema: pa.Schema
    row_count: int
    last_sequence: int
    truncates: bool
    marks: bool
    checks_new_keys: bool
    kept: Sequence[str]
    """The columns of which some cells keep the value that the target has."""

    @classmethod
    def staged(
        cls, table: OutputTable, changes: Changes, soft_deletes: bool, files: LoadFiles, name: str
    ) -> Self:
        result = netted(table, changes)
        truncates = result.truncates is not None
        marks = soft_deletes and not truncates and bool(changes.are(Op.DELETE).any())
        rows = _rows(table, result, [_marks(table, changes)] if marks else [])
        file, last, kept = files.write(rows), changes.numbers[-1].as_py(), list(result.missing)
        checks = bool(result.new_keys.num_rows)
        return cls(table, name, file, rows.schema, len(rows), last, truncates, marks, checks, kept)

    @property
    def missing_row_error(self) -> str:
        """What the error says if the target lacks a row whose cells are to be kept."""
        return f"no row for {self.name}."

    @property
    def shared_key_error(self) -> str:
        """What the error says if another row of the target has one of the new keys."""
        return f"shared key in {self.name}."

    def statements(self, dataset: Dataset) -> Iterator[str]:
        target, loaded = dataset.in_sql(naming.table_id(self.table.name)), dataset.in_sql(self.name)
        if self.truncates:
            yield f"TRUNCATE TABLE {target}"
        if self.checks_new_keys:
            is_equal = " AND ".join(
                f"TO_JSON_STRING(_old.`{name}`) = TO_JSON_STRING({self._new('cell', name)})"
                for name in self.table.schema.names
            )
            yield (
                f"SELECT IF(COUNTIF(_new.action = '{_NEW_KEY}') > "
                f"COUNTIF(_new.action = '{_REPEAT}' AND {is_equal}), "
                f"ERROR('{self.shared_key_error}'), NULL) "
                f"FROM {loaded} AS _new JOIN {target} AS _old ON {self._matching('cell')}"
            )
        if self.marks:
            yield (
                f"UPDATE {target} AS _old SET {IS_DELETED} = TRUE, {SEQUENCE_NUM} = _new.sequence "
                f"FROM {loaded} AS _new WHERE _new.action = '{_MARK}' AND {self._matching('cell')}"
            )
        source = f"{loaded} AS _new"
        if self.kept:
            source += f" LEFT JOIN {target} AS _old ON {self._matching('origin')}"
            keeps_any = " OR ".join(self._new("keeps", name) for name in self.kept)
            yield (
                f"SELECT IF(COUNT(*) = 0, NULL, ERROR('{self.missing_row_error}')) FROM {source} "
                f"WHERE ({keeps_any}) AND _old.{SEQUENCE_NUM} IS NULL"
            )
        cells = ", ".join(map(self._filled, self.table.schema.names))
        new = {f"`{name}`": self._new("cell", name) for name in self.table.schema.names}
        new[SEQUENCE_NUM] = "_new.sequence"
        yield (
            f"MERGE {target} AS _old USING (SELECT _new.action, _new.sequence, {cells} "
            f"FROM {source} WHERE _new.action IN ('{_PUT}', '{_REMOVE}')) AS _new "
            f"ON {self._matching('cell')} "
            f"WHEN MATCHED AND _new.action = '{_REMOVE}' THEN DELETE "
            f"WHEN MATCHED THEN UPDATE SET {', '.join(f'{c} = {v}' for c, v in new.items())} "
            f"WHEN NOT MATCHED AND _new.action = '{_PUT}' "
            f"THEN INSERT ({', '.join(new)}) VALUES ({', '.join(new.values())})"
        )

    def _matching(self, role: str) -> str:
        equal = [f"_old.`{name}` = {self._new(role, name)}" for name in self.table.keys.primary]
        return " AND ".join([*equal, f"_old.{IS_DELETED} IS NOT TRUE"])

    def _filled(self, name: str) -> str:
        cell = self._new("cell", name)
        if name not in self.kept:
            return cell
        alias = _loaded_name(self.table, "cell", name)
        return f"IF({self._new('keeps', name)}, _old.`{name}`, {cell}) AS {alias}"

    def _new(self, role: str, name: str) -> str:
        return f"_new.{_loaded_name(self.table, role, name)}"


def _loaded_name(table: OutputTable, role: str, name: str) -> str:
    return f"{role}_{table.schema.get_field_index(name)}"


def _named(table: OutputTable, role: str, batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return {_loaded_name(table, role, name): batch[name] for name in batch.schema.names}


def _actions(table: OutputTable, action: str, cells: pa.RecordBatch, sequence: pa.Array) -> Columns:
    actions = pa.repeat(action, len(sequence))
    return {"action": actions, "sequence": sequence, **_named(table, "cell", cells)}


def _rows(table: OutputTable, result: Net, marked: Sequence[Columns]) -> pa.RecordBatch:
    puts = _actions(table, _PUT, result.rows, result.sequence)
    if result.missing:
        puts |= _named(table, "keeps", pa.record_batch(dict(result.missing)))
        puts |= _named(table, "origin", result.origins)
    parts = [puts, _actions(table, _REMOVE, result.removed, result.removed_sequence), *marked]
    for action, cells in [(_NEW_KEY, result.new_keys), (_REPEAT, result.repeats)]:
        parts.append(_actions(table, action, cells, pa.repeat(0, len(cells))))
    joined = pa.concat_tables(map(pa.table, parts), promote_options="default")
    return columns.stored(pa.record_batch({n: joined[n].combine_chunks() for n in puts}))


def _marks(table: OutputTable, changes: Changes) -> Columns:
    """The target's rows that end in a delete, by the keys that they have there.

    That is not the delete's own key if an update changed it first.
    """
    keys = changes.batch.select(table.keys.primary)
    numbers, operations = key_numbers(keys), changes.operations.to_numpy()
    order, own = np.argsort(numbers, kind="stable"), np.arange(len(numbers))
    repeats = np.diff(numbers[order]) == 0
    later = own.copy()
    later[order[:-1][repeats]] = order[1:][repeats]
    later = np.select([operations == Op.DELETE, operations == Op.BEFORE], [own, own + 1], later)
    while not np.array_equal(further := later[later], later):
        later = further
    first = np.unique(numbers, return_index=True)[1]
    first = first[operations[later[first]] == Op.DELETE]
    return _actions(table, _MARK, keys.take(first), changes.numbers.take(later[first]))
