"""Users store keyed results, so nothing here may ever change."""

import re
import string
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from fastfpe import ff1 as library
from hypothesis import given
from hypothesis import strategies as st

from beam_xform.transforms import limbs
from beam_xform.transforms.ff1 import FF1
from tests.support import ROOT
from tests.transforms import reference

NIST_KEY = "2b7e151628aed2a6abf7158809cf4f3cef4359d8d580aa4f7f036d6f04fc6a94"
NIST_INPUTS = [
    ("", 10, "0123456789"),
    ("39383736353433323130", 10, "0123456789"),
    ("3737373770717273373737", 36, "0123456789abcdefghi"),
]
NIST_RESULTS = {
    128: ["2433477484", "6124200773", "a9tv40mll9kdu509eum"],
    192: ["2830668132", "2496655549", "xbj3kv35jrawxv32ysr"],
    256: ["6657667009", "1001623463", "xs8a0azh2avyalyzuwd"],
}
MANUAL = (ROOT / "docs/constructions.md").read_text("utf-8").partition("## Vectors")[2]
VECTORS = re.findall(r"^\| `?(\w*)`? \| `(.*)` \| `(.*)` \| `(.*)` \|$", MANUAL, re.M)


@pytest.mark.parametrize("bits", NIST_RESULTS)
def test_both_references_give_nists_ff1_samples(bits):
    key = NIST_KEY[: bits // 4]
    for (tweak, radix, plain), expected in zip(NIST_INPUTS, NIST_RESULTS[bits], strict=True):
        alphabet = (string.digits + string.ascii_lowercase)[:radix]
        assert library.encrypt(key, tweak, alphabet, plain) == expected
        arguments = bytes.fromhex(key), bytes.fromhex(tweak), radix, len(plain), int(plain, radix)
        assert reference.ff1(*arguments) == int(expected, radix)


def test_the_reference_gives_rfc_5297s_sample():
    key = bytes(range(0xFF, 0xEF, -1)) + bytes(range(0xF0, 0x100))
    plain = bytes.fromhex("112233445566778899aabbccddee")
    assert reference.siv(key, plain, bytes(range(0x10, 0x28))).hex() == (
        "85632d07c6e8f37f950acd320a2ecc9340c02b9690c4dc04daef7f6afe5c"
    )


def _ff1_rows(bits):
    return st.tuples(st.just(bits), st.integers(0, 2**bits - 1), st.integers(0, 2**32 - 1))


def _check_against_the_library(key, rows):
    numbers = limbs.of([x for _, x, _ in rows], 40)
    largest = limbs.of([2**n - 1 for n, _, _ in rows], 40)
    tweaks = np.array([tweak for _, _, tweak in rows], np.uint64)
    expected = [library.encrypt(key.hex(), f"{t:08x}", "01", f"{x:0{n}b}") for n, x, t in rows]
    results = FF1(key).permute(numbers, largest, tweaks)
    assert (results == limbs.of([int(each, 2) for each in expected], 40)).all()
    assert (FF1(key, decrypts=True).permute(results, largest, tweaks) == numbers).all()


@given(
    st.binary(min_size=32, max_size=32),
    st.lists(st.integers(20, 300).flatmap(_ff1_rows), min_size=1, max_size=5),
)
def test_ff1_over_columns_equals_the_library(key, rows):
    _check_against_the_library(key, rows)


def test_ff1_equals_the_library_at_every_width_in_use():
    widest = (26**255).bit_length()
    rows = [(n, 3**1000 % 2**n, n) for n in range(20, widest + 1)]
    _check_against_the_library(bytes.fromhex(NIST_KEY), rows)


def test_the_manuals_vectors(project):
    assert len(VECTORS) == 21
    for domain, directive, value, expected in VECTORS:
        cell = date.fromisoformat(value) if directive.startswith("shift") else value
        project.write("data/t.parquet", pa.table({"id": [7], "c": [cell]}))
        project.job(directive, anonymization={"domain": domain or None})
        assert project.previewed() == [{"id": 7, "c": expected}], directive
