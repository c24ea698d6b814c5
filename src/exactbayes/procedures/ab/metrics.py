"""Several metrics of one experiment, each with its own kind of outcome and its own direction."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import find_label
from exactbayes.errors import Error
from exactbayes.inference import PosteriorBatch, with_keys
from exactbayes.inference.tables import stacked
from exactbayes.laws import Law, Stack
from exactbayes.procedures.ab.posterior import ABTest
from exactbayes.results import DataUsed, recorded


class ABMetrics(PosteriorBatch):
    """An A/B test of each metric. Numbers are as in `ABTest`, with a first axis for the metrics.

    Attributes:
        metrics: Their names.
        labels: What the data call each arm.
    """

    members: tuple[ABTest, ...]

    def __init__(self, tests: Mapping[str, ABTest]) -> None:
        self.metrics, first = tuple(tests), next(iter(tests.values()))
        for name, test in tests.items():
            same = all(np.array_equal(levels, first.keys[key]) for key, levels in test.keys.items())
            if test.labels != first.labels or not same:
                raise Error(
                    f"{name} and {self.metrics[0]} have values in different arms or segments. Test them apart."
                )
        self.members, self.experiment, self.labels = tuple(tests.values()), first.experiment, first.labels
        self.data = tuple(_in_all_arms(name, test.data) for name, test in tests.items())
        own = {key: np.tile(levels, len(tests)) for key, levels in first.keys.items()}
        names = np.repeat(np.array(self.metrics, object), np.prod(first.shape, dtype=int))
        self.keys = {"metric": names} | with_keys(own, {"metric": names})

    def metric(self, name: str) -> ABTest:
        """The test of one metric."""
        return self.members[find_label(name, self.metrics, "The test", "metric")]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.members), *self.members[0].shape)

    @property
    def prob_best(self) -> Floats:
        """Each arm's chance to be the best."""
        return np.array([test.prob_best for test in self.members])

    @property
    def expected_loss(self) -> Floats:
        """How far each arm is expected to fall short of the best, in each metric's own units."""
        return np.array([test.expected_loss for test in self.members])

    @property
    def best(self) -> Any:
        """The label of the arm that is most likely to be the best."""
        return np.array([test.best for test in self.members], dtype=object)

    @recorded
    def lift(self, arm: Any = None, over: Any = None, relative: bool | None = None) -> Law:
        """`ABTest.lift` for each metric."""
        return self._labelled(Stack([test.lift(arm, over, relative) for test in self.members]))

    def test(self, *hypotheses: Any, **options: Any) -> Any:
        raise Error(
            "Each metric has its own prior and units, so test one at a time, with metric(name).test()."
        )

    def table(self, most: int | None = None) -> dict[str, Any]:
        """`ABTest.lift_table` of each metric in turn: with two arms, a row for each metric."""
        tests = zip(self.metrics, self.members, strict=True)
        return stacked("metric", {name: test.lift_table(most) for name, test in tests})

    def _fields(self) -> dict[str, Any]:
        return {"metrics": dict(zip(self.metrics, self.members, strict=True)), "data": self.data}


def _in_all_arms(metric: str, arms: Sequence[DataUsed]) -> DataUsed:
    n, dropped = (sum(int(np.sum(getattr(used, count))) for used in arms) for count in ("n", "dropped"))
    return DataUsed(metric, n, dropped, source=arms[0].source)
