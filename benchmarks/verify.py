"""`verify` against the `run` whose target it checks."""

import shutil
from dataclasses import replace

import duckdb

from benchmarks.race import Entrant, race
from benchmarks.suites import Settings

_TWO_COLUMNS = "select n as id, printf('person%d@example.com', n) as email from range($rows) t(n)"


def verify(settings: Settings) -> None:
    """At two sizes each, to show that memory does not grow and that time is linear."""
    for rows in (settings.rows // 5, settings.rows * 2):
        _race(f"{rows:,} rows of two columns", two_columns(settings, rows))
    source = settings.bench.customers(rows := settings.rows // 5, "parquet")
    _race(f"The reference job, {rows:,} rows", settings.ours("run", source))
    for tables in (500, 2000):
        _race(f"{tables:,} small tables", small_tables(settings, tables))


def two_columns(settings: Settings, rows: int) -> Entrant:
    source = settings.bench.folder / f"two-columns-{rows}.parquet"
    duckdb.execute(f"copy ({_TWO_COLUMNS}) to $path", {"rows": rows, "path": str(source)})
    tables = [{"table": "customers"}]
    return settings.ours("run", source, directives=["anonymize email"], tables=tables)


def small_tables(settings: Settings, count: int) -> Entrant:
    folder, small = settings.bench.folder / f"tables-{count}", settings.bench.customers(100, "csv")
    folder.mkdir(exist_ok=True)
    for n in range(count):
        shutil.copy(small, folder / f"t{n}.csv")
    directives = ["anonymize id", "anonymize name", "anonymize email"]
    blocks = [{"tableName": f"t{n}", "columnTransformations": directives} for n in range(count)]
    return settings.ours("run", folder, tables="*", tableTransformations=blocks)


def _race(title: str, run: Entrant) -> None:
    command = ["verify" if word == "run" else word for word in run.command]
    race(title, [run, replace(run, name="verify", command=command, out=None, turns=[])], turns=1)
