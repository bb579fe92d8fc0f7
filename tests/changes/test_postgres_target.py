"""Changes on their way through PostgreSQL's staging table."""

import pytest

from beam_xform.errors import RunError
from tests.changes.jobs import Replica
from tests.changes.passes import Passes
from tests.servers import PASSWORD


@pytest.fixture
def passes(postgres, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    passes = Passes(url=postgres.url)
    passes.snapshot((1, "one"))
    return passes


def test_chunks_of_any_size_come_back_whole(passes, postgres):
    rows = [(n, f"\\{n**9}\n") for n in range(2, 100_000)]
    passes.apply([("DELETE", 1)], [("INSERT", *row) for row in rows])
    assert postgres.rows("SELECT id, v FROM t ORDER BY id") == rows


def test_a_crash_that_empties_it_stops_the_pass(passes, postgres):
    apply = passes.staged([("INSERT", 2, "two")])
    unlogged = "SELECT oid::regclass FROM pg_class WHERE relpersistence = 'u' AND relkind = 'r'"
    ((staging,),) = postgres.rows(unlogged)
    postgres.execute(f"TRUNCATE {staging}")
    with pytest.raises(RunError, match="Staged changes are gone"):
        apply()
    assert passes.position == 0
    assert postgres.rows("SELECT id, v FROM t") == [(1, "one")]


def test_a_users_identity_and_foreign_key_do_not_stop_a_pass(project, postgres):
    replica = Replica(project, postgres, postgres.another())
    replica.start("CREATE TABLE t (id int PRIMARY KEY, v text)")
    replica.target.execute(
        "ALTER TABLE t ALTER id ADD GENERATED ALWAYS AS IDENTITY;"
        "CREATE TABLE theirs (id int CONSTRAINT link REFERENCES t DEFERRABLE)"
    )
    assert replica.after("INSERT INTO t VALUES (7, 'a')") == [(7, "a")]
    assert '"link"' in project.failure(2, "--replace")
