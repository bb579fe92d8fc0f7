"""Every type has the same value in the log as in the snapshot, and as the driver reads."""

import random
import uuid
from datetime import UTC, datetime, time
from functools import partial

import pytest

from beam_xform.connectors.mysql.binlog.binary_json import json_text
from tests.changes.binlogs import binlog  # noqa: F401 (fixture)
from tests.changes.logs import Tail
from tests.connectors.databases.jobs import job
from tests.servers import MYSQL_BIN
from tests.support import pseudonym

ID = "123e4567-e89b-12d3-a456-426614174000"
EVERY_BYTE = f"x'{bytes(range(256)).hex()}'"
TEXTS = ["''", "' a  '", "'é😀'", "'\\0'"]
JSON = [
    """'{"b": [1, -70000, 4294967296, 18446744073709551615, true, null], "aa": {"é\\\\n": {}}}'""",
    "'[1.0, 0.1, -2.5e-15, 1e-16, 1e14, 1e15, 1e16, 1.2345678901234567e15, 1e300, -0.0]'",
    "JSON_ARRAY(1.50, DATE '2024-01-31', TIME '-01:02:03.5', TIMESTAMP '2024-01-31 01:02:03')",
    "JSON_OBJECT('large', REPEAT('x', 70000), 'n', 70000, 'm', JSON_ARRAY())",
    *(
        "'null'",
        "'\"\"'",
        "'7'",
        *["JSON_ARRAY(x'00ff', CAST(REPEAT('x', 99) AS BINARY))"] * bool(MYSQL_BIN),
    ),
]


def integers(kind, bits):
    return {kind: [0, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1], f"{kind} unsigned": [2**bits - 1]}


def decimals(precision, scale):
    digits = random.Random(precision).choices("0123456789", k=precision)
    number = f"0{''.join(digits[scale:])}.{''.join(digits[:scale])}0"
    return {f"decimal({precision},{scale})": [0, number, f"-{number}", f"-1e-{scale}"]}


def times(digits):
    moments = ["'2024-02-29 23:59:58.123456'", "'1970-01-01 05:45:01.000001'"]
    odd = ["'0000-00-00'", "'2024-00-15 01:02:03.5'", "'9999-12-31 23:59:59'"]
    spans = ["'-838:59:59'", "'-00:00:00.500001'", "'-01:02:03.123456'", "'100:00:00.9'", "0"]
    return {
        f"datetime({digits})": moments,
        f"datetime({digits}) /* as text */": moments + odd,
        f"timestamp({digits})": moments,
        f"timestamp({digits}) /* as text */": [*moments, 0],
        f"time({digits})": ["'23:59:58.123456'", 0],
        f"time({digits}) /* as text */": spans,
    }


CASES = {
    "year": [0, 1901, 2155],
    "point": ["POINT(1, 2)"],
    **integers("tinyint", 8),
    **integers("smallint", 16),
    **integers("mediumint", 24),
    "bit(1)": [0, 1],
    **integers("int", 32),
    **integers("bigint", 64),
    "int(6) unsigned zerofill": [42],
    **decimals(1, 0) | decimals(9, 9) | decimals(12, 2) | decimals(38, 10) | decimals(65, 30),
    "decimal(6,2) zerofill": [1.1],
    "float": [16777215, 0.1, -3.4e38, 1e-40],
    "float(7,2)": [1.1, 99999.99],
    "double": ["0.30000000000000004e0", 1.7e308, 5e-324],
    "double(20,7)": [1.1, "-1.1234567", "123456.7654321", "2.675"],
    "bit(11)": [1025],
    "bit(64)": [2**64 - 1],
    "date": ["'2024-02-29'", "'0001-01-01'"],
    "date /* as text */": ["'0000-00-00'", "'2024-02-00'"],
    **{kind: values for digits in range(7) for kind, values in times(digits).items()},
    **dict.fromkeys(["char(8)", "char(255)", "varchar(8)", "varchar(300)", "tinytext"], TEXTS),
    **dict.fromkeys(["text", "mediumtext", "longtext"], (*TEXTS, "REPEAT('é', 30000)")),
    **{
        f"char(8) charset {name}": TEXTS
        for name in ["utf8mb3", "ucs2", "utf16", "utf16le", "utf32"]
    },
    **{f"text charset {name}": [EVERY_BYTE] for name in ["latin1", "cp1251", "greek", "ascii"]},
    **dict.fromkeys(["binary(4)", "varbinary(4)", "tinyblob", "longblob"], ("''", "x'00ff2000'")),
    "enum('a', 'so so', '')": ["'so so'", "''", "'none of them'"],
    "enum('é', 'ü') charset latin1": ["'ü'"],
    f"enum({', '.join(repr(f'v{n}') for n in range(300))})": ["'v299'"],
    "set('z', 'é', 'a') charset latin1": ["'a,z,é'", "''"],
    f"set({', '.join(repr(f'v{n}') for n in range(64))})": ["'v63,v0'"],
    "json": JSON,
}
ONLY_IN_MARIADB = {
    "uuid": [f"'{ID}'", "'00000001-0002-4003-8004-000000000000'", f"'{ID.replace('-12', '-72')}'"],
    "inet4": ["'10.0.0.0'"],
    "inet6": [
        *("'::'", "'::1'", "'1::'", "'::1.2.3.4'", "'::ffff:1.2.3.0'", "'1:0:2:3:4:5:6:7'"),
        *("'1:0:0:2:0:0:0:30'", "'10:0:0:2:3:0:0:4'", "'1:2:3:4:5:6:7:8'", "'::0.0.1.2'"),
    ],
    "varchar(8) collate utf8mb4_uca1400_ai_ci": TEXTS,
}


def by_the_driver(database, name, kind):
    """A column as PyMySQL reads it, with the few types that the manual maps otherwise converted."""
    selected, convert = name, lambda value: value
    if "as text" in kind:
        selected = f"CAST({name} AS CHAR)"
    elif kind.startswith("bit"):
        convert = int.from_bytes
    elif kind.startswith("float"):  # The server would round it to six digits.
        selected = f"CAST({name} AS DOUBLE)"
    elif kind.startswith("timestamp"):
        selected = f"CONVERT_TZ({name}, @@time_zone, '+00:00')"
        convert = partial(datetime.replace, tzinfo=UTC)
    elif kind.startswith("time"):
        selected, convert = f"CAST({name} AS CHAR)", time.fromisoformat
    elif kind == "uuid":
        convert = uuid.UUID
    values = database.rows(f"SELECT {selected} FROM t")
    return [None if value is None else convert(value) for (value,) in values]


def test_each_type_is_as_in_the_snapshot(project, binlog):  # noqa: F811
    cases = CASES | ({} if MYSQL_BIN else ONLY_IN_MARIADB)
    names = {f"c{number}": kind for number, kind in enumerate(cases)}
    rows = [
        ", ".join(str(values[at]) if at < len(values) else "NULL" for values in cases.values())
        for at in range(11)
    ]
    binlog.execute(f"CREATE TABLE t ({', '.join(f'{n} {kind} NULL' for n, kind in names.items())})")
    as_text = [{"name": n, "type": "string"} for n, kind in names.items() if "as text" in kind]
    tail = Tail(job(project, binlog, mode="changes", columns=["*", *as_text]))
    inserts = "".join(f"; INSERT INTO t VALUES ({row})" for row in rows)
    binlog.execute(f"SET time_zone = '+05:45', sql_mode = ''{inserts}")

    (table,), logged = tail.plan.tables, tail.table()
    (snapshot,) = table.source.chunks(table.chain.source, 0)
    assert logged.schema == snapshot.batch.schema
    for name, kind in names.items():
        assert logged[name].to_pylist() == snapshot.batch[name].to_pylist(), kind
        assert logged[name].null_count == len(rows) - len(cases[kind]), kind
        assert logged[name].to_pylist() == by_the_driver(binlog, name, kind), kind


def test_pseudonyms_are_those_of_the_snapshot(project, binlog, sqlite):  # noqa: F811
    cases = {
        "bigint unsigned": (2**64 - 1, str(2**64 - 1)),
        "int(6) zerofill": (42, "42"),
        "decimal(9,3)": ("1.100", "1.1"),
        "char(9) charset latin1": ("'Zoë  '", "Zoë"),
        "binary(3)": ("'a'", "a\0\0"),
        "date": ("'2024-01-31'", "2024-01-31"),
        "enum('a', 'b')": ("'b'", "b"),
        "char(36)" if MYSQL_BIN else "uuid": (f"'{ID}'", ID),
    }
    columns = ", ".join(f"c{number} {kind}" for number, kind in enumerate(cases))
    values = ", ".join(str(literal) for literal, _ in cases.values())
    binlog.execute(f"CREATE TABLE t (id int PRIMARY KEY, {columns})")
    job(project, binlog, sqlite, *(f"anonymize c{n}" for n in range(len(cases))), mode="changes")
    for key in (1, 2):
        binlog.execute(f"INSERT INTO t VALUES ({key}, {values})")
        project.run()
    expected = [pseudonym(text) for _, text in cases.values()]
    assert sqlite.rows("SELECT * FROM t ORDER BY id") == [(1, *expected), (2, *expected)]


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (
            "00020051001200010013000200021500003f0062616106002a000501000716000a1a000a220004010004"
            "000090eefeff0000000001000000ffffffffffffffff010012000b000300000e00c3a90a00000400",
            '{"b": [1, -70000, 4294967296, 18446744073709551615, true, null], "aa": {"é\\n": {}}}',
        ),
        (
            "02030025000b0d000b15000b1d00000000000000f03fbc89d897b2d29c3c00003426f56b0c43",
            "[1.0, 1e-16, 1e15]",
        ),
        (
            "02040034000f10000f16000f20000f2a00f604030281320a0800000000007eb2190b08e05ef87cefffff"
            "ff0c0800000083107eb219",
            '[1.50, "2024-01-31", "-01:02:03.500000", "2024-01-31 01:02:03.000000"]',
        ),
        (
            "0201000b000f07000f0200ff",
            '["base64:type15:AP8="]',
        ),
    ],
)
def test_binary_json_as_mysql_8_logged_and_spelt_it(raw, text):
    assert json_text(bytes.fromhex(raw)) == text
