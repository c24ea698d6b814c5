"""True values and design priors, as users give them in `at=`."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, plain
from exactbayes.design.study.inputs import checked_numbers, require_names
from exactbayes.design.tolerances import LEAST_COMPLEMENT
from exactbayes.errors import Error
from exactbayes.inference import Sampling
from exactbayes.laws import Law, Point, Region
from exactbayes.laws.algebra import as_law

_MOST_CELLS = 10_000_000


@dataclass(frozen=True)
class Scenario:
    """True values and design priors. In `truths` the arrays have been broadcast to `shape` and flattened.

    Beside a design prior, a defined name stays in `truths`, to be solved for at each value that the prior takes.
    """

    given: dict[str, Any]
    truths: dict[str, Floats | Law]
    shape: tuple[int, ...]

    @property
    def texts(self) -> dict[str, Any]:
        """What was given, with each law as its text."""
        return {name: str(value) if isinstance(value, Law) else value for name, value in self.given.items()}


def scenario_of(sampling: Sampling, at: Any, every: bool = True) -> Scenario:
    given = _given(sampling, at)
    printed, labels = _labels(sampling, sampling.ranges), _labels(sampling, given)
    if not set(labels) <= set(printed):
        settled = sampling.definitions.unknowns(given)
        labels, printed = [settled.get(name, name) for name in given], list(sampling.ranges)
    require_names(labels, printed, "at=", "parameter", every)
    try:
        shape = np.broadcast_shapes(*(value.shape for value in given.values()))
    except ValueError:
        shapes = ", ".join(f"{name} has shape {value.shape}" for name, value in given.items())
        raise Error(
            f"The arrays of at= must broadcast, but {shapes}. For every pair, give one of them as a column."
        ) from None
    if not 0 < np.prod(shape) <= _MOST_CELLS:
        raise Error(f"at= must hold from 1 to {_MOST_CELLS:,} true values.")
    truths = {
        name: value if isinstance(value, Law) else np.broadcast_to(value, shape).ravel()
        for name, value in given.items()
    }
    if not (sampling.depends_on_size or any(isinstance(value, Law) for value in truths.values())):
        truths = sampling.definitions.solved(truths)
    _require_whole(sampling, truths)
    return Scenario(sampling.labelled({name: plain(value) for name, value in given.items()}), truths, shape)


def one_scenario(sampling: Sampling, at: Any, every: bool = True) -> Scenario:
    if (scenario := scenario_of(sampling, at, every)).shape:
        raise Error("Here at= takes one true value or one design prior for each parameter, not an array.")
    return scenario


def all_but_one(sampling: Sampling, at: Any) -> tuple[Scenario, str]:
    """True values that leave one parameter to be solved for, and its name. Defined names stay as they are."""
    given, definitions = _given(sampling, at), sampling.definitions
    printed, free = sampling.spelt(dict.fromkeys(_labels(sampling, sampling.ranges))), []
    for name in (sampling.ranges.keys() & printed.keys()) - given.keys():
        with suppress(Error):
            if sampling.ranges.keys() <= {*given, name, *definitions.unknowns([*given, name]).values()}:
                free.append(name)
    if len(free) != 1 or any(each.shape for each in given.values()):
        raise Error(
            "at= must give every parameter but the one to solve for, of "
            f"{', '.join(_labels(sampling, sampling.ranges))}: one true value or one design prior each."
        )
    truths = {name: each if isinstance(each, Law) else each.ravel() for name, each in given.items()}
    _require_whole(sampling, truths)
    return Scenario(sampling.labelled({k: plain(each) for k, each in given.items()}), truths, ()), free[0]


def confinements(sampling: Sampling, at: Any) -> dict[str, Floats | Law]:
    """The values listed for some parameters. Unlike those of a scenario, the lists are unrelated."""
    found: dict[str, Floats | Law] = {}
    for name, value in _given(sampling, at).items():
        if isinstance(value, Law):
            raise Error(
                f"The size is a supremum, so at= takes values of {name}, not a design prior. For an average over "
                "the null, use misleading_evidence."
            )
        if name in sampling.definitions.expressions and len(sampling.definitions.used_by(name)) > 1:
            found[name] = value.ravel()
        else:
            listed = scenario_of(sampling, {name: value}, every=False).truths
            for twice in listed.keys() & found.keys():
                raise Error(f"at= confines {twice} twice, the second time as {name}. Leave one out.")
            found |= listed
    return found


def _labels(sampling: Sampling, names: Collection[str]) -> list[str]:
    return list(sampling.labelled(dict.fromkeys(names, 1.0)))


def _given(sampling: Sampling, at: Any) -> dict[str, Floats | Law]:
    if not isinstance(at, Mapping | None):
        example = next(iter(_labels(sampling, sampling.ranges)), "p")
        raise Error(
            f'at= gives each parameter a true value or a design prior, as in at={{"{example}": 0.5}}.'
        )
    at, known = sampling.spelt(at or {}), [*sampling.ranges, *sampling.definitions.solvable]
    require_names(
        [name for name in at if name not in known], _labels(sampling, known), "at=", "parameter", False
    )
    ranges = dict.fromkeys(sampling.definitions.expressions, Region.everything()) | dict(sampling.ranges)
    return {name: _truth(name, value, ranges[name]) for name, value in at.items()}


def _require_whole(sampling: Sampling, truths: Mapping[str, Floats | Law]) -> None:
    for name in sampling.whole & truths.keys():
        values = truths[name]
        if not values.is_discrete if isinstance(values, Law) else np.any(values % 1):
            raise Error(
                f"The true value of {name} is outside the support: the likelihood needs a whole number."
            )


def _truth(name: str, value: Any, allowed: Region) -> Floats | Law:
    needs = f"the likelihood needs {allowed.describe(name)}"
    if isinstance(value, str | Law):
        law = as_law(value)
        if law.shape:
            raise Error(f"The design prior of {name} must be one law, not a batch.")
        if not isinstance(law, Point):
            # What the averaging never reaches does no harm: Normal(0.5, sd=0.02) may describe a probability.
            if (outside := law.prob(~allowed)) > LEAST_COMPLEMENT:
                low, high = allowed.bounds
                raise Error(
                    f"The design prior of {name} puts a probability of {outside:.3g} outside the support: "
                    f"{needs}. Write truncate(prior, {low:g}, {high:g})."
                )
            return law
        value = law.median()
    values = checked_numbers(
        value, f"at= gives {name} a number, an array of numbers, or one law as a design prior."
    )
    if not (inside := np.asarray(allowed.contains(values))).all():
        raise Error(f"The true value {name} = {values[~inside].flat[0]:g} is outside the support: {needs}.")
    return values
