"""Choose the most exact way that a study allows."""

from functools import cached_property, partial

import numpy as np

from exactbayes.design.assurance import Averaging
from exactbayes.design.bridges import bridge_of
from exactbayes.design.contrast import Contrast, contrast_of
from exactbayes.design.lattice import LatticeSolver
from exactbayes.design.pairs import PairSolver
from exactbayes.design.simulation import Settings, Simulator
from exactbayes.design.single import ExtremeSolver, FixedSolver, SumSolver
from exactbayes.design.solver import Chances, Intractable, Solver, Truths
from exactbayes.design.study import Study
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.laws.algebra import TooHard


class Engine(Solver):
    """Exact where that can be done, and by simulation elsewhere."""

    def __init__(self, study: Study, settings: Settings) -> None:
        self.study, self.settings = study, settings

    def chances(self, truths: Truths) -> Chances:
        found = self._chances(truths)
        if self.study.forecast and (noise := self.study.forecast.noise):
            # Boundaries that came from simulation move the chances by about as much as their own error.
            return found._replace(method="simulation", error=float(np.hypot(found.error, noise)))
        if found.method in ("closed form", "quadrature"):
            method = found.method if self.study.sampling.is_quick else "quadrature"
            return found._replace(method=method, error=max(found.error, self.study.error))
        return found

    def _chances(self, truths: Truths) -> Chances:
        if self.exact:
            try:
                return Averaging(self.study, self.exact).chances(truths)
            except (Intractable, TooHard):
                pass
        return self.simulator.chances(truths)

    @cached_property
    def has_laws(self) -> bool:
        """Whether the rules have boundaries on one or two statistics whose laws are known."""
        if not 0 < len(self.study.statistics) <= 2:
            return False
        try:
            return bool(self.study.grids)
        except (Intractable, TooHard):
            return False

    @cached_property
    def contrast(self) -> Contrast | None:
        return contrast_of(self.study) if self.has_laws and len(self.study.statistics) == 2 else None

    @cached_property
    def exact(self) -> Solver | None:
        if self.settings.method == "simulation" or not self.has_laws:
            return None
        try:
            return self._sequential() if self.study.sequential else self._fixed()
        except (Intractable, TooHard):
            return None

    @cached_property
    def simulator(self) -> Simulator:
        study = self.study
        if self.settings.method == "exact":
            raise Error(
                "There is no exact method for this design: it needs one or two sufficient statistics with known "
                "laws, which add up from look to look. Leave out method= to simulate it."
            )
        if self.settings.method == "simulation" or not self.has_laws:
            return Simulator(study, self.settings)
        return Simulator(study, self.settings, by_boundaries=len(study.statistics) == 1)

    def _fixed(self) -> Solver:
        if len(self.study.statistics) == 1:
            return FixedSolver(self.study.partition, partial(_only_law, self.study, False))
        if self.contrast:
            return FixedSolver(self.contrast.partition, self.contrast.law)
        if self.study.sampling.has_costly_curves:
            raise Intractable
        return PairSolver(self.study)

    def _sequential(self) -> Solver:
        study = self.study
        pools, last = {statistic.pools for statistic in study.statistics}, study.statistics[-1]
        if pools == {"sum"} and all(statistic.counts for statistic in study.statistics):
            return LatticeSolver(study)
        if len(study.statistics) == 1 and last.pools in ("max", "min"):
            return ExtremeSolver(study.partition, partial(_only_law, study, True), last.pools == "max")
        if pools != {"sum"}:
            raise Intractable
        if len(study.statistics) == 1:
            partition, law_at = study.partition, partial(_only_law, study, False)
        elif self.contrast and self.contrast.is_one_process:
            partition, law_at = self.contrast.partition, partial(self.contrast.law)
        else:
            raise Intractable
        if (bridge := bridge_of(law_at(study.reference), study.sizes_of(last))) is None:
            raise Intractable
        return SumSolver(partition, law_at, bridge)


def _only_law(study: Study, increments: bool, truths: Truths) -> Law:
    return study.laws(truths, increments)[0]
