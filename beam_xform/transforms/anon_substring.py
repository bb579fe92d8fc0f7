from beam_xform.transforms.calculation import ByPosition, Pseudonymous
from beam_xform.transforms.directive import Example
from beam_xform.transforms.parameters import NewName, Number, SourceColumn


class AnonSubstring(Pseudonymous, ByPosition):
    """Appends NEW: the pseudonym of LENGTH characters of COL from START, where the first is 1.
    It equals what `anonymize` gives for the same text in any table, so the two join. COL is named
    as it is at that point, and read as the source gave it. The job must also anonymize, nullify
    or drop COL."""

    function = "ANON_SUBSTRING"
    new = NewName("NEW")
    column = SourceColumn("COL")
    first = Number("START", least=1)
    length = Number("LENGTH", least=1)
    summary = "A code that stands for some characters of another column."
    examples = (
        Example("calculate u ANON_SUBSTRING(c, 2, 2)", {"c": "ABCD"}, {"u": "@BC"}),
        Example("calculate u ANON_SUBSTRING(c, 4, 6)", {"c": "100BOB   0042"}, {"u": "@BOB"}),
        Example("calculate u ANON_SUBSTRING(c, 7, 8)", {"c": "ABCD"}, {"u": ""}),
    )
