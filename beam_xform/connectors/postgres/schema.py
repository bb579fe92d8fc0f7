"""The schema that a run writes to: what it holds, and the statements that change it."""

import hashlib
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property

from beam_xform.connectors.sql.database import Row, Session
from beam_xform.connectors.sql.definition import OWN_PREFIX
from beam_xform.connectors.sql.taken import TAKEN, Keeper, Taken
from beam_xform.connectors.sql.target import OWN_COMMENT, identifier
from beam_xform.errors import invalid
from beam_xform.model import names

LONGEST_NAME = 63
NO_VACUUM = "WITH (autovacuum_enabled = off)"
"""For staging tables. A vacuum would slow their loading, and the commit has to wait it out."""

_PRESENT = """
SELECT c.relkind = 'r' AND NOT c.relispartition, pg_has_role(c.relowner, 'USAGE'),
  strpos(coalesce(obj_description(c.oid, 'pg_class'), ''), %s) > 0,
  pg_get_userbyid(c.relowner), c.relacl::text[]
    || ARRAY(SELECT attacl::text FROM pg_attribute WHERE attrelid = c.oid AND attacl <> '{}'),
  ARRAY(
    SELECT DISTINCT pg_describe_object(d.classid, d.objid, 0) FROM pg_depend d
      LEFT JOIN pg_constraint k ON d.classid = 'pg_constraint'::regclass AND k.oid = d.objid
    WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = c.oid AND d.deptype <> 'i'
      AND (k.oid IS NULL OR k.contype NOT IN ('p', 'n'))
      AND obj_description(k.oid, 'pg_constraint') IS DISTINCT FROM %s)
    || CASE WHEN c.relrowsecurity THEN ARRAY['row-level security'] END
    || ARRAY(
      SELECT 'the identity of column ' || attname FROM pg_attribute
      WHERE attrelid = c.oid AND attidentity <> '' AND NOT attisdropped),
  ARRAY(
    SELECT DISTINCT r.ev_class::regclass::text FROM pg_depend d
      JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
    WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = c.oid AND r.ev_type = '1'),
  EXISTS (SELECT FROM pg_description WHERE objoid = c.oid AND description <> %s)
    OR c.reloptions IS NOT NULL OR c.relreplident <> 'd',
  ARRAY(
    SELECT ARRAY[attname::text, format_type(atttypid, atttypmod), attnotnull::text,
      (attidentity <> '')::text]
    FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)
FROM pg_class c WHERE c.oid = to_regclass(%s)
"""
_REFERRING = """
SELECT k.conname, c.relname, n.nspname FROM pg_constraint k
  JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE k.contype = 'f' AND k.confrelid = to_regclass(%s) AND k.conparentid = 0 ORDER BY 3, 2, 1
"""
_UNIQUE = """
SELECT pg_get_constraintdef(oid), conname, obj_description(oid, 'pg_constraint') = %s
FROM pg_constraint WHERE conrelid = %s::regclass AND contype = 'u'
"""


@dataclass(frozen=True)
class ExistingTable:
    """A table, view or other relation that already has the name of an output table."""

    is_table: bool
    may_replace: bool
    is_own: bool
    owner: str
    grants: list[str]
    attached: list[str]
    """What others have built on it, such as views, indexes and policies."""
    views: list[str]
    is_customised: bool
    """Whether it has comments, storage parameters or a replica identity of its own."""
    columns: list[list[str]]
    """The name and type of each, and whether it is NOT NULL and an identity, as true or false."""


@dataclass(frozen=True)
class Schema(Keeper):
    """The first schema on the search path."""

    session: Session

    @cached_property
    def name(self) -> str:
        if not (name := self.session.value("SELECT current_schema()")):
            message = "No schema on the target's search path exists for this user. Create one."
            raise invalid("no-permission", message)
        return str(name)

    def qualified(self, table: str) -> str:
        return f"{identifier(self.name)}.{identifier(table)}"

    def has(self, table: str) -> bool:
        return self.session.value("SELECT to_regclass(%s)", self.qualified(table)) is not None

    @property
    def taken(self) -> Taken:
        return Taken(self.session, self.qualified(TAKEN).replace("%", "%%"))

    def is_own(self, name: str) -> bool:
        return bool((present := self.present(name)) and present.is_own)

    def present(self, table: str) -> ExistingTable | None:
        rows = self.session.rows(
            _PRESENT, OWN_COMMENT, OWN_COMMENT, OWN_COMMENT, self.qualified(table)
        )
        return ExistingTable(*rows[0]) if rows else None

    def referring_keys(self, table: str) -> list[Row]:
        """The name, table and schema of each foreign key that refers to the table."""
        return self.session.rows(_REFERRING, self.qualified(table))

    def unique_constraints(self, table: str) -> list[Row]:
        """The SQL and the name of each, and whether it is this tool's."""
        return self.session.rows(_UNIQUE, OWN_COMMENT, self.qualified(table))

    def claim_unique(self, table: str, definitions: Container[str]) -> None:
        for sql, name, _ in self.unique_constraints(table):
            if sql in definitions:
                constraint = f"{identifier(name)} ON {self.qualified(table)}"
                self.session.rows(f"COMMENT ON CONSTRAINT {constraint} IS '{OWN_COMMENT}'")

    def drop_abandoned(self, tables: Sequence[str], run: str) -> None:
        """Drops the staging tables that other runs left for those tables."""
        prefixes, own = tuple(map(staging_name, tables)), {staging_name(t, run) for t in tables}
        rows = self.session.rows(
            "SELECT tablename FROM pg_tables WHERE schemaname = %s AND starts_with(tablename, %s)",
            self.name,
            OWN_PREFIX,
        )
        self.drop([name for (name,) in rows if name.startswith(prefixes) and name not in own])

    def drop(self, tables: Sequence[str]) -> None:
        """Drops them in one statement, so that foreign keys between them are no obstacle."""
        if tables:
            self.session.rows(f"DROP TABLE IF EXISTS {', '.join(map(self.qualified, tables))}")

    def lock(self, purpose: str, waits: bool = True) -> bool:
        """Takes an advisory lock, which lasts until the transaction or its connection ends."""
        key = hashlib.sha256(names.listing([self.name, purpose]).encode()).digest()[:8]
        function = "pg_advisory_xact_lock" if waits else "pg_try_advisory_xact_lock"
        taken = self.session.value(f"SELECT {function}(%s)", int.from_bytes(key, signed=True))
        return taken is not False

    def rename(self, staged: str, table: str) -> None:
        """Renames the table, and the indexes that are named after it."""
        indexes = self.session.rows(
            "SELECT indexname FROM pg_indexes WHERE schemaname = %s AND tablename = %s",
            self.name,
            staged,
        )
        self.session.rows(f"ALTER TABLE {self.qualified(staged)} RENAME TO {identifier(table)}")
        self.session.rows(f"COMMENT ON TABLE {self.qualified(table)} IS '{OWN_COMMENT}'")
        for (index,) in indexes:
            name = index.replace(staged, table)
            if len(name.encode()) <= LONGEST_NAME and not self.has(name):
                self.session.rows(
                    f"ALTER INDEX {self.qualified(index)} RENAME TO {identifier(name)}"
                )


def staging_name(table: str, run: str = "") -> str:
    """The name of a run's staging table. Without a run, the prefix that all such names share."""
    return f"{OWN_PREFIX}_{hashlib.sha256(table.encode()).hexdigest()[:12]}_{run[:12]}"
