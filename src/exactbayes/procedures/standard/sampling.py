"""What the standard tests' data have in common before they are seen, for `Design`."""

from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error, suggest
from exactbayes.inference import Sampling
from exactbayes.notation import Node
from exactbayes.procedures.standard.experiment import StandardExperiment


class StandardSampling(Sampling):
    groups: tuple[str, ...] = ("x",)

    def __init__(self, experiment: StandardExperiment) -> None:
        self.experiment = experiment
        self.ranges = {experiment.parameters[0]: experiment.allowed}

    def determines(self, statistic: Node) -> bool:
        return False

    def literal(self, statistics: Sequence[Node] = ()) -> Sampling:
        for statistic in statistics:
            if not self.determines(statistic):
                raise statistic.refuse(
                    "A standard test does not keep this statistic. Write it as an eb.Model."
                )
        return self


def by_rejection(
    propose: Callable[[Any], tuple[Floats, Floats]], size: int, rng: np.random.Generator
) -> Floats:
    """`propose(rows)` gives a candidate for each row, and the log of the chance of keeping it."""
    draws, waiting = np.empty(size), np.arange(size)
    while waiting.size:
        draws[waiting], log_chance = propose(waiting)
        waiting = waiting[-rng.standard_exponential(waiting.size) > log_chance]
    return draws


def observed_by(observe: Callable[..., Any], data: Mapping[str, Any]) -> Any:
    known = list(signature(observe).parameters)
    for name in data:
        if name not in known:
            raise Error(
                f"This test has no data called {name}.{suggest(name, known)} It takes {', '.join(known)}."
            )
    return observe(**data)
