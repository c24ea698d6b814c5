"""Studies simulated one observation at a time, by evaluating the model's statements literally."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats, Real
from exactbayes.errors import Error
from exactbayes.inference import Posterior, PosteriorBatch, Sampling
from exactbayes.inference.definitions import Definitions
from exactbayes.inference.sampling import Sizes, State, Truth
from exactbayes.laws import Region
from exactbayes.laws.algebra import draw
from exactbayes.models.binding import Batch, Data, bind
from exactbayes.models.binding.rows import summed
from exactbayes.models.binding.sums import Sums
from exactbayes.models.graph import Observed, Variable
from exactbayes.notation import Draw, names, requirements, walk

if TYPE_CHECKING:
    from exactbayes.models.model import Model

VALUES_AT_ONCE = 2**20
FITS_AT_ONCE, _FITS_IN_TURN = 256, 32


class ModelSampling(Sampling):
    """What both ways of sampling from a model share: the groups, the true values and the drawing of rows."""

    def __init__(self, model: "Model") -> None:
        self.model, self.graph = model, model.graph
        self.groups = tuple(self.graph.observed)
        self.ranges, self.depends_on_size = self._ranges(), bool(self.graph.column_statistics)
        self.definitions = Definitions(self.graph.definitions, self.ranges)
        draws = (
            node
            for each in self.graph.observed.values()
            for node in walk(each.plain_node)
            if isinstance(node, Draw)
        )
        counts = (argument for node in draws for _, argument, domain in requirements(node) if domain.whole)
        self.whole = frozenset(name for argument in counts for name in names(argument) if name in self.ranges)

    def _ranges(self) -> dict[str, Region]:
        """Each group's own parameter is drawn afresh, so it is their parents that need true values."""
        parameters = self.graph.parameters
        drawn = [*self.graph.observed.values(), *(each for each in parameters.values() if each.index)]
        ranges: dict[str, Region] = {}
        for name, parameter in parameters.items():
            if parameter.is_vector and not parameter.index:
                ranges |= dict.fromkeys(
                    (each.name for each in parameter.symbols), Region.interval(0, 1, (True, True))
                )
            elif not parameter.index and any(name in each.parents for each in drawn):
                ranges[name] = self.model.range_of(name)
        return ranges

    def covariates(self, variable: Observed, start: int, stop: int) -> dict[str, Floats]:
        """Rows take the values of each covariate in turn."""
        columns = self.graph.columns
        return {
            name: np.take(columns[name], np.arange(start, stop), mode="wrap") for name in variable.columns
        }

    def draw_rows(
        self, variable: Observed, start: int, stop: int, truth: Truth, rng: np.random.Generator
    ) -> Floats:
        """Rows `start` to `stop` of each study."""
        values: dict[str, Any] = {name: np.asarray(value)[:, None] for name, value in truth.items()}
        shape = (len(next(iter(values.values()))), stop - start)
        values |= self.covariates(variable, start, stop)
        for parameter in (self.graph.parameters[name] for name in self.model.ancestors(variable.parents)):
            if parameter.index:
                values[parameter.name] = _drawn(parameter, values, shape, rng)
            elif parameter.is_vector and not np.allclose(
                sum(values[each.name] for each in parameter.symbols), 1
            ):
                raise Error(f"The true values of the elements of {parameter.name} must add up to 1.")
        return _drawn(variable, values, shape, rng)

    def observed_batches(self, data: dict[str, Any]) -> list[list[Batch]]:
        """Real data, by group."""
        bound = bind(
            self.graph, {name: value for name, value in data.items() if name != "data"}, data.get("data")
        )
        if bound.shape or any(batch.weight != 1 for batch in bound.batches):
            raise Error("A design takes one data set, at full weight.")
        if missing := [
            name for name in self.groups if not any(each.censoring is None for each in bound.of(name))
        ]:
            raise Error(
                f"A design needs some uncensored data on every group, and there are none on {missing[0]}."
            )
        return [bound.of(name) for name in self.groups]


def _drawn(
    variable: Variable, values: dict[str, Any], shape: tuple[int, int], rng: np.random.Generator
) -> Floats:
    return draw(variable.plain_node, {**variable.laws, **values}, shape, rng)


class RowSampling(ModelSampling):
    """For models in which nothing short of the rows is sufficient. The state of a study is its rows."""

    statistics = ()
    is_quick = False

    def block(self, sizes: Sizes) -> int:
        return int(
            np.clip(VALUES_AT_ONCE // sum(sizes), 1, _FITS_IN_TURN if self.graph.indexes else FITS_AT_ONCE)
        )

    def bounds(self, sizes: Sizes) -> Sequence[tuple[Real, Real]]:
        return ()

    def laws(self, sizes: Sizes, truth: Truth) -> None:
        return None

    def advance(
        self, state: State | None, before: Sizes, after: Sizes, truth: Truth, rng: np.random.Generator
    ) -> State:
        if sum(after) > 10 * VALUES_AT_ONCE:
            raise Error(
                "This model needs every row of every simulated study, so n can be ten million at most."
            )
        spans = zip(self.graph.observed.values(), before, after, strict=True)
        fresh = [
            self.draw_rows(variable, int(start), int(stop), truth, rng) for variable, start, stop in spans
        ]
        return tuple(fresh if state is None else (np.hstack(pair) for pair in zip(state, fresh, strict=True)))

    def posterior(self, sizes: Sizes, values: Sequence[Floats]) -> Posterior:
        if self.graph.indexes:
            return PosteriorBatch([self._fit(rows) for rows in zip(*values, strict=True)])
        return self.model.posterior_of(Data(tuple(map(self._batch, self.graph.observed.values(), values))))

    def _batch(self, variable: Observed, values: Floats) -> Batch:
        studies, n = values.shape[:2]
        columns = values.reshape(studies * n, -1).T
        rows = {symbol.name: column for symbol, column in zip(variable.symbols, columns, strict=True)}
        rows |= {name: np.tile(each, studies) for name, each in self.covariates(variable, 0, n).items()}
        batch = Batch(variable, Sums(n), rows, cells=np.repeat(np.arange(studies), n))
        return summed(batch, lambda row: "a simulated row", studies)

    def _fit(self, rows: Sequence[Floats]) -> Posterior:
        given: dict[str, Any] = dict(zip(self.groups, rows, strict=True))
        for variable, values in zip(self.graph.observed.values(), rows, strict=True):
            given |= self.covariates(variable, 0, len(values))
        return self.model.posterior_of(bind(replace(self.graph, codings={}), given))

    def observe(self, **data: Any) -> tuple[Sizes, Sequence[Floats]]:
        rows = []
        for batch, *others in self.observed_batches(data):
            if others or batch.rows is None:
                raise Error(
                    f"This design needs the raw values of {batch.variable.name}, none of them censored."
                )
            require_planned_covariates(self, batch)
            columns = np.stack([batch.rows[symbol.name] for symbol in batch.variable.symbols], axis=-1)
            rows.append(columns if batch.variable.is_vector else columns[:, 0])
        return tuple(float(len(each)) for each in rows), rows


def require_planned_covariates(sampling: ModelSampling, batch: Batch) -> None:
    for name, planned in sampling.covariates(batch.variable, 0, int(batch.n)).items():
        if batch.rows is not None and not np.array_equal(batch.rows[name], planned):
            raise Error(f"The values of {name} in the data must be those given to the model, taken in turn.")
