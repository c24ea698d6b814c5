"""From a problem to its solution: split it, branch on what is discrete, collapse what is conjugate."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import compress, count, pairwise
from typing import NamedTuple

import numpy as np

from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.models.general.block import Block
from exactbayes.models.general.collapse import outer_unknowns
from exactbayes.models.general.fixing import (
    Fixed,
    atoms_of,
    fixing,
    may_lose_spread,
    within_gap,
    without_atoms,
)
from exactbayes.models.general.plan import collapses_of, is_outer_vector
from exactbayes.models.general.problem import Problem, Unknown
from exactbayes.models.general.solution import Cases, Solution
from exactbayes.models.general.starts import listed_values, require_within, whole_probes
from exactbayes.models.general.sticks import broken_into_sticks
from exactbayes.models.general.support import kinks, only_sorts_rows, tightened
from exactbayes.notation import Node

MOST_CASES = 2000
MOST_UNROLLED = 500
_TERMS_A_CASE, _MOST_GAPS = 20, 500
DEPTH = 36.0


class Walk(NamedTuple):
    """The values of a discrete unknown that were solved, each with its log evidence."""

    problem: Problem
    unknown: Unknown
    logs: dict[float, float]


class Solver:
    """`constants` are the laws that the model's text names, and `forced` skips the closed forms.

    The values of a discrete parameter with a wide range are followed `depth` logs down. `walked` names those.
    """

    def __init__(self, constants: Mapping[str, Law], forced: bool = False, depth: float = DEPTH) -> None:
        self.constants, self.forced, self.depth, self.cases_left = constants, forced, depth, MOST_CASES
        self.walked: dict[str, Walk] = {}

    def solve(self, problem: Problem, known: Mapping[str, Node] | None = None) -> Solution:
        """If the data are impossible, the solution's evidence is zero and it has nothing else."""
        solution = Solution((), known or {}, self.constants, cases_of_block)
        if (bounded := tightened(problem)) is None:
            return replace(solution, parts=(Cases("", ()),))
        return replace(solution, parts=tuple(self._part(each) for each in bounded.components()))

    def _part(self, problem: Problem) -> Block | Cases:
        for unknown in problem.unknowns.values():
            if unknown.is_scalar and (atoms := atoms_of(unknown)):
                return self._with_atoms(problem, unknown, atoms)
        for unknown in problem.unknowns.values():
            if unknown.is_scalar and unknown.variable.is_discrete and may_lose_spread(unknown, problem):
                return self.enumerated(problem, unknown)
        for unknown in problem.unknowns.values() if self.cases_left == MOST_CASES else ():
            if len(problem.unknowns) > 1 and (cases := self._by_gap(problem, unknown)):
                return cases
        collapses = collapses_of(problem, forced=self.forced)
        free = outer_unknowns(problem, collapses)
        for unknown in free:
            if not (unknown.is_scalar or is_outer_vector(unknown, problem, free)):
                return Cases("", (self._taken_apart(problem, unknown),))
        if (
            len(free) > 1
            and not problem.is_batch
            and (discrete := [each for each in free if each.variable.is_discrete])
        ):
            return self.enumerated(problem, min(discrete, key=lambda each: each.high - each.low))
        return Block(problem, collapses)

    def _by_gap(self, problem: Problem, unknown: Unknown) -> Cases | None:
        """A change-point that only sorts the rows has one case for each gap between them."""
        if problem.is_batch or not unknown.is_scalar or not only_sorts_rows(unknown, problem):
            return None
        edges = [unknown.low, *kinks(unknown, problem.terms, problem.fixed), unknown.high]
        gaps = [within_gap(problem, unknown, *each) for each in pairwise(edges) if len(edges) <= _MOST_GAPS]
        if not gaps or None in gaps:
            return None
        self.cases_left -= len(gaps)
        return _possible(unknown, [self.solve(each) for each in gaps if each])

    def _taken_apart(self, problem: Problem, unknown: Unknown) -> Solution:
        if unknown.levels is None:
            return replace(
                self.solve(*broken_into_sticks(problem, unknown)), pieces={unknown.name: unknown.elements}
            )
        if unknown.size > MOST_UNROLLED:
            raise Error(
                f"{unknown.name} cannot be integrated one group at a time, because it shares its rows with another "
                f"effect or with a moving bound, and it has more than {MOST_UNROLLED} groups. If the groups have no "
                "parameter in common, fit them with by=. Otherwise use MCMC."
            )
        unrolled = problem.unrolled(str(unknown.variable.index))
        pieces = {
            name: each.elements for name, each in problem.unknowns.items() if name not in unrolled.unknowns
        }
        return replace(self.solve(unrolled), pieces=pieces)

    def case(self, problem: Problem, unknown: Unknown, value: float) -> Solution:
        self.cases_left -= 1 + len(problem.terms) // _TERMS_A_CASE
        if self.cases_left < 0:
            raise Error(
                f"Enumerating {unknown.name} beside other parameters takes too many cases (the limit is "
                f"{MOST_CASES:,}, or fewer in a large model). Narrow its prior, or treat it as continuous."
            )
        return self.solve_fixed(fixing(problem, unknown.name, value, keep_prior=True))

    def solve_fixed(self, fixed: Fixed) -> Solution:
        return replace(self.solve(fixed.problem, fixed.known), pieces=fixed.pieces)

    def _with_atoms(self, problem: Problem, unknown: Unknown, atoms: list[float]) -> Cases:
        members = [self.case(problem, unknown, atom) for atom in atoms if unknown.low <= atom <= unknown.high]
        return _possible(unknown, [*members, self.solve(without_atoms(problem, unknown))])

    def enumerated(self, problem: Problem, unknown: Unknown, values: np.ndarray | None = None) -> Cases:
        """One case for each value, or for each that matters in a wide range."""
        if values is None and (listed := listed_values(unknown)) is not None and len(listed) <= MOST_CASES:
            members = [self.case(problem, unknown, float(value)) for value in listed]
            if (cases := _possible(unknown, members)).members:
                require_within(unknown, listed, np.array([each.log_evidence for each in members]))
            return cases
        if values is None and listed is not None and np.any(listed % 1):
            values = listed
        low, high = np.ceil(unknown.low), np.floor(unknown.high)
        if values is None and high - low < MOST_CASES / 4:
            values = np.arange(low, high + 1)
        if values is not None:
            return _possible(unknown, [self.case(problem, unknown, float(value)) for value in values])
        return _possible(unknown, self._walked(problem, unknown))

    def _walked(self, problem: Problem, unknown: Unknown) -> list[Solution]:
        cases: dict[float, Solution] = {}

        def log_evidence(value: float) -> float:
            cases[value] = self.case(problem, unknown, value)
            return cases[value].log_evidence

        probes = whole_probes(unknown, problem).tolist()
        logs = self.around_peaks(log_evidence, probes, unknown.low, unknown.high)
        self.walked[unknown.name] = Walk(problem, unknown, logs)
        return [cases[value] for value in sorted(cases)]

    def around_peaks(
        self, log_evidence: Callable[[float], float], probes: list[float], low: float, high: float
    ) -> dict[float, float]:
        """Walk down from each peak among the probes, since valleys may lie between them."""
        found = {value: log_evidence(value) for value in probes}
        logs = np.array([-np.inf, *found.values(), -np.inf])
        best, is_peak = logs.max(), (logs[1:-1] > logs[:-2]) & (logs[1:-1] >= logs[2:])
        for start in list(compress(probes, is_peak)) or [probes[len(probes) // 2]]:
            for step, end in ((1, high), (-1, low)):
                before = found[start]
                for value in _outwards(start + step, step, end):
                    if value not in found:
                        found[value] = log_evidence(value)
                    if -np.inf < (log := found[value]) < min(before, best - self.depth):
                        break
                    best, before = max(best, log), log if log > -np.inf else before
        return found


def _outwards(start: float, step: int, end: float) -> Iterator[float]:
    for value in count(start, step):
        if (value - end) * step > 0:
            return
        yield value


def _possible(unknown: Unknown, members: list[Solution]) -> Cases:
    return Cases(unknown.name, tuple(each for each in members if each.log_evidence > -np.inf))


def cases_of_block(block: Block, constants: Mapping[str, Law]) -> Cases:
    """A block with one discrete outer parameter, as one case for each value that matters."""
    assert block.outer is not None
    rule, (unknown,) = block.outer.rule, block.free
    return Solver(constants).enumerated(block.problem, unknown, rule.points[rule.log_weights > -DEPTH, 0])
