import os

import pytest

from tests import servers
from tests.servers import (  # noqa: F401
    chinook_mariadb,
    chinook_postgres,
    chinook_sqlite,
    mariadb,
    postgres,
    sqlite,
)


@pytest.fixture(autouse=True)
def _programs_of_the_server_s_version(monkeypatch):
    if servers.POSTGRES_BIN:
        monkeypatch.setenv("PATH", f"{servers.POSTGRES_BIN}:{os.environ['PATH']}")
