import pyarrow as pa

from beam_xform.model import names, paths
from beam_xform.model.chunk import Chunk
from beam_xform.model.paths import Path
from beam_xform.transforms.directive import (
    Directive,
    Effect,
    Example,
    Inputs,
    Signature,
    check_is_named,
    check_name_is_free,
)
from beam_xform.transforms.parameters import Column, NewName


class Rename(Directive):
    """Gives the column a new name and keeps its position. NEW must not equal another column's
    name, ignoring case. A nested field stays in its record."""

    keyword = "rename"
    summary = "Given another name. This changes no value."
    column = Column("COL")
    new = NewName("NEW")
    signature = Signature(Effect.RENAMES, keeps_distinct=True)
    examples = (
        Example("rename ssn tax_id", {"SSN": "123", "id": 1}, {"tax_id": "123", "id": 1}),
        Example('rename "Full Name" name', {"Full Name": "Ada"}, {"name": "Ada"}),
        Example("rename home.zip code", {"home": {"zip": "00501"}}, {"home": {"code": "00501"}}),
    )

    def check(self, schema: pa.Schema, path: Path) -> None:
        check_is_named(path, "rename")
        check_name_is_free(self._own_name(path), paths.siblings(schema, path))

    def apply(self, chunk: Chunk, path: Path, inputs: Inputs) -> Chunk:
        name = self._own_name(path)
        return chunk.with_batch(
            paths.edit(chunk.batch, path, lambda field, values: (field.with_name(name), values))
        )

    def _own_name(self, path: Path) -> str:
        """NEW may repeat the path to the record, as in `rename home.zip home.code`."""
        record = f"{path.parent}."
        repeats_record = path.parent.steps and names.fold(self.new).startswith(names.fold(record))
        return self.new[len(record) :] if repeats_record else self.new
