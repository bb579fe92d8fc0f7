import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import warning
from beam_xform.model import arrays, types
from beam_xform.transforms.directive import Effect, Example, Inputs, Protection, Signature, Takes
from beam_xform.transforms.ff1 import FF1
from beam_xform.transforms.parameters import After, Column, Domain, Optional
from beam_xform.transforms.scrambling import MOST_CHARACTERS, scrambled
from beam_xform.transforms.value_directive import Changed, Reversible

_FOREIGN_LETTER = r"[^\x00-\x7f\pP\pS\pZ\p{Cf}]"
"""Whatever is outside ASCII and not known to be punctuation, a symbol or a space."""


def _can_be_scrambled(kind: pa.DataType) -> bool:
    is_integer = pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0)
    return bool(is_integer or kind in (pa.string(), types.UUID))


class Scramble(Reversible):
    """Replaces the value with another of the same type and shape, one-to-one, so that keys stay
    keys and still join. Text keeps its length, punctuation and case. An integer keeps its sign and
    its number of digits, and a UUID stays a UUID. Text with a letter outside ASCII, or with more
    than 255 letters and digits, makes a bad row. The run counts values with fewer than a million
    possibilities as `weak`, and warns. See [the construction](constructions.md#scramble)."""

    keyword = "scramble"
    summary = "Replaced by another value of the same shape. The secret key can undo it."
    column = Column("COL")
    domain = Optional(After("domain", Domain("NAME")))
    signature = Signature(
        Effect.REPLACES,
        Takes("text, integer, decimal(p,0) and UUID", _can_be_scrambled),
        Protection.WHOLE,
        keeps_distinct=True,
        keeps_type=True,
        keeps_length=True,
        uses_key=True,
        uses_subkey=True,
        may_reject=True,
        looks_real=True,
        ignores_case=True,
    )
    examples = (
        Example("scramble c", {"c": "AB-1234-xy"}, {"c": "BE-2465-xd"}),
        Example("scramble c", {"c": 20240131}, {"c": 53767820}),
        Example("scramble c", {"c": "20240131"}, {"c": "53767820"}),
        Example("scramble c domain lab", {"c": 20240131}, {"c": 87708742}),
    )
    counters = {
        "weak": warning("weak-scramble", "values with fewer than a million possibilities"),
    }

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        return self._scrambled(values, decrypts=False)

    def undo(self, results: pa.Array) -> Changed:
        return self._scrambled(results, decrypts=True)

    def _scrambled(self, values: pa.Array, decrypts: bool) -> Changed:
        values = arrays.plain(values)
        if values.null_count == len(values):
            return Changed(values)
        bad = _unfit(values) if values.type == pa.string() else {}
        for rows in bad.values():
            values = pc.if_else(rows, "", values)
        ff1 = FF1(self.pseudonymiser.subkey("scramble", self.domain), decrypts)
        results, weak = scrambled(ff1, values.drop_null())
        return Changed(arrays.spliced(values, values.is_valid(), results), {"weak": weak}, bad)


def _unfit(text: pa.StringArray) -> dict[str, pa.BooleanArray]:
    bad = {}
    if not arrays.is_ascii(text):
        bad["a letter or digit outside ASCII"] = pc.match_substring_regex(text, _FOREIGN_LETTER)
    if pc.max(pc.binary_length(text)).as_py() > MOST_CHARACTERS:
        too_many = f"^(?:[^0-9A-Za-z]*[0-9A-Za-z]){{{MOST_CHARACTERS + 1}}}"
        reason = f"more than {MOST_CHARACTERS} letters and digits"
        bad[reason] = pc.match_substring_regex(text, too_many)
    return {reason: rows.fill_null(False) for reason, rows in bad.items()}
