"""A batch pipeline: files, StaticMapper stages, files."""

import json
import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from beam_xform import systems
from beam_xform.errors import invalid
from beam_xform.job.cdap import mapper
from beam_xform.job.cdap.export import Config, Stage
from beam_xform.job.cdap.translation import Translation, unsupported
from beam_xform.model import names

_PLUGINS = {
    "batchsource": ("File", "GCSFile"),
    "transform": ("StaticMapper",),
    "batchsink": ("File", "GCS"),
}
_SHAPE = "A pipeline must be one line: a File or GCS source, StaticMappers, a File or GCS sink."
_FORMATS = {
    "csv": "csv",
    "delimited": "csv",
    "tsv": "tsv",
    "json": "jsonl",
    "avro": "avro",
    "parquet": "parquet",
}
_TYPES = {
    **{name: name for name in ("string", "int", "long", "double", "boolean", "date")},
    **dict.fromkeys(("timestamp-micros", "timestamp-millis", "datetime"), "timestamp"),
    "float": "double",
}
_CHANGE_THE_RESULT = ("fileRegex", "pathField", "cmekKey")


def translate(config: Config, result: Translation) -> None:
    source, *mappers, sink = _line(config)
    for stage in (source, sink):
        if keys := [key for key in _CHANGE_THE_RESULT if result.setting(stage, key)]:
            raise invalid(
                "unsupported-setting",
                f"The stage {stage} sets {names.listing(keys)}, which is not supported and "
                "cannot be passed over. Remove it from the export if the job can do without.",
            )
    result.setting(sink, "referenceName")
    table = result.setting(source, "referenceName") or source.name
    columns = _columns(source, result)
    known = [column["name"] for column in columns]
    result.job["source"] = _source(source, bool(columns), result)
    result.job["target"] = _target(sink, result)
    result.job["tables"] = [{"table": table, "columns": columns}]
    directives = [text for stage in mappers for text in mapper.directives(stage, known, result)]
    if kept := [column["name"] for column in _columns(sink, result)]:
        if not known:
            result.job["tables"][0]["columns"] = kept
        elif unknown := [name for name in kept if name not in known]:
            problem = f"The schema of {sink} has {names.listing(unknown)}, which the source lacks."
            raise invalid("unknown-column", f"{problem} Make the two agree.")
        directives += [mapper.directive("drop", name) for name in known if name not in kept]
    result.job["tableTransformations"] = [{"tableName": table, "columnTransformations": directives}]


def _line(config: Config) -> list[Stage]:
    """The stages in the order in which rows pass them."""
    others = [s for s in config.stages if s.plugin.name not in _PLUGINS.get(s.plugin.type, ())]
    if others := [*others, *config.post_actions]:
        raise unsupported(others, _SHAPE)
    stages = {stage.name: stage for stage in config.stages}
    following = {connection.start: connection.to for connection in config.connections}
    line = [stage for stage in config.stages if stage.plugin.type == "batchsource"][:1]
    while line and (name := following.pop(line[-1].name, None)) in stages:
        line.append(stages.pop(name))
    expected = ["batchsource", *["transform"] * (len(config.stages) - 2), "batchsink"]
    is_line = [stage.plugin.type for stage in line] == expected
    if not is_line or not len(config.connections) + 1 == len(config.stages) == len(line):
        every = names.listing(stage.name for stage in config.stages) or "no stages"
        raise invalid("unsupported-stage", f"The connections make no line of {every}. {_SHAPE}")
    return line


def _source(stage: Stage, has_schema: bool, result: Translation) -> dict[str, Any]:
    call = result.call
    files = "**" if result.flag(stage, "recursive") else "*"
    source = _format(stage, call.overrides.source_format, result)
    if elsewhere := call.overrides.source:
        result.setting(stage, "path")
        if elsewhere.endswith("/") or os.path.isdir(elsewhere):
            overrides = replace(call.overrides, source=posixpath.join(elsewhere, files))
            result.call = replace(call, overrides=overrides)
    else:
        path = _path(stage, result)
        is_folder = _is_folder(path, os.path.dirname(call.path))
        source = {"url": posixpath.join(path, files) if is_folder else path, **source}
    if encoding := result.setting(stage, "fileEncoding"):
        source["encoding"] = encoding
    skips_header = result.flag(stage, "skipHeader")
    if source["format"] in ("csv", "tsv"):
        if not has_schema:
            raise invalid("bad-value", f'The stage {stage} needs a "schema" to name its columns.')
        source |= {"header": False, "skipRows": int(skips_header)}
        result.setting(stage, "enableQuotedValues")
    return source


def _target(stage: Stage, result: Translation) -> dict[str, Any]:
    overrides = result.call.overrides
    if systems.at(overrides.target or "") is not systems.FILES:
        result.set_aside(stage)
        return {}
    target = _format(stage, overrides.target_format, result)
    if not result.flag(stage, "writeHeader") and target["format"] in ("csv", "tsv"):
        result.warn("header-written", "Unlike CDAP's, each output file starts with a header line.")
    if overrides.target:
        result.setting(stage, "path")
        return target
    return {"url": posixpath.join(_path(stage, result), ""), **target}


def _format(stage: Stage, override: str | None, result: Translation) -> dict[str, Any]:
    name, delimiter = result.address(stage, "format").lower(), result.setting(stage, "delimiter")
    if override and override != _FORMATS.get(name):
        return {"format": override}
    if name not in _FORMATS:
        raise invalid(
            "unsupported-setting",
            f"The stage {stage} has the format {names.quote(name or 'text')}, which is not "
            f"supported. Use one of {', '.join(_FORMATS)}.",
        )
    # Left open, a source's delimiter would be guessed.
    delimiters = {"csv": ",", "delimited": delimiter.replace("\\t", "\t") or ","}
    return {"format": _FORMATS[name]} | (
        {"delimiter": delimiters[name]} if name in delimiters else {}
    )


def _path(stage: Stage, result: Translation) -> str:
    if not (path := result.address(stage, "path")):
        raise invalid("bad-value", f'The stage {stage} needs a "path".')
    return re.sub(r"^file:(//)?", "", path)


def _is_folder(path: str, beside: str) -> bool:
    """What is not at hand is judged by its name, so that `convert` needs no credentials."""
    if os.path.exists(local := os.path.join(beside, path)):
        return os.path.isdir(local)
    return not re.search(r"[.*?\[}]", posixpath.basename(path))


def _columns(stage: Stage, result: Translation) -> Sequence[dict[str, str]]:
    if not (schema := result.address(stage, "schema")):
        return []
    try:
        return [
            {"name": str(field["name"]), **_typing(field["type"])}
            for field in json.loads(schema)["fields"]
        ]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise invalid(
            "bad-value",
            f'The "schema" of the stage {stage} must be a record in Avro\'s JSON. '
            "Give a macro there its value with --param.",
        ) from None


def _typing(kind: Any) -> dict[str, str]:
    """Types without a counterpart are left as the file has them."""
    if isinstance(kind, list):
        branches = [branch for branch in kind if branch != "null"]
        return _typing(branches[0]) if len(branches) == 1 else {}
    name = kind.get("logicalType", kind["type"]) if isinstance(kind, dict) else kind
    if name == "decimal":
        return {"type": f"decimal({kind['precision']},{kind.get('scale', 0)})"}
    return {"type": _TYPES[name]} if name in _TYPES else {}
