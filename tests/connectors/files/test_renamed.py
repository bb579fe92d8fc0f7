"""A column that some files have in place of a protected one stops the run until it is decided."""

import pytest

from tests.support import pseudonym

OLD, NEW = "id,mail\n1,kai@example.com\n", "id,email\n2,lea@example.com\n"


@pytest.mark.parametrize("columns", [None, ["*"], ["*", "mail"], ["id", "mail", "email"]])
@pytest.mark.parametrize("files", [(OLD, NEW), (NEW, OLD), (OLD, "id,mail,email\n3,a,a\n", NEW)])
def test_it_stops_in_any_order_and_however_columns_are_listed(project, files, columns):
    for number, content in enumerate(files):
        project.write(f"data/t/{number}.csv", content)
    message = project.job("anonymize email", columns=columns).failure(2)
    assert f'{files.index(OLD)}.csv lacks the protected "email" and has "mail"' in message
    assert not project.out.exists()


def test_each_way_to_decide_it(project):
    project.write("data/t/1.csv", OLD)
    project.write("data/t/2.csv", NEW)
    assert project.job("anonymize email", "anonymize mail").previewed()[0] == {
        "id": "1",
        "mail": pseudonym("kai@example.com"),
        "email": None,
    }
    without = {"id": "1", "email": None}
    assert project.job("anonymize email", "drop mail").previewed()[0] == without
    assert project.job("anonymize email", columns=["id", "email"]).previewed()[0] == without
    project.job("anonymize email", allowUnmasked=["t.mail"]).run()
    assert project.rows()[0]["mail"] == "kai@example.com"


def test_a_column_that_was_only_added_is_no_rename(project):
    project.write("data/t/1.csv", "id\n1\n")
    project.write("data/t/2.csv", "id,city\n2,Ulm\n")
    project.write("data/t/3.csv", "ID,City,email\n3,Ulm,a\n")
    project.job("anonymize email", columns=["*", "city"])
    assert project.codes() == []


@pytest.mark.parametrize(
    ("files", "protected", "other"),
    [
        (
            {"1": '{"p":{"id":1,"mail":"a"}}', "2": '{"p":{"id":2,"email":"b"}}'},
            "p.email",
            "p.mail",
        ),
        ({"1": '{"id":1,"q":{"e":"a"}}', "2": '{"id":2,"p":{"e":"b"}}'}, "p.e", "q"),
        ({"1": '{"id":1,"p":[{"m":"a"}]}', "2": '{"id":2,"p":[{"e":"b"}]}'}, "p[].e", "p[].m"),
        ({"email=a/1": '{"id":1}', "mail=b/1": '{"id":2}'}, "email", "mail"),
        ({"1": '{"id":1,"mail":"a"}', "email=b/1": '{"id":2}'}, "email", "mail"),
    ],
)
def test_nested_fields_and_partition_keys(project, files, protected, other):
    for name, content in files.items():
        project.write(f"data/t/{name}.jsonl", content)
    findings = project.job(f"anonymize {protected}").findings()
    assert [f["column"] for f in findings if f["code"] == "renamed-between-files"] == [other]


@pytest.mark.parametrize("columns", [None, ["*"], ["*", "Email"], ["id", "email", "Email"]])
def test_a_later_file_with_both_spellings(project, columns):
    project.write("data/t/1.csv", NEW)
    project.write("data/t/2.csv", "id,email,Email\n3,a,kai@example.com\n")
    assert '"Email"' in project.job("anonymize email", columns=columns).failure(2)
