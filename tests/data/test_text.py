import gc
import gzip
import io
import pickle
import signal
import sys
import tempfile
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from exactbayes.data import aggregation, open_table, sources, streaming
from exactbayes.data.duck import connection
from exactbayes.errors import Error

PLAIN = "score,arm,age\n1.5,old drug,30\n2.25,new,41\n4,old drug,52\n-3.5,new,63\n"
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")
SPACED = PLAIN.replace("old drug", '"old drug"').replace(",", " ")
SAVED = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "commas in names": EUROPEAN.replace("age", "age, years, whole"),
    "quoted decimal commas": "\n".join('"' + line.replace(";", '","') + '"' for line in EUROPEAN.split("\n")),
    "spaces": SPACED,
    "aligned": SPACED.replace("5 ", "5    ").replace("\n", " \n  "),
    "spaces and decimal commas": SPACED.replace(".", ","),
    "row names": "".join(f'"{i}" ' * (i > 0) + line for i, line in enumerate(SPACED.splitlines(True))),
    "index": "".join(f"{i or ''},{line}" for i, line in enumerate(PLAIN.splitlines(True))),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "mixed ends": PLAIN.replace("\n", "\r\n", 2),
    "bom": "\ufeff" + PLAIN,
    "utf-16": PLAIN.replace(",", "\t").replace("age", "âge").encode("utf-16"),
    "windows": PLAIN.replace("age", "âge").encode("cp1252"),
    "stray spaces": PLAIN.replace(",", " , ").replace("old drug", '"old drug"'),
    "padded quotes": PLAIN.replace("old drug", '  "old drug"'),
    "capitals": PLAIN.replace("score,arm", "SCORE ,Arm"),
    "empty rows": "\n" + PLAIN.replace("41\n", "41\n\n,,\n   \n") + ",,\n\n",
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "short rows": PLAIN.replace(",41", ""),
    "title": "Trial results, 2024\n\n" + PLAIN,
    "padded title": "Trial results;;\n;;\n" + EUROPEAN,
    "title of two lines": '"Trial\nresults",,\n' + PLAIN,
    "details": "# Exported: today\nSite:,Leeds\nPatients,4\n\n" + PLAIN,
    "header above the header": "Outcome,,Patient\n" + PLAIN,
    "separator line": "sep=;\n" + EUROPEAN,
    "total": PLAIN + "Total,,186\n",
    "total in a label": PLAIN + ",TOTAL:,186\n",
    "minus sign": PLAIN.replace("-", "−"),
    "currency": PLAIN.replace("\n", "\n$").removesuffix("$"),
    "big-endian": ("\ufeff" + PLAIN.replace("age", "âge")).encode("utf-16-be"),
    "row names and commas": "".join(
        f'"{i}",' * (i > 0) + line for i, line in enumerate(PLAIN.splitlines(True))
    ),
    "row names and semicolons": "".join(
        f"{i};" * (i > 0) + line for i, line in enumerate(EUROPEAN.splitlines(True))
    ),
    "quotes escaped by R": PLAIN.replace("41", r'"41 \"or so\", he says"').replace("52", r'"C:\ages\"'),
    "bars in the text": PLAIN.replace("\n", ",a|b|c|d|e\n").replace("a|b|c|d|e", "tags", 1),
    "numbers between bars": PLAIN.replace("\n", ",1|2|3|4|5\n").replace("1|2|3|4|5", "tags", 1),
    "semicolons in the text": PLAIN.replace("\n", ",a; b; c; d\n").replace("a; b; c; d", "tags", 1),
    "commas in the text": EUROPEAN.replace("\n", ";a,b,c,d\n").replace("a,b,c,d", "tags", 1),
    "total and a note": PLAIN + "Total,,186\n\nSource: lab book\n",
    "notes": PLAIN + "\nSource: lab book\nAges are in years\n",
    "a note with a comma": PLAIN + "\nSource: lab book, 2024\n",
    "units": PLAIN.replace("age\n", "age\n(kg),,[years]\n"),
    "titles with commas": "Site, Leeds\nBy, Ann\nFor, Bo\n" + EUROPEAN,
    "more titles than rows": "".join(f"# setting {k}: on, off\n" for k in range(7)) + EUROPEAN,
    "bars in the text, and a title": "Trial\n\n"
    + PLAIN.replace("\n", ",a|b|c\n").replace("a|b|c", "tags", 1),
    "short rows and spaces": PLAIN.replace("age", "age,note").replace("41", "4 1,").replace("63", "6 3"),
    "short rows and decimal commas": EUROPEAN.replace("age", "age;note").replace("41", "41;late"),
    "exponents": PLAIN.replace("2.25", "2.25E+00"),
}


@pytest.fixture(params=["in Python", "by DuckDB"])
def read(request, tmp_path, monkeypatch):
    if request.param == "by DuckDB":
        monkeypatch.setattr(sources, "STREAMED_BYTES", 0)

    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, **options)

    return read


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, way):
    moments = pickle.loads(pickle.dumps(read(SAVED[way]))).moments("score", by="arm")
    assert moments.keys["arm"].tolist() == ["new", "old drug"]
    assert moments.n.tolist() == [2, 2]
    assert_allclose(moments.mean[:, 0], [-0.625, 2.75])


@pytest.mark.parametrize("separator", "\t;|, :")
def test_a_wrong_separator_is_refused_and_never_misreads(separator):
    for content in SAVED.values():
        file = io.BytesIO(content.encode() if isinstance(content, str) else content)
        try:
            moments = open_table(file, separator=separator).moments("score", by="arm")
        except Error as refusal:
            assert "separator=" in str(refusal)
        else:
            assert_allclose(moments.mean[:, 0], [-0.625, 2.75])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n3\n", [1.5, 2.25, 3]),
        ("Trial of May, 2024\n\nx\n1,5\n2,25\n3,5\n", [1.5, 2.25, 3.5]),
        ("Trial of May\n\nx g\n1,5 a\n2,25 b\n3,5 a\n", [1.5, 2.25, 3.5]),
        ("Results\n\nx y\n1 2\n3 4\n", [1, 3]),
        ("x,y\n1,5\n2,7\n3\n4,1\n\nSource: lab book\n", [1, 2, 3, 4]),
        ('x,y\n1,"a\nb; c\nd; e"\n2,it\'s \'so\' now\n3,"f\ng"\n', [1, 2, 3]),
        ("x,dose\n1,5 mg\n2,10 mg\n", [1, 2]),
        ("Weights\n\nx\n1\n2\n", [1, 2]),
        ("x;y\n1,234;1\n0,567;2\n", [1.234, 0.567]),
        ("x;y\n1,234;1,5\n", [1.234]),
        ("x;y\n1.234;1\n5.678;2.5\n", [1.234, 5.678]),
        ("x;y\n1.234;1,5\n987;2\n", [1234, 987]),
        ("x;y\n1.234,5;1\n2.000;2\n", [1234.5, 2000]),
        ("x;y\n1\u00a0234,5;1\n", [1234.5]),
        ('x,y\n"1,234",1.5\n987,2\n', [1234, 987]),
        ('x,y\n"1,234",1\n"1,234,567.5",2\n', [1234, 1234567.5]),
        ("x,y\n12.5%,1\n0,2\n", [0.125, 0]),
        ("x,y\nYes,1\nno,2\nTRUE,3\n,4\n", [1, 0, 1, np.nan]),
        ("x,y\n1,1\nNA,1\n#N/A,1\n.,1\n-,1\n null ,1\nNaN,1\n", [1, *[np.nan] * 6]),
        ("# x y\n1 2\n3 4\n", [1, 3]),
        ("Date,2020-01-01\nOperator,Bo\n\nx,g\n1,a\n2,b\n", [1, 2]),
        ("x,2019,2020\n1,2,3\n4,5,6\n", [1, 4]),
        ("x,2019,2020\n1,2,3\nNA,NA,NA\n4,5,6\n4,5,6\n4,5,6\n", [1, np.nan, 4, 4, 4]),
        ("id,x,10,20\nA,NA,NA,NA\nB,1,2,3\nC,4,5,6\n", [np.nan, 1, 4]),
        ("id,x,2018,2019\nA,,sick,away\nB,1,2,3\nC,4,5,6\nD,7,sick,9\n", [np.nan, 1, 4, 7]),
        ("g,x\na,1\nb,2\n\nSource: census, 2024\n", [1, 2]),
        ('"x"\n"1" 3.5\n"2" 4.5\n', [3.5, 4.5]),
        ('"x"\n"1";3,5\n"2";4,5\n', [3.5, 4.5]),
        ('Pipes of 5" and up\n\nx,kind\n1,a\u2028b\n2,c\vd\n', [1, 2]),
        ("x,y\n1,1\n+nan,1\n", [1, np.nan]),
        ("x,Na\n1,140\n2,141\n", [1, 2]),
        ("x,treatment\n1,treatment\n2,control\n", [1, 2]),
    ],
)
def test_numbers_as_people_write_them(read, text, expected):
    assert_array_equal(read(text).numbers("x"), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\nx,y\n1,2\n\nabout 3,4\n", r"line 6 \(data row 2\): 'about 3' is not a number"),
        ("x\n1\n\n2\noops\n", "line 5.*'oops'"),
        ("x,y\n1,2\ninf,3\n", "line 3.*not a finite"),
        ("x,y\n1,2\n#DIV/0!,3\n", "line 3.*#DIV/0!"),
        ("x,y\n1,2\nno,3\n", "line 3.*'no'"),
        ("x,y\n1_2,2\n", "line 2.*'1_2'"),
        ('x,y\n5,2\n"1,234",3\n', "line 3.*'1,234' could mean 1234 or 1.234"),
        ('x,y\n5.5,2\n"1,234",3\n', "line 3.*could mean"),
        ("x;y\n1,5;2\n2,25;1\n1.234;3\n", "line 4.*could mean"),
        ("x;y\n1,5;2\n2,25;1\n3.5;3\n", "line 4.*another decimal mark"),
        ("x,y\n5%,2\n7,3\n", "other units"),
        pytest.param("x,y\n" + "0,2\n7,3\n" * 200 + "5%,2\n1,1\n", "other units", id="late percentage"),
        pytest.param("x,y\n" + "0,2\n7,3\n" * 200 + "nan(1),2\n1,1\n", "not a number", id="late word"),
        ("x,y\n1,2\n1,5,2\n3,4\n", "line 3 has 3 cells under 2"),
        ('x,y\n1,a\n2,"b\n3,c\n', "line 3 has a quotation mark"),
        ("y,x\na,1\nb,3\nMean,2\n", "looks like a summary"),
        ("y,x\nmin,1\nmax,7\nsum,3\n", "looks like a summary"),
        ("x,y\n1,2\n2019_01,2\n3,4\n5,6\n", "line 3.*'2019_01'"),
        ("x,y\n1,2\n+-1,2\n3,4\n5,6\n", r"line 3.*'\+-1'"),
        ("x,y\n1,5,2\n2,5,3\n7,5,1\n", "line 2 has 3 cells under 2.*separator="),
        ("x,y\nkg,cm\n1,2\n3,4\n", r"line 2 is unlike.*header=\(1, 2\)"),
        ("x y z\n1 2 3\n1 2 3\n1 2 3\n4  6\n1 2 3\n1 2 3\n", "line 5 has 2 cells"),
        ("x:y\n1:2\n", "no column 'x'.*separator="),
        ('"x":"y"\n1:2\n', "quotation mark.*separator="),
        ("Trial of May, 2024\nx g\n1,5 a\n2,25 b\n3,5 a\n", "separator="),
        ("Leeds, May\nx;weight, kg\n1,5;2,5\n2,5;3,5\n4,5;1,5\n", "separator="),
        ("Leeds, May\nx,y\n1.5,2\n2.5,3\n", "if it names them, header=2"),
        ("x,y\n1,2\n".encode("utf-16-le"), "encoding="),
        ("x,x\n1,2\n", "2 columns called 'x'"),
        ("\n\n", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81\x8d", "neither text"),
    ],
)
def test_what_is_doubtful_is_named_with_its_line(read, text, message):
    with pytest.raises(Error, match=message):
        read(text).moments("x")


@pytest.mark.parametrize("first", ["id", ""])
@pytest.mark.parametrize("gap", ["NA,NA", "NA,absent"])
def test_a_header_of_years_is_not_lost_to_a_row_without_numbers(read, first, gap):
    assert read(f"{first},2018,2019\nA,{gap}\nB,2,3\nC,4,5\nD,6,5\n").moments("2018").mean == 4


def test_the_decimal_mark_can_be_stated():
    values = [open_table(io.StringIO("x;y\n1,234;1\n"), decimal=mark).numbers("x")[0] for mark in ",."]
    assert values == [1.234, 1234]


def test_columns_of_words(read):
    table = read("Survey\n\nsmoker,town\nYes,New York\nNo,Los Angeles\nYes,New York\n")
    assert table.counts(["smoker", "town"]).to_array().tolist() == [[1, 0], [0, 2]]
    assert read("id,outcome\na,Response\nb,None\n").labels("outcome").tolist() == ["Response", "None"]
    assert read("my town\nNew York\nRome\nLa Paz\n").labels("my town").tolist() == [
        "New York",
        "Rome",
        "La Paz",
    ]
    assert read('"a" "b"\n"1" "u" "v"\n"2" "u" "w"\n').labels("b").tolist() == ["v", "w"]
    assert read("town\nNew York\nLos Angeles\n").labels("town").tolist() == ["New York", "Los Angeles"]


def test_numbers_without_a_header_lose_no_row(read):
    assert read("28\n26\n").numbers("column1").tolist() == [28, 26]


def test_names_and_labels_stay_text(read):
    names = ['a"); DROP TABLE t; --', "<script>$1", "=1+1", "*"]
    header = ",".join('"' + name.replace('"', '""') + '"' for name in names)
    moments = read(f"{header}\n1,2,' OR 1=1,3\n3,4,' OR 1=1,3\n").moments([*names[:2], "*"], by=names[2])
    assert (moments.keys["=1+1"].tolist(), moments.mean.tolist()) == (["' OR 1=1"], [[2, 3, 3]])


@pytest.fixture(scope="module")
def long_text():
    return "x,g\n" + "1.5,a\n2.5,b\n" * 100_000


@pytest.mark.parametrize("name", ["a*.csv", "[a]b.csv", "a?.csv", "it's.csv", "g=1/a.csv", "a\\b.csv"])
def test_a_path_is_one_file_whatever_it_holds(tmp_path, long_text, name):
    (tmp_path / "ab.csv").write_text("x,g\n100,a\n")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(long_text)
    assert open_table(tmp_path / name).moments("x").total == 400_000


def test_a_long_file_is_streamed_and_its_last_line_is_seen(tmp_path, long_text, monkeypatch):
    monkeypatch.delattr(streaming, "read_text")
    path = tmp_path / "long.csv"
    path.write_text("Title\n\n" + long_text + "n/a,a\n")
    assert open_table(path).moments("x", by="g").incomplete.tolist() == [1, 0]
    path.write_text(long_text + '"1,234",a\n')
    with pytest.raises(Error, match="line 200002.*could mean"):
        open_table(path).moments("x")


def test_standard_input_and_gzip_leave_nothing_behind(tmp_path, long_text, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for content, total in [(b"x\n1\n2\n", 3), (gzip.compress(long_text.encode()), 400_000)]:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        assert open_table("-").moments("x").total == total
    with pytest.raises(Error, match="standard input is empty"):
        open_table("-")
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_only_files_that_exist_are_opened(tmp_path):
    (tmp_path / "scores.csv").write_text(PLAIN)
    with pytest.raises(Error, match="Did you mean scores.csv"):
        open_table(tmp_path / "score*.csv")
    with pytest.raises(Error, match="Download it first"):
        open_table(f"file://{tmp_path}/scores.csv")
    with pytest.raises(Error, match="Only a workbook has sheets"):
        open_table(tmp_path / "scores.csv", sheet="Data")


def test_a_repeated_header_is_no_row(read):
    counts = read("g,h\na,u\nb,v\nb,u\ng,h\na,v\na,u\n").counts(["g", "h"])
    assert counts.to_array().tolist() == [[2, 1], [1, 1]]


def test_a_point_between_semicolons_may_mark_thousands(read):
    with pytest.raises(Error, match="could mean"):
        read("x;y\n1.234;1\n987;2\n12.500;3\n").numbers("x")


@pytest.mark.parametrize("foot", [",8\n", "\nd,8\n", "Subtotal,8\nd,1\n"])
def test_a_sum_is_not_taken_for_an_observation(read, foot):
    with pytest.raises(Error, match="looks like a summary"):
        read("g,x\na,1\nb,2\nc,5\n" + foot).numbers("x")


@pytest.mark.parametrize("foot", ["d,8\n", ",9\n", "\nd,7\n"])
def test_an_observation_is_not_taken_for_a_sum(read, foot):
    assert len(read("g,x\na,1\nb,2\nc,5\n" + foot).numbers("x")) == 4


def test_joined_files_are_read_from_the_first_header_however_short_the_first_is():
    joined = "score,arm\n1,a\n2,b\n\nscore,arm\n3,a\n4,b\n5,a\n6,b\n"
    assert_array_equal(open_table(io.StringIO(joined)).numbers("score"), [1, 2, 3, 4, 5, 6])


ROWS = "".join(f"p{k},{'ab'[k // 7]},{k % 7 + 0.5}\n" for k in range(14))


@pytest.mark.parametrize(
    "text",
    [
        ROWS + "Mean,,3.5\nSD,,2.08\nN,,14\n",
        ROWS + "Mean,,3.1\nSD,,2\nSkewness,,0.1\n",
        ROWS + "Mean,,3.5\nSkewness,,0.1\n",
        ROWS + "N,,14\n",
        ROWS + "Overall,,3.5\n",
        ROWS + "Min,,0.5\nMax,,6.5\n",
        ROWS + "Total,,49\nper plot,,3.5\n",
        ROWS + "Total (n = 14):,,48\n\nSource: lab book\n",
        ROWS + "\nTotal,,48\nper plot,,3.5\n",
        ROWS + ",,49\n\nSource: lab book\n",
        ROWS + "Total,,49\n" + ROWS + "Total,,49\n" + ROWS,
        ROWS + "Farm A total,,49\n" + ROWS,
        ROWS + "north,Mean,3.5\n" + ROWS,
        ROWS + "Subtotal,,1\n" + ROWS,
        "Total,,49\n" + ROWS,
    ],
    ids=lambda text: text.replace(ROWS, "..."),
)
def test_a_summary_is_refused_wherever_it_stands(read, text):
    with pytest.raises(Error, match="looks like a summary"):
        read("id,g,x\n" + text).moments("x")


@pytest.mark.parametrize(
    "text",
    [
        ROWS + "Total,a,3.5\n" + ROWS,
        ROWS + "SD,a,3.5\nTN,a,3.5\n",
        ROWS + "N,a,3.5\n",
        ROWS + "Total knee replacement,a,3.5\n",
        ROWS.replace(",a,", ",Average,"),
        "".join(f"{g},a,{k % 7 + 0.5}\n" for k, g in enumerate(["Good", "Average"] * 7)),
    ],
    ids=lambda text: text.replace(ROWS, "...")[:30],
)
def test_a_label_that_sounds_like_a_summary_is_data(read, text):
    moments = read("id,g,x\n" + text).moments("x")
    assert (moments.n, moments.mean.item()) == (text.count("\n"), 3.5)


@pytest.mark.parametrize(
    ("header", "start"),
    [
        ('StartDate,Q1,Q2\nStart Date,Your age,Agree\n"{""ImportId"":""a""}",b,c\n', "2026-01-02"),
        ("StartDate,Q1,Q2\nStart Date,Your age,Agree\n", "2026-01-02"),
        ("id,Q1,Q2\nNumber,How old are you?,Do you agree?\n", "7"),
        ("Respondent ID,Q1,Q2,,,\n,Open-Ended Response,Yes,Red,Green,Blue\n", "118"),
        ("id,Q1,Q2\n,Open-Ended Response,Response\n", "118"),
    ],
)
def test_the_extra_header_rows_of_a_survey_are_not_people(read, header, start):
    more = ",Red,Green,Blue" * ("Red" in header)
    table = read(header + f"{start},30,Yes{more}\n{start},40,No{more}\n" * 10)
    assert table.counts(["Q1", "Q2"]).to_array().tolist() == [[0, 10], [10, 0]]


@pytest.mark.parametrize(
    ("content", "options", "column"),
    [
        ("x:y\n1:2\n3:4\n", {"separator": ":"}, "x"),
        ("x,a\ty\n1\t2\n3\t4\n", {"separator": "tab"}, "x,a"),
        ("a,b\n7,8\n10,20\n1,2\n3,4\n", {"header": 3}, "10"),
        pytest.param("note\n" * 300 + "x;y\n1;2\n3;4\n", {"header": 301}, "x", id="long title"),
        ("x,y\nkg,cm\n1,2\n3,4\n", {"header": (1, 2)}, "x"),
        ("1,2\n3,4\n", {"header": False}, "column1"),
        ("čas,řada\n1,2\n3,4\n".encode("cp1250"), {"encoding": "cp1250"}, "čas"),
        ("x,y\n1,2\n3,4\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, "x"),
    ],
)
def test_the_layout_can_be_stated(read, content, options, column):
    assert read(content, **options).numbers(column).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"header": 0}, "counted from 1"),
        ({"header": 9}, "line 9 is empty"),
        ({"separator": ";;"}, "one character"),
        ({"encoding": "klingon"}, "another encoding="),
        ({"encoding": "ascii"}, "another encoding="),
    ],
)
def test_a_layout_that_cannot_be_is_refused(read, options, message):
    with pytest.raises(Error, match=message):
        read("é,y\n1,2\n", **options)


def test_the_whole_file_decides_the_encoding_and_the_decimal_mark(read):
    labels = read(b"g,x\n" + b"a,1.5\nb,2.5\n" * 300 + b"caf\xe9,3\n").factor("g").levels
    assert labels == ("a", "b", "café")
    sorted_sales = "id;x;y\n" + "".join(f"K{k};{k:,};1\n".replace(",", ".") for k in range(400, 1400))
    with pytest.raises(Error, match="could mean"):
        read(sorted_sales).moments("x")
    assert read(sorted_sales + "K;899;0,5\nL;900;1\n").moments("x").mean.item() == 899.5


def test_an_interrupted_query_is_not_tried_again(request, tmp_path, long_text, monkeypatch):
    # A process in the background starts with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def endless(frame):
        with connection() as database:
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            database.sql("SELECT sum(hash(i)) FROM range(500_000_000) AS t(i)").fetchall()

    monkeypatch.setattr(aggregation, "fetch", endless)
    (tmp_path / "long.csv").write_text(long_text)
    with pytest.raises(KeyboardInterrupt):
        open_table(tmp_path / "long.csv").moments("x")


@pytest.mark.parametrize(
    "command",
    [("ttest", "--value", "č"), ("regression", "č ~ y"), ("fit", "m ~ N(0, 1); č ~ N(m, 1)")],
    ids=lambda command: command[0],
)
def test_the_commands_take_the_layout(cli, tmp_path, command):
    (tmp_path / "a.txt").write_bytes("č:y\nkg:cm\n1:2\n3:4\n4:9\n8:9\n".encode("cp1250"))
    options = ["--data", tmp_path / "a.txt", "--separator", ":", "--encoding", "cp1250", "--header"]
    assert "n = 4" in cli(*command, *options, "1-2").out
    assert "counted from 1" in cli(*command, *options, "0").err
