"""The names that BigQuery takes for tables and columns."""

import unicodedata
from collections.abc import Iterator, Sequence

import pyarrow as pa

from beam_xform.errors import Finding, error, warning
from beam_xform.model import paths
from beam_xform.model.names import quote

OWN_PREFIX = "_beam_xform_"
STAGING_PREFIX = f"{OWN_PREFIX}staging_"
_LONGEST_COLUMN = 300
_LONGEST_TABLE = 1024
_CATEGORIES = ("L", "M", "N", "Pc", "Pd", "Zs")
_COLUMN_SYMBOLS = "&%=+:'<>#|"
_RESERVED = (
    *("_TABLE_", "_FILE_", "_PARTITION", "_ROW_TIMESTAMP", "__ROOT__", "_COLIDENTIFIER"),
    *("_CHANGE_SEQUENCE_NUMBER", "_CHANGE_TYPE", "_CHANGE_TIMESTAMP"),
)


def _is_allowed(character: str) -> bool:
    return unicodedata.category(character).startswith(_CATEGORIES)


def table_id(name: str) -> str:
    """No directive renames a table, so one such as `sales.orders` has to be respelt."""
    return "".join(c if _is_allowed(c) else "_" for c in name)


def review_tables(tables: Sequence[str]) -> Iterator[Finding]:
    taken: dict[str, str] = {}
    for name in tables:
        spelt = table_id(name)
        if (other := taken.setdefault(spelt, name)) != name:
            problem = f"It and {quote(other)} would both be {quote(spelt)} in BigQuery"
            yield error("bad-name", f"{problem}. Send one to another dataset.").at(name)
        elif spelt.startswith(OWN_PREFIX) or len(spelt.encode()) > _LONGEST_TABLE:
            problem = f"A name may not start with {OWN_PREFIX} or exceed {_LONGEST_TABLE:,} bytes"
            yield error("bad-name", f"{problem}. Leave the table out.").at(name)
        elif spelt != name:
            yield warning("table-renamed", f"In BigQuery it is {quote(spelt)}.").at(name)


def review_columns(schema: pa.Schema) -> Iterator[Finding]:
    taken: dict[tuple[paths.Path, str], str] = {}
    for path, field in paths.walk(schema):
        if path.steps[-1] is paths.ITEMS:
            continue
        name, problem = field.name, None
        if (other := taken.setdefault((path.parent, name.lower()), name)) != name:
            problem = f"cannot tell it from {quote(other)}"
        elif odd := [c for c in name if not (_is_allowed(c) or c in _COLUMN_SYMBOLS)]:
            problem = f"allows no {quote(odd[0])} in one"
        elif name.upper().startswith(_RESERVED):
            problem = "reserves names that start that way"
        elif not 0 < len(name) <= _LONGEST_COLUMN:
            problem = f"takes 1 to {_LONGEST_COLUMN} characters"
        if problem:
            message = f"{quote(str(path))} needs another name: BigQuery {problem}. Add a rename."
            yield error("bad-name", message, str(path))
