import math
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from exactbayes import Error
from exactbayes.laws import named
from exactbayes.notation import Draw, evaluate, latex, parse_expression, parse_program


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-x^2", -9),
        ("2^x^2", 512),
        ("2**-1", 0.5),
        ("2x^2", 18),
        ("2(x + 1)", 8),
        ("-2x", -6),
        ("x² − 2×x", 3),
        ("12/x/2", 2),
        ("x - 1 - 1", 1),
        ("||1 - x| - 5|", 3),
        ("max(x, 1, 7) + min(x, 1)", 8),
        ("logit(logistic(x))", 3),
        ("2pi", 2 * math.pi),
        ("1e-3x", 0.003),
        ("(x +\n 1)  # one more", 4),
    ],
)
def test_arithmetic_reads_as_in_a_textbook(text, value):
    assert evaluate(parse_expression(text), {"x": 3.0}) == pytest.approx(value, rel=1e-14)


def test_a_users_name_shadows_a_constant():
    assert evaluate(parse_expression("pi"), {"pi": 0.25}) == 0.25


def test_statements_split_at_semicolons_and_any_line_end():
    program = parse_program("\ufeff# model\r\nθ ~ 4/Exp(1);\r\n\r\nv = 2θ; x ~ |N(0, v)|\r\n")
    assert list(map(str, program.statements)) == ["θ ~ 4/Exp(1)", "v = 2*θ", "x ~ |N(0, v)|"]
    assert pickle.loads(pickle.dumps(program)) == program


def law_of_draw(text):
    draw = parse_expression(text)
    assert isinstance(draw, Draw)
    return named(draw.family, *(evaluate(argument, {}) for argument in draw.arguments))


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("N(1, 4)", stats.norm(1, 2)),
        ("Normal(1, var=4)", stats.norm(1, 2)),
        ("Normal(1, precision=4)", stats.norm(1, 0.5)),
        ("Gamma(2, rate=4)", stats.gamma(2, scale=0.25)),
        ("Gamma(scale=4, shape=2)", stats.gamma(2, scale=4)),
        ("Exp(1)", stats.expon()),
        ("Exponential(rate=2)", stats.expon(scale=0.5)),
        ("Laplace(3)", stats.laplace(0, 3)),
        ("Geometric(0.3, start=1)", stats.geom(0.3)),
    ],
)
def test_each_spelling_gives_the_law_that_it_names(text, reference):
    assert law_of_draw(text).cdf(1.7) == pytest.approx(reference.cdf(1.7), rel=1e-12)


@pytest.mark.parametrize(
    ("family", "mean", "sd"),
    [
        *((name, 3, 1.5) for name in ("Normal", "LogNormal", "Gamma", "InverseGamma", "Weibull", "Pareto")),
        *((name, 3, 1.5) for name in ("Laplace", "Logistic", "Unif")),
        ("Beta", 0.3, 0.1),
        ("F", 1.25, 1),
        ("NegativeBinomial", 3, 2),
        ("Binomial", 8, 2),
        ("Binomial", 9, "sqrt(6.3)"),
    ],
)
def test_two_parameter_families_take_a_mean_and_an_sd(family, mean, sd):
    law = law_of_draw(f"{family}(mean={mean}, sd={sd})")
    assert (law.mean(), law.std()) == pytest.approx(
        (mean, evaluate(parse_expression(str(sd)), {})), rel=1e-10
    )


@pytest.mark.parametrize(
    ("text", "message", "marked"),
    [
        ("t ~ Ga(2); x ~ Poison(t)", "Did you mean Poisson", "Poison(t)"),
        ("mu ~ Normal(0, 10)", r"Normal\(0, sd=10\) or Normal\(0, var=10\)", "Normal(0, 10)"),
        ("Gamma(2, 4)", r"rate=4\) or Gamma\(2, scale=4", "Gamma(2, 4)"),
        ("Exp(2)", r"Exp\(rate=2\) or Exp\(scale=2\)", "Exp(2)"),
        ("Gamma(2, rte=4)", "Did you mean rate", "Gamma(2, rte=4)"),
        ("3 + 1/2θ", r"1/\(2\*θ\) or \(1/2\)\*θ", "1/2θ"),
        ("θ^2x", r"θ\^\(2\*x\) or \(θ\^2\)\*x", "θ^2x"),
        ("sum(Ga(1), 4)", "copies=4", "sum(Ga(1), 4)"),
        ("U ~ Ga(1); sum(U, copies=4)", "same draw", "sum(U, copies=4)"),
        ("sum(Ga(1), copies=2.5)", "whole number", "2.5"),
        ("t ~ 4/exp(1)", r"Exp\(1\)", "4/exp(1)"),
        ("2*Ga(-1)", "positive", "-1"),
        ("N(0, -4)", "var must be positive", "-4"),
        ("Unif(2, 1)", "lower end", "Unif(2, 1)"),
        ("Mixture([0.5, 0.6], [Ga(1), Ga(2)])", "add up to 1", "[0.5, 0.6]"),
        ("t ~ Ga(1); t ~ Ga(2)", "twice", "t"),
        ("Ga(2) Ga(3)", "operator", "Ga"),
        ("Ga(2) + 1 $", "no meaning", "$"),
        ("x ~ N(2 < 3, 1)", "comparison", "2 < 3"),
    ],
)
def test_a_refusal_names_the_cause_and_marks_the_spot(text, message, marked):
    with pytest.raises(Error, match=message) as refusal:
        parse_program(text)
    *_, quote, underline = str(refusal.value).splitlines()
    assert "".join(letter for letter, mark in zip(quote, underline, strict=False) if mark == "^") == marked


@pytest.mark.parametrize(
    "text",
    [
        "9^9^9^9*Ga(2)",
        "((1.0001^1000)^1000)^1000",
        "(" * 5000 + "1" + ")" * 5000,
        "+".join(["a*b"] * 6000),
        "+".join(["a"] * 6000),
        "-" * 5000 + "1",
        "1e999999999",
        "1" * 5000,
        "Beta(mean=" * 30 + "a" + ", sd=1)" * 30,
    ],
    ids=range(9),
)
def test_text_past_a_limit_is_refused(text):
    with pytest.raises(Error, match="limit|name"):
        parse_program(text)


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "θ", "2", "0.5", "p[0]", "Ga(2)", "Normal(a, sd=3)"]),
    lambda inner: (
        st.builds("({}){}({})".format, inner, st.sampled_from("+-*/^"), inner)
        | st.builds(
            str.format, st.sampled_from(["-({})", "|{}|", "log({})", "sum({} + Exp(1), copies=3)"]), inner
        )
    ),
    max_leaves=6,
)


@given(EXPRESSIONS)
@settings(derandomize=True, deadline=None, database=None)
def test_printed_text_parses_back_to_the_same_tree(text):
    try:
        node = parse_expression(text)
    except Error as refusal:
        assert "Exponents" in str(refusal)
    else:
        assert parse_expression(str(node)) == node
        assert latex(node).count("{") == latex(node).count("}")


TOKENS = [
    *"()[]|,;~=<+-*/^\n ",
    "x",
    "1",
    "N(",
    "sum(",
    "copies=",
    "sd=",
    "and",
    "Mixture(",
    "P(",
    "'a'",
    "inf",
    "[]",
]


@given(st.lists(st.sampled_from(TOKENS), max_size=12))
@settings(derandomize=True, deadline=None, database=None, max_examples=600)
def test_any_text_parses_or_is_refused(tokens):
    try:
        program = parse_program("".join(tokens))
    except Error as refusal:
        assert str(refusal)
    else:
        assert program.statements or program.result is not None


def test_superscripts_are_powers_and_never_part_of_a_name():
    assert parse_expression("t⁴ + 10⁻¹²") == parse_expression("t^4 + 10^-12")
