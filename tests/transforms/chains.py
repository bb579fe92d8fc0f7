"""Directives applied to a batch, with no files and no pipeline."""

import pyarrow as pa
from hypothesis import strategies as st

from beam_xform.job import spec
from beam_xform.model.chunk import Chunk
from beam_xform.plan import Chain, lookups
from beam_xform.plan.entries import parse_entries
from beam_xform.transforms.pseudonyms import Pseudonymiser

_CHARACTERS = st.sampled_from("ab1 _é😀\u0301\0") | st.characters(codec="utf-8")
TEXT = st.text(_CHARACTERS, max_size=12)


def applied(directives, batch, **settings):
    """The chunk that comes out. The keywords are lookups, as a job would give them."""

    def refuse(finding):
        assert finding.severity == "warning", finding

    entries = [spec.ColumnTransformation(directive=text) for text in directives]
    lines = parse_entries(entries, Pseudonymiser("hmac-sha256", "env:BEAM_XFORM_KEY"), refuse)
    loaded = {n: lookups.load(n, spec.Lookup.model_validate(s)) for n, s in settings.items()}
    chunk = Chain.bound(batch.schema, lines, refuse).apply(Chunk("t", (), batch), loaded)
    chunk.batch.validate(full=True)
    return chunk


@st.composite
def batches(draw, values=TEXT, kind=None, nulls=True):
    """One column, c, cut out of a longer one."""
    cells = draw(st.lists(st.none() | values if nulls else values, max_size=12))
    whole = pa.record_batch({"c": pa.array(cells, kind or pa.string())})
    return whole.slice(draw(st.integers(0, min(3, len(cells)))), draw(st.integers(0, 12)))


def cells(batch, name="c"):
    return batch[name].to_pylist()


def each(batch, reference):
    return [None if cell is None else reference(cell) for cell in cells(batch)]
