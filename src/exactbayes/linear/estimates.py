"""The joint posterior of coefficients, cell means or predictions, as a table with a row for each."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import find_label
from exactbayes.engine.accuracy import STANDARD_ERROR, TAIL_STANDARD_ERROR, Unresolved
from exactbayes.engine.joint import sobol
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event, Evidence, Hypothesis, Posterior, Weight, with_keys
from exactbayes.inference.checks.rows import RowModel
from exactbayes.inference.events import one_by_one
from exactbayes.inference.hypotheses import checked_probability
from exactbayes.laws import Law, inputs
from exactbayes.laws.algebra import law_of
from exactbayes.linear.averaging import LinearCombination
from exactbayes.linear.parameters import Parameters, replaced
from exactbayes.notation import Index, Name, Node, free_names, walk
from exactbayes.results import DataUsed, Derivation, Method, Step, least_exact

_ROWS_FOR_ERROR = 40
# Rows times nodes.
_CELLS_AT_ONCE = 1 << 21
# The points in each run, for an event on several sums.
_SAMPLING_STOPS = (256, 1024, 4096, 16384)


class Estimates(Posterior):
    """A `Posterior` with a row for each parameter. `estimates["wt"]` or `estimates["OJ", 0.5]` is that row's `Law`.

    Predictions are found by position, from 0. Any other text is an expression in the `parameters`.

    Attributes:
        title: What is estimated.
        basis: The model, or that the models are averaged.
        keys: The columns that say what each row is.
        mean: The posterior means. `sd`, `low` and `high` are there too.
        level: The probability of the equal-tailed intervals from `low` to `high`.
    """

    experiment: Parameters

    def __init__(
        self,
        title: str,
        parameters: Parameters,
        level: float,
        extra: Mapping[str, Any] | None = None,
        new_data: DataUsed | None = None,
    ) -> None:
        comparison, model = parameters.comparison, parameters.model
        self.title, self.experiment, self.keys, self.parent = title, parameters, parameters.keys, comparison
        named = None if model is None else comparison.space[comparison.index(model)]
        self.basis = f"in the model {named}" if named else "averaged over the models"
        self.level, self._extra = checked_probability(level, "level"), dict(extra or {})
        self.data = [*comparison.data, *filter(None, [new_data])]
        self._average = comparison.average(parameters.models, model)
        self._block = max(_CELLS_AT_ONCE // len(self._average.rule.points), 1)
        self._laws: dict[int, Law] = {}
        self._summaries = np.empty((0, 3))
        self._latest: tuple[int, Floats] | None = None

    def __len__(self) -> int:
        return len(self.experiment.rows)

    def __iter__(self) -> Any:
        return map(self.law, range(len(self)))

    def __getitem__(self, key: Any) -> Law:
        if isinstance(key, int) and isinstance(self.keys.get("row"), range) and abs(key + 0.5) < len(self):
            return self.law(key % len(self))
        try:
            row = self._row_labelled(key if isinstance(key, tuple) else (key,))
        except Error:
            if not (isinstance(key, str) and self.experiment.is_mentioned_in(key)):
                raise
            row = None
        return super().__getitem__(key) if row is None else self.law(row)

    def _row_labelled(self, wanted: tuple[Any, ...]) -> int:
        if len(wanted) != len(self.keys):
            raise Error(f"Pick a row by its {' and '.join(self.keys)}.")
        found = np.ones(len(self), bool)
        for label, (name, column) in zip(wanted, self.keys.items(), strict=True):
            labels = list(map(str, column))
            levels = list(dict.fromkeys(labels))
            found &= np.array(labels) == levels[find_label(label, levels, name)]
        return int(found.argmax())

    def law(self, row: int) -> Law:
        """The law in a row, counted from 0."""
        if row not in self._laws:
            self._laws[row] = self._law_at(row)
        return self._laws[row]

    def _law_at(self, row: int) -> Law:
        contrast = LinearCombination(self.experiment.rows[row], self.experiment.noise)
        block, within = divmod(row % len(self), self._block)
        return self._average.law(contrast, self._students(block)[within])

    def _students(self, block: int) -> Floats:
        """Many rows cost little more than one, so they are worked out a block at a time."""
        if self._latest is None or self._latest[0] != block:
            given, rows = self.experiment, slice(block * self._block, (block + 1) * self._block)
            self._latest = (
                block,
                given.models.students(self._average.rule.points, given.rows[rows], given.noise),
            )
        return self._latest[1]

    def law_of(self, expression: Node) -> Law:
        given = self.experiment
        if (weights := given.weights_of(expression)) is not None:
            if np.count_nonzero(weights) == 1 == weights[:-1].sum():
                return copy(self.law(int(weights.argmax())))
            noise = given.noise * float(weights[:-1] @ weights[:-1])
            return self._average.law(LinearCombination(given.row_for(weights), noise, weights[-1]))
        parts = dict(given.linear_parts(expression)).keys()
        leaves = {
            each
            for part in parts
            for each in walk(part)
            if isinstance(each, Name | Index) and free_names(each)
        }
        inner, *others = min(parts, leaves, key=len) or [expression]
        if others or inner is expression:
            raise expression.refuse(
                "These estimates give the law of a sum of their parameters, and of any function of one such sum. "
                "For anything else, use prob() or sample()."
            )
        return law_of(replaced(expression, {inner: "part"}), {"part": self.law_of(inner)})

    def log_prob_of(self, event: AnyEvent) -> float:
        return float(self._weight_of(event).log)

    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        assert hypothesis.event is not None
        return self._weight_of(hypothesis.event)

    def _weight_of(self, event: AnyEvent) -> Weight:
        event = one_by_one(event.map(self.experiment.spelt_out))
        parts = dict(part for each in event.events for part in self.experiment.linear_parts(each.expression))
        if isinstance(event, Event) and len(parts) == 1:
            law = self.law_of(event.expression)
            return Weight(law.log_prob(event.region), law.error, law.method)
        return self._counted(event, parts)

    def _counted(self, event: AnyEvent, parts: dict[Node, Floats]) -> Weight:
        """An event on several sums, by quasi-Monte Carlo over the nodes, σ and the effects."""
        given, weights = self.experiment, np.array([*parts.values()])
        rows = np.array([given.row_for(each) for each in weights])
        noises = given.noise * np.linalg.qr(weights[:, :-1].T, mode="r")
        size, names = len(noises) + 2 + rows.shape[1], {part: str(place) for place, part in enumerate(parts)}
        in_sums = event.map(lambda node: replaced(node, names))
        for stop in _SAMPLING_STOPS if size <= sobol.MOST_DIMENSIONS else ():
            normals = sobol.normal_points(range(size), 0, stop).reshape(-1, size)
            sigmas, effects = self._average.effects(normals[:, : -len(noises)])
            sums = effects @ rows.T + sigmas[:, None] * (normals[:, -len(noises) :] @ noises) + weights[:, -1]
            holds = in_sums.holds(dict(zip(names.values(), sums.T, strict=True)))
            shares = holds.reshape(sobol.RUNS, -1).mean(axis=1)
            share, error = shares.mean(), max(shares.std(ddof=1) / np.sqrt(sobol.RUNS), 1 / len(normals))
            if error <= min(STANDARD_ERROR / 2, TAIL_STANDARD_ERROR * share):
                return Weight(np.log(share), error / share + self._average.error, "quasi-Monte Carlo")
        raise Unresolved(
            f"The event {event} is too rare, or has too many effects, for quasi-Monte Carlo to find. "
            "Ask about one sum of the parameters at a time."
        )

    def sample(self, size: int = 1000, rng: Any = None) -> dict[str, Any]:
        given, generator = self.experiment, inputs.generator(rng)
        normals = generator.standard_normal((*inputs.size((size,), ()), 2 + given.rows.shape[1]))
        sigmas, effects = self._average.effects(normals)
        # Unlike a matrix product, this gives means that a model holds equal the very same value.
        draws = np.einsum("ij,kj->ik", given.rows, effects)
        if given.noise:
            draws += sigmas * generator.standard_normal(draws.shape)
        return dict(zip(self.parameters, draws, strict=True))

    @property
    def constants(self) -> Mapping[str, float]:
        return self.experiment.comparison.scales

    def with_constants(self, **constants: float) -> "Estimates":
        given = self.experiment
        comparison = given.comparison.rescaled(constants)
        return Estimates(
            self.title,
            Parameters(comparison, given.model, given.symbol, given.keys, given.rows, given.noise),
            self.level,
        )

    @property
    def batch_keys(self) -> Mapping[str, Any]:
        return {}

    def evidence(self) -> Evidence:
        raise Error("The intercept and the noise have improper priors, so there is no evidence. Use bf().")

    def predict(self, statistic: str, m: Any = 1, **covariates: Any) -> Law:
        raise Error("These estimates are of fixed rows. For new ones, call predict() on a regression itself.")

    def row_model(self) -> RowModel:
        return self.experiment.comparison.row_model(self.experiment.model)

    def update(self, **data: Any) -> Posterior:
        raise Error("The prior of these effects depends on the design. Run the analysis on all of the data.")

    def explain(self) -> Derivation:
        """The derivation of the analysis, and the average over it."""
        text = f"Given a model and its g's, each row is Student's t. Its law is their mixture, {self.basis}."
        return Derivation((*self.experiment.comparison.explain().steps, Step("Mix the t laws", text)))

    @property
    def method(self) -> Method:
        return least_exact(*(law.method for law in map(self.law, range(len(self))[:_ROWS_FOR_ERROR])))

    @property
    def error(self) -> float:
        """The largest among the first rows."""
        return max(float(law.error) for law in map(self.law, range(len(self))[:_ROWS_FOR_ERROR]))

    @cached_property
    def mean(self) -> Floats:
        given, rule = self.experiment, self._average.rule
        if len(self) <= self._block:
            offsets = self._students(0)[..., 0] @ rule.weights
        else:
            offsets = given.rows @ self._average.mean_effects()
        return np.asarray(given.rows[:, 0] * given.models.centre + offsets)

    @property
    def sd(self) -> Floats:
        return np.asarray(self.table()["sd"])

    @property
    def low(self) -> Floats:
        return np.asarray(self.table()["low"])

    @property
    def high(self) -> Floats:
        return np.asarray(self.table()["high"])

    def table(self, rows: int | None = None) -> dict[str, Any]:
        """The estimates as columns. `rows` keeps only so many."""
        tail, count = (1 - self.level) / 2, len(range(len(self))[:rows])
        while (done := len(self._summaries)) < count:
            block, start = divmod(done, self._block)
            students = self._students(block)[start : start + count - done]
            found = self._average.summaries(self.experiment.rows[done : done + len(students)], students, tail)
            for row in np.flatnonzero(np.isnan(found).any(axis=1)).tolist():
                # A law may hold thousands of nodes, so only the first are kept.
                law = (self.law if done + row < _ROWS_FOR_ERROR else self._law_at)(done + row)
                found[row] = law.std(), *law.ppf([tail, 1 - tail])
            self._summaries = np.vstack([self._summaries, found])
        sd, low, high = self._summaries[:count].T.copy()
        columns = {"mean": self.mean[:rows], "sd": sd, "low": low, "high": high}
        extra = {name: column[:rows] for name, column in self._extra.items()}
        return with_keys({name: list(column[:rows]) for name, column in self.keys.items()}, columns | extra)

    def _fields(self) -> dict[str, Any]:
        return {**self.table(), "level": self.level, "basis": self.basis}
