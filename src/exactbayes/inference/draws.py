"""Draws of an expression, as a result."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.inference.tables import Tabular
from exactbayes.notation import Index, Name, Node, evaluate, free_names, parse_expression, unknown_name
from exactbayes.numerics.logs import quiet
from exactbayes.results import Method

if TYPE_CHECKING:
    from exactbayes.inference.posterior import Posterior


class Draws(Tabular):
    """A sample from literal simulation. `values` has a row for each draw, and a column for each element."""

    def __init__(self, expression: str, values: Floats, seed: int | None, names: Sequence[str] = ()) -> None:
        self.expression, self.values, self.seed, self.names = expression, values, seed, tuple(names)

    @classmethod
    def of(cls, source: str, draws: Mapping[str, Any], seed: int | None) -> "Draws":
        """Joint draws of named variables. A vector gets a column for each element."""
        columns = {
            name + (str(list(place)) if place else ""): values[(slice(None), *place)]
            for name, values in draws.items()
            for place in np.ndindex(values.shape[1:])
        }
        return cls(source, np.column_stack(list(columns.values())), seed, list(columns))

    @property
    def method(self) -> Method:
        return "simulation"

    @property
    def error(self) -> Any:
        """The largest standard error of a probability that is read off the sample."""
        return 0.5 / np.sqrt(len(self.values))

    def table(self) -> dict[str, Any]:
        if self.names:
            return dict(zip(self.names, self.values.T, strict=True))
        if self.values.ndim == 1:
            return {"value": self.values}
        return {f"value[{place}]": column for place, column in enumerate(self.values.T)}

    @quiet
    def summary(self) -> dict[str, Any]:
        """The sample's mean, its standard error, the standard deviation and three quantiles."""
        spread = self.values.std(axis=0, ddof=1)
        low, median, high = np.quantile(self.values, [0.025, 0.5, 0.975], axis=0, method="inverted_cdf")
        return {
            "mean": self.values.mean(axis=0),
            "mean_error": spread / np.sqrt(len(self.values)),
            "std": spread,
            "median": median,
            "low": low,
            "high": high,
        }

    def _fields(self) -> dict[str, Any]:
        fields = {"expression": self.expression, "size": len(self.values), "seed": self.seed}
        return fields | ({"names": self.names} if self.names else {}) | self.summary()


@quiet
def draws_of(posterior: "Posterior", expressions: Sequence[str], size: int, seed: Any) -> list[Floats]:
    """Joint draws of some expressions of the parameters, each of which is one number."""
    levels, columns = getattr(posterior, "levels", {}), dict[str, Floats]()
    for name, values in posterior.sample(size, seed).items():
        labels = levels.get(name) or range(values.shape[-1])
        columns |= (
            {name: values}
            if values.ndim == 1
            else {f"{name}[{k}]": each for k, each in zip(labels, values.T, strict=True)}
        )

    def flat(node: Node) -> Node:
        if not isinstance(node, Name | Index) or not free_names(node):
            return node.map(flat)
        spellings = [node.id] if isinstance(node, Name) else [f"{node.name}[{node.label}]", str(node)]
        if (known := next((each for each in spellings if each in columns), None)) is not None:
            return Name(known)
        if (defined := posterior.experiment.inlined(node)) != node:
            return flat(defined)
        raise unknown_name(node, list(columns))

    nodes = (Name(each) if each in columns else flat(parse_expression(each)) for each in expressions)
    found = [np.broadcast_to(evaluate(node, columns), size) for node in nodes]
    for expression, values in zip(expressions, found, strict=True):
        if not np.isfinite(values).all():
            raise Error(f"{expression} is not a finite number in every draw from the posterior.")
    return found
