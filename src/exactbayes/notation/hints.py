"""What to write for an unknown family, function or argument. A near name with another meaning is never offered."""

from collections.abc import Collection
from itertools import groupby

# What other languages call them, folded as below. Arguments are named where those languages disagree.
_ELSEWHERE = {
    "logistic": "invlogit ilogit inverselogit antilogit expit sigmoid plogis",
    "logit": "qlogis",
    "Phi": "pnorm normcdf ndtr invprobit iprobit",
    "probit": "qnorm invphi ndtri",
    "if(condition, a, b)": "ifelse where switch iif",
    "(x >= 0), which is 1 or 0": "step heaviside",
    "(x = y), which is 1 or 0": "equals",
    "Ordinal": "orderedlogistic orderedlogit",
    "Hypergeometric": "hyper dhyper hypergeom",
    "log": "ln",
    "abs": "fabs",
    "sd": "std stdev stddev",
    "var": "variance",
    "mean": "avg average",
    "log(x)/log(10)": "log10",
    "log(x)/log(2)": "log2",
    "log(1 + x)": "log1p",
    "log(1 - x)": "log1m",
    "exp(x) - 1": "expm1",
    "x^y": "pow power",
    "x^2": "square",
    "log(-log(1 - p))": "cloglog",
    "1 - exp(-exp(x))": "invcloglog icloglog",
    "truncate": "truncated",
    "Normal": "norm gauss gaussian dnorm",
    "LogNormal": "lnorm lognorm dlnorm",
    "StudentT": "t student dt",
    "InverseGamma": "invgamma",
    "ChiSq": "chi2 chisquare chisquared dchisq",
    "Exponential": "expon dexp",
    "Laplace": "doubleexponential ddexp",
    "Logistic": "logis dlogis",
    "Bernoulli": "bern dbern",
    "Binomial": "bin binom dbin dbinom",
    "NegativeBinomial": "negbin negbinomial nbinom dnbinom dnegbin",
    "Poisson": "pois dpois",
    "Gamma": "dgamma",
    "Beta": "dbeta",
    "Unif": "dunif",
}
_MEANINGS = {word: meaning for meaning, words in _ELSEWHERE.items() for word in words.split()}
# Shorter names differ from others by one letter on purpose: logit and logis, rate and rank.
_SHORTEST_WITH_A_SLIP = 6


def hint(name: str, known: Collection[str], elsewhere: bool = True) -> str:
    """A sentence that offers what `name` misspells or, with `elsewhere`, what it means in other languages."""
    word = _folded(name)
    meanings = [(_folded(each), each) for each in known if len(each) > 1 or len(word) > 1]
    foreign = _MEANINGS.items() if elsewhere else ()
    # A letter makes dgamma into digamma, so short foreign names count only as they stand.
    meanings += [
        (each, meaning) for each, meaning in foreign if each == word or len(each) > _SHORTEST_WITH_A_SLIP
    ]
    found = [meaning for each, meaning in meanings if each == word] or [
        meaning for each, meaning in meanings if _is_slip(word, each)
    ]
    return f" Did you mean {' or '.join(dict.fromkeys(found))}?" if found else ""


def _folded(name: str) -> str:
    return name.casefold().replace("_", "")


def _is_slip(typed: str, meant: str) -> bool:
    """Whether one letter was doubled, swapped, left out or mistyped. A prefix or a digit makes another name."""
    if typed[:1] != meant[:1] or not typed.isalpha() or len(meant) < 4:
        return False
    if [letter for letter, _ in groupby(typed)] == [letter for letter, _ in groupby(meant)]:
        return True
    for at in range(1, len(meant)):
        start, letter, end = meant[:at], meant[at], meant[at + 1 :]
        if end and typed in (start + end, start + end[0] + letter + end[1:]):
            return True
        slips = (start + end, start + typed[at : at + 1] + end, start + typed[at : at + 1] + letter + end)
        if len(meant) >= _SHORTEST_WITH_A_SLIP and typed in slips:
            return True
    return False
