"""Labels, totals, names of files and legends."""

import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import exactbayes as eb

POOLED = eb.Model("mu ~ N(0, 25); theta[who] ~ N(mu, 1); y ~ N(theta[who], 1)")
ARMS = eb.Model("a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Bernoulli(a); y ~ Bernoulli(b)")


def drawn(result, kind=None, size=(5.6, 3.6)):
    ax = Figure(figsize=size, layout="constrained").add_subplot()
    result.plot(ax, kind)
    ax.figure.draw_without_rendering()
    return ax


def rows_of(ax):
    return dict(
        zip((label.get_text() for label in ax.get_yticklabels()), ax.lines[0].get_xdata(), strict=True)
    )


def test_groups_have_their_labels_in_the_order_of_the_data():
    who = ["zoe", "bob", "cy", "bob", "ann"]
    fit = POOLED.fit(y=[3, 1, 2, 0, 5], who=who)
    medians = {name: fit[f"theta[{name}]"].median() for name in who}
    for ax in (drawn(fit, "theta"), drawn(fit["theta"])):
        assert list(rows_of(ax)) == list(medians)
        assert rows_of(ax) == pytest.approx(medians)
    assert list(rows_of(drawn(fit, "intervals"))) == ["mu", *(f"theta[{name}]" for name in medians)]
    assert rows_of(drawn(fit["theta"], "x > 3"))["ann"] == pytest.approx(fit.prob("theta[ann] > 3"))
    assert [text.get_text() for text in drawn(fit["theta"], "density").get_legend().get_texts()] == [*medians]
    assert "zoe" in fit["theta"].report()


def test_many_groups_are_not_joined():
    who = [f"site {k}" for k in range(60, 0, -1)]
    ax = drawn(POOLED.fit(y=np.arange(60.0), who=who), "theta")
    assert list(rows_of(ax)) == who[:40]
    assert ax.lines[0].get_linestyle() == "None"
    assert "first 40 of 60" in ax.get_xlabel()


def test_a_batch_by_a_column_has_its_levels():
    fit = eb.Model("t ~ Ga(2); x ~ Poisson(t)").fit(data={"x": [9, 0, 30], "g": ["n", "e", "w"]}, by="g")
    for law in (fit["t"], fit.predict("x")):
        rows = rows_of(drawn(law))
        assert rows["e"] < rows["n"] < rows["w"]


def test_a_vector_is_drawn_by_element():
    fit = eb.Model("p ~ Dirichlet([1, 1, 1]); x ~ Categorical(p)").fit(x=[0, 1, 1, 2, 2, 2])
    assert list(rows_of(drawn(fit, "p")).values()) == pytest.approx(
        [fit[f"p[{k}]"].median() for k in range(3)]
    )


@pytest.mark.parametrize("size", [(5.6, 3.6), (7, 4.2)])
def test_a_legend_covers_neither_the_curves_nor_the_title(size):
    design = eb.Design(eb.TTestModel(groups=2), reject="bf10 > 10", accept="bf01 > 3")
    results = [
        design.power(n=[20, 50, 100], at={"delta": np.linspace(-1, 1, 5)}),
        design.power(n=np.arange(10, 90, 10), at={"delta": np.linspace(-1, 1, 9)}),
        design.power(n=50, at={"delta": np.linspace(-1, 1, 5)}),
        eb.ttest(t=2.5, n1=30),
        eb.abtest([120, 150, 138], 2400),
    ]
    for ax in (drawn(result, size=size) for result in results):
        box = ax.get_legend().get_window_extent().shrunk(0.99, 0.99).translated(0.5, 0.5)
        assert not box.overlaps(ax.bbox)
        assert not (ax.get_title() and box.overlaps(ax.title.get_window_extent()))
        assert box.x0 >= 0 and box.x1 <= ax.figure.bbox.x1 and box.y1 <= ax.figure.bbox.y1


def test_unequal_arms_show_the_expected_total():
    design = eb.Design(ARMS, null="b <= a", reject="p0 < 0.02")
    looks = {"x": [10, 20], "y": [20, 40]}
    power = design.power(looks=looks, at={"a": 0.3, "b": 0.5})
    total = 60 - 30 * power.reject_by_look[0]
    assert f"  {total:.4g} in all ({total / 3:.4g} of x, {2 * total / 3:.4g} of y)" in repr(power)
    curve = design.power(looks=looks, at={"a": 0.3, "b": [0.5, 0.6]})
    firsts = [curve.table()[name][0] for name in ("expected_total", "expected_n_x", "expected_n_y")]
    assert firsts == pytest.approx([total, total / 3, 2 * total / 3])
    assert drawn(curve, "expected n").lines[0].get_ydata()[0] == pytest.approx(total)
    assert drawn(curve, "stopping").get_xlabel() == "n of x"


@pytest.mark.parametrize("name", ["out.pdf", "out.docx", "out.csv", "out.html.gz", "out.json"])
def test_a_name_that_promises_another_format_is_refused(cli, tmp_path, name):
    with pytest.raises(eb.Error, match=r"\.html"):
        eb.ttest(t=2.5, n1=30).report(tmp_path / name)
    asked = ("ttest", "--t", "2.5", "--n1", "30")
    assert cli(*asked, "--report", tmp_path / name, "--plot", tmp_path / "plot.png").status == 2
    assert name == "out.pdf" or cli(*asked, "--plot", tmp_path / name).status == 2
    assert name == "out.csv" or cli(*asked, "--output", tmp_path / name).status == 2
    assert not list(tmp_path.iterdir())


@pytest.fixture
def file(tmp_path):
    (folder := tmp_path / "private").mkdir()
    (folder / "model.bayes").write_text("m ~ N(0, 4); x ~ N(m, 1)")
    (file := folder / "t.csv").write_text("x,z,g\n1,3,a\n2,1,b\n4,4,a\n3,1,b\n7,5,a\n5,9,b\n")
    return file


@pytest.mark.parametrize("spelling", [str, lambda path: path, lambda path: "private/t.csv", eb.open_table])
def test_no_result_names_a_folder(file, spelling, monkeypatch):
    monkeypatch.chdir(file.parent.parent)
    data, model = spelling(file), eb.Model("m ~ N(0, 4); x ~ N(m, 1)")
    results = [
        eb.ttest("x", data=data),
        model.fit(data).test("m < 1/2"),
        eb.regression("x ~ z", data).predict(data),
        eb.abtest(data=data, value="x", kind="mean", group="g"),
        eb.compare({"one": model, "two": model.with_prior("m", "N(1, 1)")}, data=data),
        eb.Design(model, null="m <= 0", reject="p0 < 0.05").p_value({"data": data}),
    ]
    file.unlink()
    for result in results:
        assert (
            "private"
            not in repr(result) + result._repr_html_() + json.dumps(result.to_dict()) + result.report()
        )
    assert "from t.csv" in repr(results[0])
    assert "m < 1/2" in results[1].origin


def test_no_command_names_a_folder(cli, file):
    page, model = file.with_name("page.html"), file.with_name("model.bayes")
    for asked in (
        ("ttest", file, "--value", "x", "--output", file.with_name("out.csv")),
        ("fit", model, f"--data={file}", "--show", "m/2"),
        ("compare", f"one: {model}", "two: m ~ N(1, 1); x ~ N(m, 1)", "--data", file),
    ):
        printed = cli(*asked, "--json").out + cli(*asked, f"--report={page}").out
        assert "t.csv" in page.read_text()
        assert "private" not in printed + page.read_text()
        page.unlink()
