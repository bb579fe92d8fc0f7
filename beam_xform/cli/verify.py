from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import click

from beam_xform.cli import common, progress
from beam_xform.engine.verify import verify
from beam_xform.job import Job
from beam_xform.pipeline import runner, workers
from beam_xform.pipeline.options import parse_options
from beam_xform.plan import Plan


def command(job: Mapping[str, Any], as_json: bool, flags: Sequence[str]) -> int:
    options = parse_options(flags)
    loaded = Job.load(**job)
    # For a job in changes mode, to replace would be to forget which columns it has.
    plan = Plan.of(loaded, replace=loaded.mode == "snapshot")
    common.say_findings(workers.checked(plan, options))
    with progress.watching("Verifying", runner.is_local(options)) as monitor:
        verdict = verify(
            plan, runner.Runner(options, monitor).verify, workers.shared_folder(options)
        )
    errors = sum(finding.severity == "error" for finding in verdict.findings)
    if as_json:
        common.print_json({"valid": not errors, **asdict(verdict)})
    else:
        common.say_findings(verdict.findings, err=False)
        rows = common.count(sum(table["rows"] for table in verdict.tables), "row")
        passed = f"Verified: {rows} as the job makes them, and no leak beyond what directives show."
        click.echo(f"Not verified: {common.count(errors, 'error')}." if errors else passed)
    return common.FAILED if errors else common.DONE
