"""Numbers and statistics as the APA's manual sets them. The text is plain, so its italics are left to the writer."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from decimal import ROUND_HALF_UP, Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.display.numbers import from_log, percent
from exactbayes.display.sheet import MOST_ROWS
from exactbayes.errors import Error

if TYPE_CHECKING:
    from exactbayes.inference import Summary

BOUNDED = frozenset({"r", "rho", "tau", "p", "proportion", "r2", "cramers_v", "tau_b", "rank_biserial"})
"""What cannot pass 1, and so is written with no zero before the point."""
_SYMBOLS = {
    "cohen_d": "d",
    "cramers_v": "V",
    "chi2": "χ²",
    "r2": "R²",
    "n": "N",
    "tau_b": "τb",
    "rank_biserial": "rank-biserial r",
    "se": "SE",
    "f": "F",
}
_GREEK = {"delta": "δ", "rho": "ρ", "tau": "τ", "!=": "≠", "<=": "≤", ">=": "≥"}
_WITH_DF = ("t", "chi2", "r", "F", "f")
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_MOST_DECIMALS = 12
_DF = "df"


def decimals(value: float, places: int = 2, is_bounded: bool = False) -> str:
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if abs(value) >= 1e12 or places > _MOST_DECIMALS:
        return _power_of_ten(f"{value:.2e}")
    # A half goes away from zero, as by hand: 115/200 is .58, although its float lies just below .575.
    text = f"{Decimal(f'{value:.15g}').quantize(Decimal(10) ** -places, ROUND_HALF_UP):z,f}"
    return re.sub(r"^(-?)0\.", r"\1.", text) if is_bounded and abs(value) < 1 else text


def _power_of_ten(text: str) -> str:
    mantissa, _, exponent = text.partition("e")
    return f"{float(mantissa):.2f} × 10{str(int(exponent)).translate(_RAISED)}"


def _places_for(width: float) -> int:
    """Two, or as many as give two digits of a smaller width."""
    return max(2, 1 - math.floor(math.log10(width))) if 0 < width < math.inf else 2


def factor(log: float) -> str:
    if log == math.inf or log < math.log(1e6):
        return decimals(math.exp(log))
    return _power_of_ten(from_log(log, 3) if log > 30 else f"{math.exp(log):.2e}")


def bayes_factor(log_bf10: float) -> str:
    """Whichever of the two is at least 1."""
    return f"{'BF₁₀' if log_bf10 >= 0 else 'BF₀₁'} = {factor(abs(log_bf10))}"


def probability(value: float) -> str:
    """To follow the words "a probability"."""
    return (
        "below .001" if value < 0.001 else "above .999" if value > 0.999 else f"of {decimals(value, 3, True)}"
    )


def mean_and_sd(mean: float, sd: float) -> str:
    places = _places_for(float(sd))
    return f"M = {decimals(float(mean), places)}" + f", SD = {decimals(float(sd), places)}" * math.isfinite(
        sd
    )


def estimate(median: float, low: float, high: float, level: float = 0.95, is_bounded: bool = False) -> str:
    is_bounded &= max(-low, high) <= 1
    median_, low_, high_ = (
        decimals(each, _places_for(high - low), is_bounded) for each in (median, low, high)
    )
    return f"Mdn = {median_}, {percent(level)} CrI [{low_}, {high_}]"


def estimates(summary: Summary, analysis: str = "") -> str:
    if np.ndim(next(iter(summary.rows.values()))["median"]) or len(summary.rows) > MOST_ROWS:
        raise Error(
            "These are too many estimates for an APA sentence. Take summary() of a few, or use to_markdown()."
        )
    clauses = (
        f"for {name}, {estimate(row['median'], row['low'], row['high'], summary.level)}"
        for name, row in summary.rows.items()
    )
    return f"{f'In a {analysis}, the' if analysis else 'The'} posterior estimates were, {'; '.join(clauses)}."


def statistics(values: Mapping[str, Any]) -> list[str]:
    """Such as t(38) = 2.91. Degrees of freedom go with the statistic that has them."""

    def shown(name: str) -> str:
        value = float(values[name])
        is_count = value.is_integer() and name not in (*_WITH_DF, *BOUNDED, "cohen_d") and abs(value) < 1e12
        places = _places_for(abs(value)) if name in ("estimate", "se") else 1 if name in ("U", "W") else 2
        return f"{value:,.0f}" if is_count else decimals(value, places, name in BOUNDED)

    owner = next((name for name in _WITH_DF if name in values and "df" in values), None)
    return [
        f"{_SYMBOLS.get(name, name.replace('_', ' '))}{f'({shown(_DF)})' if name == owner else ''} = {shown(name)}"
        for name in values
        if not (owner and name == _DF)
    ]


def greek(text: Any) -> str:
    """A hypothesis or a prior, with the usual signs."""
    return re.sub(r"\b(?:delta|rho|tau)\b|[!<>]=", lambda found: _GREEK[found[0]], str(text))
