"""A full copy of a PostgreSQL database with three columns protected, beside pg_dump | psql."""

import json
import os
import shlex

from benchmarks.race import Entrant, race
from benchmarks.reference import PRODUCT
from benchmarks.suites import Settings

TABLES = 20
_PEOPLE = """
CREATE TABLE people (id bigserial PRIMARY KEY, name text, email text UNIQUE, phone text);
INSERT INTO people (name, email, phone)
SELECT 'Person ' || n, 'person' || n || '@example.com', '+1 202 555 ' || lpad(n::text, 7, '0')
FROM generate_series(1, {rows}) AS n
"""
_EVENTS = """
CREATE TABLE {name} (
    id bigserial PRIMARY KEY, person bigint NOT NULL, happened timestamptz NOT NULL,
    amount numeric(10, 2), kind text);
INSERT INTO {name} (person, happened, amount, kind)
SELECT 1 + n * 7919::bigint % {rows}, '2026-01-01'::timestamptz + n * interval '1 min', n / 100.0,
    left(md5(n::text), 12)
FROM generate_series(1, {rows}) AS n;
ALTER TABLE {name} ADD FOREIGN KEY (person) REFERENCES people; CREATE INDEX ON {name} (person)
"""
_RULES = {"name": "fake name", "email": "fake email", "phone": "mask right * 2"}


def staging(settings: Settings) -> None:
    from tests.servers import PASSWORD, postgres_server

    os.environ["PGPASSWORD"] = PASSWORD
    source, target, piped = (postgres_server().another() for _ in range(3))
    rows, events = settings.rows // 4 // TABLES, [f"events_{n}" for n in range(1, TABLES)]
    source.execute(_PEOPLE.format(rows=rows))
    for name in events:
        source.execute(_EVENTS.format(name=name, rows=rows))
    source.execute("VACUUM ANALYZE")

    job = settings.bench.folder / "staging.json"
    rules = [{"columns": column, "apply": apply} for column, apply in _RULES.items()]
    ends = {"source": source.settings, "target": target.settings | {"structure": "full"}}
    job.write_text(json.dumps(ends | {"rules": rules}))
    dump = shlex.join(["pg_dump", "--clean", "--if-exists", source.url])
    load = shlex.join(["psql", "--quiet", "--set=ON_ERROR_STOP=1", piped.url])
    entrants = [
        Entrant("`pg_dump` into `psql`", ["bash", "-eo", "pipefail", "-c", f"{dump} | {load}"]),
        Entrant("beam-xform", [*PRODUCT, "run", job]),
    ]
    race(f"A full copy of {TABLES} tables and {rows * TABLES:,} rows", entrants, settings.turns)
    checksum = "SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {} t"
    if any(target.rows(checksum.format(t)) != piped.rows(checksum.format(t)) for t in events):
        raise SystemExit("The rows differ.")
