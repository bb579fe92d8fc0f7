"""Every kind of source gives the subset that plain Python works out."""

import json

import pytest

from beam_xform.engine.subset import choosing, table
from tests.subset.worlds import World


def assert_gives_the_subset(project, world, keys):
    report = project.job(**keys, target={"format": "jsonl"}, subset=world.seeds).run()
    for name, rows in world.expected().items():
        assert sorted(project.rows(name), key=json.dumps) == sorted(rows, key=json.dumps), name
        total = len(world.tables[name].rows)
        kept = {"kept": len(rows), "total": total, "totalIsEstimate": False}
        assert report["tables"][name]["subset"] == kept


@pytest.mark.parametrize("number", range(1, 5))
def test_from_a_database(project, database, number, monkeypatch):
    monkeypatch.setattr(table, "VALUES_PER_SEARCH", 12)
    world = World(number)
    assert_gives_the_subset(project, world, world.create_in(database))


@pytest.mark.parametrize("number", range(1, 5))
def test_from_files(project, number, monkeypatch, small_chunks):
    monkeypatch.setattr(choosing, "REMEMBERED_BYTES", 1500)
    world = World(number)
    assert_gives_the_subset(project, world, world.write_to(project))


@pytest.mark.graph
def test_on_the_real_graph(project, sqlite):
    world = World(3)
    assert_gives_the_subset(project, world, world.create_in(sqlite))
    assert project.codes("verify") == []
