"""Posteriors that were found one at a time, as one batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exactbayes.arrays import Real
from exactbayes.errors import Error
from exactbayes.inference.events import AnyEvent
from exactbayes.inference.hypotheses import Hypothesis
from exactbayes.inference.posterior import Evidence, Posterior
from exactbayes.inference.testing import Weight
from exactbayes.laws import Law, Stack, inputs
from exactbayes.notation import Node
from exactbayes.results import DataUsed, Derivation, Method, least_exact, recorded


class PosteriorBatch(Posterior):
    """Posteriors of one experiment. Each number is an array with an entry for each of `members`."""

    def __init__(self, members: Sequence[Posterior], keys: Mapping[str, Any] | None = None) -> None:
        self.members = tuple(members)
        self.keys = dict(keys or {})
        self.experiment = self.members[0].experiment
        self.data = tuple(map(_pooled, zip(*(member.data for member in self.members), strict=True)))

    @property
    def fitted_alone(self) -> int:
        """How many members have had a fit of their own so far."""
        return len(self.members)

    @property
    def method(self) -> Method:
        return least_exact(*(member.method for member in self.members))

    @property
    def error(self) -> Any:
        return np.array([member.error for member in self.members])

    @property
    def headline(self) -> tuple[str, ...]:
        shared = set.intersection(*(set(member.headline) for member in self.members))
        return tuple(name for name in self.members[0].headline if name in shared)

    def groups_of(self, name: str) -> tuple[str, dict[int, str]] | None:
        return self.members[0].groups_of(name)

    def law_of(self, expression: Node) -> Law:
        return Stack([member.law_of(expression) for member in self.members])

    def log_prob_of(self, event: AnyEvent) -> Real:
        return np.array([member.log_prob_of(event) for member in self.members])

    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        logs, errors, methods = zip(*(member.log_weight(hypothesis) for member in self.members), strict=True)
        return Weight(np.array(logs), np.array(errors), least_exact(*methods))

    def evidence(self) -> Evidence:
        each = [member.evidence() for member in self.members]
        return each[0]._replace(
            log=np.array([one.log for one in each]), error=np.array([one.error for one in each])
        )

    def observed(self, statistic: Node) -> Real:
        return np.array([member.observed(statistic) for member in self.members])

    def with_prior(self, parameter: str, prior: Law) -> Posterior:
        return PosteriorBatch([member.with_prior(parameter, prior) for member in self.members], self.keys)

    @recorded
    def predict(self, statistic: str, m: Any = 1, **covariates: Any) -> Law:
        return self._labelled(Stack([member.predict(statistic, m, **covariates) for member in self.members]))

    def sample(self, size: int = 1000, rng: Any = None) -> dict[str, Any]:
        generator = inputs.generator(rng)
        draws = [member.sample(size, generator) for member in self.members]
        return {name: np.stack([each[name] for each in draws], axis=1) for name in draws[0]}

    def update(self, **data: Any) -> Posterior:
        raise Error("A batch cannot take data in steps. Fit all of the rows at once.")

    def explain(self) -> Derivation:
        raise Error("A derivation is of one posterior, and this is a batch. Use members[i].explain().")


def _pooled(each: Sequence[DataUsed]) -> DataUsed:
    n, dropped = np.array([used.n for used in each]), np.array([used.dropped for used in each])
    return DataUsed(
        each[0].variable, n, dropped, sum(used.censored for used in each), each[0].weight, each[0].source
    )
