"""Opens the source or target that a URL names, as `beam_xform.systems` lists it."""

from importlib import import_module
from typing import Any, cast

from beam_xform import systems
from beam_xform.connectors.base import Source, Target
from beam_xform.errors import invalid, missing_extra
from beam_xform.job import spec
from beam_xform.systems import System


def open_source(settings: spec.Source) -> Source:
    system = systems.at(settings.url, settings.format)
    if not system.source:
        message = f"{system.title} can only be a target. Export its tables to Parquet."
        raise invalid("unsupported-url", message)
    return cast(Source, _load(system, system.source, "source")(settings))


def open_target(settings: spec.Target) -> Target:
    system = systems.at(settings.url)
    if not system.target:
        *others, last = (each.title for each in systems.SYSTEMS if each.target)
        message = f"{system.title} can only be a source. Write to {', '.join(others)} or {last}."
        raise invalid("unsupported-url", message)
    reference = system.structures.get(settings.structure, system.target)
    return cast(Target, _load(system, reference, "target")(settings))


def _load(system: System, reference: str, role: str) -> Any:
    module, _, name = reference.partition(":")
    try:
        return getattr(import_module(module, __name__), name)
    except ImportError:
        if not system.extra:
            raise
        raise missing_extra(system.extra, f"A {system.name}:// {role}") from None
