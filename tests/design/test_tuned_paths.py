"""Each tuned way to a design's chances against the plain one."""

import numpy as np
import pytest

import exactbayes as eb
from exactbayes.design.boundary.crossings import Brackets
from exactbayes.design.methods import curves, pairs
from exactbayes.design.methods.integration import integrate
from exactbayes.design.study import study
from exactbayes.engine.line.batched import log_integrals

NORMAL = "v ~ 4/Ga(3); m ~ N(0, v); x ~ N(m, v)", "P(m > 0.1) > 0.9", 20, {"m": [0.0, 0.6], "v": 2}
ARMS = (
    "a ~ Beta(2, 5); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)",
    "P(b > a) > 0.95",
    150,
    {"a": 0.3, "b": [0.3, 0.45]},
)


@pytest.mark.parametrize(
    ("case", "owner", "name", "plain"),
    [
        (NORMAL, curves.BoundaryCurves, "at", lambda self, free: self.solve(free)),
        (NORMAL, Brackets, "_interpolated", lambda self, _: np.full(len(self.row), np.nan)),
        (ARMS, study, "_ONE_BY_ONE", np.inf),
        (ARMS, pairs, "_MOST_TABULATED", -1),
    ],
    ids=["curves", "interpolated roots", "continuation", "tabulated counts"],
)
def test_the_power_is_the_same_without_it(monkeypatch, case, owner, name, plain):
    model, rule, n, at = case
    design = eb.Design(eb.Model(model), reject=rule)
    tuned = design.power(n, at)
    monkeypatch.setattr(owner, name, plain)
    assert tuned.reject == pytest.approx(design.power(n, at).reject, rel=tuned.error)


def test_shared_pieces_agree_with_a_line_for_each_entry():
    places, widths = np.array([-2.0, 0.3, 5.0]), np.array([1.0, 0.02, 0.3])

    def log_f(x, rows):
        return -(x**2) / 2 - np.logaddexp(0, (places[rows, None] - x) / widths[rows, None])

    values, error = integrate(lambda x: np.exp(log_f(x, np.arange(3))), np.array([-9.0, 0, 9]), 1e-9)
    lines = log_integrals(log_f, [(0.0, 1.0), (places, widths)], -9, 9, rtol=1e-11)
    assert values == pytest.approx(np.exp(lines.log_value), rel=error, abs=0)
