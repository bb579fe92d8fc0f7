"""Mistakes that a driver reports obscurely."""

import pytest

from tests.connectors.databases.jobs import CANARY, job, problems


def test_postgres_has_no_key_on_json(project, sqlite, postgres):
    sqlite.execute("CREATE TABLE t (v JSON UNIQUE); INSERT INTO t VALUES ('{}')")
    assert problems(job(project, sqlite, postgres)) == [("bad-key", "v")]
    job(project, sqlite, postgres, columns=[{"name": "v", "type": "string"}]).run()
    assert postgres.rows("TABLE t") == [("{}",)]


def test_a_materialized_view_without_rows(project, postgres):
    postgres.execute("CREATE MATERIALIZED VIEW t AS SELECT 1 AS v WITH NO DATA")
    assert "REFRESH" in job(project, postgres, tables=["t"]).failure(1)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_password_file_in_another_encoding(project, postgres, encoding):
    (project.folder / "secret").write_bytes(CANARY.encode(encoding))
    message = project.job(source=postgres.settings | {"password": "file:secret"}).failure(2)
    assert "not UTF-8" in message and CANARY not in message


@pytest.mark.parametrize("option", ["connect_timeout=0", "read_timeout=-1"])
def test_a_timeout_that_mysql_cannot_take(project, mariadb, option):
    project.job(source=mariadb.settings | {"url": f"{mariadb.url}?{option}"})
    assert problems(project) == [("bad-url", None)]


@pytest.mark.parametrize(("kind", "text"), [("text", "{}"), ("text[]", "{{{}}}")])
def test_bytes_that_are_no_text_in_a_sql_ascii_database(project, postgres, kind, text):
    source = postgres.another("ENCODING 'SQL_ASCII' TEMPLATE template0")
    latin1, utf8 = (text.format(word) for word in (rf"{CANARY}\351", r"Zo\303\253"))
    source.execute(
        f"CREATE TABLE t (id int, n {kind}); INSERT INTO t VALUES (1, E'{latin1}'), (2, E'{utf8}')"
    )
    message = job(project, source).failure(1)
    assert 'of t, line 1, column "n"' in message and "SQL_ASCII" in message
    assert CANARY not in message
    job(project, source, maxRejects=1).run()
    assert project.rows() == [{"id": 2, "n": "Zoë" if kind == "text" else ["Zoë"]}]
