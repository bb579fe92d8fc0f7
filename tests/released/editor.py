"""One visit to the editor, over HTTP, that uses every route, kind of edit and form."""

import json
import signal
import threading
from concurrent.futures import Future
from unittest import mock
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

STATES = json.dumps([{"long": "Texas", "short": "TX"}])
FILLED_FORMS = {
    "rename": {"COL": "Full Name", "NEW": "name"},
    "mask": {"COL": "c", "left|right": "right", "CHAR": "#", "N": "2", "strict": "strict"},
    "map": {"COL": "c", "LOOKUP": "states", "KEY": "long", "VALUE": "short", "DEFAULT": "??"},
    "anonymize": {"COL": "c"},
    "truncate": {"COL": "c", "year|month|day": "month"},
    "nullify": {"COL": "c"},
    "drop": {"COL": "c"},
    "filter": {"COL": "c", "in|not-in": "not-in", "VALUE": ["1", "a b"]},
    "ANON_SUBSTRING": {"NEW": "u", "COL": "c", "START": "4", "LENGTH": "6"},
    "ANON_SPLIT": {"NEW": "u", "COL": "c", "DELIMITER": "_", "N": "2"},
    "SUBSTRING": {"NEW": "u", "COL": "c", "START": "1", "LENGTH": "5"},
}
EDITS = [
    {"action": "select-tables", "tables": ["t"]},
    {"action": "select-columns", "table": "t", "columns": ["id", "ssn", "state", "born"]},
    {"action": "read-as", "table": "t", "column": "born", "type": "date", "format": "%Y%m%d"},
    {"action": "add", "table": "t", "directives": ["rename ssn tax", "drop tax", "nullify id"]},
    {"action": "change", "table": "t", "index": 1, "directive": "mask tax right * 4"},
    {"action": "delete", "table": "t", "index": 2},
    {
        "action": "add",
        "table": "t",
        "directives": ["map state states long short"],
        "lookup": {"name": "states", "rows": STATES},
    },
    {"action": "allow", "table": "t", "word": "t.id"},
    {"action": "disallow", "table": "t", "words": ["t.id"]},
    {"action": "allow", "table": "t", "word": "t.born"},
    {"action": "delete", "table": "t", "index": 2},
]


def visit(project):
    """Runs `beam-xform edit`, stands in for the browser that it opens, and presses Ctrl-C."""
    project.write("data/t.csv", "id,ssn,state,born,notes\n1,900-12-3456,Texas,19690720,x\n")
    project.write("data/u.csv", "id\n1\n")
    project.job()
    answers = Future()

    def browse(address):
        try:
            answers.set_result(_use(address))
        except Exception as failure:
            answers.set_exception(failure)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # A shell starts its background jobs with the interrupt ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with mock.patch("webbrowser.open", browse):
            status = project.cli("edit").exit_code
    finally:
        signal.signal(signal.SIGINT, handler)
    saved = json.loads(project.job_path.read_text())
    return answers.result(timeout=0) | {"saved": saved, "exit status": status}


def _use(address):
    browser = build_opener(ProxyHandler({}))
    headers = {"Origin": f"http://{urlsplit(address).netloc}", "Content-Type": "application/json"}

    def ask(route, **fields):
        request = Request(f"{address}api/{route}", json.dumps(fields).encode(), headers)
        try:
            with browser.open(request, timeout=60) as response:
                return json.load(response)
        except HTTPError as refusal:
            raise AssertionError(f"{route} refused {fields}: {refusal.read()}") from None

    with browser.open(address, timeout=60) as page:
        answers = {"page": page.headers.get_content_type()}
    start = ask("start")
    job = start["job"]
    for edit in EDITS:
        job = ask("edit", revision=job["revision"], edit=edit)
    job = ask("undo", revision=job["revision"])
    mapping = {"COL": "state", "LOOKUP": "new", "KEY": "short", "VALUE": "long"}
    new_lookup = {"name": "new", "rows": STATES}
    return answers | {
        "forms": {form["id"]: _fields(form) for form in start["forms"]},
        "spell": {id: ask("spell", form=id, values=values) for id, values in FILLED_FORMS.items()},
        "try": _outline(ask("try", table="t", form="map", values=mapping, lookup=new_lookup)),
        "table": _outline(ask("table", name="t")["table"]),
        "lookup": ask("lookup", name="states"),
        "cascade": ask("cascade", table="t", index=0),
        "refresh": _outline(ask("refresh")),
        "save": _outline(ask("save", revision=job["revision"])),
        "reload": _outline(ask("reload")),
    }


def _fields(form):
    return {
        field["role"]: {
            "required": not field["optional"],
            "many": field["many"],
            "choices": dict.fromkeys(field["choices"] or (), True),
        }
        for field in form["fields"]
    }


def _outline(answer):
    """Only its keys, since the values hold paths and wording that may change."""
    return dict.fromkeys(answer, True)
