from contextlib import suppress

import pytest

from tests import servers
from tests.changes.jobs import Replica
from tests.servers import mariadb, sqlite  # noqa: F401 (fixtures)


@pytest.fixture
def postgres():
    """An empty database, whose slots go with the test: the server has only a few."""
    database = servers.postgres_server().another()
    yield database
    with suppress(Exception):
        database.execute(
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
            " WHERE database = current_database() AND NOT active"
        )


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def target(request):
    """An empty database of each engine that merges changes."""
    return request.getfixturevalue(request.param).another()


@pytest.fixture
def replica(project, postgres, sqlite):  # noqa: F811
    return Replica(project, postgres, sqlite)


@pytest.fixture
def each_replica(project, postgres, target):
    return Replica(project, postgres, target)
