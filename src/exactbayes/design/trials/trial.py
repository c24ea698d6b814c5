"""How a trial gets its participants, as users describe it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, is_real
from exactbayes.data import find_label, label_of, listing
from exactbayes.data.labels import folded
from exactbayes.design.trials.population import Population
from exactbayes.errors import Error
from exactbayes.inference.cohort import Roster
from exactbayes.laws import Law
from exactbayes.laws.algebra import as_law
from exactbayes.notation import Node

_MOST_LEVELS = 100


@dataclass(frozen=True)
class Accrual:
    """A Poisson process from time 0, whose rate changes at each of `starts`."""

    starts: tuple[float, ...]
    rates: tuple[float, ...]

    @staticmethod
    def of(given: Any) -> "Accrual":
        if isinstance(given, Mapping):
            pairs = list(given.items())
        else:
            pairs = list(enumerate(given if isinstance(given, list | tuple | np.ndarray) else [given]))
        if not pairs or not all(is_real(each) and 0 <= each < np.inf for pair in pairs for each in pair):
            raise Error(
                "accrual= is the number who enter in a unit of time, a list of those for the first units, or a "
                "mapping from the date at which each rate starts, as in {0: 5, 6: 10}."
            )
        starts, rates = zip(*sorted((float(start), float(rate)) for start, rate in pairs), strict=True)
        if starts[0] != 0 or rates[-1] == 0:
            raise Error("accrual= needs a rate from date 0, and its last rate must be positive.")
        return Accrual(starts, rates)

    def expected(self, date: float) -> float:
        """How many enter by then, on average."""
        return float(np.diff(np.minimum([*self.starts, date], date)) @ self.rates)

    def dates(self, expected: Floats, after: float) -> Floats:
        """The dates by which so many more are expected to have entered."""
        starts, rates = np.array(self.starts), np.array(self.rates)
        by_start = np.append(0, np.cumsum(np.diff(starts) * rates[:-1]))
        total = expected + self.expected(after)
        period = np.searchsorted(by_start, total, side="right") - 1
        return np.asarray(starts[period] + (total - by_start[period]) / rates[period])

    def __str__(self) -> str:
        if len(self.rates) == 1:
            return f"{self.rates[0]:g}"
        return ", ".join(
            f"{rate:g} from {start:g}" for start, rate in zip(self.starts, self.rates, strict=True)
        )


@dataclass(frozen=True)
class Trial:
    """With nothing set, participants are alike but for the covariates that the model holds."""

    roster: Roster = field(default_factory=Roster)
    population: Population = field(default_factory=Population)
    accrual: Accrual | None = None
    dropout: Law | None = None
    control: str | None = None
    allocate: Node | None = None

    @staticmethod
    def of(
        population: Any, accrual: Any, dropout: Any, levels: Any, control: Any, is_adaptive: bool
    ) -> "Trial":
        """The weights of one that `is_adaptive` are set with its rules, as they may hold the same constants."""
        labels, people = _levels(levels), Population(population)
        if not labels and (control is not None or is_adaptive):
            raise Error("control= and allocate= need the levels, as in levels=['control', 'a', 'b'].")
        if dropout is not None:
            if accrual is None:
                raise Error("dropout= censors a time to an event, so it needs accrual=.")
            if (dropout := as_law(dropout)).shape or np.any(dropout.cdf(0.0) > 0):
                raise Error("dropout= is one law of a positive time from entry, such as Exp(rate=0.01).")
        if control is not None:
            control = labels[find_label(control, labels, "levels=")]
            if len(labels) < 2:
                raise Error("levels= needs another level beside the control.")
        roster = Roster(labels, people.supplied, is_adaptive)
        return Trial(roster, people, None if accrual is None else Accrual.of(accrual), dropout, control)

    @property
    def levels(self) -> tuple[str, ...]:
        return self.roster.levels

    @property
    def is_plain(self) -> bool:
        """Whether sufficient statistics can stand for the participants."""
        return self.roster == Roster() and self.accrual is None

    @property
    def is_measured(self) -> bool:
        """Whether the look at which a study ends does not tell its sizes, so that they are tallied."""
        return bool(self.levels or self.accrual)

    @property
    def description(self) -> dict[str, Any]:
        texts = {
            "levels": list(self.levels),
            "control": self.control,
            "allocate": self.allocate and str(self.allocate),
            "population": str(self.population),
            "accrual": self.accrual and str(self.accrual),
            "dropout": None if self.dropout is None else str(self.dropout),
            "truth": getattr(self.roster.truth, "text", None),
        }
        return {key: text for key, text in texts.items() if text}


def _levels(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    is_list = isinstance(given, Sequence | np.ndarray) and not isinstance(given, str)
    if not is_list or not 0 < len(given) <= _MOST_LEVELS or None in (labels := list(map(label_of, given))):
        raise Error(f"levels= is a list of 1 to {_MOST_LEVELS} labels, such as ['control', 'a', 'b'].")
    if len({folded(str(each)) for each in labels}) < len(labels):
        raise Error(f"levels= has a level twice: {listing(list(map(str, labels)))}.")
    return tuple(map(str, labels))
