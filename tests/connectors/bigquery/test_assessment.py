import json
import pickle
import sys
import threading
from datetime import date
from decimal import Decimal
from functools import reduce
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pytest

from beam_xform import JobError
from beam_xform.connectors import open_target
from beam_xform.connectors.base import OutputTable
from beam_xform.errors import RunError
from beam_xform.job import spec

URL = "bigquery://made-up/shop"


@pytest.fixture
def target():
    """It connects to nothing until it is assessed."""
    pytest.importorskip("google.cloud.bigquery", reason="needs the gcp extra")
    return open_target(spec.Target(url=URL))


def output(fields):
    return OutputTable("t", pa.schema(fields), "parquet")


def records(depth):
    return reduce(lambda inner, _: pa.struct({"r": inner}), range(depth), pa.int8())


@pytest.mark.parametrize(
    ("kind", "declared"),
    [
        (pa.uint32(), "INTEGER"),
        (pa.null(), "STRING"),
        (pa.binary(4), "BYTES"),
        (pa.time32("s"), "TIME"),
        (pa.timestamp("s"), "DATETIME"),
        (pa.decimal128(38, 9), "NUMERIC"),
        (pa.decimal128(30, 0), "BIGNUMERIC"),
        (pa.decimal128(38, 10), "BIGNUMERIC"),
        (pa.decimal256(76, 38), "BIGNUMERIC"),
        (records(15), "RECORD"),
    ],
)
def test_types_that_are_held_fully(target, kind, declared):
    from beam_xform.connectors.bigquery import columns

    table = output({"c": kind})
    assert list(target.fit(table)) == []
    assert columns.declared(table.schema)[0].field_type == declared


@pytest.mark.parametrize(
    ("kind", "code", "column"),
    [
        (pa.timestamp("ns", "UTC"), "partial-type", "c"),
        (pa.decimal256(39, 0), "partial-type", "c"),
        (pa.decimal256(40, 39), "partial-type", "c"),
        (pa.list_(pa.string()), "partial-type", "c"),
        (pa.map_(pa.string(), pa.struct({"no.name": pa.int8()})), "partial-type", "c"),
        (pa.struct({"at": pa.time64("ns")}), "partial-type", "c.at"),
        (pa.month_day_nano_interval(), "unsupported-type", "c"),
        (records(16), "unsupported-type", "c" + ".r" * 15),
        (pa.struct({"a/b": pa.int8()}), "bad-name", "c.a/b"),
    ],
)
def test_types_that_are_held_partly_or_not_at_all(target, kind, code, column):
    assert [(f.code, f.column) for f in target.fit(output({"c": kind}))] == [(code, column)]


def test_thirty_places_stay_exact(target):
    value = Decimal("1." + "0" * 29 + "1")
    batch = pa.record_batch({"c": [value]})
    assert target.as_stored(output(batch.schema), batch).to_pylist() == [{"c": value}]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([(date.max - date(1970, 1, 1)).days + 1], pa.date32()),
        pa.array([2**63 - 1], pa.timestamp("us", "UTC")),
        pa.array([-(2**62)], pa.timestamp("s")),
        pa.array([["canary", None]]),
    ],
)
def test_a_value_that_cannot_be_held_stops_the_run_unquoted(target, values):
    batch = pa.record_batch({"c": values})
    with pytest.raises(RunError, match=r'^t: "c" has a \D+(1 to 9999)?, which BigQuery cannot'):
        target.as_stored(output(batch.schema), batch)


def test_column_names(target):
    good = ["order", "Full Name", "Größe", "1st", "a#", "x" * 300]
    bad = ["ORDER", 'a"; drop table b', "a.b", "_partition_time", "y" * 301]
    findings = target.fit(output(dict.fromkeys(good + bad, pa.string())))
    assert [(f.code, f.column) for f in findings] == [("bad-name", name) for name in bad]


def test_table_names(target):
    from beam_xform.connectors.bigquery.naming import review_tables

    findings = review_tables(["Bücher 2-a", "hr.people", "hr/people", "_beam_xform_runs"])
    assert [(f.code, f.table) for f in findings] == [
        ("table-renamed", "hr.people"),
        ("bad-name", "hr/people"),
        ("bad-name", "_beam_xform_runs"),
    ]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"url": "bigquery://made-up"}, "PROJECT/DATASET"),
        ({"url": "bigquery://made-up/shop/table"}, "PROJECT/DATASET"),
        ({"url": "bigquery://made-up/a`b"}, "PROJECT/DATASET"),
        ({"url": URL, "stagingUrl": "s3://bucket/"}, "gs://"),
    ],
)
def test_settings_that_cannot_work(target, settings, words):
    with pytest.raises(JobError, match=words):
        open_target(spec.Target(**settings))


def test_without_the_extra(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "beam_xform.connectors.bigquery.target", None)
    project.write("data/t.csv", "a\nb\n")
    assert project.job(target={"url": URL}).failure(2) == (
        'error[missing-extra] A bigquery:// target needs an extra: pip install "beam-xform[gcp]".\n'
    )


def test_without_credentials(target, project, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(project.folder / "missing.json"))
    project.write("data/t.csv", "a\nb\n")
    assert "no valid Google credentials" in project.job(target={"url": URL}).failure(2)


def test_credentials_stay_out_of_the_graph(target, gcs):
    before = pickle.dumps(target)
    assert target.dataset.client.project == "made-up"
    assert pickle.dumps(target) == before


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("accessDenied", "permission bigquery.datasets.get is denied. The account needs roles/"),
        ("accessNotConfigured", "Enable the BigQuery API"),
    ],
)
def test_a_refusal_in_plain_words(target, project, gcs, monkeypatch, reason, words):
    """The emulator refuses nobody, so a stand-in answers in the form of BigQuery's errors."""
    message = "Access Denied: canary: Permission bigquery.datasets.get denied on dataset"
    flaw = {"code": 403, "message": message, "errors": [{"reason": reason, "message": message}]}

    class Refuser(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(403)
            self.end_headers()
            self.wfile.write(json.dumps({"error": flaw}).encode())

    with HTTPServer(("127.0.0.1", 0), Refuser) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        project.write("data/t.csv", "a\nb\n")
        (finding,) = project.job(target={"url": URL}).findings()
        server.shutdown()
    assert (finding["code"], words in finding["message"]) == ("no-access", True)
    assert "canary" not in finding["message"]
