"""Questions about a transformed law, beside SciPy's random variables; and our log tails beside SciPy's tails."""

from collections.abc import Callable
from typing import Any

import numpy as np
from harness import faster, finish, seconds
from scipy import special, stats

import exactbayes as eb
from exactbayes.numerics.tails import beta_log_tails, gamma_log_tails

PEER = "SciPy's random variables"
BUDGET = 0.3

OUR_GAMMA = eb.law("Ga(32)")
THEIR_GAMMA = stats.make_distribution(stats.gamma)(a=32)
QUESTIONS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "an interval's probability": (lambda law: law.between(3, 5), lambda law: law.cdf(3, 5)),
    "a quantile": (lambda law: law.ppf(0.3), lambda law: law.icdf(0.3)),
    "the mean": (lambda law: law.mean(), lambda law: law.mean()),
    "all three": (
        lambda law: (law.between(3, 5), law.ppf(0.3), law.mean()),
        lambda law: (law.cdf(3, 5), law.icdf(0.3), law.mean()),
    ),
}


def ours() -> eb.Law:
    return OUR_GAMMA.power(-1).affine(244)


def theirs() -> Any:
    return 244 / THEIR_GAMMA


def compare(
    job: str, our_job: Callable[[], Any], peer: str, their_job: Callable[[], Any], target: float
) -> None:
    faster(job, seconds(our_job, BUDGET), peer, seconds(their_job, BUDGET), target)


def transformed(question: str) -> None:
    ask, ask_peer = QUESTIONS[question]
    np.testing.assert_allclose(ask(ours()), ask_peer(theirs()), rtol=1e-8)
    compare(f"Build 244/Ga(32), then {question}", lambda: ask(ours()), PEER, lambda: ask_peer(theirs()), 10)


def already_built() -> None:
    law, peer = ours(), theirs()
    compare(
        "An interval's probability of a built law",
        lambda: law.between(3, 5),
        PEER,
        lambda: peer.cdf(3, 5),
        10,
    )
    # The special function alone takes nearly all of the time that this target allows.
    compare("A quantile of a built law", lambda: law.ppf(0.3), PEER, lambda: peer.icdf(0.3), 10)


def tails() -> None:
    x = np.linspace(15, 55, 10_000)
    compare(
        "Both log tails of a gamma at 10,000 points",
        lambda: gamma_log_tails(32.0, x),
        "logs of gammainc and gammaincc",
        lambda: (np.log(special.gammainc(32, x)), np.log(special.gammaincc(32, x))),
        0.5,
    )
    compare(
        "Both log tails of a beta at 10,000 points",
        lambda: beta_log_tails(32.0, 60.0, x / 100),
        "logs of betainc and betaincc",
        lambda: (np.log(special.betainc(32, 60, x / 100)), np.log(special.betaincc(32, 60, x / 100))),
        0.5,
    )


if __name__ == "__main__":
    for name in QUESTIONS:
        transformed(name)
    already_built()
    tails()
    finish()
