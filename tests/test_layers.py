"""Imports point one way."""

import ast

from tests.support import ROOT

LAYERS = [
    {"errors", "systems"},
    {"model", "monitor"},
    {"storage"},
    {"job"},
    {"connectors", "transforms"},
    {"plan"},
    {"engine"},
    {"pipeline", "editor"},
    {"cli"},
]
RANKS = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("beam_xform"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


def test_each_package_imports_only_from_those_below_it():
    upward = [
        (str(path.relative_to(ROOT)), other)
        for path in (ROOT / "beam_xform").rglob("*.py")
        if (own := path.relative_to(ROOT).parts[1].removesuffix(".py"))[0] != "_"
        for other in imported(path)
        if other != own and RANKS[other] >= RANKS[own]
    ]
    assert upward == []
