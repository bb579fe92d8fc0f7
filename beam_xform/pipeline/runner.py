"""Chooses the runner from Beam's options, runs a graph on it, and tells how that ended."""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Thread
from typing import TYPE_CHECKING, Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, GoogleCloudOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner
from apache_beam.runners.runner import PipelineState

from beam_xform import monitor, storage
from beam_xform.engine.follow import Follower, Progress
from beam_xform.engine.replication import Replication
from beam_xform.engine.worker import cores
from beam_xform.errors import JobError, RunError, SchemaChanged, guard, invalid
from beam_xform.monitor import Monitor
from beam_xform.pipeline.flink import Flink
from beam_xform.pipeline.following import streaming_graph
from beam_xform.pipeline.options import LOCAL_RUNNERS, KeptViews, for_streaming, runner_name
from beam_xform.pipeline.replicate import replication_graph
from beam_xform.plan import Plan
from beam_xform.plan.state import State

if TYPE_CHECKING:
    from beam_xform.engine.verify import Verification

Build = Callable[[beam.Pipeline], object]


@dataclass(frozen=True)
class Runner:
    """Carries out the engine's work on the runner that Beam's options name."""

    options: PipelineOptions
    watcher: Monitor = field(default_factory=Monitor)

    def replicate(self, work: Replication) -> None:
        self.execute(lambda begin: replication_graph(begin, work))

    def verify(self, work: "Verification") -> None:
        from beam_xform.pipeline.verify import verification_graph  # A run need not wait for it.

        self.execute(lambda begin: verification_graph(begin, work))

    def follow(self, plan: Plan, afresh: bool) -> Iterator[Progress]:
        """Yields commits, until it is interrupted or fails."""
        follower = Follower(plan, self.replicate, self.watcher)
        if is_local(self.options):
            yield from follower.follow(afresh)
            return
        streaming = Runner(for_streaming(self.options), self.watcher)
        # As a batch job, the snapshot is spread over all workers. A resnapshot must not be in the
        # streaming job's plan, which a worker starts from each time that it is restarted.
        if progress := follower.begin(afresh) or (follower.advance() if plan.migrates else None):
            yield progress
        follower.renew()
        yield from streaming._stream(follower.plan)
        # A streaming job hands no error back. A batch job does, and meets the same one.
        follower.run(afresh=False)
        raise RunError("The streaming job gave up, for a cause that has passed. See its log.")

    def submit(self, build: Build) -> None:
        """Does not wait: the graph claims the target, commits and reports by itself."""
        pipeline = new_pipeline(self.options)
        build(pipeline)
        _submitted(pipeline)

    def execute(self, build: Build) -> None:
        """Returns once the graph has run to its end. An interrupt cancels it."""
        pipeline = self._built(build)
        with monitor.listening(self.watcher), guard("run the pipeline"):
            if is_local(self.options):
                _run_here(pipeline, self.watcher)
            else:
                with _running(pipeline, self.watcher) as result:
                    result.wait_until_finish()

    def _stream(self, plan: Plan) -> Iterator[Progress]:
        """Runs the streaming job, and yields the commits that it sees in the target meanwhile."""
        pipeline = self._built(lambda begin: streaming_graph(begin, plan))
        target = plan.checked_target()
        last = target.report()
        with guard("run the pipeline"), _running(pipeline, self.watcher) as result:
            ending = _in_background(result.wait_until_finish)
            while not wait([ending], target.interval).done:
                report = None
                with suppress(JobError, RunError), guard("read the report"):
                    report = target.report()  # Whether to give up is for the job to say.
                if report and last and report["runId"] != last["runId"]:
                    if (before := State.of(last)) and (now := State.of(report)):
                        made_by = plan if now.recipe == plan.recipe else None
                        yield Progress(report, time.time() - before.as_of, made_by)
                    last = report
            if ending.result() != PipelineState.DONE:
                raise RunError("The streaming job was stopped on the runner.")

    def _built(self, build: Build) -> beam.Pipeline:
        if self.options.view_as(GoogleCloudOptions).template_location:
            message = "With --template_location nothing runs. See docs/dataflow.md."
            raise invalid("bad-option", message)
        pipeline = new_pipeline(self.options)
        build(pipeline)
        return pipeline


def is_local(options: PipelineOptions) -> bool:
    return runner_name(options) in LOCAL_RUNNERS


def new_pipeline(options: PipelineOptions) -> beam.Pipeline:
    if is_local(options):
        # DirectRunner would try to download Prism, and its threaded mode opens ports to everyone.
        direct = options.view_as(DirectOptions)
        chosen = any("direct_num_workers" in flag for flag in options._flags)
        if not chosen or not direct.direct_num_workers:
            direct.direct_num_workers = cores()
        return beam.Pipeline(FnApiRunner(), options.view_as(KeptViews))
    name = runner_name(options)
    if name == "dataflow":
        storage.check_gcp_extra("Dataflow")
    try:
        return beam.Pipeline(Flink(options) if name == "flink" else None, options)
    except (ValueError, ImportError) as flaw:
        raise invalid("bad-option", " ".join(str(flaw).split())) from None


def _run_here(pipeline: beam.Pipeline, watcher: Monitor) -> None:
    try:
        pipeline.run().wait_until_finish()
    except Exception as failure:
        raise watcher.failure or _own_words(failure) or failure from None


@contextmanager
def _running(pipeline: beam.Pipeline, watcher: Monitor) -> Iterator[Any]:
    """Submits the job and gives Beam's result. Cancels it if the caller stops waiting."""
    result = None
    try:
        result = _submitted(pipeline)
        yield result
    except (KeyboardInterrupt, GeneratorExit):
        if isinstance(pipeline.runner, Flink):
            pipeline.runner.cancel(result)
        elif result:
            _cancel(result)
        time.sleep(1)  # LOOPBACK workers end the step they are in, before the target is tidied.
        raise
    except (JobError, RunError):
        raise
    except Exception as failure:
        raise watcher.failure or _own_words(failure) or _runner_failed(failure) from None


def _in_background(call: Callable[[], str]) -> Future[str]:
    """Unlike an executor's thread, this one does not keep the process from exiting."""
    outcome: Future[str] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as failure:
            outcome.set_exception(failure)

    Thread(target=run, daemon=True).start()
    return outcome


def _cancel(result: Any) -> None:
    """Dataflow takes a while to stop, and its workers may write or commit until it has."""
    try:
        result.cancel()
        while not PipelineState.is_terminal(result.state):
            time.sleep(1)
    except Exception as failure:
        raise RunError(
            f"Could not cancel the job ({type(failure).__name__}), so it may still be running. "
            "Stop it on the runner."
        ) from None


def _submitted(pipeline: beam.Pipeline) -> Any:
    try:
        return pipeline.run()
    except (JobError, RunError):
        raise
    except Exception as failure:  # No row has been read yet, so its text can be shown.
        reason = " ".join(str(failure).split())[:500] or type(failure).__name__
        raise _own_words(failure) or RunError(f"Could not submit the job: {reason}") from None


def _own_words(failure: Exception) -> RunError | None:
    """A remote worker's error comes back as text, inside the runner's."""
    ours = re.search(r"beam_xform\.errors\.(\w+): (.*?)(?: \[while running|$)", str(failure), re.M)
    if not ours:
        return None
    return (SchemaChanged if ours[1] == SchemaChanged.__name__ else RunError)(ours[2])


def _runner_failed(failure: Exception) -> RunError:
    """Runners may quote an element, so only the name of the deepest exception is passed on."""
    kinds = re.findall(r"\b\w+(?:Error|Exception)(?=:|$)", str(failure), re.M)
    cause = f" with {kinds[-1]}" if kinds else ""
    return RunError(f"The job ended on the runner{cause}. See its log, or run again with -v.")
