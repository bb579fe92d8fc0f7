"""Checks a finished copy: the right rows, and no protected value in clear."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from beam_xform import storage
from beam_xform.engine.reading import TableReader
from beam_xform.engine.replication import new_run_id
from beam_xform.engine.verify.checks import Checker
from beam_xform.errors import Finding, RunError, guard, invalid
from beam_xform.plan import Plan

_ROWS_PER_BUCKET = 250_000
_PRESUMED_ROWS = 50_000_000
SHARE_A_FOLDER = "Pass a --temp_location that both they and this machine reach."


@dataclass(frozen=True)
class Verification:
    """The work of verifying: read both ends, compare sums and digests, and write the verdict."""

    plan: Plan
    source: TableReader
    target: TableReader
    checker: Checker
    verdict_path: str


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]
    tables: list[dict[str, Any]]


def verify(plan: Plan, execute: Callable[[Verification], None], folder: str | None) -> Verdict:
    """A pipeline hands nothing back to its launcher, so the verdict goes through a file in
    `folder`, or else in a temporary one."""
    with guard("verify the target"), tempfile.TemporaryDirectory() as scratch:
        path = storage.join(folder or scratch, f"beam-xform-verdict-{new_run_id()}.json")
        execute(_verification(plan, path))
        if not storage.is_file(path):
            raise RunError(f"The workers' verdict is out of reach. {SHARE_A_FOLDER}")
        with storage.open_file(path) as file:
            verdict = json.load(file)
        storage.delete([path])
        return Verdict([Finding(**finding) for finding in verdict["findings"]], verdict["tables"])


def _verification(plan: Plan, verdict_path: str) -> Verification:
    _check_is_comparable(plan)
    target = plan.checked_target()
    if (report := target.report()) is None:
        raise RunError("The target holds no finished run. Run the job first.")
    if report["keyFingerprint"] != plan.key_fingerprint:
        raise RunError("The target was written with another key. Verify it with that key.")
    rows = sum(table["read"] for table in report["tables"].values())
    if plan.job.mode == "changes":  # Its report counts only the last pass.
        rows = max(rows, _PRESUMED_ROWS)
    tables = {table.name: table for table in plan.tables}
    checker = Checker(tables, target, plan.pseudonymiser, 1 + rows // _ROWS_PER_BUCKET)
    written = {name: target.written(table.output) for name, table in tables.items()}
    found = TableReader(written, {name: table.schema for name, table in written.items()})
    return Verification(plan, TableReader.of(plan), found, checker, verdict_path)


def _check_is_comparable(plan: Plan) -> None:
    job = plan.job
    if plan.source and not plan.source.has_rows:
        message = "Files of change events hold no table to compare a target with."
        raise invalid("wrong-mode", message)
    lists = [job.dml_blacklist, *(table.dml_blacklist for table in job.tables or ())]
    if job.mode == "changes" and any(lists):
        message = 'With a "dmlBlacklist", the target is not meant to equal the source.'
        raise invalid("wrong-mode", message)
