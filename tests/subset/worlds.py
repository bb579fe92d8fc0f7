"""Random tables with random keys, and their subset as worked out row by row in plain Python."""

import hmac
import json
import random
from dataclasses import dataclass, field

from tests.support import KEY

AWKWARD = ["it's", "a,b", 'say "x"', "back\\slash", "100%s", "ü✓", "$1", "?", "01"]


def subkey(key=KEY):
    """HKDF-SHA256 as docs/constructions.md gives it."""
    info = b"".join(len(label).to_bytes(4) + label for label in (b"beam-xform", b"subset"))
    return hmac.digest(hmac.digest(bytes(32), key.encode(), "sha256"), info + b"\1", "sha256").hex()


def is_within(percent, *cells, key=KEY):
    message = ",".join("" if c is None else f"{len(str(c).encode())}:{c}" for c in cells)
    digest = hmac.digest(subkey(key).encode(), message.encode(), "sha256")
    return int.from_bytes(digest[:6]) < percent / 100 * 2**48


@dataclass
class Table:
    types: dict
    key: tuple
    rows: list
    references: list = field(default_factory=list)
    """Each is its columns and the parent's name."""


class World:
    def __init__(self, number):
        self.random = draw = random.Random(number)
        self.tables = {f"t{n}": self._table() for n in range(draw.randint(4, 7))}
        parents = [name for name, table in self.tables.items() if table.key]
        for _ in range(draw.randint(3, 8) if parents else 0):
            self._refer(draw.choice(list(self.tables.values())), draw.choice(parents))
        self.seeds = [self._seed() for _ in range(draw.randint(1, 2))]
        self.taken = [name for name in self.tables if draw.random() < 0.8] or ["t0"]

    def _table(self):
        key = self.random.choice([("n",), ("n",), ("code",), ("part", "code"), ()])
        rows = [
            {
                "n": n,
                "part": n % 3,
                "code": f"{AWKWARD[at % len(AWKWARD)]}{at}",
                "kind": self.random.choice(["a", "b", "c", "d", "e", "f", None]),
            }
            for n in range(self.random.randint(6, 30))
            for at in [n // 3 if len(key) == 2 else n]
        ]
        types = {"n": "INTEGER", "part": "INTEGER", "code": "VARCHAR(30)", "kind": "VARCHAR(5)"}
        return Table(types, key, rows if key else [*rows, dict(rows[0])])

    def _refer(self, child, name):
        parent = self.tables[name]
        columns = tuple(f"r{len(child.references)}_{column}" for column in parent.key)
        child.references.append((columns, name))
        for row in child.rows:
            other = self.random.choice(parent.rows)
            for own, theirs in zip(columns, parent.key, strict=True):
                child.types[own] = parent.types[theirs]
                row[own] = other[theirs] if self.random.random() < 0.75 else None

    def _seed(self):
        name = self.random.choice(list(self.tables))
        choices = [{"where": "kind in a"}, {"where": "kind is-null"}]
        if self.tables[name].key:
            choices += [{"percent": 15}, {"percent": 50, "where": "kind in a b"}]
        return {"table": name, **self.random.choice(choices)}

    def create_in(self, database):
        """SQLite declares its keys in CREATE TABLE. The servers add theirs after the rows."""
        is_sqlite, first, last = database.url.startswith("sqlite"), [], []
        for name, table in self.tables.items():
            members = [f"{column} {kind}" for column, kind in table.types.items()]
            members += [f"PRIMARY KEY ({', '.join(table.key)})"] if table.key else []
            for columns, parent in table.references:
                theirs = ", ".join(self.tables[parent].key)
                key = f"FOREIGN KEY ({', '.join(columns)}) REFERENCES {parent} ({theirs})"
                members += [key] if is_sqlite else []
                last += [] if is_sqlite else [f"ALTER TABLE {name} ADD {key}"]
            rows = (
                ", ".join(_literal(row[c], database) for c in table.types) for row in table.rows
            )
            first.append(f"CREATE TABLE {name} ({', '.join(members)})")
            first.append(f"INSERT INTO {name} VALUES ({'), ('.join(rows)})")
        database.execute(";".join(first + last))
        return {"source": database.settings, "tables": self.taken}

    def write_to(self, project):
        """Only a table that the job lists can have "references", so it takes them all."""
        self.taken, entries = list(self.tables), []
        for name, table in self.tables.items():
            project.write(f"data/{name}.jsonl", "\n".join(map(json.dumps, table.rows)))
            references = [{"columns": c, "table": parent} for c, parent in table.references]
            entries.append({"table": name, "primaryKey": table.key, "references": references})
        return {"tables": entries}

    def expected(self):
        """The rows of each table that the job takes."""
        links = [
            ((name, at), (parent, place))
            for name, table in self.tables.items()
            for columns, parent in table.references
            for at, row in enumerate(table.rows)
            for place, other in enumerate(self.tables[parent].rows)
            if [row[c] for c in columns] == [other[c] for c in self.tables[parent].key]
        ]
        chosen = {
            (seed["table"], at)
            for seed in self.seeds
            for at, row in enumerate(self.tables[seed["table"]].rows)
            if self._passes(seed, row)
        }
        chosen = _closed(_closed(chosen, [link[::-1] for link in links]), links)
        ties = [(name, p) for name, table in self.tables.items() for _, p in table.references]
        tied = _closed({seed["table"] for seed in self.seeds}, ties + [t[::-1] for t in ties])
        return {
            name: [
                row
                for at, row in enumerate(self.tables[name].rows)
                if (name, at) in chosen or name not in tied
            ]
            for name in self.taken
        }

    def _passes(self, seed, row):
        _, test, *listed = seed.get("where", "kind any").split()
        meets = {"any": True, "in": row["kind"] in listed, "is-null": row["kind"] is None}[test]
        key = [row[column] for column in self.tables[seed["table"]].key]
        return meets and is_within(seed.get("percent", 100), *key)


def _closed(start, steps):
    while more := {to for origin, to in steps if origin in start} - start:
        start = start | more
    return start


def _literal(value, database):
    if not isinstance(value, str):
        return "NULL" if value is None else str(value)
    escaped = value.replace("\\", "\\\\") if database.url.startswith("mysql") else value
    return "'" + escaped.replace("'", "''") + "'"
