import datetime
import gzip
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

from exactbayes.data import open_table
from exactbayes.data.duck import connection
from exactbayes.errors import Error

FRAME = pd.DataFrame({"score": [1.5, 2.5, np.nan, 4.0, 7.0], "arm": [1, 2, 1, 1, 2]})
ARMS = {1: "placebo", 2: "drug"}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("name", ["data.xlsx", "data.ods", "data.parquet", "[d]ata*.parquet", "a\\b.parquet"])
def test_each_format_gives_the_same_moments(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        if name.endswith("parquet"):
            FRAME.to_parquet(file)
        else:
            FRAME.to_excel(file, startrow=2, startcol=1, engine="odf" if "ods" in name else "openpyxl")
    (tmp_path / "data2.parquet").write_bytes(b"not to be read")
    moments = open_table(tmp_path / name).moments("Score", by="arm")
    assert moments.keys["arm"].tolist() == ["1", "2"]
    assert (moments.mean.ravel().tolist(), moments.dropped) == ([2.75, 4.75], 1)


def test_a_folder_of_parquet_is_one_table(tmp_path):
    FRAME.to_parquet(tmp_path / "parts", partition_cols=["arm"])
    assert open_table(tmp_path / "parts").counts("arm").n.tolist() == [3, 2]
    FRAME[["score"]].to_parquet(tmp_path / "parts" / "arm=2" / "more.pq")
    assert open_table(tmp_path / "parts").counts("arm").n.tolist() == [3, 7]


def test_sheets_are_chosen_by_name(tmp_path):
    path = workbook(
        tmp_path / "book.xlsx", Notes=[["Read me"]], Results=[["Trial"], [], ["x", 2020], [1, "2"]]
    )
    assert open_table(path, sheet="results").numbers("2020").tolist() == [2]
    with pytest.raises(Error, match="That is sheet 'Notes'.*Results"):
        open_table(path).numbers("x")
    with pytest.raises(Error, match="Did you mean Results"):
        open_table(path, sheet="Reslts")


def test_a_merged_label_holds_for_each_of_its_rows(tmp_path):
    path = workbook(tmp_path / "book.xlsx", Data=[[], ["g", "x"], ["a", 1], [None, 2], ["b", 4]])
    book = openpyxl.load_workbook(path)
    book["Data"].merge_cells("A3:A4")
    book.save(path)
    assert open_table(path).labels("g").tolist() == ["a", "a", "b"]


@pytest.mark.parametrize("cell", ["#DIV/0!", "n.d.", datetime.date(2024, 3, 1)])
def test_a_stray_cell_is_named_with_its_row_in_the_sheet(tmp_path, cell):
    path = workbook(tmp_path / "book.xlsx", Data=[[], ["x", "y"], [1, 2], [], [cell, 3]])
    with pytest.raises(Error, match=f"row 5 .*{cell}"):
        open_table(path).moments("x")


@pytest.mark.parametrize("kind", ["sav", "dta", "old dta"])
def test_value_labels_name_the_groups_and_codes_stay_numbers(tmp_path, kind):
    path, labels = tmp_path / "survey", {"variable_value_labels": {"arm": ARMS}}
    if kind == "sav":
        pyreadstat.write_sav(FRAME.fillna(99), path, missing_ranges={"score": [99]}, **labels)
    else:
        pyreadstat.write_dta(FRAME, path, version=12 if kind == "old dta" else 15, **labels)
    table = open_table(path)
    moments = table.moments("score", by="arm")
    assert (moments.keys["arm"].tolist(), moments.total.ravel().tolist()) == (["drug", "placebo"], [9.5, 5.5])
    assert_array_equal(table.numbers("arm"), FRAME["arm"])


@pytest.mark.parametrize("start", [b"PAR1\x15", b"PK\x03\x04", b"$FL2", b"<stata_dta>", b"\x1f\x8b"])
def test_a_damaged_file_is_refused(tmp_path, start):
    (tmp_path / "data").write_bytes(start + b" cut short")
    with pytest.raises(Error, match="Cannot read"):
        open_table(tmp_path / "data")


def test_duckdb_fetches_no_extension():
    with connection() as database:
        query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
        assert database.sql(query).fetchall() == [("false",), ("false",)]


def test_no_data_frame_library_is_needed(tmp_path):
    pyreadstat.write_sav(FRAME, tmp_path / "a.sav")
    FRAME.to_excel(tmp_path / "a.xlsx")
    FRAME.astype({"arm": "category"}).to_parquet(tmp_path / "a.parquet")
    code = """
import sys
import zipfile
class Absent:
    def find_spec(self, name, *_):
        if name in ("pandas", "pyarrow", "polars"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
from exactbayes.data import open_table, write_tables
write_tables({"results": {"score": [15.0, None], "arm": ["a", None]}}, "b.parquet")
open("a.csv", "w").write("score,arm\\n15,a\\n" + "0,b\\n" * 300_000)
for name in ("a.sav", "a.xlsx", "a.parquet", "b.parquet", "a.csv"):
    assert open_table(name).moments("score", by="arm").total.sum() == 15
    assert open_table(name).load("score", "arm").numbers("score")[0] > 0
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


def test_hidden_folders_and_folders_above_are_not_data(tmp_path):
    folder = tmp_path / "run=3" / "site=north" / "parts"
    for part, y in [("site=a%20b", 1), ("site=c", 3), ("_temporary/0", 50), (".ipynb_checkpoints", 50)]:
        (folder / part).mkdir(parents=True)
        pd.DataFrame({"run": [y], "filename": ["f"]}).to_parquet(folder / part / "p.parquet")
    table = open_table(folder)
    moments = table.moments("run", by="site")
    assert table.columns == ("run", "filename", "site")
    assert (moments.keys["site"].tolist(), moments.total.ravel().tolist()) == (["a b", "c"], [1, 3])
    (folder / "_delta_log").mkdir()
    (folder / "_delta_log" / "1.json").write_text('{"remove":{"path":"site=c/p.parquet"}}')
    with pytest.raises(Error, match="Delta table"):
        open_table(folder)


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, lambda f, p: pl.from_pandas(f).write_parquet(p)])
def test_a_duration_is_not_a_plain_number(tmp_path, write):
    write(FRAME.assign(wait=pd.to_timedelta(range(5), unit="s"), tags=[[1]] * 5), tmp_path / "a.parquet")
    assert open_table(tmp_path / "a.parquet").moments("score").total == 15
    with pytest.raises(Error, match="'wait'.*holds Duration"):
        open_table(tmp_path / "a.parquet").moments("wait")


def test_every_valid_code_is_a_level_of_its_own(tmp_path):
    frame = pd.DataFrame({"answer": [1, 2, 3, 9, 9], "born": [1e15] * 5})
    meanings = {"answer": {1: "Other", 2: "Other", 3: "Yes", 9: "N/A"}}
    pyreadstat.write_sav(
        frame, tmp_path / "a", variable_value_labels=meanings, variable_format={"born": "DATE11"}
    )
    counts = open_table(tmp_path / "a").counts("answer")
    found = dict(zip(counts.keys["answer"], counts.n, strict=True))
    assert found == {"N/A": 2, "Other (1)": 1, "Other (2)": 1, "Yes": 1}
    with pytest.raises(Error, match="Cannot read"):
        open_table(tmp_path / "a").numbers("born")


@pytest.mark.parametrize("version", [5, 8])
def test_a_sas_transport_file_is_read(tmp_path, version):
    pyreadstat.write_xport(
        FRAME.assign(arm=FRAME["arm"].map(ARMS)), tmp_path / "a", file_format_version=version
    )
    moments = open_table(tmp_path / "a").moments("score", by="arm")
    assert (moments.keys["arm"].tolist(), moments.total.ravel().tolist()) == (["drug", "placebo"], [9.5, 5.5])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (FRAME.to_feather, "Arrow"),
        (lambda path: pyreadstat.write_por(FRAME, path), "SPSS portable"),
        (FRAME.to_pickle, "pickle"),
        (FRAME.to_json, "JSON"),
        (FRAME.to_html, "HTML"),
        (lambda path: FRAME.to_csv(path, compression="bz2"), "compressed"),
        (lambda path: FRAME.to_csv(path, compression="zip"), "unzip"),
        (lambda path: path.write_bytes(gzip.compress(b"X\n\0\0\0\3")), "R data"),
        (lambda path: path.write_bytes(bytes(12) + b"\xc2\xea\x81\x60 cut short"), "as SAS data"),
    ],
)
def test_another_format_is_named(tmp_path, write, message):
    write(tmp_path / "data")
    with pytest.raises(Error, match=message):
        open_table(tmp_path / "data")


def test_a_header_can_be_stated_in_a_workbook_and_a_separator_cannot(tmp_path):
    path = workbook(tmp_path / "book.xlsx", Data=[[], ["a", "b"], [10, 20], [1, 2], [3, 4]])
    assert open_table(path, header=3).numbers("10").tolist() == [1, 3]
    with pytest.raises(Error, match="Leave out the separator"):
        open_table(path, separator=";")


def test_a_password_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        entry = (
            "<manifest:file-entry><manifest:encryption-data></manifest:encryption-data></manifest:file-entry>"
        )
        book.writestr("META-INF/manifest.xml", entry)
    with pytest.raises(Error, match="protected by a password"):
        open_table(tmp_path / "book.ods")
