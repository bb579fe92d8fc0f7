import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from beam_xform import transforms
from beam_xform.transforms.pseudonyms import Pseudonymiser
from tests.transforms.chains import applied, batches, cells, each
from tests.transforms.reference import scrambled_integer, scrambled_text

RANGES = [
    *(range(-(2 ** (bits - 1)), 2 ** (bits - 1)) for bits in (8, 16, 24, 32, 64)),
    *(range(2**bits) for bits in (8, 16, 24, 32, 64)),
    *(range(1 - 10**digits, 10**digits) for digits in range(1, 77)),
]
INTEGERS = st.integers(0, 76).flatmap(lambda digits: st.integers(1 - 10**digits, 10**digits - 1))
TEXTS = st.one_of(
    st.text("09azAZ5m -.@€\0\n", max_size=40),
    st.text("0019-", max_size=8),
    st.text("ab1", min_size=200, max_size=255),
    INTEGERS.map(str),
    st.uuids().map(str),
    st.uuids().map(lambda each: f"{each}  ".upper()),
)


def scrambled(values, kind=None):
    return cells(applied(["scramble c"], pa.record_batch({"c": pa.array(values, kind)})).batch)


def undone(results):
    directive = transforms.parse("scramble c", 0, Pseudonymiser("sha1", "env:BEAM_XFORM_KEY"))
    return directive.undo(results).values.to_pylist()


@given(batches(TEXTS))
@example(pa.record_batch({"c": ["", "  ", "0", "-0", "-", "7" * 76, "7" * 77, "0" * 77, "42 "]}))
def test_text(batch):
    results = applied(["scramble c"], batch).batch
    assert cells(results) == each(batch, scrambled_text)
    assert undone(results["c"]) == cells(batch)


@given(batches(INTEGERS.map(Decimal), pa.decimal256(76, 0)))
def test_integers(batch):
    results = applied(["scramble c"], batch).batch
    assert cells(results) == each(batch, lambda value: scrambled_integer(int(value)))
    assert undone(results["c"]) == cells(batch)


@given(batches(st.uuids(version=4).map(lambda each: each.bytes), pa.uuid()))
def test_a_uuid_stays_valid_and_agrees_with_its_text(batch):
    results = applied(["scramble c"], batch).batch
    assert cells(results) == each(batch, lambda value: uuid.UUID(scrambled_text(str(value))))
    assert all(result.version == 4 for result in cells(results) if result)
    assert undone(results["c"]) == cells(batch)


@pytest.mark.parametrize(
    "kind", [pa.int8(), pa.uint16(), pa.int32(), pa.uint64(), pa.decimal128(20, 0), pa.string()]
)
def test_the_type_is_kept_and_plays_no_part(kind):
    batch = applied(["scramble c"], pa.record_batch({"c": pa.array([42]).cast(kind)})).batch
    assert (batch["c"].type, int(cells(batch)[0])) == (kind, scrambled_integer(42))


def test_an_integer_fits_every_type_that_it_did_and_leaves_room():
    edges = {edge for fits in RANGES for edge in (fits.start, fits.stop, fits.stop * 9 // 10)}
    values = [v for edge in edges for v in range(edge - 3, edge + 3) if abs(v) < 10**76]
    results = map(int, scrambled(map(Decimal, values), pa.decimal256(76, 0)))
    for value, result in zip(values, results, strict=True):
        assert (value > 0, value < 0) == (result > 0, result < 0)
        for fits in RANGES:
            assert (value in fits) == (result in fits)
            if fits.stop > 10 and value <= fits.stop * 0.89:
                assert result <= fits.stop * 9 // 10


@pytest.mark.parametrize(
    "values",
    [
        list(range(-(2**15), 2**15)),
        [f"{sign}{n:04}" for n in range(10_000) for sign in ("", "-")],
        [f"{letter}{n}" for letter in "abcdefghijklmnopqrstuvwxyz" for n in range(10)],
    ],
    ids=["smallint", "digits", "codes"],
)
def test_a_whole_range_is_permuted(values):
    results = scrambled(values)
    assert sorted(results) == sorted(values)
    assert sum(map(lambda a, b: a == b, values, results)) < 50


def test_text_that_is_almost_a_uuid_does_not_become_one():
    values = [f"z{n:07}-0000-0000-0000-000000000000" for n in range(40)]
    results = scrambled(values)
    assert results == list(map(scrambled_text, values))
    assert min(results) >= "g"
    assert undone(pa.array(results)) == values


def test_case_punctuation_and_padding_do_not_change_the_letters():
    plain, *others = scrambled(["ab12cd", "AB-12 cD", "ab12cd  "])
    assert others == [
        f"{plain[:2].upper()}-{plain[2:4]} {plain[4]}{plain[5].upper()}",
        f"{plain}  ",
    ]


def test_weak_values_are_counted(project):
    strong = ["123-456", "abcde", "1000000", "0123456", str(uuid.UUID(int=1))]
    weak = ["12-345", "abcd", "999999", "0", "-"]
    project.write("data/t.parquet", pa.table({"c": [*strong, *weak, "", None]}))
    [counts] = project.job("scramble c").run()["tables"]["t"]["transformations"]
    assert counts["weak"] == len(weak)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("Zoë", "outside ASCII"),
        ("Zoe\u0308", "outside ASCII"),
        ("١٢٣", "outside ASCII"),
        ("a " * 256, "more than 255"),
        ("a" * 2_000_000, "more than 255"),
    ],
    ids=["letter", "accent", "digits", "long", "huge"],
)
def test_text_that_cannot_be_scrambled_is_a_bad_row(project, value, reason):
    good = "a " * 255 + "—"
    project.write("data/t.parquet", pa.table({"c": [good, value, None]}))
    message = project.job("scramble c").failure(1)
    assert reason in message
    assert value not in message
    project.job("scramble c", maxRejects=1).run()
    assert project.rows() == [{"c": scrambled_text(good)}, {"c": None}]


def test_a_fraction_is_refused(project):
    project.write("data/t.parquet", pa.table({"c": [Decimal("1.5")]}))
    assert project.job("scramble c").codes() == ["wrong-type"]
