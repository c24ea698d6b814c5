"""One-sided hypotheses, and whether an answer depends on which sample comes first."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exactbayes.errors import Error
from exactbayes.inference import Event, Experiment, Hypotheses, parse_event
from exactbayes.laws import Law, LocationScale, Region

# A law is symmetric if its quantiles at these tails, which no table of atoms would meet exactly, mirror each other.
_TAILS, _QUANTILE_ERROR = np.geomspace(1e-9, 0.4871, 24), 1e-9
_SIDES = {"greater": ">", "less": "<", "two-sided": "!=", "two.sided": "!="}


def side_as_event(side: str | None, null: str | None, experiment: Experiment) -> str | None:
    """An alternative such as "greater" as an event. Any other stays as it is."""
    if not isinstance(side, str) or side.lower() not in _SIDES:
        return side
    parameters = experiment.parameters
    event = parse_event(null or str(experiment.default_null), parameters)
    if not isinstance(event, Event) or (point := event.region.single_point) is None:
        raise Error(
            f'alternative="{side}" needs a point null. Write the event, such as "{parameters[0]} > 0".'
        )
    return f"{event.expression} {_SIDES[side.lower()]} {repr(point).removesuffix('.0')}"


def has_direction(hypotheses: Hypotheses, prior: Law | None = None) -> bool:
    """Whether the answer would change if the sign of the parameter did. Without a prior, that is symmetric."""
    for side in (hypotheses.null, hypotheses.alternative):
        if not isinstance(side.event, Event) or side.parameter is None:
            return True
        law, region = side.prior or prior, side.event.region
        mirrored = Region((-high, -low, right, left) for low, high, left, right in region.intervals)
        if mirrored != region or (law and not _is_symmetric(law)):
            return True
    return False


def require_order(levels: Sequence[str], group: Any, hypotheses: Hypotheses, prior: Law, mu: Any) -> None:
    """Refuse to choose the order of two levels where the answer depends on it."""
    if mu is not None or has_direction(hypotheses, prior):
        first, second = levels
        raise Error(
            f"This test has a direction, so say which level of {group} is x and which is y, in x - y: "
            f"levels=[{first!r}, {second!r}] or levels=[{second!r}, {first!r}]."
        )


def _is_symmetric(law: Law) -> bool:
    if isinstance(law, LocationScale):
        return bool(law.loc == 0)
    return bool(np.allclose(law.ppf(_TAILS), -law.isf(_TAILS), rtol=_QUANTILE_ERROR, atol=0))
