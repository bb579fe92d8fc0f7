"""Holds today's code to what the first release offered, and to what its users have stored.

`make_fixtures.py` had that release write `fixtures/`. When a test here fails, mend the code and
leave the fixture alone. Only the public surface is used, so the same helpers drive both versions.
"""

import json
from pathlib import Path

FIXTURES = Path(__file__).with_name("fixtures")
ONE_WORKER = "--direct_num_workers=1"


def released(name):
    return json.loads((FIXTURES / f"{name}.json").read_text("utf-8"))


def breaks(then, now, path=""):
    """Lists what `now` has lost or changed. It may add anything that is not required."""
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        then, now = dict(enumerate(then)), dict(enumerate(now))
    if isinstance(then, dict) and isinstance(now, dict):
        found = [f"{path}/{key} is gone" for key in then if key not in now]
        for key, value in now.items():
            if key not in then:
                if isinstance(value, dict) and value.get("required"):
                    found.append(f"{path}/{key} is new, and required")
            elif (key, value) != ("required", False):
                found += breaks(then[key], value, f"{path}/{key}")
        return found
    return [] if then == now else [f"{path} was {then!r}, and is {now!r}"]
