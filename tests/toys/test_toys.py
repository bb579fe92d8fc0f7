"""A new directive, or a new source, is one file and one line in its registry."""

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

from beam_xform import Transform, systems, transforms
from tests.changes import debezium
from tests.servers import sqlite  # noqa: F401 (fixture)
from tests.toys.initials import Initials

ROSTER = systems.System("roster", "A roster", "tests.toys.roster:RosterSource")


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setattr(transforms, "DIRECTIVES", (*transforms.DIRECTIVES, Initials))
    monkeypatch.setattr(systems, "SYSTEMS", (*systems.SYSTEMS, ROSTER))


def job(project, *directives):
    return project.job(*directives, table="people", source={"url": "roster://2"})


@pytest.mark.graph
def test_they_work_in_every_command(project):
    # The second column is read as the source gave it, under the name that it has by then.
    job(project, "mask family left * 0", "rename family last", "initials given with last")
    expected = [{"id": n, "given": "AQ", "last": "******"} for n in range(2)]
    assert project.codes("validate", "--strict") == []
    assert project.previewed() == expected
    assert project.run()["tables"]["people"]["transformations"][-1] == {"step": "initials given"}
    assert project.rows("people") == expected
    assert project.codes("verify") == []
    job(project, "mask family left * 0", "rename family last", "initials given with given")
    assert project.codes("verify") == ["changed-rows"]


@pytest.mark.parametrize(
    ("directive", "code"),
    [
        ("initials given with famly", "unknown-column"),
        ("initials given with id", "wrong-type"),
        ("initials given family", "syntax"),
    ],
)
def test_its_declarations_are_checked(project, directive, code):
    assert [f["code"] for f in job(project, directive).findings() if f["index"] == 0] == [code]


def test_the_key_checks_know_it(project, sqlite):  # noqa: F811
    tables = [{"table": "people", "primaryKey": ["given"]}]
    source, target = {"url": "roster://2"}, sqlite.settings
    project.job(
        "initials given with family", table="people", source=source, target=target, tables=tables
    )
    assert "key-not-distinct" in project.codes()


def test_the_source_says_what_it_cannot_do(project):
    assert "no-change-log" in project.job(source={"url": "roster://2"}, mode="changes").codes()
    assert "only be a source" in project.job(target={"url": "roster://2"}).failure(2)


def test_the_directive_works_in_a_pipeline_and_inside_lists():
    row = {"family": "Quill", "pets": [{"name": "Rex"}, {"name": "Tom"}]}
    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = pipeline | beam.Create([row]) | Transform(["initials pets[].name with family"])
        assert_that(rows, equal_to([row | {"pets": [{"name": "RQ"}, {"name": "TQ"}]}]))


def test_an_update_that_leaves_out_one_of_its_columns_stops_the_run(project, sqlite):  # noqa: F811
    def update(position, given, family):
        after = {"id": 1, "given": given, "family": family}
        debezium.write(project, f"{position}.json", debezium.event("u", position, after=after))

    debezium.job(project, "initials given with family", "drop family", target=sqlite.settings)
    update(1, "Ada", "Quill")
    update(2, debezium.PLACEHOLDER, debezium.PLACEHOLDER)
    project.run()
    update(3, "Eve", debezium.PLACEHOLDER)
    assert 'leaves out "family", which "given" needs' in project.failure(1)
    assert sqlite.rows("SELECT * FROM t") == [(1, "AQ")]
