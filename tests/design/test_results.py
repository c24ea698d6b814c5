import json
import pickle

import numpy as np
import pytest
from matplotlib import pyplot

import exactbayes as eb
from exactbayes.display import text
from exactbayes.display.view import view_of

COIN = eb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p)")
DESIGN = eb.Design(COIN, null="p <= 0.2", reject="p0 < 0.025", accept="p0 > 0.6")
ARMS = eb.Design(
    eb.Model("a ~ invariant; b ~ invariant; x ~ Exp(rate=a); y ~ Exp(rate=b)"),
    null="b/a >= 1",
    reject="p0 < 0.05",
)
DATA = {"x": {"n": 20, "sum(x)": 7}}
RESULTS = {
    "power": lambda: DESIGN.power(30, {"p": 0.4}),
    "curves": lambda: DESIGN.power([20, 30], {"p": [0.2, 0.3, 0.4]}),
    "looks": lambda: DESIGN.power(looks=[10, 20], at={"p": "Beta(4, 6)"}),
    "looks and truths": lambda: DESIGN.power(
        looks=[10, 20], at={"p": [0.2, 0.4]}, method="simulation", replicates=99
    ),
    "two arms": lambda: ARMS.power({"x": 10, "y": 20}, {"a": 1, "b": [0.5, 1.5]}),
    "size": lambda: DESIGN.size([20, 30]),
    "region": lambda: DESIGN.region(looks=[10, 20]),
    "p-value": lambda: DESIGN.p_value(**DATA),
    "sample size": lambda: DESIGN.sample_size(0.8, {"p": 0.4}),
    "smallest effect": lambda: DESIGN.smallest_effect(30),
    "calibration": lambda: DESIGN.calibrate(30, 0.025),
    "predictive power": lambda: DESIGN.predictive_power(40, **DATA),
    "misleading evidence": lambda: DESIGN.misleading_evidence(30),
}


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_prints_converts_pickles_and_plots(name):
    result = RESULTS[name]()
    copy = pickle.loads(pickle.dumps(result))
    # Sums over an unpickled array may run in another order, which moves the last digit.
    first, second = (
        json.loads(
            json.dumps(each.to_dict(), allow_nan=False), parse_float=lambda text: f"{float(text):.10g}"
        )
        for each in (copy, result)
    )
    assert first == second
    assert result.method in text(result)
    assert len(result.to_frame("pandas")) >= 1
    for kind in view_of(result).plots():
        assert result.plot(kind=kind).has_data()
    pyplot.close("all")


def test_the_null_is_shaded_on_a_power_curve():
    ax = DESIGN.power(30, {"p": np.linspace(0.1, 0.6, 11)}).plot()
    (shaded,) = ax.patches
    assert shaded.get_x() + shaded.get_width() == pytest.approx(0.2)
    pyplot.close("all")


def test_the_error_owns_up_to_rounding():
    model = eb.Model("m ~ flat; x ~ Normal(m, sd=1e-3)")
    power = eb.Design(model, null="m <= 1e6", reject="p0 < 0.025").power(100, {"m": 1e6})
    assert power.reject == pytest.approx(0.025, rel=power.error)
    assert power.error < 1e-4
