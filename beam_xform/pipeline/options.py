"""Beam's options, as the command line gives them."""

import argparse
import os
from collections.abc import Iterable, Sequence
from typing import Any

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import (
    DirectOptions,
    PipelineOptions,
    StandardOptions,
    TestOptions,
)

from beam_xform.errors import invalid
from beam_xform.model import names

LOCAL_RUNNERS = ("direct", "fnapi")
_CLUSTER_WORKERS = 16
_MEANT_FOR = {
    "FlinkRunner": ["--flink_master", "--flink_version", "--flink_job_server_jar", "--parallelism"],
    "DataflowRunner": ["--region", "--num_workers", "--sdk_container_image", "--template_location"],
    "PortableRunner": ["--job_endpoint"],
}
"""Whoever passes one of these expects the job to run elsewhere."""


class KeptViews(PipelineOptions):
    """Beam parses the flags again for each view, and asks for hundreds as it builds a graph."""

    def view_as(self, cls: type[PipelineOptions]) -> Any:
        views = self.__dict__.setdefault("_views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]


def parse_options(flags: Sequence[str]) -> PipelineOptions:
    """They apply to the file systems at once, as validation already reads from those."""
    unknown = unknown_flags(flags)
    options = PipelineOptions(list(flags))
    if unknown and runner_name(options) != "flink":  # Flink's job server adds options of its own.
        refuse_unknown(flags)
    if options.view_as(TestOptions).dry_run:  # Every runner but Dataflow would run the job.
        raise invalid("bad-option", "There is no --dry_run. Use beam-xform validate or preview.")
    if runner_name(options) in LOCAL_RUNNERS:
        _check_local(flags, options.view_as(DirectOptions))
    FileSystems.set_options(options)
    return options


def _check_local(flags: Sequence[str], direct: DirectOptions) -> None:
    given = {flag.partition("=")[0] for flag in flags}
    for runner, its_flags in _MEANT_FOR.items():
        if ignored := ", ".join(sorted(given.intersection(its_flags))):
            raise invalid(
                "bad-option", f"A local run would ignore {ignored}. Is --runner={runner} missing?"
            )
    if direct.direct_running_mode != "in_memory":
        raise invalid(
            "bad-option",
            "That --direct_running_mode serves the rows on ports that anyone on the network can "
            "reach. Leave it out: a local run uses every core as it is.",
        )
    if direct.direct_num_workers < 0:
        raise invalid("bad-option", "--direct_num_workers cannot be negative.")


def for_streaming(options: PipelineOptions) -> PipelineOptions:
    if any(flag.partition("=")[0] == "--checkpointing_interval" for flag in options._flags):
        # With it, Flink keeps the job's start open, and so a job that has given up never ends.
        raise invalid(
            "bad-option",
            "--follow keeps its position in the target. Leave out --checkpointing_interval.",
        )
    return PipelineOptions([*options._flags, "--streaming"])


def runner_name(options: PipelineOptions) -> str:
    """`flink` for FlinkRunner, in any of the spellings that Beam takes."""
    runner: str = options.view_as(StandardOptions).runner or "direct"
    return runner.rpartition(".")[2].lower().removesuffix("runner")


def expected_workers(options: PipelineOptions) -> int:
    """How many to divide the work for. A cluster may grow, so its size is a guess."""
    if runner_name(options) in LOCAL_RUNNERS:
        return int(options.view_as(DirectOptions).direct_num_workers or os.cpu_count() or 1)
    return _CLUSTER_WORKERS


def unknown_flags(flags: Sequence[str]) -> list[str]:
    return _unknown(flags, _parser())


def refuse_unknown(flags: Sequence[str], runner_options: Iterable[str] = ()) -> None:
    """Beam itself only logs a flag that it does not know, and goes on without it."""
    parser = _parser()
    for flag in {f"--{name}" for name in runner_options} - parser._option_string_actions.keys():
        parser.add_argument(flag, nargs="?")
    if unknown := _unknown(flags, parser):
        # What follows = or stands alone may be a secret.
        flag = unknown[0].partition("=")[0] if unknown[0].startswith("-") else "An extra argument"
        hint = names.suggestion(flag, parser._option_string_actions) or "See --help."
        raise invalid("unknown-option", f"{flag} is not an option of beam-xform or Beam. {hint}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False, exit_on_error=False)
    for group in {group.__name__: group for group in PipelineOptions.__subclasses__()}.values():
        if group.__module__.startswith("apache_beam."):
            group._add_argparse_args(parser)
    return parser


def _unknown(flags: Sequence[str], parser: argparse.ArgumentParser) -> list[str]:
    try:
        return parser.parse_known_args(flags)[1]
    except argparse.ArgumentError as flaw:
        raise invalid("bad-option", f"Beam cannot use that option: {flaw}") from None
