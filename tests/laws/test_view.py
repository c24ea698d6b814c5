import json

import numpy as np
import pytest
from laws.catalogue import CASES
from matplotlib.figure import Figure

from exactbayes.display import text
from exactbayes.display.views.laws import plot_range
from exactbayes.laws import GammaPower, named


def drawn(law, kind=None):
    return law.plot(Figure().add_subplot(), kind)


@pytest.mark.parametrize("name", CASES)
def test_every_law_has_a_summary_and_a_range_that_holds_its_bulk(name):
    law = CASES[name].law
    assert "95% interval" in text(law)
    assert law.between(*plot_range(law), (True, True)) > 0.9


@pytest.mark.parametrize("name", ["inverse gamma", "cauchy", "normal with a gap", "steep beta"])
def test_the_curve_is_the_density(name):
    law = CASES[name].law
    x, y = drawn(law).lines[0].get_data()
    shown = ~np.isnan(y)
    assert shown.mean() > 0.9
    np.testing.assert_allclose(y[shown], law.pdf(x[shown]))


def test_stems_are_the_masses():
    x, y = drawn(CASES["spike and slab"].law).lines[1].get_data()
    assert (x.tolist(), y.tolist()) == ([0], [pytest.approx(0.25)])
    x, y = drawn(named("Bernoulli", 0.02)).lines[0].get_data()
    assert (x.tolist(), y.tolist()) == ([0, 1], pytest.approx([0.98, 0.02]))


def test_a_law_over_many_decades_gets_a_log_axis():
    assert drawn(GammaPower(0.05), "cdf").get_xscale() == "log"


def test_a_large_batch_is_drawn_as_intervals_and_a_vector_as_its_elements():
    batch = GammaPower(np.arange(1, 101))
    np.testing.assert_allclose(drawn(batch).lines[0].get_ydata(), batch.median())
    assert "The first 40 of 100 laws" in text(batch)
    assert len(drawn(named("Dirichlet", [2, 3, 9])).lines) == 3


def test_the_notebook_view_shows_divergent_and_undefined_moments():
    assert "undefined" in named("Cauchy", 0, 1)._repr_html_()
    assert "inf" in text(named("InverseGamma", 1, 4)).split("ean")[1].splitlines()[0]


def test_the_elicit_command(cli):
    found = json.loads(cli("elicit", "Gamma", "--quantile", "0.5=2", "--quantile", "0.95=5", "--json").out)
    assert (found["family"], found["median"]) == ("Gamma", pytest.approx(2))
    assert "Beta(a=6, b=14)" in cli("elicit", "Beta", "--mean", 0.3, "--sd", 0.1).out
    refused = cli("elicit", "Gamma", "--quantile", "0.5=2")
    assert (refused.status, "needs 2 quantiles" in refused.err) == (2, True)
