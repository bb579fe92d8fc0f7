import json
import pickle
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_xform.errors import RunError
from tests.connectors.databases.jobs import CANARY, arrow_rows, plan_of
from tests.connectors.iceberg import lakes
from tests.support import cli, pseudonym

pytest.importorskip("pyiceberg", reason="needs the extra iceberg")
from pyiceberg import manifest, types
from pyiceberg.table import snapshots, update
from pyiceberg.typedef import Record

from beam_xform.connectors.iceberg import source

ROWS = pa.table({"id": [1, 2], "email": [f"{CANARY}@example.com", "ken@example.com"]})


class DeleteManifest(manifest.ManifestWriterV2):
    def content(self):
        return manifest.ManifestContent.DELETES


def add_file(table, rows, content, **others):
    """pyiceberg writes no delete files. Java's are read in test_other_engines.py."""
    folder, number = Path(table.location().removeprefix("file://")), table.last_sequence_number + 1
    pq.write_table(rows, path := folder / f"deletes{number}.parquet")
    file = manifest.DataFile.from_args(
        content=manifest.DataFileContent[content],
        file_path=str(path),
        partition=Record(),
        record_count=len(rows),
        file_size_in_bytes=path.stat().st_size,
        **{"file_format": manifest.FileFormat.PARQUET} | others,
    )
    writing = manifest.ManifestWriterV2 if content == "DATA" else DeleteManifest
    own, listing = (table.io.new_output(f"{path}.{end}") for end in ("avro", "list.avro"))
    with writing(table.spec(), table.schema(), own, number, "null") as writer:
        writer.add(manifest.ManifestEntry.from_args(data_file=file))
    parent = table.current_snapshot()
    with manifest.write_manifest_list(2, listing, number, None, number, "null") as all_of_them:
        all_of_them.add_manifests([writer.to_manifest_file(), *parent.manifests(table.io)])
    new = {"snapshot_id": number, "sequence_number": number, "manifest_list": listing.location}
    snapshot = snapshots.Snapshot(**new, summary=snapshots.Summary(snapshots.Operation.DELETE))
    moving = update.SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=number)
    table.catalog.commit_table(table, (), (update.AddSnapshotUpdate(snapshot=snapshot), moving))


def test_a_large_file_is_split_and_its_deleted_rows_stay_out(
    project, lake, small_chunks, monkeypatch
):
    monkeypatch.setattr(source, "SPLIT_BYTES", 0)
    in_groups = {"write.parquet.row-group-limit": "300"}
    table = lake.put(pa.table({"id": range(1000)}), properties=in_groups)
    (task,) = table.scan().plan_files()
    gone = [0, 299, 300, 555, 999]
    paths = [task.file.file_path] * len(gone) + ["another file"]
    add_file(table, pa.table({"file_path": paths, "pos": [*gone, 7]}), "POSITION_DELETES")

    (planned,) = plan_of(project.job(source=lake.settings)).tables
    (share,) = planned.source.shares()
    assert len(list(planned.source.split(share))) == 4
    chunks = planned.source.chunks(planned.source.schema, 0)
    assert max(8 * chunk.count for chunk in chunks) <= 3 * 512  # Three times `small_chunks`.
    assert project.run()["tables"]["t"]["read"] == 995
    assert [row["id"] for row in project.rows()] == [n for n in range(1000) if n not in gone]


def test_equality_deletes_are_refused_by_name(project, lake):
    add_file(lake.put(ROWS), pa.table({"id": [1]}), "EQUALITY_DELETES")
    (finding,) = project.job(source=lake.settings).findings()
    assert "t has equality deletes" in finding["message"]


@pytest.mark.parametrize("content", ["DATA", "POSITION_DELETES"])
@pytest.mark.parametrize(
    ("kind", "said"),
    [("ORC", {"file_format": manifest.FileFormat.ORC}), ("encrypted", {"key_metadata": b"key"})],
)
def test_files_that_the_manifest_calls_orc_or_encrypted_are_refused(
    project, lake, content, kind, said
):
    add_file(lake.put(ROWS), ROWS, content, **said)
    (finding,) = project.job(source=lake.settings).findings()
    assert f"t has {kind} files" in finding["message"]


def test_columns_are_found_by_id_in_files_from_before_a_migration(project, lake):
    visits = pa.array([[{"ward": "a", "secret": CANARY}], []])
    small = pa.array([1, 2], pa.int32())
    table = lake.put(pa.table({"n": small, "old": ["x", "y"], "note": [CANARY] * 2, "v": visits}))
    with table.update_schema() as change:
        change.update_column("n", types.LongType()).rename_column("old", "new")
        change.delete_column("note").delete_column("v.element.secret")
        change.rename_column("v.element.ward", "unit")
    table.update_schema().add_column("note", types.StringType(), doc=CANARY).commit()
    project.job(source=lake.settings).run()
    assert project.rows() == [
        {"n": 1, "new": "x", "v": [{"unit": "a"}], "note": None},
        {"n": 2, "new": "y", "v": [], "note": None},
    ]
    assert pq.read_schema(project.parts()[0]).field("n").type == pa.int64()
    assert not any(CANARY.encode() in content for content in project.snapshot().values())


def test_files_that_were_added_without_ids_are_read_by_name(project, lake):
    rows = pa.table({"id": [1], "day": [date(2024, 1, 31)]})
    table = lake.create(rows.schema)
    table.add_files([str(project.write("old.parquet", rows))])
    table.update_schema().rename_column("day", "born").commit()
    project.job(source=lake.settings)
    assert arrow_rows(project).to_pylist() == [{"id": 1, "born": date(2024, 1, 31)}]


def test_a_run_reads_the_snapshot_that_it_planned_or_stops(project, lake):
    table = lake.put(ROWS)
    (planned,) = plan_of(project.job(source=lake.settings)).tables
    first = table.current_snapshot().snapshot_id
    table.overwrite(ROWS.slice(1))
    table.update_schema().delete_column("email").commit()
    rows = pickle.loads(pickle.dumps(planned.source))
    assert [chunk.batch.to_pylist() for chunk in rows.chunks(rows.schema, 0)] == [ROWS.to_pylist()]
    table.maintenance.expire_snapshots().by_id(first).commit()
    with pytest.raises(RunError, match="expired during the run"):
        rows.shares()


def test_a_partition_s_value_is_in_no_error_reject_or_graph(project, lake):
    table = lake.create(ROWS.schema)
    table.update_spec().add_identity("email").commit()
    table.append(pa.table({"id": [1], "email": [f"{CANARY}é"]}))
    project.job("scramble email", source=lake.settings, maxRejects=1)
    (planned,) = plan_of(project).tables
    assert CANARY not in f"{pickle.dumps(planned.source)} {planned.source.shares()}"
    assert project.run()["tables"]["t"]["rejected"] == 1
    assert not any(CANARY.encode() in content for content in project.snapshot().values())

    (file,) = lake.folder().glob(f"data/*{CANARY}*/*.parquet")
    for spoil, words in [(lambda: file.write_bytes(b"PAR1"), "damaged"), (file.unlink, "is gone")]:
        spoil()
        assert words in (message := project.failure(1)) and CANARY not in message


def test_init_drafts_a_job_that_runs(project, lake):
    lake.put(ROWS)
    lake.create(ROWS.schema, "empty")
    drafted = cli("init", lake.url)
    assert drafted.exit_code == 0, drafted.output
    project.write("job.json", drafted.stdout)
    assert project.run()["tables"].keys() == {"t", "empty"}
    assert len(project.rows()) == 2 and CANARY not in str(project.rows())


def test_no_target_may_lie_in_the_source_even_under_another_name(project, monkeypatch):
    lake, alias = (
        lakes.configured(monkeypatch, name, **lakes.in_folder(project.folder))
        for name in ("one", "two")
    )
    lake.put(ROWS)
    for url in [
        lake.url,
        f"iceberg://{alias.catalog.name}/{lake.namespace}",
        f"{lake.folder()}/data/",
        f"{lake.folder().parent}/",
    ]:
        project.job(source=lake.settings, target={"url": url})
        assert "[overlap]" in project.failure(2, "--replace")
    project.job(source={"url": f"{lake.folder()}/data/"})
    assert "iceberg://CATALOG/NAMESPACE" in project.failure(2)
    project.job("anonymize email", source=lake.settings, target=(copy := lake.another()).settings)
    project.run()
    assert (2, pseudonym("ken@example.com")) in copy.rows()


def test_a_secret_configures_the_catalogue_and_stays_out_of_the_graph(project, monkeypatch):
    with monkeypatch.context() as briefly:
        lake = lakes.configured(briefly, "kept", **lakes.in_folder(project.folder))
    lake.put(ROWS)
    assert project.job(source=lake.settings).codes() == ["no-catalog"]

    secret = {"password": "env:CATALOG"}
    project.job(source=lake.settings | secret, target=lake.another().settings | secret)
    monkeypatch.setenv("CATALOG", json.dumps(lakes.in_folder(project.folder) | {"token": "s3cr3t"}))
    project.run()
    plan = plan_of(project)
    graph = pickle.dumps([plan.target, plan.tables[0].source])
    assert b"s3cr3t" not in graph and b"catalog.db" not in graph

    for content, words in [("s3cr3t", "JSON object"), ('{"uri": "s3cr3t"}', "configuration")]:
        monkeypatch.setenv("CATALOG", content)
        result = project.cli("run")
        assert result.exit_code and words in result.output and "s3cr3t" not in result.output


@pytest.mark.parametrize("url", ["lake", "lake/a/table", "lake/a?token=s3cr3t", "lake/../a"])
def test_a_url_has_a_catalogue_and_a_namespace_and_nothing_else(project, url):
    message = project.job(source={"url": f"iceberg://{url}"}).failure(2)
    assert "iceberg://CATALOG/NAMESPACE" in message and "s3cr3t" not in message
