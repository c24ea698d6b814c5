"""Where a trial's truth comes from, as weighted nodes: its design priors, or the posterior so far.

Priors are taken a variable at a time, each at its quantiles given those before it. A product rule cuts each line at the
edges of the nulls, and is the trapezoid rule in each piece's own normal score, where any law has the same tame weight.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from exactbayes.arrays import Floats, Indices
from exactbayes.design.chances import Intractable, Truths, at_medians, count_of, picked
from exactbayes.design.methods.assurance import inside, quantiles, scores_of
from exactbayes.design.study.closure import holds, names_in
from exactbayes.design.study.plan import Plan
from exactbayes.design.tolerances import FARTHEST_TRUTH, SAME_VALUE
from exactbayes.engine.joint import sobol
from exactbayes.engine.joint.sampler import rule_of
from exactbayes.engine.rule import Rule
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event
from exactbayes.inference.sampling import Believed
from exactbayes.laws import Law, Mixture, Point, Region
from exactbayes.notation import Name, evaluate, names

STEPS = 0.7 ** np.arange(24)
# Each finer rule also keeps lighter nodes, so that what was left out shows in the change.
_FIRST_WEIGHT, _LIGHTER, _LEAST_WEIGHT = 1e-8, 0.02, 1e-17
_FIRST_POINTS, _MOST_POINTS, _MOST_NODES = 2**9, 2**15, 2**21


class Nodes(NamedTuple):
    """Each node counts in the sum of its `owner`: one of a batch of truths, or one run of a `sampled` rule."""

    truths: dict[str, Any]
    weights: Floats
    owner: Indices
    sampled: Rule | None = None

    def __call__(self, which: Any) -> "Nodes":
        return Nodes(picked(self.truths, which), self.weights[which], self.owner[which], self.sampled)

    def without(self, events: Sequence[AnyEvent]) -> "Nodes":
        """Those at which none holds, of the events that they settle."""
        settled = (each for each in events if names_in(each) <= self.truths.keys())
        return self(~reduce(np.logical_or, (holds(each, self.truths) for each in settled), self.weights <= 0))


class Belief:
    """Design priors, or one case of a `posterior`.

    Attributes:
        parameters: The names still to be placed, in an order that will do, each with the parameter that it settles.
    """

    def __init__(self, plan: Plan, truths: Truths, posterior: Believed | None = None) -> None:
        self.plan, self.posterior, self.definitions = plan, posterior, plan.sampling.definitions
        truths = posterior.truths(posterior.rule.typical(1)) if posterior else truths
        self.laws = {name: each for name, each in truths.items() if isinstance(each, Law)}
        count, settled = count_of(truths), self.definitions.unknowns(truths)
        fixed = {name: np.resize(each, count) for name, each in truths.items() if not isinstance(each, Law)}
        self.start = Nodes(fixed, np.ones(count), np.arange(count))
        self.parameters = {name: name for name in self.laws if name not in settled} | settled
        self.typical = self.definitions.solved(at_medians(self.laws | fixed))
        fresh = self._fresh(self.typical) if set(plan.sampling.elements) - self.typical.keys() else {}
        self.parameters |= {name: name for name in fresh}
        self.typical |= {name: np.resize(law.median(), count) for name, law in fresh.items()}
        self.drawn = [name for name in self.parameters if name not in fixed]

    @property
    def error(self) -> float:
        """The relative error that its own laws or rule have."""
        own = (float(np.max(law.error)) for law in self.laws.values())
        return max(own, default=self.posterior.rule.error if self.posterior else 0.0)

    @property
    def tied(self) -> float:
        """At most the chance that two variables are so near to a wall that floats cannot tell which is the larger."""
        walls = ((law, np.array(law.support())) for law in self.laws.values() if not law.has_atoms)
        near = ((law, ends * (1 + np.sign(ends) * [10, -10] * SAME_VALUE)) for law, ends in walls)
        return float(sum(law.cdf(low) + law.sf(high) for law, (low, high) in near)) ** 2

    def _fresh(self, truths: dict[str, Floats]) -> dict[str, Law]:
        try:
            return self.plan.participants.priors_of_levels(truths)
        except Error:
            # A spread of zero can be drawn from, but is no law's.
            least = {name: np.where(each, each, 1 / FARTHEST_TRUTH) for name, each in truths.items()}
            return self.plan.participants.priors_of_levels(least)

    def _law(self, name: str, truths: dict[str, Floats]) -> Law:
        shared = {key: each for key, each in truths.items() if key not in self.plan.sampling.elements}
        return self.laws[name] if name in self.laws else self._fresh(shared)[name]

    def _with(self, truths: dict[str, Floats], name: str, values: Floats) -> dict[str, Floats]:
        if (law := self.laws.get(name)) is not None:
            values = inside(
                inside(values, law.domain), self.plan.sampling.ranges.get(name, Region.everything())
            )
        if name == (parameter := self.parameters[name]):
            return truths | {name: values}
        others = {each: truths[each] for each in self.definitions.used_by(name) - {parameter}}
        return truths | self.definitions.solved(others | {name: values})

    def along(
        self, name: str, truths: dict[str, Floats], events: Sequence[Event], step: float, least: float
    ) -> tuple[dict[str, Floats], Floats]:
        """One more variable at each node: flat truths, and their weights with a column for each node."""
        count, reach = count_of(truths), int(-special.ndtri(least) / step)
        if name not in self.drawn:
            return self._with(truths, name, truths[name]), np.ones((1, count))
        scores: Any = step * np.arange(-reach, reach + 1)[:, None]
        cuts = list(self._cuts(name, truths, events))
        values, weights = _on_line(self._law(name, truths), np.reshape(cuts, (-1, count)), scores)
        tiled = {key: np.tile(each, len(values)) for key, each in truths.items()}
        return self._with(tiled, name, values.ravel()), weights

    def _cuts(self, name: str, truths: dict[str, Floats], events: Sequence[Event]) -> Iterator[Floats]:
        """Where it meets an event's edge. A later variable counts where its own law jumps or ends."""
        parameter, zeros, ranges = (
            self.parameters[name],
            np.zeros(count_of(truths)),
            self.plan.sampling.ranges,
        )
        is_location = name in ranges and np.isinf(ranges[name].bounds).all()
        for event in events:
            used, marks = names(event.expression).keys(), list[dict[str, Floats]]()
            later = sorted(used - truths.keys() - {parameter})
            if parameter in used and not later:
                marks = [{}]
            elif parameter in used and len(later) == 1 and later[0] in self.laws:
                marks = [{later[0]: each + zeros} for each in _landmarks(self.laws[later[0]])]
            elif is_location and len(used) == len(later) == 1 and later[0] not in ranges:
                # An effect that is drawn afresh piles up at its location as its spread vanishes.
                yield from (each + zeros for each in self._roots(event, later[0], {}))
            for at in (truths | mark for mark in marks):
                for roots in self._roots(event, parameter, {each: at[each] for each in used - {parameter}}):
                    found = evaluate(
                        self.definitions.expressions.get(name, Name(name)), at | {parameter: roots}
                    )
                    yield np.where(np.isfinite(roots), found, np.inf) + zeros

    def _roots(self, event: Event, parameter: str, others: dict[str, Floats]) -> Iterator[Floats]:
        zeros = np.zeros(count_of(others))
        for edge in event.region.edges:
            yield np.fmin(self.definitions.inverse(event.expression, parameter, edge + zeros, others), np.inf)

    def products(
        self, outer: Sequence[str], events: Sequence[Event], barred: Sequence[AnyEvent]
    ) -> Iterator[Nodes]:
        """Ever finer rules over these variables, without the nodes at which a `barred` event holds."""
        if self.posterior:
            yield from (
                () if self.posterior.rule.is_sampled else _of(self.posterior.rule, self.posterior.truths)
            )
            return
        for k, step in enumerate(STEPS):
            nodes, least = self.start, lightest(k)
            for name in outer:
                if name in self.drawn and len(nodes.weights) * points_on_line(step) > _MOST_NODES:
                    return
                truths, weights = self.along(name, nodes.truths, events, step, least)
                nodes = Nodes(truths, (weights * nodes.weights).ravel(), np.tile(nodes.owner, len(weights)))
                if not len(
                    (nodes := nodes(nodes.weights > least * step ** len(outer)).without(barred)).weights
                ):
                    break
            yield nodes(np.argsort(nodes.owner, kind="stable"))

    def samples(self, outer: Sequence[str]) -> Iterator[Nodes]:
        """The same on Sobol points, for one truth."""
        drawn = [name for name in outer if name in self.drawn]

        def truths(points: Floats) -> dict[str, Floats]:
            found = self.start(np.zeros(len(points), np.intp)).truths
            for name in outer:
                scores = points[None, :, drawn.index(name)] if name in drawn else None
                values = found[name] if scores is None else quantiles(self._law(name, found), scores)[0]
                found = self._with(found, name, values)
            return found

        if self.posterior:
            return _of(self.posterior.sampled(), self.posterior.truths)
        return _of(_sobol(len(drawn)), truths)


def points_on_line(step: float) -> float:
    """About how many there are in a piece."""
    return 14 / step


def lightest(refinements: int) -> float:
    return max(_FIRST_WEIGHT * _LIGHTER**refinements, _LEAST_WEIGHT)


def _sobol(size: int, before: Rule | None = None) -> Any:
    if (count := 4 * len(before.points) // sobol.RUNS if before else _FIRST_POINTS) > _MOST_POINTS:
        return None
    points = sobol.normal_points(range(size), 0, count).reshape(sobol.RUNS * count, size)
    return rule_of(points, np.zeros(len(points)), points, partial(_sobol, size))


def _of(first: Rule, truths: Callable[[Floats], dict[str, Floats]]) -> Iterator[Nodes]:
    for rule in first.refinements():
        kept = np.flatnonzero(rule.weights > _LEAST_WEIGHT)
        owner = (np.searchsorted(rule.runs, kept, side="right") - 1) * rule.is_sampled
        values = {name: np.resize(each, len(kept)) for name, each in truths(rule.points[kept]).items()}
        yield Nodes(values, rule.weights[kept], owner, rule if rule.is_sampled else None)


def _landmarks(law: Law) -> Floats:
    points = np.hstack([*law.support(), *law.breaks, law.atoms])
    return np.unique(points[np.isfinite(points)])


def _on_line(law: Law, cuts: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """A law's nodes and weights, with a column for each column of `cuts`."""
    zeros = np.zeros((1, cuts.shape[1]))
    if isinstance(law, Mixture):
        parts = [_on_line(each, cuts, scores) for each in law.laws]
        shares = (np.exp(log) * part[1] for log, part in zip(law.log_weights, parts, strict=True))
        return np.vstack([part[0] for part in parts]), np.vstack(list(shares))
    if law.is_discrete:
        atoms = np.atleast_2d(law.median()) if isinstance(law, Point) else law.atoms[:, None]
        if len(atoms) * zeros.size > _MOST_NODES:
            raise Intractable
        return atoms + zeros, law.pmf(atoms) + zeros
    own: Any = [] if law.shape else np.hstack([law.breaks, law.atoms, np.nextafter(law.atoms, -np.inf)])
    ends = np.vstack([zeros - np.inf, cuts, np.reshape(own, (-1, 1)) + zeros, zeros + np.inf])
    ends = np.sort(scores_of(law, ends), axis=0)
    masses = np.diff(special.ndtr(ends), axis=0)
    kept = masses.max(axis=1) > _LEAST_WEIGHT
    low, high, masses = ends[:-1][kept, None], ends[1:][kept, None], masses[kept, None]
    below = special.ndtr(low) + masses * special.ndtr(scores)
    above = special.ndtr(-high) + masses * special.ndtr(-scores)
    places = np.copysign(special.ndtri(np.minimum(below, above)), below - above).reshape(-1, zeros.size)
    return quantiles(law, places), (masses * special.softmax(-(scores**2) / 2)).reshape(places.shape)
