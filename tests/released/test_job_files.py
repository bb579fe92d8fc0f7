"""Stored job files mean the same, and keep their digests."""

import json

import pytest

from tests.released import FIXTURES, job_files, released

JOBS = sorted([*job_files.WRITTEN_FOR_THE_TESTS.iterdir(), *(FIXTURES / "examples").iterdir()])


@pytest.mark.parametrize("path", JOBS, ids=lambda path: path.stem)
def test_a_job_means_the_same_to_the_letter(path):
    assert job_files.meaning(path) == released("meanings")[path.stem]


def test_the_jobs_set_every_released_key_between_them():
    meanings = map(json.loads, released("meanings").values())
    used = {path for meaning in meanings for path in keys_in(meaning)}
    offered = set(keys_of({"keys": released("surface")["job-keys"]}))
    assert offered - used == {("name",), ("description",), ("$schema",)}


def keys_in(value, path=()):
    if isinstance(value, list):
        for item in value:
            yield from keys_in(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            # The names of lookups are the user's own, and not keys.
            inner = path if path == ("lookups",) and isinstance(item, dict) else (*path, key)
            yield inner
            yield from keys_in(item, inner)


def keys_of(node, path=()):
    for key, inner in node.get("keys", {}).items():
        yield (*path, key)
        yield from keys_of(inner, (*path, key))
    for container in node.keys() & {"array of", "object of"}:
        yield from keys_of(node[container], path)
