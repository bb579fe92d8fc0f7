from tests.servers import (  # noqa: F401
    chinook_mariadb,
    chinook_postgres,
    chinook_sqlite,
    mariadb,
    postgres,
    sqlite,
)
