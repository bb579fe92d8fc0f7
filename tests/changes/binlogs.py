"""A database whose server logs whole rows with their column names."""

import pytest

from tests import servers


class _Unencrypted(servers.MariaDb):
    """Preparing for TLS would take most of these tests' time."""

    @property
    def url(self):
        return f"{super().url}?ssl_disabled=true"


@pytest.fixture
def binlog(mariadb):
    mariadb.execute("SET GLOBAL binlog_row_metadata = FULL")
    return _Unencrypted(mariadb.port, mariadb.name)
