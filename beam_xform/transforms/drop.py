import pyarrow as pa

from beam_xform.errors import invalid
from beam_xform.model import names, paths
from beam_xform.model.chunk import Chunk
from beam_xform.model.paths import Path
from beam_xform.transforms.directive import (
    Directive,
    Effect,
    Example,
    Inputs,
    Protection,
    Signature,
    check_is_named,
)
from beam_xform.transforms.parameters import Column


class Drop(Directive):
    """Removes the column."""

    keyword = "drop"
    summary = "Removed."
    column = Column("COL")
    signature = Signature(Effect.DROPS, protection=Protection.WHOLE)
    examples = (
        Example("drop notes", {"id": 1, "notes": "calls on Fridays"}, {"id": 1}),
        Example(
            "drop contacts[].email",
            {"contacts": [{"kind": "home", "email": "ada@example.com"}]},
            {"contacts": [{"kind": "home"}]},
        ),
    )

    def check(self, schema: pa.Schema, path: Path) -> None:
        check_is_named(path, "drop")
        if not paths.siblings(schema, path):
            whole = "record" if path.parent.steps else "table"
            raise invalid(
                "nothing-left",
                f"{names.quote(str(path))} is all that is left of its {whole}. "
                f"Leave out the whole {whole}, or use nullify.",
            )

    def apply(self, chunk: Chunk, path: Path, inputs: Inputs) -> Chunk:
        return chunk.with_batch(paths.edit(chunk.batch, path, lambda field, values: None))
