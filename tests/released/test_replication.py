"""A replica that the release left behind goes on from where it stood."""

import shutil
from decimal import Decimal

import pytest

from tests.released import FIXTURES, ONE_WORKER, breaks, positions, released, shop
from tests.support import pseudonym


def restore(target, name):
    target.execute((FIXTURES / f"replicas/{name}.sql").read_text("utf-8"))


def rows(target):
    """As text that is the same from every source and target."""

    def customer(id, ssn, region, born, login):
        return id, ssn, region, str(born)[:10], login

    def order(id, customer, total):
        return str(id), customer, f"{Decimal(total):.2f}"

    return {
        "customers": {customer(*row) for row in target.rows("SELECT * FROM customers")},
        "orders": {order(*row) for row in target.rows("SELECT * FROM orders")},
    }


def check_goes_on(project, name):
    """The next run must report what the release's own next run did."""
    report = project.run(ONE_WORKER)
    assert breaks(released(f"replicas/{name}.next"), report) == []
    return report


def follow_events(project, target, **changed):
    shop.write_first_events(project)
    shop.write_earlier_events(project)
    return shop.job(project, shop.DEBEZIUM, target, shop.EVENT_TABLES, **changed)


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_from_events_into_a_database(project, request, engine):
    target = request.getfixturevalue(engine)
    restore(target, f"events-to-{engine}")
    follow_events(project, target.settings)
    shop.write_later_events(project)

    check_goes_on(project, f"events-to-{engine}")
    assert rows(target) == shop.ROWS_AT_THE_END


def test_from_events_into_a_change_log(project):
    shutil.copytree(FIXTURES / "replicas/events-to-files", project.out)
    before = project.snapshot()
    follow_events(project, shop.CHANGE_LOG)
    shop.write_later_events(project)

    check_goes_on(project, "events-to-files")
    del before["_report.json"]
    assert before.items() <= project.snapshot().items()
    ada, bob, eve, kim, renumbered = (pseudonym(id) for id in "12345")
    assert [(row["_sequence_num"], row["_op"], row["id"]) for row in project.rows("customers")] == [
        ("2", "INSERT", ada),
        ("4", "INSERT", bob),
        ("8", "INSERT", kim),
        ("10", "UPDATE", ada),
        ("11", "DELETE", bob),
        ("14", "INSERT", eve),
        ("15", "DELETE", kim),
        ("16", "INSERT", renumbered),
    ]
    assert {table: project.text(table) for table in shop.DIRECTIVES} == released("replicas/log")


def test_from_postgres(project, postgres, sqlite):
    postgres.execute(shop.FIRST_ROWS + shop.EARLIER_CHANGES + positions.WHOLE_ROWS_IN_POSTGRES)
    positions.create_slot(postgres, "beam_xform_0123456789abcdef")
    restore(sqlite, "postgres-to-sqlite")
    positions.move(sqlite, lambda position: positions.in_postgres(position, postgres))
    postgres.execute(shop.LATER_CHANGES)

    report = check_goes_on(
        shop.job(project, postgres.settings, sqlite.settings), "postgres-to-sqlite"
    )
    assert rows(sqlite) == shop.ROWS_AT_THE_END
    position = report["changes"]["position"]
    assert position == positions.in_postgres(position, postgres)


def test_the_slot_and_the_publication_keep_their_name(project, postgres, sqlite):
    """An owner may have made the publication by that name, and a fresh start reuses both."""
    postgres.execute(shop.FIRST_ROWS)
    shop.job(project, postgres.settings, sqlite.settings, ["orders", "customers"]).run(ONE_WORKER)

    name = positions.slot_name(postgres, sqlite)
    assert list(positions.slots(postgres)) == [name]
    assert postgres.rows("SELECT pubname FROM pg_publication") == [(name,)]


def test_from_mysql(project, mariadb, sqlite):
    mariadb.execute(positions.WHOLE_ROWS_IN_MYSQL)
    mariadb.execute(shop.FIRST_ROWS + shop.EARLIER_CHANGES)
    restore(sqlite, "mysql-to-sqlite")
    positions.move(sqlite, lambda position: positions.in_mysql(position, mariadb))
    mariadb.execute(shop.LATER_CHANGES)

    check_goes_on(shop.job(project, mariadb.settings, sqlite.settings), "mysql-to-sqlite")
    assert rows(sqlite) == shop.ROWS_AT_THE_END


@pytest.mark.parametrize(
    "changed",
    [
        {"regions": shop.REGIONS[:1]},
        {"directives": shop.DIRECTIVES | {"orders": ["nullify customer"]}},
        {"anonymization": {"algorithm": "sha256"}},
        {"anonymization": {"key": "file:another.key"}},
    ],
    ids=["lookup", "directives", "algorithm", "key"],
)
def test_the_stored_recipe_still_stops_another_job(project, sqlite, changed):
    restore(sqlite, "events-to-sqlite")
    project.write("another.key", "another-key-of-more-than-16-bytes")
    assert "job-changed" in follow_events(project, sqlite.settings, **changed).codes()
