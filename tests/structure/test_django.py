"""A real application runs on a masked tenth of its database."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.policy.jobs import rule
from tests.servers import PASSWORD, USER
from tests.structure.jobs import CANARY, dump, job


@pytest.mark.graph
def test_django_runs_on_a_masked_slice(project, postgres):
    pytest.importorskip("django")
    shutil.copytree(Path(__file__).with_name("shop"), project.folder / "shop")

    def django(database, *arguments):
        server = {"PGHOST": "127.0.0.1", "PGPORT": str(database.port), "PGDATABASE": database.name}
        return subprocess.check_output(
            [sys.executable, "-m", "django", *arguments, "--settings=shop.settings", "-v0"],
            cwd=project.folder,
            env=os.environ | server | {"PGUSER": USER, "PGPASSWORD": PASSWORD},
            text=True,
        )

    def scene(database, call):
        return django(database, "shell", "-c", f"from shop import scenes; scenes.{call}").strip()

    django(postgres, "makemigrations", "shop")
    django(postgres, "migrate")
    password_hash = scene(postgres, f"fill('{CANARY}')")
    rules = [
        rule("password", f"set {password_hash}"),
        rule("username", "fake username"),
        rule("email", "fake email"),
        rule("name", "fake name", tables="shop_customer"),
        rule("id", "scramble", tables="shop_customer"),
    ]
    tables = [name for (name,) in postgres.rows("SELECT relname FROM pg_stat_user_tables")]
    tables.remove("django_session")
    copy, tenth = postgres.another(), {"table": "shop_customer", "percent": 10}
    job(project, postgres, copy, "full", *rules, followKeys=True, tables=tables, subset=tenth).run()
    project.succeeds("verify")

    counts = "SELECT count(DISTINCT customer_id), count(*) FROM shop_order"
    ((customers, orders),) = copy.rows(counts)
    assert 25 <= customers <= 75
    assert orders == 2 * customers
    assert copy.rows("TABLE django_session") == []
    assert CANARY not in dump(copy)
    django(copy, "migrate", "--check")
    scene(copy, "use()")
