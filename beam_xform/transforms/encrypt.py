import base64
from functools import partial
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from beam_xform.model import arrays, types
from beam_xform.transforms.directive import Effect, Example, Inputs, Protection, Signature, Takes
from beam_xform.transforms.lookup import Lookup
from beam_xform.transforms.parameters import After, Column, Domain, Optional
from beam_xform.transforms.pseudonyms import fixed_text, has_fixed_bytes
from beam_xform.transforms.value_directive import Changed, Reversible


class Encrypt(Reversible):
    """Replaces the value with a token that `translate --reverse` turns back, and that cannot be
    altered unnoticed. Equal values give equal tokens. See
    [the construction](constructions.md#encrypt)."""

    keyword = "encrypt"
    summary = "Encrypted. Equal values stay equal, and the secret key can undo it."
    column = Column("COL")
    domain = Optional(After("domain", Domain("NAME")))
    signature = Signature(
        Effect.REPLACES,
        Takes("text, integer, decimal, date, UUID and bytes", has_fixed_bytes),
        Protection.WHOLE,
        keeps_distinct=True,
        uses_key=True,
        uses_subkey=True,
    )
    examples = (
        Example("encrypt c", {"c": "Zoë"}, {"c": "Gmc74t_p14nZHQAXsDFUSfsxjwI"}),
        Example("encrypt c", {"c": 42}, {"c": "c8-LO6T2VINw2FjkBva09bvs"}),
        Example("encrypt c", {"c": ""}, {"c": ""}),
    )

    def result_length(self, lookup: Lookup | None) -> int:
        # A tag of 16 bytes precedes the value, and Base64 takes four characters for three bytes.
        return -(-(16 + (self.declared_length or 1)) * 4 // 3)

    def change(self, values: pa.Array, inputs: Inputs) -> Changed:
        if values.null_count == len(values):
            return Changed(pa.nulls(len(values), pa.string()))
        values = arrays.plain(values)
        plain = (values if types.is_bytes(values.type) else fixed_text(values)).cast(pa.binary())
        kernel = partial(_tokens, self._cipher())
        repeats = arrays.repeats_much(plain)
        return Changed(arrays.per_distinct(plain, kernel) if repeats else kernel(plain))

    def undo(self, results: pa.Array) -> Changed:
        cipher = self._cipher()
        opened = [token and _opened(cipher, token) for token in results.to_pylist()]
        plain = pa.array(opened, pa.binary())
        is_altered = pc.and_(plain.is_null(), results.is_valid())
        return Changed(
            plain, bad={"a token of another key or domain, or an altered one": is_altered}
        )

    def _cipher(self) -> AESSIV:
        return AESSIV(self.pseudonymiser.subkey("encrypt", self.domain, 64))


def _tokens(cipher: AESSIV, plain: pa.BinaryArray) -> pa.StringArray:
    # Not every OpenSSL can encrypt nothing, so an empty value stays empty.
    is_filled = pc.greater(pc.binary_length(plain), 0).fill_null(False)
    sealed = list(map(cipher.encrypt, plain.filter(is_filled).to_pylist(), repeat(None)))
    return arrays.spliced(plain, is_filled, _base64(pa.array(sealed, pa.binary()))).cast(
        pa.string()
    )


def _base64(values: pa.BinaryArray) -> pa.BinaryArray:
    """Each value is filled up to whole groups of three bytes, so that one call encodes them all."""
    lengths = pc.binary_length(values).to_numpy()
    fills = -lengths % 3
    filled = pc.binary_join_element_wise(values, pc.binary_repeat(b"\0", fills), b"")
    encoded = pa.py_buffer(base64.urlsafe_b64encode(arrays.content(filled)))
    # Every other slice is the encoding of a fill, and is left out.
    sizes = np.stack([(lengths + fills) // 3 * 4 - fills, fills], axis=1)
    offsets = pa.py_buffer(np.concatenate([[0], sizes.cumsum()]).astype(np.int32))
    slices = pa.Array.from_buffers(pa.binary(), sizes.size, [None, offsets, encoded])
    return slices.take(np.arange(0, sizes.size, 2))


def _opened(cipher: AESSIV, token: str) -> bytes | None:
    try:
        sealed = base64.urlsafe_b64decode(token + "==")
        # The decoder overlooks stray characters, and the spare bits of the last one.
        is_as_written = base64.urlsafe_b64encode(sealed).decode().rstrip("=") == token
        return cipher.decrypt(sealed, None) if is_as_written else None
    except (InvalidTag, ValueError):
        return None
