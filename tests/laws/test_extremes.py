"""Values that underflow, overflow, cancel or barely converge."""

import numpy as np
import pytest
from scipy import special

from exactbayes.errors import Error
from exactbayes.laws import (
    BetaPower,
    Exp,
    GammaPower,
    Log,
    Normal,
    Poisson,
    PowerLaw,
    Region,
    StudentT,
    Table,
    Uniform,
    named,
)

INF = np.inf


def above(low):
    return Region.interval(low, INF)


VALUES = {
    "far gamma tail": (lambda: GammaPower(3).logsf(5000), -5000 + np.log(1 + 5000 + 5000**2 / 2)),
    "far interval": (lambda: GammaPower(1).log_between(1e4, 1e4 + 1), -1e4 + np.log(1 - np.exp(-1))),
    "complement of nearly everything": (lambda: GammaPower(1).log_prob(~Region.interval(0, 900)), -900),
    "variable underflows": (lambda: named("Weibull", 50, 1).logcdf(1e-100), 50 * np.log(1e-100)),
    "log of what underflows": (lambda: GammaPower(1).map(Log()).logcdf(-5000), -5000),
    "far quantile": (lambda: GammaPower(1).ilogsf(-1e6), 1e6),
    "far pareto tail": (lambda: named("Pareto", 7, 1e-200).logsf(1e200), -7 * 400 * np.log(10)),
    "close to a pareto's end": (lambda: named("Pareto", 2, 3).cdf(3 + 2**-40), 2 * 2**-40 / 3),
    "sixty decades": (lambda: PowerLaw(-1, 1e-30, 1e30).cdf(1e-15), 0.25),
    "its normaliser": (lambda: PowerLaw(-1, 1e-30, 1e30).log_normaliser, np.log(60 * np.log(10))),
    "variance of a narrow beta": (lambda: BetaPower(1e12, 1).var(), 1e12 / (1e12 + 1) ** 2 / (1e12 + 2)),
    "variance of a narrow inverse gamma": (
        lambda: GammaPower(1e12, 1e12, -1).var(),
        1e24 / (1e12 - 1) ** 2 / (1e12 - 2),
    ),
    "memoryless far out": (lambda: GammaPower(1).truncate(above(1e4)).mean(), 1e4 + 1),
    "and its variance": (lambda: GammaPower(1).truncate(above(1e3)).var(), 1),
    "a mean that barely exists": (lambda: named("Pareto", 1.01, 1).expect(lambda x: x), 101),
    "a mean that barely does not": (lambda: named("Pareto", 1, 1).expect(lambda x: x), INF),
    "exp of a gamma that barely has a mean": (lambda: GammaPower(2, 1 / 1.001).map(Exp()).mean(), 1001**2),
    "exp of a gamma that barely has none": (lambda: GammaPower(0.5).map(Exp()).mean(), INF),
    "exp of a nearly normal t": (lambda: StudentT(1000).map(Exp()).mean(), INF),
    "a generating function too large for floats": (lambda: Normal(0, 100).log_expect(lambda x: x), 5000),
    "and one of counts": (lambda: Poisson(3).log_expect(lambda k: 5 * k), 3 * np.expm1(5)),
    "counts that outgrow their tail": (lambda: named("Geometric", 0.5, 0).log_expect(lambda k: k), INF),
    "a kink": (lambda: Normal().expect(lambda x: np.maximum(x - 1, 0)), Normal().pdf(1) - special.ndtr(-1)),
    "a pole at the median": (
        lambda: Normal().expect(lambda x: np.log(abs(x))),
        -(np.euler_gamma + np.log(2)) / 2,
    ),
    "one that diverges": (lambda: Normal().expect(lambda x: x**-2), INF),
    "a step among very many counts": (
        lambda: Poisson(1e10).expect(lambda k: k > 1e10 + 1e5),
        Poisson(1e10).sf(1e10 + 1e5),
    ),
    "a far normal quantile": (lambda: Normal().ilogsf(special.log_ndtr(-1e3)) - 999.99, 1e3 - 999.99),
    "overflow where there is no mass": (
        lambda: named("Binomial", 2000, 1e-3).expect(np.exp),
        (1 + 1e-3 * np.expm1(1)) ** 2000,
    ),
    "a pole where there is hardly any": (lambda: named("Binomial", 2000, 0.5).expect(lambda k: 1 / k), INF),
    "counts tilted far from their bulk": (lambda: Poisson(3).log_expect(lambda k: 12 * k), 3 * np.expm1(12)),
    "a constant": (lambda: Normal().expect(lambda x: 3.0), 3),
    "a pole inside the support": (lambda: Normal(3).moment(-2), INF),
    "a pole at its end": (lambda: Uniform(0, 1).moment(-1), INF),
    "a pole that is integrable": (lambda: Uniform(0, 4).moment(-0.5), 1),
    "density at zero": (lambda: named("HalfCauchy", 2).pdf(0), 1 / np.pi),
    "uniform counts of a long series": (lambda: named("BetaBinomial", 1e9, 1, 1).sf(1e9 - 3), 3 / (1e9 + 1)),
    "a heavy discrete tail": (lambda: named("BetaNegativeBinomial", 1, 1, 1).sf(1e12), 1 / (1e12 + 2)),
    "a few values among very many": (
        lambda: named("BetaBinomial", 1e9, 1, 1).between(5e8, 5e8 + 3),
        3 / (1e9 + 1),
    ),
    "a median among very many": (lambda: Poisson(1e12).median(), 1e12),
    "a weight that underflows": (lambda: named("Mixture", [1e-320, 1], [StudentT(2), Normal()]).var(), INF),
}


@pytest.mark.parametrize("name", VALUES)
def test_value(name):
    compute, exact = VALUES[name]
    assert compute() == pytest.approx(exact, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("law", "f"), [(Normal(-15000, 175), np.exp), (BetaPower(0.01, 0.01), lambda x: np.log1p(-x))]
)
def test_a_finite_expectation_that_floats_cannot_reach_is_refused_and_not_called_infinite(law, f):
    with pytest.raises(Error, match="float"):
        law.expect(f)


def test_shortest_interval_has_equal_densities_at_its_ends():
    law = named("InverseGamma", 32, 244)
    low, high = law.hdi(0.95)
    assert law.pdf(low) == pytest.approx(law.pdf(high), rel=1e-10)
    assert law.hdr(0.95) == Region.interval(low, high, (True, True))


def test_shortest_interval_reaches_an_end_where_the_density_is_highest():
    assert GammaPower(1).hdi(0.9) == pytest.approx((0, np.log(10)))
    assert Uniform().hdi(0.9) == pytest.approx((0.05, 0.95))
    assert Normal().hdi(1) == (-INF, INF)


def test_shortest_interval_of_very_many_counts():
    low, high = Poisson(1e10).hdi(0.95)
    assert high - low == pytest.approx(2e5 * special.ndtri(0.975), abs=2)


def test_highest_density_region_has_a_piece_for_each_mode():
    law = named("Mixture", [0.5, 0.5], [Normal(-20), Normal(20)])
    half = special.ndtri(0.95)
    assert law.hdr(0.9).edges == pytest.approx([-20 - half, -20 + half, 20 - half, 20 + half])
    assert BetaPower(0.5, 0.5).hdr(0.5).edges == pytest.approx(
        [0, np.sin(np.pi / 8) ** 2, np.cos(np.pi / 8) ** 2, 1]
    )
    assert named("Binomial", 4, 0.5).hdr(0.8).describe("k") == "1 <= k <= 3"


def test_a_narrow_spike_is_the_mode():
    assert named("Mixture", [1e-4, 1 - 1e-4], [Normal(7, 1e-7), Normal()]).mode() == pytest.approx(7)


def test_the_median_across_a_gap_is_its_lower_edge():
    assert named("Mixture", [0.5, 0.5], [Uniform(0, 1), Uniform(5, 6)]).median() == pytest.approx(1)


@pytest.mark.parametrize("is_wide", [True, False])
@pytest.mark.parametrize(
    ("law", "log_mean"),
    [
        (Normal(700, 3), 704.5),
        (Normal(600, 10), 650),
        (Uniform(0, 712), 712 - np.log(712)),
        (Poisson(300), 300 * np.expm1(1)),
        (named("Binomial", 1000, 0.5), 1000 * np.log1p(np.expm1(1) / 2)),
        (Table([600, 712], [0, -10]), 702 - np.log1p(np.exp(-10))),
    ],
    ids=str,
)
def test_a_function_that_overflows_has_its_finite_mean_or_is_refused(law, log_mean, is_wide):
    if is_wide and np.finfo(np.longdouble).maxexp > np.finfo(float).maxexp:
        assert law.expect(np.exp) == pytest.approx(np.exp(log_mean), rel=1e-10)
    else:
        with pytest.raises(Error, match="log_expect"):
            law.expect(lambda x: np.exp(np.asarray(x, float)))
