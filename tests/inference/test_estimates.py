import numpy as np
import pytest
from scipy import stats

import exactbayes as eb

# The posterior is Gamma(shape=8, rate=5).
POSTERIOR = eb.Model("t ~ Ga(3)/2; x ~ Poisson(t)").fit(x=[3, 0, 2])


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("squared", 8 / 5),
        ("absolute", stats.gamma(8, scale=1 / 5).median()),
        ("0-1", 7 / 5),
        (eb.LinearLoss(under=3, over=1), stats.gamma(8, scale=1 / 5).ppf(0.75)),
        (eb.LinexLoss(2), 8 * np.log1p(2 / 5) / 2),
        (eb.LinexLoss(-4.9), 8 * np.log1p(-4.9 / 5) / -4.9),
        (eb.LinexLoss(1e-7), 8 * np.log1p(1e-7 / 5) / 1e-7),
        (eb.LinexLoss(1e4), 8 * np.log1p(1e4 / 5) / 1e4),
        ("(estimate - t)^2/t", 7 / 5),
        ("estimate/value - log(estimate/value)", 7 / 5),
        ("(estimate - value - 100)^2", 101.6),
        (lambda value, estimate: abs(value - estimate), stats.gamma(8, scale=1 / 5).median()),
    ],
)
def test_bayes_estimates_match_their_formulas(loss, expected):
    assert POSTERIOR.estimate("t", loss) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("loss", "cause"),
    [(eb.LinexLoss(-6), "infinite"), ("sqared", "Did you mean squared"), ("value - estimate", "no minimum")],
)
def test_a_loss_with_no_minimum_is_refused(loss, cause):
    with pytest.raises(eb.Error, match=cause):
        POSTERIOR.estimate("t", loss)


def test_squared_loss_needs_a_mean():
    with pytest.raises(eb.Error, match="no finite mean"):
        eb.Model("t ~ invariant; x ~ Unif(0, t)").fit(x=[110]).estimate("t")
