"""What every way of sampling from a model shares: the groups, the true values and the drawing of rows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats, plain
from exactbayes.errors import Error
from exactbayes.inference import Sampling
from exactbayes.inference.definitions import Definitions
from exactbayes.inference.sampling import Believed
from exactbayes.laws import Law, Region
from exactbayes.models.binding import Batch, Data, bind
from exactbayes.models.graph import ROW_INDEX, Observed
from exactbayes.notation import Name, draws_in, evaluate, names, requirements
from exactbayes.numerics.logs import quiet

if TYPE_CHECKING:
    from exactbayes.models.model import Model


class ModelSampling(Sampling):
    def __init__(self, model: "Model") -> None:
        self.model, self.graph = model, model.graph
        self.groups = tuple(self.graph.observed)
        self.ranges, self.depends_on_size = self._ranges(), bool(self.graph.column_statistics)
        self.definitions = Definitions(self.graph.definitions, self.ranges)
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
        return {self.model.labels.get(name, name): value for name, value in at.items()}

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
        self, variable: Observed, values: dict[str, Any], shape: tuple[int, ...], rng: np.random.Generator
    ) -> None:
        """Draw the parameters that have a value for each row."""
        for parameter in (self.graph.parameters[name] for name in self.model.ancestors(variable.parents)):
            if parameter.index == ROW_INDEX and parameter.name not in values:
                values[parameter.name] = parameter.draw(values, shape, rng)
        self.require_shares(variable, values)

    def require_shares(self, variable: Observed, values: dict[str, Any]) -> None:
        for parameter in (self.graph.parameters[name] for name in self.model.ancestors(variable.parents)):
            is_whole = parameter.is_vector and not parameter.index
            if is_whole and not np.allclose(sum(values[each.name] for each in parameter.symbols), 1):
                raise Error(f"The true values of the elements of {parameter.name} must add up to 1.")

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


def require_planned_covariates(sampling: ModelSampling, batch: Batch) -> None:
    for name, planned in sampling.covariates(batch.variable, 0, int(batch.n)).items():
        if batch.rows is not None and not np.array_equal(batch.rows[name], planned):
            raise Error(f"The values of {name} in the data must be those given to the model, taken in turn.")
