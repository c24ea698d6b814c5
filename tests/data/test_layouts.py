"""One table in many layouts: neither the layout nor the file's size may change the answer."""

import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

from exactbayes.data import open_table
from exactbayes.data.header import SAMPLE_ROWS
from exactbayes.data.sources import STREAMED_BYTES
from exactbayes.errors import Error

ARMS = ("café", "new", "old drug")
LONG = 6 * SAMPLE_ROWS
# What may stand among the rows or below them, and the refusal that it must meet.
ODDITIES = {
    "nothing": None,
    "empty row": None,
    "bare separators": None,
    "header again": None,
    "missing value": None,
    "total": None,
    "total and a note": None,
    "notes": None,
    "subtotal": "looks like a summary",
    "group total": "looks like a summary",
    "mean and more": "looks like a summary",
    "bare sum": "looks like a summary",
    "underscore": "'2019_01' is not a number",
    "cell too many": "5 cells under 4",
}


def saved(seed, oddity, scores, arms, remark):
    """The file's bytes. The seed chooses the layout, and the oddity comes late."""
    rng = np.random.default_rng(seed)
    separator, end = rng.choice([",", ";", "\t", "|"]), rng.choice(["\n", "\n", "\r\n", "\r"])
    mark, unit = rng.choice([".", ","]), rng.choice(["", "", " €"])

    def row(label, value, arm=""):
        return [label, arm, f"{value:.2f}".replace(".", mark) + unit, remark if arm else ""]

    names = ["id", "Arm ", "SCORE", "remark"] if rng.integers(2) else ["id", "arm", "score", "remark"]
    rows = [row(f"p{i}", score, arm) for i, (score, arm) in enumerate(zip(scores, arms, strict=True))]
    late = len(rows) * 3 // 4
    rows[late:late] = {
        "empty row": [[]],
        "bare separators": [[""] * 4],
        "header again": [names],
        "missing value": [["q", "new", rng.choice(["NA", "n/a", "-", ""]), ""]],
        "subtotal": [row("Subtotal", scores[:late].sum())],
        "group total": [row("North total", scores[:late].sum())],
        "underscore": [["q", "new", "2019_01", ""]],
        "cell too many": [[*rows[0], "more"]],
    }.get(oddity, [])
    rows += {
        "total": [row("Total", scores.sum())],
        "total and a note": [row("Total", scores.sum()), [], ["Source: lab book"]],
        "notes": [[""] * 4, ["Source: lab book", "", "", ""]],
        "mean and more": [row("Mean", scores.mean()), row("SD", scores.std()), row("Skewness", 0)],
        "bare sum": [[], row("all", scores.sum())],
    }.get(oddity, [])
    titles = [[], [["Trial of 2024"], []], [["Exported:", "today"], ["Site:", "Leeds"], []]][rng.integers(3)]
    quoting = csv.QUOTE_ALL if rng.integers(3) == 0 else csv.QUOTE_MINIMAL
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting).writerows(
        [*titles, names, *rows]
    )
    encoding = rng.choice(["utf-8", "utf-8", "utf-8-sig", "cp1252", "utf-16-le", "utf-16-be"])
    return ("\ufeff" * ("16" in encoding) + text.getvalue()).encode(encoding)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("oddity", ODDITIES)
def test_layout_and_size_change_no_answer(tmp_path, oddity, seed):
    seed = [seed, list(ODDITIES).index(oddity)]
    twelve = np.random.default_rng(seed).integers(1, 9999, 12) / 100
    for rows, remark in [(12, "a|b; c"), (LONG, "a|b; c"), (LONG, "x" * (STREAMED_BYTES // LONG))]:
        # Sorted by arm, so that the accent comes late too.
        scores, arms = np.repeat(twelve, rows // 12), np.repeat(ARMS[::-1], rows // 3)
        (tmp_path / "data.csv").write_bytes(saved(seed, oddity, scores, arms, remark))
        if refusal := ODDITIES[oddity]:
            with pytest.raises(Error, match=refusal):
                open_table(tmp_path / "data.csv").moments("score", by="arm")
            continue
        moments = open_table(tmp_path / "data.csv").moments("score", by="arm")
        assert moments.groups["arm"].levels == ARMS
        assert (moments.n.tolist(), moments.dropped) == ([rows // 3] * 3, oddity == "missing value")
        assert_allclose(moments.mean[::-1, 0], twelve.reshape(3, 4).mean(axis=1), rtol=1e-12)
