from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import Finding, RunError, error, warning
from beam_xform.model.names import quote
from beam_xform.transforms.calculation import ByPosition, Pseudonymous
from beam_xform.transforms.directive import Directive, Example
from beam_xform.transforms.parameters import NewName, Number, SourceColumn
from beam_xform.transforms.pseudonyms import fixed_text


class Substring(ByPosition):
    """Appends NEW: LENGTH characters of COL from START, in clear and as the source gave them. It
    is refused where it overlaps a slice that the job pseudonymises. The part that `ANON_SPLIT`
    takes moves from row to row, so an overlap with that stops the run before the commit."""

    function = "SUBSTRING"
    new = NewName("NEW")
    column = SourceColumn("COL")
    first = Number("START", least=1)
    length = Number("LENGTH", least=1)
    summary = "Some characters of another column, unprotected."
    examples = (
        Example("calculate doc SUBSTRING(c, 1, 5)", {"c": "40017_BOB_00010"}, {"doc": "40017"}),
        Example("calculate doc SUBSTRING(c, 3, 9)", {"c": "ABCD"}, {"doc": "CD"}),
    )

    def review(self, peers: Sequence[Directive]) -> Iterator[Finding]:
        for peer in peers:
            if isinstance(peer, Pseudonymous):
                mine, theirs = self.characters, peer.fixed_range()
                if max(mine.start, theirs.start) < min(mine.stop, theirs.stop):
                    yield error("overlapping-slice", self._overlap(peer))
                    return
        if any(peer.signature.protection for peer in peers):
            yield warning(
                "slice-in-clear",
                f"{quote(self.new)} shows characters {self.characters.start + 1} to "
                f"{self.characters.stop} of the protected column {quote(self.column)} in clear. "
                "Make sure that they identify nobody.",
            )

    def calculate(self, values: pa.Array, peers: Sequence[Directive]) -> pa.StringArray:
        text = fixed_text(values)
        for peer in peers:
            if isinstance(peer, Pseudonymous) and self._overlaps(peer, text):
                raise RunError(self._overlap(peer))
        return self.cut(text)

    def _overlaps(self, peer: Pseudonymous, text: pa.StringArray) -> bool:
        start = peer.start(text)
        stop = pc.add(pc.utf8_length(peer.cut(text)), start)
        first_shared = pc.max_element_wise(start, self.characters.start)
        last_shared = pc.min_element_wise(stop, self.characters.stop, skip_nulls=False)
        return bool(pc.less(first_shared, last_shared).true_count)

    def _overlap(self, peer: Pseudonymous) -> str:
        return (
            f"{quote(self.new)} would show in clear characters of {quote(self.column)} that "
            f"{quote(peer.new)} pseudonymises. Narrow the SUBSTRING."
        )
