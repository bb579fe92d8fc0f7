import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.transforms.calculation import Pseudonymous
from beam_xform.transforms.directive import Example
from beam_xform.transforms.parameters import Delimiter, NewName, Number, SourceColumn


class AnonSplit(Pseudonymous):
    """As `ANON_SUBSTRING`, for the Nth of the parts that the delimiter separates. A value with
    fewer parts gives the empty string."""

    function = "ANON_SPLIT"
    new = NewName("NEW")
    column = SourceColumn("COL")
    delimiter = Delimiter("DELIMITER")
    part = Number("N", least=1)
    summary = "A code that stands for one part of another column."
    examples = (
        Example('calculate u ANON_SPLIT(c, "_", 2)', {"c": "XXXXX_BOB_YYYYY"}, {"u": "@BOB"}),
        Example('calculate u ANON_SPLIT(c, "_", 4)', {"c": "XXXXX_BOB_YYYYY"}, {"u": ""}),
    )

    def cut(self, text: pa.StringArray) -> pa.StringArray:
        return self._parts(text, self.part - 1, self.part)

    def start(self, text: pa.StringArray) -> pa.Array | int:
        if self.part == 1:
            return 0
        return pc.add(pc.utf8_length(self._parts(text, 0, self.part - 1)), len(self.delimiter))

    def fixed_range(self) -> range:
        return range(1 if self.part == 1 else 0)

    def _parts(self, text: pa.StringArray, first: int, end: int) -> pa.StringArray:
        parts = pc.split_pattern(text, self.delimiter, max_splits=end)
        return pc.binary_join(pc.list_slice(parts, first, end), self.delimiter)
