import datetime
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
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
class Absent:
    def find_spec(self, name, *_):
        if name in ("pandas", "pyarrow", "polars"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
from exactbayes.data import open_table, write_table
write_table({"score": [15.0, None], "arm": ["a", None]}, "b.parquet")
open("a.csv", "w").write("score,arm\\n15,a\\n" + "0,b\\n" * 300_000)
for name in ("a.sav", "a.xlsx", "a.parquet", "b.parquet", "a.csv"):
    assert open_table(name).moments("score", by="arm").total.sum() == 15
    assert open_table(name).load("score", "arm").numbers("score")[0] > 0
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
