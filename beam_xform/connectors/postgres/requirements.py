"""What logical replication needs of the server, the user and each table."""

from collections.abc import Iterator, Sequence

from beam_xform.connectors.base import CapturedTable
from beam_xform.connectors.postgres import publication
from beam_xform.connectors.sql.database import Session
from beam_xform.errors import Finding, error, warning
from beam_xform.model import names

OLDEST_VERSION = 130000

# Managed services grant a role of their own in place of the attribute.
_MAY_REPLICATE = """
SELECT rolsuper OR rolreplication OR EXISTS (
  SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER'))
FROM pg_roles WHERE rolname = current_user
"""
_FREE_SLOTS = """
SELECT current_setting('max_replication_slots')::int - count(*) FROM pg_replication_slots
WHERE slot_name <> %s
"""
_MAY_PUBLISH = """
SELECT has_database_privilege(current_database(), 'CREATE')
  AND (SELECT bool_and(pg_has_role(relowner, 'USAGE')) FROM pg_class
    WHERE oid = ANY (%s::regclass[]))
"""
# The table, and then its partitions, each of which logs by its own settings.
_PARTS = """
SELECT c.oid::regclass::text, c.relkind IN ('r', 'p') AND c.relpersistence = 'p',
  c.relreplident = 'f',
  ARRAY(
    SELECT a.attname::text FROM pg_index i
      JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = ANY (i.indkey[:i.indnkeyatts - 1])
    WHERE i.indrelid = c.oid AND i.indimmediate AND CASE c.relreplident
      WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END),
  EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate)
FROM (SELECT %s::regclass AS root) AS given, pg_class c
WHERE c.oid = ANY (root || ARRAY(SELECT relid FROM pg_partition_tree(root)))
ORDER BY c.oid <> root, 1
"""
_COLUMNS = """
SELECT attname, attgenerated <> '', attlen < 0 FROM pg_attribute
WHERE attrelid = %s::regclass AND attname = ANY (%s) ORDER BY attnum
"""


def of_server(session: Session) -> Iterator[Finding]:
    if session.connection.server_version < OLDEST_VERSION:
        yield error("server-setting", '"mode": "changes" needs PostgreSQL 13 or later.')
    if session.value("SELECT pg_is_in_recovery()"):
        yield error("server-setting", "The source is a standby. Read changes from the primary.")
    if (level := session.value("SHOW wal_level")) != "logical":
        yield error(
            "server-setting",
            f"The source's wal_level is {level}. Run ALTER SYSTEM SET wal_level = logical, and "
            "restart the server.",
        )
    if not session.value(_MAY_REPLICATE):
        user = session.value("SELECT quote_ident(current_user)")
        message = f"This user may not read the log. Run ALTER ROLE {user} REPLICATION."
        yield error("no-permission", message)


def of_start(session: Session, tables: Sequence[CapturedTable], name: str) -> Iterator[Finding]:
    if session.value(_FREE_SLOTS, name) <= 0:
        message = "The source has no free slot. Drop an unused one, or raise max_replication_slots."
        yield error("server-setting", message)
    if session.value("SHOW max_wal_senders") == "0":
        yield error("server-setting", "The source's max_wal_senders is 0. Raise it.")
    may_publish = session.value(_MAY_PUBLISH, list(map(publication.relation, tables)))
    if not (may_publish or publication.is_published(session, tables, name)):
        yield error(
            "no-permission",
            "This user may not publish the tables, which takes owning them and CREATE on the "
            f"database. Have their owner run: {publication.publishing(tables, name)}",
        )


def of_table(session: Session, table: CapturedTable) -> Iterator[Finding]:
    parts = session.rows(_PARTS, publication.relation(table))
    if not all(is_logged for _, is_logged, *_ in parts):
        yield error("not-logged", "Views, and foreign or unlogged tables, have no log of changes.")
        return
    columns = session.rows(_COLUMNS, publication.relation(table), table.columns.names)
    for name in (name for name, is_generated, _ in columns if is_generated):
        message = (
            f'{names.quote(name)} is generated, so the log lacks it. Leave it out of "columns".'
        )
        yield error("not-logged", message, name)
    if table.key and any(is_deferrable for *_, is_deferrable in parts):
        message = "Its primary key is DEFERRABLE, so the log can show two rows with one key."
        yield error("replica-identity", f"{message} Make it NOT DEFERRABLE.")
        return
    yield from table.review_key()
    partial = [(name, identity) for name, _, is_full, identity, _ in parts if not is_full]
    remedy = "; ".join(f"ALTER TABLE {name} REPLICA IDENTITY FULL" for name, _ in partial)
    if not all(table.key and set(table.key) <= set(identity) for _, identity in partial):
        # Once it is published, a table without an identity would refuse updates and deletes.
        message = f"The log would not say which row an update or delete is for. Run: {remedy}"
        yield error("replica-identity", message)
    elif 0 < len(partial) < len(parts):
        yield error("replica-identity", f"Its partitions log rows in two ways. Run: {remedy}")
    elif partial and table.needs_whole_rows and any(can_be_large for *_, can_be_large in columns):
        yield warning(
            "partial-rows",
            "The log of an update lacks the old row, and any large value that did not change. A "
            f"filter, or a target of files, can need both. To have them, run: {remedy}",
        )
