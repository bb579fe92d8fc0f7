"""What a subset asks of a database, and keys that only a database has."""

import pytest

from beam_xform import Job
from beam_xform.connectors.sql import table
from beam_xform.engine.reading import TableReader
from beam_xform.plan import Plan
from tests.subset.worlds import is_within, subkey
from tests.support import KEY

FIRST = {"table": "p", "where": "n in 1"}


def numbers(project, name):
    return sorted(row["n"] for row in project.rows(name))


@pytest.fixture
def fetched(monkeypatch):
    """Each query's table and condition, and the number of rows that it gave."""
    queries, read = [], table.DatabaseTable.read

    def recording(self, piece, *rest):
        chunks = list(read(self, piece, *rest))
        queries.append((self.name, piece.extent, sum(chunk.count for chunk in chunks)))
        return iter(chunks)

    monkeypatch.setattr(table.DatabaseTable, "read", recording)
    # Any run samples each table's first chunk, which here is the whole table.
    monkeypatch.setattr("beam_xform.cli.run.with_sensitive_columns", lambda plan: plan)
    return queries


def shop(database):
    """500 customers, each with 10 orders and 10 lines in a log."""
    customers = ", ".join(f"({n}, {n % 100})" for n in range(500))
    database.execute(
        "CREATE TABLE customers (n INTEGER PRIMARY KEY, region INTEGER);"
        f"INSERT INTO customers VALUES {customers};"
        + ";".join(
            f"CREATE TABLE {name} (n INTEGER PRIMARY KEY, customer INTEGER, "
            f"FOREIGN KEY (customer) REFERENCES customers (n)); INSERT INTO {name} "
            "SELECT a.n * 10 + b.n, a.n FROM customers a, customers b WHERE b.n < 10"
            for name in ("orders", "log")
        )
    )
    return {"source": database.settings, "tables": ["customers", "orders"]}


def test_one_percent_is_fetched_twice_and_nothing_else(project, database, fetched):
    project.job(**shop(database), subset={"table": "customers", "where": "region in 7"}).run()
    assert (len(project.rows("customers")), len(project.rows("orders"))) == (5, 50)
    assert sum(count for *_, count in fetched) == 2 * 55


def test_percent_reads_the_seed_s_keys_and_sends_no_secret(project, database, fetched):
    project.job(**shop(database), subset={"table": "customers", "percent": 2}).run()
    chosen = [n for n in range(500) if is_within(2, n)]
    assert numbers(project, "customers") == chosen
    assert sum(count for *_, count in fetched) == 500 + len(chosen) + 2 * 10 * len(chosen)
    assert not any(KEY in sql or subkey()[:12] in sql for _, sql, _ in fetched)


def test_a_large_table_s_total_is_an_estimate(project, postgres, monkeypatch):
    monkeypatch.setattr(table, "MOST_COUNTED_ROWS", 1000)
    project.job(**shop(postgres), subset={"table": "customers", "where": "region in 7"})
    postgres.execute("ANALYZE")
    assert "about 5,000" in project.succeeds("run").stdout


def test_the_choice_is_made_in_the_snapshot_even_through_a_left_out_table(project, postgres):
    postgres.execute(
        "CREATE TABLE p (n int PRIMARY KEY); CREATE TABLE q (n int PRIMARY KEY);"
        "CREATE TABLE link (p int REFERENCES p, q int REFERENCES q);"
        "INSERT INTO p VALUES (1); INSERT INTO q VALUES (1), (2); INSERT INTO link VALUES (1, 1)"
    )
    project.job(source=postgres.settings, tables=["p", "q"], subset=FIRST)
    with Plan.of(Job.load(project.job_path)).snapshot() as plan:
        postgres.execute("UPDATE link SET q = 2")
        q = TableReader.of(plan).narrowed().tables["q"]
        assert [row for c in q.chunks(q.schema, 0) for row in c.batch.to_pylist()] == [{"n": 1}]


def test_a_key_on_a_partition_and_a_target_in_the_same_database(project, postgres):
    postgres.execute(
        "CREATE TABLE p (n int PRIMARY KEY); INSERT INTO p VALUES (1), (2);"
        "CREATE TABLE c (n int, p int) PARTITION BY RANGE (n);"
        "CREATE TABLE c1 PARTITION OF c (FOREIGN KEY (p) REFERENCES p) DEFAULT;"
        "INSERT INTO c VALUES (10, 1), (20, 2); CREATE SCHEMA slice"
    )
    target = postgres.settings | {"url": f"{postgres.url}?options=-csearch_path%3Dslice"}
    tables = [{"schema": "public", "table": name} for name in "pc"]
    project.job(source=postgres.settings, target=target, tables=tables, subset=FIRST).run()
    project.run()
    assert postgres.rows("SELECT * FROM slice.c") == [(10, 1)]


UUIDS = [f"'{digit * 8}-aaaa-4aaa-8aaa-aaaaaaaaaaaa'" for digit in "12"]
DAYS = ["'2024-01-01'", "'2024-01-02'"]


@pytest.mark.parametrize(
    ("engine", "kind", "values"),
    [
        ("sqlite", "", ["1", "2"]),
        ("sqlite", "UUID", [each.upper() for each in UUIDS]),
        ("sqlite", "CHAR(5)", ["'a  '", "'b'"]),
        ("sqlite", "BLOB", ["X'00ff'", "X'27'"]),
        ("sqlite", "TEXT", ["'a' || char(0) || 'b'", "'a'"]),
        ("sqlite", "DECIMAL(5,2)", ["1.10", "1"]),
        ("postgres", "uuid", UUIDS),
        ("postgres", "bytea", [r"'\x00ff'", r"'\x27'"]),
        ("postgres", "char(5)", ["'a'", "'b'"]),
        ("postgres", "numeric", ["1.10", "1"]),
        ("postgres", "inet", ["'10.0.0.1'", "'10.0.0.2'"]),
        ("postgres", "timestamptz", DAYS),
        ("mariadb", "BINARY(2)", ["X'00ff'", "X'2700'"]),
        ("mariadb", "BIGINT UNSIGNED", ["18446744073709551615", "18446744073709551614"]),
        ("mariadb", "VARCHAR(5) CHARACTER SET latin1", ["'é'", "'z'"]),
        ("mariadb", "DATE", DAYS),
    ],
)
def test_each_type_of_key_alone_and_with_another(project, request, engine, kind, values):
    database, (one, two) = request.getfixturevalue(engine), values
    database.execute(
        f"CREATE TABLE p (n INTEGER, k {kind} PRIMARY KEY, z INTEGER, UNIQUE (z, k));"
        f"CREATE TABLE a (n INTEGER, k {kind}, FOREIGN KEY (k) REFERENCES p (k));"
        f"CREATE TABLE b (n INTEGER, k {kind}, z INTEGER, FOREIGN KEY (z, k) REFERENCES p (z, k));"
        f"INSERT INTO p VALUES (1, {one}, 0), (2, {two}, 0);"
        "INSERT INTO a SELECT n, k FROM p; INSERT INTO b SELECT * FROM p"
    )
    project.job(source=database.settings, subset=FIRST).run()
    assert [numbers(project, name) for name in "pab"] == [[1]] * 3


def test_a_key_that_ignores_case_keeps_each_row_once(project, mariadb, monkeypatch):
    monkeypatch.setattr("beam_xform.engine.subset.table.VALUES_PER_SEARCH", 1)
    mariadb.execute(
        "CREATE TABLE p (n INT, k VARCHAR(5) PRIMARY KEY);"
        "CREATE TABLE c (n INT, k VARCHAR(5), FOREIGN KEY (k) REFERENCES p (k));"
        "INSERT INTO p VALUES (1, 'abc'), (2, 'x');"
        "INSERT INTO c VALUES (1, 'ABC'), (2, 'abc'), (3, 'X'), (4, 'x')"
    )
    project.job(source=mariadb.settings, subset=[FIRST, {"table": "c", "where": "n in 3"}]).run()
    assert (numbers(project, "p"), numbers(project, "c")) == ([1, 2], [1, 2, 3])


def test_null_in_a_seed_s_primary_key(project, sqlite):
    sqlite.execute(
        "CREATE TABLE p (n INTEGER, k TEXT PRIMARY KEY);"
        "INSERT INTO p VALUES (1, NULL), (1, 'a'), (2, NULL)"
    )
    project.job(source=sqlite.settings, subset=FIRST).run()
    assert numbers(project, "p") == [1, 1]


def test_validate_says_what_cannot_keep_a_subset_true(project, database):
    keys = shop(database) | {"subset": {"table": "customers", "percent": 5}}
    has_snapshot = database.url.startswith("postgres")
    assert ("subset-without-snapshot" in project.job(**keys).codes()) != has_snapshot
    assert "wrong-mode" in project.job(**keys, mode="changes").codes()


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_a_masked_slice_with_the_whole_structure(project, request, engine):
    source = request.getfixturevalue(engine)
    target = source.another()
    project.job(
        source=shop(source)["source"],
        target=target.settings | {"structure": "full"},
        rules=[{"tables": "customers", "columns": "n", "apply": "scramble"}],
        followKeys=True,
        subset={"table": "customers", "where": "region in 7"},
    ).run()
    joined = "SELECT count(c.n), count(*) FROM orders LEFT JOIN customers c ON c.n = customer"
    assert target.rows(joined) == [(50, 50)]
    assert "orphaned-rows" not in project.codes("verify")


def test_a_tested_key_must_be_spelt_like_the_one_that_it_joins(project, sqlite):
    sqlite.execute(
        "CREATE TABLE p (at DATETIME PRIMARY KEY); CREATE TABLE c (at DATETIME REFERENCES p);"
        "INSERT INTO p VALUES ('2023-01-01 10:00:00'), ('2024-01-01 10:00:00');"
        "INSERT INTO c SELECT * FROM p"
    )
    target = sqlite.another()
    keys = {
        "source": sqlite.settings,
        "target": target.settings | {"structure": "full"},
        "subset": {"table": "p", "where": "at >= 2023-06-01T00:00:00"},
    }
    assert "key-spelt-apart" in project.job(**keys).codes()
    as_text = {"table": "p", "columns": [{"name": "at", "type": "string"}]}
    project.job(**keys, tables=[as_text, "c"]).run()
    assert target.rows("SELECT * FROM c JOIN p USING (at)") == [("2024-01-01 10:00:00",)]


def test_a_key_that_a_filter_reads_may_be_spelt_anew(project, sqlite):
    sqlite.execute(
        "CREATE TABLE p (at DATETIME PRIMARY KEY); CREATE TABLE c (at DATETIME REFERENCES p);"
        "INSERT INTO p VALUES ('2024-01-01T10:00'); INSERT INTO c SELECT * FROM p"
    )
    target = sqlite.another()
    ends = {"source": sqlite.settings, "target": target.settings | {"structure": "full"}}
    recent = "filter at >= 2023-06-01T00:00:00"
    assert "key-spelt-apart" in project.job(recent, table="c", tables="*", **ends).codes()
    as_text = {"table": "c", "columns": [{"name": "at", "type": "string"}]}
    project.job(recent, table="c", tables=[as_text, "p"], **ends)
    assert "key-spelt-apart" not in project.codes()
    project.run()
    assert target.rows("SELECT * FROM c JOIN p USING (at)") == [("2024-01-01T10:00",)]
