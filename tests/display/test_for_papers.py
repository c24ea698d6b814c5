"""Joint plots, APA sentences, and tables as Markdown and LaTeX."""

import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.path import Path
from scipy import stats

import exactbayes as eb
from exactbayes.display import apa, text

X, Y = [5.1, 7.4, 6.2, 9.9, 3.3], [4.0, 2.2, 6.0, 1.9]
AT = np.array([1.0, 2.0, 3.0, 5.0])
LINE = eb.Model("a ~ flat; b ~ flat; c = a + 2*b; y ~ N(a + b*x, 1)").fit(y=Y, x=AT)
HOSTILE = r"a|b <i>$x$ \input{f} *y* _z_ [l](u) 5% & #1"


def drawn(result, kind=None):
    return result.plot(Figure(layout="constrained").add_subplot(), kind)


def test_a_plot_shows_every_parameter():
    assert [ax.get_xlabel() for ax in drawn(LINE).figure.axes] == ["a", "b"]
    assert [ax.get_xlabel() for ax in drawn(LINE, "b").figure.axes] == ["b"]
    many = eb.Model("m[i] ~ N(0, 1); y ~ N(m[i], 1)").fit(y=np.arange(5.0))
    assert [ax.get_xlabel() for ax in drawn(many).figure.axes] == [f"m[{k}]" for k in range(5)]


def test_contours_are_the_ellipses_of_a_normal_posterior():
    design = np.column_stack([np.ones(4), AT])
    centre, regions = np.linalg.lstsq(design, Y)[0], drawn(LINE, "a, b").collections[::2]
    for level, region in zip((0.95, 0.8, 0.5), regions, strict=True):
        (path,) = region.get_paths()
        distances = (((path.vertices[path.codes != Path.CLOSEPOLY] - centre) @ design.T) ** 2).sum(axis=1)
        assert np.median(stats.chi2(2).cdf(distances)) == pytest.approx(level, abs=0.02)


def test_pairs_of_expressions_and_defined_names():
    axes = drawn(LINE, "a, exp(b), c").figure.axes
    assert [ax.get_xlabel() for ax in axes] == ["", "", "", "a", "exp(b)", "c"]
    assert np.mean(axes[-1].get_xlim()) == pytest.approx(LINE["c"].mean(), abs=0.1)
    with pytest.raises(eb.Error, match="q"):
        drawn(LINE, "a, q")
    with pytest.raises(eb.Error, match="2 to 8 parameters"):
        drawn(eb.proportion(3, 5).posterior, "pairs")


def test_a_t_test_describes_its_samples():
    sds = np.std(X, ddof=1), np.std(Y, ddof=1)
    summaries = {"mean1": np.mean(X), "sd1": sds[0], "n1": 5, "mean2": np.mean(Y), "sd2": sds[1], "n2": 4}
    for test in (eb.ttest(X, Y, mu=1), eb.ttest(**summaries, mu=1)):
        fields = test.to_dict()
        assert fields["difference"] == pytest.approx(6.38 - 3.525)
        assert fields["samples"]["n"] == [5, 4] and fields["samples"]["sd"] == pytest.approx(sds)
        assert re.search(r"Difference +2.855 \(x - y\).*x +5 +6.38 +2.479", repr(test), re.DOTALL)
    assert eb.ttest(t=2, n1=9).samples is None


def test_the_apa_sentence_of_a_t_test():
    test, classical = eb.ttest(X, Y), stats.ttest_ind(X, Y)
    low, high = test.effect.interval(0.95)
    assert test.apa().startswith(
        "A Bayesian two-sample t-test of x (n = 5, M = 6.38, SD = 2.48) against y (n = 4,"
    )
    assert (
        f"t(7) = {classical.statistic:.2f}, d = " in test.apa() and f"BF₁₀ = {test.bf10:.2f};" in test.apa()
    )
    assert f"95% CrI [{low:.2f}, {high:.2f}]" in test.apa()
    assert "for H₀ (δ = 0) over H₁ (δ ≠ 0), t(99) = 0.10, d = 0.01, BF₀₁ = " in eb.ttest(t=0.1, n1=100).apa()
    assert re.search(r"r = \.50.*Mdn = \.\d\d", eb.correlation(r=0.5, n=30).apa())
    for result in (eb.ttest(t=[1, 2], n1=9), eb.law("Ga(2)")):
        with pytest.raises(eb.Error, match="to_markdown"):
            result.apa()


def test_an_apa_sentence_says_what_was_compared_and_under_which_prior():
    assert "δ is the mean of x, less 5, over its sd" in eb.ttest(X, mu=5).apa()
    own = eb.ttest(X, alternative_prior="N(0.5, 0.01)").apa()
    assert "with prior Normal(mean=0.5" in own and "Cauchy" not in own
    assert "rank-sum test of x (n = 5) against y (n = 4)" in eb.rank_test(X, Y).apa()
    assert re.search(r"\(N = 30\).*partial correlation", eb.correlation(r=0.5, n=30, given=2).apa())
    assert "(k = 2)" in eb.meta_ttest(t=[1, 2], n1=[9, 9]).apa()
    arms = eb.abtest([120, 150], 2400, levels=["old", "new"], lower_is_better=True).apa()
    assert "new was lower than old with a probability of .030, and for new/old - 1, Mdn = 0.25" in arms


def test_apa_numbers():
    assert [apa.decimals(each) for each in (115 / 200, -3.125, -0.001)] == ["0.58", "-3.13", "0.00"]
    assert [apa.factor(log) for log in (np.log(1234.567), np.log(2.5e7), 1000 * np.log(10))] == [
        "1,234.57",
        "2.50 × 10⁷",
        "1.00 × 10¹⁰⁰⁰",
    ]
    assert apa.estimate(0.00123, -0.00001, 0.0025) == "Mdn = 0.0012, 95% CrI [0.0000, 0.0025]"


def test_tables_keep_text_as_text():
    result = eb.ttest("y", data={"y": X + Y, "g": [HOSTILE] * 5 + ["b"] * 4}, group="g")
    assert r"| a\|b &lt;i>\$x\$ \\input{f} \*y\* \_z\_ [l]\(u) 5% \& #1 | 5 | 6.38 |" in result.to_markdown()
    row = next(line for line in result.to_latex().splitlines() if line.endswith(r"& 6.38 & 2.479 \\"))
    assert row.startswith(
        r"a\textbar{}b \textless{}i\textgreater{}\$x\$ \textbackslash{}input\{f\} {*}y{*} \_z\_"
    )
    assert r"5\% \& \#1 & 5 &" in row


def test_a_long_table_is_whole():
    assert len(eb.ttest(t=np.linspace(0, 3, 70), n1=20).to_markdown().splitlines()) == 72
    assert "inf" not in eb.ttest(t=np.linspace(0, 90, 70), n1=2000).to_markdown()
    assert "| 45 | 88 | 89 |" in eb.contingency(np.arange(90).reshape(45, 2)).to_markdown()
    arms = eb.abtest(np.arange(50).reshape(25, 2) + 1, 100).to_markdown()
    assert arms.split("Lift")[1].count("| b |") == 25


def test_latex_spells_the_signs_that_it_cannot_read():
    assert r"$\geq$65 $\lambda$$\Delta$" in eb.abtest([1, 2], 9, levels=["≥65 λΔ", "b"]).to_latex()


def test_groups_that_are_not_shown_are_mentioned():
    fit = eb.Model("m[g] ~ N(0, 1); y ~ N(m[g], 1)").fit(y=np.zeros(13), g=np.arange(13))
    assert 'm has 13 groups: see summary("m")' in repr(fit)


def test_a_missing_moment_is_explained():
    assert re.search("Mean +undefined: both tails are too heavy", text(eb.law("Cauchy(0, 1)")))
    assert re.search("Mean +inf: the upper tail is too heavy", text(eb.law("1/Ga(1)")))
    assert "undefined sd comes of a heavy tail" in repr(eb.Model("t ~ invariant; x ~ t*Exp(1)").fit(x=[1, 2]))


def test_no_printout_has_a_floats_every_digit():
    model = eb.Model("m ~ N(a, s^2); y ~ N(m + x - mean(x), 1)", a=0.1 + 0.2, s=1 / 3)
    fit = model.fit(y=[1, 2, 4], x=[0, 0, 1])
    tests = (
        fit.test(f"m < {1 / 3}"),
        eb.ttest(X, mu=1 / 3, scale=1 / 3),
        eb.proportion(3, 9, null=f"p = {1 / 3}"),
    )
    for result in (
        model,
        fit,
        eb.Model("m ~ flat; s ~ invariant; x ~ N(m, s^2)").fit(x=X),
        fit.explain(),
        fit.sensitivity(),
        *tests,
        eb.glm("y ~ x", {"y": Y, "x": AT / 7}).model,
    ):
        assert not re.search(r"\d{14}", repr(result))


def test_the_command_line_prints_each_form(cli):
    words, test = ("ttest", "--t", "2.5", "--n1", "20"), eb.ttest(t=2.5, n1=20)
    for option, form in (
        ("--apa", test.apa()),
        ("--markdown", test.to_markdown()),
        ("--latex", test.to_latex()),
    ):
        assert cli(*words, option).out == form + "\n"
    assert "only one of" in cli(*words, "--apa", "--json").err
    assert "no model of single rows" in cli(*words, "--loo").err
