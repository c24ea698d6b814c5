"""Long names and many rows stay legible, and a plot says what its marks are."""

import re
from itertools import pairwise

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import exactbayes as eb
from exactbayes.display.canvas import wrapped
from exactbayes.display.numbers import from_log

ARMS = [f"Cognitive behavioural therapy, {weeks} weeks at $5 or $\\x" for weeks in range(4, 12)]
RNG = np.random.default_rng(0)
ITEMS = {f"questionnaire_item_{k}_total": RNG.normal(size=96) for k in range(7)}
DATA = ITEMS | {"arm": ARMS * 12, "y": RNG.normal(120, 10, 96), "income": RNG.normal(4e4, 1e4, 96)}
DATA["passed"] = (DATA["y"] > 120) * 1
RATES = eb.Model("p[arm] ~ Beta(1, 1); passed ~ Bernoulli(p[arm])")
T_TEST = eb.Design(eb.TTestModel(groups=2), reject="bf10 > 10", accept="bf01 > 3")
PLOTS = {
    "many groups": lambda: eb.proportion(np.arange(30), 40).posterior.plot(),
    "long numbers": lambda: eb.law("Normal(0, sd=63000)").plot(
        Figure((5, 3.6), layout="constrained").add_subplot()
    ),
    "tests": lambda: eb.ttest("y", mu=120, data=DATA, by="arm").plot(),
    "models": lambda: eb.regression("y ~ " + " + ".join(ITEMS), DATA).plot(),
    "slopes": lambda: eb.regression("y ~ arm + income", DATA).plot(kind="coefficients"),
    "means": lambda: eb.anova("y ~ arm", DATA).plot(kind="means"),
    "pairs": lambda: eb.anova("y ~ arm", DATA).pairwise("arm").plot(),
    "matrix": lambda: eb.correlation(columns=list(ITEMS), data=DATA).plot(),
    "metrics": lambda: eb.abtest(
        data=DATA, value=["y", "income"], kind="mean", group="arm", control=ARMS[0]
    ).plot(),
    "forest": lambda: eb.meta(np.arange(8) / 10, 0.3, labels=ARMS).plot(),
    "levels": lambda: (
        eb.Design(RATES, reject="P(p[arm] > 0.2) > 0.9", levels=ARMS[:4]).power(n=4, at={"p": 0.3}).plot()
    ),
}


@pytest.fixture(autouse=True)
def _closed():
    yield
    pyplot.close("all")


def texts(labels):
    return [label.get_text() for label in labels]


def are_apart(labels):
    return not any(a.overlaps(b) for a, b in pairwise(label.get_window_extent() for label in labels))


@pytest.mark.parametrize("name", PLOTS)
def test_long_names_are_whole_and_apart_and_leave_room_for_the_plot(name):
    ax = PLOTS[name]()
    (figure := ax.figure).draw_without_rendering()
    assert are_apart(ax.get_xticklabels()) and are_apart(ax.get_yticklabels())
    assert len(set(names := texts(ax.get_yticklabels()))) == len(names)
    for label in (ax.xaxis.label, ax.yaxis.label, *ax.texts):
        corners = label.get_window_extent().corners() if label.get_text() else ()
        assert all(figure.bbox.padded(1).contains(*corner) for corner in corners)
    assert ax.bbox.width > 3 * figure.dpi and ax.bbox.height > 1.5 * figure.dpi


def test_the_names_of_panels_are_apart():
    figure = RATES.fit(DATA).plot().figure
    figure.draw_without_rendering()
    assert are_apart(ax.xaxis.label for ax in figure.axes)


def test_a_figure_that_is_given_keeps_its_size():
    ax = Figure(figsize=(6, 3)).add_subplot()
    eb.meta(np.arange(25) / 10, 0.3).plot(ax)
    assert ax.figure.get_size_inches().tolist() == [6, 3]
    assert are_apart(ax.get_yticklabels()[:25])


def test_a_name_breaks_between_its_words_and_keeps_its_end():
    assert wrapped("residual_standard_deviation", 24) == "residual_standard_\ndeviation"
    assert wrapped("word " * 100 + "(1999)").endswith("(1999)")


def test_a_table_of_ratios_is_drawn_by_name_with_its_numbers():
    table = eb.glm("passed ~ income", DATA, family="binomial").summary()
    ax = table.plot()
    assert texts(ax.get_yticklabels()) == ["Intercept", "income"]
    assert ax.lines[0].get_xdata() == pytest.approx([row["median"] for row in table.rows.values()])
    assert float(ax.texts[1].get_text().split()[0]) == pytest.approx(table["income"]["median"], rel=0.01)


def test_rows_say_what_they_are():
    assert texts(eb.abtest(np.arange(8) + 5, 50, levels=list("stuvwxyz")).plot().get_yticklabels()) == [
        *"stuvwxyz"
    ]
    assert eb.meta([0.1, 0.3, 0.2], 0.2).leave_one_out().plot().get_ylabel() == "without"
    assert "best 12 of 128" in PLOTS["models"]().get_xlabel()


def test_a_flat_bayes_factor_is_not_drawn_on_the_edge():
    ax = eb.ttest(t=30, n1=300).plot(kind="robustness")
    low, high = ax.get_ylim()
    assert ax.lines[0].get_ydata().max() < high - 0.03 * (high - low)


def test_each_power_curve_has_its_own_colour_and_one_entry():
    legend = T_TEST.power(n=np.arange(20, 180, 20), at={"delta": np.linspace(0, 1, 9)}).plot().get_legend()
    assert texts(legend.get_texts())[7:10] == ["n = 160", "reject", "accept"]
    assert len({line.get_color() for line in legend.get_lines()[:8]}) == 8


def test_looks_and_counts_have_whole_ticks():
    power = eb.Design(eb.ProportionModel(), reject="bf10 > 6").power(looks=[10, 20], at={"p": 0.7})
    assert power.plot(kind="stopping").get_xticks().tolist() == [10, 20]
    assert not (power.plot(kind="boundaries").get_yticks() % 1).any()


def test_a_printout_claims_no_more_than_it_has():
    assert [from_log(np.log(each)) for each in (368849, 565870160)] == ["368849", "5.659e8"]
    test = eb.Model("t ~ invariant; x ~ t*Exp(1)").fit(x=[1, 2]).test("t < 2")
    assert "of the Bayes factor" not in repr(test)
    baskets = eb.Design(RATES, "p[arm] <= 0.2", reject="P(p[arm] > 0.2) > 0.9", levels=["a", "b"])
    table = baskets.power(n=5, scenarios={"null": {"p": 0.2}}, method="simulation", replicates=200)
    assert re.search("family error +±", repr(table))
