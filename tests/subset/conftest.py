import pytest

from tests.servers import mariadb, postgres, sqlite  # noqa: F401 (fixtures)


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def database(request):
    return request.getfixturevalue(request.param)
