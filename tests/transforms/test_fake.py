"""Users store stand-ins, so no expected value here may ever change."""

import hashlib
import hmac
import ipaddress
import itertools
import json
import re
import tomllib
import unicodedata
from functools import cache

import apache_beam as beam
import phonenumbers
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to
from click.testing import CliRunner
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given
from hypothesis import strategies as st
from stdnum import iban, luhn
from stdnum.de import idnr
from stdnum.es import ccc, dni
from stdnum.exceptions import InvalidComponent
from stdnum.fr import nir
from stdnum.iso7064 import mod_11_10
from stdnum.us import itin, ssn

from beam_xform import Transform, transforms
from beam_xform.cli import main
from beam_xform.transforms.directive import Inputs
from beam_xform.transforms.pseudonyms import Pseudonymiser
from tests.changes import debezium
from tests.servers import sqlite  # noqa: F401 (fixture)
from tests.support import ROOT
from tests.transforms.chains import applied, batches, cells, each
from tests.transforms.reference import subkey

LOCALES = ["en", "de", "fr", "es"]
PEOPLE = [f"person {number}" for number in range(300)]

# The construction, from the manual's text and its table of templates alone.

MANUAL = (ROOT / "docs/constructions.md").read_text("utf-8").partition("| Kind | Locale |")[2]
TEMPLATES = {
    (kind, locale): templates.replace("\\|", "|").split("`<br>`")
    for kind, locales, templates in re.findall(
        r"^\| `(\S+)` \| ([a-z, ]+) \| `(.*)` \|$", MANUAL, re.M
    )
    for locale in (LOCALES if locales == "all" else locales.split(", "))
}
KINDS = list(dict.fromkeys(kind for kind, _ in TEMPLATES))


@cache
def word_lists(locale):
    file = ROOT / f"beam_xform/transforms/fake/words/{locale}.toml"
    lists = tomllib.loads(file.read_text("utf-8"))
    return {name: [word.strip() for word in text.split(",")] for name, text in lists.items()}


@cache
def entries(field, locale):
    if "|" in field:
        return field.split("|")
    if bounds := re.fullmatch(r"(\d+)-(\d+)", field):
        return [f"{n:0{len(bounds[1])}}" for n in range(int(bounds[1]), int(bounds[2]) + 1)]
    if field == "mixed":
        return sorted("".join(row + row[:1]) for row in itertools.permutations("123456789", 8))
    name, is_ascii, _ = field.partition(":ascii")
    words = word_lists(locale)[name]
    bare = (unicodedata.normalize("NFD", word.casefold()) for word in words)
    return ["".join(c for c in word if "a" <= c <= "z") for word in bare] if is_ascii else words


def filled(template, draw, locale):
    numbers = (int.from_bytes(draw[at : at + 4]) for at in range(0, 32, 4))

    def entry(field):
        if field[1].startswith("tag:"):
            tag = draw[16:][: int(field[1][4:])]
            return "".join("0123456789abcdefghjkmnpqrstvwxyz"[byte % 32] for byte in tag)
        choices = entries(field[1], locale)
        return choices[next(numbers) % len(choices)]

    return re.sub(r"\{(.*?)\}", entry, template)


def checked(text, kind, locale):
    if kind == "iban":
        if locale == "fr":
            bank, branch, account = int(text[4:9]), int(text[9:14]), int(text[14:25])
            text = f"{text[:25]}{97 - (89 * bank + 15 * branch + 3 * account) % 97:02}"
        if locale == "es":
            text = text[:12] + ccc.calc_check_digits(text[4:].replace("?", "0")) + text[14:]
        return text.replace("??", iban.calc_check_digits(text.replace("?", "0")))
    if "?" not in text:
        return text
    by_locale = {"de": mod_11_10.calc_check_digit, "fr": nir.calc_check_digits}
    check = luhn.calc_check_digit if kind == "card" else by_locale.get(locale, dni.calc_check_digit)
    return text.rstrip("?") + check(text.rstrip("?"))


def fold(text):
    trimmed = re.sub(r"\A[^\S\x1c-\x1f]+|[^\S\x1c-\x1f]+\Z", "", text)
    return unicodedata.normalize("NFC", trimmed).casefold()


def stand_in(value, kind, locale="en", limit=999, domains=()):
    if not fold(value):
        return value
    key = subkey(f"fake {kind} {locale}", *domains, length=64)
    text = value.rstrip(" ") if kind in ("email", "username") else fold(value)
    nonce = hmac.digest(key[:32].hex().encode(), text.encode(), "sha256")[:12]
    stream = Cipher(algorithms.AES(key[32:]), modes.CTR(nonce + bytes(4))).encryptor()
    templates = TEMPLATES[kind, locale][kind == "ip" and ":" not in value :]
    while True:
        draw = stream.update(bytes(32))
        results = (checked(filled(each, draw, locale), kind, locale) for each in templates)
        result = next((result for result in results if len(result) <= limit), None)
        if result and fold(result) != fold(value):
            return result


def directive(arguments, limit=None):
    fake = transforms.parse(f"fake c {arguments}", 0, Pseudonymiser("sha256", "env:BEAM_XFORM_KEY"))
    fake.declared_length = limit
    return fake


def faked(values, arguments, limit=None):
    return directive(arguments, limit).change(pa.array(values), Inputs()).values.to_pylist()


def test_the_word_lists_are_frozen():
    content = json.dumps([word_lists(locale) for locale in LOCALES])
    assert hashlib.sha256(content.encode()).hexdigest() == (
        "c9c63cae03edded4e97be6c66cce6fec1435149918a00cf88efad112f6b353c1"
    )


def test_every_kind_in_every_locale_is_as_the_manual_says_and_as_it_always_was():
    assert len(TEMPLATES) == 14 * 4
    values, results = [*PEOPLE[:40], "::1", " Zoë Straße\t"], []
    for kind, locale in TEMPLATES:
        results.append(faked(values, f"{kind} locale {locale}"))
        assert results[-1] == [stand_in(value, kind, locale) for value in values], (kind, locale)
    assert hashlib.sha256(json.dumps(results).encode()).hexdigest() == (
        "b527e31d995231ee72cb861d46e73cf24c4105478b9a63edc33fa348929470d4"
    )


@given(batches(), st.sampled_from(["name", "email"]))
def test_any_text(batch, kind):
    result = applied([f"fake c {kind} domain lab"], batch).batch
    assert cells(result) == each(batch, lambda value: stand_in(value, kind, domains=["lab"]))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_blank_and_null_stay(kind):
    batch = pa.record_batch({"c": pa.array(["", " \t", None], kind)})
    assert cells(applied(["fake c email"], batch).batch) == ["", " \t", None]


def test_case_matters_only_where_values_must_stay_distinct():
    assert len(set(faked(["Weiß", " WEISS\n", "weiss"], "last-name"))) == 1
    assert len(set(faked(["Ada@x.org", "ada@x.org", " ada@x.org", "ada@x.org  "], "email"))) == 3


@pytest.mark.parametrize("locale", LOCALES)
def test_a_value_never_gets_itself(locale):
    """With 100 cities and 40 domains, some 40 first candidates are the value."""
    cities = [city.upper() for city in word_lists(locale)["city"]]
    for domain in range(40):
        results = faked(cities, f"city locale {locale} domain {domain}")
        assert all(fold(new) != fold(old) for new, old in zip(results, cities, strict=True))
    assert results == [stand_in(city, "city", locale, domains=["39"]) for city in cities]


@pytest.mark.parametrize(
    ("arguments", "fewest"),
    [*((f"name locale {each}", 110_001) for each in LOCALES), ("username", 200_000)],
)
def test_200000_people(arguments, fewest):
    people = pa.array(range(200_000)).cast(pa.string())
    results = directive(arguments).change(people, Inputs()).values
    assert len(results.unique()) >= fewest
    kind, _, locale = arguments.partition(" locale ")
    assert results[7].as_py() == stand_in("7", kind, locale or "en")


@pytest.mark.parametrize("locale", LOCALES)
def test_numbers_are_valid(locale):
    def made(kind, limit=None):
        return faked(PEOPLE, f"{kind} locale {locale}", limit)

    assert all(map(iban.is_valid, made("iban")))
    assert all(luhn.is_valid(card) and len(card) == 16 for card in made("card"))
    region = locale.upper().replace("EN", "US")
    for phone in made("phone") + made("phone", 11):
        assert phonenumbers.is_valid_number_for_region(phonenumbers.parse(phone, region), region)
    for number in made("ssn"):
        if locale == "en":
            assert not itin.is_valid(number)
            with pytest.raises(InvalidComponent):
                ssn.validate(number)
            assert ssn.is_valid(f"1{number[1:]}")
        elif locale == "de":  # Only the leading 0 of a test id sets it apart from a real one.
            assert number[0] == "0" and mod_11_10.is_valid(number)
            real = number[1:10] + "0"
            assert idnr.is_valid(real + mod_11_10.calc_check_digit(real))
        else:
            assert {"fr": nir, "es": dni}[locale].is_valid(number)


def test_addresses_are_reserved():
    networks = ["192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32"]
    values = [f"{start}{number}" for start in ("10.0.0.", "fe80::") for number in range(200)]
    for old, new in zip(values, map(ipaddress.ip_address, faked(values, "ip")), strict=True):
        assert new.version == ipaddress.ip_address(old).version
        assert any(new in ipaddress.ip_network(network) for network in networks)
    for email in faked(PEOPLE, "email locale fr"):
        assert re.fullmatch(r"[a-z]+\.[a-z]+\.[0-9a-z]{16}@example\.com", email)


@pytest.mark.parametrize(
    ("kind", "locale", "limits"),
    [
        ("name", "es", [10, 14, 20]),
        ("email", "de", [20, 23, 24, 28, 30, 34, 40, 60, 255]),
        ("username", "fr", [8, 15, 16, 18, 22, 40]),
        ("phone", "en", [10, 11, 12, 20]),
        ("company", "fr", [4, 12, 20]),
        ("ip", "en", [10, 14, 15, 23, 24, 45]),
        ("iban", "de", [22, 34]),
    ],
)
def test_a_limit_changes_only_what_does_not_fit(kind, locale, limits):
    values, arguments = [*PEOPLE[:100], "::1"], f"{kind} locale {locale}"
    results = {limit: faked(values, arguments, limit) for limit in limits}
    for limit in limits:
        assert results[limit] == [stand_in(value, kind, locale, limit) for value in values]
    for short, long in itertools.combinations(limits, 2):
        pairs = zip(results[short], results[long], strict=True)
        assert all(one == other for one, other in pairs if len(other) <= short)
        is_alike = directive(arguments, short).treatment == directive(arguments, long).treatment
        assert is_alike == (results[short] == results[long])


def test_en_is_the_default():
    assert directive("name").treatment == directive("NAME locale en", 99).treatment
    assert directive("name").treatment != directive("name locale de").treatment


@pytest.mark.parametrize(
    ("column", "kind", "problem"),
    [
        ("VARCHAR(28) UNIQUE", "email", None),
        ("VARCHAR(16) PRIMARY KEY", "username", None),
        ("VARCHAR(27)", "email", None),
        ("VARCHAR(27) UNIQUE", "email", "needs 28 characters or more"),
        ("VARCHAR(19)", "email", "needs 20 or more"),
        ("CHAR(15)", "card", "needs 16 or more"),
        ("TEXT PRIMARY KEY", "name", "could have the same key"),
        ("INTEGER", "postcode", "takes text columns"),
    ],
)
def test_validation(project, sqlite, column, kind, problem):  # noqa: F811
    sqlite.execute(f"CREATE TABLE t (c {column})")
    project.job(f"fake c {kind}", source=sqlite.settings, target={"url": "sqlite:///out.db"})
    messages = [each["message"] for each in project.findings() if each["severity"] == "error"]
    assert [problem in message for message in messages] == [True] * bool(problem)


def test_every_command_keeps_to_the_declared_length(project, sqlite):  # noqa: F811
    sqlite.execute("CREATE TABLE t (c VARCHAR(30)); INSERT INTO t VALUES ('ada@x.org')")
    expected = stand_in("ada@x.org", "email", limit=30, domains=["acme"])
    project.job("fake c email", source=sqlite.settings, anonymization={"domain": "acme"}).run()
    assert project.rows() == project.previewed() == [{"c": expected}]
    assert project.codes("verify") == []
    arguments = ["translate", str(project.job_path), "t.c"]
    assert CliRunner().invoke(main, arguments, input="ada@x.org\n").stdout == f"{expected}\n"


def test_changes(project, sqlite):  # noqa: F811
    debezium.job(project, "fake c name", target=sqlite.settings)
    for position, (operation, name) in enumerate([("c", "Ada"), ("u", "Grace")], 1):
        event = debezium.event(operation, position, after={"id": 1, "c": name})
        debezium.write(project, f"{position}.json", event)
        project.run()
        assert sqlite.rows("SELECT c FROM t") == [(stand_in(name, "name"),)]


def test_transform():
    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = pipeline | beam.Create([{"c": "Ada"}]) | Transform(["fake c iban locale fr"])
        assert_that(rows, equal_to([{"c": stand_in("Ada", "iban", "fr")}]))


def test_stand_ins_that_are_real_names_are_no_leak(project):
    names = word_lists("en")["first"]
    documents = [json.dumps({"name": name, "n": 1}) for name in names]
    project.write("data/t.parquet", pa.table({"c": names, "d": names, "doc": documents}))
    project.job("fake c first-name", "nullify d", "fake doc.name first-name").run()
    for name, row in zip(names, project.rows(), strict=True):
        assert row["c"] == json.loads(row["doc"])["name"] == stand_in(name, "first-name")
    assert project.codes("verify") == []


def test_verify_finds_a_row_left_in_clear(project):
    emails = [f"{number}@x.org" for number in range(20)]
    project.write("data/t.parquet", pa.table({"c": emails}))
    project.job("fake c email").run()
    rows = [{"c": emails[0]}, *project.rows()[1:]]
    project.write(project.parts()[0], pa.Table.from_pylist(rows))
    assert "leak" in project.codes("verify")
