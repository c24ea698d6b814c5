import itertools

import numpy as np
import pytest
from scipy import stats

from exactbayes.errors import Error
from exactbayes.laws import named


def test_dirichlet():
    law, peer = named("Dirichlet", [2, 3, 0.5]), stats.dirichlet([2, 3, 0.5])
    assert law.logpdf([0.2, 0.5, 0.3]) == pytest.approx(peer.logpdf([0.2, 0.5, 0.3]), rel=1e-12)
    assert law.pdf([[0.2, 0.5, 0.4], [-0.1, 0.6, 0.5]]).tolist() == [0, 0]
    np.testing.assert_allclose(law.cov(), peer.cov(), rtol=1e-12)
    np.testing.assert_allclose(law.rvs(20_000, rng=0).mean(axis=0), peer.mean(), atol=0.005)
    assert law[1].params == {"a": 3, "b": 2.5}
    assert law.interval(0.9)[0][1] == pytest.approx(stats.beta.ppf(0.05, 3, 2.5))
    assert named("Dirichlet", [1, 1, 1]).pdf([0, 0.5, 0.5]) == pytest.approx(2)
    assert named("Dirichlet", [1e-4, 1e-4]).rvs(50, rng=0).sum(axis=1) == pytest.approx(1)


def test_multinomial():
    law, peer = named("Multinomial", 7, [0.1, 0.35, 0.55]), stats.multinomial(7, [0.1, 0.35, 0.55])
    outcomes = np.array(list(itertools.product(range(8), repeat=3)))
    np.testing.assert_allclose(law.pmf(outcomes), peer.pmf(outcomes), rtol=1e-12)
    np.testing.assert_allclose(law.cov(), peer.cov(), rtol=1e-12)
    assert law.mode().tolist() == outcomes[peer.pmf(outcomes).argmax()].tolist()
    assert law.rvs(5, rng=0).sum(axis=1).tolist() == [7] * 5
    assert law.to_dict()["mean"] == pytest.approx([0.7, 2.45, 3.85])


def test_a_batch_of_vectors():
    law = named("Dirichlet", [[1, 1], [1, 3]])
    assert (law.shape, law.rvs(rng=0).shape, law[0].mean().tolist()) == ((2,), (2, 2), [0.5, 0.25])
    assert law.take((2,), np.array([1])).mean().tolist() == [[0.25, 0.75]]


@pytest.mark.parametrize(
    "attempt", [lambda law: law.cdf(0.5), lambda law: law.pdf(0.5), lambda law: law.affine(2)]
)
def test_questions_about_one_number_are_refused(attempt):
    with pytest.raises(Error, match="3 numbers"):
        attempt(named("Dirichlet", [1, 2, 3]))
