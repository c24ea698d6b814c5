"""One-look designs on a logistic regression. The reference lists every outcome, and integrates each on a grid."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tools.hunt.integration import Estimate
from tools.hunt.responses import log_binomial, log_normal, softplus
from tools.hunt.terms import Rng, nudged, pick, rounded, written

_DOSES = [[0, 1], [0, 10, 50], [20, 40, 60, 80], [0.001, 0.003, 0.01]]


@dataclass(frozen=True)
class Trial:
    """`repeats` patients at each row of `matrix`. The rule is that the first slope is likely to be positive."""

    matrix: Any
    repeats: int
    sds: Any
    truths: Any
    threshold: float
    category = "designs"

    @property
    def covariates(self) -> dict[str, list[float]]:
        return {f"x{k}": x.tolist() for k, x in enumerate(self.matrix.T) if k}

    @property
    def text(self) -> str:
        priors = "".join(f"b{k} ~ Normal(0, sd={written(sd)}); " for k, sd in enumerate(self.sds))
        slopes = "".join(f" + b{k}*{name}" for k, name in enumerate(self.covariates, 1))
        return f"{priors}y ~ Bernoulli(logistic(b0{slopes}))"

    @property
    def description(self) -> str:
        return f"{self.repeats} at each of {self.covariates}"

    def moved(self, rng: Rng) -> "Trial":
        return replace(self, matrix=nudged(rng, self.matrix), sds=nudged(rng, self.sds))

    def power(self) -> Estimate:
        """An outcome too close to call adds its whole chance to the error."""
        outcomes = np.array(list(itertools.product(range(self.repeats + 1), repeat=len(self.matrix))))
        chances = np.exp(log_binomial(outcomes, self.matrix @ self.truths, None, self.repeats).sum(axis=1))
        rough, fine = (self._p0(outcomes, count) for count in (20, 26))
        is_close = abs(fine - self.threshold) < 4 * abs(fine - rough) + 1e-6
        return Estimate(chances @ (fine < self.threshold), chances @ is_close + 1e-12)

    def _p0(self, outcomes: Any, count: int) -> Any:
        """Gauss-Legendre on each side of zero, out to six of the prior's sds."""
        nodes, weights = np.polynomial.legendre.leggauss(count)
        side, spacing = 1.5 * (nodes + 1) ** 2, np.log(3 * (nodes + 1) * weights)
        axis = np.append(-side, side)
        logs = np.tile(spacing, 2) + log_normal(axis, 1)
        index = np.indices([len(axis)] * len(self.sds)).reshape(len(self.sds), -1)
        eta = self.matrix @ (self.sds[:, None] * axis[index])
        common = logs[index].sum(axis=0) - self.repeats * softplus(eta).sum(axis=0)
        is_null = axis[index[1]] < 0
        masses = (np.exp(outcome @ eta + common) for outcome in outcomes)
        return np.array([mass @ is_null / mass.sum() for mass in masses])


def random_trial(rng: Rng) -> Trial:
    rows = [[1, dose] for dose in pick(rng, _DOSES)]
    if len(rows) == 2 and rng.random() < 0.7:
        rows = [[*row, older] for row in rows for older in (0, 1)]
    matrix = np.array(rows, dtype=float)
    reach = matrix.max(axis=0)
    sds = np.array([rounded(each) for each in rng.uniform(1, 2.5, len(reach)) / reach])
    truths = rng.normal(-0.5, 0.5, len(reach))
    truths[1] = pick(rng, [0, rng.uniform(1, 3)])
    repeats = int(rng.integers(3, {2: 20, 3: 9, 4: 5}[len(rows)]))
    return Trial(matrix, repeats, sds, truths / reach, pick(rng, [0.025, 0.05, 0.1, 0.2]))
