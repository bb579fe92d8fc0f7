"""A replication job or its draft."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any
from urllib.parse import quote as percent_encoded

from beam_xform import systems
from beam_xform.errors import invalid
from beam_xform.job.cdap import passwords
from beam_xform.job.cdap.export import Config, Stage
from beam_xform.job.cdap.translation import MACRO, Translation, unsupported
from beam_xform.job.document import Overrides
from beam_xform.model import names

_EVENT_FORMATS = ("debezium", "datastream")


def translate(config: Config, result: Translation) -> None:
    source, target = (
        next((stage for stage in config.stages if stage.plugin.type == kind), None)
        for kind in ("cdcSource", "cdcTarget")
    )
    stages = [*config.stages, *config.post_actions]
    if others := [stage for stage in stages if stage is not source and stage is not target]:
        raise unsupported(others, "A replication job has one cdcSource and one cdcTarget.")
    if not source:
        raise invalid("unsupported-stage", "The export has no cdcSource stage. Export it again.")
    follows_changes = _has_log(result.call.overrides)
    if follows_changes:
        result.job["mode"] = "changes"
    else:
        result.warn(
            "snapshot-only",
            "What --source names keeps no log of its changes, so each run takes a snapshot that "
            'replaces the last, and "dmlBlacklist" and "softDeletes" do nothing. To follow '
            "changes, name PostgreSQL or MySQL, or add --source-format debezium or datastream.",
        )
    _source(source, config, result)
    _target(target, source, follows_changes, result)
    _tables(config, follows_changes, result)


def _has_log(overrides: Overrides) -> bool:
    kind = systems.at(overrides.source).name if overrides.source else "mysql"
    if kind == "files":
        return overrides.source_format in _EVENT_FORMATS
    return kind in ("mysql", "postgresql")


def _source(stage: Stage, config: Config, result: Translation) -> None:
    elsewhere = result.call.overrides.source
    is_mysql = stage.plugin.name.lower() == "mysql"
    skips_rows = result.setting(stage, "replicateExistingData").lower() == "false"
    if skips_rows and result.call.overrides.source_format not in _EVENT_FORMATS:
        message = '"replicateExistingData" is off, but the first run copies the existing rows.'
        result.warn("existing-rows", message)
    result.job["source"] = {}
    if elsewhere:
        result.set_aside(stage)
    elif is_mysql:
        _mysql(stage, config, result)
    else:
        result.set_aside(stage)
        problem = (
            f"The source {stage} is not supported, but a copy of its tables can be read, and so "
            "can files of its changes in the format debezium or datastream."
        )
        result.leave_open("source", "unsupported-stage", problem)
    password = result.setting(stage, "password")
    engine = systems.at(elsewhere).name if elsewhere else "mysql"
    reference = None if engine in ("files", "sqlite") else passwords.given(password, result.call)
    # One engine's password is never offered to another.
    if not reference and is_mysql and engine == "mysql":
        reference = passwords.exported(password, result)
    if reference:
        result.job["source"]["password"] = reference


def _mysql(stage: Stage, config: Config, result: Translation) -> None:
    host, port, user, database = (
        result.address(stage, key) for key in ("host", "port", "user", "database")
    )
    others = {table.database for table in config.tables} - {"", database}
    if not (host and database):
        result.leave_open("source", "bad-value", f"The source {stage} lacks a host or database.")
    elif others and not re.search(MACRO, result.setting(stage, "database")):
        problem = (
            f"The source {stage} reads {names.quote(database)}, but tables are listed in "
            f"{names.listing(sorted(others))}, and a job reads one database."
        )
        result.leave_open("source", "unsupported-setting", problem)
    else:
        server = f"[{host.strip('[]')}]" if host.count(":") > 1 else _encoded(host)
        server += f":{_encoded(port)}" if port else ""
        login = f"{_encoded(user)}@" if user else ""
        result.job["source"]["url"] = f"mysql://{login}{server}/{_encoded(database)}"


def _target(stage: Stage | None, source: Stage, follows_changes: bool, result: Translation) -> None:
    elsewhere = result.call.overrides.target
    result.job["target"] = {}
    is_bigquery = stage is not None and stage.plugin.name.lower() == "bigquery"
    if stage and is_bigquery and not elsewhere:
        _bigquery(stage, source, result)
    elif not elsewhere:
        problem = f"The target {stage} is not supported." if stage else "The draft has no target."
        result.leave_open("target", "unsupported-stage", problem)
    if stage and (elsewhere or not is_bigquery):
        result.set_aside(stage)
    if stage and is_bigquery and (not elsewhere or systems.at(elsewhere).name == "bigquery"):
        bucket = result.address(stage, "stagingBucket").removeprefix("gs://").strip("/")
        if bucket:
            result.job["target"]["stagingUrl"] = f"gs://{_outside_macros(bucket, str.lower)}/"
        if result.flag(stage, "softDeletes") and follows_changes:
            result.job["target"]["softDeletes"] = True
    elif stage and follows_changes and result.flag(stage, "softDeletes"):
        message = '"softDeletes" applies to BigQuery only. This target gets deletes as they are.'
        result.warn("hard-deletes", message)


def _bigquery(stage: Stage, source: Stage, result: Translation) -> None:
    projects = [result.address(stage, key) for key in ("datasetProject", "project")]
    project = next(filter(None, projects), "")
    dataset = (
        result.address(stage, "datasetName")
        or result.address(source, "database")
        or result.address(source, "sid")
    )
    if result.setting(stage, "encryptionKeyName"):
        problem = (
            f'The target {stage} has an "encryptionKeyName", which would not be applied. '
            "Make it the default key of the dataset and of the staging bucket."
        )
        return result.leave_open("target", "unsupported-setting", problem)
    if not dataset:
        return result.leave_open("target", "bad-value", f"The target {stage} names no dataset.")
    dataset = _outside_macros(dataset, lambda text: re.sub(r"\W", "_", text, flags=re.ASCII))
    url = f"bigquery://{'' if project.lower() == 'auto-detect' else project}/{dataset}"
    location = result.address(stage, "stagingBucketLocation")
    if location and not result.setting(stage, "stagingBucket").strip():
        url += f"?location={_encoded(location)}"
    result.job["target"]["url"] = url
    return None


def _tables(config: Config, follows_changes: bool, result: Translation) -> None:
    # A copy of the tables is seldom in a schema called dbo.
    is_copy = bool(result.call.overrides.source)
    namesakes = Counter(names.fold(table.table) for table in config.tables)
    entries = []
    shortened = {}
    for table in config.tables:
        entry: dict[str, Any] = {"table": table.table}
        entries.append(entry)
        if is_copy and namesakes[names.fold(table.table)] == 1:
            shortened[f"{table.schema_name}.{table.table}"] = table.table
        elif table.schema_name:
            entry["schema"] = table.schema_name
        if table.columns:  # Without their SQL types, by which a copy in CSV cannot be read.
            entry["columns"] = [column.name for column in table.columns]
        if table.ignored and follows_changes:
            entry["dmlBlacklist"] = table.ignored
    result.job["tables"] = entries or "*"
    if config.ignored and follows_changes:
        result.job["dmlBlacklist"] = config.ignored
    result.job["tableTransformations"] = [
        {
            "tableName": shortened.get(block.table_name, block.table_name),
            "columnTransformations": [
                {"columnName": step.column_name, "directive": step.directive}
                if step.column_name
                else step.directive
                for step in block.column_transformations
            ],
        }
        for block in config.table_transformations
        if block.column_transformations
    ]


def _encoded(text: str) -> str:
    return _outside_macros(text, lambda plain: percent_encoded(plain, safe=""))


def _outside_macros(text: str, change: Callable[[str], str]) -> str:
    parts = re.split(f"({MACRO})", text)
    return "".join(part if at % 2 else change(part) for at, part in enumerate(parts))
