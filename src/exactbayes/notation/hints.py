"""What to write for an unknown family, function or argument. A near name with another meaning is never offered."""

import re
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
    "(condition), which is 1 or 0": "i ind indicator asnumeric",
    "Bernoulli(logistic(eta))": "bernoullilogit",
    "Binomial(n, logistic(eta))": "binomiallogit",
    "Poisson(exp(eta))": "poissonlog",
    "NegativeBinomial(mean=, shape=)": "negbinomial2",
    "Weibull(shape=, scale=)": "dweib dweibull",
    "Categorical": "dcat",
    "Multinomial": "dmulti dmultinom",
    "Dirichlet": "ddirch ddirich",
    "Cauchy": "dcauchy",
    "max": "pmax fmax maximum",
    "min": "pmin fmin minimum",
    "(x - mean(x))/sd(x)": "scale standardize zscore",
    "Ordinal": "orderedlogistic orderedlogit",
    "Hypergeometric": "hyper dhyper hypergeom",
    "log": "ln",
    "abs": "fabs",
    "sd": "std stdev stddev",
    "var": "variance",
    "mean": "avg average",
    "log(1 + x)": "log1p",
    "log(1 - x)": "log1m",
    "exp(x) - 1": "expm1",
    "x^y": "pow power",
    "x^2": "square",
    "log(-log(1 - p))": "cloglog",
    "1 - exp(-exp(x))": "invcloglog icloglog",
    "truncate": "truncated",
    "Normal": "norm gauss gaussian",
    "Normal(mean, sd=), or precision= as in BUGS": "dnorm",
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
# Other languages' syntax, as it starts at the first character that has no meaning here.
_SYNTAX = {
    r"&": "Join conditions with and.",
    r"\|\|": "Join conditions with or.",
    r"\?|if\b": "To choose, write if(condition, a, b).",
    r"[TI]\s*[(\[]": "To truncate, write truncate(law, low, high), with inf for an open end.",
    r"in\b|[{}]": "A model has no loops or blocks: each statement about the data holds for every row.",
    r"\.[^\W\d]": "A name with a dot takes back-quotes, as in `log.dose`. Functions need no prefix.",
}


def syntax_hint(rest: str) -> str:
    """A sentence that gives our way to write what the text goes on with."""
    return next((f" {ours}" for theirs, ours in _SYNTAX.items() if re.match(theirs, rest)), "")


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
