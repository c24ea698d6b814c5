"""Numbers, counts and evidence in the words that every printout uses."""

import math
import re
from typing import Any

import numpy as np

from exactbayes.quoting import file_name
from exactbayes.results import DataUsed

DIGITS = 4
_FULL_FLOAT = re.compile(r"(?<![\w.`])(?=[\d.]{15})\d+\.\d+(?:e[-+]?\d+)?(?![\w.`])")
# Jeffreys's grades, under the names of Lee and Wagenmakers.
_GRADES = ((100, "extreme"), (30, "very strong"), (10, "strong"), (3, "moderate"), (1, "anecdotal"))
_METHODS = {
    "closed form": "in closed form, with no sampling",
    "enumeration": "by enumeration: a sum over the possible outcomes, with no sampling",
    "quadrature": "by quadrature: numerical integration, with no sampling",
    "quasi-Monte Carlo": "by quasi-Monte Carlo integration",
    "simulation": "by simulation",
}


def number(value: float, digits: int = DIGITS) -> str:
    if math.isnan(value):
        return "undefined"
    if 10**digits <= abs(value) < 1e9 or (abs(value) < 1e15 and float(value).is_integer()):
        return f"{value + 0:.0f}"
    mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def from_log(log: float, digits: int = DIGITS) -> str:
    """exp(log), even past the range of a float. From a million on it has an exponent."""
    if -30 < log < math.log(1e6) or not math.isfinite(log):
        return number(math.exp(log), digits)
    exponent, fraction = divmod(log / math.log(10), 1)
    mantissa, _, carry = f"{10**fraction:.{digits - 1}e}".partition("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent) + int(carry)}"


def probability(log: float) -> str:
    """A probability from its log, which is never shown as 0 or 1 unless it is."""
    return from_log(log) if log < -1e-4 or log == 0 else "> 0.9999"


def digits_to_tell_apart(low: float, high: float) -> int:
    """Enough digits that the two ends of an interval differ in the last three."""
    if not 0 < high - low < math.inf:
        return DIGITS
    return min(max(DIGITS, 3 + int(math.log10(max(abs(low), abs(high)) / (high - low)))), 15)


def centre(value: float, low: float, high: float) -> str:
    """A mean or a median, to the digits of its interval. The rounding left of a true zero is not shown."""
    is_zero = low < 0 < high and abs(value) < 1e-10 * min(-low, high)
    return number(0.0 if is_zero else value, digits_to_tell_apart(low, high))


def interval(low: float, high: float) -> str:
    digits = digits_to_tell_apart(low, high)
    return f"[{number(low, digits)}, {number(high, digits)}]"


def with_interval(middle: float, low: float, high: float, is_positive: bool = False) -> str:
    """To the same decimal place, so that a column of them lines up. A ratio or a proportion is never shown as 0."""
    least = min(high - low, 20 * low) if is_positive else high - low
    if not (least > 1e-4 and high - low < 1e5):
        digits = digits_to_tell_apart(low, high) - 1
        return f"{number(middle, digits)} [{number(low, digits)}, {number(high, digits)}]"
    places = max(0, 1 - int(np.floor(np.log10(least))), 2 * (abs(middle) < 10 or is_positive))
    return f"{middle:z.{places}f} [{low:z.{places}f}, {high:z.{places}f}]"


def share_shown(count: int, total: int, which: str = "first") -> str:
    """Such as " (first 40 of 60)". Nothing, if all are shown."""
    return f" ({which} {count} of {total:,})" * (count < total)


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def cell(value: Any) -> str:
    """Any value as text, with no control characters but line ends."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(cell, value[:8]))}{', ...' if len(value) > 8 else ''}]"
    if value is None or isinstance(value, bool):
        return {None: "", True: "yes", False: "no"}[value]
    if isinstance(value, float):
        return number(value)
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in str(value))


def evidence_words(log_bf10: float, alternative: str = "H1", null: str = "H0") -> str:
    """Such as "strong evidence for H1"."""
    for threshold, grade in _GRADES:
        if abs(log_bf10) > math.log(threshold) + 1e-12:
            return f"{grade} evidence for {alternative if log_bf10 > 0 else null}"
    return "no evidence either way"


def data_words(used: DataUsed) -> str:
    """Such as "x: n = 30 from bus.csv (2 missing dropped)"."""
    n, dropped = np.asarray(used.n), int(np.sum(used.dropped))
    low, high = (number(float(end)) for end in (n.min(), n.max())) if n.size else ("0", "0")
    notes = [f"{dropped} missing dropped"] * bool(dropped) + [f"{used.censored} censored"] * bool(
        used.censored
    )
    notes += [f"weight {number(used.weight)}"] * (used.weight != 1)
    return "".join(
        (
            f"{used.variable}: n = {low}" + (f" to {high}" if high != low else ""),
            f" in each of {n.size:,} analyses" if n.ndim else "",
            f" from {file_name(used.source)}" if used.source else "",
            f" ({', '.join(notes)})" if notes else "",
        )
    )


def method_words(result: Any, error_of: str) -> str:
    """Such as "quadrature, error 2e-11 of the evidence"."""
    kind, size = _error(result, error_of)
    return f"{result.method}, {kind} {size}" if size else result.method


def method_sentence(result: Any, error_of: str) -> str:
    """The method and its error, for a reader who does not know the library."""
    kind, size = _error(result, error_of)
    return f"Computed {_METHODS[result.method]}." + (f" The estimated {kind} is {size}." if size else "")


def _error(result: Any, error_of: str) -> tuple[str, str]:
    largest = float(np.max(result.error, initial=0))
    kind = "standard error" if result.method in ("simulation", "quasi-Monte Carlo") else "error"
    # Only a simulation's error is absolute.
    what = "in each probability" if result.method == "simulation" else f"of {error_of}"
    return kind, f"{number(largest, 2 if largest > 1e-6 else 1)} {what}" if largest else ""


def moment_words(value: float, is_mean: bool = True) -> str:
    """Why a mean or an sd is not a number. Nothing, if it is one."""
    if math.isnan(value):
        return "both tails are too heavy" if is_mean else "there is no finite mean"
    if math.isfinite(value):
        return ""
    return f"the {'upper' if value > 0 else 'lower'} tail is too heavy" if is_mean else "a tail is too heavy"


def moments_note(means: Any, sds: Any) -> str:
    """For a table in which some are not numbers."""
    kinds = {"mean": means, "sd": sds}
    lacking = [
        name
        for name, column in kinds.items()
        if any(isinstance(x, float) and not math.isfinite(x) for x in column)
    ]
    if not lacking:
        return ""
    return f"An infinite or undefined {' or '.join(lacking)} comes of a heavy tail. The quantiles still hold."


def shortened(text: str) -> str:
    """Text in the notation, with six digits of each number that has a float's full run of them."""
    return _FULL_FLOAT.sub(
        lambda found: f"{float(found[0]):.6g}" if abs(float(found[0])) < 1e5 else f"{float(found[0]):.12g}",
        text,
    )
