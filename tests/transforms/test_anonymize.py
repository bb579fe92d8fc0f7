"""The options of anonymize, and domains."""

import hashlib
import unicodedata
from datetime import date, timedelta

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_xform import Transform
from tests.library.pipes import bounded, collected, create, finished
from tests.transforms import reference
from tests.transforms.chains import applied, batches, cells, each
from tests.transforms.reference import pseudonym

KEYED = ["anonymize a", "scramble s", "encrypt e", "shift d 9999 by s"]
ROW = {"a": "BOB", "s": 123456789, "e": "BOB", "d": date(2024, 1, 31)}


def keyed_row(*domains):
    return {
        "a": pseudonym("BOB", *domains),
        "s": reference.scrambled_integer(ROW["s"], *domains),
        "e": reference.token(b"BOB", *domains),
        "d": ROW["d"] + timedelta(reference.offset("123456789", 9999, *domains)),
    }


@given(batches(st.text("aAZ@ \t\n\xa0\u2003ßẞİΣςEé\u0301ﬁ😀", max_size=8)))
def test_lower(batch):
    def expected(value):
        folded = unicodedata.normalize("NFC", value.strip()).casefold()
        return folded and pseudonym(folded)

    assert cells(applied(["anonymize c lower"], batch).batch) == each(batch, expected)


def test_options_come_in_any_order_and_suit_any_type():
    chunk = applied(["anonymize c domain lab length 9 lower"], pa.record_batch({"c": [42, None]}))
    assert cells(chunk.batch) == [pseudonym("42", "lab")[:9], None]


def test_a_length_beyond_the_digest_is_refused(project):
    project.write("data/t.csv", "c\nBOB\n")
    assert project.job("anonymize c length 64").codes() == []
    assert project.job("anonymize c length 65").codes() == ["syntax"]


@pytest.mark.parametrize(
    ("length", "chances"),
    [(6, ["3%", "over 99%"]), (12, ["1 in 560,000,000", "1 in 560 "]), (32, ["1 in 6.8e+26"])],
)
def test_validate_gives_the_chance_of_a_collision_on_a_key(project, length, chances):
    project.write("data/t.csv", "id,c\n1,2\n")
    directives = [f"anonymize {column} length {length}" for column in ("id", "c")]
    [finding] = project.job(*directives, tables=[{"table": "t", "primaryKey": ["id"]}]).findings()
    assert (finding["code"], finding["column"]) == ("may-collide", "id")
    assert all(chance in finding["message"] for chance in chances)


@pytest.mark.parametrize("option", ["lower", "length 1"])
def test_a_database_refuses_keys_that_became_equal(project, option):
    project.write("data/t.csv", "id\n" + "\n".join("abcdefghijklmnopqA"))
    tables = [{"table": "t", "primaryKey": ["id"]}]
    project.job(f"anonymize id {option}", tables=tables, target={"url": "sqlite:///out.db"})
    assert 'Two rows of t have the same ("id")' in project.failure(1)


def test_each_domain_has_its_own_results_and_fingerprint(project):
    project.write("data/t.parquet", pa.Table.from_pylist([ROW]))
    fingerprints = set()
    for in_job, flags, domains in [
        (None, [], []),
        ("lab", [], ["lab"]),
        ("lab", ["--domain", "Lab"], ["Lab"]),
    ]:
        report = project.job(*KEYED, anonymization={"domain": in_job}).run(*flags)
        assert project.rows() == [keyed_row(*domains)]
        fingerprints.add(report["keyFingerprint"])
    assert len(fingerprints) == 3


@pytest.mark.graph
def test_the_domain_reaches_the_workers(project):
    project.write("data/t.parquet", pa.Table.from_pylist([ROW]))
    project.job(*KEYED).run("--domain", "lab")
    assert project.rows() == [keyed_row("lab")]


def test_transform_takes_a_domain():
    output = create(bounded(), [ROW]) | Transform(KEYED, anonymization={"domain": "lab"})
    finished(output)
    assert collected == [keyed_row("lab")]


def test_a_calculated_pseudonym_is_in_the_jobs_domain(project):
    project.write("data/t.csv", "c\nxBOB\n")
    project.job("calculate u ANON_SUBSTRING(c, 2, 3)", "drop c")
    assert project.previewed("--domain", "lab") == [{"u": pseudonym("BOB", "lab")}]


def test_a_plain_hash_in_a_domain(project):
    project.write("data/t.csv", "c\nBOB\n")
    project.job("anonymize c domain lab", anonymization={"algorithm": "sha1"})
    salted = reference.subkey("anonymize", "lab").hex() + "BOB"
    assert project.previewed() == [{"c": hashlib.sha1(salted.encode()).hexdigest()}]


def test_an_empty_domain_is_refused(project):
    project.write("data/t.csv", "c\nBOB\n")
    assert "domain" in project.job("anonymize c").failure(2, "--domain", "")


@pytest.mark.parametrize(
    ("directive", "domain"),
    [*((d, None) for d in ["anonymize a domain x", *KEYED[1:]]), (KEYED[0], "x")],
)
def test_a_subkey_needs_a_strong_key_whatever_the_algorithm(project, directive, domain):
    project.write("data/t.parquet", pa.Table.from_pylist([ROW]))
    for key, code in [
        (None, "missing-key"),
        (f"file:{project.write('key', 'short')}", "short-key"),
    ]:
        project.job(directive, anonymization={"algorithm": "sha256", "key": key, "domain": domain})
        assert project.codes() == [code]


def test_a_parameter_fills_the_job_s_domain_and_is_refused_in_a_directive_s(project):
    project.write("data/t.csv", "c\nBOB\n")
    project.job("anonymize c length 16", anonymization={"domain": "${to}"})
    assert project.previewed("--param", "to=acme") == [{"c": "f8917ab5080f9b53"}]
    assert "Pass --param to=VALUE" in project.failure(2)
    assert "must not be empty" in project.failure(2, "--param", "to=")
    assert "Use --domain" in project.job("anonymize c domain ${to}").failure(2, "--param", "to=a")
