"""What the catalogue says of a table, beyond its columns and keys."""

import pytest

from tests.connectors.databases.jobs import job, plan_of


def described(project, source, **keys):
    (table,) = plan_of(job(project, source, **keys)).tables
    return table.source


def test_declared_lengths(project, source):
    source.execute("CREATE TABLE t (a VARCHAR(12), b CHAR(3), c TEXT, d DECIMAL(9,2))")
    assert described(project, source).lengths == {"a": 12, "b": 3}


def test_a_column_generated_from_one_that_is_not_selected(project, source):
    source.execute(
        "CREATE TABLE t (v VARCHAR(9), w VARCHAR(9) GENERATED ALWAYS AS (lower(v)) STORED)"
    )
    table = described(project, source, columns=[{"name": "w"}], allowUnmasked=["t.w"])
    assert set(table.generated["w"]) - {"w"} == {"v"}


def test_every_ancestor_is_listed(project, postgres):
    postgres.execute(
        "CREATE SCHEMA s; CREATE TABLE s.a (v int); CREATE TABLE b () INHERITS (s.a);"
        "CREATE TABLE c (w int); CREATE TABLE t () INHERITS (b, c)"
    )
    assert described(project, postgres, tables=["t"]).inherits == ["public.b", "public.c", "s.a"]


@pytest.mark.parametrize(
    ("collation", "directive", "expected"),
    [
        ("utf8mb4_general_ci", "anonymize code", ["case-insensitive-join"]),
        ("utf8mb4_general_ci", "rename code label", []),
        ("utf8mb4_general_ci", "anonymize code lower", []),
        ("utf8mb4_bin", "anonymize code", []),
    ],
)
def test_keys_that_join_only_by_their_collation(project, mariadb, collation, directive, expected):
    code = f"code varchar(9) COLLATE {collation}"
    mariadb.execute(
        f"CREATE TABLE a ({code} PRIMARY KEY);"
        f"CREATE TABLE b ({code}, FOREIGN KEY (code) REFERENCES a (code))"
    )
    both = [{"tableName": name, "columnTransformations": [directive]} for name in "ab"]
    codes = job(project, mariadb, tableTransformations=both).codes()
    assert [code for code in codes if "join" in code] == expected
