import json
import os
import pickle
import re

import pytest

from beam_xform import Job, JobError
from beam_xform.job import spec
from beam_xform.job.secrets import read_secret
from tests.job.cdap.exports import (
    bigquery,
    converted,
    mysql,
    replication,
    save,
    stage,
    transformations,
)
from tests.support import ROOT, cli

SECRET = "hunter2-canary"
MASKING = transformations("people", ("ssn", "rename ssn tax_id"), ("ssn", "mask tax_id right * 4"))


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))


@pytest.fixture
def elsewhere(project):
    project.write("data/people.csv", "id,ssn,note\n1,123-45-6789,x\n")
    return "--source", project.folder / "data", "--target", project.out


def loaded(project, export, **keywords):
    return Job.load(save(project, export).job_path, **keywords)


def refusal(project, export, **keywords):
    """As the export is read, before anything is connected to."""
    with pytest.raises(JobError) as failure:
        loaded(project, export, **keywords)
    return str(failure.value)


def test_mysql_to_bigquery_as_a_job_file(project):
    columns = [{"name": "id", "type": "INT"}, {"name": "ssn", "type": "CHAR", "suppressWarning": 1}]
    export = replication(
        mysql(user="a@b", database="my-shop", password="${secure(db-password)}", consumerID="1"),
        bigquery(
            datasetProject="other",
            stagingBucket="gs://Waiting",
            loadInterval="9",
            softDeletes="true",
        ),
        tables=[
            {"database": "my-shop", "table": "people", "columns": columns, "schema": None},
            {"database": "my-shop", "table": "a", "columns": [], "dmlBlacklist": ["DELETE"]},
            {"database": "my-shop", "table": "b", "ddlBlacklist": ["TRUNCATE_TABLE"]},
        ],
        tableTransformations=MASKING,
        offsetBasePath="gs://offsets",
        dmlBlacklist=["UPDATE"],
        ddlBlacklist=["DROP_TABLE"],
    )
    assert converted(project, export) == {
        "name": "shop-copy",
        "source": {"url": "mysql://a%40b@db.invalid:3306/my-shop", "password": "env:db_password"},
        "target": {
            "url": "bigquery://other/my_shop",
            "stagingUrl": "gs://waiting/",
            "softDeletes": True,
        },
        "mode": "changes",
        "tables": [
            {"table": "people", "columns": ["id", "ssn"]},
            {"table": "a", "dmlBlacklist": ["DELETE"]},
            {"table": "b", "dmlBlacklist": ["TRUNCATE"]},
        ],
        "dmlBlacklist": ["UPDATE"],
        "tableTransformations": MASKING,
    }
    (settings,) = project.succeeds("convert").stderr.splitlines()
    assert settings.endswith(
        '"offsetBasePath", "ddlBlacklist.DROP_TABLE", "MySQL.consumerID", "BigQuery.loadInterval".'
    )
    as_exported = Job.load(project.job_path)
    assert spec.digest(loaded(project, converted(project, export))) == spec.digest(as_exported)


@pytest.mark.parametrize(
    ("properties", "url"),
    [
        ({"project": "auto-detect"}, "bigquery:///shop"),
        (
            {"datasetName": "dwh", "stagingBucketLocation": "EU"},
            "bigquery://made-up/dwh?location=EU",
        ),
        ({"datasetName": "${stage}-1"}, "bigquery://made-up/${stage}_1"),
    ],
)
def test_the_dataset(project, properties, url):
    assert converted(project, replication(mysql(), bigquery(**properties)))["target"] == {
        "url": url
    }


def test_macros_are_filled_and_stay_text(project):
    export = replication(mysql(host="${host}", user="${who}"), bigquery())
    assert converted(project, export)["source"]["url"] == "mysql://${who}@${host}:3306/shop"
    job = loaded(project, export, params={"host": "::1", "who": "a:b/c"})
    assert job.source.url == "mysql://a%3Ab%2Fc@[::1]:3306/shop"
    assert "--param who=VALUE" in refusal(project, export)


def test_a_draft_runs_elsewhere_and_no_tables_means_all(project, elsewhere):
    config = replication(mysql(), tables=[], tableTransformations=MASKING)["config"]
    project.write("data/other.csv", "a\nb\n")
    assert "--target" in refusal(project, {"label": "draft", "config": config})
    result = project.succeeds("run", *elsewhere)
    assert "warning[snapshot-only]" in result.stderr
    assert project.rows("people") == [{"id": "1", "tax_id": "*******6789", "note": "x"}]
    assert project.rows("other") == [{"a": "b"}]


@pytest.mark.parametrize(
    ("flags", "mode"),
    [
        ({"source": "postgresql://me@copy.invalid/shop"}, "changes"),
        ({"source": "mariadb://me@copy.invalid/shop"}, "changes"),
        ({"source": "events/", "source_format": "datastream"}, "changes"),
        ({"source": "copy/", "source_format": "csv"}, "snapshot"),
        ({"source": "sqlite:///copy.db"}, "snapshot"),
    ],
)
def test_it_follows_changes_wherever_the_source_has_a_log(project, flags, mode):
    export = replication(mysql(), bigquery(softDeletes="true"), dmlBlacklist=["DELETE"])
    job, follows = loaded(project, export, **flags), mode == "changes"
    assert (job.mode, job.target.soft_deletes, bool(job.dml_blacklist)) == (mode, follows, follows)
    assert [remark.code for remark in spec.remarks(job)] == ([] if follows else ["snapshot-only"])


def test_soft_deletes_from_a_macro_or_to_another_target(project):
    export = replication(mysql(), bigquery(softDeletes="${soft}"))
    assert 'a macro as "softDeletes"' in refusal(project, export)
    assert loaded(project, export, params={"soft": "true"}).target.soft_deletes
    job = loaded(project, export, params={"soft": "true"}, target="sqlite:///copy.db")
    assert [remark.code for remark in spec.remarks(job)] == ["hard-deletes"]


@pytest.mark.parametrize("plugin", ["sqlserver", "OracleDatastream"])
def test_other_sources_are_named_and_run_from_a_copy(project, elsewhere, plugin):
    columns = [{"name": "ssn", "type": "VARCHAR"}]
    export = replication(
        stage("Source", plugin, "cdcSource", database="shop", password=SECRET),
        bigquery(),
        tables=[{"database": "shop", "schema": "dbo", "table": "people", "columns": columns}],
        tableTransformations=transformations("dbo.people", ("ssn", "mask ssn left # 3")),
    )
    assert re.search(f"{plugin}.*--source", refusal(project, export))
    assert project.previewed(*elsewhere) == [{"ssn": "123########"}]
    assert converted(project, export)["source"] == {"url": "${source}"}
    job = loaded(project, export, source="postgresql://me@copy.invalid/shop")
    assert (job.source.password, job.tables[0].schema_name) == (None, None)


def test_a_rule_that_cdap_would_pass_over_stops_the_job(project, elsewhere):
    rules = transformations("persons", ("ssn", "mask ssn left # 3"))
    export = replication(mysql(), bigquery(), tableTransformations=rules)
    assert "unknown-table" in save(project, export).failure(2, *elsewhere)


def test_a_secure_macro_comes_from_the_environment_or_a_reference(project):
    export = replication(mysql(password="${secure(pw)}"), bigquery())
    assert loaded(project, export).source.password == "env:pw"
    assert loaded(project, export, params={"pw": "env:OTHER"}).source.password == "env:OTHER"
    message = refusal(project, export, params={"pw": SECRET})
    assert "--param pw must be a reference" in message
    assert SECRET not in message


def test_a_literal_password_is_usable_but_in_no_job_or_message(project, elsewhere):
    key = json.dumps({"private_key": SECRET})
    export = replication(mysql(password=SECRET), bigquery(serviceAccountKey=key))
    job = loaded(project, export)
    assert read_secret(job.source.password) == SECRET.encode()
    assert SECRET.encode() not in pickle.dumps(job)
    assert "literal-password" in [remark.code for remark in spec.remarks(job)]
    assert SECRET not in project.succeeds("convert").output
    assert SECRET not in project.succeeds("validate", *elsewhere).output
    assert converted(project, export)["source"]["password"] == "env:SOURCE_PASSWORD"
    assert loaded(project, export, params={"password": "env:P"}).source.password == "env:P"


@pytest.mark.parametrize(
    ("export", "words"),
    [
        (replication(mysql(password=f"{SECRET}${{x}}"), bigquery()), "--param password="),
        (replication(mysql(user="${secure(u)}"), bigquery()), 'keeps "user" secret'),
        (replication(mysql(host=""), bigquery()), "lacks a host"),
        (replication(mysql(), bigquery(encryptionKeyName="k")), "encryptionKeyName"),
        (replication(mysql(), stage("K", "kafka", "cdcTarget")), '"kafka"'),
        (replication(mysql(), stage("W", "Wrangler", "transform"), bigquery()), '"Wrangler"'),
        (replication(bigquery()), "no cdcSource"),
        (replication(mysql(), tables=[{"database": "hr", "table": "t"}]), '"hr"'),
        (replication(mysql(), tableTransformation=MASKING), 'Spell it "tableTransformations"'),
        (replication(mysql(), tables=[{"table": "t", "colums": []}]), "$.config.tables[0]"),
        (replication(mysql(), dmlBlacklist=["ERASE"]), "$.config.dmlBlacklist[0]"),
        (replication(mysql()) | {"tableTransformations": MASKING}, 'outside "config"'),
        ({"config": {"stages": [{"name": "a", "plugin": SECRET}]}}, "$.config.stages[0].plugin"),
        ({"config": SECRET}, "$.config must be an object"),
    ],
)
def test_what_cannot_be_carried_over_is_named(project, export, words):
    message = refusal(project, export)
    assert words in message
    assert SECRET not in message


def test_copying_rows_that_cdap_left_out_is_said(project):
    export = replication(mysql(replicateExistingData="false"), bigquery())
    assert "warning[existing-rows]" in save(project, export).succeeds("convert").stderr


def test_convert_takes_only_exports(project):
    result = project.job().cli("convert")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "not a CDAP export" in result.stderr


def test_the_example_of_the_docs(project):
    page = (ROOT / "docs/cdap.md").read_text(encoding="utf-8")
    export, job = re.findall(r"```json\n(.*?)```", page, re.S)
    assert json.loads(cli("convert", project.write("e.json", export)).stdout) == json.loads(job)
