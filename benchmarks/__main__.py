import argparse
import tempfile
from pathlib import Path

from benchmarks.changes import changes
from benchmarks.policy import policy
from benchmarks.postgres import postgres
from benchmarks.redact import redact
from benchmarks.reference import Bench
from benchmarks.staging import staging
from benchmarks.suites import (
    Settings,
    directives,
    formats,
    options,
    peers,
    row_at_a_time,
    small_jobs,
)
from benchmarks.verify import verify

SUITES = {
    suite.__name__.replace("_", "-"): suite
    for suite in (
        peers,
        row_at_a_time,
        options,
        formats,
        small_jobs,
        postgres,
        staging,
        changes,
        verify,
        directives,
        redact,
        policy,
    )
}
parser = argparse.ArgumentParser("python -m benchmarks")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
parser.add_argument("--rows", type=int, default=20_000_000)
parser.add_argument("--turns", type=int, default=3)
parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "beam-xform-bench"))
arguments = parser.parse_args()
if unknown := set(arguments.suites) - SUITES.keys():
    parser.error(f"no such suite: {', '.join(unknown)}")
arguments.folder.mkdir(parents=True, exist_ok=True)
for name in arguments.suites or SUITES:
    SUITES[name](Settings(Bench(arguments.folder.resolve()), arguments.rows, arguments.turns))
