"""Flags, names, keys and parameters may be added, but never removed, renamed or redefined."""

import pytest

from tests.released import breaks, released, surface
from tests.support import ROOT


@pytest.mark.parametrize("part", released("surface"))
def test_the_surface_has_only_grown(part):
    assert breaks(released("surface")[part], surface.describe(ROOT)[part]) == []


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ({"--rows": {"required": False, "default": 5}, "job": {"required": True}}, []),
        ({"--rows": {"required": False, "default": 5}, "job": {"required": False}}, []),
        ({"job": {"required": True}, "--count": {"required": False}}, ["/--rows is gone"]),
        (
            {"--rows": {"required": True, "default": 9}, "job": {"required": True}},
            ["/--rows/required was False, and is True", "/--rows/default was 5, and is 9"],
        ),
        (
            {"--to": {"required": True}},
            ["/--rows is gone", "/job is gone", "/--to is new, and required"],
        ),
    ],
)
def test_what_counts_as_a_break(now, expected):
    then = {"--rows": {"required": False, "default": 5}, "job": {"required": True}}
    assert breaks(then, now) == expected


@pytest.mark.parametrize(("name", "value"), surface.TEMPLATE_VALUES)
def test_the_template_still_accepts(name, value):
    assert surface.template_accepts(ROOT, name, value)


def test_exit_statuses(project):
    assert surface.exit_statuses(project) == released("exit-statuses")
