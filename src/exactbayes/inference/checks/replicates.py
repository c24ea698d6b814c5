"""The posterior predictive check: a statistic of the data against its law in replicates of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from exactbayes import notation
from exactbayes.arrays import Floats
from exactbayes.engine.accuracy import MOST_WORK
from exactbayes.errors import Error
from exactbayes.inference.checks.rows import RowModel
from exactbayes.inference.tables import Tabular
from exactbayes.laws import Law, Region, Table, inputs
from exactbayes.notation import Call, Name, Node
from exactbayes.numerics.logs import quiet
from exactbayes.progress import with_progress
from exactbayes.results import DataUsed, Method

_STANDARD_ERROR = 1e-3
_FEWEST, _MOST = 10_000, 250_000
_SHOWN = 30
# A replicate that equals the data may differ by the rounding of a sum in another order.
_TIE = 1e-12


class SimulatedLaw(Table):
    """The law that gives each replicate the same probability."""

    def __init__(self, values: Floats) -> None:
        atoms, counts = np.unique(values, return_counts=True)
        super().__init__(atoms, np.log(counts), "simulation", 0.5 / np.sqrt(len(values)))
        self.draws = values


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


Columns = Mapping[str, Mapping[str, Floats]]


@with_progress
@quiet
def check(rows: RowModel, statistic: str | None, seed: Any) -> Check | Replicates:
    rng, names = inputs.generator(seed), list(rows.observations)
    if statistic is None:
        observed = {name: rows.columns(name)[name] for name in names}
        drawn = list(rows.replicates(names, _SHOWN, rng))
        return Replicates(
            observed, {name: np.hstack([each[name] for each in drawn]) for name in names}, tuple(rows.data)
        )
    node = rows.parsed(text := _with_responses(statistic, names))
    if not (used := [name for name in names if name in notation.names(node)]):
        raise node.refuse(f"The data do not have this statistic. They are values of {', '.join(names)}.")
    columns = {name: {key: each[:, None] for key, each in rows.columns(name).items()} for name in used}
    value = float(np.ravel(_value(node, columns, {}))[0])
    if not np.isfinite(value):
        raise node.refuse(f"The data do not have this statistic: its value is {value}.")
    least = value - _TIE * abs(value)
    law, p_value, error = _exact(rows, text, used, least) or _simulated(rows, used, node, columns, least, rng)
    law.quantity = statistic
    return Check(statistic, value, law, p_value, law.method, error, tuple(rows.data))


def _with_responses(statistic: str, names: Sequence[str]) -> str:
    """A formula's response, such as log(y), is one name, which the statistic need not back-quote."""

    def named(node: Node) -> Node:
        return Name(str(node)) if node.children and str(node) in names else node.map(named)

    written = notation.parse_expression(statistic)
    return statistic if named(written) == written else str(named(written))


def _exact(
    rows: RowModel, statistic: str, names: Sequence[str], least: float
) -> tuple[Law, float, float] | None:
    """If the algebra has a law that gives all that a check shows."""
    with suppress(Error):
        if (law := rows.exact_law(statistic, names)) is not None:
            law.ppf([0.025, 0.5, 0.975])
            return law, float(law.prob(Region.interval(least, np.inf, (True, False)))), float(law.error)
    return None


def _value(node: Node, columns: Columns, drawn: Mapping[str, Floats]) -> Any:
    """The statistic of the data, or of each replicate."""

    def statistic(call: Node) -> Any:
        assert isinstance(call, Call)
        used = notation.names(call).keys()
        own = {key: each for name in columns if name in used for key, each in columns[name].items()}
        if not notation.is_statistic(call) or not own or not used <= own.keys() | notation.CONSTANTS.keys():
            raise call.refuse(
                f"The data do not have {call}. Take a statistic of observed values and their covariates."
            )
        if len(set(map(len, own.values()))) > 1:
            raise call.refuse(
                "This pairs the observations, so its variables must have as many rows as each other."
            )
        values = notation.evaluate(call.arguments[0], {**own, **drawn}, other=statistic)
        return notation.statistic_of(call, values)

    def outside(part: Node) -> Iterator[Node]:
        if not notation.is_statistic(part):
            yield from (
                (each for child in part.children for each in outside(child)) if part.children else [part]
            )

    sizes = {len(each[name]) for name, each in columns.items()}
    counts = {"n": float(min(sizes))} if len(sizes) == 1 else {}
    for leaf in outside(node):
        if notation.free_names(leaf, counts):
            if not any(str(leaf) in each for each in columns.values()):
                raise leaf.refuse(f"The data do not have this statistic, as {leaf} is not among them.")
            raise leaf.refuse(f"The data have many values of {leaf}. Take a statistic such as mean({leaf}).")
    return notation.evaluate(node, counts, other=statistic)


def _simulated(
    rows: RowModel, names: Sequence[str], node: Node, columns: Columns, least: float, rng: np.random.Generator
) -> tuple[Law, float, float]:
    if (size := sum(len(columns[name][name]) for name in names)) * _MOST > MOST_WORK:
        raise Error(
            f"This statistic has no exact law here, and {size:,} rows are too many to replicate. Check a sample."
        )
    found, count, above, lacking = [], 0, 0, 0
    for drawn in rows.replicates(names, _MOST, rng):
        values = np.ravel(_value(node, columns, drawn))
        found.append(finite := values[np.isfinite(values)])
        count, above = count + len(finite), above + int(np.sum(finite >= least))
        # So few that they cannot move the answer are left out, as are counts of all zeros from var(y)/mean(y).
        if (lacking := lacking + len(values) - len(finite)) > _STANDARD_ERROR * max(count, _FEWEST):
            raise node.refuse(
                "Some replicates of the data do not have this statistic. Choose one that is always finite."
            )
        share = (above + 2) / (count + 4)
        if (error := np.sqrt(share * (1 - share) / count)) <= _STANDARD_ERROR and count >= _FEWEST:
            break
    return SimulatedLaw(np.concatenate(found)), above / count, float(error)
