"""`validate` of a large schema under the policy that `init` writes, on a throwaway server."""

import os
import subprocess
import sys

from benchmarks.race import Entrant, race
from benchmarks.reference import PRODUCT
from benchmarks.suites import Settings

ROWS_FOR_A_TABLE = 40_000
"""The default of 20 million rows gives 500 tables."""
# Each table has these 20 columns and 100 rows. Half of the names occur in no other table.
COLUMNS = {
    "id bigint PRIMARY KEY": "n",
    "parent_id bigint REFERENCES t{parent}": "n",
    "email varchar(120)": "'user' || n || '.{t}@example.org'",
    "last_name varchar(60)": "'Name' || n || 'of{t}'",
    "phone varchar(30)": "'+49 30 9{t:03}' || 1000 + n",
    "notes text": "'Called back on 2024-01-31 about order ' || n * {t}",
    "status text": "'state' || n % 5",
    "created_at timestamptz": "timestamptz '2024-01-01' + n * interval '61 minutes'",
    "updated_at timestamp": "timestamp '2024-06-01' + n * interval '61 minutes'",
    "is_active boolean": "n % 2 = 0",
    "code_{t} varchar(20)": "'C-' || n * {t}",
    "label_{t} text": "'Item number ' || n",
    "digest_{t} text": "md5(n || '{t}')",
    "count_{t} integer": "n * 7",
    "size_{t} bigint": "n * 100003",
    "price_{t} numeric(12, 2)": "n * 1.25",
    "ratio_{t} double precision": "n / 7.0",
    "due_{t} date": "date '2024-01-01' + n",
    "ref_{t} uuid": "md5('{t}' || n)::uuid",
    "options_{t} jsonb": "jsonb_build_object('theme', 'dark', 'level', n % 9)",
}
TABLE = (
    f"CREATE TABLE t{{t}} ({', '.join(COLUMNS)}); "
    f"INSERT INTO t{{t}} SELECT {', '.join(COLUMNS.values())} FROM generate_series(1, 100) n"
)


def policy(settings: Settings) -> None:
    from tests.servers import PASSWORD, postgres_server

    os.environ["PGPASSWORD"] = PASSWORD
    source, count = postgres_server().another(), max(2, settings.rows // ROWS_FOR_A_TABLE)
    source.execute("; ".join(TABLE.format(t=n, parent=n // 2) for n in range(count)))
    init = [*PRODUCT, "init", source.url, "--target", str(settings.bench.out("policy"))]
    job = settings.bench.folder / "policy.json"
    job.write_bytes(subprocess.run(init, capture_output=True, check=True).stdout)
    entrants = [
        Entrant("`import apache_beam`", [sys.executable, "-c", "import apache_beam"]),
        Entrant("`validate --strict`", [*PRODUCT, "validate", job, "--strict"]),
    ]
    race(f"{count:,} tables, {count * len(COLUMNS):,} columns", entrants, settings.turns)
