"""A batch of laws answers as each of its laws does alone, however extreme the parameters."""

import numpy as np
import pytest
from scipy import special

from exactbayes.laws import (
    Affine,
    BetaPower,
    Exp,
    ExponentialTilt,
    GammaPower,
    GammaRatioPower,
    Log,
    Mixture,
    Normal,
    Point,
    Poisson,
    PowerLaw,
    Region,
    Table,
    Truncated,
    named,
)


def family(name):
    return lambda *arguments: named(name, *arguments)


def spike_and_slab(weight, centre):
    return Mixture([np.log(weight), np.log1p(-np.asarray(weight))], [Point(centre), Normal(1, 2)])


BATCHES = {
    "gamma": (GammaPower, [0.01, 1, 300, 1e12], [1e-100, 2, 1, 1e50], [1, -1, 0.5, -2]),
    "ratio": (GammaRatioPower, [0.05, 3, 1e9, 1e12], [2, 1e10, 0.5, 1e12], 2, [1, -1, 0.5, 1]),
    "beta": (BetaPower, [0.5, 3, 1e4, 1e12], [0.5, 1e10, 1, 2e12], 1, [1, 1, -1, 2]),
    "normal": (family("Normal"), [0, 1e8, -3], [1e-200, 1, 1e100]),
    "student": (family("StudentT"), [0.2, 1, 2, 1e12], 0, 1),
    "log-normal": (family("LogNormal"), [0, -300], [1e-4, 5]),
    "noncentral t": (family("NoncentralT"), [1, 20, 1e8], [2, -80, 0]),
    "uniform": (family("Uniform"), [0, -1e9], 3),
    "log gamma": (lambda a: GammaPower(a).map(Log()), [1e-4, 1e10]),
    "exp gamma": (lambda a: GammaPower(a, 0.4).map(Exp()), [1.5, 7]),
    "power law": (PowerLaw, [-1, -30, 4, -1.000001], 1e-30, 1e30),
    "tilt": (ExponentialTilt, [0, -1e6, 1e-9, 900], 0, [1, np.inf, 2, 1]),
    "truncated": (lambda a, low: Truncated(GammaPower(a), low, np.inf), [3, 3, 1e9], [0.5, 2000, 1e9]),
    "some rows outside a piece": (
        lambda top: BetaPower(2, 2, top).truncate(~Region.interval(1, 2)),
        [1.5, 4],
    ),
    "spike and slab": (spike_and_slab, [0.2, 1e-30, 0.9], [0, 1, -2]),
    "binomial": (family("Binomial"), [0, 5, 5, 1e12, 1e12], [0.5, 0, 1, 0.3, 1e-12]),
    "poisson": (family("Poisson"), [0, 1e-9, 4, 1e12]),
    "negative binomial": (family("NegativeBinomial"), [1e-3, 3, 1e9, 2], [0.1, 1, 0.5, 1e-9]),
    "beta-binomial": (family("BetaBinomial"), [0, 7, 300], [1, 0.01, 1e9], [1, 0.02, 1e9]),
    "long beta-binomial": (family("BetaBinomial"), [20, 1e7], 2, 3),
    "beta negative binomial": (family("BetaNegativeBinomial"), [1, 500], [0.7, 40], [2, 90]),
    "scaled counts": (lambda scale: Affine(Poisson(4), scale, 1), [0.1, -3]),
    "truncated counts": (lambda rate: Poisson(rate).truncate(Region.interval(2, 90)), [0.01, 30, 1e4]),
    "table": (lambda logs: Table([0, 0.5, 7], logs), [[0, 0, 0], [-np.inf, -2, 1]]),
}

QUESTIONS = {
    "support": lambda law: law.support(),
    "mean": lambda law: law.mean(),
    "var": lambda law: law.var(),
    "mode": lambda law: law.mode(),
    "interval": lambda law: law.interval(0.9),
    "tails": lambda law: [law.logcdf(0.9), law.logsf(0.9), law.logpdf(3), law.logpmf(3), law.logpdf(0)],
    "everything": lambda law: law.log_prob(Region.everything()),
    "region": lambda law: law.log_prob(Region.interval(0.5, 3, (True, False)) | Region.point(7)),
    "many pieces": lambda law: law.log_prob(Region((k, k + 0.5, True, k % 2) for k in range(8))),
}


def build(name):
    builder, *columns = BATCHES[name]
    size = max(len(column) for column in columns if isinstance(column, list))
    rows = [[column[i] if isinstance(column, list) else column for column in columns] for i in range(size)]
    return builder(*columns), [builder(*row) for row in rows]


@pytest.mark.parametrize("name", BATCHES)
def test_a_batch_answers_as_its_laws_do(name):
    batch, laws = build(name)
    assert batch.shape == (len(laws),)
    assert repr(batch).count("\n") == 0
    for question, ask in QUESTIONS.items():
        together = np.transpose(ask(batch))
        assert question in ("mean", "var") or not np.isnan(together).any()
        np.testing.assert_allclose(
            together,
            [ask(law) for law in laws],
            rtol=1e-9,
            atol=1e-15 * (question == "many pieces"),
            err_msg=question,
        )
        np.testing.assert_allclose(
            together[-1],
            ask(batch[-1]),
            rtol=1e-9,
            atol=1e-15 * (question == "many pieces"),
            err_msg=question,
        )


@pytest.mark.parametrize("name", BATCHES)
def test_draws_and_quantiles_of_a_batch_agree_with_its_tails(name):
    batch, _ = build(name)
    points = batch.ppf([[0.3], [0.8]])
    reached, before = batch.cdf(points), batch.cdf(points) - batch.pmf(points)
    assert (reached > [[0.3 - 1e-7], [0.8 - 1e-7]]).all()
    assert (before < [[0.3 + 1e-7], [0.8 + 1e-7]]).all()
    draws = batch.rvs((1500, 1, *batch.shape), rng=3)
    np.testing.assert_allclose((draws <= points).mean(axis=0), reached, atol=0.05)


@pytest.mark.parametrize("name", BATCHES)
def test_closed_form_means_agree_with_numerical_ones(name):
    batch, _ = build(name)
    error = np.abs(batch.interval(0.9)).max(axis=0) * 1e-8
    for law, allowed in zip(batch, error, strict=True):
        np.testing.assert_allclose(
            law.expect(lambda x: x), law.mean(), rtol=1e-8, atol=allowed, err_msg=str(law)
        )


def test_shortest_intervals_of_a_batch():
    batch = GammaPower([0.5, 3, 1e10])
    together = np.transpose(batch.hdi([[0.5], [0.99]]))
    np.testing.assert_allclose(together, [[law.hdi(0.5), law.hdi(0.99)] for law in batch], rtol=1e-12)


def test_rows_of_a_broadcast_batch():
    taken = GammaPower([[1], [2]], [3, 4, 5]).take((2, 3), np.array([5, 0]))
    assert taken.mean().tolist() == [10, 3]


def test_tails_that_a_batch_remembers_belong_to_it_alone():
    shapes, above = np.array([2.0, 3.0, 5.0]), Region.interval(4, np.inf)
    batch = GammaPower(shapes)
    batch.log_prob(above)[:] = 0
    assert batch.prob(above) == pytest.approx(special.gammaincc(shapes, 4))
    assert batch.prob(~above) == pytest.approx(special.gammainc(shapes, 4))
    assert batch[1:].prob(above) == pytest.approx(special.gammaincc(shapes[1:], 4))
    assert batch.affine(2.0).prob(above) == pytest.approx(special.gammaincc(shapes, 2))


@pytest.mark.parametrize("shape", [(1000,), (20, 50)])
def test_a_long_column_of_rows_is_taken_in_order(shape):
    rows = np.arange(20_000)[:, None] % 1000
    taken = Normal(np.arange(1000.0).reshape(shape)).take(shape, rows)
    np.testing.assert_array_equal(taken.mean(), rows)
