"""The source's structure, as statements that make it in another database and reach no other."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

from beam_xform.connectors.mysql import objects, syntax
from beam_xform.connectors.mysql.database import MySql, error_code
from beam_xform.connectors.mysql.objects import Name, Statement
from beam_xform.connectors.sql.database import Session
from beam_xform.connectors.sql.definition import OWN_PREFIX

_OWN_ROWS = ("innodb", "myisam", "aria", "memory", "archive", "csv", "blackhole", "rocksdb")
"""The engines whose tables hold rows themselves. Others, such as FEDERATED, show other tables'."""
_ENGINE = re.compile(r"\s*(?:/\*!\d+ TABLESPACE .*?\*/ )?ENGINE=(\w+)")
_LOCATION = (
    r" (?:DATA|INDEX) DIRECTORY ?= ?'[^']*'"
    rf"| /\*!\d+ TABLESPACE {syntax.NAME} \*/| TABLESPACE = {syntax.NAME}"
)
_CONSTRAINT = re.compile(rf"(?s)CONSTRAINT ({syntax.NAME}) ((FOREIGN KEY|CHECK) .*)")
_REFERENCE = re.compile(
    rf"(?s)(FOREIGN KEY \((?:{syntax.NAME}|, )*\) REFERENCES )({syntax.NAME})( \(.*)"
)
_ELSEWHERE = """
SELECT table_schema, table_name FROM information_schema.tables
WHERE table_schema NOT IN (database(), 'information_schema', 'performance_schema', 'sys')
UNION ALL SELECT routine_schema, routine_name FROM information_schema.routines
WHERE routine_schema NOT IN (database(), 'sys')
"""
_BROKEN_VIEW = 1356
_TO_SEE = {
    "triggers": ("TRIGGER", r"GRANT .*(ALL PRIVILEGES|TRIGGER)"),
    "events": ("EVENT", r"GRANT .*(ALL PRIVILEGES|EVENT)"),
    "routines": (
        "SHOW_ROUTINE in MySQL, or SELECT on mysql.proc in MariaDB",
        r"SHOW_ROUTINE|SHOW CREATE ROUTINE|(ALL PRIVILEGES|SELECT).* ON (\*\.\*|`mysql`\.)",
    ),
}
"""What the catalogue hides without a word, the grant that shows it, and how SHOW GRANTS has it."""


@dataclass(frozen=True)
class Constraint:
    name: str
    sql: str
    """What follows the name."""

    @property
    def parent(self) -> str | None:
        """The table that a foreign key refers to, if that is in the same database."""
        return syntax.unquoted(match[2]) if (match := _REFERENCE.match(self.sql)) else None

    def referring_to(self, table: str) -> str:
        return _REFERENCE.sub(lambda match: match[1] + table + match[3], self.sql)


@dataclass(frozen=True)
class Table:
    members: list[str]
    """Its columns and indexes."""
    checks: list[Constraint]
    foreign_keys: list[Constraint]
    options: str

    @classmethod
    def of(cls, sql: str) -> Self:
        members, options = syntax.table_parts(sql)
        table = cls([], [], [], syntax.without(_LOCATION, options))
        for member in members:
            if match := _CONSTRAINT.match(member):
                kind = table.checks if match[3] == "CHECK" else table.foreign_keys
                kind.append(Constraint(syntax.unquoted(match[1]), match[2]))
            else:
                table.members.append(member)
        return table

    @property
    def holds_rows(self) -> bool:
        return bool((engine := _ENGINE.match(self.options)) and engine[1].lower() in _OWN_ROWS)


@dataclass(frozen=True)
class Dump:
    tables: Mapping[str, Table]
    others: Mapping[Name, Statement]
    """Sequences, views, routines, triggers and events, in the source's order."""
    counters: Mapping[str, int]
    """The next value of each of MariaDB's sequences."""
    collation: str
    left_behind: list[str]

    @classmethod
    def of(cls, source: Session, destination: str) -> Self:
        found = _statements(source, destination)
        tables = {each.name: Table.of(found[each].sql) for each in found if each.kind == "TABLE"}
        behind = {Name("TABLE", name) for name, table in tables.items() if not table.holds_rows}
        behind = _with_dependants(found, behind | set(_reaching_out(source, found, destination)))
        kept = {name: table for name, table in tables.items() if Name("TABLE", name) not in behind}
        words = sorted(map(str, behind))
        for table in kept.values():
            for key in [key for key in table.foreign_keys if key.parent not in kept]:
                table.foreign_keys.remove(key)
                words.append(f"foreign key {key.name}")
        others = {
            each: found[each] for each in found if each.kind != "TABLE" and each not in behind
        }
        next_value = "SELECT next_not_cached_value FROM "
        counters = {
            name: source.value(next_value + MySql.identifier(name))
            for kind, name in others
            if kind == "SEQUENCE"
        }
        return cls(kept, others, counters, source.value("SELECT @@collation_database"), words)

    @property
    def names(self) -> list[Name]:
        return [*(Name("TABLE", name) for name in self.tables), *self.others]


def hidden(source: Session) -> Iterator[tuple[str, str]]:
    """The kinds of thing that this user cannot see, each with the grant that it lacks."""
    grants = "\n".join(line for (line,) in source.rows("SHOW GRANTS"))
    return (
        (kind, grant) for kind, (grant, shown) in _TO_SEE.items() if not re.search(shown, grants)
    )


def _statements(source: Session, destination: str) -> dict[Name, Statement]:
    """Without definers, and with the destination's name where the source's stood."""
    present = [each for each in objects.listed(source) if not each.name.startswith(OWN_PREFIX)]
    origin = source.value("SELECT database()")
    own = {(origin.lower(), each.name.lower()) for each in present}

    def adapted(name: Name) -> Statement:
        found = objects.statement(source, name)
        # A table may have its database's name, so both parts have to match.
        sql = syntax.requalified(
            syntax.without_definer(found.sql),
            lambda database, member: (database.lower(), member.lower()) in own,
            MySql.identifier(destination),
        )
        return replace(found, sql=syntax.disabled(sql) if name.kind == "EVENT" else sql)

    return {name: adapted(name) for name in present}


def _reaching_out(
    source: Session, found: Mapping[Name, Statement], destination: str
) -> Iterator[Name]:
    """What names another database's tables, which nobody has protected, and what is broken."""
    origin = source.value("SELECT database()")
    outside = {(db, name) for db, name in source.rows(_ELSEWHERE) if db != destination}
    databases = {origin, *(db for db, _ in outside)}
    for name, statement in found.items():
        if name.kind == "TABLE":
            continue
        is_dynamic = not {"PREPARE", "EXECUTE"}.isdisjoint(
            map(str.upper, syntax.names_in(statement.sql))
        )
        texts = syntax.strings_in(statement.sql) if is_dynamic else ()
        if (
            not outside.isdisjoint(syntax.qualified_names(statement.sql))
            or any(f"{db}." in text.replace("`", "") for text in texts for db in databases)
            or (name.kind == "VIEW" and _is_broken(source, name.name))
        ):
            yield name


def _is_broken(source: Session, view: str) -> bool:
    try:
        source.rows(f"SELECT 1 FROM {MySql.identifier(view)} LIMIT 0")
    except Exception as failure:
        if (code := error_code(failure)) is None:
            raise
        return code == _BROKEN_VIEW
    return False


def _with_dependants(found: Mapping[Name, Statement], behind: set[Name]) -> set[Name]:
    """Adds the views and triggers that could not be made without those."""
    needs = {
        name: syntax.names_in(each.sql) if name.kind == "VIEW" else {each.table}
        for name, each in found.items()
    }
    reached = list(behind)
    for gone in reached:  # The loop also visits the names that it appends.
        reached += [name for name in found if gone.name in needs[name] and name not in reached]
    return set(reached)
