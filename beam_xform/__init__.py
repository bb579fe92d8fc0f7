"""Replicate tables while renaming, masking, mapping and pseudonymising their columns."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beam_xform.errors import JobError, RunError
    from beam_xform.job import Job
    from beam_xform.pipeline.replicate import Replicate
    from beam_xform.pipeline.transform.ptransform import Transform

__all__ = ["Job", "JobError", "Replicate", "RunError", "Transform"]

# Imported on first use, so that `beam-xform --help` does not wait for Beam.
_HOMES = {
    "Job": "beam_xform.job",
    "JobError": "beam_xform.errors",
    "Replicate": "beam_xform.pipeline.replicate",
    "RunError": "beam_xform.errors",
    "Transform": "beam_xform.pipeline.transform.ptransform",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
