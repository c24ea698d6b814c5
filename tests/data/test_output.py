import csv
import os

import numpy as np
import pyarrow.parquet as pq
import pytest

from exactbayes.data import to_frame, write_tables, write_whole
from exactbayes.data.output import replacing
from exactbayes.errors import Error

LABELS = ["=1+1", "+cmd", "-x", "@SUM(A1)", 'a "b", <c>', "-2", None]
COLUMNS = {'=key"; --': LABELS, "bf10": np.array([0.1, -1e-300, np.nan, np.inf, 1, 2, 3]), "n": 5}


def test_a_spreadsheet_would_run_no_cell_of_our_csv(tmp_path):
    write_tables({"results": COLUMNS}, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        keys, numbers, _ = zip(*csv.reader(file), strict=True)
    assert keys == ("'=key\"; --", "'=1+1", "'+cmd", "'-x", "'@SUM(A1)", 'a "b", <c>', "-2", "")
    assert numbers[1:5] == ("0.1", "-1e-300", "", "inf")


def test_parquet_holds_the_cells_as_they_are(tmp_path):
    write_tables({"results": COLUMNS}, tmp_path / "it's [1].parquet")
    with (tmp_path / "it's [1].parquet").open("rb") as file:
        written = pq.read_table(file).to_pydict()
    assert list(written) == list(COLUMNS)
    assert (written['=key"; --'], written["n"]) == (LABELS, [5] * 7)
    assert written["bf10"][:2] == [0.1, -1e-300]


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_frames(backend):
    frame = to_frame(COLUMNS, backend)
    assert (type(frame).__module__.split(".")[0], frame.shape) == (backend, (7, 3))


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.html"
    write_whole(path, "old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_written_over_under_any_name(tmp_path, link):
    source = tmp_path / "data.csv"
    source.write_text("x\n1\n")
    link(source, tmp_path / "other.csv")
    with pytest.raises(Error, match="is an input"):
        write_tables({"results": COLUMNS}, tmp_path / "other.csv", inputs=[None, "-", source])
    assert source.read_text() == "x\n1\n"


@pytest.mark.parametrize(("name", "message"), [("out.doc", "End its name in"), ("no/out.csv", "no folder")])
def test_a_bad_name_is_refused(tmp_path, name, message):
    with pytest.raises(Error, match=message):
        write_tables({"results": COLUMNS}, tmp_path / name)
