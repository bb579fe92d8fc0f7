"""What is asked of PostgreSQL's catalogue."""

_SETTINGS = {
    # How values are spelt.
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "iso_8601",
    "TimeZone": "UTC",
    "bytea_output": "hex",
    "extra_float_digits": "3",
    # A run takes as long as it takes.
    "idle_in_transaction_session_timeout": "0",
    "statement_timeout": "0",
    "transaction_timeout": "0",
    "jit": "off",
}
_FOR_READERS = {
    # A migration that waits for the launcher's lock would keep a reader waiting for ever.
    "lock_timeout": "60s",
    # A range gives its rows in the same order each time.
    "max_parallel_workers_per_gather": "0",
    "synchronize_seqscans": "off",
}
_FOR_WRITERS = {"lock_timeout": "10min"}


def settings(writes: bool) -> str:
    """For this transaction alone, as a pooler may pass the connection on. Not every version has
    every setting."""
    chosen = _SETTINGS | (_FOR_WRITERS if writes else _FOR_READERS)
    pairs = ", ".join(f"('{name}', '{value}')" for name, value in chosen.items())
    return (
        f"SELECT set_config(name, value, true) FROM (VALUES {pairs}) AS s (name, value)"
        " WHERE current_setting(name, true) IS NOT NULL"
    )


# A SQL_ASCII database holds any bytes. Asked for UTF-8, the server would fail the whole query at
# the first that is not, without saying where. This has it send them as they are.
UNCHECKED_TEXT = """
SELECT set_config('client_encoding', 'SQL_ASCII', true)
WHERE current_setting('server_encoding') = 'SQL_ASCII'
"""

# A partition's rows are read through its parent. An extension brings its own tables along.
TABLES = """
SELECT n.nspname, c.relname, c.relkind NOT IN ('r', 'p')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
  AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
  AND NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
ORDER BY 1, 2
"""

RELATIONS = """
SELECT n.nspname, c.relname, c.oid,
  c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
  row_security_active(c.oid)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE (n.nspname, c.relname) IN (SELECT * FROM unnest(%s::name[], %s::name[]))
"""

# The next five take an array of tables, and each row starts with its table.
# This one follows domains to their base type, and an array to its items.
COLUMNS = """
WITH RECURSIVE walk AS (
  SELECT attrelid, attnum, attname, attnotnull, atttypid AS type, atttypmod AS modifier,
    false AS is_array, 0 AS depth
  FROM pg_attribute WHERE attrelid = ANY (%s::oid[]) AND attnum > 0 AND NOT attisdropped
  UNION ALL
  SELECT attrelid, attnum, attname, attnotnull,
    CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
    greatest(modifier, t.typtypmod), is_array OR t.typtype <> 'd', depth + 1
  FROM walk JOIN pg_type t ON t.oid = walk.type
  WHERE t.typtype = 'd' OR (t.typinput = 'array_in'::regproc AND NOT is_array)
)
SELECT DISTINCT ON (attrelid, attnum) attrelid, attname, NOT attnotnull,
  CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace OR t.typname = 'citext'
    THEN t.typname END, modifier, is_array
FROM walk JOIN pg_type t ON t.oid = walk.type
ORDER BY attrelid, attnum, depth DESC
"""

FORMULAS = """
SELECT attrelid, attname, pg_get_expr(adbin, adrelid)
FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
WHERE attrelid = ANY (%s::oid[]) AND attgenerated <> ''
"""

ANCESTORS = """
WITH RECURSIVE lineage (child, ancestor) AS (
  SELECT inhrelid, inhparent FROM pg_inherits WHERE inhrelid = ANY (%s::oid[])
  UNION
  SELECT child, inhparent FROM lineage JOIN pg_inherits ON inhrelid = ancestor
)
SELECT child, n.nspname || '.' || c.relname
FROM lineage JOIN pg_class c ON c.oid = ancestor JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY 2
"""

UNIQUE = """
SELECT i.indrelid, i.indexrelid, i.indisprimary, a.attname
FROM pg_index i CROSS JOIN unnest(i.indkey) WITH ORDINALITY AS k (number, place)
  LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.number
WHERE i.indrelid = ANY (%s::oid[]) AND i.indisunique AND i.indisvalid AND i.indpred IS NULL
  AND k.place <= i.indnkeyatts
ORDER BY i.indexrelid, k.place
"""

FOREIGN = """
SELECT f.conrelid, f.oid, n.nspname || '.' || c.relname, a.attname, b.attname
FROM pg_constraint f
  CROSS JOIN unnest(f.conkey, f.confkey) WITH ORDINALITY AS k (own, other, place)
  JOIN pg_class c ON c.oid = f.confrelid JOIN pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_attribute a ON a.attrelid = f.conrelid AND a.attnum = k.own
  JOIN pg_attribute b ON b.attrelid = f.confrelid AND b.attnum = k.other
WHERE f.conrelid = ANY (%s::oid[]) AND f.contype = 'f'
ORDER BY f.oid, k.place
"""

# The pages and the rows of a table, or of each of its partitions. Until it has been analysed, a
# page is taken to hold 50 rows.
STORAGE = """
SELECT pages, CASE WHEN c.reltuples > 0 THEN c.reltuples ELSE pages * 50 END
FROM (SELECT %s::regclass AS root) AS given, pg_class c,
  LATERAL (SELECT pg_relation_size(c.oid) / current_setting('block_size')::int AS pages) AS size
WHERE c.oid = ANY (root || ARRAY(SELECT relid FROM pg_partition_tree(root)))
"""

# Whether a view draws, however indirectly, on any of those tables.
DRAWS_ON = """
WITH RECURSIVE under (oid) AS (
  SELECT to_regclass(%s)::oid
  UNION
  SELECT d.refobjid FROM under JOIN pg_rewrite r ON r.ev_class = under.oid AND r.ev_type = '1'
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
  WHERE d.refclassid = 'pg_class'::regclass
)
SELECT EXISTS (
  SELECT FROM under JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE n.nspname = %s AND c.relname = ANY (%s))
"""
