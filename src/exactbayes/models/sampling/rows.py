"""What every way of sampling from a model shares: the groups, the true values and the drawing of rows."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats, plain
from exactbayes.errors import Error
from exactbayes.inference import Posterior, PosteriorBatch, Sampling
from exactbayes.inference.definitions import Definitions
from exactbayes.inference.sampling import Believed
from exactbayes.laws import BetaPower, Dirichlet, Law, Region
from exactbayes.laws.algebra import as_law
from exactbayes.models.binding import Batch, Data, bind
from exactbayes.models.graph import ROW_INDEX, Observed
from exactbayes.notation import Binary, Call, Name, Node, Number, draws_in, evaluate, names, requirements
from exactbayes.numerics.logs import quiet

if TYPE_CHECKING:
    from exactbayes.models.model import Model


class ModelSampling(Sampling):
    def __init__(self, model: "Model") -> None:
        self.model, self.graph = model, model.graph
        self.groups = tuple(self.graph.observed)
        self.ranges, self.depends_on_size = self._ranges(), bool(self.graph.column_statistics)
        vectors = (each for each in self.graph.parameters.values() if each.is_vector and not each.index)
        self.shares = {each.name: tuple(symbol.name for symbol in each.symbols) for each in vectors}
        self.sticks = {name: node for each in self.shares.values() for name, node in _sticks(each)}
        self.definitions = Definitions({**self.graph.definitions, **self.sticks}, self.ranges)
        draws = (draw for each in self.graph.observed.values() for draw in draws_in(each.plain_node))
        counts = (argument for node in draws for _, argument, domain in requirements(node) if domain.whole)
        whole = {name for argument in counts for name in names(argument)}
        self.whole = frozenset(name for name in self.ranges if name.partition("[")[0] in whole)

    def _ranges(self) -> dict[str, Region]:
        """A parameter that is drawn afresh for each group needs no true value, and its parents do."""
        needed = {name for each in self.graph.observed.values() for name in each.parents}
        found = []
        for name, parameter in reversed(self.graph.parameters.items()):
            if name in needed or (parameter.is_vector and not parameter.index):
                found.append(own := self._own_ranges(name))
                needed.update(() if own else parameter.parents)
        return {name: each for own in reversed(found) for name, each in own.items()}

    def _own_ranges(self, name: str) -> dict[str, Region]:
        parameter = self.graph.parameters[name]
        if parameter.index:
            return {}
        if parameter.is_vector:
            return dict.fromkeys(
                (each.name for each in parameter.symbols), Region.interval(0, 1, (True, True))
            )
        return {name: self.model.range_of(name)}

    def spelt(self, at: Mapping[str, Any]) -> dict[str, Any]:
        return {self.model.labels.get(name, name): value for name, value in self.by_element(at).items()}

    def by_element(self, at: Mapping[str, Any]) -> dict[str, Any]:
        """A vector's list becomes its elements. A Dirichlet becomes independent shares, each of what is left."""
        found = {name: value for name, value in at.items() if name not in self.shares}
        for name in at.keys() & self.shares.keys():
            elements, value = self.shares[name], as_law(at[name]) if isinstance(at[name], str) else at[name]
            if isinstance(value, Dirichlet) and value.weights.shape == (len(elements),):
                rests = np.cumsum(value.weights[::-1])[-2::-1]
                laws = [*map(BetaPower, value.weights[:-1], rests), 1.0]
                found |= zip([elements[0], *dict(_sticks(elements))], laws, strict=True)
            elif isinstance(value, list | tuple | np.ndarray) and np.shape(value)[-1:] == (len(elements),):
                found |= zip(elements, np.moveaxis(np.asarray(value), -1, 0), strict=True)
            else:
                raise Error(
                    f"at= gives {name} a list of {len(elements)} shares, or a Dirichlet of as many weights."
                )
        return found

    def truths_in(self, draws: Mapping[str, Any], count: int) -> dict[str, Floats]:
        draws = self.by_element({name: np.reshape(each, (count, -1)) for name, each in draws.items()})
        return {name: np.ravel(draws[name]) for name in self.ranges.keys() - set(self.elements)}

    def marginals_of_shares(self, posterior: Posterior) -> dict[str, Any] | None:
        """Of one study, if its only parameter is a vector whose posterior is a Dirichlet."""
        if not self.shares or len(self.graph.parameters) > 1 or np.size(posterior.error) > 1:
            return None
        (name,), fitted = (
            self.shares,
            posterior.members[0] if isinstance(posterior, PosteriorBatch) else posterior,
        )
        return (
            self.by_element({name: law}) if isinstance(law := fitted.law_of(Name(name)), Dirichlet) else None
        )

    def labelled(self, truths: Mapping[str, Any]) -> dict[str, Any]:
        """Where all are known, the centred form of a parameter gives way to the parameter."""
        labels, found = {name: label for label, name in self.model.labels.items()}, dict(truths)
        if found.keys() == self.ranges.keys() and not any(isinstance(each, Law) for each in found.values()):
            for name in filter(labels.__contains__, self.definitions.solvable):
                used = self.definitions.used_by(name)
                found = {key: each for key, each in found.items() if key in labels or key not in used}
                found[name] = plain(evaluate(self.definitions.expressions[name], truths))
        return {labels.get(name, name): each for name, each in found.items()}

    def _believed_names(self) -> list[str]:
        return list(self.ranges)

    @quiet
    def believed(self, posterior: Any) -> list[Believed]:
        from exactbayes.models.general import solve

        fitted = solve(posterior.model, posterior.bound.pick(0))
        return fitted.solution.believed({name: Name(name) for name in self._believed_names()})

    def covariates(self, variable: Observed, start: int, stop: int) -> dict[str, Floats]:
        """Rows take the values of each covariate in turn."""
        columns = self.graph.columns
        return {name: columns[name][np.arange(start, stop) % len(columns[name])] for name in variable.columns}

    def add_row_effects(
        self,
        variable: Observed,
        values: dict[str, Any],
        shape: tuple[int, ...],
        rngs: Iterator[np.random.Generator],
    ) -> None:
        """Draw the parameters that have a value for each row."""
        for parameter in (self.graph.parameters[name] for name in self.model.ancestors(variable.parents)):
            if parameter.index == ROW_INDEX and parameter.name not in values:
                values[parameter.name] = parameter.draw(values, shape, next(rngs))
        self.require_shares(variable, values)

    def require_shares(self, variable: Observed, values: dict[str, Any]) -> None:
        for name in self.shares.keys() & set(self.model.ancestors(variable.parents)):
            if not np.allclose(sum(values[each] for each in self.shares[name]), 1):
                raise Error(f"The true values of the elements of {name} must add up to 1.")

    def bound(self, data: dict[str, Any]) -> Data:
        """Real data, given as to `fit`."""
        bound = bind(self.graph, *self.model.given_to_fit(data))
        if bound.shape or any(batch.weight != 1 for batch in bound.batches):
            raise Error("A design takes one data set, at full weight.")
        for name in self.graph.observed:
            if not any(each.censoring is None for each in bound.of(name)):
                raise Error(
                    f"A design needs some uncensored data on every group, and there are none on {name}."
                )
        return bound


def _sticks(elements: Sequence[str]) -> Iterator[tuple[str, Node]]:
    """Each element but the first, as a share of what those before it leave. Rounding must not leave less than none."""
    left: Node = Number(1)
    for k, (before, name) in enumerate(pairwise(elements), 1):
        left = Binary("-", left, Name(before))
        share = Binary("/", Name(name), Call("max", (left, Number(sys.float_info.min))))
        yield f"{name}/(1 - {' - '.join(elements[:k])})", share


def require_planned_covariates(sampling: ModelSampling, batch: Batch) -> None:
    for name, planned in sampling.covariates(batch.variable, 0, int(batch.n)).items():
        if batch.rows is not None and not np.array_equal(batch.rows[name], planned):
            raise Error(f"The values of {name} in the data must be those given to the model, taken in turn.")
