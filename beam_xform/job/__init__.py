"""The job file as typed, frozen data."""

from beam_xform.job.spec import Job

__all__ = ["Job"]
