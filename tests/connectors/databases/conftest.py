import pytest

from beam_xform.connectors.postgres import database as postgres_database
from beam_xform.connectors.sql import database, table
from tests.servers import (  # noqa: F401 (fixtures)
    chinook_mariadb,
    chinook_postgres,
    chinook_sqlite,
    mariadb,
    postgres,
    sqlite,
)


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def source(request):
    """An empty database of each engine."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def target(request):
    """An empty database of each engine that can be a target."""
    return request.getfixturevalue(request.param).another()


@pytest.fixture
def small_ranges(monkeypatch):
    """A thousand rows are then read in several ranges, each of several chunks."""
    monkeypatch.setattr(table, "PIECE_ROWS", 300)
    monkeypatch.setattr(postgres_database, "PIECE_PAGES", 2)
    monkeypatch.setattr(database, "CHUNK_BYTES", 2048)
