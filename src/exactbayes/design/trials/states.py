"""Every course that a trial can take, from look to look, where its data are counts in a few cells.

    P(state | truth) = weight × Π_cells chance(cell | truth)^count

The weight holds all that no truth bears on: the orders in which the counts could come without a stop, and the chances
of the covariates and of the randomisation. Each look branches the states, and merges those that have the same counts
and the same decisions so far. A state's key has its counts as digits, so to add data is to add keys.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from math import comb
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.design.chances import Intractable
from exactbayes.design.tolerances import IMPOSSIBLE, MOST_STATES
from exactbayes.design.trials.cells import Cells
from exactbayes.engine.batch.grids import distinct_rows

_BRANCHES_AT_ONCE, _MOST_BRANCHES = 2**20, 2**27


class States(NamedTuple):
    """Keys, and the logs of their weights."""

    keys: Indices
    logs: Floats

    def __call__(self, which: Any) -> "States":
        return States(self.keys[which], self.logs[which])

    @staticmethod
    def joined(*parts: "States") -> "States":
        return States(*map(np.concatenate, zip(*parts, strict=True)))

    def merged(self) -> "States":
        keys, logs = self(np.argsort(self.keys, kind="stable"))
        if len(firsts := np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))) > MOST_STATES:
            raise Intractable
        return States(keys[firsts], np.logaddexp.reduceat(logs, firsts))


class Branches(NamedTuple):
    """From some of the states, a column each: the keys that they lead to, and the log weight of each step."""

    sources: Indices
    keys: Indices
    logs: Floats


class Tree:
    """How the states of one study branch."""

    def __init__(self, cells: Cells) -> None:
        self.cells, self.places = cells, cells.places
        self.is_adaptive = cells.study.plan.trial.allocate is not None
        self.randomised = (cells.places.look >= (0 if cells.start else 1)) & self.is_adaptive
        # Places that share no class multiply the data sets. That is a quick way out of all that follows.
        ways, taken = 1, np.zeros(len(cells.draws), bool)
        for options, count in sorted(self._blocks(True, None), key=lambda each: -each[1]):
            if not taken[is_own := options > -np.inf].any():
                width, taken = int(is_own[cells.classes].sum()), taken | is_own
                ways *= comb(count * int(cells.draws[is_own].min()) + width - 1, width - 1)
        if ways > MOST_STATES:
            raise Intractable
        most = sum(count * (own > -np.inf) for own, count in self._blocks(True, None)) * cells.draws
        self.bases = most[cells.classes] + 1
        *digits, self.top = np.cumprod([1, *self.bases.tolist()], dtype=object)
        # Python's own integers take over where keys would overflow.
        self.digits = np.array(digits, np.int64 if self.top * MOST_STATES < 2**63 else object)
        self.root = States(0 * self.digits[:1], np.zeros(1))

    def counts(self, keys: Indices) -> Indices:
        """A row for each key, and a column for each cell."""
        return np.asarray(keys[:, None] // self.digits % self.bases, np.intp)

    def _blocks(self, is_due: Any, is_enrolling: Flags | None) -> Iterator[tuple[Floats, int]]:
        """Those of these places that are alike: the log chances of their classes, and how many they are."""
        options, groups = self.cells.options, len(self.cells.options)
        is_on = np.ones(groups, bool) if is_enrolling is None else is_enrolling
        group = np.where(self.randomised, groups, self.places.group)
        is_due = is_due & np.append(is_on, True)[group]
        pairs, counts = np.unique([group[is_due], self.cells.kinds[is_due]], axis=1, return_counts=True)
        for (own, kind), count in zip(pairs.T, counts.tolist(), strict=True):
            yield options[own, kind] if own < groups else options[is_on, kind].max(axis=0), count

    def _step(self, options: Floats, count: int) -> States:
        """What so many participants of one class may add, for each of the classes."""
        parts = []
        for own in np.flatnonzero(options > -np.inf):
            cells, draws = np.flatnonzero(self.cells.classes == own), count * self.cells.draws[own]
            bars = np.array(list(combinations(range(draws + len(cells) - 1), len(cells) - 1)), np.intp)
            counts = np.diff(bars, prepend=-1, append=draws + len(cells) - 1) - 1
            logs = self.cells.log_orders(counts, cells) + count * options[own]
            parts.append(States(counts @ self.digits[cells], logs))
        return States.joined(*parts)

    def filled(self, states: States, is_due: Flags, is_enrolling: Flags | None = None) -> States:
        """With these places filled. A place that is randomised goes to every group that enrols, with weight 1."""
        for options, count in self._blocks(is_due, is_enrolling):
            # With more than two cells, one participant at a time makes far fewer branches.
            is_whole = np.sum((options > -np.inf)[self.cells.classes]) <= 2 and np.sum(options > -np.inf) == 1
            step = self._step(options, count if is_whole else 1)
            for _ in range(1 if is_whole else count):
                states = _reached(states, self._pairs(states.keys, np.arange(len(states.keys)), step, None))
        return states

    def _pairs(
        self, keys: Indices, sources: Indices, step: States, weights: Floats | None
    ) -> Iterator[Branches]:
        if (count := len(sources) * len(step.keys)) > _MOST_BRANCHES:
            raise Intractable
        sizes = None if weights is None else self.cells.sizes(self.counts(step.keys))
        for own in np.array_split(sources, min(1 + count // _BRANCHES_AT_ONCE, len(sources))):
            logs = np.broadcast_to(step.logs[:, None], (len(step.keys), len(own)))
            if weights is not None:
                shares = weights[own] / weights[own].sum(axis=1, keepdims=True)
                logs = (
                    logs + sizes @ np.log(shares, out=np.full(shares.shape, IMPOSSIBLE), where=shares > 0).T
                )
            yield Branches(own, step.keys[:, None] + keys[own], logs)

    def branches(
        self, keys: Indices, is_due: Flags, is_enrolling: Flags, weights: Floats | None
    ) -> Iterator[Branches]:
        """Each state has a row of which groups enrol, and one of their `weights` if they are randomised."""
        firsts, kinds = distinct_rows(is_enrolling.astype(np.intp))
        for kind, first in enumerate(firsts):
            step = self.filled(self.root, is_due, is_enrolling[first])
            yield from self._pairs(keys, np.flatnonzero(kinds == kind), step, weights)

    def after(self, states: States, row: int, is_enrolling: Flags, weights: Floats | None) -> States:
        """The states at a look, from those before it."""
        is_due = self.places.look == row
        if weights is not None:
            return _reached(states, self.branches(states.keys, is_due, is_enrolling, weights))
        firsts, kinds = distinct_rows(is_enrolling.astype(np.intp))
        parts = (self.filled(states(kinds == k), is_due, is_enrolling[at]) for k, at in enumerate(firsts))
        return States.joined(*parts).merged()


def _reached(states: States, branches: Iterator[Branches]) -> States:
    found = states(slice(0))
    for sources, keys, logs in branches:
        new = States(keys.ravel(), (logs + states.logs[sources]).ravel())
        found = States.joined(found, new(new.logs > IMPOSSIBLE / 2)).merged()
    return found


class Branching:
    """Trials that are all of the states, where an `Enrolment` has a sample. Their one value is their keys.

    `weigh` gives the weights of the randomisation, from the keys and which groups enrol.
    """

    def __init__(self, tree: Tree, weigh: Callable[[Indices, Flags], Floats]) -> None:
        self.tree, self.weigh, self.going = tree, weigh, tree.root
        self.weights: Floats | None = None
        self._ended: list[States] = []
        if tree.is_adaptive and tree.cells.start:
            self.allocate(0, [self.going.keys], np.ones((1, len(tree.cells.options)), bool))

    @property
    def states(self) -> States:
        """In the order in which they ended."""
        return States.joined(*self._ended, self.going)

    def branch(self, row: int, is_enrolling: Flags, decisions: Indices) -> Indices:
        """Go on to a look. For each new state, gives an old one that had the same column of `decisions`."""
        firsts, kinds = distinct_rows(decisions.T)
        top, (keys, logs) = self.tree.top, self.going
        marked = States(keys + kinds.astype(keys.dtype) * top, logs)
        keys, logs = self.tree.after(marked, row, is_enrolling, self.weights)
        self.going = States(keys % top, logs)
        return np.asarray(firsts[(keys // top).astype(np.intp)])

    def advance(self, row: int, is_open: Flags) -> Sequence[Indices]:
        return [self.going.keys]

    def allocate(self, row: int, values: Sequence[Indices], is_enrolling: Flags) -> None:
        self.weights = self.weigh(values[0], is_enrolling)

    def measures(self, groups: int) -> Floats:
        """As `Enrolment.measures`."""
        cells = self.tree.cells
        sizes = cells.sizes(self.tree.counts(self.going.keys)).T
        if cells.start:
            sizes = sizes + np.array(list(map(cells.start.values[0].sizes, range(groups))))
        return np.array([total := sizes.sum(axis=0), 0 * total, total, *sizes], dtype=float)

    def keep(self, which: Indices) -> None:
        self._ended.append(self.going(np.delete(np.arange(len(self.going.keys)), which)))
        self.going = self.going(which)
