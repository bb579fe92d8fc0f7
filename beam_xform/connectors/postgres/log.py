"""Reads changes from a logical replication slot.

Changes are peeked at through SQL, which leaves the slot where it is. A replication client would
not do: psycopg2 confirms positions of its own accord, when the server sends a keepalive.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace

from beam_xform.connectors.base import CapturedTable, ChangeLog, Start
from beam_xform.connectors.changes.stops import START_AFRESH
from beam_xform.connectors.postgres import publication, requirements
from beam_xform.connectors.postgres.database import Postgres
from beam_xform.connectors.postgres.pgoutput import PgOutput
from beam_xform.connectors.postgres.publication import Slot, lsn
from beam_xform.connectors.sql.database import Session
from beam_xform.connectors.sql.table import database_table
from beam_xform.errors import UNREADABLE, Finding, RunError, error
from beam_xform.model.change import Changes, Position

_SMALLEST_PAGE = 1024
_RELEASE_SECONDS = 60
"""The server may still be decoding for a run that was killed."""


@dataclass(frozen=True)
class PostgresLog(ChangeLog):
    """A position has the name of the slot and publication, an LSN, and the tables' versions."""

    database: Postgres
    tables: Sequence[CapturedTable]
    name: str

    def assess(self, position: Position | None) -> Iterator[Finding]:
        with self.database.session("inspect its replication settings") as session:
            yield from requirements.of_server(session)
            if session.connection.server_version < requirements.OLDEST_VERSION:
                return
            name = position["slot"] if position else self.name
            for table in self.tables:
                for finding in requirements.of_table(session, table, name):
                    yield finding.at(table.name)
            if not position:
                yield from requirements.of_start(session, self.tables, self.name)
                return
            try:
                self._check(session, position)
            except RunError as failure:
                yield error(UNREADABLE, str(failure))

    @contextmanager
    def start(self, abandoned: Position | None) -> Iterator[Start]:
        if abandoned and abandoned["slot"] != self.name:
            self._remove(abandoned["slot"])
        self._drop_slot(self.name)
        with self.database.session("publish the tables", writes=True) as session:
            if was_published := publication.is_published(session, self.tables, self.name):
                publication.upgrade(session, self.name)
            else:
                session.rows(f"DROP PUBLICATION IF EXISTS {self.name}")
                session.rows(publication.create_statement(session, self.tables, self.name))
            publication.check_writable(session, self.tables)
            versions = publication.versions(session, self.tables, self.name)
            file_nodes = publication.file_nodes(session, self.tables)
            session.commit()
        try:
            with ExitStack() as stack:
                start, snapshot = stack.enter_context(self._new_slot())
                # The tables are locked after the slot is made, which would otherwise wait for any
                # migration that is queued behind these locks.
                relations = [database_table(table).definition.relation for table in self.tables]
                stack.enter_context(self.database.snapshot(relations))
                with self.database.session("inspect its tables") as session:
                    if file_nodes != publication.file_nodes(session, self.tables):
                        raise RunError("A table was rewritten as the snapshot began. Run again.")
                tables = [
                    replace(database_table(table), snapshot=snapshot) for table in self.tables
                ]
                yield Start({"slot": self.name, "lsn": start, "tables": versions}, tables)
        except BaseException:
            # No stored position names this slot, so it would retain WAL for ever.
            with suppress(Exception):
                (self._drop_slot if was_published else self._remove)(self.name)
            raise

    def end(self, after: Position) -> Position | None:
        with self.database.session("find the end of its log", writes=True) as session:
            self._check(session, after)
            _await_release(session, after["slot"])
            end = session.value("SELECT pg_current_wal_flush_lsn()::text")
            if lsn(end) % _SMALLEST_PAGE == 0:
                # A page boundary may be in the middle of a record, and an idle server takes many
                # seconds to flush the rest. Committing a transaction flushes it now.
                session.rows("SELECT txid_current()")
            publication.upgrade(session, after["slot"])
            session.commit()
        return {**after, "lsn": end} if lsn(end) > lsn(after["lsn"]) else None

    def read(self, after: Position, until: Position) -> Iterator[Changes | Position]:
        with self.database.session("read its log") as session:
            _await_release(session, after["slot"])
            now = publication.versions(session, self.tables, after["slot"])
            cursor = session.connection.cursor()
            peek = cursor.mogrify(
                "SELECT data FROM pg_logical_slot_peek_binary_changes("
                "%s, %s, NULL, 'proto_version', '1', 'publication_names', %s)",
                (after["slot"], until["lsn"], after["slot"]),
            )
        wanted = range(lsn(after["lsn"]), lsn(until["lsn"]))
        decoder = PgOutput(self.tables, after["tables"], now, wanted)
        for (messages,) in self.database.stream(peek.decode(), None, "read its log"):
            yield from decoder.chunks(messages)
        with self.database.session("read its log") as session:
            self._check(session, after)
        versions = {name: publication.updated(after["tables"][name], now[name]) for name in now}
        yield until | {"tables": versions}

    def confirm(self, position: Position) -> None:
        with self.database.session("advance the slot", writes=True) as session:
            slot = _await_release(session, position["slot"])
            if slot and not slot.is_lost and lsn(slot.confirmed or "0/0") < lsn(position["lsn"]):
                advance = "SELECT pg_replication_slot_advance(%s, %s)"
                session.rows(advance, position["slot"], position["lsn"])

    def _check(self, session: Session, position: Position) -> None:
        """Raises unless the slot has every change since the position."""
        name, slot = position["slot"], Slot.named(session, position["slot"])
        if not slot:
            fate = "is gone"
        elif slot.is_lost:
            fate = "fell behind by more than max_slot_wal_keep_size"
        elif not slot.confirmed or lsn(slot.confirmed) > lsn(position["lsn"]):
            fate = "has moved past the target's position, as when a target is restored from a copy"
        else:
            return self._check_tables(session, position)
        raise RunError(
            f"The source no longer has the changes since the last run: its slot {name} {fate}. "
            f"{START_AFRESH}"
        )

    def _check_tables(self, session: Session, position: Position) -> None:
        for table, now in publication.versions(session, self.tables, position["slot"]).items():
            then = position["tables"][table]
            if (now["oid"], now["published"]) != (then["oid"], then["published"]):
                raise RunError(
                    f"{table} was dropped or renamed, or the publication {position['slot']} was "
                    f"changed, so the log lacks changes to it. {START_AFRESH}"
                )
            for column, version in then["columns"].items():
                if now["columns"].get(column) != version:
                    raise publication.altered(table, column)

    @contextmanager
    def _new_slot(self) -> Iterator[tuple[str, str]]:
        """Creates the slot, and gives its first LSN and a snapshot that lasts until the exit."""
        import psycopg2.extras

        doing, kind = "create a replication slot", psycopg2.extras.LogicalReplicationConnection
        with self.database.explaining(doing):
            connection = psycopg2.connect(self.database.dsn(), connection_factory=kind)
        with closing(connection):
            with self.database.explaining(doing):
                session = Session(connection)
                session.rows(
                    "SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN"
                    " ('idle_in_transaction_session_timeout', 'transaction_timeout')"
                )
                create = f"CREATE_REPLICATION_SLOT {self.name} LOGICAL pgoutput EXPORT_SNAPSHOT"
                ((_, start, snapshot, _),) = session.rows(create)
            yield start, snapshot

    def _drop_slot(self, name: str) -> None:
        with self.database.session("drop a replication slot", writes=True) as session:
            if _await_release(session, name):
                session.rows("SELECT pg_drop_replication_slot(%s)", name)

    def _remove(self, name: str) -> None:
        self._drop_slot(name)
        with self.database.session("drop a publication", writes=True) as session:
            if publication.is_owned(session, name):
                session.rows(f"DROP PUBLICATION {self.database.identifier(name)}")
                session.commit()


def _await_release(session: Session, name: str) -> Slot | None:
    deadline = time.monotonic() + _RELEASE_SECONDS
    while (slot := Slot.named(session, name)) and slot.is_in_use:
        if time.monotonic() > deadline:
            raise RunError(f"Another process keeps the slot {name} in use. Is it another run?")
        time.sleep(0.1)
    return slot
