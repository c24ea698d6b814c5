import re

import pytest

import exactbayes as eb

MEANINGLESS = [
    ("1 + log(N(0, 1))", "log(N(0, 1))", "positive"),
    ("Ga(-1)", "-1", "positive"),
    ("Ga(2) + rate", "rate", "not defined"),
    ("2*N(0, 1)^0.5", "N(0, 1)^0.5", "not negative"),
    ("3 + 1/Poisson(2)", "1/Poisson(2)", "zero"),
    ("2*log(Poisson(2))", "log(Poisson(2))", "positive"),
    ("2*logit(Ga(2))", "logit(Ga(2))", "between 0 and 1"),
    ("Poisson(N(0, 1))", "N(0, 1)", "rate must be"),
    ("Binomial(Ga(2), 0.5)", "Ga(2)", "whole"),
    ("sum(Exp(1), copies=Ga(2))", "Ga(2)", "whole"),
    ("2*mean(Exp(1))", "mean(Exp(1))", "copies="),
    ("x ~ N(0, 1); 2 + exp(log(x))", "log(x)", "positive"),
    ("a ~ N(b, 1); b ~ N(a, 1); a", "a", "itself"),
]


def underlined(message):
    *_, line, marks = message.splitlines()
    start, end = re.search(r"\^+", marks).span()
    return line[start:end]


@pytest.mark.parametrize(("text", "spot", "cause"), MEANINGLESS)
@pytest.mark.parametrize(
    "run", [eb.law, lambda text: eb.simulate(text, 1000, seed=0)], ids=["law", "simulate"]
)
def test_the_spot_is_marked(run, text, spot, cause):
    with pytest.raises(eb.Error, match=cause) as refusal:
        run(text)
    assert underlined(str(refusal.value)) == spot


def test_a_value_that_only_looks_out_of_range_passes():
    assert eb.law("x ~ N(0, 1); log(x^2 - x + 1)").cdf(0) == pytest.approx(0.3413447460685429)


@pytest.mark.parametrize(
    ("text", "constants", "cause"),
    [
        ("Ga(a)", {"a": -1}, "positive"),
        ("Ga(a)", {"a": "two"}, "must be a number"),
        ("Ga(shape)", {"shap": 2}, "Did you mean shape"),
        ("Ga(a)/b", {"a": [1, 2], "b": [1, 2, 3]}, "broadcast"),
        ("flat", {}, "only a model"),
        ("inf*Ga(2)", {}, "no finite value"),
        ("Ga(2) > 1", {}, "comparison"),
        ("truncate(Ga(2), -2, -1)", {}, "no probability"),
        ("Unif(N(0, 1), 1)", {}, "may cross"),
        ("2*Dirichlet([1, 2])", {}, "list of values"),
        (" + ".join(["N(0, 1)*N(0, 1)"] * 40), {}, "limit of 24"),
        ("sum(Unif(0, 1), copies=1e9)", {}, "at most 1,000,000"),
        ("Ga(Ga(Ga(Ga(2))))", {}, "eb.simulate"),
        (
            "x0 ~ N(0, 1); " + "".join(f"x{k + 1} = logistic(x{k} + 1); " for k in range(99)),
            {},
            "limit of 60",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(text, constants, cause):
    with pytest.raises(eb.Error, match=cause):
        eb.law(text, **constants)


def test_a_tail_past_the_tables_is_refused():
    with pytest.raises(eb.Error, match="too far out"):
        eb.law("sum(max(Poisson(2), 1), copies=4)").logpmf(1e5)
