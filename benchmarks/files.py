"""Large files and many groups, beside pandas with pingouin. Needs about 1 GB of temporary disk space."""

import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas
import pingouin
from harness import EXACTBAYES, faster, finish, peak_megabytes, process_seconds, run, seconds, within

import exactbayes as eb

CSV_ROWS = 10_000_000
PARQUET_ROWS = 100_000_000
GROUPS, ROWS_IN_A_GROUP, GROUPS_FOR_THE_PEER = 100_000, 20, 500
PEER_SCALE = 2**-0.5

WRITE = """
import sys, duckdb
path, rows = sys.argv[1], int(sys.argv[2])
score = "round((hash(i) % 1000000) / 1e5 + 0.003 * (i % 2), 4) AS score"
table = duckdb.sql(f"SELECT {score}, ['control', 'treated'][1 + i % 2] AS arm FROM range({rows}) AS t(i)")
(table.write_csv if path.endswith(".csv") else table.write_parquet)(path)
"""
PEER = f"""
import sys, pandas, pingouin
frame = pandas.read_csv(sys.argv[1])
x, y = (scores for _, scores in frame.groupby("arm")["score"])
print(pingouin.ttest(x, y, correction=False, r={PEER_SCALE})["BF10"].iloc[0])
"""


def ttest_command(path: Path) -> list[str]:
    return [*EXACTBAYES, "ttest", str(path), "--value", "score", "--group", "arm", "--json"]


def long_csv(folder: Path) -> None:
    run([sys.executable, "-c", WRITE, str(path := folder / "scores.csv"), str(CSV_ROWS)])
    ours, peer = ttest_command(path), [sys.executable, "-c", PEER, str(path)]
    assert math.isclose(json.loads(run(ours))["bf10"], float(run(peer)), rel_tol=0.01, abs_tol=1e-3)
    job = "`exactbayes ttest` on ten million rows of CSV"
    faster(job, process_seconds(ours, 3), "pandas with pingouin", process_seconds(peer, 3), 2)


def long_parquet(folder: Path) -> None:
    run([sys.executable, "-c", WRITE, str(path := folder / "scores.parquet"), str(PARQUET_ROWS)])
    within("A hundred million rows of Parquet, peak memory", peak_megabytes(ttest_command(path)), 500, "MB")


def many_groups() -> None:
    rows = np.arange(GROUPS * ROWS_IN_A_GROUP)
    scores, arms = np.random.default_rng(0).normal(size=len(rows)), np.where(rows % 2, "treated", "control")
    frame = pandas.DataFrame({"score": scores, "arm": arms, "gene": rows // ROWS_IN_A_GROUP})
    some = frame.head(GROUPS_FOR_THE_PEER * ROWS_IN_A_GROUP)

    def ours() -> np.ndarray:
        return eb.ttest("score", group="arm", by="gene", data=frame).bf10

    def peer_bf10(group: pandas.DataFrame) -> float:
        x, y = (group["score"][group["arm"] == arm] for arm in ("control", "treated"))
        return float(pingouin.ttest(x, y, correction=False, r=PEER_SCALE)["BF10"].iloc[0])

    def peer() -> list[float]:
        return [peer_bf10(group) for _, group in some.groupby("gene")]

    assert np.allclose(ours()[:GROUPS_FOR_THE_PEER], peer(), rtol=0.01)
    scaled = seconds(peer) * GROUPS / GROUPS_FOR_THE_PEER
    faster(
        "`by=` over 100,000 groups",
        seconds(ours),
        f"a loop over pingouin, scaled from {GROUPS_FOR_THE_PEER}",
        scaled,
        300,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        long_csv(Path(folder))
        long_parquet(Path(folder))
    many_groups()
    finish()
