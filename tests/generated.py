"""Files that are made from the code: `make generated` writes them, and a test compares them."""

import inspect
import json

from beam_xform import Job
from beam_xform.transforms import DIRECTIVES
from tests.support import ROOT

REFERENCE = ROOT / "docs/directives.md"
MARK = "<!-- `make generated` writes the rest of this page from beam_xform/transforms. -->\n"


def contents():
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Job.model_json_schema()}
    introduction = REFERENCE.read_text(encoding="utf-8").partition(MARK)[0]
    return {
        ROOT / "beam_xform/job/schema.json": json.dumps(schema, indent=2) + "\n",
        REFERENCE: introduction + MARK + "".join(map(_section, DIRECTIVES)),
    }


def _section(kind):
    lines = ["", f"### `{kind.syntax()}`", "", inspect.getdoc(kind), ""]
    takes, protects = kind.signature.takes.in_words, bool(kind.signature.protection)
    lines += [f"Takes {takes} columns.{' Protects COL.' * protects}", ""]
    lines += ["| Directive | Before | After |", "|---|---|---|"]
    lines += [f"| `{e.directive}` | {_row(e.before)} | {_row(e.after)} |" for e in kind.examples]
    return "\n".join(lines) + "\n"


def _row(row):
    if row is None:
        return "no row"
    return ", ".join(f"{name}: {_value(value)}" for name, value in row.items())


def _value(value):
    if str(value).startswith("@"):
        return f"the pseudonym of `{value[1:]}`"
    return f"`{json.dumps(value, ensure_ascii=False, default=str)}`"


if __name__ == "__main__":
    for path, content in contents().items():
        path.write_text(content, encoding="utf-8")
