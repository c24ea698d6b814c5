"""The small languages of options: lists and ranges of numbers, and `name=value`."""

import math
from collections.abc import Sequence
from typing import Any

from exactbayes.errors import Error

MAX_RANGE = 1_000_000
# 0.3/0.1 is just under 3, and 0:0.3:0.1 must still reach its end.
_SHORT_BY_ROUNDING = 1e-9


def number(text: str) -> float:
    """A number, or arithmetic such as `1/3`."""
    try:
        value = float(text)
    except ValueError:
        from exactbayes.notation import evaluate, parse_expression

        evaluated = evaluate(parse_expression(text), {})
        value = math.nan if evaluated.ndim else float(evaluated)
    if math.isnan(value):
        raise Error(f"Expected a number, not {text}.")
    return value


def numbers(text: str) -> Any:
    """`3` as a float; `1,2,5` or `0.5:10:0.25` (from, to and by, with both ends) as an array."""
    import numpy as np

    if "," not in text and ":" not in text:
        return number(text)
    return np.concatenate([_range(part) if ":" in part else [number(part)] for part in text.split(",")])


def assignments(texts: Sequence[str] | None, option: str) -> dict[str, str]:
    """Each `name=value` of a repeated option."""
    found: dict[str, str] = {}
    for text in texts or ():
        name, sign, value = (part.strip() for part in text.partition("="))
        if not (name and sign and value):
            raise Error(f"{option} takes name=value, not {text}.")
        if name in found:
            raise Error(f"{option} gives {name} twice.")
        found[name] = value
    return found


def without_options(given: dict[str, Any], *taken: str) -> dict[str, Any]:
    """Keyword arguments that the user named, none of which may be an option of the function that gets them."""
    for name in given.keys() & set(taken):
        raise Error(f"{name} is the name of an option, so it cannot name data here. Choose another name.")
    return given


def names(texts: Sequence[str] | None) -> list[str] | None:
    """The items of an option that is repeated, or given once with commas."""
    return (
        [name.strip() for name in texts[0].split(",")]
        if texts and len(texts) == 1
        else list(texts or ()) or None
    )


def _range(text: str) -> Any:
    import numpy as np

    start, stop, step, *extra = (*map(number, text.split(":")), 1.0)
    steps = (stop - start) / step if step else math.nan
    if len(extra) > 1 or not 0 <= steps < MAX_RANGE:
        raise Error(
            f"{text} is not a range. Write from:to or from:to:step, with fewer than {MAX_RANGE:,} steps."
        )
    # Rounding keeps 0:1:0.1 on its decimals, so that the fourth value is 0.3 and not a neighbour of it.
    return np.round(
        start + step * np.arange(int(steps + _SHORT_BY_ROUNDING) + 1), 12 - int(math.log10(abs(step)))
    )
