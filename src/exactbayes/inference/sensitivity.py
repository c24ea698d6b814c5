"""How an answer moves with the prior's constants, and where a decision flips."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error, suggest
from exactbayes.inference import prior_constants
from exactbayes.inference.hypotheses import Hypotheses
from exactbayes.inference.losses import ZeroOneLoss
from exactbayes.inference.quantities import Situation
from exactbayes.inference.rules import DecisionRule, check_quantity, parse_rule
from exactbayes.inference.tables import Tabular, with_keys
from exactbayes.laws.algebra import as_law
from exactbayes.notation import Compare, Logical, Node, parse_expression
from exactbayes.numerics.logs import quiet
from exactbayes.numerics.roots import sign_changes
from exactbayes.results import DataUsed, Method, least_exact

if TYPE_CHECKING:
    from exactbayes.inference.posterior import Posterior
    from exactbayes.inference.testing import Weight

MAX_VALUES = 10_000
_LEAST_SCANNED = 32
_DEFAULT_FACTORS = 2.0 ** np.linspace(-2, 2, 17)
# A flip is placed about as well as the quantities behind it are known.
_FLIP_RTOL = 1e-11


@dataclass(repr=False, eq=False)
class Sensitivity(Tabular):
    """A quantity across values of the prior's constants.

    Attributes:
        constants: The values of each constant that was varied.
        current: Their values in the analysis itself.
        quantity: What was computed; for a rule, the quantity of its first comparison.
        values: The quantity at each value of the constants.
        log_bf10: For a test, the log Bayes factor at each; `bf10` and `p0` are there too.
        rule: The rule, if one was given.
        reject: Whether it holds at each.
        flips: The values of the first constant at which it starts or stops holding; `flip` is the first.
        models: For a comparison, the model that stands for H1 and the one that stands for H0.
    """

    constants: dict[str, Floats]
    current: dict[str, float]
    quantity: str
    values: Floats
    method: Method = field()
    error: float = field()
    data: Sequence[DataUsed] = ()
    log_bf10: Floats | None = None
    p0: Floats | None = None
    rule: DecisionRule | None = None
    reject: Any = None
    flips: tuple[float, ...] = ()
    models: tuple[str, str] | None = None

    @property
    @quiet
    def bf10(self) -> Floats | None:
        return None if self.log_bf10 is None else np.exp(self.log_bf10)

    @property
    def flip(self) -> float | None:
        return self.flips[0] if self.flips else None

    def _columns(self) -> dict[str, Any]:
        columns = {self.quantity: self.values}
        columns |= {name: getattr(self, name) for name in ("bf10", "log_bf10", "p0", "reject")}
        return {name: column for name, column in columns.items() if column is not None}

    def table(self) -> dict[str, Any]:
        return with_keys(self.constants, self._columns())

    def _fields(self) -> dict[str, Any]:
        named = ("constants", "quantity", "values", "bf10", "log_bf10", "p0", "reject", "flips", "models")
        return {name: getattr(self, name) for name in named} | {"rule": self.rule and str(self.rule)}


class _Analysis:
    """A posterior and its hypotheses. Their own priors have constants too, such as `alternative_scale`."""

    def __init__(self, posterior: Posterior, hypotheses: Hypotheses | None) -> None:
        self.posterior, self.request = posterior, hypotheses.request if hypotheses else None
        given = zip(("null", "alternative"), (self.request or ())[3:], strict=False)
        self.priors = {role: as_law(prior) for role, prior in given if prior is not None}
        own = (prior_constants.constants_of(*each) for each in reversed(self.priors.items()))
        # The first is the one that is varied by default, so the tested parameter's come before the others'.
        tested = {
            name: value
            for name, value in posterior.constants.items()
            if hypotheses and _owner(name, posterior.parameters) == hypotheses.null.parameter
        }
        self.constants = {
            name: value for each in (*own, tested, posterior.constants) for name, value in each.items()
        }

    def with_constants(self, **constants: float) -> Situation:
        shared = {name: value for name, value in constants.items() if name in self.posterior.constants}
        varied = self.posterior.nearby(**shared) if shared else self.posterior
        if self.request is None:
            return Situation(varied)
        priors: dict[str, Any] = {
            f"{role}_prior": prior_constants.with_constants(role, law, constants)
            for role, law in self.priors.items()
        }
        return Situation(varied, varied.experiment.hypotheses(*self.request[:3], **priors))


def _owner(constant: str, parameters: Iterable[str]) -> str:
    """`dose_sq_sd` belongs to `dose_sq`, not to `dose`."""
    return max((each for each in parameters if constant.startswith(f"{each}_")), key=len, default="")


def vary_prior(
    posterior: Posterior, hypotheses: Hypotheses | None, of: str | ZeroOneLoss, given: Mapping[str, Any]
) -> Sensitivity:
    quantity, rule = _subject(of)

    analysis = _Analysis(posterior, hypotheses)
    if np.ndim(Situation(posterior, hypotheses).value(quantity)):
        raise Error("A sensitivity analysis is of one result, and this is a batch. Run it on one row.")
    is_costly = len(posterior.parameters) > 1 and posterior.method != "closed form"
    grid, situations = _varied(analysis.constants, analysis.with_constants, given, 4 if is_costly else 1)
    sources = [each.test if hypotheses else each.posterior for each in situations]
    result = Sensitivity(
        grid,
        {name: analysis.constants[name] for name in grid},
        str(quantity),
        np.array([each.value(quantity) for each in situations]),
        least_exact(*(source.method for source in sources)),
        max(float(source.error) for source in sources),
        posterior.data,
    )
    if hypotheses:
        result.p0 = np.array([each.test.p0 for each in situations])
        if all(each.test.has_bayes_factor for each in situations):
            result.log_bf10 = np.array([each.test.log_bf10 for each in situations])
    if rule:
        result.rule, result.reject = rule, np.array([rule.holds(each) for each in situations])
        result.flips = _flips(
            grid,
            [rule.margin(each) for each in situations],
            lambda at: rule.margin(analysis.with_constants(**at)),
        )
    return result


@quiet
def vary_bayes_factor(
    log_bf_with: Callable[..., Weight],
    models: tuple[str, str],
    constants: Mapping[str, float],
    given: Mapping[str, Any],
    stride: int,
    data: Sequence[DataUsed],
) -> Sensitivity:
    """The Bayes factor between two models, which `log_bf_with` gives with some of `constants` changed."""
    grid, weights = _varied(constants, log_bf_with, given, stride)
    logs, errors, methods = zip(*weights, strict=True)
    current, method = {name: constants[name] for name in grid}, least_exact(*methods)
    return Sensitivity(
        grid, current, "bf10", np.exp(logs), method, max(errors), data, np.array(logs), models=models
    )


def _subject(of: str | ZeroOneLoss) -> tuple[Node, DecisionRule | None]:
    if isinstance(of, ZeroOneLoss) or isinstance(node := parse_expression(of), Compare | Logical):
        rule = parse_rule(of)
        return rule.conditions[0].quantity, rule
    return check_quantity(node), None


def _flips(grid: Mapping[str, Floats], margins: Sequence[float], margin_at: Any) -> tuple[float, ...]:
    """The constants move together along straight lines from row to row, so one number says where they are."""
    first = next(iter(grid.values()))
    order = np.argsort(first, kind="stable")
    rows = np.arange(first.size, dtype=float)
    scanned = np.unique([*rows, *np.arange(0, rows[-1], 1 / max(1, _LEAST_SCANNED // rows.size))])
    known = dict(zip(rows, np.asarray(margins)[order], strict=True))

    def constants(place: float) -> dict[str, float]:
        return {name: float(np.interp(place, rows, values[order])) for name, values in grid.items()}

    def margin(places: Floats) -> Floats:
        return np.array([known[place] if place in known else margin_at(constants(place)) for place in places])

    return tuple(
        next(iter(constants(place).values())) for place in sign_changes(margin, scanned, rtol=_FLIP_RTOL)
    )


def require_constants(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise Error(
                f"There is no constant {name}.{suggest(name, known)} There are: {', '.join(known) or 'none'}."
            )


def _grid(given: Mapping[str, Any]) -> dict[str, Floats]:
    try:
        columns = np.broadcast_arrays(
            *(np.atleast_1d(np.asarray(each, dtype=float)) for each in given.values())
        )
    except (TypeError, ValueError):
        raise Error(
            "Give each constant a number or a list of numbers, with all lists of one length."
        ) from None
    if columns[0].ndim > 1 or not 0 < columns[0].size <= MAX_VALUES or not np.isfinite(columns).all():
        raise Error(
            f"Give each constant a flat list of finite numbers: at least one, and {MAX_VALUES:,} at most."
        )
    return {name: column.copy() for name, column in zip(given, columns, strict=True)}


def _varied(
    constants: Mapping[str, float], changed: Callable[..., Any], given: Mapping[str, Any], stride: int
) -> tuple[dict[str, Floats], list[Any]]:
    """The values of the constants, and what `changed` gives at each row of them.

    By default they run from a quarter of the first constant to four times it, as far as the prior allows.
    A costly analysis takes only every so many of those: its `stride`.
    """
    if given:
        require_constants(given, constants)
        grid = _grid(given)
        rows = (zip(grid, map(float, row), strict=True) for row in zip(*grid.values(), strict=True))
        return grid, [changed(**dict(row)) for row in rows]
    for name, value in constants.items():
        allowed = {}
        for each in np.sort(value * _DEFAULT_FACTORS[::stride]).tolist() if value else ():
            with suppress(Error):
                allowed[each] = changed(**{name: each})
        if len(allowed) > 1:
            return {name: np.array(list(allowed))}, list(allowed.values())
    raise Error(
        "This prior has no number to vary. Give a proper one; in a model, name the number, as in "
        "eb.Model('p ~ Dirichlet([a, a]); ...', a=1)."
    )
