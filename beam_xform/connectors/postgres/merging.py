"""Merging changes into PostgreSQL, in the transaction that stores the position.

Workers leave each chunk of changes, packed, as one row of a staging table. The commit nets them in
turn, and applies each as a few statements by way of a temporary table. A thread nets and encodes
the next chunk while the server applies the last.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.connectors.base import OutputTable, StagedTable
from beam_xform.connectors.changes.ahead import map_ahead
from beam_xform.connectors.changes.merging import netted, packed, unpacked
from beam_xform.connectors.changes.net import Net
from beam_xform.connectors.changes.stops import (
    missing_table,
    missing_value,
    refusing_for_good,
    shared_key,
)
from beam_xform.connectors.postgres import binary, copy
from beam_xform.connectors.postgres.reshaping import reshape
from beam_xform.connectors.postgres.schema import NO_VACUUM, Schema
from beam_xform.connectors.sql.definition import OWN_PREFIX
from beam_xform.connectors.sql.target import (
    OWN_COMMENT,
    column_list,
    identifier,
    on_conflict,
)
from beam_xform.errors import RunError
from beam_xform.model.change import Changes

_NET = f"pg_temp.{OWN_PREFIX}_net"
_GONE = f"{OWN_PREFIX}_gone"
_IS_OWN = "SELECT strpos(obj_description(to_regclass(%s), 'pg_class'), %s) > 0"
# A foreign key, from the table or to it, has triggers.
_IS_BARE = """
SELECT NOT (relhastriggers OR relhasrules OR relrowsecurity OR relhassubclass) AND (
  SELECT bool_and(indisprimary) FROM pg_index
  WHERE indrelid = c.oid AND (indisunique OR indisexclusion))
FROM pg_class c WHERE oid = %s::regclass
"""
_SCANNING_JOINS = "SET LOCAL enable_hashjoin TO {0}; SET LOCAL enable_mergejoin TO {0}"


def begin(schema: Schema, staging: str) -> None:
    schema.session.rows(
        f"CREATE UNLOGGED TABLE IF NOT EXISTS {schema.qualified(staging)}"
        f" (attempt bigint PRIMARY KEY, changes bytea) {NO_VACUUM};"
        f"ALTER TABLE {schema.qualified(staging)} ALTER changes SET STORAGE EXTERNAL"
    )


def stage(schema: Schema, staging: str, attempt: int, changes: Changes) -> None:
    copy.store(schema.session, schema.qualified(staging), attempt, packed(changes))


def apply(schema: Schema, staging: str, staged_tables: Sequence[StagedTable]) -> None:
    for table in (each.table for each in staged_tables if each.table.reshape):
        reshape(schema, table)
    # The source forgets these changes once this commit returns.
    schema.session.rows(
        "SELECT set_config('synchronous_commit', 'on', true)"
        " WHERE current_setting('synchronous_commit') = 'off'; SET CONSTRAINTS ALL DEFERRED"
    )
    for staged_table in staged_tables:
        _apply_to_table(schema, staging, staged_table)
    schema.drop([staging])


def _apply_to_table(schema: Schema, staging: str, staged_table: StagedTable) -> None:
    session, table = schema.session, staged_table.table
    if not session.value(_IS_OWN, schema.qualified(table.name), OWN_COMMENT):
        raise missing_table(table)
    if not staged_table.parts:
        return
    fetched = (_fetched(schema, staging, attempt) for attempt in staged_table.parts)
    _Merge(schema, table).apply_all(fetched)


def _fetched(schema: Schema, staging: str, attempt: str) -> memoryview:
    select = f"SELECT changes FROM {schema.qualified(staging)} WHERE attempt = {int(attempt)}"
    if not (staged := copy.fetch(schema.session, select)):
        raise RunError("Staged changes are gone. Did the server restart? Run again.")
    return staged


class _Merge:
    """A row of the temporary table has values, the key of a row of the target, and flags."""

    def __init__(self, schema: Schema, table: OutputTable) -> None:
        self._session, self._table = schema.session, table
        self._relation = schema.qualified(table.name)
        self._keys = {name: f"{OWN_PREFIX}_key_{n}" for n, name in enumerate(table.keys.primary)}
        self._flags = {name: f"{OWN_PREFIX}_flag_{n}" for n, name in enumerate(table.schema.names)}
        self._joined = " AND ".join(
            f"t.{identifier(name)} = n.{k}" for name, k in self._keys.items()
        )
        self._is_bare = self._session.value(_IS_BARE, self._relation)
        """Whether nothing in the table can tell by which statements its rows come, or in what
        order."""
        self._oids: Mapping[str, int] = {}

    def apply_all(self, chunks: Iterable[memoryview]) -> None:
        session = self._session
        session.rows(self._creation())
        self._oids = copy.type_oids(session, _NET)
        if self._is_bare:
            # The planner would otherwise scan the whole table for each chunk's keys.
            session.rows(_SCANNING_JOINS.format("off"))
        for net, rows in map_ahead(self._prepared, chunks):
            self._apply(net, rows)
        session.rows(f"{_SCANNING_JOINS.format('DEFAULT')}; DROP TABLE {_NET}")

    def _creation(self) -> str:
        members = [
            *map(identifier, self._table.schema.names),
            *(f"{identifier(name)} AS {key}" for name, key in self._keys.items()),
            *(f"false AS {flag}" for flag in [*self._flags.values(), _GONE]),
        ]
        return f"CREATE TABLE {_NET} AS SELECT {', '.join(members)} FROM {self._relation} LIMIT 0"

    def _prepared(self, staged: memoryview) -> tuple[Net, copy.Rows | None]:
        """Runs in another thread, so it must not use the session."""
        net = netted(self._table, unpacked(self._table.name, staged))
        columns = dict(zip(net.rows.schema.names, net.rows.columns, strict=True))
        if net.missing:
            columns |= self._as_keys(net.origins)
            columns |= {self._flags[name]: flags for name, flags in net.missing.items()}
        return net, self._encoded(columns)

    def _apply(self, net: Net, rows: copy.Rows | None) -> None:
        session, relation = self._session, self._relation
        if net.truncates is not None:
            session.rows(f"DELETE FROM {relation}")  # TRUNCATE would lock readers out.
        if net.new_keys.num_rows:
            self._check_new_keys(net)
        if rows and self._may_copy_inserts(net):
            rows.only(net.inserted).send(session, relation)
            rows = rows.only(pc.invert(net.inserted))
        if rows:
            rows.send(session, _NET)
        if net.missing:
            self._complete(net)
        if net.removed.num_rows:
            self._load(self._as_keys(net.removed) | {_GONE: pa.repeat(True, len(net.removed))})
            session.rows(
                f"DELETE FROM {relation} t USING {_NET} n WHERE n.{_GONE} AND {self._joined}"
            )
        every = self._table.schema.names
        session.rows(
            f"INSERT INTO {relation} {column_list(every)} OVERRIDING SYSTEM VALUE"
            f" SELECT {', '.join(map(identifier, every))}"
            f" FROM {_NET} WHERE {_GONE} IS NULL {on_conflict(self._table)};"
            f"TRUNCATE {_NET}"
        )

    def _may_copy_inserts(self, net: Net) -> bool:
        """A COPY into the table itself takes half as long, but refuses a key that is there."""
        if not (self._is_bare and net.inserted.true_count) or net.missing:
            return False
        keys = net.rows.select(self._table.keys.primary).filter(net.inserted)
        return self._are_apart(keys) or not self._count(self._as_keys(keys), "true")

    def _are_apart(self, keys: pa.RecordBatch) -> bool:
        """Whether the table has no key in their range, as when a sequence gives them out."""
        name, values = keys.schema.names[0], copy.storable(keys.column(0))
        # A user may have given the column another type, with another order.
        if not (pa.types.is_integer(values.type) and binary.suits(values, self._oids[name])):
            return False
        column = identifier(name)
        least, most = (end.as_py() for end in (pc.min(values), pc.max(values)))
        # The order makes the server use the index, whatever its statistics say.
        return not self._session.rows(
            f"SELECT 1 FROM {self._relation} WHERE {column} BETWEEN {least} AND {most}"
            f" ORDER BY {column} LIMIT 1"
        )

    def _as_keys(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        return {key: batch[name] for name, key in self._keys.items()}

    def _check_new_keys(self, net: Net) -> None:
        taken = self._count(self._as_keys(net.new_keys), "true")
        if not taken:
            return
        every = self._table.schema.names
        keys = self._as_keys(net.repeats)
        # As text, because some types, such as json, have no equality.
        old, new = (", ".join(f"{row}.{identifier(name)}" for name in every) for row in "tn")
        is_equal = f"ROW({old})::text = ROW({new})::text"
        if taken > self._count({name: net.repeats[name] for name in every} | keys, is_equal):
            raise shared_key(self._table)

    def _count(self, columns: dict[str, pa.Array], condition: str) -> int:
        """How many of those rows have their key in the target, and meet the condition."""
        self._load(columns)
        count = self._session.value(
            f"SELECT count(*) FROM {_NET} n JOIN {self._relation} t ON {self._joined}"
            f" WHERE {condition}"
        )
        self._session.rows(f"TRUNCATE {_NET}")
        return int(count)

    def _load(self, columns: dict[str, pa.Array]) -> None:
        if rows := self._encoded(columns):
            rows.send(self._session, _NET)

    def _encoded(self, columns: dict[str, pa.Array]) -> copy.Rows | None:
        batch = pa.record_batch(list(map(copy.storable, columns.values())), list(columns))
        with refusing_for_good():
            return copy.Rows.of(batch, self._oids) if batch.num_rows else None

    def _complete(self, net: Net) -> None:
        """Takes the missing cells from the target."""
        flags = {identifier(name): self._flags[name] for name in net.missing}
        settings = (f"{c} = CASE WHEN {f} THEN t.{c} ELSE n.{c} END" for c, f in flags.items())
        found = self._session.value(
            f"WITH done AS (UPDATE {_NET} n SET {', '.join(settings)} FROM {self._relation} t"
            f" WHERE ({' OR '.join(flags.values())}) AND {self._joined} RETURNING 1)"
            " SELECT count(*) FROM done"
        )
        if found != reduce(pc.or_, net.missing.values()).true_count:
            raise missing_value(self._table.name)
