"""Paths into JSON, in a database that changes."""

from tests.changes.jobs import LARGE, Replica
from tests.support import pseudonym


def test_jsonb_stays_jsonb_and_an_unlogged_document_stays(project, postgres):
    replica = Replica(project, postgres, postgres.another())
    large = f"jsonb_build_object('a', 'ada', 'big', 1e40, 'filler', {LARGE})"
    replica.start(
        "CREATE TABLE t (id int PRIMARY KEY, n int, doc jsonb);"
        f"""INSERT INTO t VALUES (1, 0, {large}), (2, 0, '{{"a": "bob"}}'), (3, 0, '{{}}')""",
        "anonymize doc.a",
        maxRejects=1,
    )
    replica.after(
        """UPDATE t SET n = 1; UPDATE t SET doc = '{"a": 7}' WHERE id = 2;"""
        """UPDATE t SET doc = '[{"a": "cy"}]' WHERE id = 3"""
    )
    query = "SELECT id, n, pg_typeof(doc)::text, doc->>'a', doc->>'big' FROM t ORDER BY id"
    assert replica.target.rows(query) == [
        (1, 1, "jsonb", pseudonym("ada"), str(10**40)),
        (2, 1, "jsonb", pseudonym("7"), None),
    ]
