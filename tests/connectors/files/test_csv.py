import csv
import gzip
import io

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_xform.connectors.files.formats import lines
from tests.support import Project

CLEAN = 'id,name,zip\n1,Zoë,00501\n2,"O""Neil, Pat",NA\n3,,1.10\n'
ROWS = [
    {"id": "1", "name": "Z**", "zip": "00501"},
    {"id": "2", "name": "O**********", "zip": "NA"},
    {"id": "3", "name": None, "zip": "1.10"},
]
MASK = "mask name left * 1"


def separated(delimiter):
    return CLEAN.replace(",", delimiter).replace(f"Neil{delimiter}", "Neil,")


@pytest.mark.parametrize(
    ("content", "source"),
    [
        ("\ufeff" + CLEAN, {}),
        (CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.rstrip(), {}),
        (separated(";"), {}),
        (separated("\t"), {}),
        (separated("|"), {}),
        (separated("~"), {"delimiter": "~"}),
        ("\n" + CLEAN.replace("\n", "\n\n"), {}),
        (CLEAN.replace("\n2", "\n,,\n2") + ",,\n", {}),
        ("Customers\n\n" + CLEAN, {}),
        ("Customers,,\n,,\n" + CLEAN, {}),
        ("a,b,c\nd,e,f\n" + CLEAN, {"skipRows": 2}),
        (CLEAN.replace("id,name,zip", " id , name,zip "), {}),
        (CLEAN.replace("id,name,zip", '"id","name","zip"'), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace("3,,", "3,\\N,"), {"nullValues": ["\\N"]}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
    ids=range(19),
)
def test_gives_the_clean_files_rows(project, content, source):
    project.write("data/t.csv", content)
    assert project.job(MASK, source=source).previewed() == ROWS


def test_a_space_after_every_delimiter_is_kept_with_a_warning(project):
    project.write("data/t.csv", "a, b\n1, x\n2, y\n")
    assert project.job().codes() == ["spaced-cells"]
    assert project.previewed()[0] == {"a": "1", "b": " x"}


def test_a_quoted_cell_does_not_hide_the_spaces_of_the_others(project):
    project.write("data/t.csv", 'a, b, c\n1,"x,y", z\n2, y, z\n')
    assert project.job().codes() == ["spaced-cells"]


def test_gzip(project):
    project.write("data/t.csv.gz", gzip.compress(CLEAN.encode()))
    assert project.job(MASK).previewed() == ROWS


def test_tsv_that_does_not_quote(project):
    project.write("data/t.tsv", 'n\tpin\n"Big\t12\n5"\t34\n')
    assert 'Set "quotes"' in project.job("nullify pin").failure(1)
    project.job("nullify pin", source={"quotes": False})
    assert [row["n"] for row in project.previewed()] == ['"Big', '5"']
    project.job("nullify pin", source={"quotes": True})
    assert [row["n"] for row in project.previewed()] == ["Big\t12\n5"]


def test_no_header(project):
    project.write("data/t.csv", CLEAN.partition("\n")[2])
    assert '"header": false' in project.job(MASK).failure(1)
    project.job(MASK, source={"header": False}, columns=["id", "name", "zip"])
    assert project.previewed() == ROWS


def test_header_only(project):
    project.write("data/t.csv", "id,name\n")
    assert project.job(MASK).codes() == ["no-rows"]
    project.run()
    assert project.text() == "id,name\n"
    assert project.codes("verify") == []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "has no header"),
        (CLEAN.encode("cp1252"), 'line 2: the text is not UTF-8. Set "encoding"'),
        (CLEAN.encode("utf-16"), 'Set "encoding"'),
        ("a;b,c\n1;2,3\n", 'Set "delimiter"'),
        ("a,b,a\n1,2,3\n", "columns 1 and 3 have the same name"),
        ("a,b\n1,2\n3,4,5\n", "line 3: the row does not have 2 cells"),
        ("a,b,\n1,2,\n3,Smith, J\n", "line 3: there is a value beyond the last named column"),
        ("a,b\n1,2\n\ufeffa,b\n3,4\n", "line 3: the row repeats the header"),
        ("a,b\n1,2\nB,A\n4,3\n", "the names of its columns in another order"),
        ("a,b\n1,2\n3\n", "line 3: the row does not have 2 cells"),
        ('a,b\n"x\ny",2\n3,"open\n4,5\n', "line 4: a quote opens a cell and is not closed"),
        ('a,b\n1,"open\n2,x\n3,"closed"\n', "line 2: a quote opens a cell and is not closed"),
    ],
    ids=range(12),
)
def test_names_the_cause(project, content, words):
    project.write("data/t.csv", content)
    assert words in project.job().failure(1)
    assert not project.out.exists()


def test_an_unclosed_quote_is_refused_at_the_row_limit(project, small_chunks, monkeypatch):
    monkeypatch.setattr(lines, "MAX_ROW_BYTES", 4096)
    project.write("data/t.csv", 'a,b\n1,2\n3,"open\n' + "4,5\n" * 5000)
    assert "line 3: the row is over the limit" in project.job().failure(1)


def test_null_the_empty_string_and_stray_quotes_come_out_as_they_went_in(project):
    project.write("data/t.csv", 'a,b,c\n,"",9007199254740993\n5" nail, x ,"two\r\nlines"\n')
    project.job().run()
    assert project.text() == 'a,b,c\n,"",9007199254740993\n"5"" nail", x ,"two\r\nlines"\n'


def test_an_empty_line_among_one_column_is_null_only_in_our_own_output(project):
    project.write("data/t.csv", "a\nx\n\ny\n")
    assert "1 row with only empty cells" in project.job("nullify a").succeeds("run").stderr
    project.job(source={"url": "out/"}, target={"url": "again/"})
    assert project.previewed() == [{"a": None}, {"a": None}]


CELLS = st.text('a,;"\n\r é', min_size=1, max_size=40)


@settings(max_examples=8)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=40, max_size=60), st.sampled_from(["\n", "\r\n"]))
def test_pieces_are_cut_between_records(tmp_path_factory, small_chunks, rows, line_end):
    text = io.StringIO()
    csv.writer(text, lineterminator=line_end, quoting=csv.QUOTE_ALL).writerows(["ab", *rows])
    project = Project(tmp_path_factory.mktemp("pieces"))
    project.write("data/t.csv", text.getvalue())
    project.job(columns=["a", "b"], target={"format": "parquet"}).run()
    assert [tuple(row.values()) for row in project.rows()] == rows


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        ({"type": "long"}, " 9007199254740993 ", 9007199254740993),
        ({"type": "decimal(5,2)"}, "1.1", 1.1),
        ({"type": "boolean"}, "TRUE", True),
        ({"type": "date", "format": "%Y%m%d"}, "20240131", "2024-01-31"),
        ({"type": "date", "format": "%d.%m.%Y"}, "31.01.2024", "2024-01-31"),
        ({"type": "timestamp"}, "2024-01-31 10:00:00.5", "2024-01-31T10:00:00.500000"),
        ({"type": "timestamp"}, "2024-01-31T10:00:00+02:00", "2024-01-31T08:00:00Z"),
        ({"type": "int"}, '""', None),
    ],
)
def test_typed_columns(project, column, cell, value):
    project.write("data/t.csv", f"n,c\n1,{cell}\n")
    assert project.job(columns=["n", {"name": "c", **column}]).previewed()[0]["c"] == value


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ({"type": "int"}, "3000000000"),
        ({"type": "long"}, "0x1F"),
        ({"type": "long"}, "1.5"),
        ({"type": "double"}, "9007199254740993"),
        ({"type": "double"}, "1e400"),
        ({"type": "double"}, "1e-400"),
        ({"type": "decimal(5,2)"}, "1.234"),
        ({"type": "date"}, "01/02/2024"),
        ({"type": "date", "format": "%Y%m%d"}, "20240230"),
        ({"type": "date", "format": "%Y%m%d"}, "2024111"),
    ],
)
def test_a_value_is_never_bent_to_fit_its_type(project, column, cell):
    project.write("data/t.csv", f"n,c\n1,\n2,{cell}\n")
    message = project.job(columns=["n", {"name": "c", **column}]).failure(1, command="preview")
    assert 't.csv, line 3, column "c": the value cannot be read as' in message
    assert cell not in message


@pytest.mark.parametrize("spelling", ["%Y-%M-%d", "dd/MM/yyyy", "%Y%Y", "%Y-%Q"])
def test_a_format_that_cannot_be_meant(project, spelling):
    project.write("data/t.csv", "c\n2024-07-20\n")
    column = {"name": "c", "type": "date", "format": spelling}
    assert project.job(columns=[column]).codes() == ["bad-format"]


def test_a_row_of_data_is_not_taken_for_the_header(project):
    project.write("data/t.csv", "id,kind,value,,\n1,phone,555,,\n2,email,a@b.co,x,\n")
    assert "may be the header" in project.job("nullify email").failure(1)


def test_escape_formulas(project):
    project.write("data/t.csv", '=a,b\n=1+1,-5\n@x,"a;=1"\n')
    project.job(source={"delimiter": ","}).run()
    assert project.text() == "=a,b\n=1+1,-5\n@x,a;=1\n"
    project.job(source={"delimiter": ","}, target={"escapeFormulas": True}).run()
    assert project.text() == "'=a,b\n'=1+1,-5\n'@x,\"a;=1\"\n"
    assert project.codes("verify") == []


@pytest.mark.parametrize(
    "content",
    [
        'id,note,pin\n1,"rush,11\n2,b,22\n3,pipe 7",33\n',
        'id,note,pin\r\n1,"rush,11\r\n2,pipe 7",22',
        'id;note;pin\n1;"rush;11\n\n2;b;22\n3;pipe 7";33\n',
        'id,note,pin\n1,"rush, then call,11\n2,b\n3,c,33\n4,pipe 7",44\n',
        'note,pin\n"rush,11\npipe 7",22\n',
        'pin,note\n11,"rush\n22,pipe 7"\n',
        'a,b,pin\n"rush,x,11\ny,pipe 7",22\n',
        'id, note, pin\n1,"rush, 11\n2, b, 22\n3, pipe 7", 33\n',
        '"id","note","pin"\n1,"rush,11\n2,pipe 7",22\n',
    ],
    ids=range(9),
)
def test_stray_quotes_that_may_have_swallowed_rows(project, content):
    project.write("data/t.csv", content)
    message = project.job("nullify pin", maxRejects=9).failure(1)
    assert "t.csv, line 2: the lines between two quotes" in message
    assert 'Set "quotes"' in message
    assert not project.out.exists()


def test_the_job_says_what_doubtful_quotes_mean(project, small_chunks):
    project.write("data/t.csv", "id,note,pin\n" + "0,a,0\n" * 500 + '1,"rush,11\n2,pipe 7",22\n')
    assert "line 502" in project.job().failure(1)
    project.job(source={"quotes": False}).run()
    assert [row["note"] for row in project.rows()[500:]] == ['"rush', 'pipe 7"']
    project.job(source={"quotes": True}).run()
    assert [row["note"] for row in project.rows()[500:]] == ["rush,11\n2,pipe 7"]
    assert project.codes("verify") == []


@pytest.mark.parametrize("header", ["cell,n", "n,cell", "n,cell,m", "cell"])
@pytest.mark.parametrize(
    "cell",
    [
        "1 Elm St, Apt 2\nSalem, OR",
        "Acme, Inc.,\n1 Elm St,\nSalem, OR, USA",
        "Dear Pat,\n\nit is 1,300 in all.\nYours, Jo\nSales",
        '{\n  "a": [1,2],\n  "b": 3\n}',
    ],
    ids=range(4),
)
def test_ordinary_cells_of_several_lines_need_no_option(project, header, cell):
    row = {name: cell if name == "cell" else "7" for name in header.split(",")}
    csv.writer(text := io.StringIO()).writerows([row, row.values(), row.values()])
    project.write("data/t.csv", text.getvalue())
    assert project.job(columns=list(row)).previewed() == [row, row]


@pytest.mark.parametrize("header", ['"id", "note"', "id,note", ' "id" ,  "note" '])
def test_spaces_around_a_quoted_cell_are_padding(project, small_chunks, header):
    body = '1, "Li, Jo"\n2, "two\nlines "" "\n3,  ""\n4, 5" nail\n'
    project.write("data/t.csv", f"{header}\n{body * 50}")
    project.job(columns=["id", "note"]).run()
    notes = [row["note"] for row in project.rows()]
    assert notes == ["Li, Jo", 'two\nlines " ', "", ' 5" nail'] * 50


def test_a_quote_after_a_space_is_text_where_no_cell_is_padded(project):
    project.write("data/t.csv", 'a,b\n1, "Hi" he said\n2,"x, ""y"", z"\n')
    assert [row["b"] for row in project.job().previewed()] == [' "Hi" he said', 'x, "y", z']


SPARK = {
    r'"says \"hi\", twice"': 'says "hi", twice',
    r'"5\""': '5"',
    r'"a, b\\"': "a, b\\",
    r'"\\\"' + '\n\\\\"': '\\"\n\\',
    r'"a, C:\dir"': r"a, C:\dir",
    r"C:\dir\\": r"C:\dir\\",
    '""': "",
    r"\N": None,
}


def test_backslashes_as_spark_writes_them(project, small_chunks):
    project.write("data/t.csv", r'"a \"b\"",n' + "\n" + "".join(f"{c},1\n" for c in SPARK) * 40)
    source = {"escape": "\\", "nullValues": [r"\N"]}
    project.job(source=source, target={"format": "parquet"}).run()
    assert len(project.parts()) > 4
    assert [row['a "b"'] for row in project.rows()] == [*SPARK.values()] * 40
    assert project.codes("verify") == []


@pytest.mark.parametrize(
    "content",
    [
        'a,b\n1,"says \\"hi\\", twice"\n',
        'a,b\n1,"5\\""\n',
        'a,b\n1,"5\\",x"\n',
        'a,b\n1,"x\n\\"y"\n',
        'a,"b \\"c\\""\n1,2\n',
    ],
    ids=range(5),
)
def test_the_message_names_escape(project, content):
    project.write("data/t.csv", content)
    message = project.job(source={"delimiter": ","}).failure(1)
    assert r'Set "escape": "\\"' in message
    assert "has no rows" not in message


def numbers(project, kind, cells, **source):
    project.write("data/t.csv", "text;n\n" + "".join(f"{cell};{cell}\n" for cell in cells))
    columns = ["text", {"name": "n", "type": kind}]
    return project.job(source=source, columns=columns, target={"format": "parquet"}, maxRejects=0)


GERMAN = {"decimal": ",", "thousands": "."}


@pytest.mark.parametrize(
    ("kind", "source", "values"),
    [
        ("decimal(12,2)", {"decimal": ","}, {"12,50": 12.5, "-0,25": -0.25, "7": 7}),
        ("decimal(12,2)", GERMAN, {"1.300,00": 1300, "1300,5": 1300.5, "-1.234.567": -1234567}),
        ("decimal(12,2)", {"thousands": ","}, {"1,300.00": 1300, "0.5": 0.5}),
        (
            "double",
            {"decimal": ",", "thousands": "\u202f"},
            {"1\u202f300,5": 1300.5, "1,5E3": 1500},
        ),
        ("long", {"thousands": "'"}, {"1'000'000": 10**6, "999": 999}),
    ],
    ids=range(5),
)
def test_decimal_and_thousands(project, small_chunks, kind, source, values):
    cells = list(values) * 60
    message = numbers(project, kind, cells).failure(1)
    assert '"decimal"' in message
    assert '"thousands"' in message
    numbers(project, kind, cells, **source).run()
    assert project.rows() == [{"text": cell, "n": values[cell]} for cell in cells]


@pytest.mark.parametrize(
    "cell", ["12.50", "1.2345", "1234.567", "0.123", ".123", "1.234.", "1,234.5", "1,2,3", "1..234"]
)
def test_a_wrongly_grouped_number_is_a_bad_row(project, cell):
    message = numbers(project, "decimal(12,4)", ["1", cell], **GERMAN).failure(1)
    assert 'line 3, column "n": the value cannot be read' in message


def test_a_point_is_no_second_decimal_separator(project):
    assert "line 2" in numbers(project, "double", ["1.300"], decimal=",").failure(1)


@pytest.mark.parametrize(
    "source", [{"thousands": "."}, {"decimal": "5"}, {"escape": ";", "delimiter": ";"}]
)
def test_options_that_cannot_be_meant(project, source):
    assert "$.source" in project.job(source=source).failure(2)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
@pytest.mark.parametrize(("length", "status"), [(4000, 0), (4100, 1)])
def test_the_row_limit_is_exact(project, small_chunks, monkeypatch, name, length, status):
    monkeypatch.setattr(lines, "MAX_ROW_BYTES", 4096)
    text = f"a,b\n1,2\n3,{'x' * length}\n4,5\n".encode()
    project.write(f"data/{name}", gzip.compress(text) if name.endswith("gz") else text)
    result = project.job().cli("run")
    assert result.exit_code == status
    assert ("line 3: the row is over the limit" in result.stderr) == bool(status)


def test_json_strings_differ_from_other_json_values(project):
    documents = ['"123"', "123", '"null"', "null", '""', '{"a": "b"}']
    project.write("data/t.parquet", pa.table({"j": pa.array(documents, pa.json_())}))
    project.job(target={"format": "csv"}).run()
    assert [row["j"] for row in project.rows()] == documents
    assert project.codes("verify") == []


@pytest.mark.parametrize("delimiter", ",;")
def test_a_tsv_file_with_another_delimiter(project, delimiter):
    project.write("data/t.tsv", separated(delimiter))
    assert f'separated by "{delimiter}"' in project.job(MASK).failure(1)
    assert project.job(MASK, source={"delimiter": delimiter}).previewed() == ROWS


def test_a_word_in_place_of_a_number(project):
    assert '"nullValues"' in numbers(project, "long", ["N/A"]).failure(1)
    assert numbers(project, "long", ["N/A"], nullValues=["N/A"]).previewed()[0]["n"] is None
