from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.transforms.chains import TEXT, applied, batches, cells, each
from tests.transforms.reference import token


@given(batches(TEXT))
def test_text(batch):
    assert cells(applied(["encrypt c"], batch).batch) == each(batch, lambda v: token(v.encode()))


@given(batches(st.binary(max_size=90), pa.binary()))
def test_bytes(batch):
    results = applied(["encrypt c domain lab"], batch).batch
    assert cells(results) == each(batch, lambda value: token(value, "lab"))


@pytest.mark.parametrize(
    ("value", "text"), [(42, b"42"), (Decimal("42.00"), b"42"), (date(2024, 1, 31), b"2024-01-31")]
)
def test_other_values_are_their_text(value, text):
    assert cells(applied(["encrypt c"], pa.record_batch({"c": [value]})).batch) == [token(text)]
