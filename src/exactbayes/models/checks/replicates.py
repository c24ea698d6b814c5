"""The posterior predictive check: a statistic of the data against its law in replicates of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from exactbayes import notation
from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import MOST_WORK
from exactbayes.errors import Error
from exactbayes.inference.tables import Tabular
from exactbayes.laws import Law, Region, Table, inputs
from exactbayes.laws.algebra import draw
from exactbayes.models.binding import Batch
from exactbayes.models.checks.rows import at_rows, scored
from exactbayes.models.graph.statements import unindexed
from exactbayes.models.posterior import ModelPosterior
from exactbayes.models.predictive.statistic import observed_in, parsed
from exactbayes.notation import Call, Node
from exactbayes.numerics.logs import quiet
from exactbayes.progress import with_progress
from exactbayes.results import DataUsed, Method

_STANDARD_ERROR = 1e-3
_FEWEST, _MOST = 10_000, 250_000
_CELLS_AT_ONCE, _DRAWS_AT_ONCE = 1 << 17, 10_000
_SHOWN = 30
# A replicate that equals the data may differ by the rounding of a sum in another order.
_TIE = 1e-12


class SimulatedLaw(Table):
    """The law that gives each replicate the same probability."""

    def __init__(self, values: Floats) -> None:
        atoms, counts = np.unique(values, return_counts=True)
        super().__init__(atoms, np.log(counts))
        self.values = values

    @property
    def method(self) -> Method:
        return "simulation"

    @property
    def error(self) -> float:
        return float(0.5 / np.sqrt(len(self.values)))


@dataclass(repr=False, eq=False)
class Check(Tabular):
    """A statistic of the data beside its law in replicates: new values for the same rows and groups.

    Attributes:
        observed: The statistic of the data.
        law: Its posterior predictive law.
        p_value: The probability that a replicate's is at least as large.
    """

    statistic: str
    observed: float
    law: Law
    p_value: float
    method: Method = field()
    error: float = field()
    data: tuple[DataUsed, ...] = ()

    def table(self) -> dict[str, Any]:
        low, high = self.law.interval(0.95)
        middle = {"median": self.law.median(), "low": low, "high": high}
        return {"statistic": self.statistic, "observed": self.observed, **middle, "p_value": self.p_value}

    def _fields(self) -> dict[str, Any]:
        return self.table() | {"data": self.data}


@dataclass(repr=False, eq=False)
class Replicates(Tabular):
    """Some replicates of the data, to be plotted over them.

    Attributes:
        observed: Each variable's values.
        replicates: For each variable, a column of values for each replicate.
    """

    observed: dict[str, Floats]
    replicates: dict[str, Floats]
    data: tuple[DataUsed, ...] = ()
    method: Method = "simulation"
    error: float = 0.0

    def table(self) -> dict[str, Any]:
        names = np.concatenate([np.full(len(each), name, object) for name, each in self.observed.items()])
        columns = {"variable": names, "observed": np.concatenate(list(self.observed.values()))}
        drawn = np.vstack(list(self.replicates.values())).T
        return columns | {f"replicate_{k}": each for k, each in enumerate(drawn, 1)}

    def _fields(self) -> dict[str, Any]:
        return {"observed": self.observed, "replicates": self.replicates, "data": self.data}


@with_progress
@quiet
def check(labelled: ModelPosterior, statistic: str | None, seed: Any) -> Check | Replicates:
    posterior, rng = labelled.unlabelled, inputs.generator(seed)
    graph, batches = posterior.graph, scored(posterior.rowwise)
    node = None if statistic is None else parsed(graph, statistic)
    names = observed_in(graph, node) if node else list(dict.fromkeys(each.variable.name for each in batches))
    batches = [each for each in batches if each.variable.name in names]
    for batch in batches:
        if batch.censoring or batch.variable.is_vector:
            kind = "is censored in some rows, and its replicates would not be" if batch.censoring else "is a list of counts"
            raise Error(f"{batch.variable.name} {kind}, so it has no check here. Use loo().")
    if lacking := set(names) - {each.variable.name for each in batches}:
        raise Error(f"The data do not have {statistic}: there are no values of {min(lacking)}.")
    columns = {name: _columns([each for each in batches if each.variable.name == name]) for name in names}
    if node is None:
        drawn = [*_replicates(posterior, batches, _SHOWN, rng)]
        replicates = {name: np.hstack([each[name] for each in drawn]) for name in names}
        return Replicates({name: columns[name][name][:, 0] for name in names}, replicates, tuple(labelled.data))
    for name in notation.names(node).keys() & graph.parameters.keys():
        raise node.refuse(f"The data do not have this statistic, as {name} is a parameter.")
    observed = float(np.ravel(_value(node, columns, {}))[0])
    if not np.isfinite(observed):
        raise node.refuse(f"The data do not have this statistic: its value is {observed}.")
    least = observed - _TIE * abs(observed)
    found = _exact(posterior, batches, node, str(statistic), least)
    law, p_value, error = found or _simulated(posterior, batches, node, columns, least, rng)
    law.quantity = statistic
    return Check(str(statistic), observed, law, p_value, law.method, error, tuple(labelled.data))


def _columns(batches: list[Batch]) -> dict[str, Floats]:
    rows = [each.rows or {} for each in batches]
    return {name: np.concatenate([each[name] for each in rows])[:, None] for name in rows[0]}


def _value(node: Node, columns: Mapping[str, Mapping[str, Floats]], drawn: Mapping[str, Floats]) -> Any:
    """The statistic of the data, or of each replicate."""

    def statistic(call: Node) -> Any:
        assert isinstance(call, Call)
        used = notation.names(call).keys()
        own = {key: each for name in columns if name in used for key, each in columns[name].items()}
        if not notation.is_statistic(call) or not own or not used <= own.keys() | notation.CONSTANTS.keys():
            raise call.refuse(f"The data do not have {call}. Take a statistic of observed values and their covariates.")
        if len(set(map(len, own.values()))) > 1:
            raise call.refuse("This pairs the observations, so its variables must have as many rows as each other.")
        values = notation.evaluate(call.arguments[0], {**own, **drawn}, other=statistic)
        return notation.statistic_of(call, values)

    def outside(part: Node) -> Iterator[Node]:
        if not notation.is_statistic(part):
            yield from (each for child in part.children for each in outside(child)) if part.children else [part]

    sizes = {len(each[name]) for name, each in columns.items()}
    counts = {"n": float(min(sizes))} if len(sizes) == 1 else {}
    for leaf in outside(node := unindexed(node)):
        if notation.free_names(leaf, counts):
            raise leaf.refuse(f"The data have many values of {leaf}. Take a statistic such as mean({leaf}).")
    return notation.evaluate(node, counts, other=statistic)


def _exact(
    posterior: ModelPosterior, batches: list[Batch], node: Node, text: str, least: float
) -> tuple[Law, float, float] | None:
    """By the algebra, where the rows are alike and it has the statistic's law."""
    if any(each.variable.columns or each.groups for each in batches) or notation.names(node).keys() & set(posterior.graph.covariates):
        return None
    sizes = {name: sum(b.n for b in batches if b.variable.name == name) for name in {b.variable.name for b in batches}}
    with suppress(Error):
        law = posterior.predict(text, sizes if len(sizes) > 1 else min(sizes.values()))
        return law, float(np.exp(law.log_prob(Region.interval(least, np.inf)))), float(law.error)
    return None


def _simulated(
    posterior: ModelPosterior, batches: list[Batch], node: Node, columns: Any, least: float, rng: np.random.Generator
) -> tuple[Law, float, float]:
    if (rows := sum(each.n for each in batches)) * _MOST > MOST_WORK:
        raise Error(f"This statistic has no exact law here, and {rows:,} rows are too many to replicate. Check a sample.")
    found, count, above = [], 0, 0
    for drawn in _replicates(posterior, batches, _MOST, rng):
        found.append(values := np.ravel(_value(node, columns, drawn)))
        if not np.isfinite(values).all():
            raise node.refuse("Some replicates of the data do not have this statistic. Choose one that is always finite.")
        count, above = count + len(values), above + int(np.sum(values >= least))
        share = (above + 2) / (count + 4)
        if (error := np.sqrt(share * (1 - share) / count)) <= _STANDARD_ERROR and count >= _FEWEST:
            break
    return SimulatedLaw(np.concatenate(found)), above / count, float(error)


def _replicates(
    posterior: ModelPosterior, batches: list[Batch], count: int, rng: np.random.Generator
) -> Iterator[dict[str, Floats]]:
    """A few replicates at a time, each a column, and each from a draw of the parameters of its own."""
    indexes = {name: each.index for name, each in posterior.graph.parameters.items()}
    step = max(_CELLS_AT_ONCE // sum(each.n for each in batches), 8)
    for done in range(0, count, _DRAWS_AT_ONCE):
        draws = posterior.sample(size := min(_DRAWS_AT_ONCE, count - done), rng)
        for start in range(0, size, step):
            some, found = {name: each[start : start + step] for name, each in draws.items()}, {}
            for batch in batches:
                variable, shape = batch.variable, (batch.n, min(step, size - start))
                values = draw(variable.plain_node, {**variable.laws, **at_rows(batch, some, indexes)}, shape, rng)
                found[variable.name] = np.vstack([found[variable.name], values]) if variable.name in found else values
            yield found
