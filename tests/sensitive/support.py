import json

from beam_xform.job import Job
from beam_xform.plan import Plan
from tests.support import cli


def init(project, source="data/", *flags):
    result = cli("init", source, *flags)
    assert result.exit_code == 0, result.output
    project.write("job.json", result.stdout)
    return json.loads(result.stdout), result.stderr


def directives(project):
    """What the planned job does to each table, as if it were written out in entries."""
    tables = Plan.of(Job.load(project.job_path), replace=True).tables
    return {table.name: [e.text for e in table.entries] for table in tables if table.entries}
