import os

import pytest

from tests import servers
from tests.servers import chinook_postgres, chinook_sqlite, postgres, sqlite  # noqa: F401


@pytest.fixture(autouse=True)
def _programs_of_the_server_s_version(monkeypatch):
    if servers.POSTGRES_BIN:
        monkeypatch.setenv("PATH", f"{servers.POSTGRES_BIN}:{os.environ['PATH']}")
