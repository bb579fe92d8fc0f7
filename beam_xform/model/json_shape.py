"""How deep and how large JSON text is, found without the memory that parsing it would take."""

import re
from collections.abc import Iterable

from beam_xform.model.types import MAX_NESTING

_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_CONTENT = bytes(set(range(256)).difference(b'[]{}"\n'))


def brackets(blocks: Iterable[bytes]) -> bytes:
    """Only the line feeds and the brackets outside strings, with braces as square brackets."""
    marks, open_escape = bytearray(), b""
    for block in blocks:
        text = open_escape + block
        backslashes = len(text) - len(text.rstrip(b"\\"))
        if b"\\" in text:
            text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        open_escape = b"\\" * (backslashes % 2)
        # Most strings are empty by now, and dropping those first spares the slower search.
        marks += text.translate(_AS_SQUARE, _CONTENT).replace(b'""', b"")
    return bytes(re.sub(rb'"[^"\n]*"', b"", marks))


def too_deep_line(marks: bytes) -> int | None:
    """In the result of `brackets`, the first line that nests beyond the limit, counted from 0."""
    for _ in range(MAX_NESTING):
        if b"[]" not in marks:
            return None
        marks = marks.replace(b"[]", b"")  # Each round removes the innermost level.
    return marks.count(b"\n", 0, marks.index(b"[]")) if b"[]" in marks else None
