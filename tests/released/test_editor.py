"""The editor takes the same requests, and saves the same job for them."""

import pytest

from tests.released import breaks, editor, released


def test_a_visit_goes_as_it_did(project):
    pytest.importorskip("flask", reason="the editor extra is not installed")
    assert breaks(released("editor"), editor.visit(project)) == []
