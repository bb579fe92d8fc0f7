"""The graph names each directive while there are few, and stops growing when there are many."""

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

from beam_xform import Job, Replicate, Transform

STATES = [{"long": "Ohio", "short": "OH"}]


def tables(project, count):
    for number in range(count):
        project.write(f"data/t{number}.csv", f"id,state\n{number}0,Ohio\n")
    directives = [
        "mask id right * 1",
        "map state states long short",
        "calculate n SUBSTRING(state, 1, 3)",
    ]
    blocks = [{"tableName": f"t{n}", "columnTransformations": directives} for n in range(count)]
    return project.job(tableTransformations=blocks, lookups={"states": STATES})


def steps(project):
    pipeline = beam.Pipeline("FnApiRunner")
    _ = pipeline | Replicate(Job.load(project.job_path))
    return {step.unique_name for step in pipeline.to_runner_api().components.transforms.values()}


def test_each_directive_of_a_few_tables_is_a_step(project):
    named = {name for name in steps(tables(project, 2)) if "Table t1/" in name}
    labels = ["Set source values aside", "1. mask id", "2. map state", "3. calculate n", "Write"]
    assert named == {f"Replicate/Table t1/{label}" for label in labels}


def test_tables_may_share_steps_without_any_lookup(project):
    tables(project, 21)
    blocks = [{"tableName": f"t{n}", "columnTransformations": ["drop id"]} for n in range(21)]
    assert "Replicate/All tables/Directives" in steps(project.job(tableTransformations=blocks))


def test_more_tables_add_no_step(project):
    assert (
        len(steps(tables(project, 21)))
        == len(steps(tables(project, 60)))
        < len(steps(tables(project, 3)))
    )


@pytest.mark.graph
def test_tables_that_share_steps_keep_their_own_rows_and_counts(project):
    report = tables(project, 21).run()
    assert project.rows("t20") == [{"id": "**0", "state": "OH", "n": "Ohi"}]
    assert report["tables"]["t3"]["transformations"][1] == {"step": "map state", "misses": 0}
    assert project.codes("verify") == []


@pytest.mark.graph
def test_two_thousand_directives_on_one_table(project):
    renames = [f"rename c{n} c{n + 1}" for n in range(1999)]
    project.write("data/t.csv", "c0\nOhio\n")
    project.job(*renames, "map c1999 states long short", lookups={"states": STATES}).run()
    assert project.rows() == [{"c1999": "OH"}]


def test_hundreds_of_directives_in_a_transform():
    with beam.Pipeline("FnApiRunner") as pipeline:
        renames = Transform([f"rename c{n} c{n + 1}" for n in range(300)])
        assert_that(pipeline | beam.Create([{"c0": 1}]) | renames, equal_to([{"c300": 1}]))
