import pytest

from tests import servers
from tests.released import positions
from tests.servers import mariadb, sqlite  # noqa: F401 (fixtures)


@pytest.fixture
def postgres():
    """An empty database, whose slots go with the test: the server has only a few."""
    database = servers.postgres_server().another()
    yield database
    positions.drop_slots(database)
