"""PostgreSQL tables that the user's own migrations made, whose rows one transaction replaces."""

from collections.abc import Iterator, Sequence

from beam_xform.connectors.base import OutputTable
from beam_xform.connectors.postgres import catalogue
from beam_xform.connectors.postgres.database import Postgres
from beam_xform.connectors.postgres.loading import (
    SEQUENCES,
    Inserts,
    PostgresLoader,
    naming_constraints,
)
from beam_xform.connectors.postgres.schema import Schema
from beam_xform.connectors.sql.database import Session
from beam_xform.connectors.sql.structure import ExistingTarget, foreign_rows, stop_at, stranded
from beam_xform.errors import Finding, error

_WITH_PARTITIONS = """
SELECT given::oid FROM unnest(%s::regclass[]) AS given
UNION SELECT relid FROM unnest(%s::regclass[]) AS given, pg_partition_tree(given)
"""
# The other tables that refer to those, however indirectly, each with the one of those it leads to.
_REFERRING = f"""
WITH RECURSIVE own (oid) AS ({_WITH_PARTITIONS}), referring (oid, root) AS (
  SELECT oid, oid FROM own
  UNION
  SELECT k.conrelid, root FROM referring JOIN pg_constraint k ON k.confrelid = referring.oid
  WHERE k.conrelid NOT IN (TABLE own)
)
SELECT DISTINCT ON (1) oid::regclass::text, root::regclass::text FROM referring
WHERE oid NOT IN (TABLE own)
"""
# What would act on an INSERT: triggers other than those of keys, and rewrite rules.
_TRIGGERS = f"""
SELECT relation::regclass::text, format('%%s %%I', kind, name),
  CASE mode WHEN 'A' THEN 'ALWAYS' ELSE '' END, pg_has_role(relowner, 'USAGE')
FROM (
  SELECT tgrelid, 'TRIGGER', tgname, tgenabled FROM pg_trigger
  WHERE NOT EXISTS (SELECT FROM pg_constraint k WHERE k.oid = tgconstraint AND k.contype <> 't')
  UNION ALL
  SELECT ev_class, 'RULE', rulename, ev_enabled FROM pg_rewrite WHERE ev_type = '3'
) AS acting (relation, kind, name, mode) JOIN pg_class c ON c.oid = relation
WHERE relation IN ({_WITH_PARTITIONS}) AND mode IN ('O', 'A')
"""
_MAY = "SELECT bool_and(has_table_privilege(%s, each)) FROM unnest(%s::text[]) AS each"


class ExistingPostgres(ExistingTarget[Postgres], PostgresLoader):
    def obstacles(
        self, session: Session, tables: Sequence[OutputTable], replace: bool
    ) -> Iterator[Finding]:
        relations = {name: catalogue.qualified(place) for name, place in self.places.items()}
        loaded = (self._last(Schema(session)) or {}).get("tables", {})
        for name, relation in relations.items():
            if problem := _barred(session, relation, "SELECT", "INSERT", "TRUNCATE"):
                yield error("no-permission", problem).at(name)
            elif not (replace or name in loaded) and _has_rows(session, relation):
                yield foreign_rows(name)
        own = [list(relations.values())] * 2
        for other, table in session.rows(_REFERRING, *own):
            if problem := _barred(session, other, "SELECT", "TRUNCATE"):
                yield error("no-permission", f"Another table refers to it. {problem}").at(table)
            elif _has_rows(session, other):
                yield stranded(other, table)
        for sequence in {row[0] for row in session.rows(SEQUENCES, own[0])}:
            if problem := _barred(session, sequence, "SELECT", "UPDATE"):
                yield error("no-permission", problem)
        for table, *_, may_disable in session.rows(_TRIGGERS, *own):
            if not may_disable:
                message = "Only its owner can keep its triggers from firing. Run as that user."
                yield error("no-permission", message).at(table)

    def load(self, schema: Schema, inserts: Inserts) -> None:
        session, own = schema.session, [inserts.relations] * 2
        triggers = session.rows(_TRIGGERS, *own)
        for table, trigger, *_ in triggers:
            session.rows(f"ALTER TABLE ONLY {table} DISABLE {trigger}")
        # TRUNCATE insists on the tables that refer to these too. They must be empty, under lock.
        others = [other for other, _ in session.rows(_REFERRING, *own)]
        emptied = ", ".join(_own_rows(session, each) for each in (*inserts.relations, *others))
        session.rows(f"LOCK TABLE {emptied}")
        stop_at(self.obstacles(session, [], replace=True))
        session.rows(f"TRUNCATE {emptied}")
        # Foreign keys are checked at the end of a statement, so one statement suits even a cycle.
        parts = (f"t{n} AS ({inserts.statement(r)})" for n, r in enumerate(inserts.relations))
        with naming_constraints():
            session.rows(f"WITH {', '.join(parts)} SELECT; SET CONSTRAINTS ALL IMMEDIATE")
        for table, trigger, mode, _ in triggers:
            session.rows(f"ALTER TABLE ONLY {table} ENABLE {mode} {trigger}")
        inserts.advance_sequences()


def _barred(session: Session, relation: str, *privileges: str) -> str | None:
    """Why this user cannot do that to all of it. TRUNCATE removes even rows that it cannot see."""
    if not session.value(_MAY, relation, list(privileges)):
        return f"This user needs {', '.join(privileges)} on the target's {relation}."
    if session.value("SELECT row_security_active(%s)", relation):
        return f"Row-level security applies to the target's {relation}. Give this user BYPASSRLS."
    return None


def _own_rows(session: Session, relation: str) -> str:
    """How to name a table without those that inherit from it, but with its partitions."""
    kind = session.value("SELECT relkind FROM pg_class WHERE oid = %s::regclass", relation)
    return relation if kind == "p" else f"ONLY {relation}"


def _has_rows(session: Session, relation: str) -> bool:
    return bool(session.value(f"SELECT true FROM {_own_rows(session, relation)} LIMIT 1"))
