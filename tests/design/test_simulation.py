"""Each exact method against simulation of raw data, and simulation against itself however it is split."""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb

TWO_SIDED = {"reject": "p0 < 0.05", "accept": "p0 > 0.6"}
EXACT = [
    ("t ~ 4/Ga(2); x ~ Laplace(t)", "3 <= t <= 5", {"t": 6}),
    (
        "t ~ Ga(2); x ~ Weibull(shape=2, scale=1/sqrt(t))",
        "t <= 1",
        {"t": "LogNormal(meanlog=0.4, sdlog=0.2)"},
    ),
    ("v ~ 1/Ga(2); x ~ N(3, v)", "v <= 1", {"v": 1.6}),
    ("t ~ Pareto(shape=2, scale=0.5); x ~ Unif(0, t)", "t <= 1", {"t": 1.05}),
    ("t ~ flat; x ~ t + Exp(1)", "t <= 0", {"t": 0.05}),
    ("r ~ Ga(1); x ~ Poisson(r)", "r <= 2", {"r": "Gamma(mean=2.5, sd=0.3)"}),
    ("p ~ Beta(2, 2); x ~ Geometric(p, start=1)", "p <= 0.3", {"p": 0.4}),
    ("p ~ Beta(1, 1); x ~ Binomial(4, p)", "p <= 0.3", {"p": "Unif(0.3, 0.5)"}),
    ("a ~ Ga(1); b ~ Ga(1); x ~ Poisson(a); y ~ Poisson(b)", "b/a <= 1", {"a": 1, "b": 1.5}),
    ("a ~ N(0, 1); b ~ N(0, 1); x ~ N(a, 1); y ~ N(b, 1)", "b <= a", {"a": 0, "b": "N(0.5, 0.1)"}),
]


def agree(exact, simulated):
    for outcome in ("reject", "accept"):
        assert getattr(simulated, outcome) == pytest.approx(
            getattr(exact, outcome), abs=4.5 * simulated.error
        )


@pytest.mark.parametrize("sizes", [{"n": 20}, {"looks": [5, 6, 12, 20]}], ids=["one look", "four looks"])
@pytest.mark.parametrize(("text", "null", "at"), EXACT, ids=[case[0] for case in EXACT])
def test_exact_methods_agree_with_raw_data(text, null, at, sizes):
    design = eb.Design(eb.Model(text), null=null, **TWO_SIDED)
    exact = design.power(**sizes, at=at, method="exact")
    simulated = design.power(**sizes, at=at, method="simulation", replicates=20_000)
    assert simulated.method == "simulation"
    agree(exact, simulated)


def test_two_continuous_statistics_agree_with_raw_data():
    model = eb.Model("m ~ N(0, 1); r ~ Ga(2); x ~ N(m, 1); y ~ Exp(rate=r)")
    design, at = eb.Design(model, reject="E(m) > 1/E(r)", accept="E(m) + 0.5 < 1/E(r)"), {"m": 0.9, "r": 1}
    agree(design.power(12, at, method="exact"), design.power(12, at, method="simulation", replicates=20_000))


@pytest.mark.parametrize(
    ("model", "at"),
    [
        (eb.TTestModel(groups=1), {"delta": 0.4}),
        (eb.CorrelationModel(), {"rho": 0.4}),
        (eb.ProportionModel(), {"p": 0.7}),
    ],
)
def test_standard_tests_agree_with_their_simulations(model, at):
    design = eb.Design(model, reject="bf10 > 3", accept="bf01 > 3")
    agree(design.power(30, at, method="exact"), design.power(30, at, method="simulation", replicates=10_000))


def test_the_sequential_t_agrees_with_raw_data():
    looks, rng = [10, 20, 40], np.random.default_rng(1)
    x, y = rng.normal(0.6, 1, (8000, 40)), rng.normal(0, 1, (8000, 40))
    going, rejected = np.ones(8000, bool), np.zeros(8000, bool)
    for n in looks:
        bf10 = eb.ttest(t=stats.ttest_ind(x[:, :n], y[:, :n], axis=1).statistic, n1=n, n2=n).bf10
        rejected |= going & (bf10 > 6)
        going &= (bf10 <= 6) & (bf10 >= 1 / 3)
    design = eb.Design(eb.TTestModel(groups=2), reject="bf10 > 6", accept="bf01 > 3")
    power = design.power(looks=looks, at={"delta": 0.6})
    assert power.error <= 0.001
    assert [power.reject, power.undecided] == pytest.approx([rejected.mean(), going.mean()], abs=0.022)


def test_a_statistic_that_is_not_sufficient_is_simulated():
    design = eb.Design(
        eb.Model("mu ~ flat; x ~ N(mu, 1)"), reject="max(x) > 2", accept="max(x) < 2 and sd(x) < 0"
    )
    power = design.power(looks=[4, 10], at={"mu": 0.3}, replicates=20_000)
    assert power.reject == pytest.approx(1 - stats.norm.cdf(1.7) ** 10, abs=4 * power.error)


def test_covariates_are_taken_in_turn():
    model = eb.Model("b ~ flat; y ~ N(b*dose, 1)", dose=[0, 1, 3])
    power = eb.Design(model, null="b <= 0", reject="p0 < 0.05").power(8, {"b": 0.4}, replicates=20_000)
    assert power.reject == pytest.approx(
        stats.norm.sf(stats.norm.isf(0.05) - 0.4 * np.sqrt(21)), abs=4 * power.error
    )


def test_a_model_with_no_sufficient_statistic_has_the_coverage_of_a_location_model():
    design = eb.Design(eb.Model("mu ~ flat; x ~ Logistic(mu, 1)"), null="mu <= 0", reject="p0 < 0.3")
    power = design.power(6, {"mu": 0}, replicates=300)
    assert power.reject == pytest.approx(0.3, abs=4 * power.error)
    assert power.error == pytest.approx(np.sqrt(0.21 / 300), rel=0.15)


def test_predictive_power_of_the_t_test_is_a_martingale():
    """Averaged over interim data from the prior, it is the assurance under the prior."""
    design = eb.Design(eb.TTestModel(groups=1, prior="N(0, 0.25)"), null="delta <= 0", reject="p0 < 0.05")
    t = np.sqrt(1 + 10 * 0.25) * stats.t.ppf((np.arange(24) + 0.5) / 24, 9)
    each = [design.predictive_power(30, t=value, n1=10, replicates=4000).reject for value in t]
    assert np.mean(each) == pytest.approx(design.power(30, {"delta": "N(0, 0.25)"}).reject, abs=0.006)


def simulated(**how):
    design = eb.Design(eb.Model("t ~ 4/Ga(2); x ~ Laplace(t)"), null="3 <= t <= 5", **TWO_SIDED)
    power = design.power(looks=[5, 10], at={"t": [3, 7]}, method="simulation", replicates=20_000, **how)
    return power.reject_by_look.tolist()


def trial(**how):
    model = eb.Model("h[arm] ~ Ga(1); t ~ Exp(rate=h[arm])")
    design = eb.Design(
        model, reject="P(h[arm] < 1) > 0.9", levels=["a", "b"], accrual=4, dropout="Exp(rate=0.1)"
    )
    return design.power(n=10, events=[8, 14], at={"h": "Ga(8)/10"}, replicates=2500, **how).to_dict()


def test_the_seed_alone_decides():
    assert simulated() == simulated(seed=0) != simulated(seed=1)
    with ThreadPoolExecutor(3) as threads, ProcessPoolExecutor(2, get_context("spawn")) as processes:
        assert simulated(executor=threads) == simulated(executor=processes) == simulated()
        assert trial(executor=processes) == trial()


def test_a_dask_cluster_gives_the_same_numbers():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
    }
    options |= {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert simulated(executor=client.get_executor()) == simulated()
        assert trial(executor=client.get_executor()) == trial()


def test_progress_goes_to_standard_error(capsys):
    simulated(progress=True)
    printed = capsys.readouterr()
    assert "Simulating" in printed.err and not printed.out
