"""What the catalogue says of a table, beyond its columns and keys."""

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
