import pytest

from tests.servers import (  # noqa: F401 (fixtures)
    chinook_mariadb,
    chinook_postgres,
    chinook_sqlite,
    mariadb,
    postgres,
    sqlite,
)


@pytest.fixture
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)
