import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.job.cdap.exports import (
    converted,
    files,
    mapper,
    pipeline,
    save,
    schema,
    sink,
    stage,
)

STATES = [{"long": "Alabama", "short": "AL"}, {"long": "Alaska", "short": "AK"}]
TWO_COLUMNS = files(schema=schema("id", "state"))


def mapped(project, values, *mappers, column="c"):
    project.write("data/in.parquet", pa.table({column: pa.array(values, pa.string())}))
    source = files(path="data/in.parquet", format="parquet")
    return [row[column] for row in save(project, pipeline(source, *mappers, sink())).previewed()]


def test_a_folder_of_delimited_files_through_a_mapper(project):
    project.write("data/part-r-00000", "ID|STATE|x\n1|Alabama|a\n2|Atlantis|b\n")
    project.write("data/part-r-00001", "ID|STATE|x\n3||c\n")
    project.write("data/_SUCCESS", "")
    project.write("data/old/part-r-00000", "ID|STATE|x\n4|Alaska|d\n")
    source = files(
        path="file://${root}/data/",
        format="delimited",
        delimiter="|",
        skipHeader="true",
        schema=schema(id="long", state=["string", "null"], note="string"),
    )
    export = pipeline(
        source, mapper(STATES, "state:long:short:??"), sink(schema=schema("id", "state"))
    )
    save(project, export).run("--param", f"root={project.folder}")
    assert project.rows() == [
        {"id": 1, "state": "AL"},
        {"id": 2, "state": "??"},
        {"id": 3, "state": "??"},
    ]
    source["plugin"]["properties"]["recursive"] = "true"
    assert len(save(project, export).previewed("--param", f"root={project.folder}")) == 4


def test_the_bare_config_and_its_job_file_agree(project):
    project.write("data/in.csv", "1,Alaska\n")
    config = pipeline(TWO_COLUMNS, mapper(STATES, "state:long:short:"), sink(format="csv"))[
        "config"
    ]
    expected = [{"id": "1", "state": "AK"}]
    assert save(project, config).previewed() == expected
    assert project.codes() == ["header-written"]
    assert save(project, converted(project, config)).previewed() == expected


def test_another_folder_as_the_source(project):
    project.write("copy/anything.txt", "1,Alaska\n")
    export = pipeline(TWO_COLUMNS, mapper(STATES, "state:long:short"), sink())
    rows = save(project, export).previewed("--source", project.folder / "copy")
    assert rows == [{"id": "1", "state": "AK"}]


def test_the_schema_selects_and_types_columns(project):
    project.write("data/in.json", '{"price": 1.5, "day": "2024-01-31", "secret": "x"}\n')
    price = {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}
    fields = schema(price=price, day=[{"type": "int", "logicalType": "date"}, "null"])
    source = files(path="data/in.json", format="json", schema=fields)
    result = save(project, pipeline(source, sink(format="parquet"))).succeeds("validate", "--json")
    columns = json.loads(result.stdout)["tables"][0]["columns"]
    assert [column["targetType"] for column in columns] == ["decimal(5,2)", "date", None]


def test_mappings_of_one_stage_do_not_chain_but_stages_do(project):
    rows = [{"a": "x", "b": "y", "c": "1"}, {"a": "y", "b": "z", "c": "2"}]
    assert mapped(project, ["x", "y", "q"], mapper(rows, "c:a:b,c:b:c")) == ["y", "1", "q"]
    stages = mapper(rows, "c:a:b", "First"), mapper(rows, "c:b:c", "Second")
    assert mapped(project, ["x", "y", "q"], *stages) == ["1", "2", "q"]


def test_numbers_and_booleans_keep_their_spelling(project):
    text = '[{"k": 1.10, "v": 1e3}, 5, {"k": true, "v": 0}, {"k": true, "v": false}]'
    assert mapped(project, ["1.10", "1.1", "true"], mapper(text, "c:k:v")) == [
        "1e3",
        "1.1",
        "false",
    ]


@pytest.mark.parametrize("default", ["not known", '"', '"a"', 'a" "b', " ", "${x}", "é\n"])
def test_names_and_defaults_stay_text(project, default):
    rows = [{'the "key"': "x", "the value": "y"}]
    stage = mapper(rows, f'Full Name:the "key":the value:{default}', name='My "stage"')
    assert mapped(project, ["x", "q"], stage, column="Full Name") == ["y", default]


def test_a_default_ends_at_a_colon(project):
    assert mapped(project, ["q"], mapper(STATES, "c:long:short:12:30")) == ["12"]
    assert project.codes() == ["default-cut"]


def by_the_plugin(value, rows, mappings):
    result = value
    for key, target, default in mappings:
        found = {row[key]: row[target] for row in rows}.get(value, default or None)
        result = result if found is None else found
    return result


FIELDS, WORDS = st.sampled_from("abc"), st.sampled_from("wxyz")


@settings(max_examples=25)
@given(
    rows=st.lists(st.fixed_dictionaries(dict.fromkeys("abc", WORDS)), max_size=4),
    stages=st.lists(
        st.lists(
            st.tuples(FIELDS, FIELDS, st.sampled_from(["", "", "x", "?"])), min_size=1, max_size=3
        ),
        min_size=1,
        max_size=2,
    ),
)
def test_any_mappings_give_what_the_plugin_gives(project, rows, stages):
    values = expected = [*"wxyz", None]
    mappers = []
    for number, mappings in enumerate(stages):
        expected = [by_the_plugin(value, rows, mappings) for value in expected]
        text = ",".join(":".join(["c", *mapping]) for mapping in mappings)
        mappers.append(mapper(rows, text, f"Stage {number}"))
    assert mapped(project, values, *mappers) == expected


def linked(*pairs):
    stages = TWO_COLUMNS, mapper(STATES, "state:long:short"), sink()
    return pipeline(*stages, connections=[{"from": a, "to": b} for a, b in pairs])


@pytest.mark.parametrize(
    ("export", "words"),
    [
        (pipeline(TWO_COLUMNS, stage("Clean", "Wrangler", "transform"), sink()), '"Wrangler"'),
        (pipeline(stage("In", "File", "streamingsource"), sink()), '"In"'),
        (pipeline(TWO_COLUMNS, sink(), postActions=[stage("M", "Email", "postaction")]), "Email"),
        (linked(("In", "Out")), "no line"),
        (linked(("In", "Out"), ("In", "Mapper"), ("Mapper", "Out")), "no line"),
        (linked(("In", "Mapper"), ("Mapper", "In")), "no line"),
        (pipeline(), "no line"),
        (pipeline(files(format="text"), sink()), '"text"'),
        (pipeline(files(), sink()), 'needs a "schema"'),
        (pipeline(files(schema="${s}"), sink()), "--param"),
        (pipeline(files(fileRegex=".*2024.*"), sink()), '"fileRegex"'),
        (pipeline(TWO_COLUMNS, sink(path="")), 'needs a "path"'),
        (pipeline(TWO_COLUMNS, sink(schema=schema("id", "zip"))), '"zip"'),
        (pipeline(TWO_COLUMNS, mapper("{}", "state:a:b"), sink()), "must hold an array"),
        (pipeline(TWO_COLUMNS, mapper(STATES, "state:long"), sink()), "entry 1"),
        (pipeline(TWO_COLUMNS, mapper(STATES, "state:long:short:a, b"), sink()), "entry 2"),
        (pipeline(TWO_COLUMNS, mapper(STATES, "state:long:code"), sink()), 'plain "code"'),
        (pipeline(TWO_COLUMNS, mapper(STATES, "region:long:short"), sink()), '"region"'),
    ],
)
def test_what_cannot_be_carried_over_is_named(project, export, words):
    project.write("data/in.csv", "1,Alaska\n")
    assert words in save(project, export).failure(2)
    assert not project.out.exists()
