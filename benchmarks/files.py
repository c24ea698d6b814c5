"""Large files and many groups, beside pandas with pingouin. Needs about 1 GB of temporary disk space."""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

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


class Run(NamedTuple):
    output: str
    seconds: float
    megabytes: float


def run(*command: object) -> Run:
    """A whole process: what it prints, its time on the clock and its peak memory."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[0]} failed.")
    unit = 1 if sys.platform == "darwin" else 1024
    return Run(output, time.perf_counter() - start, usage.ru_maxrss * unit / 1e6)


def fastest(*command: object) -> Run:
    return min((run(*command) for _ in range(3)), key=lambda each: each.seconds)


def ttest_command(path: Path) -> list[object]:
    program = shutil.which("exactbayes", path=Path(sys.executable).parent) or "exactbayes"
    return [program, "ttest", path, "--value", "score", "--group", "arm", "--json"]


def report(job: str, result: str, met: bool) -> bool:
    print(f"{job}: {result}{'' if met else '  MISSED'}", flush=True)
    return met


def long_csv(folder: Path) -> bool:
    run(sys.executable, "-c", WRITE, path := folder / "scores.csv", CSV_ROWS)
    ours, peer = fastest(*ttest_command(path)), fastest(sys.executable, "-c", PEER, path)
    assert math.isclose(json.loads(ours.output)["bf10"], float(peer.output), rel_tol=0.01, abs_tol=1e-3)
    ratio = peer.seconds / ours.seconds
    result = f"{ours.seconds:.2f} s against {peer.seconds:.2f} s, {ratio:.1f} times faster (target 2)"
    return report(f"t-test on {CSV_ROWS:,} rows of CSV", result, ratio >= 2)


def long_parquet(folder: Path) -> bool:
    run(sys.executable, "-c", WRITE, path := folder / "scores.parquet", PARQUET_ROWS)
    ours = run(*ttest_command(path))
    result = f"{ours.megabytes:.0f} MB (target 500) in {ours.seconds:.2f} s"
    return report(f"t-test on {PARQUET_ROWS:,} rows of Parquet", result, ours.megabytes <= 500)


def many_groups() -> bool:
    # Imported last: a child process's peak memory starts from its parent's.
    import numpy as np
    import pandas
    import pingouin

    import exactbayes as eb

    rows = np.arange(GROUPS * ROWS_IN_A_GROUP)
    scores, arms = np.random.default_rng(0).normal(size=len(rows)), np.where(rows % 2, "treated", "control")
    frame = pandas.DataFrame({"score": scores, "arm": arms, "gene": rows // ROWS_IN_A_GROUP})
    some = frame.head(GROUPS_FOR_THE_PEER * ROWS_IN_A_GROUP)

    def peer_bf10(group: pandas.DataFrame) -> float:
        x, y = (group["score"][group["arm"] == arm] for arm in ("control", "treated"))
        return float(pingouin.ttest(x, y, correction=False, r=PEER_SCALE)["BF10"].iloc[0])

    eb.ttest("score", group="arm", by="gene", data=some), peer_bf10(some)  # both warm
    start = time.perf_counter()
    bf10 = eb.ttest("score", group="arm", by="gene", data=frame).bf10
    middle = time.perf_counter()
    expected = [peer_bf10(group) for _, group in some.groupby("gene")]
    ours, peer = middle - start, (time.perf_counter() - middle) * GROUPS / GROUPS_FOR_THE_PEER
    assert np.allclose(bf10[:GROUPS_FOR_THE_PEER], expected, rtol=0.01)
    result = (
        f"{ours:.2f} s against {peer:.0f} s (scaled from {GROUPS_FOR_THE_PEER} groups), "
        f"{peer / ours:.0f} times faster (target 300)"
    )
    return report(f"t-tests of {GROUPS:,} groups", result, peer / ours >= 300)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        met = [long_csv(Path(folder)), long_parquet(Path(folder)), many_groups()]
    sys.exit(not all(met))
