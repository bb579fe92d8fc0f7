"""Finds a protected column that some of a table's files have under another name."""

from collections.abc import Iterator, Mapping

from beam_xform.errors import Finding, error
from beam_xform.model import paths
from beam_xform.model.names import quote
from beam_xform.model.paths import Path
from beam_xform.plan.table import TablePlan
from beam_xform.transforms.directive import Effect


def renamed_between_files(table: TablePlan) -> Iterator[Finding]:
    """Listing the column does not settle this, since `init` lists every column unseen."""
    variants, chain = table.source.variants, table.chain
    if not variants:
        return
    protected = [
        step.origin
        for step in chain.steps
        if step.origin and step.effect in (Effect.REPLACES, Effect.DROPS)
    ]
    decided = {*protected, *table.allowed_in_clear}
    fields = [path for path, _ in paths.walk(chain.source)]
    records = {path.parent for path in fields}
    suspects = _suspects(variants, protected)
    for path in fields:
        if path in suspects and path not in records and decided.isdisjoint(path.from_top):
            file, original = suspects[path]
            message = (
                f"{file} lacks the protected {quote(str(original))} and has {quote(str(path))}, "
                "which may be the same column under another name. Protect or drop that too, or "
                f'list {quote(f"{table.name}.{path}")} under "allowUnmasked".'
            )
            yield error("renamed-between-files", message, str(path)).at(table.name)


def _suspects(
    variants: Mapping[str, frozenset[Path]], protected: list[Path]
) -> dict[Path, tuple[str, Path]]:
    """Each field that a file has in place of a protected one, with that file and that field."""
    lacked_by = {
        tuple(file for file, fields in variants.items() if path not in fields): path
        for path in protected
    }
    suspects: dict[Path, tuple[str, Path]] = {}
    for files, original in lacked_by.items():
        # A key that comes late in a JSON file is in no variant, so any file may be the one with it.
        others = [f for f in variants.values() if original in f] or list(variants.values())
        everywhere = frozenset.intersection(*others)
        for file in files:
            for path in variants[file] - everywhere:
                suspects.setdefault(path, (file, original))
    return suspects
