import uuid
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from click.testing import CliRunner

from beam_xform.cli import main
from tests.support import KEY
from tests.transforms.reference import pseudonym, scrambled_integer, scrambled_text, token

AN_ID = uuid.UUID("123e4567-e89b-42d3-a456-426614174000")


@pytest.fixture
def translate(project, monkeypatch):
    monkeypatch.setenv("BEAM_XFORM_KEY", KEY)
    columns = {
        "id": pa.array([1], pa.int16()),
        "name": ["Ada"],
        "born": [date(1815, 12, 10)],
        "paid": [Decimal("10.00")],
        "ref": pa.array([AN_ID.bytes], pa.uuid()),
        "doc": ['{"a": {"b": "x"}, "c": 1}'],
        "raw": [b"\xff"],
        "home": [{"zip": "00501", "city": "Bath"}],
    }
    project.write("data/t.parquet", pa.table(columns))

    def run(directives, column, lines, *flags, status=0, **keys):
        """Gives the output or, if it is to fail, the message."""
        arguments = ["translate", str(project.job(*directives, **keys).job_path), column, *flags]
        result = CliRunner().invoke(main, arguments, input=lines, catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert not (status and result.stdout)
        return result.stderr if status else result.stdout

    return run


@pytest.mark.parametrize(
    ("directives", "column", "value", "result"),
    [
        (["scramble id"], "t.id", "-4200", scrambled_integer(-4200)),
        (["scramble ref"], "t.ref", AN_ID, scrambled_text(str(AN_ID))),
        (["scramble home.zip"], "T.home.zip", "00501", scrambled_text("00501")),
        (["rename name n", "encrypt n"], "t.n", " Zoë  ", token(" Zoë  ".encode())),
        (["scramble doc.a.b", "nullify doc.c"], "t.doc.A.b", "ab-12", scrambled_text("ab-12")),
        (["encrypt born"], "t.born", "2024-01-31", token(b"2024-01-31")),
        (["encrypt paid"], "t.paid", "1.50", token(b"1.5")),
        (["encrypt raw"], "t.raw", "/w==", token(b"\xff")),
        (["scramble id", "encrypt id"], "t.id", "42", token(b"%d" % scrambled_integer(42))),
    ],
)
def test_there_and_back(translate, directives, column, value, result):
    assert translate(directives, column, f"{value}\n\n{value}") == f"{result}\n\n{result}\n"
    assert translate(directives, column, f"\n{result}\n", "--reverse") == f"\n{value}\n"
    assert translate(directives, column, "") == translate(directives, column, "", "--reverse") == ""


def test_values_are_read_as_the_columns_type(translate):
    lines = "\ufeff007\r\n7\r\n"
    expected = f"{pseudonym('7', 'lab')}\n" * 2
    assert translate(["anonymize id"], "t.id", lines, "--domain", "lab") == expected


def test_a_whole_document(translate):
    expected = f'{{"c": {scrambled_integer(4200)}}}\n'
    assert translate(["scramble doc.c"], "t.doc", '{"c": 4200}') == expected


def test_lookups_and_conditions_on_the_column_itself(translate):
    directives = ["map name l a b", {"directive": "mask name left * 0", "when": "name in Eve"}]
    lookups = {"l": [{"a": "Ada", "b": "two\nlines"}]}
    assert translate(directives, "t.name", "Ada\nEve\n", lookups=lookups) == "two\\nlines\n***\n"


def test_an_altered_token_is_an_error_that_names_its_line(translate):
    good = token(b"Ada")
    spare_bits = good[:-1] + chr(ord(good[-1]) + 1)
    for bad in [spare_bits, good[::-1], good[:-1], f"{good}=", f" {good}", "é", token(b"Ada", "x")]:
        message = translate(["encrypt name"], "t.name", f"{good}\n{bad}\n", "--reverse", status=1)
        assert "Line 2: encrypt (entry 1) cannot reverse" in message


@pytest.mark.parametrize(
    ("column", "line", "reason"),
    [("id", b"70000", "no int16"), ("name", "Zoë".encode(), "ASCII"), ("name", b"Zo\xeb", "UTF-8")],
)
def test_a_bad_line_is_named_and_not_quoted(translate, column, line, reason):
    message = translate([f"scramble {column}"], f"t.{column}", b"1\n" + line, status=1)
    assert "Line 2" in message
    assert reason in message
    assert line[:2].decode() not in message


@pytest.mark.parametrize(
    ("directives", "arguments", "reason"),
    [
        (["anonymize name"], "t.name --reverse", "anonymize (entry 1) cannot be reversed"),
        (["shift born 9 by id"], "t.born", 'also reads "id"'),
        ([{"directive": "scramble name", "when": "id in 1"}], "t.name", 'also reads "id"'),
        ([{"directive": "nullify home.zip", "when": "home.city in X"}], "t.home.zip", "home.city"),
        ([{"directive": "scramble id", "when": "id > 1"}], "t.id --reverse", "cannot be reversed"),
        (["drop doc.a"], "t.doc.a.b", "drops this path"),
        (["drop doc.a"], "t.doc.a", "drops this path"),
        (["anonymize doc"], "t.doc.a", "more or less"),
        (["scramble doc.c"], "t.doc --reverse", "cannot be reversed"),
        (["drop name"], "t.name", "drops"),
        (["scramble home.zip"], "t.home", "by its path"),
        (["calculate u SUBSTRING(name, 1, 1)"], "t.u", "is calculated"),
        ([], "t.nam", 'Did you mean "name"'),
        ([], "x.name", 'no table "x"'),
        ([], "name", "TABLE.COLUMN"),
    ],
)
def test_what_cannot_be_translated(translate, directives, arguments, reason):
    column, *flags = arguments.split()
    assert reason in translate(directives, column, "1\n", *flags, status=2)
