"""What has changed since the last run, as far as its report shows."""

from collections.abc import Container, Iterator, Sequence

from beam_xform.connectors.base import Report
from beam_xform.errors import Finding, warning
from beam_xform.model import paths
from beam_xform.model.names import quote
from beam_xform.plan.table import TablePlan
from beam_xform.transforms.directive import Effect
from beam_xform.transforms.pseudonyms import Pseudonymiser


def outgoing(table: TablePlan) -> list[str]:
    """The source fields that reach the target. The report lists them, for the next run."""
    origins = table.opened().chain.origins.values()
    return [str(path) for path in origins if path and path.steps[-1] is not paths.ITEMS]


def new_columns(last: Report, tables: Sequence[TablePlan]) -> Iterator[Finding]:
    for table in tables:
        if table.name not in last["tables"]:
            message = "The last run did not write this table. Check what its columns hold."
            yield warning("new-table", message).at(table.name)
        elif (known := _known(last, table.name)) is not None:
            chain = table.opened().chain
            fields = {str(path): path for path in chain.origins.values() if path}
            for name in (name for name in outgoing(table) if name not in known):
                is_changed = any(s.effect is Effect.REPLACES for s in chain.steps_on(fields[name]))
                if not (is_changed or table.allows_in_clear(fields[name])):
                    message = f"{quote(name)} is new since the last run, and goes out in clear."
                    yield warning("new-column", message).at(table.name, name)


def other_key(last: Report, key: Pseudonymiser | None) -> Iterator[Finding]:
    if key and last.get("keyFingerprint") not in (None, key.fingerprint):
        yield warning(
            "key-changed",
            "The last run had another key or domain, so the new pseudonyms will not join with "
            "any that were copied from it.",
        )


def _known(last: Report, table: str) -> Container[str] | None:
    """None if the report is from a release that did not list columns."""
    listed = last["tables"][table].get("columns")
    return None if listed is None else set(listed)
