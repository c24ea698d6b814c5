"""The table of boundaries that a protocol prints."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.design.answers.explain import explain_design
from exactbayes.design.boundary.partition import ACCEPT, REJECT, Partition
from exactbayes.design.chances import likely_range
from exactbayes.design.methods.evaluator import Evaluator
from exactbayes.design.study.inputs import Schedule
from exactbayes.design.study.plan import Plan
from exactbayes.design.tolerances import BOUNDARY_ERROR, SAME_SLOPE
from exactbayes.errors import Error
from exactbayes.inference import Tabular
from exactbayes.laws import Interval, Region
from exactbayes.results import Derivation, Method, Step

_MOST_ROWS, _MOST_EXPLAINED = 200_000, 12
_SHARES = np.linspace(0.02, 0.98, 13)


class Boundary(NamedTuple):
    """Where the statistic rejects and accepts at one look, and at one value of the other statistic if there are two."""

    look: int
    given: float | None
    reject: Region
    accept: Region


@dataclass(repr=False, eq=False)
class Boundaries(Tabular):
    """The values of the sufficient statistic that reject and that accept.

    Attributes:
        statistic: The statistic that the regions are for.
        given: With two arms, the other statistic: there is a row for each of its values.
        rows: A `Boundary` for each look.
    """

    plan: Plan
    schedule: Schedule
    statistic: str
    given: str | None
    rows: list[Boundary]
    counts: bool
    noise: float = 0.0

    @property
    def method(self) -> Method:
        return "simulation" if self.noise else "enumeration" if self.counts else "closed form"

    @property
    def error(self) -> float:
        return self.noise or (0.0 if self.counts else BOUNDARY_ERROR)

    @property
    def n(self) -> Any:
        """The sample size at each look."""
        return self.schedule.n

    @property
    def reject(self) -> Any:
        """The `Region` that rejects: a list with several looks, and with two arms one for each value of `given`."""
        return self._regions("reject")

    @property
    def accept(self) -> Any:
        """As `reject`."""
        return self._regions("accept")

    @property
    def intervals(self) -> tuple[Interval, ...]:
        """The pieces of the rejection region of one look."""
        return self._only().intervals

    def contains(self, value: Any) -> Any:
        """Whether each value of the statistic rejects, at a design's one look."""
        return self._only().contains(value)

    def __contains__(self, value: float) -> bool:
        return value in self._only()

    def explain(self) -> Derivation:
        """The steps from the model and the rules to these regions."""
        return explain_design(self.plan, self.step())

    def step(self) -> Step:
        """The first rows, as a step of a derivation."""
        table, count = self.table(), len(self.rows)
        outcomes = [name for name in ("reject", "accept") if name in table]
        lines = [
            ", ".join(f"{name} = {column[row]:g}" for name, column in table.items() if name not in outcomes)
            + ": "
            + "; ".join(
                f"{name} {'' if table[name][row] == 'never' else 'if '}{table[name][row]}"
                for name in outcomes
            )
            for row in range(min(count, _MOST_EXPLAINED))
        ]
        lines += [f"and {count - _MOST_EXPLAINED:,} more, which the design's region gives"] * (
            count > _MOST_EXPLAINED
        )
        return Step(f"The rules, solved for the sufficient statistic {self.statistic}", "\n".join(lines))

    def _only(self) -> Region:
        if len(self.rows) > 1:
            raise Error("There are several rejection regions here. Take one from .reject.")
        return self.rows[0].reject

    def _regions(self, outcome: str) -> Any:
        looks: list[dict[float | None, Region]] = [{} for _ in range(len(self.schedule))]
        for row in self.rows:
            looks[row.look][row.given] = getattr(row, outcome)
        regions = looks if self.given else [look[None] for look in looks]
        return regions if self.schedule.sequential or self.schedule.shape else regions[0]

    def table(self) -> dict[str, Any]:
        looks = np.array([row.look for row in self.rows])
        columns = self.schedule.columns(looks)
        if self.given:
            columns[self.given] = np.array([row.given for row in self.rows])
        for outcome in ("reject", "accept"):
            if getattr(self.plan, outcome):
                columns[outcome] = [self._text(getattr(row, outcome)) for row in self.rows]
        return columns

    def _text(self, region: Region) -> str:
        return "never" if region.is_empty else region.describe(self.statistic, 15 if self.counts else 7)

    def _fields(self) -> dict[str, Any]:
        rows = [
            {"look": row.look + 1, "given": row.given}
            | {
                "reject": [each[:2] for each in row.reject.intervals],
                "accept": [each[:2] for each in row.accept.intervals],
            }
            for row in self.rows
        ]
        return {"n": self.n, "statistic": self.statistic, "given": self.given, "rows": rows}


def boundaries_of(evaluator: Evaluator) -> Boundaries:
    study = evaluator.study
    if not evaluator.has_laws:
        raise Error(
            "This design has no boundary to print: that needs one or two sufficient statistics that settle the rule. "
            "Its power and size can still be simulated."
        )
    last, looks = study.statistics[-1], np.arange(len(study))
    name, given, others = last.name, None, None
    low, high = study.bounds()[-1]
    if len(study.statistics) == 1:
        partition = study.partition
    elif evaluator.contrast and np.allclose(
        slopes := evaluator.contrast.slopes, slopes[0], rtol=SAME_SLOPE, atol=0
    ):
        factor = "" if np.isclose(abs(slopes[0]), 1, rtol=SAME_SLOPE) else f"{abs(slopes[0]):.8g}*"
        name = f"{last.name} {'-' if slopes[0] > 0 else '+'} {factor}{study.statistics[0].name}"
        partition = evaluator.contrast.partition
    else:
        given, (looks, others) = study.statistics[0].name, _values_of_first(evaluator)
        partition = study.slices(looks, others)
    rows = [
        Boundary(
            int(look),
            None if others is None else float(others[index]),
            *_regions(partition, index, low[look], high[look], last.counts),
        )
        for index, look in enumerate(looks)
    ]
    return Boundaries(
        study.plan,
        study.schedule,
        name,
        given,
        rows,
        last.counts,
        study.forecast.noise if study.forecast else 0.0,
    )


def _regions(partition: Partition, row: int, low: float, high: float, counts: bool) -> tuple[Region, Region]:
    return partition.region(row, REJECT, low, high, counts), partition.region(row, ACCEPT, low, high, counts)


def _values_of_first(evaluator: Evaluator) -> tuple[Any, Floats]:
    """Every value of a bounded count; otherwise the likely values, or some of them."""
    study = evaluator.study
    law, (low, high) = study.laws(study.key_truths)[0], study.bounds()[0]
    if not study.statistics[0].counts:
        values = law[:, :1].ppf(_SHARES)
        return np.repeat(np.arange(len(study)), len(_SHARES)), values.ravel()
    if not np.isfinite(high - low).all():
        low, high = likely_range(law)
    if np.sum(high - low) > _MOST_ROWS:
        raise Error(f"The table of boundaries would have more than {_MOST_ROWS:,} rows. Ask for fewer looks.")
    each = [np.arange(start, end + 1) for start, end in zip(low, high, strict=True)]
    return np.repeat(np.arange(len(study)), [len(values) for values in each]), np.concatenate(each)
