"""A suite that nothing runs would go stale."""

import json
import re
from xml.etree import ElementTree

import pytest

from benchmarks.chart import chart
from benchmarks.directives import GOALS, time_directives
from benchmarks.race import Entrant
from tests.support import KEY, ROOT, cli

IMPORT, TWO_TABLES = "`import apache_beam`", "2 tables, two directives each"


def test_the_directives_suite_times_each_of_them(capsys, monkeypatch):
    monkeypatch.setenv("BEAM_XFORM_KEY", KEY)
    time_directives(rows=2000, turns=1)
    assert capsys.readouterr().out.split("`")[1::2] == list(GOALS)


@pytest.fixture
def suite(tmp_path, monkeypatch, capsys):
    """Runs a suite on 2,000 rows, and gives the names in its tables."""
    pytest.importorskip("duckdb", reason="the benchmark extra is not installed")
    from benchmarks.__main__ import main
    from benchmarks.reference import PRODUCT

    def measured(entrant, in_a_process=Entrant.measured):
        """The product runs in this process, as each start would take seconds."""
        if list(entrant.command[: len(PRODUCT)]) != PRODUCT:
            return in_a_process(entrant)
        result = cli(*entrant.command[len(PRODUCT) :])
        assert result.exit_code == 0, result.output
        return 1.0, 1.0, 1.0

    def run(name, *flags, turns=1):
        main([name, "--rows=2000", f"--turns={turns}", f"--folder={tmp_path}", *flags])
        return re.findall(r"^\| (.*?) \| \d", capsys.readouterr().out, re.M)

    monkeypatch.setenv("BEAM_XFORM_KEY", KEY)  # This also undoes the suite's own setting.
    monkeypatch.setattr(Entrant, "measured", measured)
    monkeypatch.setattr("os.sync", lambda: None)
    return run


@pytest.mark.parametrize(
    ("name", "entrants"),
    [
        ("formats", ["Parquet", "JSON Lines", "Avro"]),
        ("memory", ["400 rows", "400 rows and a lookup of 100", "2,000 rows"]),
        ("small-files", [IMPORT, "2 files"]),
        ("verify", ["run", "verify"] * 2),
    ],
)
def test_a_suite_races_its_entrants(suite, name, entrants):
    assert suite(name, turns=0) == []
    assert suite(name) == entrants


@pytest.mark.parametrize(
    ("name", "entrants"),
    [
        ("options", ["The reference job", "One worker", "hmac-sha256"]),
        ("plain-copy", ["beam-xform", "Polars, with no transforms"] * 2),
        ("row-at-a-time", ["beam-xform", "Beam, a row at a time"]),
        ("small-jobs", [IMPORT, "`--help`", "`validate`", "The README's example", TWO_TABLES]),
        ("verify-tables", ["run", "verify"] * 2),
    ],
)
@pytest.mark.long
def test_a_slower_suite_races_its_entrants(suite, name, entrants):
    assert suite(name) == entrants


def test_the_peers_give_the_same_rows_and_leave_figures_for_the_chart(suite, tmp_path):
    assert suite("peers") == ["beam-xform", "DuckDB", "Polars"] * 2
    assert chart(json.loads((tmp_path / "peers.json").read_text())).count("<rect") == 6


def test_other_rows_than_a_peer_gives_stop_the_race(suite, monkeypatch):
    monkeypatch.setattr("benchmarks.suites.KEY", "the peers get another key")
    with pytest.raises(SystemExit, match="differ"):
        suite("peers")


@pytest.mark.parametrize(
    ("name", "flags", "entrants"),
    [
        ("postgres", [], ["beam-xform", "A `COPY` pipe of the output rows"]),
        ("backlog", [f"--against={ROOT}"], ["beam-xform", "The other checkout"] * 2),
        ("one-transaction", [], ["beam-xform"] * 2),
        ("staging", [], ["`pg_dump` into `psql`", "beam-xform"]),
        ("follow", [], ["To PostgreSQL", "To SQLite"]),
    ],
)
@pytest.mark.long
def test_a_suite_races_on_postgres(suite, monkeypatch, name, flags, entrants):
    monkeypatch.setenv("PGPASSWORD", "")  # This undoes the suite's own setting.
    assert suite(name, *flags) == entrants


def test_bars_are_as_long_as_their_times():
    seconds = {"From <one>": {"beam-xform": 10, "Polars": 20}, "From two": {"Polars": 40}}
    drawn = ElementTree.fromstring(chart({"rows": 5, "machine": "R&D's", "seconds": seconds}))
    lengths = [float(bar.get("width")) for bar in drawn.findall("{*}rect")]
    assert [length / lengths[0] for length in lengths] == [1, 2, 4]
