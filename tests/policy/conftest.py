from tests.changes.conftest import postgres, replica  # noqa: F401 (fixtures)
from tests.servers import chinook_sqlite, mariadb, sqlite  # noqa: F401 (fixtures)
