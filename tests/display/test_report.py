import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest

import exactbayes as eb
from exactbayes.display import picture
from exactbayes.display.numbers import from_log, interval

HOSTILE = ["<script>document.title='run'</script>", r"$\frac{a$ \x1b[31m"]


@pytest.fixture(scope="module")
def test():
    return eb.Model("theta ~ 4/Ga(2); x ~ Laplace(theta)").fit(x=[3, -9, None, 12]).test("3 <= theta <= 5")


@pytest.fixture(scope="module")
def by_hostile_labels():
    return eb.Model("t ~ Ga(2); x ~ Poisson(t)").fit({"x": [1, 2, 5, 7], "<b>": HOSTILE * 2}, by="<b>")


def test_the_report_has_every_section_and_nothing_from_outside(test):
    page = test.report()
    sections = ["Answer", "Model", "Data", "Sensitivity to the prior", "Derivation", "Method", "To reproduce"]
    assert re.findall("<h2>(.*?)</h2>", page) == sections
    assert "1 missing dropped" in page
    assert all(address.startswith("data:") for address in re.findall('(?:src|href)="(.*?)"', page))


def test_the_reports_call_reproduces_the_result(test):
    call = unescape(re.findall("<pre>(.*?)</pre>", test.report(), re.DOTALL)[-1]).splitlines()[-1]
    assert eval(call, {"eb": eb}).log_bf10 == test.log_bf10


def test_a_report_never_replaces_its_data(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("x\n1\n2\n")
    with pytest.raises(eb.Error, match="input"):
        eb.Model("t ~ Ga(2); x ~ Poisson(t)").fit(path).report(path)
    with pytest.raises(eb.Error, match="end its name in .html"):
        eb.Model("t ~ Ga(2); x ~ Poisson(t)").fit(path)["t"].report(path)
    assert path.read_text() == "x\n1\n2\n"


def test_labels_stay_text_in_pages_and_plots(by_hostile_labels):
    for page in (by_hostile_labels.report(), by_hostile_labels._repr_html_()):
        assert "&lt;script&gt;" in page
        assert "<script" not in page and "<b>" not in page
    assert picture(by_hostile_labels, None, "png").startswith(b"\x89PNG")
    assert any(HOSTILE[1] in label.get_text() for label in by_hostile_labels.plot().get_yticklabels())


def test_numbers_past_the_range_of_a_float_and_narrow_intervals_print_truly():
    assert from_log(1000) == "1.97e434"
    assert from_log(-1000) == "5.076e-435"
    assert interval(1e9 + 0.125, 1e9 + 0.5) == "[1000000000.12, 1000000000.5]"


def test_tables_print_bayes_factors_past_the_range_of_a_float():
    tests = eb.proportion([[112, 147], [5, 6]], [25493, 22621])
    assert from_log(tests.log_bf10[0, 1]) in repr(tests) and from_log(tests.log_p0[1, 0]) in repr(tests)
    assert "inf" not in repr(eb.proportion(112, 25493).sensitivity())


def test_a_median_of_zero_prints_without_its_rounding():
    law = eb.Model("t ~ 4/Ga(2); x ~ Laplace(t)").fit(x={"n": 8, "sum(|x|)": 158}).predict("x")
    assert "The median is 0, " in law._repr_html_()


def chromium(tmp_path, *arguments):
    if not (program := shutil.which("chromium")) and not os.environ.get("EXACTBAYES_TEST_EVERYTHING"):
        pytest.skip("needs Chromium")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = [
        "--headless",
        "--no-first-run",
        f"--user-data-dir={tmp_path / 'profile'}",
        *(f"--disable-{each}" for each in quiet),
    ]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    return subprocess.run(
        [program, *flags, *arguments], capture_output=True, text=True, check=True, timeout=120
    ).stdout


# The report allows no script, so a page round it does the measuring, through a frame as wide as a phone.
MEASURE = """<body><iframe src="report.html" width="360" height="800" onload="
const page = this.contentDocument, root = page.documentElement;
document.body.textContent = JSON.stringify({overflow: root.scrollWidth - root.clientWidth, title: page.title,
  drawn: [...page.images].map(image => image.naturalWidth > 0)})"></iframe>"""


@pytest.mark.parametrize("result", ["test", "by_hostile_labels"])
def test_in_a_browser_the_report_fits_a_phone_and_shows_its_plots(result, request, tmp_path):
    request.getfixturevalue(result).report(tmp_path / "report.html")
    (tmp_path / "phone.html").write_text(MEASURE)
    page = chromium(
        tmp_path, "--allow-file-access-from-files", "--dump-dom", (tmp_path / "phone.html").as_uri()
    )
    found = json.loads(re.search("<body>(.*)</body>", page, re.DOTALL)[1])
    assert found["overflow"] == 0
    assert found["drawn"] and all(found["drawn"])
    assert found["title"] != "run"


def test_on_a_desktop_no_column_is_out_of_sight(tmp_path):
    arms = [f"Cognitive behavioural therapy for {weeks} weeks, with usual care" for weeks in (6, 12)]
    eb.glm("y ~ arm", {"y": [0, 1, 1, 0, 1, 1], "arm": arms * 3}, "binomial").report(tmp_path / "report.html")
    measure = MEASURE.replace('"360"', '"1000"').replace("documentElement", "querySelector('.wide')")
    (tmp_path / "desk.html").write_text(measure)
    page = chromium(
        tmp_path, "--allow-file-access-from-files", "--dump-dom", (tmp_path / "desk.html").as_uri()
    )
    assert '{"overflow":0,' in page


def test_the_answer_is_on_the_readers_scale():
    fit = eb.meta(events=[3, 5], trials=20, control_events=[6, 9], control_trials=20, heterogeneity=0)
    assert f"The pooled odds ratio is {fit['exp(mu)'].median():.2f} [" in fit.report()
    network = eb.meta(mean=[1, 2, 1, 3, 2, 2], sd=1, n=20, study=list("PPQQRR"), treatment=list("abacbc"))
    assert "The largest mean difference is that of c against a, 1.3" in network.league().report()
    assert "differ with p &lt; 0.05 in 0 of 3 comparisons" in network.inconsistency().report()


def test_the_report_prints_on_a_few_pages(test, tmp_path):
    test.report(tmp_path / "report.html")
    chromium(tmp_path, f"--print-to-pdf={tmp_path / 'report.pdf'}", (tmp_path / "report.html").as_uri())
    assert 2 <= len(re.findall(rb"/Type\s*/Page\b", (tmp_path / "report.pdf").read_bytes())) <= 4
