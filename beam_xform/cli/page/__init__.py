"""The page that `verify --html` writes for a privacy reviewer.

Its readers may have no right to see the data. So it is made only of names, counts and the
product's own words, and never of a directive's arguments, a URL or a file's path.
"""

import os
from collections import Counter
from datetime import UTC, datetime
from typing import Any

import jinja2
from markupsafe import Markup

from beam_xform import storage
from beam_xform.cli.common import printable
from beam_xform.cli.page import concerns, tables
from beam_xform.cli.page.naming import Naming
from beam_xform.engine.verify.verdict import Verdict
from beam_xform.errors import guard, invalid
from beam_xform.job import spec
from beam_xform.model import names
from beam_xform.plan import Plan
from beam_xform.plan.sensitive import with_sensitive_columns


def checked_path(given: str, job_path: str, plan: Plan) -> str:
    """The suffix keeps the page from replacing a key, a lookup or a file of rules."""
    storage.check_scheme(given)
    path = storage.canonical(given)
    if not path.lower().endswith((".html", ".htm")):
        raise invalid("bad-page", f"--html takes a file that ends in .html, and not {path}.")
    urls = {"job file": job_path, "source": plan.job.source.url, "target": plan.job.target.url}
    for role, url in urls.items():
        is_read = role == "source" and plan.source and plan.source.would_read(path)
        if is_read or storage.is_within(path, url.removeprefix("sqlite:///")):
            raise invalid("overlap", f"The page {path} overlaps the {role}. Choose another place.")
    return path


def write(path: str, plan: Plan, verdict: Verdict | None) -> None:
    """With no verdict, the page says that verifying stopped, so that no earlier pass stands."""
    with guard(f"write the page {path}"):
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__name__, "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=_shown,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["counted"] = names.count
        text = environment.get_template("page.html").render(
            name=plan.job.name,
            digest=spec.digest(plan.job),
            fingerprint=plan.key_fingerprint,
            now=datetime.now(UTC),
            verdict=verdict,
            **(_results(plan, verdict) if verdict else {}),
        )
        storage.write_whole(path, text.encode(), scratch=os.path.dirname(path))


def _results(plan: Plan, verdict: Verdict) -> dict[str, Any]:
    report = plan.checked_target().report()
    assert report, "a verdict needs a finished run"
    of_the_job = [*with_sensitive_columns(plan).findings, *concerns.of_run(plan, report)]
    naming = Naming.of(plan.tables, of_the_job)
    described = tables.described(plan, verdict, report, naming)
    found = concerns.grouped(verdict.findings, of_the_job, naming)
    return {
        "finished": datetime.fromisoformat(report["finishedAt"]),
        "run_digest": report["jobDigest"],
        "naming": naming,
        "tables": described,
        "coverage": sum(
            (table.coverage for table in described),
            Counter(leftBehind=sum(plan.left_behind.values())),
        ),
        "errors": [each for each in found if each.kind == "error"],
        "warnings": [each for each in found if each.kind == "warning"],
        "accepted": [each for each in found if each.kind == "accepted"],
    }


def _shown(value: object) -> object:
    """A name's control characters are spelt out, as they could hide or reverse what follows."""
    if isinstance(value, int):
        return f"{value:,}"
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
