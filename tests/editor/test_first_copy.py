"""A new job, its settings, and Run and Verify, in the browser."""

import os
import sqlite3
from contextlib import closing

import pytest

from tests.editor.clicking import button, confirm, expect, fill, open_panel, save, saved, verdict
from tests.support import KEY, pseudonym

A_PROCESS = 240_000
"""How many milliseconds a command may take on a busy machine."""
NOTES = "<i>notes"


@pytest.fixture
def shop(project, monkeypatch):
    monkeypatch.delenv("BEAM_XFORM_KEY")
    with closing(sqlite3.connect(path := project.folder / "shop.db")) as database, database:
        database.executescript(f"""
            CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT, tier TEXT);
            CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers);
            CREATE TABLE "{NOTES}" (id INTEGER PRIMARY KEY);
        """)
        customers = [(n, f"person{n}@mail.test", "gold" if n < 4 else "plain") for n in range(10)]
        database.executemany("INSERT INTO customers VALUES (?, ?, ?)", customers)
        database.executemany("INSERT INTO orders VALUES (?, ?)", [(n, n % 10) for n in range(30)])
    return path


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def launch(page, command, target, replace=False):
    button(region(page, command), command).click()
    shown = page.locator("dialog .destination").inner_text()
    assert os.path.realpath(shown.removeprefix("sqlite:///")) == os.path.realpath(target)
    if replace:
        page.get_by_label("Also delete").check()
    confirm(page, command)


def has_status(page, command, text):
    status = region(page, command).get_by_role("status")
    expect(status).not_to_contain_text("…", timeout=A_PROCESS)
    expect(status).to_have_text(text)


def cells(page, table):
    return page.get_by_role("table", name=table).locator("td")


def test_from_a_sqlite_file_to_a_verified_copy_by_clicks_alone(project, shop, open_page):
    original, copy = shop.read_bytes(), project.folder / "shop-copy.db"
    page = open_page()
    button(page, "shop.db").click()
    button(page, "Test the connection").click()
    expect(region(page, "Source").get_by_role("status")).to_contain_text(NOTES)
    button(page, "Create the job").click()
    button(page, "Open the job").click()
    expect(verdict(page)).to_contain_text("Valid")
    open_panel(page, "Settings")
    page.get_by_role("radio", name="Full").click()
    save(page)
    open_panel(page, "Run")
    assert not copy.exists()
    launch(page, "Run", copy)
    has_status(page, "Run", "Done")
    report = [NOTES, "0", "0", "customers", "10", "10", "orders", "30", "30"]
    expect(cells(page, "Report")).to_have_text(report)
    expect(region(page, "Run")).to_contain_text("40 rows so far")  # Hidden by now.
    launch(page, "Verify", copy)
    has_status(page, "Verify", "Verified")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open the evidence page").click()
    with opened.value as evidence:
        expect(evidence.locator("body")).to_contain_text("customers")
        assert "mail.test" not in evidence.content()

    assert shop.read_bytes() == original
    for unchanged in ("SELECT id, tier FROM customers", "SELECT * FROM orders"):
        assert query(copy, unchanged) == query(shop, unchanged)
    assert len(set(query(copy, "SELECT email FROM customers WHERE email LIKE '%@%'"))) == 10
    assert b"mail.test" not in copy.read_bytes()
    assert query(copy, "SELECT \"table\" FROM pragma_foreign_key_list('orders')") == [
        ("customers",)
    ]


def test_a_secret_that_is_typed_is_wiped_and_not_sent(project, shop, open_page):
    page = open_page(width=375)
    source = region(page, "Source")
    button(page, "shop.db").click()
    source.get_by_label("Where the password is kept").fill("hunter2")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("wiped")
    expect(source.get_by_label("Where the password is kept")).to_have_value("")
    for typed, left in [
        ("postgresql://me:hun@ter2@127.0.0.1/db", "postgresql://me@127.0.0.1/db"),
        ("postgresql://me@shop:hun/ter2@127.0.0.1:1/db", "postgresql://me@shop@127.0.0.1:1/db"),
        ("mysql://127.0.0.1:1/db?password=hunter2&user=a@b", "mysql://127.0.0.1:1/db?user=a@b"),
        ("me:hunter2@127.0.0.1/db", "me@127.0.0.1/db"),
    ]:
        source.get_by_label("Path or URL").fill(typed)
        page.keyboard.press("Enter")
        expect(source.get_by_label("Path or URL")).to_have_value(left)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert os.listdir(project.folder) == ["shop.db"]


def test_the_settings_are_chosen_and_saved(project, shop, open_page):
    ends = {"source": {"url": "sqlite:///shop.db"}, "target": {"url": "sqlite:///copy.db"}}
    project.job("anonymize email", table="customers", tables="*", **ends)
    page = open_page()
    open_panel(page, "Settings")
    button(page, "Make a new key").click()
    confirm(page, "Make the key")
    button(page, "Add rows to start from").click()
    fill(page, {"Table": "customers"})
    page.get_by_label("Percent").fill("62.5")
    page.get_by_label("Where").fill("tier in gold")
    confirm(page)
    reaches = cells(page, "Tables that the subset reaches")
    expect(reaches).to_contain_text([NOTES, "All", "customers", "chosen", "orders", "depend"])
    page.get_by_role("radio", name="Changes").click()
    expect(region(page, "Settings")).to_contain_text('A change can tie any row to the "subset"')
    page.get_by_role("radio", name="Follow").click()
    expect(page.get_by_role("radio", name="Follow")).to_be_checked()
    page.get_by_role("radio", name="Stop").click()
    page.get_by_role("radio", name="Changes").press("ArrowUp")
    expect(verdict(page)).to_contain_text("Valid")
    job = saved(page, project)
    assert job["subset"] == [{"table": "customers", "percent": 62.5, "where": "tier in gold"}]
    assert not job.keys() & {"mode", "onSchemaChange"}
    key = (project.folder / "job.key").read_text().strip()
    shown = project.succeeds("preview", "--json", "--table", "customers").stdout
    assert any(pseudonym(f"person{n}@mail.test", key) in shown for n in range(4))
    button(page, "Remove the start from customers").click()
    expect(reaches).to_have_count(0)
    assert "subset" not in saved(page, project)


def test_a_run_fails_is_cancelled_and_replaces(project, open_page):
    project.write("data/t.csv", "id\n1\n")
    theirs = project.write("out/t/theirs.csv", "id\n2\n")
    key = project.write("key", KEY)
    project.job("anonymize id", anonymization={"key": "file:key"})
    page = open_page()
    open_panel(page, "Run")
    launch(page, "Run", project.out)
    has_status(page, "Run", "Failed")
    expect(region(page, "Run")).to_contain_text("which this tool did not write")

    key.unlink()
    os.mkfifo(key)  # The next run waits here for its key.
    launch(page, "Run", project.out, replace=True)
    with key.open("wb"):
        expect(button(region(page, "Verify"), "Verify")).to_be_disabled()
        button(page, "Cancel").click()
        has_status(page, "Run", "Cancelled")
    expect(region(page, "Run")).to_contain_text("is discarded")
    assert list(project.out.rglob("*")) == [theirs.parent, theirs]

    # The page offers this only while Cancel is waiting, which is too brief here.
    launch(page, "Run", project.out, replace=True)
    page.evaluate("""fetch("api/cancel", {method: "POST", body: '{"now": true}'})""")
    expect(region(page, "Run")).to_contain_text("may have left staged rows")

    key.unlink()
    key.write_text(KEY)
    launch(page, "Run", project.out, replace=True)
    has_status(page, "Run", "Done")
    assert (theirs.exists(), project.rows()) == (False, [{"id": pseudonym("1")}])
