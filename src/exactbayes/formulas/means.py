"""The mean response over the fitted rows, with some of their columns set to other values."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import is_real
from exactbayes.data import Factor
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.linear.coding import Columns, Multiplicand, require_values
from exactbayes.models.general.averages import AREA, RowSum, law_of_sums
from exactbayes.models.general.terms import Rows
from exactbayes.notation import Call, Name, Node, parse_expression, substitute

if TYPE_CHECKING:
    from exactbayes.formulas.posterior import FormulaPosterior


class Means:
    """Of the response; for survival times, of surviving past `time`, or of the time up to `until`.

    In a `typical` group, every group effect is zero.
    """

    def __init__(
        self,
        fit: FormulaPosterior,
        time: float | None = None,
        until: float | None = None,
        typical: bool = False,
    ) -> None:
        self.fit, self.layout, self.writer = fit, fit.model.layout, fit.model.writer
        self._predictor = partial(self.writer.predictor, self._spelt, has_groups=not typical)
        if not self.layout.is_survival and (time, until) != (None, None):
            raise Error(f"This is for survival times, and the family is {self.layout.kind}.")
        ends = [each for each in (time, until) if each is not None]
        if len(ends) > 1 or not all(is_real(each) and 0 <= each < np.inf for each in ends) or until == 0:
            raise Error("Give either times to survive past, from 0 on, or positive times to count until.")
        self._parts: dict[Multiplicand, str] = {}
        self.is_chance = time is not None or self.layout.kind == "binomial"
        self.node = (
            self._of_times(time, until) if self.layout.is_survival else parse_expression(self._of_values())
        )
        response = self.layout.response
        if time is not None:
            self.name = f"P({response} > {time:g})"
        else:
            self.name = f"mean of min({response}, {until:g})" if until else f"mean of {response}"

    def _spelt(self, part: Multiplicand) -> str:
        return f"`{self._parts.setdefault(part, f'part {len(self._parts)}')}`"

    def _of_values(self) -> str:
        words = self.writer.words() | {"eta": f"({self._predictor()})"}
        if "exposure" in self.layout.given:
            words["exposure"] = self._spelt(Multiplicand(Name(self.layout.given["exposure"]))) + "*"
        return self.fit.model.mean_text(words)

    def _of_times(self, time: float | None, until: float | None) -> Node:
        """The cumulative hazard grows by exp(eta) times the growth of t^shape, piece by piece."""
        end = (until or np.inf) if time is None else time
        edges = [float(each) for each in (*self.layout.edges[self.layout.edges < end], end)]
        power, hazard, total, areas = self.writer.names.get("shape", "1"), "0", [], dict[str, Node]()
        for piece, ends in enumerate(pairwise(edges)):
            rate, unit = f"exp({self._predictor(piece)})", self.writer.times[piece]
            low, high = (each / unit for each in ends)
            areas[name := f"area {piece}"] = Call(
                AREA, parse_expression(f"[{rate}, {power}, {low!r}, {high!r}]").children
            )
            total.append(f"{unit!r}*exp(-({hazard}))*`{name}`")
            hazard += f" + {rate}*({high!r}^{power}{f' - {low!r}^{power}' * (low > 0)})"
        return substitute(parse_expression(" + ".join(total) if time is None else f"exp(-({hazard}))"), areas)

    def rows(self, settings: Mapping[str, Any], chosen: Any = slice(None)) -> Rows:
        """Some fitted rows, with weights that sum to one. Each keeps its own groups, unless those are set."""
        layout, fit = self.layout, self.fit
        columns = fit.rows.columns.take(chosen)
        new = new_rows(fit, settings)
        columns = Columns(
            columns.numbers | {name: np.repeat(each, len(columns)) for name, each in new.numbers.items()},
            columns.factors
            | {
                k: Factor(each.levels, np.repeat(each.codes, len(columns))) for k, each in new.factors.items()
            },
        )
        columns, codes = layout.with_nested(columns), {}
        for name, parameter in fit.graph.parameters.items():
            if parameter.index:
                index = next(
                    each.column
                    for each in layout.groups
                    if self.writer.columns[each.column] == parameter.index
                )
                codes[name] = columns.within({index: fit.bound.levels[parameter.index]}).factors[index].codes
        values = {name: columns.value(part) for part, name in self._parts.items()}
        for part, name in self._parts.items():
            require_values(str(part.node), np.isfinite(values[name]))
        weights = layout.option(columns, "trials")
        return Rows(weights / weights.sum(), values, codes)

    def total(self, rows: Rows) -> RowSum:
        return RowSum(self.fit.solved, self.node, rows)

    def law(self, settings: Mapping[str, Any], drawn: Any = None) -> Law:
        """Over all rows; or, to the accuracy that a plot needs, over those that are `drawn`."""
        rows = self.rows(settings, slice(None) if drawn is None else drawn)
        return law_of_sums(self.fit.solved, Name("a"), {"a": self.total(rows)}, sampled=drawn is not None)


def new_rows(fit: FormulaPosterior, data: Any, needed: bool = False) -> Columns:
    """The formula's columns in new rows. Where they are `needed`, only groups, trials and exposure may lack."""
    layout = fit.model.layout
    numbers, labels = layout.settable
    for name in () if needed else data:
        fit.require_column(name)
    required = {*layout.numeric, *layout.labelled} if needed else ()
    numbers, labels = (
        [each for each in own if each in required or each in data] for own in (numbers, labels)
    )
    return layout.with_nested(Columns.new(data, numbers, labels).within(layout.levels))
