"""The command line. Commands import what they need as they start, so that `--help` is quick."""

import os
from typing import Any

import click

from beam_xform.cli.common import (
    WITH_BEAM_OPTIONS,
    JobCommand,
    as_json,
    job_options,
    params,
    resnapshot,
)

# Arrow's own allocator is no faster here, and holds on to about 100 MB more.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
# DataFusion's would reserve 1 GiB at once, which counts against a cap such as `ulimit -d`.
os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="beam-xform")
def main() -> None:
    """Replicate tables while renaming, masking, mapping and pseudonymising their columns.

    Exit status: 0 done, 1 the run or check failed, 2 the job or the call is invalid,
    130 interrupted.
    """


@main.command(cls=JobCommand)
@click.argument("url", metavar="SOURCE")
@click.option("--source-format", metavar="FORMAT", help="Where file names do not show it.")
@click.option("--password", metavar="REFERENCE", help="A database's: env:NAME or file:PATH.")
@click.option("--target", metavar="URL", help="Where the job is to write.  [default: out/]")
def init_command(
    url: str, source_format: str | None, password: str | None, target: str | None
) -> int:
    """Print a starting job, with a directive for each column that seems personal."""
    from beam_xform.cli.init import command

    return command(url, source_format, password, target)


@main.command(cls=JobCommand)
@job_options
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def edit_command(port: int, no_browser: bool, **job: Any) -> int:
    """Edit, run and verify the job in a browser. If there is no such file, start one."""
    from beam_xform.cli.edit import command

    return command(job, port, no_browser)


@main.command(cls=JobCommand)
@job_options
@as_json
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@resnapshot
def validate_command(as_json: bool, strict: bool, resnapshot: tuple[str], **job: Any) -> int:
    """Check the job against the source's real schemas, and list every finding."""
    from beam_xform.cli.validate import command

    return command(job, as_json, strict, resnapshot)


@main.command(cls=JobCommand)
@job_options
@as_json
@click.option("--table", help="Show only this table.")
@click.option("--rows", type=click.IntRange(1, 10_000), default=5, show_default=True)
def preview_command(as_json: bool, table: str | None, rows: int, **job: Any) -> int:
    """Show the first rows, before and after. Writes nothing."""
    from beam_xform.cli.preview import command

    return command(job, as_json, table, rows)


@main.command(cls=JobCommand, context_settings=WITH_BEAM_OPTIONS)
@job_options
@as_json
@click.option(
    "--replace",
    is_flag=True,
    help="Also replace output that this tool did not write. In changes mode, start afresh.",
)
@resnapshot
@click.option("--follow", is_flag=True, help="In changes mode, keep going until interrupted.")
@click.option("--strict", is_flag=True, help="Commit nothing if there is a warning.")
@click.option("-v", "--verbose", count=True, help="Show Beam's log; twice for debug level.")
@click.argument("beam_options", nargs=-1, type=click.UNPROCESSED)
def run_command(
    as_json: bool,
    replace: bool,
    resnapshot: tuple[str],
    follow: bool,
    strict: bool,
    verbose: int,
    beam_options: tuple[str],
    **job: Any,
) -> int:
    """Validate the job, then run it, replacing its earlier output or bringing it up to date.

    Other options are Beam's, such as --runner=FlinkRunner or --direct_num_workers=4.
    """
    from beam_xform.cli.run import command

    return command(job, as_json, replace, resnapshot, follow, strict, beam_options)


@main.command(cls=JobCommand, context_settings=WITH_BEAM_OPTIONS)
@job_options
@as_json
@click.option("--html", type=click.Path(dir_okay=False), help="Also write a page for a reviewer.")
@click.option("-v", "--verbose", count=True, help="Show Beam's log; twice for debug level.")
@click.argument("beam_options", nargs=-1, type=click.UNPROCESSED)
def verify_command(
    as_json: bool, html: str | None, verbose: int, beam_options: tuple[str], **job: Any
) -> int:
    """Check the finished output against its source, and look for protected values in clear.

    Other options are Beam's.
    """
    from beam_xform.cli.verify import command

    return command(job, as_json, html, beam_options)


@main.command(cls=JobCommand)
@job_options
@click.argument("column", metavar="TABLE.COLUMN")
@click.option("--reverse", is_flag=True, help="Undo scramble and encrypt.")
def translate_command(column: str, reverse: bool, **job: Any) -> int:
    """Read values from standard input, one a line, and print what the job makes of each."""
    from beam_xform.cli.translate import command

    return command(job, column, reverse)


@main.command(cls=JobCommand)
@click.argument("path", metavar="EXPORT")
@params
def convert_command(path: str, params: dict[str, str]) -> int:
    """Print a CDAP export as a job file."""
    from beam_xform.cli.convert import command

    return command(path, params)
