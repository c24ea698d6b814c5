"""The cost of a whole `exactbayes fit` process, and of a fit to many values."""

import sys

import numpy as np
from harness import EXACTBAYES, faster, finish, process_seconds, seconds

import exactbayes as eb

MODEL = "theta ~ 4/Ga(2); x ~ Laplace(theta)"


def whole_process() -> None:
    command = [
        *EXACTBAYES,
        "fit",
        MODEL,
        "--summary",
        "n=30",
        "--summary",
        "sum(|x|)=240",
        "--null",
        "3 <= theta <= 5",
    ]
    peer = process_seconds([sys.executable, "-c", "import scipy.stats"], 9)
    faster(
        "A whole `exactbayes fit` process",
        process_seconds(command, 9),
        "importing scipy.stats",
        peer,
        1 / 1.5,
    )


def many_values() -> None:
    model, x = eb.Model(MODEL), np.random.default_rng(0).laplace(0, 4, 10_000_000)
    peer = seconds(lambda: np.abs(x).sum())
    faster(
        "A fit to ten million Laplace values",
        seconds(lambda: model.fit(x=x)["theta"]),
        "np.abs(x).sum()",
        peer,
        1 / 3,
    )


if __name__ == "__main__":
    whole_process()
    many_values()
    finish()
