"""redact without a model. The numbers are published test numbers, or made up."""

import json
import re
import sys
from datetime import date, datetime
from decimal import Decimal

import phonenumbers
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_xform.transforms.redaction import spans
from tests.changes import debezium
from tests.library.pipes import by_id, transformed
from tests.servers import Sqlite
from tests.transforms import redaction_scores
from tests.transforms.chains import TEXT, applied, batches, cells

IDENTIFIERS = {
    "EMAIL": """ada@example.com | Ada.O'Quill+news@mail.example.co.uk | jörg@müller.example
        | иван@пример.рф | ada [at] example [dot] com | ada%40example.com | 4155552671@example.org
        | "ada quill"@example.com | ada@[192.0.2.1] | www.ada@example.com""",
    "PHONE": """(212) 555-0142 | 212-555-0142 | 212.555.0142 | 1-800-555-0199 | 2125550142
        | 555-0142 | +1 212 555 0142 | +12125550142 | +1 (212) 555-0142 x204 | (212)555-0142x12
        | 001-212-555-0142 | 212\N{EN DASH}555\N{EN DASH}0142 | 020 7946 0958 | 07700900123
        | +44 (0)20 7946 0958 | 0044 20 7946 0958 | (+49) 30 901820 | 030/901820 | 030 / 90 18 20
        | 01 99 00 12 34 | 01.99.00.12.34 | 06-12-34-56-78 | 612 345 678 | (02) 5550 1234
        | +91 98765 43210 | 9876543210 | 447400123456 | (11) 91234-5678 | 8 (912) 345-67-89
        | 01\xa099\xa000\xa012\xa034 | ٠٥٠١٢٣٤٥٦٧ | 020 7946 0958 020 7946 0959""",
    "CARD": """4111111111111111 | 4111 1111 1111 1111 | 5555-5555-5555-4444 | 3782 822463 10005
        | 378282246310005 | 3056 930902 5904 | 4222222222222 | 4222 2222 2222 2
        | 4111.1111.1111.1111 | 6205 5000 0000 0000 004 | 2024 4111 1111 1111 1111
        | 4111 1111 1111 1111 737""",
    "IBAN": """DE89370400440532013000 | DE89 3704 0044 0532 0130 00 | gb82 west 1234 5698 7654 32
        | FR14 2004 1010 0505 0001 3M02 606 | NO93 8601 1117 947 | BE68-5390-0754-7034""",
    "NATIONAL_ID": """536-90-4399 | 536 90 4399 | 536904399 | 912-70-1234 | QQ 12 34 56 C
        | QQ123456C | 54362315K | X-2482300-W | RCCMNL83S18D969H | 2 95 10 99 126 111 93
        | 390.533.447-05 | 756.9217.0769.85 | 880320-0016 | 131052-308T | 36 574 261 809""",
    "IP": """192.0.2.1 | 10.0.0.255 | 192.168.001.001 | 203.100.113.200 | 2001:db8::1 | ::1
        | 2001:0DB8:85a3:0000:0000:8a2e:0370:7334 | ::ffff:192.0.2.1 | fe80:: | 64:ff9b::1.2.3.4""",
    "URL": """https://example.com | http://ada:pw@example.com:8080/a?b=c&d=4155552671#e
        | www.example.de/ada | example.org | example.me/ada | HTTP://192.0.2.1/""",
}
ORDINARY = """2024-01-31 | 31/01/2024 | 1/2/24 | 31.01.2024 | 2024-01-31T10:15:00.123456+01:00
    | 2024-01-31 10:15:00 | 20240131 | 31 January 2024 150 came | 01/02/2024-03/02/2024 | 1990-1995
    | 09:00-17:30 | 1999 2000 2001 2002 | 1,234,567.89 | 1.234.567,89 | 1 234 567 | $123456789
    | 125 450 321 € | 1.000.000.000 | 12345.67 | 3.14159265358979 | 1000-2000 | 1.2.3 | 10.0.19045
    | v1.2.3.4 | version 10.2.0.1 | 120.0.6099.109 | 3.11.7 | 42 | 123456 | 12345678 | 120/80
    | 1 2 3 4 5 6 7 8 | INV-2024-001234 | 1234 5678 9012 3456 | 1706696100000 | std::vector
    | 550e8400-e29b-41d4-a716-446655440000 | report.pdf | e.g. this | 3@5 | @ada | [EMAIL]
    | call on 2024-01-31 | call at 10:30 | card ending 1111 | 51.507351, -0.127758"""


def listed(text):
    return re.split(r"\s+\| ", text)


def redacted(notes, options="", **columns):
    return cells(applied([f"redact c {options}"], pa.record_batch({"c": notes, **columns})).batch)


@pytest.mark.parametrize("kind", IDENTIFIERS)
@pytest.mark.parametrize("frame", ["{}", "Sé 😀 ({}), or not.", "See {}.\nBye", "a,{}, b"])
def test_each_way_of_writing_an_identifier(kind, frame):
    found = listed(IDENTIFIERS[kind])
    results = dict(zip(found, redacted(list(map(frame.format, found))), strict=True))
    assert results == dict.fromkeys(found, frame.format(f"[{kind}]"))


@pytest.mark.parametrize(("style", "least"), [("E164", 1), ("INTERNATIONAL", 1), ("NATIONAL", 0.9)])
def test_a_mobile_number_of_every_country(style, least):
    """Some countries' national numbers are as short as an ordinary number."""
    examples = (
        phonenumbers.example_number_for_type(region, phonenumbers.PhoneNumberType.MOBILE)
        for region in phonenumbers.SUPPORTED_REGIONS
    )
    style = getattr(phonenumbers.PhoneNumberFormat, style)
    results = redacted([phonenumbers.format_number(each, style) for each in examples if each])
    left = [result for result in results if re.search(r"\d", result)]
    assert len(left) <= (1 - least) * len(results), left


def test_ordinary_numbers_stay():
    notes = [frame.format(each) for each in listed(ORDINARY) for frame in ("{}", "It is {}.")]
    assert redacted(notes) == notes


def test_identifiers_among_their_neighbours():
    expected = {
        "212-555-0142 212-555-0143,212-555-0144": "[PHONE] [PHONE],[PHONE]",
        "2024-01-31 020 7946 0958 10:30": "2024-01-31 [PHONE] 10:30",
        "4111 1111 1111 1111 12/26": "[CARD] 12/26",
        "BE68 5390 0754 7034 NO93 8601 1117 947 then": "[IBAN] [IBAN] then",
        "192.0.2.1:443 192.0.2.0/24 192.0.2.1-192.0.2.9": "[IP]:443 [IP]/24 [IP]-[IP]",
        "ssn536-90-4399 id_4111111111111111_x": "ssn[NATIONAL_ID] id_[CARD]_x",
        "请联系ada@example.com或13800138000谢谢": "请联系[EMAIL]或[PHONE]谢谢",
        "<ada@example.com>;bo@example.org": "<[EMAIL]>;[EMAIL]",
        "a\0ada@example.com\0\1": "a\0[EMAIL]\0\1",
        "4111 1111 1111 1111,25 or 4000 0044 2079 4608": "[CARD],25 or [CARD]",
        "Tel: 5550142": "Tel: [PHONE]",
        "card no. 4111 1111 1111 1112": "card no. [CARD]",
        "IBAN DE00 3704 0044 0532 0130 00": "IBAN [IBAN]",
        "passport X1234567": "passport [NATIONAL_ID]",
    }
    assert dict(zip(expected, redacted(list(expected)), strict=True)) == expected


def test_no_match_reaches_from_one_row_into_the_next():
    notes = ["ada@", "example.example", "212-555", None, "-0142", "", "Qu", "ill"]
    assert redacted(notes, "using n", n=["Quill"] * len(notes)) == notes


@settings(max_examples=25)
@given(batches(st.lists(TEXT.filter(lambda t: not re.search(r"[\d@.:]", t)), max_size=3).map(
    " ada@example.com ".join
)))  # fmt: skip
def test_all_else_is_left_as_it_is(batch):
    expected = [cell and cell.replace("ada@example.com", "[EMAIL]") for cell in cells(batch)]
    assert cells(applied(["redact c"], batch).batch) == expected


@pytest.mark.parametrize(
    "unit", ["1", "1 ", "1.", "0001 ", "a", "a.", "a@", "a:", "+1", "(1", "call ", "a.io+", "de11"]
)
def test_a_huge_repetitive_cell_is_searched_to_its_end(unit):
    """In quadratic time this would take minutes."""
    run = unit * (60_000 // len(unit))
    (result,) = redacted([f"{run}; ada@example.com Quill"], "using a b", a=["Quill"], b=[run[4:]])
    assert result.endswith("; [EMAIL] [REDACTED]")


@pytest.mark.parametrize(
    ("value", "gone", "kept"),
    [
        ("Ada Quill", "Ada Quill | ADA | quill | AdaQuill", "adapt | Canada | Quills | Ada2 | Bo"),
        ("Jörg Strauß", "JÖRG | Jorg | Jo\u0308rg | STRAUSS", "Jörgen"),
        ("Mary-Jo A. O'Brien", "mary | Jo | O\u2019Brien | obrien | Brien", "a | Joy"),
        ("René Yılmaz", "Rene\u0301 | YILMAZ", "Renee"),  # noqa: RUF001
        ("Анна", "АННА", "Жанна"),  # noqa: RUF001
        ("MRN-00417", "mrn-00417 | MRN 00417 | MRN00417", "MRN | MRN-004170"),
        (".*", "", "anything | .*"),
        (42, "42", "420 | 142 | 4.2 | 42.5 | A42 | 4 2"),
        (52000.0, "52000 | 52,000", "520000"),
        (Decimal("1234.500"), "1234.5 | 1,234.50", "1234"),
        (date(1980, 2, 1), "1980-02-01 | 01/02/1980 | 2/1/80 | 1 Feb 1980", "1980 | 2180 | 1"),
        (datetime(1980, 2, 22, 9), "February 22nd, 1980 | 19800222", "22 February 1981"),
        ("1980-02-11", "11.2.1980 | 11th of February 1980", "1980-02-12"),
        (None, "", "None | null"),
    ],
)
def test_using_removes_each_mention_and_no_longer_word(value, gone, kept):
    expected = {f"({each}).": "([REDACTED])." for each in listed(gone) if each}
    expected |= {each: each for each in listed(kept)}
    results = redacted(list(expected), "using v", v=[value] * len(expected))
    assert dict(zip(expected, results, strict=True)) == expected


def test_using_in_a_script_without_spaces():
    assert redacted(["昨天王小明来了"], "using v", v=["王小明"]) == ["昨天[REDACTED]来了"]


@settings(max_examples=25)
@given(st.lists(st.tuples(*[st.text("abAB ,", max_size=n) for n in (14, 3)]), min_size=1))
def test_using_agrees_with_a_pattern_for_each_row(rows):
    notes, names = [note for note, _ in rows], [re.sub("[ ,]", "", name) for _, name in rows]
    expected = [
        re.sub(rf"(?i)\b{name}\b", "[REDACTED]", note) if name else note
        for note, name in zip(notes, names, strict=True)
    ]
    assert redacted(notes, "using n", n=names) == expected


def test_rows_keep_their_own_values_across_portions(monkeypatch):
    monkeypatch.setattr(spans, "_PORTION_BYTES", 10)
    results = redacted(["Ada met Bo", None, "Ada met Bo"], "using n", n=["Ada", "Cy", "Bo"])
    assert results == ["[REDACTED] met Bo", None, "Ada met [REDACTED]"]


def test_a_run_uses_source_values_inside_lists_and_counts_by_kind(project):
    rows = [
        {"name": "Ada", "visits": [{"note": "Ada, Bo: 536-90-4399"}, {"note": "ada@example.com"}]},
        {"name": "Cy", "visits": []},
        {"name": "Bo", "visits": [{"note": None}, {"note": "Ada, Bo"}]},
    ]
    project.write("data/t.parquet", pa.Table.from_pylist(rows))
    report = project.job("nullify name", "redact visits[].note using name").run()
    assert [[visit["note"] for visit in row["visits"]] for row in project.rows()] == [
        ["[REDACTED], Bo: [NATIONAL_ID]", "[EMAIL]"],
        [],
        [None, "Ada, [REDACTED]"],
    ]
    said = json.dumps(report)
    assert all(n in said for n in ('"redacted": 2', '"nationalId": 1', '"email": 1', '"card": 0'))


def test_in_transform():
    rows = [
        {"id": 7, "note": "Ada is 7, at 192.0.2.1", "name": "Ada"},
        {"id": 8, "note": None, "name": None},
    ]
    results = by_id(transformed(rows, "redact note using name id"))
    assert [row["note"] for row in results] == ["[REDACTED] is [REDACTED], at [IP]", None]


def test_in_changes(project):
    sqlite = Sqlite(project.folder / "copy.db")
    first, second = ({"id": 1, "name": name, "note": "Ada or Bo"} for name in ("Ada", "Bo"))
    debezium.job(project, "redact note using name", "drop name", target=sqlite.settings)
    for at, event, note in [
        (1, debezium.event("c", 1, None, first), "[REDACTED] or Bo"),
        (2, debezium.event("u", 2, first, second), "Ada or [REDACTED]"),
    ]:
        debezium.write(project, f"{at}.json", event)
        project.run()
        assert [row[0] for row in sqlite.rows("SELECT note FROM t")] == [note]


@pytest.mark.parametrize(("path", "cell"), [("note", "{}"), ("note.text", '{{"text": "{}"}}')])
def test_verify_looks_for_the_identifiers_and_not_for_the_notes(project, path, cell):
    notes = ["All is well", "Call 212-555-0142, see example.com", "Write to ada@example.com"]

    def verified(others):
        table = pa.table({"note": list(map(cell.format, notes)), "other": others})
        project.write("data/t.parquet", table)
        project.job(f"redact {path}").run("--replace")
        return [(f["code"], f["column"]) for f in project.findings("verify")]

    assert verified(["All is well", "an example", "none"]) == []
    assert verified(["Was 212-555-0142", "a", "b"]) == [("leak", "other")]
    assert verified(["cc ada@example.com", "a", "b"]) == [("leak", "other")]


def test_verify_finds_a_name_that_redact_was_not_given(project):
    project.write("data/t.csv", "name,note\nAda Quill,Mrs Quill rang\n")
    project.job("anonymize name", "redact note").run()
    assert project.codes("verify") == ["leak"]
    project.job("anonymize name", "redact note using name").run("--replace")
    assert project.codes("verify") == []


@pytest.mark.parametrize("directive", ["redact n", "redact c using tags"])
def test_columns_of_the_wrong_type(project, directive):
    project.write("data/t.parquet", pa.table({"c": ["a"], "n": [1], "tags": [["a"]]}))
    assert project.job(directive).codes() == ["wrong-type"]


def test_a_model_without_the_extra_stops_the_job(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    project.write("data/t.csv", "c\nAda\n")
    assert 'pip install "beam-xform[ner]"' in project.job("redact c model some/name").failure(2)
    assert not project.out.exists()


def test_the_presidio_sentences(samples):
    sentences = redaction_scores.read(samples / "presidio/sentences.jsonl")
    shares = redaction_scores.shares_removed("redact c", sentences)
    for kind in ("EMAIL_ADDRESS", "CREDIT_CARD", "IBAN_CODE", "US_SSN", "IP_ADDRESS"):
        assert shares[kind] >= 0.98, kind
    assert shares["PHONE_NUMBER"] >= 0.85
    assert shares[redaction_scores.OTHER] < 0.02


def test_a_result_is_cut_to_a_declared_length_that_its_text_fitted(project):
    source = Sqlite(project.folder / "notes.db")
    source.execute(
        "CREATE TABLE t (id integer PRIMARY KEY, name text, note varchar(14));"
        "INSERT INTO t VALUES (1, 'Bo', 'Bo née Müller'), (2, 'Bo', 'Bo is over the limit'),"
        "(3, 'Bo', NULL)"
    )
    project.job("redact note using name", source=source.settings)
    notes = [row["note"] for row in project.previewed()]
    assert notes == ["[REDACTED] née", "[REDACTED] is over the limit", None]
