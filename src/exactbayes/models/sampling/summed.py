"""Studies of a model with sufficient statistics."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.errors import Error
from exactbayes.inference import Posterior, Sampling
from exactbayes.inference.cohort import Cohort, Roster
from exactbayes.inference.sampling import Sizes, State, Truth
from exactbayes.laws import GammaPower, Law, Normal
from exactbayes.laws.algebra import law_of
from exactbayes.models.binding import Batch, Data, Sums
from exactbayes.models.conjugate import ConjugatePosterior, closed_form
from exactbayes.models.graph import Observed
from exactbayes.models.sampling.finite import is_finite
from exactbayes.models.sampling.participants import RowSampling
from exactbayes.models.sampling.parts import Part, of_one_draw, pooled, sufficient_parts, sums_of
from exactbayes.models.sampling.rows import ModelSampling, require_planned_covariates
from exactbayes.models.symbolic import ONE, evaluate, point_within, to_sympy
from exactbayes.notation import ORDERED, Call, Copies, Name, Node, names

if TYPE_CHECKING:
    from exactbayes.models.model import Model

_COUNT = "number of rows"
_VALUES_AT_ONCE, _FITS_AT_ONCE = 2**20, 2048


class SummedSampling(ModelSampling):
    """The state of a study is the value of each of `parts`, which are listed by group.

    If `is_literal`, those values come from simulated rows even where their laws are known.
    """

    def __init__(self, model: "Model", parts: list[list[Part]], is_literal: bool) -> None:
        super().__init__(model)
        self.parts, self.is_literal = parts, is_literal
        self.variables = list(self.graph.observed.values())
        self.statistics = tuple(
            part.statistic(variable, group)
            for group, variable in enumerate(self.variables)
            for part in parts[group]
        )
        self.smallest_size = 1 + any(part.kind == "scatter" for each in parts for part in each)

    @classmethod
    def of(cls, model: "Model") -> "SummedSampling":
        variables = model.graph.observed.values()
        is_literal = any(
            each.covariates or each.is_vector for each in (*variables, *model.graph.parameters.values())
        )
        return cls(model, [sufficient_parts(variable) for variable in variables], is_literal)

    def _reach(self, variable: Observed, part: Part) -> tuple[float, float]:
        """The range of an extreme. Where a parameter bounds the data, its prior bounds that in turn."""
        low, high = map(float, part.bounds(variable, 1.0))
        end = variable.density.high if part.kind == "max" else variable.density.low
        if part.function.free_symbols != {variable.symbol} or len(end.free_symbols) != 1:
            return low, high
        (symbol,) = end.free_symbols
        if symbol.name not in self.ranges or (prior := self.model.prior_of(symbol.name)) is None:
            return low, high
        ends = evaluate(
            part.function.xreplace({variable.symbol: end}),
            {symbol.name: np.array(prior.support(), dtype=float)},
        )
        return (low, min(high, ends.max())) if part.kind == "max" else (max(low, ends.min()), high)

    def _by_group(self, values: Sequence[Any]) -> Iterator[tuple[Observed, list[Part], list[Any]]]:
        remaining = iter(values)
        for variable, parts in zip(self.variables, self.parts, strict=True):
            yield variable, parts, list(islice(remaining, len(parts)))

    def _data(self, sizes: Sizes, values: Sequence[Floats]) -> Data:
        groups = zip(self._by_group(values), sizes, strict=True)
        return Data(tuple(Batch(each, sums_of(each, parts, n, own)) for (each, parts, own), n in groups))

    def posterior(self, sizes: Sizes, values: Sequence[Floats]) -> Posterior:
        return self.model.posterior_of(self._data(sizes, values))

    @cached_property
    def is_quick(self) -> bool:  # type: ignore[override]
        bounds: Any = self.bounds((30.0,) * len(self.groups))
        values = [np.full(2, point_within(ends)) for ends in bounds]
        data = self._data((np.full(2, 30.0),) * len(self.groups), values)
        try:
            if closed_form(self.model, data) is not None:
                return True
        except Error:
            return True
        from exactbayes.models.general.batched import closed_together

        together = closed_together(self.model, data)
        return together is not None and together.method == "closed form"

    def marginals(self, posterior: Posterior) -> Mapping[str, Law] | None:
        if isinstance(posterior, ConjugatePosterior):
            return {name: posterior.laws[name] for name in self.ranges}
        return self.marginals_of_shares(posterior) or super().marginals(posterior)

    def bounds(self, sizes: Sizes) -> Sequence[tuple[Real, Real]]:
        return [
            self._reach(variable, part) if part.kind in ("max", "min") else part.bounds(variable, n)
            for variable, parts, n in zip(self.variables, self.parts, sizes, strict=True)
            for part in parts
        ]

    def laws(self, sizes: Sizes, truth: Truth) -> Sequence[Law] | None:
        laws = self._laws(sizes, truth) if self._probe_laws else None
        if laws and any(statistic.pools in ("max", "min") for statistic in self.statistics):
            for law, statistic, (low, high) in zip(laws, self.statistics, self.bounds(sizes), strict=True):
                if np.any(law.support()[0] < low) or np.any(law.support()[1] > high):
                    raise Error(
                        f"At these true values {statistic.name} can fall outside the support that the prior allows, "
                        "where there is no posterior. Widen the prior, or keep the true values within it."
                    )
        return laws

    def predictive(self, sizes: Sizes, truth: Mapping[str, Real | Law]) -> Sequence[Law] | None:
        uncertain = [name for name, value in truth.items() if isinstance(value, Law)]
        shared = (
            sum(len(parts) for v, parts in zip(self.variables, self.parts, strict=True) if name in v.parents)
            for name in uncertain
        )
        if not self._has_closed_forms or max(shared) > 1:
            return None
        try:
            laws = self._laws(sizes, truth)
        except Error:
            return None
        return laws if laws and all(law.method == "closed form" for law in laws) else None

    @cached_property
    def _probe_laws(self) -> list[Law] | None:
        """The laws at some size and truth, if the algebra knows them and they are independent."""
        if self.is_literal:
            return None
        probe = {
            name: np.full(1, point_within(allowed.intervals[-1][:2], 0.3))
            for name, allowed in self.ranges.items()
        }
        probe |= {name: np.ceil(probe[name]) + 1 for name in self.whole}
        try:
            laws = self._laws((np.array([[3.0]]),) * len(self.groups), probe)
        except Error:
            return None
        kinds = zip(laws or (), self.statistics, strict=False)
        return laws if all(law.is_discrete == law.has_atoms == each.counts for law, each in kinds) else None

    @cached_property
    def _has_closed_forms(self) -> bool:
        return self._probe_laws is not None and all(law.method == "closed form" for law in self._probe_laws)

    def _laws(self, sizes: Sizes, truth: Mapping[str, Real | Law]) -> list[Law] | None:
        laws: list[Law] = []
        for variable, parts, nodes, n in zip(self.variables, self.parts, self._nodes, sizes, strict=True):
            given = {**variable.laws, **{name: truth[name] for name in variable.parents}, _COUNT: n}
            if [part.kind for part in parts] == ["sum", "scatter"]:
                if not isinstance(row := law_of(nodes[0].children[0], given), Normal):
                    return None
                laws += [
                    Normal(n * row.loc, np.sqrt(n) * row.scale),
                    GammaPower((n - 1) / 2, 2 * row.scale**2),
                ]
            elif len(parts) > 1:
                return None
            else:
                laws += [law_of(node, given) for node in nodes]
        return laws

    @cached_property
    def _nodes(self) -> list[list[Node]]:
        """Each sum and extreme as an expression in draws."""
        return [
            [
                Copies(part.kind, of_one_draw(part.function, variable), Name(_COUNT))
                for part in parts
                if part.kind != "scatter"
            ]
            for variable, parts in zip(self.variables, self.parts, strict=True)
        ]

    @cached_property
    def finite_rows(self) -> RowSampling | None:
        is_summed = all(each.pools == "sum" for each in self.statistics)
        return (
            RowSampling(self.model, Roster()).finite_rows
            if is_summed and all(map(is_finite, self.variables))
            else None
        )

    def statistics_of(self, cohort: Cohort) -> Floats:
        found, count = [], cohort.group.shape[1]
        for group, (variable, parts) in enumerate(zip(self.variables, self.parts, strict=True)):
            rows = {name: each.reshape(count, -1) for name, each in cohort.columns.items()}
            rows |= {symbol.name: rows[variable.name][:, [k]] for k, symbol in enumerate(variable.symbols)}
            found += [
                np.where(cohort.group[0] == group, part.of_rows(rows, (count, 1)), 0.0) for part in parts
            ]
        return np.array(found)

    def block(self, sizes: Sizes) -> int:
        return 2**13 if self.is_quick else _FITS_AT_ONCE

    def advance(
        self, state: State | None, before: Sizes, after: Sizes, truth: Truth, rng: np.random.Generator
    ) -> State:
        studies = len(np.atleast_1d(next(iter(truth.values()))))
        added = tuple(new - old for new, old in zip(after, before, strict=True))
        laws = (
            self.laws(added, truth)
            if self._has_closed_forms and np.array(added).min() >= self.smallest_size
            else None
        )
        sampled = (
            [np.asarray(law.rvs(studies, rng), dtype=float) for law in laws]
            if laws
            else [None] * len(self.statistics)
        )
        carried: list[Floats] = []
        groups = zip(self._by_group(sampled), self._by_group(state or sampled), before, after, strict=True)
        for (variable, parts, fresh), (_, _, old), start, stop in groups:
            if state is not None and start == stop:
                carried += old
                continue
            if not laws:
                fresh = self._from_rows(variable, parts, int(start), int(stop), truth, rng)
            carried += (
                fresh if state is None else pooled(parts, old, fresh, float(start), float(stop - start))
            )
        return tuple(carried)

    def _from_rows(
        self,
        variable: Observed,
        parts: list[Part],
        start: int,
        stop: int,
        truth: Truth,
        rng: np.random.Generator,
    ) -> list[Floats]:
        studies = len(np.atleast_1d(next(iter(truth.values()))))
        if stop - start > _VALUES_AT_ONCE:
            raise Error("Simulating every row is limited to a million rows between looks. Use a smaller n.")
        so_far: list[Floats] = []
        for low in range(start, stop, step := max(1, _VALUES_AT_ONCE // studies)):
            high = min(low + step, stop)
            values: dict[str, Any] = {name: np.asarray(value)[:, None] for name, value in truth.items()}
            shape, covariates = (studies, high - low), self.covariates(variable, low, high)
            self.add_row_effects(variable, values := values | covariates, shape, repeat(rng))
            outcomes = variable.draw(values, shape, rng).reshape(*shape, -1)
            rows = {symbol.name: outcomes[..., j] for j, symbol in enumerate(variable.symbols)}
            fresh = [part.of_rows(rows | covariates, shape) for part in parts]
            so_far = pooled(parts, so_far, fresh, low - start, high - low) if so_far else fresh
        return so_far

    def observe(self, **data: Any) -> tuple[Sizes, Sequence[Floats]]:
        sizes, values = [], []
        for parts, batches in zip(self.parts, map(self.bound(data).of, self.groups), strict=True):
            (seen,) = (batch for batch in batches if batch.censoring is None)
            require_planned_covariates(self, seen)
            if len(batches) > 1 and not (len(parts) == 1 and all(_only_adds_time(each) for each in batches)):
                raise Error(
                    f"Censored values of {seen.variable.name} can enter a design only where they just add to the "
                    "total time at risk, as with exponential times to an event."
                )
            sizes.append(float(seen.n))
            for part in parts:
                each = [part.of_batch(batch) for batch in batches]
                if any(value is None for value in each):
                    name = part.statistic(seen.variable, 0).name
                    raise Error(f"The design needs {name}. Give it, or the raw values.")
                values.append(np.asarray(sum(each), dtype=float))
        return tuple(sizes), values

    def determines(self, statistic: Node) -> bool:
        batches = []
        for variable, parts in zip(self.variables, self.parts, strict=True):
            batches.append(Batch(variable, sums := Sums(np.float64(3))))
            for part in parts:
                part.record(sums, np.float64(1))
        try:
            Data(tuple(batches)).observed(self.graph, statistic)
        except Error:
            return False
        return True

    def literal(self, statistics: Sequence[Node] = ()) -> Sampling:
        if any(isinstance(each, Call) and each.name in ORDERED for each in statistics):
            return RowSampling(self.model, Roster(), keeps_rows=True)
        parts = [list(each) for each in self.parts]
        for statistic in (self.graph.inline(each) for each in statistics if not self.determines(each)):
            groups = [group for group, name in enumerate(self.groups) if name in names(statistic)]
            if len(groups) != 1 or not isinstance(statistic, Call):
                raise statistic.refuse(
                    f"Expected a statistic of one observed variable, such as sum({self.groups[0]})."
                )
            variable = self.variables[groups[0]]
            function = to_sympy(statistic.arguments[0], variable.row_symbols)
            kind: Any = statistic.name if statistic.name in ("max", "min") else "sum"
            wanted = [Part(kind, function)]
            wanted += [Part("scatter", function, function)] * (statistic.name in ("var", "sd"))
            parts[groups[0]] += [part for part in wanted if part not in parts[groups[0]]]
        return SummedSampling(self.model, parts, is_literal=True)


def _only_adds_time(batch: Batch) -> bool:
    """Whether its rows add to the same sums as uncensored ones do, and censored ones add nothing to the count."""
    own, usual = batch.split, batch.variable.likelihood().split
    if batch.censoring is None or own is None or usual is None or own.squares:
        return batch.censoring is None
    factors = {*own.linear, *usual.linear} - {ONE}
    timed = {
        f: {key: value for key, value in usual.linear.get(f, {}).items() if key is not ONE} for f in factors
    }
    return all(own.linear.get(factor, {}) == timed[factor] for factor in factors)
