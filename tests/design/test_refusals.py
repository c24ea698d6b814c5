import pytest

import exactbayes as eb

COIN = eb.Model("p ~ Beta(1, 1); x ~ Bernoulli(p)")
DESIGN = eb.Design(COIN, null="p <= 0.2", reject="p0 < 0.05")
AT = {"p": 0.4}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"at": AT}, "either n="),
        ({"n": 5, "looks": [5], "at": AT}, "either n="),
        ({"n": 0, "at": AT}, "whole and from 1"),
        ({"n": 2.5, "at": AT}, "whole"),
        ({"n": float("nan"), "at": AT}, "whole"),
        ({"n": "ten", "at": AT}, "whole numbers"),
        ({"n": True, "at": AT}, "whole numbers"),
        ({"n": [], "at": AT}, "flat list"),
        ({"n": {"y": 5}, "at": AT}, "not a group"),
        ({"looks": range(1, 10**12), "at": AT}, "at most"),
        ({"looks": [10, 30, 20], "at": AT}, "must increase.*20 follows 30"),
        ({"looks": [10, 10], "at": AT}, "must increase"),
        ({"n": 5}, "no value for p"),
        ({"n": 5, "at": 0.4}, "true value or a design prior"),
        ({"n": 5, "at": {"P": 0.4}}, "Did you mean p"),
        ({"n": 5, "at": {"p": [0.4, 1.2]}}, "p = 1.2 is outside the support"),
        ({"n": 5, "at": {"p": float("nan")}}, "outside the support"),
        ({"n": 5, "at": {"p": "N(0.4, 0.04)"}}, "outside the support.*truncate"),
        ({"n": 5, "at": AT, "method": "guess"}, "method="),
        ({"n": 5, "at": AT, "replicates": 0}, "replicates="),
        ({"n": 5, "at": AT, "seed": -1}, "seed="),
        ({"n": 5, "at": AT, "sed": 1}, "Did you mean seed"),
        ({"n": 5, "at": AT, "executor": 4}, "executor="),
    ],
)
def test_bad_arguments_of_power(arguments, cause):
    with pytest.raises(eb.Error, match=cause):
        DESIGN.power(**arguments)


def design(text="p ~ Beta(1, 1); x ~ Bernoulli(p)", **rules):
    return eb.Design(eb.Model(text), **rules)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: eb.Design("p ~ Beta(1, 1)"), "needs a model"),
        (lambda: design(reject="p0 < 0.05"), "needs a null"),
        (lambda: design(reject=0.05), "takes a rule"),
        (lambda: design(null="p = 0.5").power(5, AT), "needs a rule"),
        (lambda: design(reject="E(p) > 0.5").size(5), "needs a null"),
        (lambda: design(null="p = 0.5", reject="bf10 > 3", accept="bf10 < 10").power(20, AT), "overlap"),
        (lambda: design(reject=["E(p) > 0.5"] * 2).power(looks=[1, 2, 3], at=AT), "lists 2 rules"),
        (lambda: design(reject="predictive_power > 0.9").power(looks=[5, 10], at=AT), "last look"),
        (
            lambda: design("p ~ density(1/(p*(1 - p)), 0, 1); x ~ Bernoulli(p)", reject="E(p) > 0.5").power(
                5, AT
            ),
            "improper",
        ),
        (
            lambda: design("m ~ flat; x ~ N(m, 1)", null="m < 0", reject="bf10 > 3").power(5, {"m": 0}),
            "improper",
        ),
        (
            lambda: design("b ~ flat; x ~ N(b*dose, 1)", reject="E(b) > 0").power(5, {"b": 0}),
            "values of dose",
        ),
        (
            lambda: design("t ~ Unif(0, 5); x ~ Unif(0, t)", reject="E(t) > 3").power(5, {"t": 6}),
            "Widen the prior",
        ),
        (lambda: design("m ~ flat; x ~ Cauchy(m, 1)", reject="median(m) > 0").region(5), "no boundary"),
        (lambda: design(reject="sum(x) > 3 and max(x) > 0").power(5, AT, method="exact"), "no exact method"),
        (lambda: DESIGN.sample_size(80, AT), "probability"),
        (lambda: DESIGN.sample_size(0.8, {"p": [0.3, 0.4]}), "one true value"),
        (lambda: DESIGN.sample_size(0.8, AT, outcome="accept"), "no rule to accept"),
        (lambda: DESIGN.sample_size(0.8, AT, ratio=2), "two groups"),
        (lambda: DESIGN.sample_size(0.8, {"p": 0.27}, max_n=100), "raise max_n"),
        (lambda: DESIGN.calibrate([10, 20], 0.05), "one study"),
        (lambda: DESIGN.predictive_power(10, x={"n": 20, "sum(x)": 7}), "final size"),
        (lambda: DESIGN.power(10, AT).n_law, "looks="),
    ],
)
def test_designs_that_have_no_answer(call, cause):
    with pytest.raises(eb.Error, match=cause):
        call()


def test_rules_that_only_touch_do_not_overlap():
    both = design("m ~ flat; x ~ N(m, 1)", null="m <= 0", reject="p0 < 0.05", accept="P(m > 0) <= 0.95")
    power = both.power(10, {"m": 0})
    assert (power.reject, power.undecided) == pytest.approx((0.05, 0), abs=1e-9)
