"""A suite that nothing runs would go stale."""

from benchmarks.directives import GOALS, time_directives
from tests.support import KEY


def test_the_directives_suite_times_each_of_them(capsys, monkeypatch):
    monkeypatch.setenv("BEAM_XFORM_KEY", KEY)
    time_directives(rows=2000, turns=1)
    assert capsys.readouterr().out.split("`")[1::2] == list(GOALS)
