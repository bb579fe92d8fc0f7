"""What is refused before any row moves."""

import pytest

from beam_xform.job import Job
from tests.connectors.databases.jobs import CANARY, fill, job, problems
from tests.support import ROOT

LOOKUPS = {"l": [{"k": "1", "v": "a"}]}


@pytest.fixture
def people(sqlite):
    sqlite.execute("CREATE TABLE t (id TEXT PRIMARY KEY, v TEXT); INSERT INTO t VALUES ('1', 'a')")
    return sqlite


@pytest.mark.parametrize("directive", ["mask k left * 1", "map k l k v", "drop k", "nullify k"])
def test_a_key_must_stay_distinct_in_a_keyed_target(project, people, directive):
    directives = ["rename id k", directive]
    job(project, people, people.another(), *directives, lookups=LOOKUPS)
    (finding,) = (f for f in project.findings() if f["severity"] == "error")
    assert (finding["code"], finding["column"], finding["index"]) == ("key-not-distinct", "id", 1)
    assert not problems(job(project, people, None, *directives, lookups=LOOKUPS))
    for key in ([], ["V"]):
        tables = [{"table": "t", "primaryKey": key}]
        job(project, people, people.another(), *directives, lookups=LOOKUPS, tables=tables)
        assert not problems(project)


def test_a_key_must_exist_and_be_selected(project, people):
    job(project, people, people.another(), columns=["v"])
    assert problems(project) == [("key-not-selected", "id")]
    job(project, people, tables=[{"table": "t", "primaryKey": ["idd"]}])
    assert problems(project) == [("unknown-column", "idd")]


@pytest.mark.parametrize(
    ("parent", "child", "is_broken"),
    [
        (["anonymize id"], [], True),
        ([], ["anonymize ref"], True),
        (["drop id"], [], True),
        (["mask id left * 1"], ["mask ref left * 2"], True),
        (["mask id left * 1"], ["rename ref r", "mask r LEFT * 1"], False),
        (["anonymize id"], ["anonymise ref"], False),
        (["anonymize id"], ["drop ref"], False),
    ],
)
def test_both_sides_of_a_foreign_key(project, source, parent, child, is_broken):
    source.execute(
        "CREATE TABLE p (n INTEGER, id VARCHAR(9), PRIMARY KEY (id, n));"
        "CREATE TABLE c (ref VARCHAR(9), m INTEGER, FOREIGN KEY (ref, m) REFERENCES p (id, n))"
    )
    blocks = [
        {"tableName": name, "columnTransformations": entries}
        for name, entries in {"p": parent, "c": child}.items()
    ]
    job(project, source, tableTransformations=blocks)
    assert (("broken-join", "ref") in problems(project, "warning")) == is_broken
    assert not problems(project)


def test_sqlite_foreign_keys_may_leave_the_columns_unsaid(project, people):
    people.execute("CREATE TABLE c (ref TEXT REFERENCES T)")
    job(project, people, None, "anonymize id", tables="*")
    assert ("broken-join", "ref") in problems(project, "warning")


def test_a_table_comes_from_the_database_of_the_url(project, postgres):
    fill(postgres, 1)
    for name, expected in [(postgres.name, []), ("another", ["other-database"])]:
        assert job(project, postgres, tables=[{"table": "t", "database": name}]).codes() == expected


def test_validate_says_when_there_is_no_snapshot(project, sqlite):
    fill(sqlite, 1)
    assert job(project, sqlite).codes() == []
    fill(sqlite, 1, "u")
    assert project.codes() == ["no-snapshot"]


@pytest.mark.parametrize(
    "url",
    [
        f"postgresql://me:{CANARY}@127.0.0.1/db",
        f"postgres://me:12/{CANARY}#@127.0.0.1/db",
        f"mysql+pymysql://me@corp:{CANARY}@127.0.0.1/db",
        f"postgresql://127.0.0.1/db?sslmode=require&password={CANARY}",
        f"postgresql://127.0.0.1/db?pass%77ord={CANARY}",
        f"jdbc:mysql://me:{CANARY}@127.0.0.1/db",
        f"oracle://me:{CANARY}@127.0.0.1/db",
        f"host=127.0.0.1 password={CANARY}",
    ],
)
def test_a_password_in_a_url_is_refused_unseen(project, url):
    for message in [
        project.job(source={"url": url}).failure(2),
        project.job().failure(2, "--target", url),
    ]:
        assert "must not hold a password" in message and CANARY not in message


@pytest.mark.parametrize(
    ("section", "settings", "words"),
    [
        ("source", {"url": "sqlite:///a.db", "format": "csv"}, "$.source.format applies to files"),
        ("source", {"url": "sqlite:///a.db", "skipRows": 1}, "$.source.skipRows applies to files"),
        ("source", {"url": "sqlite:///a.db", "password": "env:P"}, "$.source.password applies"),
        ("target", {"password": "env:P"}, "$.target.password applies to PostgreSQL"),
        ("target", {"stagingUrl": "wait/"}, "$.target.stagingUrl applies to BigQuery"),
        ("source", {"url": "sqlite://a.db"}, "must be sqlite:///relative/file"),
    ],
)
def test_settings_must_suit_the_url(project, section, settings, words):
    assert words in project.job(**{section: settings}).failure(2)


def test_an_override_leaves_behind_the_keys_of_the_url_it_replaces(project):
    project.job(target={"url": "postgresql://127.0.0.1/db", "password": "env:P"})
    assert Job.load(project.job_path, target="out/").target.password is None


def test_a_relative_sqlite_file_is_beside_the_job(project, monkeypatch):
    project.job(source={"url": "sqlite:///a.db"})
    monkeypatch.chdir(project.write("elsewhere/x", "").parent)
    loaded = Job.load(project.job_path, target="sqlite:///b.db")
    assert loaded.source.url == f"sqlite:///{project.folder}/a.db"
    assert loaded.target.url == f"sqlite:///{project.folder}/elsewhere/b.db"


def test_the_job_in_the_manual_loads(project):
    manual = (ROOT / "docs/databases.md").read_text(encoding="utf-8")
    project.write("job.json", manual.partition("```json")[2].partition("```")[0])
    assert Job.load(project.job_path).tables[1].primary_key == ("id",)
