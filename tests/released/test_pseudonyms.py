"""A stored pseudonym joins with one made today."""

import pytest

from tests.released import pseudonyms, released
from tests.released.pseudonyms import MANY, METHODS, ROWS


@pytest.fixture(scope="module")
def today():
    return pseudonyms.by_the_product(ROWS, MANY)


@pytest.mark.parametrize("size", [ROWS, MANY])
@pytest.mark.parametrize("method", METHODS)
def test_pseudonyms_are_the_released_ones(today, method, size):
    assert today[method, size] == released("pseudonyms")[method]


@pytest.mark.parametrize("method", METHODS)
def test_the_released_ones_are_what_the_manual_says(method):
    assert released("pseudonyms")[method] == pseudonyms.by_the_manual(method)
