import json

from hypothesis import given
from hypothesis import strategies as st

from beam_xform.model import json_shape

TEXT = st.text('\\"[]{}a\n', max_size=6)
DOCUMENTS = st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner))


def shape(value):
    if isinstance(value, str):
        return b""
    return b"[%s]" % b"".join(map(shape, value.values() if isinstance(value, dict) else value))


@given(DOCUMENTS, st.integers(1, 9))
def test_brackets_in_strings_never_count_wherever_a_block_ends(document, size):
    text = json.dumps(document).encode()
    blocks = [text[start : start + size] for start in range(0, len(text), size)]
    assert json_shape.brackets(blocks) == shape(document)
