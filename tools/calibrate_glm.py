"""Calibration of `glm`: draw from the prior, simulate, fit, and see whether the truth is a draw from the posterior.

    python tools/calibrate_glm.py [--replicates 2500] [--seed 0] [CASE ...]

For each parameter, the posterior's cdf at the truth is turned into a normal score. Their mean is the error of the
posterior's centre in sds, with a standard error of 1/sqrt(replicates). At the default, an error of a tenth of an sd
fails 9 times in 10.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from scipy import stats

import exactbayes as eb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from formulas.worlds import OPTIONS, scores

_AT_ONCE = 100


def main() -> None:
    cases = {case + suffix: (case, bool(suffix)) for suffix in ("", " groups") for case in OPTIONS}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"By default, all of: {', '.join(cases)}.")
    parser.add_argument("--replicates", type=int, default=2500)
    parser.add_argument("--seed", type=int, default=0, help="Each hundred replicates take the next one.")
    options, failed = parser.parse_args(), False
    print(
        "| Case | Replicates | Worst mean score | Least p of uniform ranks | Seconds |\n|---|--:|--:|--:|--:|"
    )
    for name in options.cases or cases:
        start, counts = (
            time.process_time(),
            np.diff([*range(0, options.replicates, _AT_ONCE), options.replicates]),
        )
        try:
            runs = [
                scores(*cases[name], count, seed) for seed, count in enumerate(counts.tolist(), options.seed)
            ]
        except eb.Error as refusal:
            print(f"| {name} | Refused: {str(refusal).splitlines()[0]} | | | |", flush=True)
            failed = True
            continue
        z = np.hstack([list(run.values()) for run in runs])
        worst, least = max(z.mean(axis=1), key=abs), stats.kstest(z, "norm", axis=1).pvalue.min()
        failed |= not (abs(worst) < 3.5 / np.sqrt(z.shape[1]) and least > 5e-4)
        print(
            f"| {name} | {z.shape[1]:,} | {worst:.3f} | {least:.3f} | {time.process_time() - start:.0f} |",
            flush=True,
        )
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
