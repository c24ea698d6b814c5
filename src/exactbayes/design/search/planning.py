"""Turn a wanted power into a sample size, or into the smallest effect that a size detects."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, is_real
from exactbayes.design.boundary.partition import ACCEPT, REJECT
from exactbayes.design.chances import Chances, combined, picked
from exactbayes.design.methods.beliefs import Belief
from exactbayes.design.methods.evaluator import Evaluator, evaluator_for
from exactbayes.design.methods.paths import Paths
from exactbayes.design.methods.simulation import Settings, Simulator, standard_error
from exactbayes.design.search.smallest_n import Search
from exactbayes.design.search.space import parameter_grid
from exactbayes.design.study.closure import holds, names_in
from exactbayes.design.study.inputs import LARGEST_N, Schedule, require_names
from exactbayes.design.study.plan import Plan
from exactbayes.design.study.scenario import Scenario
from exactbayes.design.tolerances import BOUNDARY_ERROR, SAME_VALUE
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Condition
from exactbayes.inference.events import join
from exactbayes.laws import Law, Poisson
from exactbayes.numerics.roots import find_root

_LARGEST_CHEAP = 10**9
# A change in a chance that a simulation can show, and that a planner would care about.
_NOTICEABLE = 1e-3
# And one that it cannot.
_UNSEEN = 1e-6
# Several counts share the boundary, so its teeth are short.
_TOOTH_OF_PATHS = 2.0
# A handful of rows may leave the posterior improper, or so far from a bell that each needs a fit of its own.
_FIRST_OF_ROWS = 32
# How many studies are simulated, in turn, to show that a size falls short by so many standard errors.
_SCOUTS, _SURE = (100, 500, 2000), 4
_OUTCOMES = {REJECT: "rejecting", ACCEPT: "accepting"}


def outcome_code(plan: Plan, outcome: str) -> int:
    if outcome not in ("reject", "accept"):
        raise Error(f'outcome= is "reject" or "accept", not {outcome!r}.')
    if getattr(plan, outcome) is None:
        raise Error(
            f"The design has no rule to {outcome}, so no sample size helps. Give the Design {outcome}=."
        )
    return REJECT if outcome == "reject" else ACCEPT


def _positive(value: Any) -> bool:
    return is_real(value) and 1e-6 <= float(value) <= 1e6


def allocation(groups: tuple[str, ...], ratio: Any) -> Floats:
    """Each group's size over the first's."""
    if ratio is None:
        return np.ones(len(groups))
    if isinstance(ratio, Mapping):
        require_names(ratio, groups, "ratio=", "group")
        shares = [ratio[group] for group in groups]
    elif len(groups) == 2:
        shares = [1, ratio]
    else:
        raise Error(f"A number as ratio= needs two groups, and this experiment has {len(groups)}.")
    if not all(map(_positive, shares)):
        raise Error(f"ratio= must be positive, between 1e-6 and 1e6, not {ratio!r}.")
    return np.array([share / shares[0] for share in shares], dtype=float)


def look_fractions(looks: Any) -> Floats | None:
    if looks is None:
        return None
    if isinstance(looks, Integral) and 1 <= int(looks) <= 1000:
        return np.arange(1, int(looks) + 1) / int(looks)
    if isinstance(looks, list | tuple | np.ndarray) and len(looks) and all(map(_positive, looks)):
        fractions = np.array(looks, dtype=float)
        if (np.diff(fractions) > 0).all() and fractions[-1] == 1:
            return fractions
    raise Error(
        "Here looks= is a number of equally spaced looks, or increasing fractions of n that end with 1."
    )


@dataclass
class Sizing:
    """The studies that one plan gives as the first group's size varies."""

    plan: Plan
    scenario: Scenario
    settings: Settings
    outcome: int
    ratios: Floats
    fractions: Floats | None
    events: Any = None
    """Counts of events, or their fractions of all who are enrolled."""
    times: Any = None
    found: list[Chances] = field(default_factory=list)

    def schedule(self, n: Floats) -> Schedule:
        first = n if self.fractions is None else n * self.fractions
        sizes = np.ceil(self.ratios[:, None] * first * (1 - SAME_VALUE / 10))
        schedule = Schedule(
            self.plan.sampling.groups, sizes, self.fractions is not None, () if len(n) == 1 else n.shape
        )
        if not self.plan.trial.accrual:
            return schedule
        events = (
            np.ceil(np.multiply(self.events, sizes.sum() * (1 - SAME_VALUE / 10)))
            if self._has_shares
            else self.events
        )
        return schedule.timed(events, self.times)

    @property
    def _has_shares(self) -> bool:
        return self.events is not None and bool(np.max(self.events) <= 1 and np.min(self.events) < 1)

    def evaluator(self, n: Floats) -> Evaluator:
        return evaluator_for(self.plan, self.schedule(n), self.scenario.truths, self.settings)

    def power_at(self, n: Floats) -> Floats:
        is_each_alone = self.fractions is not None or self.plan.trial.accrual
        found = [
            self.evaluator(batch).chances(self.scenario.truths)
            for batch in (n[:, None] if is_each_alone else [n])
        ]
        self.found += found
        powers = [each.values[self.outcome, :, 0] for each in found]
        return np.sum(powers, axis=1) if is_each_alone else powers[0]

    def may_reach(self, power: float, n: float) -> bool:
        """From no more simulated studies than it takes to show that this size falls short."""
        study, truths = self.evaluator(np.array([float(n)])).study, self.scenario.truths
        for count in (
            each for each in _SCOUTS if each < (self.settings.replicates or np.inf) or each == _SCOUTS[0]
        ):
            settings = replace(self.settings, replicates=count, is_limited=False)
            chance = Simulator(study, settings).chances(truths).values[self.outcome].sum()
            if chance + _SURE * standard_error(power, count) < power:
                return False
        return True

    def search(self, power: float, max_n: Any) -> tuple[Search, Chances]:
        sampling = self.plan.sampling
        gap = 1 if self.fractions is None else np.diff(self.fractions, prepend=0).min()
        first_share = 1 if self.fractions is None else self.fractions[0]
        least = max(sampling.smallest_size / first_share, 1 / gap) / min(self.ratios.min(), 1)
        if self.events is not None:
            fewest = (
                1 / np.diff(np.ravel(self.events), prepend=0).min()
                if self._has_shares
                else np.max(self.events)
            )
            least = max(least, fewest / self.ratios.sum())
        smallest = int(np.ceil(least * (1 - 10 * SAME_VALUE)))
        evaluator = self.evaluator(np.array([10.0 * smallest]))
        exact = self.settings.method != "simulation" and evaluator.has_laws
        cheap = exact and len(sampling.statistics) == 1 and sampling.is_quick and self.fractions is None
        counts = exact and any(statistic.counts for statistic in sampling.statistics)
        largest = _LARGEST_CHEAP if cheap or (exact and not counts) else 10**6 if exact else 10**4
        limit = self._limit() + _NOTICEABLE if max_n is None and not cheap and power >= 0.5 else 1.0
        if max_n is not None:
            if not isinstance(max_n, Real) or not smallest <= float(max_n) <= LARGEST_N:
                raise Error(f"max_n= must be from {smallest} to {LARGEST_N:g}, not {max_n!r}.")
            largest = int(float(max_n))
        enrollable = max(self._enrollable(evaluator.study.schedule), smallest)
        largest = int(min(largest, enrollable))
        has_teeth = counts or (not exact and isinstance(evaluator.exact, Paths))
        start = None if sampling.statistics else _FIRST_OF_ROWS
        search = Search(
            self.power_at, power, smallest, largest, cheap, self._period if has_teeth else None, start, limit
        )
        search.may_reach = partial(self.may_reach, power)
        try:
            search.run(may_give_up=max_n is None)
        except Error:
            # The small sizes that are tried for an assurance beyond its limit may have no posterior.
            if limit >= power or search.first is not None:
                raise
        if search.first is None and limit < power:
            raise Error(
                f"As n grows, the chance of {_OUTCOMES[self.outcome]} tends to at most {limit - _NOTICEABLE:.2f}, "
                f"which is the design prior's probability that the rule's claim is true, and is short of {power:g}. "
                f"Wrong decisions do not make that up at any size tried, up to {search.furthest:,.0f}. Ask for less, "
                "or change the prior. max_n= searches further."
            )
        if search.first is None:
            raise _out_of_reach(search, _OUTCOMES[self.outcome], enrollable)
        return search, combined(search.power, self.found)

    def _limit(self) -> float:
        """At most the assurance of an endless study, whose posterior is sure of whatever is true."""
        plan, truths = self.plan, self.scenario.truths
        if (
            plan.trial.roster.truth
            or plan.sampling.depends_on_size
            or not (belief := Belief(plan, truths)).drawn
        ):
            return 1.0
        _, nodes = islice(belief.samples(list(belief.parameters)), 2)

        def may_hold(arm: Plan, condition: Condition) -> Any:
            event = plan.restated(claim) if (claim := _claim(arm, condition)) else None
            return holds(event, nodes.truths) if event and names_in(event) <= nodes.truths.keys() else True

        arms = []
        for arm in plan.arms.values():
            side = arm.reject if self.outcome == REJECT else arm.accept
            rules = filter(None, side if isinstance(side, tuple) else [side])
            met = (rule.combine([may_hold(arm, each) for each in rule.conditions]) for rule in rules)
            arms.append(reduce(np.logical_or, met, nodes.weights < 0))
        return float(nodes.weights @ (np.any if self.outcome == REJECT else np.all)(arms, axis=0))

    def _enrollable(self, schedule: Schedule) -> float:
        """The n beyond which no one more enters by the last date. A level that stops leaves its entrants to others."""
        if schedule.times is None or self.plan.trial.accrual is None:
            return np.inf
        entrants = Poisson(self.plan.trial.accrual.expected(schedule.times.max())).isf(_UNSEEN)
        return float(np.ceil(entrants / (self.ratios.min() if self.plan.is_by_level else self.ratios.sum())))

    def _period(self, n: float) -> float:
        """A boundary moves by one count in about as many observations as it takes to see the rarer outcome."""
        study = self.evaluator(np.array([n])).study
        if len(study.statistics) not in (1, 2):
            return _TOOTH_OF_PATHS
        return float(
            n / max(sum(law.var()[-1, 0] for law in study.laws(study.reference) if law.is_discrete), 1)
        )


def _claim(plan: Plan, condition: Condition) -> AnyEvent | None:
    """The event for which a condition asks at least even odds, if it does."""
    name, is_above = condition.name, condition.op.startswith(">")
    even = 0.5 if condition.is_probability else 1.0
    if condition.moving or condition.op in ("=", "!="):
        return None
    if not (condition.threshold >= even if is_above else condition.threshold <= even):
        return None
    if name == "P":
        event = plan.experiment.event(condition.quantity.children[0])
        return event if is_above else ~event
    if name in ("p0", "bf01", "p1", "bf10") and plan.hypotheses and plan.hypotheses.null.event:
        null, other = plan.hypotheses.null.event, plan.hypotheses.alternative.event
        # A truth that is in neither may favour either.
        return other and (join("or", null, ~other) if is_above == (name in ("p0", "bf01")) else ~null)
    return None


def _out_of_reach(search: Search, outcome: str, enrollable: float) -> Error:
    best = int(search.power.argmax())
    most, last = search.power[best], search.power[-1]
    if search.n[-1] >= enrollable:
        where = "as no more can enrol by the last of times=; a later date or a faster accrual= may help"
    elif search.n[-1] < search.largest and search.ceiling:
        where = f"at that n, and it is levelling off near {search.ceiling:.2g}; max_n= tries larger sizes"
    elif (
        last > search.power[np.searchsorted(search.n, search.largest / 3, side="right") - 1] + 2 * _NOTICEABLE
    ):
        where = f"at n = {search.n[best]:.0f}; the chance is still rising at the limit, so raise max_n="
    elif search.largest < _LARGEST_CHEAP:
        where = f"at n = {search.n[best]:.0f}; max_n= tries larger sizes"
    elif last < most * (1 - _NOTICEABLE):
        where = f"at n = {search.n[best]:.0f}; more data lower it"
    else:
        where = "however large n is"
    return Error(
        f"No n up to {search.n[-1]:,.0f} gives a chance of {search.target:g} of {outcome}. The most that can be had is "
        f"{most:.4g}, {where}. Ask for less, or change the rule or the truth."
    )


def detectable(
    evaluator: Evaluator, scenario: Scenario, name: str, power: float
) -> tuple[float | None, float | None, Chances]:
    """The values below and above the null, and nearest to it, at which the chance of rejecting reaches `power`."""
    found: list[Chances] = []

    def excess(values: Floats, _: object = None) -> Floats:
        truths = picked(scenario.truths, np.zeros(len(values), dtype=np.intp))
        found.append(evaluator.chances({**truths, name: values}))
        return np.asarray(found[-1].values[REJECT].sum(axis=0) - power)

    if name in evaluator.study.sampling.whole:
        raise Error(
            f"{name} takes whole values, so no value has just that power. Ask for the power at several of them."
        )
    grid = parameter_grid(evaluator, name, 97 if evaluator.exact else 9)
    gaps = excess(grid)
    left = np.flatnonzero((gaps[:-1] < 0) != (gaps[1:] < 0))
    tolerance = (grid[left + 1] - grid[left]) * (BOUNDARY_ERROR if evaluator.exact else 3 * _NOTICEABLE)
    roots = find_root(
        excess, grid[left], grid[left + 1], args=(left,), atol=tolerance, values=(gaps[left], gaps[left + 1])
    )
    wanted = np.ones(len(roots), dtype=bool)
    if nulls := evaluator.study.plan.true_nulls:
        event = join("and", *nulls)
        others = {
            other: value.median() if isinstance(value, Law) else value
            for other, value in scenario.truths.items()
        }
        definitions = evaluator.study.sampling.definitions
        in_null = event.holds(definitions.solved(others | {name: roots}))
        wanted = ~np.broadcast_to(in_null, roots.shape)
    below, above = roots[wanted & (gaps[left] >= 0)], roots[wanted & (gaps[left] < 0)]
    if not wanted.any():
        raise Error(
            f"No value of {name} outside the null has a chance of just {power:g} at this sample size: the chance runs "
            f"from {gaps.min() + power:.4g} to {gaps.max() + power:.4g}. Change n or the power."
        )
    return (
        float(below[-1]) if below.size else None,
        float(above[0]) if above.size else None,
        combined(roots, found),
    )
