"""Describes what users call, as JSON for `breaks` to compare."""

import inspect
import json
import re
from importlib.resources import files

import click
import yaml

import beam_xform
from beam_xform import Job, JobError, Replicate, Transform
from beam_xform.cli import launch, main
from tests.released import ONE_WORKER
from tests.support import cli

TEMPLATE_VALUES = [
    ("job", "gs://bucket/jobs/customers.json"),
    ("source", "gs://bucket/in/*.csv"),
    ("source", "postgresql://reader@db.invalid:5432/shop"),
    ("source", "mysql://reader@db.invalid/shop"),
    ("target", "gs://bucket/out/"),
    ("target", "bigquery://made-up/shop"),
    ("target", "postgresql://writer@db.invalid/shop"),
    ("key", "gcp-secret:projects/p/secrets/s/versions/1"),
    ("key", "gcp-secret:projects/p/locations/eu/secrets/s/versions/latest"),
    ("params", "day=2024-01-31,stage=test"),
]


def commands():
    return {
        "beam-xform": _command(main),
        **{f"beam-xform {name}": _command(command) for name, command in main.commands.items()},
        "launcher": _command(launch.main),
    }


def _command(command):
    context = click.Context(command, **command.context_settings)
    parameters = command.get_params(context)
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    options = [each for each in parameters if isinstance(each, click.Option)]
    return {
        "passesOnOtherFlags": context.ignore_unknown_options,
        **{
            f"argument {number}": {"required": argument.required, "values": argument.nargs}
            for number, argument in enumerate(arguments, 1)
        },
        **{flag: _option(option) for option in options for flag in sorted(option.opts)},
    }


def _option(option):
    return {
        "required": option.required,
        "values": 0 if option.is_flag or option.count else option.nargs,
        "repeats": option.multiple or option.count,
        # Versions of click differ on whether "no default" is None or False.
        "default": option.to_info_dict()["default"] or None,
    }


def library():
    """Each name in `__all__`, and how it is called."""
    (finding,) = JobError("An example.").findings
    fields = ["severity", "code", "message", "table", "column", "index"]
    return {
        "names": {name: getattr(beam_xform, name).__name__ for name in beam_xform.__all__},
        "Job.load": _signature(Job.load),
        "JobError": _signature(JobError),
        "JobError.findings": {field: getattr(finding, field) for field in fields},
        "Replicate": _signature(Replicate),
        "Transform": _signature(Transform),
    }


def _signature(function):
    described = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        is_required = parameter.default is parameter.empty
        described[parameter.name] = {
            "required": is_required,
            "byName": parameter.kind is not parameter.POSITIONAL_ONLY,
            **({} if parameter.kind is parameter.KEYWORD_ONLY else {"position": position}),
            **({} if is_required else {"default": repr(parameter.default)}),
        }
    return described


def job_keys():
    """The keys as users nest them. The names of the schema's definitions are not public."""
    schema = json.loads(files("beam_xform").joinpath("job/schema.json").read_text("utf-8"))

    def alternatives(node):
        if "$ref" in node:
            return alternatives(schema["$defs"][node["$ref"].rpartition("/")[2]])
        if "anyOf" in node:
            return [each for branch in node["anyOf"] for each in alternatives(branch)]
        return [node]

    def accepted(node):
        forms = {}
        for form in alternatives(node):
            if "const" in form or "enum" in form:
                forms |= {json.dumps(word): True for word in form.get("enum") or [form["const"]]}
            elif "properties" in form:
                forms["keys"] = {name: key(name, form) for name in form["properties"]}
            elif isinstance(inner := form.get("items", form.get("additionalProperties")), dict):
                forms[f"{form['type']} of"] = accepted(inner)
            else:
                forms[form.get("type", "anything")] = True
        return forms

    def key(name, section):
        node = section["properties"][name]
        default = {"default": node["default"]} if "default" in node else {}
        return {"required": name in section.get("required", ()), **default, **accepted(node)}

    return accepted(schema)["keys"]


def yaml_provider(root):
    providers = yaml.safe_load((root / "pipelines/beam-yaml/provider.yaml").read_text("utf-8"))
    return {
        name: {"type": provider["type"], "constructor": constructor}
        for provider in providers
        for name, constructor in provider["transforms"].items()
    }


def template(root):
    return {
        name: {"required": not parameter.get("isOptional"), "type": parameter["paramType"]}
        for name, parameter in _template_parameters(root).items()
    }


def template_accepts(root, name, value):
    patterns = _template_parameters(root)[name].get("regexes", [])
    return all(re.fullmatch(pattern, value) for pattern in patterns)


def _template_parameters(root):
    metadata = json.loads((root / "templates/metadata.json").read_text("utf-8"))
    return {parameter["name"]: parameter for parameter in metadata["parameters"]}


def exit_statuses(project):
    """By situation. The editor's session covers an interruption."""

    def status(command, *flags):
        return project.cli(command, *flags).exit_code

    project.write("data/t.csv", "id,email\n1,ada@example.com\nx,ken@example.com\n")
    project.job("rename id number")
    statuses = {
        "help": cli("--help").exit_code,
        "init": cli("init", project.folder / "data").exit_code,
        "preview": status("preview"),
        "a warning": status("validate"),
        "a warning, with --strict": status("validate", "--strict"),
        "an unknown command": status("no-such-command"),
        "an unknown flag": status("validate", "--no-such-flag"),
        "no job file": cli("run", project.folder / "absent.json").exit_code,
        "convert, of no export": status("convert"),
        "verify, before any run": status("verify", ONE_WORKER),
    }
    project.job("drop no_such_column")
    for command in ("validate", "preview", "run", "verify"):
        statuses[f"{command}, of an invalid job"] = status(command)
    project.job(columns=[{"name": "id", "type": "int"}])
    return statuses | {"run, on an unreadable row": status("run", ONE_WORKER)}


def describe(root):
    """`root` is the folder that holds `pipelines` and `templates`."""
    return {
        "commands": commands(),
        "library": library(),
        "job-keys": job_keys(),
        "yaml-provider": yaml_provider(root),
        "template": template(root),
    }
