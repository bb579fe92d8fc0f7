import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_xform.errors import warning
from beam_xform.model import arrays
from beam_xform.transforms.directive import Effect, Example, Inputs, Protection, Signature, Takes
from beam_xform.transforms.parameters import Character, Choice, Column, Flag, Number
from beam_xform.transforms.value_directive import Changed, ValueDirective


class Mask(ValueDirective):
    """Keeps the N characters on that side and turns every other into CHAR. A value of N
    characters or fewer stays as it is, and the run counts these and warns; `strict` masks them
    whole."""

    keyword = "mask"
    summary = "Covered, apart from some characters at one end. A short value may stay whole."
    column = Column("COL")
    side = Choice("left", "right")
    character = Character("CHAR")
    shown = Number("N", least=0)
    strict = Flag("strict")
    signature = Signature(
        Effect.REPLACES,
        Takes("text", pa.types.is_string),
        Protection.PART,
        keeps_type=True,
        keeps_length=True,
    )
    examples = (
        Example("mask c right # 2", {"c": "123-45-6789"}, {"c": "#########89"}),
        Example("mask c right * 5", {"c": "abcdefghijk"}, {"c": "******ghijk"}),
        Example("mask c left * 4", {"c": "abcdefghijk"}, {"c": "abcd*******"}),
        Example("mask c right ? 3", {"c": "secret"}, {"c": "???ret"}),
        Example("mask c right * 0", {"c": "abc"}, {"c": "***"}),
        Example("mask c right * 1", {"c": "a😀b"}, {"c": "**b"}),
        Example("mask c left * 5", {"c": "abcd"}, {"c": "abcd"}),
        Example("mask c left * 5 strict", {"c": "abcd"}, {"c": "****"}),
    )
    counters = {"tooShort": warning("too-short", "values too short to mask, and left in clear")}

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        text = values.cast(pa.string())
        if (masked := self._same_width_ascii(text)) is not None:
            return Changed(masked)
        lengths = pc.utf8_length(text)
        short = pc.less_equal(lengths, self.shown)
        cover = pc.binary_repeat(
            self.character, pc.max_element_wise(pc.subtract(lengths, self.shown), 0)
        )
        if self.side == "left" or not self.shown:  # A slice from -0 would be the whole value.
            masked = arrays.concat(arrays.characters(text, 0, self.shown), cover)
        else:
            masked = arrays.concat(cover, arrays.characters(text, -self.shown))
        if self.strict:
            return Changed(pc.if_else(short, pc.binary_repeat(self.character, lengths), masked))
        return Changed(masked, {"tooShort": short.true_count})

    def _same_width_ascii(self, text: pa.StringArray) -> pa.StringArray | None:
        """Card numbers and the like are a matrix of bytes, and masking overwrites its columns."""
        widths = pc.min_max(pc.binary_length(text)).as_py()
        width = widths["max"]
        if text.null_count or not width or width != widths["min"] or width <= self.shown:
            return None
        if not (arrays.is_ascii(text) and self.character.isascii()):
            return None
        cells = np.frombuffer(arrays.content(text), np.uint8).reshape(-1, width).copy()
        hidden = slice(self.shown, None) if self.side == "left" else slice(width - self.shown)
        cells[:, hidden] = ord(self.character)
        offsets = np.arange(0, cells.size + 1, width, dtype=np.int32)
        return pa.StringArray.from_buffers(len(text), pa.py_buffer(offsets), pa.py_buffer(cells))
