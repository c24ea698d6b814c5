"""Polynomial tables against the functions that they stand for."""

import numpy as np

from exactbayes.engine.curve import Curve
from exactbayes.engine.line.panels import place_nodes, roughness

X = np.linspace(-3, 5, 401)


def test_a_fit_has_the_values_and_slopes_of_its_function():
    curve = Curve.fit(lambda x: np.tanh(4 * x), X[[0, -1]], 1e-11, lambda values, widths: widths)
    np.testing.assert_allclose(curve(X), np.tanh(4 * X), atol=1e-10)
    np.testing.assert_allclose(curve.slope()(X), 4 / np.cosh(4 * X) ** 2, atol=1e-7)


def test_several_functions_share_their_pieces():
    def both(x):
        return np.array([np.sin(9 * x), np.logaddexp(0, 10 * x)])

    def trial(low, high):
        values = both(place_nodes(low, high))
        good = (roughness(values) < 1e-11).all(axis=0)
        middle = (low + high)[~good] / 2
        return values, good, np.append(low[~good], middle), np.append(middle, high[~good])

    curve = Curve.adapt(trial, X[[0, -1]])
    np.testing.assert_allclose(curve(X), both(X), atol=1e-9)
