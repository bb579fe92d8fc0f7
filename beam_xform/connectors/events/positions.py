"""Positions in a source's log, as text that sorts in the log's order."""

import re

_DIGITS = 20
_NUMBERS = re.compile(r"(?:0x)?([0-9a-f]+(?:[:./][0-9a-f]+)*)")
"""A number, or a log sequence number of PostgreSQL, SQL Server, Db2 or Oracle."""
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_NUMBERED = re.compile(rf"[\w.-]+\.(\d{{6,}})|{_UUID}:(\d+)")
"""The name of a binlog file, or a GTID."""
_UNORDERED = re.compile(rf"(?:{_UUID})?")


def joined(*parts: int | str) -> str:
    """The parts as the event spells them. Ledgers hold checksums of this text."""
    return "\t".join(f"{part:0{_DIGITS}}" if isinstance(part, int) else part for part in parts)


def sortable(text: str) -> str:
    """Keeps only the numbers, at one width. Text of an unknown form may be data, and is left out.

    The first release stored positions as `joined` gives them, so this also takes stored ones.
    """
    return "\t".join(_sortable(part) or "" for part in text.split("\t"))


def is_known(text: str) -> bool:
    """Whether every part has a form whose order is known."""
    return all(_sortable(part) is not None for part in text.split("\t"))


def _sortable(part: str) -> str | None:
    if len(part) == _DIGITS and part.isdecimal():
        return part
    part = part.strip().lower()
    if not part.startswith("0x") and (match := _NUMBERED.fullmatch(part)):
        return (match[1] or match[2]).zfill(_DIGITS)
    if match := _NUMBERS.fullmatch(part):
        return ":".join(number.zfill(_DIGITS) for number in re.split("[:./]", match[1]))
    return "" if _UNORDERED.fullmatch(part) else None
