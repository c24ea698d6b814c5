import numpy as np
import pytest

import exactbayes as eb
from exactbayes.linear.formula import parse_formula

TABLE = eb.open_table({name: [1.0] for name in ("y", "a", "b", "c", "Sepal.Length", "dose (mg)")})


def terms(text):
    return " + ".join(map(str, parse_formula(text, TABLE.find, TABLE.columns)[1]))


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("y ~ a*b*c", "a + b + c + a:b + a:c + b:c + a:b:c"),
        ("y ~ (a + b + c)^2", "a + b + c + a:b + a:c + b:c"),
        ("y ~ (a + b)^999999999999", "a + b + a:b"),
        ("y ~ (a + b):c + 1", "a:c + b:c"),
        ("y ~ a*b - b:a + a:a", "a + b"),
        ("y ~ . - a - b", "c + Sepal.Length + `dose (mg)`"),
        (
            "log(Y) ~ A + sqrt(`dose (mg)`) + I(Sepal.Length^2 / (1 + b))",
            "a + sqrt(`dose (mg)`) + I(Sepal.Length^2 / (1 + b))",
        ),
        ("y ~ I(a) + a + log( b ) + log(b)", "a + log( b )"),
    ],
)
def test_expansion(text, expanded):
    assert terms(text) == expanded


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + b", "no ~"),
        ("", "ends too soon"),
        ("y ~ a +", "ends too soon"),
        ("y ~ a + sepal.lenght", r"Did you mean Sepal.Length(.|\n)*\n {10}\^{12}$"),
        ("y ~ a + (1|b)", "random="),
        ("y ~ a - 1", "intercept"),
        ("y ~ 0 + a", "intercept"),
        ("y ~ a^2", r"I\(x\^2\)"),
        ("y ~ y + a", "is the response"),
        ("y + b ~ a", "one column"),
        ("y ~ 1", "no terms"),
        ("y ~ factor(log(a))", r"C\(x, ref=level\)"),
        ("y ~ I(a + N(0, 1))", "may use"),
        ("y ~ I(print('a'))", "may use"),
        ("y ~ " + "(" * 5000 + "a" + ")" * 5000, "nested past the limit"),
        ("y ~ " + "*".join(f"I(a + {i})" for i in range(40)), "limit of 256 terms"),
        (None, "A formula is text"),
    ],
    ids=lambda text: str(text)[:30],
)
def test_refusals(text, message):
    with pytest.raises(eb.Error, match=message):
        terms(text)


def test_arithmetic_gives_the_same_as_a_computed_column():
    y, x = np.random.default_rng(0).uniform(1, 2, (2, 20))
    written = eb.regression("log(y) ~ I(1/`my x`^2)", {"y": y, "my x": x})
    computed = eb.regression("y ~ x", {"y": np.log(y), "x": x**-2})
    assert written.bf("I(1 / `my x` ^ 2)") == pytest.approx(computed.bf("x"))
    assert written.predict({"my x": 2}).mean == pytest.approx(computed.predict(x=0.25).mean)
