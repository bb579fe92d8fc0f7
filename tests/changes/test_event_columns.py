"""Columns of Debezium's events that cannot be read, or that might go out in clear."""

import pytest

from tests.changes.debezium import ID, event, job, postgres, with_schema, write
from tests.connectors.databases.jobs import CANARY
from tests.support import pseudonym

LOG = {"format": "csv"}


def logged(project):
    return [tuple(row.values())[:-1] for row in project.rows()]


def has_canary(project, *texts):
    stored = [*project.snapshot(), *project.snapshot().values(), *texts]
    return any(CANARY in str(each) for each in stored)


@pytest.mark.parametrize(("old", "cell"), [("Ulm", "Ulm"), (None, ""), (0, ""), ("", "")])
def test_a_delete_has_the_cells_that_postgres_logged(project, old, cell):
    inserted = event("c", postgres(1), None, (1, "Ulm"))
    write(project, "1.json", inserted, event("d", postgres(2), (1, old)))
    job(project, target=LOG).run()
    assert logged(project) == [("1", "Ulm", "INSERT"), ("1", cell, "DELETE")]


def test_a_default_in_an_old_row_does_not_hide_a_delete_from_a_filter(project):
    inserted = event("c", postgres(1), None, (1, "vip"))
    write(project, "1.json", inserted, event("d", postgres(2), (1, "guest")))
    job(project, "filter v in vip", target=LOG).run()
    assert logged(project) == [("1", "vip", "INSERT"), ("1", "", "DELETE")]


@pytest.mark.parametrize(
    "unknown", [{"type": "real"}, {"type": "array", "items": {"type": "real"}}]
)
def test_an_unknown_type_matters_only_where_it_is_selected(project, unknown):
    insert = event("c", 1, None, (1, 1.5))
    write(project, "1.json", with_schema(insert, id={"type": "int32"}, v=unknown))
    assert 't: The events give "v" the type "real"' in job(project).failure(2)
    job(project, columns=["id"], target=LOG).run()
    assert logged(project) == [("1", "INSERT")]
    job(project, columns=["id", {"name": "v", "type": "double"}], target=LOG).run("--replace")
    assert logged(project) == [("1", "1.5", "INSERT")]


@pytest.mark.parametrize("flags", [None, (), ("--replace",)], ids=["first", "next", "replace"])
@pytest.mark.parametrize(
    "later",
    [
        event("c", 6, None, {"id": 2, "Email": CANARY}),
        event("c", 6, None, {"id": 2, "email": "b", "EMAIL": CANARY}),
        event("c", 6, None, {"id": 2, "contact": CANARY}),
        event("c", 4, None, {"id": 2, "contact": CANARY}),
        event("d", 6, {"id": 2, "contact": CANARY}),
    ],
)
def test_a_protected_column_under_another_name_stops_the_run(project, later, flags):
    write(project, "1.json", event("c", 5, None, {"id": 1, "email": "a"}))
    job(project, "anonymize email", target=LOG)
    if flags is not None:
        project.run()
    write(project, "2.json", later)
    message = project.failure(2, *flags or ())
    assert 'may be "email" under another name' in message
    assert not has_canary(project, message)


def test_a_column_that_is_added_beside_a_protected_one_is_taken(project):
    first, second = {"id": 1, "email": "a"}, {"id": 2, "email": "b", "city": "Ulm"}
    write(project, "1.json", event("c", 1, None, first), event("c", 2, None, second))
    job(project, "anonymize email", target=LOG).run()
    assert logged(project)[1] == ("2", pseudonym("b"), "Ulm", "INSERT")


@pytest.mark.parametrize("field", ["commit_lsn", "rs_id", "file"])
def test_text_in_the_source_block_is_neither_stored_nor_shown(project, field):
    write(project, "1.json", event("c", {"scn": 1, field: CANARY}, None, (1, "a")))
    assert not has_canary(project, job(project).failure(1))


def test_the_names_of_a_server_are_not_stored(project):
    source = {"file": f"{CANARY}.000001", "pos": 4, "gtid": f"{CANARY}:1", "connector": CANARY}
    write(project, "1.json", event("c", source, None, (1, "a")))
    assert job(project, target=LOG).run()["tables"]["t"]["written"] == 1
    assert not has_canary(project)


@pytest.mark.parametrize("keys", [{"columns": [ID]}, {}], ids=["left behind", "anonymized"])
def test_a_value_in_a_path_is_neither_stored_nor_shown(project, keys):
    write(project, f"v={CANARY}/1.json", event("c", 1, None, (1, CANARY)))
    refusal = job(project, *[] if keys else ["anonymize v"], **keys).failure(2)
    assert 'hold values of "v"' in refusal
    project.write(f"data/v={CANARY}/2.json", "{")
    assert "v=*/2.json" in (broken := project.failure(1))
    assert not has_canary(project, refusal, broken)
