"""What one row of an observed variable contributes: its log likelihood, its split, and where it is positive."""

from collections.abc import Collection
from functools import cached_property
from typing import Literal, TypeAlias

import sympy as sp

from exactbayes.models.graph.density import LogDensity, upper_end
from exactbayes.models.graph.mixtures import whole_condition
from exactbayes.models.graph.split import Split, split
from exactbayes.models.symbolic import Expr, names_in, span_of
from exactbayes.models.symbolic.symbols import Gate, Log1mExp, Opaque
from exactbayes.records import record

Censoring: TypeAlias = Literal["right", "left", "both"] | None


@record
class RowLikelihood:
    """`log` holds where each condition is at least 0. The conditions are sorted by what they involve.

    Attributes:
        on_parameters: Conditions on the parameters alone.
        on_rows: Conditions on the row alone, which are checked when data are bound.
        edges: Bounds of the variable that move with the parameters. Its least and greatest value settle them.
        entangled: The other conditions, which need every row.
    """

    log: Expr
    parameters: frozenset[str]
    on_parameters: tuple[Expr, ...]
    on_rows: tuple[Expr, ...]
    edges: tuple[Expr, ...]
    entangled: tuple[Expr, ...]

    @cached_property
    def split(self) -> Split | None:
        return split(self.log, self.parameters)

    @cached_property
    def gated(self) -> Expr:
        """The log likelihood of a row that was checked: minus infinity where the parameters rule it out."""
        return Gate(self.log, *self.on_parameters, *self.edges, *self.entangled)

    @property
    def is_summarised(self) -> bool:
        """Whether sums and extremes can stand in for the rows."""
        return self.split is not None and not self.entangled


def between_tails(density: LogDensity) -> Expr | None:
    """An interval's log probability from the tails at its ends. It has derivatives, but loses digits in a sliver."""
    below, above, x = density.log_below, density.log_above, density.symbols[0]
    if below is None or above is None or above.has(Opaque) or density.high != sp.oo:
        return None
    upper = {x: x.like(upper_end(x.name), span_of(x))}
    if density.low != -sp.oo:
        return above + Log1mExp(above.xreplace(upper) - above)
    # F(b) - F(a) = F(b) S(a) - F(a) S(b), which keeps its digits in both tails.
    first = below.xreplace(upper) + above
    return first + Log1mExp(below + above.xreplace(upper) - first)


def likelihood_of(density: LogDensity, parameters: Collection[str], censoring: Censoring) -> RowLikelihood:
    logs = {"right": density.log_above, "left": density.log_below, "both": density.log_between}
    log = logs[censoring] if censoring else density.log
    requirements = [value for value, _ in density.requirements]
    conditions = requirements if censoring else [*density.support, *map(whole_condition, density.whole)]
    x, moving = density.symbols[0], frozenset(parameters)
    kinds: tuple[list[Expr], ...] = ([], [], [], [])
    for condition in conditions:
        names = names_in(condition)
        is_edge = condition in (x - density.low, density.high - x) and names - moving == {x.name}
        kinds[0 if names <= moving else 1 if not names & moving else 2 if is_edge else 3].append(condition)
    on_parameters, on_rows, edges, entangled = map(tuple, kinds)
    return RowLikelihood(log, moving, on_parameters, on_rows, edges, entangled)
