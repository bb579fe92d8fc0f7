"""As much of MySQL's syntax as it takes to adapt the definitions that SHOW CREATE gives."""

import re
from collections.abc import Callable, Iterator

NAME = r'(?:`(?:[^`]|``)*`|"(?:[^"\\]|\\.|"")*"|[\w$]+)'
_STRING = r"'(?:[^'\\]|\\.|'')*'"
# What stands in /*! and /*M! is code.
_COMMENT = r"/\*(?!M?!).*?\*/|(?:--\s|#)[^\n]*"
_TOKENS = re.compile(
    rf"(?s){_STRING}|{_COMMENT}|(?P<first>{NAME})(?P<rest>\s*\.\s*(?P<second>{NAME}))?|[(),]"
)
_DEFINER = re.compile(rf"^(CREATE (?:ALGORITHM=\w+ )?)(DEFINER={NAME}(?:@{NAME})? )")


def unquoted(name: str) -> str:
    return name[1:-1].replace(name[0] * 2, name[0]) if name[0] in '`"' else name


def names_in(sql: str) -> set[str]:
    """Every word outside strings and comments."""
    found = (match[part] for match in _TOKENS.finditer(sql) for part in ("first", "second"))
    return set(map(unquoted, filter(None, found)))


def qualified_names(sql: str) -> Iterator[tuple[str, str]]:
    for match in _TOKENS.finditer(sql):
        if match["second"]:
            yield unquoted(match["first"]), unquoted(match["second"])


def requalified(sql: str, applies: Callable[[str, str], bool], qualifier: str) -> str:
    """Gives another first part to those of the qualified names that it applies to."""

    def replaced(match: re.Match[str]) -> str:
        if match["second"] and applies(unquoted(match["first"]), unquoted(match["second"])):
            return qualifier + match["rest"]
        return match[0]

    return _TOKENS.sub(replaced, sql)


def strings_in(sql: str) -> Iterator[str]:
    """What stands between single or double quotes."""
    return (match[0][1:-1] for match in _TOKENS.finditer(sql) if match[0][0] in "'\"")


def table_parts(sql: str) -> tuple[list[str], str]:
    """The columns, keys and constraints of a CREATE TABLE, and the options that follow them."""
    members, depth, start = [], 0, 0
    for match in _TOKENS.finditer(sql):
        if depth == 1 and match[0] in (",", ")"):
            members.append(sql[start : match.start()].strip())
        depth += (match[0] == "(") - (match[0] == ")")
        if depth == 1 and match[0] in ("(", ","):
            start = match.end()
        elif depth == 0 and match[0] == ")":
            return members, sql[match.end() :]
    raise ValueError("its parentheses do not match")


def without(pattern: str, sql: str) -> str:
    """Removes the matches that do not start within a string."""
    return re.sub(rf"(?s)({_STRING})|{pattern}", lambda match: match[1] or "", sql)


def definer(sql: str) -> str:
    """The clause, with a space after it, or nothing."""
    return match[2] if (match := _DEFINER.match(sql)) else ""


def without_definer(sql: str) -> str:
    return _DEFINER.sub(r"\1", sql)


def trigger_parts(sql: str) -> tuple[str, str]:
    """What precedes the body of a CREATE TRIGGER, and the body."""
    tokens = [match for match in _TOKENS.finditer(sql) if match["first"]]
    words = [match[0].upper() for match in tokens]
    row = next(
        at for at in range(2, len(words)) if words[at - 2 : at + 1] == ["FOR", "EACH", "ROW"]
    )
    return sql[: tokens[row].end()], sql[tokens[row].end() :]


def disabled(event: str) -> str:
    schedule = r"(ON COMPLETION (?:NOT )?PRESERVE) (?:ENABLE|DISABLE(?: ON (?:SLAVE|REPLICA))?)"
    return re.sub(schedule, r"\1 DISABLE", event, count=1)
