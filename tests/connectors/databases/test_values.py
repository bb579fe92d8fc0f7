"""Values arrive exactly, and have the same pseudonym from every engine."""

import json
import math
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_xform.connectors.sql.decoding import decode
from beam_xform.connectors.sql.definition import Column
from beam_xform.connectors.sql.encoding import sql_text
from beam_xform.model import types
from tests.connectors.databases.jobs import (
    CANARY,
    arrow_rows,
    as_text,
    assert_verifies,
    fill,
    job,
    problems,
)
from tests.servers import MYSQL_BIN
from tests.support import pseudonym

ID = "0f8fad5b-d9cb-469f-a165-70867728950e"
THIRTY = "1.000000000000000000000000000001"
AWKWARD = 'tab\t "quote" back\\slash\r\n\\N \\. 😀 '

POSTGRES = {
    "bigint": ["9007199254740993", "-9223372036854775808"],
    "numeric(40,30)": [THIRTY, "0"],
    "numeric(3,-2)": ["12300"],
    "numeric(200,100)": [THIRTY],
    "numeric": ["1.10", "1e100", "NaN", "-Infinity"],
    "numeric(5,2)": ["NaN", "1.5"],
    "real": ["0.1", "NaN", "-Infinity", "1e-45"],
    "double precision": ["0.30000000000000004", "-0", "1.7976931348623157e308"],
    "boolean": ["t", "f"],
    "text": [AWKWARD, "", "NULL"],
    "bytea": ["\\x00ff5c0a", ""],
    "json": ['{"a":  1.10,\n "a": "\\n"}', '"text"', "null"],
    "jsonb": ['{"n": 9007199254740993.10}', '"text"', "null"],
    "uuid": [ID],
    "date": [
        "2024-02-29",
        "infinity",
        "-infinity",
        "0044-03-15 BC",
        "0001-01-01 BC",
        "99999-01-01",
    ],
    "timestamp": ["2024-01-31 12:00:00.000001", "infinity", "-infinity", "4713-01-01 00:00 BC"],
    "timestamptz": ["2024-01-31 12:00+05:45", "-infinity", "0044-03-15 01:02:03.5+00 BC"],
    "time": ["23:59:59.999999"],
    "time(0)": ["24:00:00"],
    "timetz": ["12:00+02"],
    "interval": ["1 year -2 days 00:00:00.000001"],
    "inet": ["192.0.2.1", "192.0.2.0/24"],
    "bit(3)": ["101"],
    "tstzrange": ["[2024-01-01 00:00+02,)", "empty"],
    "integer[]": ["{1,NULL,3}", "{}"],
    "bigint[]": ["{{1,2},{3,4}}", "[0:0]={7}"],
    "text[]": ['{"a b","",NULL,"NULL","\\"\\\\","{,}","line\nend",é}'],
    "bytea[]": ['{"\\\\x00ff",NULL}'],
    "jsonb[]": ['{"{\\"a\\": [1, 2]}"}'],
    "numeric[]": ["{1.10,NaN}"],
    "boolean[]": ["{t,f}"],
    "timestamptz[]": ['{"2024-01-31 12:00+00",infinity}'],
    "box[]": ["{(1,1),(0,0);(2,2),(1,1)}"],
    "mood": ["so so"],
    "mood[]": ['{"so so",fine}'],
    "price": ["12.50"],
    "pair": ["(,)", '(1,"a b")'],
}


@pytest.fixture
def every_postgres_type(postgres):
    columns = ", ".join(f'"{kind}" {kind}' for kind in POSTGRES)
    postgres.execute(
        "CREATE TYPE mood AS ENUM ('fine', 'so so'); CREATE TYPE pair AS (a int, b text);"
        "CREATE DOMAIN cents AS numeric(8,2); CREATE DOMAIN price AS cents;"
        f"CREATE TABLE t (id int PRIMARY KEY, {columns})"
    )
    for row in range(7):
        cells = [f"$${each[row]}$$" if row < len(each) else "NULL" for each in POSTGRES.values()]
        postgres.execute(f"INSERT INTO t VALUES ({row}, {', '.join(cells)})")
    return postgres


def test_postgres_to_postgres_changes_no_value(project, every_postgres_type):
    source = every_postgres_type
    target = source.another()
    query = "SELECT {} FROM t ORDER BY id".format(", ".join(f'"{k}"::text' for k in POSTGRES))
    expected = source.rows(query)
    for database in (source, target):
        for setting in ["DateStyle='SQL, DMY'", "TimeZone='Asia/Tokyo'", "bytea_output=escape"]:
            database.execute(f"ALTER DATABASE {database.name} SET {setting}")
        database.execute(f"ALTER DATABASE {database.name} SET extra_float_digits=-3")
    job(project, source, target).run()
    assert_verifies(project)
    target.execute(f"ALTER DATABASE {target.name} RESET ALL")
    assert target.rows(query) == expected
    declared = dict(
        target.rows(
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
            " WHERE attrelid = 't'::regclass"
        )
    )
    for kind in ("numeric(40,30)", "numeric", "jsonb", "interval", "bigint[]", "numeric[]", "uuid"):
        assert declared[kind] == kind
    assert (declared["mood"], declared["price"]) == ("text", "numeric(8,2)")


def test_postgres_types_in_arrow(project, every_postgres_type):
    rows = arrow_rows(job(project, every_postgres_type))
    expected = {
        "bigint": 9007199254740993,
        "numeric(40,30)": Decimal(THIRTY),
        "numeric(3,-2)": Decimal(12300),
        "numeric": "1.10",
        "boolean": True,
        "bytea": b"\x00\xff\\\n",
        "uuid": uuid.UUID(ID),
        "date": date(2024, 2, 29),
        "timestamptz": datetime(2024, 1, 31, 6, 15, tzinfo=UTC),
        "time": time(23, 59, 59, 999999),
        "inet": "192.0.2.1",
        "integer[]": [1, None, 3],
        "text[]": ["a b", "", None, "NULL", '"\\', "{,}", "line\nend", "é"],
        "mood[]": ["so so", "fine"],
        "pair": "(,)",
    }
    assert {kind: rows[kind][0].as_py() for kind in expected} == expected
    assert [
        column for code, column in problems(project, "warning") if code == "read-as-other-type"
    ] == [
        "numeric(5,2)",
        "time(0)",
        "bigint[]",
    ]


def test_postgres_types_in_sqlite(project, every_postgres_type, sqlite):
    job(project, every_postgres_type, sqlite).run()
    assert_verifies(project)

    def column(name):
        return [v for (v,) in sqlite.rows(f'SELECT "{name}" FROM t ORDER BY id') if v is not None]

    assert column("bigint") == [9007199254740993, -(2**63)]
    assert column("numeric(40,30)")[0] == THIRTY
    assert column("real")[1:3] == ["NaN", -math.inf]
    assert column("date") == POSTGRES["date"]
    assert column("timestamptz")[:2] == ["2024-01-31 06:15:00Z", "-infinity"]
    assert column("json") == POSTGRES["json"]
    assert column("integer[]") == ["[1,null,3]", "[]"]
    partial = [name for code, name in problems(project, "warning") if code == "partial-type"]
    assert {"numeric(40,30)", "integer[]"} <= set(partial) and "price" not in partial


def test_a_postgres_json_string_keeps_its_quotes_in_csv(project, every_postgres_type):
    source = every_postgres_type.settings
    project.job(source=source, target={"format": "csv"}, columns=["id", "jsonb"]).run()
    assert [row["jsonb"] for row in project.rows() if row["jsonb"]] == POSTGRES["jsonb"]


@pytest.mark.parametrize("file_format", ["parquet", "csv", "jsonl", "avro"])
def test_postgres_types_in_files(project, every_postgres_type, file_format):
    renames = [f'rename "{kind}" c{at}' for at, kind in enumerate(POSTGRES)]
    project.job(*renames, source=every_postgres_type.settings, target={"format": file_format}).run()
    assert_verifies(project)

    # Python's own readers cannot hold infinite dates, so they get to see the other columns.
    expected = {
        "bigint": "9007199254740993",
        "numeric": "1.10",
        "text": AWKWARD,
        "uuid": ID,
        "interval": "P1Y-2DT0.000001S",
        "mood": "so so",
    }
    source, target = every_postgres_type.settings, {"format": file_format}
    project.job(source=source, target=target, columns=list(expected)).run()
    assert {name: str(value) for name, value in project.rows()[0].items()} == expected


def test_infinity_stays_infinity(project, postgres):
    postgres.execute(
        "CREATE TABLE t (d date, z timestamptz); INSERT INTO t VALUES"
        " ('infinity', '-infinity'), ('2024-05-06', '2024-05-06 07:00Z')"
    )
    directives = ["truncate d year", "truncate z month"]
    project.job(*directives, source=postgres.settings, target={"format": "csv"}).run()
    assert project.text() == "d,z\ninfinity,-infinity\n2024-01-01,2024-05-01T00:00:00Z\n"


def test_mariadb_types(project, mariadb):
    cases = {
        "bigint unsigned": ("18446744073709551615", Decimal(2**64 - 1)),
        "bigint": ("9007199254740993", 9007199254740993),
        "int(6) unsigned zerofill": ("42", 42),
        "tinyint(1)": ("2", 2),
        "decimal(65,30)": (THIRTY, Decimal(THIRTY)),
        "float": ("16777215", 16777215.0),
        "double": ("0.30000000000000004e0", 0.30000000000000004),
        "bit(1)": ("1", True),
        "bit(64)": ("18446744073709551615", Decimal(2**64 - 1)),
        "char(8)": ("'é😀'", "é😀"),
        "varchar(8) character set latin1": ("'é '", "é "),
        "blob": ("x'00ff'", b"\x00\xff"),
        "enum('a','so so')": ("'so so'", "so so"),
        "set('a','b')": ("'b,a'", "a,b"),
        **({} if MYSQL_BIN else {"uuid": (f"'{ID}'", uuid.UUID(ID))}),
        "year": ("2024", 2024),
        "date": ("'0000-00-00'", "0000-00-00"),
        "datetime": ("'2024-00-15 01:02:03'", "2024-00-15 01:02:03"),
        "datetime(6)": ("'9999-12-31 23:59:59.999999'", datetime.max),
        "timestamp": ("'2024-01-31 12:00:00'", datetime(2024, 1, 31, 6, 15, tzinfo=UTC)),
        "time": ("'-838:59:59'", "-838:59:59"),
        "time(3)": ("'01:02:03.5'", time(1, 2, 3, 500000)),
    }
    mariadb.execute(
        f"CREATE TABLE t ({', '.join(f'`{kind}` {kind} NULL' for kind in cases)});"
        "SET time_zone = '+05:45', sql_mode = '';"
        f"INSERT INTO t VALUES ({', '.join(literal for literal, _ in cases.values())}), "
        f"({', '.join(['NULL'] * len(cases))})"
    )
    as_text = [{"name": name, "type": "string"} for name in ("date", "datetime", "time")]
    assert arrow_rows(job(project, mariadb, columns=["*", *as_text])).to_pylist() == [
        {kind: value for kind, (_, value) in cases.items()},
        dict.fromkeys(cases),
    ]


def test_sqlite_declared_types(project, sqlite):
    cases = {
        "BIGINT": ("9007199254740993", 9007199254740993),
        "INT": ("'0x10'", "0x10"),
        "NUMERIC(10,2)": ("19.9", Decimal("19.90")),
        "DECIMAL(5,2)": ("0.1 + 0.2", "0.30000000000000004"),
        "DECIMAL(6,2)": ("1e300", "1e+300"),
        "REAL": ("0.1 + 0.2", 0.30000000000000004),
        "BOOLEAN": ("1", True),
        "DATETIME": ("'2024-01-31 12:00:00'", datetime(2024, 1, 31, 12)),
        "TIMESTAMP": ("'2024-01-31T12:00:00+02:00'", datetime(2024, 1, 31, 10, tzinfo=UTC)),
        "DATE": ("'2024-02-30'", "2024-02-30"),
        "NVARCHAR(9)": ("'00501 '", "00501 "),
        "BLOB": ("x'00ff'", b"\x00\xff"),
        "UUID": (f"'{ID.upper()}'", uuid.UUID(ID)),
        "JSON": ("'{oops'", "{oops"),
        "": ("x'ff'", b"\xff"),
    }
    sqlite.execute(
        f"CREATE TABLE t ({', '.join(f'[c{kind}] {kind}' for kind in cases)});"
        f"INSERT INTO t VALUES ({', '.join(literal for literal, _ in cases.values())})"
    )
    (row,) = arrow_rows(job(project, sqlite)).to_pylist()
    assert row == {f"c{kind}": value for kind, (_, value) in cases.items()}


def test_a_value_has_one_pseudonym_from_every_engine(project, source):
    is_mysql = source.url.startswith("mysql")
    free = "DECIMAL(9,4)" if is_mysql else "NUMERIC"
    guid = "CHAR(36)" if is_mysql and MYSQL_BIN else "UUID"
    source.execute(
        f"CREATE TABLE t (a BIGINT, b DECIMAL(9,2), c {free}, d {free}, e CHAR(9), f DATE,"
        f" g {guid}, h CHAR(9));"
        f"INSERT INTO t VALUES (42, 1.10, 1.100, 100, 'BOB  ', '2024-01-31', '{ID}', 'ab  ')"
    )
    job(project, source, None, *(f"anonymize {column}" for column in "abcdefg")).run()
    texts = ["42", "1.1", "1.1", "100", "BOB", "2024-01-31", ID]
    assert list(project.rows()[0].values()) == [*map(pseudonym, texts), "ab"]


def test_a_rename_keeps_the_trailing_zeros_of_a_numeric(project, postgres):
    postgres.execute("CREATE TABLE t (a numeric, b numeric); INSERT INTO t VALUES (1.10, 1.10)")
    job(project, postgres, None, "rename a x", "rename b y", "rename y z", "anonymize z").run()
    assert project.rows() == [{"x": "1.10", "z": pseudonym("1.1")}]


def test_file_types_in_a_database(project, target):
    columns = {
        "unsigned": pa.array([2**64 - 1], pa.uint64()),
        "tiny": pa.array([-128], pa.int8()),
        "half": pa.array([1.5], pa.float16()),
        "nanos": pa.array([1_500_000_001], pa.timestamp("ns", "Asia/Tokyo")),
        "seconds": pa.array([60], pa.timestamp("ms")),
        "clock": pa.array([1000], pa.time32("ms")),
        "span": pa.array([5], pa.duration("ms")),
        "nothing": pa.nulls(1),
        "label": pa.array([AWKWARD]).dictionary_encode(),
        "record": pa.array([{"a": [1, None], "b": AWKWARD}]),
        "small": pa.array([[1, None]], pa.list_(pa.uint8())),
        "fixed": pa.array([b"ab"], pa.binary(2)),
        "odd": pa.array(["x"]),
    }
    schema = pa.table(columns).schema
    hostile = schema.field("odd").with_metadata(
        {"beam_xform.postgresql": "text); DROP TABLE b; --"}
    )
    project.write("data/t.parquet", pa.table(columns, schema.set(len(schema) - 1, hostile)))
    job(project, None, target).run()
    assert_verifies(project)
    ((unsigned, label, record),) = target.rows(
        f"SELECT {as_text('t.unsigned', target)}, label, {as_text('record', target)} FROM t"
    )
    assert (unsigned, label) == (str(2**64 - 1), AWKWARD)
    ((*plain, fixed),) = target.rows('SELECT tiny, half, "nothing", odd, fixed FROM t')
    assert (*plain, bytes(fixed)) == (-128, 1.5, None, "x", b"ab")
    assert json.loads(record) == {"a": [1, None], "b": AWKWARD}
    assert ("partial-type", "record") in problems(project, "warning")


def test_a_late_value_that_its_type_cannot_hold(project, sqlite):
    fill(sqlite, 1500)
    sqlite.execute(f"ALTER TABLE t ADD born DATE; UPDATE t SET born = '{CANARY}' WHERE id = 1400")
    message = job(project, sqlite).failure(1)
    assert '1400, column "born"' in message and CANARY not in message

    target = sqlite.another()
    result = job(project, sqlite, target, maxRejects=1).run()["tables"]["t"]
    assert (result["written"], result["rejects"][0]["column"]) == (1499, "born")
    assert CANARY.encode() not in target.path.read_bytes()

    job(project, sqlite, columns=["*", {"name": "born", "type": "string"}]).run()
    assert project.rows()[1399]["born"] == CANARY


def test_postgres_refuses_nul_in_plain_words(project, postgres):
    project.write("data/t.jsonl", json.dumps({"note": f"{CANARY}\0"}))
    message = job(project, None, postgres).failure(1)
    assert '"note" has a NUL' in message and CANARY not in message


@given(st.lists(st.none() | st.integers(-(2**31) + 1, 2**31 - 1)))
def test_any_date_survives_its_spelling(days):
    values = pa.array(days, pa.date32())
    assert decode(sql_text(values), Column(pa.field("c", pa.date32()))).equals(values)


@given(st.lists(st.none() | st.dates()))
def test_dates_are_spelt_as_python_does(days):
    assert sql_text(pa.array(days, pa.date32())).to_pylist() == [day and str(day) for day in days]


@given(st.lists(st.none() | st.uuids()))
def test_uuids_are_spelt_as_python_does(ids):
    values = pa.array([each and each.bytes for each in ids], pa.binary(16)).cast(types.UUID)
    assert sql_text(values).to_pylist() == [each and str(each) for each in ids]
