"""Values of the parameters near which a rule is likely to turn. They say where to look closely, never where to stop."""

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.design.plan import Plan
from exactbayes.design.solver import Truths
from exactbayes.engine.axis import Axis
from exactbayes.errors import Error
from exactbayes.laws import Law

_MOST = 12
_SHARES = np.array([0.5, 0.02, 0.98])
_FINE_SHARES = np.linspace(0.05, 0.95, 7)


def landmarks_of(plan: Plan, hints: Truths) -> dict[str, Floats]:
    """Columns of true values, strictly inside the ranges. The first is central, and each other moves one parameter."""
    if hints.keys() & plan.sampling.definitions.expressions.keys():
        hints = _of_parameters(plan, hints)
    each = {name: _values(plan, name, hints.get(name)) for name in plan.sampling.ranges}
    count = 1 + sum(len(values) - 1 for values in each.values())
    columns, start = {}, 1
    for name, values in each.items():
        columns[name] = np.full(count, values[0])
        columns[name][start : (start := start + len(values) - 1)] = values[1:]
    return columns


def _of_parameters(plan: Plan, hints: Truths) -> Truths:
    """Hints on defined names as hints on parameters, at the centre of each design prior."""
    centres = {name: hint.median() if isinstance(hint, Law) else hint for name, hint in hints.items()}
    try:
        solved = plan.sampling.definitions.solved(centres)
    except Error:
        # Values that only confine a search need not settle the parameters.
        return hints
    return {name: np.ravel(values) for name, values in solved.items()} | dict(hints)


def _values(plan: Plan, name: str, hint: Floats | Law | None) -> list[float]:
    values: list[float] = []
    if isinstance(hint, Law):
        values += hint.ppf(_SHARES).tolist()
    elif hint is not None:
        ordered = np.sort(hint)
        values += ordered[[len(ordered) // 2, 0, -1]].tolist()
    values += plan.thresholds[name]
    sides = (plan.hypotheses.null, plan.hypotheses.alternative) if plan.hypotheses else ()
    priors = [side.prior for side in sides if side.parameter == name and side.point is None]
    for prior in (*priors, plan.experiment.prior_of(name) if len(plan.sampling.ranges) == 1 else None):
        if prior is not None:
            values += np.ravel(prior.ppf(_FINE_SHARES if prior.has_atoms else 0.5)).tolist()
    if name in plan.sampling.whole:
        values = np.rint(values).tolist()
    low, high = plan.sampling.ranges[name].bounds
    inside = list(dict.fromkeys(value for value in values if low < value < high and abs(value) < 1e100))
    return inside[:_MOST] or [float(Axis(low, high).value(np.zeros(())))]


def centre_and_width(law: Law) -> tuple[Floats, Floats]:
    """The mean and the standard deviation, or their like where those do not exist."""
    centre, width = law.mean(), law.std()
    if np.isfinite(width).all():
        return centre, width
    centre, heavy = np.array(centre), ~np.isfinite(width)
    if (undefined := ~np.isfinite(centre)).any():
        centre[undefined] = law[undefined].median()
    with np.errstate(divide="ignore"):
        return centre, np.where(heavy, 0.4 / np.asarray(law.pdf(centre)), width)
