"""What is raced against what."""

import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.directives import time_directives
from benchmarks.race import Entrant, race
from benchmarks.reference import KEY, PRODUCT, STATES, Bench, fingerprint


@dataclass(frozen=True)
class Settings:
    bench: Bench
    rows: int
    turns: int

    def ours(self, name: str, source: Path, *flags: str, **keys) -> Entrant:
        slug = "".join(filter(str.isalnum, name))
        command = [*PRODUCT, "run", self.bench.job(slug, source, **keys), *flags]
        return Entrant(name, command, self.bench.out(slug))

    def peer(self, name: str, script: str, source: Path) -> Entrant:
        out = self.bench.out(script)
        command = [sys.executable, "-m", f"benchmarks.peers.{script}", source, out, STATES, KEY]
        return Entrant(name, command, out)


def check_same_rows(*entrants: Entrant) -> None:
    if len({fingerprint(entrant.out) for entrant in entrants}) > 1:
        raise SystemExit(f"The rows of {[entrant.name for entrant in entrants]} differ.")


def peers(settings: Settings) -> None:
    for file_format in ("parquet", "csv"):
        source = settings.bench.customers(settings.rows, file_format)
        entrants = [
            settings.ours("beam-xform", source),
            settings.peer("DuckDB", "with_duckdb", source),
            settings.peer("Polars", "with_polars", source),
        ]
        floor = settings.peer("A copy with no transforms", "plain_copy", source)
        race(f"{settings.rows:,} rows from {file_format}", [*entrants, floor], settings.turns)
        check_same_rows(*entrants)


def row_at_a_time(settings: Settings) -> None:
    source = settings.bench.customers(rows := settings.rows // 5, "parquet")
    entrants = [
        settings.ours("beam-xform", source),
        settings.peer("Beam, a row at a time", "with_beam_rows", source),
    ]
    race(f"{rows:,} rows from parquet", entrants, turns=1)
    check_same_rows(*entrants)


def options(settings: Settings) -> None:
    source = settings.bench.customers(settings.rows, "parquet")
    lookup = {"states": str(settings.bench.large_lookup(1_000_000))}
    same_rows = [
        settings.ours("The reference job", source),
        settings.ours("One worker", source, "--direct_num_workers=1"),
        settings.ours("A lookup of a million rows", source, lookups=lookup),
    ]
    hmac = settings.ours("hmac-sha256", source, anonymization={"algorithm": "hmac-sha256"})
    race(f"{settings.rows:,} rows from parquet", [*same_rows, hmac], settings.turns)
    check_same_rows(*same_rows)


def directives(settings: Settings) -> None:
    time_directives(settings.rows // 20, settings.turns)


def formats(settings: Settings) -> None:
    """Each format to itself, at two sizes, to show that memory does not grow."""
    for name in ("parquet", "csv", "jsonl", "avro"):
        # The four together would fill some 60 GB of disk.
        with TemporaryDirectory(dir=settings.bench.folder) as folder:
            scratch = replace(settings, bench=Bench(Path(folder)))
            entrants = []
            for rows in (settings.rows // 5, settings.rows * 2):
                source = scratch.bench.customers(rows, name)
                target = {"url": str(scratch.bench.out(f"{rows}rows"))}
                entrants.append(scratch.ours(f"{rows:,} rows", source, target=target))
            race(f"From {name} to {name}", entrants, turns=1)


def small_jobs(settings: Settings) -> None:
    bench, example = settings.bench, STATES.parent.parent / "customers/job.json"
    small = bench.customers(100, "csv")
    for name in (f"{folder}/t{n}" for folder in ("tables", "files") for n in range(2000)):
        (bench.folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(small, bench.folder / f"{name}.csv")
    two = ["mask ssn right * 4", "anonymize email"]
    blocks = [{"tableName": f"t{n}", "columnTransformations": two} for n in range(2000)]
    many = {"tables": "*", "tableTransformations": blocks}
    out = bench.out("example")
    entrants = [
        Entrant("`import apache_beam`", [sys.executable, "-c", "import apache_beam"]),
        Entrant("`--help`", [*PRODUCT, "--help"]),
        Entrant("`validate`", [*PRODUCT, "validate", example]),
        Entrant("The README's example", [*PRODUCT, "run", example, "--target", out], out),
        settings.ours("2,000 tables, two directives each", bench.folder / "tables", **many),
        settings.ours("2,000 files", bench.folder / "files/*.csv"),
    ]
    race("Small jobs", entrants, settings.turns)
