"""Transform on dicts, whose values may be anything."""

import copy
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from apache_beam.utils.timestamp import Timestamp
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_xform import JobError, Transform
from beam_xform.pipeline.transform import packing
from tests.library.pipes import (
    MAP,
    STATES,
    bounded,
    by_id,
    counters,
    create,
    transformed,
)
from tests.support import pseudonym

EVERY_DIRECTIVE = [
    "filter client in 100",
    "calculate doc SUBSTRING(objkey, 1, 5)",
    "anonymize objkey",
    'calculate usr ANON_SPLIT(objkey, "_", 2)',
    "calculate initial ANON_SUBSTRING(objkey, 7, 1)",
    "mask ssn right # 2",
    "rename ssn tax_id",
    f"{MAP} ??",
    "truncate born year",
    "nullify fax",
    "drop notes",
]
PERSON = {
    "client": 100,
    "SSN": "123-45-6789",
    "notes": "calls on Fridays",
    "state": "Texas",
    "objkey": "40017_BOB_00010",
    "born": date(1969, 7, 20),
    "fax": "555-0100",
}


def test_every_directive():
    rows = [PERSON, PERSON | {"client": 200}]
    (row,) = transformed(rows, *EVERY_DIRECTIVE, lookups={"states": STATES})
    assert list(row.items()) == [
        ("client", 100),
        ("tax_id", "#########89"),
        ("state", "TX"),
        ("objkey", pseudonym("40017_BOB_00010")),
        ("born", date(1969, 1, 1)),
        ("fax", None),
        ("doc", "40017"),
        ("usr", pseudonym("BOB")),
        ("initial", pseudonym("B")),
    ]


def test_none_stays_none():
    nothing = dict.fromkeys(PERSON) | {"client": 100}
    (row,) = transformed([nothing], *EVERY_DIRECTIVE, lookups={"states": STATES})
    assert {name: value for name, value in row.items() if value is not None} == {
        "client": 100,
        "state": "??",
    }


def test_a_job_gives_the_same_rows(project):
    rows = [
        PERSON | {"id": 1},
        PERSON | {"id": 2, "state": "Atlantis", "SSN": "1", "objkey": "40018_ZOË  "},
        dict.fromkeys(PERSON) | {"id": 3, "client": 100},
        PERSON | {"id": 4, "client": None},
    ]
    project.write("data/t.parquet", pa.Table.from_pylist(rows))
    project.job(*EVERY_DIRECTIVE, lookups={"states": STATES}).run()
    assert len(project.rows()) == 3
    assert [(row["tax_id"], row["state"], row["usr"]) for row in project.rows()] == [
        ("#########89", "TX", pseudonym("BOB")),
        ("1", "??", pseudonym("ZOË")),
        (None, "??", None),
    ]
    assert by_id(transformed(rows, *EVERY_DIRECTIVE, lookups={"states": STATES})) == project.rows()


ODD_VALUES = [1, 1.0, True, 10**40, float("nan"), Fraction(1, 3), {1, 2}, (1, "a"), {}]


@pytest.mark.parametrize("name", ["other", "renamed", "nested"])
def test_values_that_no_directive_changes_are_kept_whatever_they_are(name):
    blank = {"other": 0, "renamed": 0, "nested": 0}
    rows = [
        {"id": number, "ssn": "123", 7: "seven"} | blank | {name: value}
        for number, value in enumerate(ODD_VALUES)
    ]
    for row in rows:
        row["nested"] = {"kept": row["nested"], "zip": "00501"}
    directives = ["mask ssn right * 1", "rename renamed new", "mask nested.zip left * 1"]
    expected = repr(rows).replace("'123'", "'**3'").replace("00501", "0****")
    results = by_id(transformed(rows, *directives))
    assert repr(results) == expected.replace("renamed", "new")
    assert all(new["other"] is old["other"] for new, old in zip(results, rows, strict=True))


def test_each_row_keeps_its_own_keys_and_order_and_is_not_modified():
    rows = [{"id": 1, "a": "xy", "b": 2}, {"A ": "xy", "id": 2}, {"c": [], "a": "xy", "id": 3}]
    before = copy.deepcopy(rows)
    assert repr(by_id(transformed(rows, "mask a left * 1"))) == repr(before).replace("xy", "x*")
    assert rows == before


def test_a_value_has_one_pseudonym_whatever_its_type_and_its_neighbours():
    spellings = [
        (42, "42"),
        ("42  ", "42"),
        (np.int32(42), "42"),
        (Decimal("42.00"), "42"),
        (Decimal("4.2E+3"), "4200"),
        (Decimal("0.000000110"), "0.00000011"),
        (2**63, str(2**63)),
        (-(2**63), str(-(2**63))),
        (-(10**50), str(-(10**50))),
        (date(2024, 1, 31), "2024-01-31"),
        (UUID(int=171), "00000000-0000-0000-0000-0000000000ab"),
        (b"raw ", "raw "),
    ]
    rows = [{"id": number, "v": value} for number, (value, _) in enumerate(spellings)]
    assert [row["v"] for row in by_id(transformed(rows, "anonymize v"))] == [
        pseudonym(text) for _, text in spellings
    ]


def test_another_algorithm():
    unsalted = {"algorithm": "sha1", "key": None}
    assert transformed([{"c": "Oda Nobunaga"}], "anonymize c", anonymization=unsalted) == [
        {"c": "072643ff50ba49ea26cfcb3ca83978ecdbf74032"}
    ]


def test_truncate_keeps_each_kind_of_time():
    tokyo = ZoneInfo("Asia/Tokyo")
    pairs = [
        (datetime(2024, 3, 1, 5), datetime(2024, 3, 1)),
        (datetime(2024, 3, 1, 5, tzinfo=tokyo), datetime(2024, 3, 1, tzinfo=tokyo)),
        (datetime(1960, 3, 9, 5, tzinfo=UTC), datetime(1960, 3, 1, tzinfo=UTC)),
        (Timestamp(86400 * 40 + 0.5), Timestamp(86400 * 31)),
    ]
    rows = [{"id": number, "at": before} for number, (before, _) in enumerate(pairs)]
    results = [row["at"] for row in by_id(transformed(rows, "truncate at month"))]
    assert [(type(at), at) for at in results] == [(type(at), at) for _, at in pairs]


def test_the_only_key_can_be_dropped_and_anything_nullified():
    assert transformed([{"a": {1, 2}}], "nullify a", "rename a b") == [{"b": None}]
    assert transformed([{"a": 1}], "drop a") == [{}]


def test_paths_follow_renames_through_none_and_empty_lists():
    rows = [
        {"id": 1, "home": {"n": 1, "zip": "00501"}, "contacts": [{"email": "a", "x": 1}, None]},
        {"id": 2, "home": None, "contacts": []},
        {"id": 3, "home": {"zip": None}, "contacts": None},
        {"id": 4, "home": None, "contacts": ({"x": 1.5, "email": None}, {"email": "b", "x": ""})},
    ]
    directives = [
        "rename home address",
        "rename address.zip code",
        "calculate area SUBSTRING(address.code, 1, 3)",
        "drop address.code",
        "anonymize contacts[].email",
        "rename contacts[].x y",
    ]
    a, b = pseudonym("a"), pseudonym("b")
    assert by_id(transformed(rows, *directives)) == [
        {"id": 1, "address": {"n": 1}, "contacts": [{"email": a, "y": 1}, None], "area": "005"},
        {"id": 2, "address": None, "contacts": [], "area": None},
        {"id": 3, "address": {}, "contacts": None, "area": None},
        {
            "id": 4,
            "address": None,
            "contacts": ({"y": 1.5, "email": None}, {"email": b, "y": ""}),
            "area": None,
        },
    ]


def test_a_key_with_a_dot_wins_over_the_path():
    rows = [{"id": 1, "a.b": "xy", "a": {"b": "xy"}}, {"id": 2, "a": {"b": "xy"}}]
    assert transformed(rows[:1], "mask a.b left * 1", "drop a") == [{"id": 1, "a.b": "x*"}]
    assert transformed(rows[1:], "mask a.b left * 1") == [{"id": 2, "a": {"b": "x*"}}]
    with pytest.raises(Exception, match="would go out in clear"):
        transformed(rows, "mask a.b left * 1")


JSON = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text("ab", max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("vk"), inner),
    max_leaves=4,
)
WORD = st.none() | st.text("aé😀", max_size=4)
ITEM = st.none() | st.fixed_dictionaries({"v": WORD}, optional={"k": JSON, "items": JSON})
ROW = st.fixed_dictionaries(
    {"items": st.none() | st.lists(ITEM, max_size=3), "k": JSON}, optional={"v": JSON}
)


@settings(max_examples=5)
@given(st.lists(ROW, min_size=20, max_size=30))
def test_any_rows_against_a_plain_reference(rows):
    rows = [{"id": number} | row for number, row in enumerate(rows)]
    expected = json.loads(json.dumps(rows))
    for row in expected:
        row["renamed"] = row.pop("k")
        for item in filter(None, row["items"] or ()):
            item["v"] = item["v"] and item["v"][0] + "*" * (len(item["v"]) - 1)
    assert by_id(transformed(rows, "mask items[].v left * 1", "rename k renamed")) == expected


def test_more_rows_than_a_batch(monkeypatch):
    monkeypatch.setattr(packing, "BATCH_ROWS", 4)
    rows = [{"id": number, "v": number % 3} for number in range(14)]
    assert transformed(rows, "filter v not-in 1") == [row for row in rows if row["v"] != 1]


@pytest.mark.parametrize(
    ("row", "directive", "message"),
    [
        ({"social": "SECRET"}, "mask ssn right * 1", 'There is no column "ssn"'),
        ({"SECRET": 1}, "drop secrets", 'There is no column "secrets"'),
        ({"a": {"code": "SECRET"}}, "drop a.zip", 'There is no column "a.zip"'),
        ({"a": "SECRET"}, "drop a.zip", 'There is no column "a.zip"'),
        ({"a": [{"v": "x"}, {"w": "SECRET"}]}, "anonymize a[].v", r'has no "a\[\].v"'),
        ({"a": [{"v": "x"}, {"V": "SECRET"}]}, "anonymize a[].v", "would go out in clear"),
        ({"ssn": "12", "SSN": "SECRET"}, "mask ssn left * 1", '"SSN" would go out in clear'),
        ({"a": ["SECRET", 1]}, "anonymize a[]", "several types"),
        ({"a": {"SECRET"}}, "anonymize a", "Python set"),
        ({"a": 1.5, "b": "SECRET"}, "anonymize a", '"a" is double'),
        ({"a": "SECRET", "B": 1}, "rename a b", 'clashes with the column "B"'),
        ({"Ssn": "SECRET", "SSN": "SECRET"}, "drop ssn", "could be any of"),
        ("SECRET", "drop a", "not str"),
    ],
)
def test_a_row_that_does_not_fit_fails_and_shows_no_data(row, directive, message, caplog):
    with pytest.raises(JobError, match=message) as failure:
        transformed([row], directive)
    assert "SECRET" not in f"{failure.getrepr(style='native')}{caplog.text}"


def test_a_warning_is_logged_once(caplog):
    directives = ["calculate part SUBSTRING(ssn, 1, 1)", "mask ssn left * 1"]
    transformed([{"ssn": "12"}, {"ssn": None}], *directives)
    assert caplog.text.count('of the protected column "ssn" in clear') == 1


def test_each_directive_is_a_step_with_its_counts():
    rows = [PERSON, PERSON | {"client": 1}, PERSON | {"SSN": "1", "state": "Atlantis"}]
    directives = ["filter client in 100", "mask ssn right * 4", MAP]
    output = create(bounded(), rows) | Transform(directives, lookups={"states": STATES})
    assert counters(output) == {
        ("Pack", "rows.read"): 3,
        ("1. filter client", "filtered"): 1,
        ("1. filter client", "matched"): 2,
        ("2. mask ssn", "tooShort"): 1,
        ("3. map state", "misses"): 1,
        ("Unpack", "rows.filtered"): 1,
        ("Unpack", "rows.written"): 2,
    }
