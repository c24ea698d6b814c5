"""The law of one real variable, or a batch of such laws.

A subclass fills in the hooks, whose names begin with an underscore. They take a `np.float64` or an array,
any number from -inf to inf, broadcast it against the parameters, and run with NumPy's warnings off.
`_logpdf` (or `_logpmf` and `atoms`), `_log_tails` and `_bounds` are enough; the rest have defaults.
"""

from collections.abc import Callable
from copy import copy
from functools import cache, cached_property
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from exactbayes.arrays import Floats, nearest, plain
from exactbayes.engine.accuracy import Unresolved
from exactbayes.errors import Error
from exactbayes.laws import far_tails, inputs, near_ends, probability
from exactbayes.laws.batch import Batch
from exactbayes.laws.expectation import expectation, log_expectation, numerical_moment
from exactbayes.laws.inversion import search_quantile
from exactbayes.laws.naming import describe
from exactbayes.laws.region import Region
from exactbayes.laws.tolerances import CLOSED_ERROR
from exactbayes.numerics.logs import (
    INFINITY,
    Numbers,
    all_of,
    any_of,
    as_floats,
    clip,
    log1mexp,
    log_gap,
    quiet,
    where,
)
from exactbayes.results import Derivation, Method, Result, Step, least_exact

if TYPE_CHECKING:
    from exactbayes.laws.maps import Monotone

Pair: TypeAlias = tuple[Numbers, Numbers]
Closed: TypeAlias = tuple[bool, bool]

# Whatever is hidden is negligible beside the whole, so only a probability below this can rest on it.
_LOG_RARE = -10.0


class BeyondFloats(Error):
    """Log probabilities that miss a part of the law, whose own log probability is `hidden` at most."""

    def __init__(self, logs: Numbers, hidden: float) -> None:
        super().__init__(
            f"This probability lies where the law's values or terms overflow or underflow. Its log is below about "
            f"{hidden:.4g}, and floating point can tell no more. Rescale the variable, or write it in logs."
        )
        self.logs, self.hidden = logs, hidden

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.logs, self.hidden)


class Law(Batch, Result):
    """A probability distribution. Its methods are named, and broadcast, as in SciPy.

    Parameters may be arrays: the law is then a batch of that `shape`, and `law[i]` is one of them.

    Attributes:
        is_discrete: Whether all of the probability lies on single points.
        has_atoms: Whether any of it does.
    """

    is_discrete: bool = False
    has_atoms: bool = False
    _carried: float = 0.0
    _carried_method: Method = "closed form"
    _inverts_quickly: bool = False
    """Whether the law is continuous with an `_invert` that costs little and holds however far out."""
    _may_hide: bool = False
    """Whether `_log_hidden` can be more than nothing."""

    @property
    def family(self) -> str:
        """The name of the family, as the notation spells it."""
        return self._name()[0]

    @property
    def params(self) -> dict[str, Any]:
        """The parameters, under the notation's keywords."""
        return {key: plain(value) for key, value in self._name()[1].items()}

    @property
    def representation(self) -> str | None:
        """The law as an expression in standard variables, such as `244/Ga(32)`, where it has one."""
        return None

    @property
    def method(self) -> Method:
        return self._carried_method

    @property
    def error(self) -> Any:
        return self._own_error + self._carried

    @property
    def _own_error(self) -> Any:
        """The error if the parameters are exact."""
        return CLOSED_ERROR

    def carrying(self, error: float, method: Method = "closed form") -> "Law":
        """The same law, with parameters that were found by this method, and add this much to its `error`."""
        if error <= CLOSED_ERROR and method == "closed form":
            return self
        law = copy(self)
        law._carried, law._carried_method = (
            max(self._carried, error),
            least_exact(self._carried_method, method),
        )
        vars(law).pop("error", None)
        return law

    @property
    def _doubts(self) -> list[tuple[float, Method]]:
        """What it carries, and what the laws do that a rule may take out of it."""
        doubt = self._carried, self._carried_method
        return [] if doubt == (0.0, "closed form") else [doubt]

    def _made_from(self, *sources: "Law", times: float = 1.0) -> "Law":
        """A rule reads only the parameters of its operands, so what they carry is passed on here."""
        law = self
        for source in sources:
            for error, method in source._doubts:
                if not any(error * times <= own and method == how for own, how in law._doubts):
                    law = law.carrying(error * times, method)
        return law

    def _resting_on(self, *sources: "Law") -> "Law":
        """For a law whose parameters are probabilities or means of others."""
        error = max(float(np.max(source.error)) for source in sources)
        return self.carrying(error, least_exact(*(source.method for source in sources)))

    @property
    def atoms(self) -> Floats:
        """The points with mass, in order. Of a great many, those that hold all but 1e-18 of it."""
        return np.empty(0)

    @property
    def breaks(self) -> tuple[Numbers, ...]:
        """The points, besides the support's ends, where the density jumps, has a kink or is infinite."""
        return ()

    @property
    def domain(self) -> Region:
        """The support as a `Region`. For whole numbers or a batch, the interval that spans it."""
        low, high = self.support()
        return Region.interval(np.min(low), np.max(high), (self.has_atoms, self.has_atoms))

    @cached_property
    def explainer(self) -> Callable[["Law"], Derivation] | None:
        """What `explain` calls, set by whatever derived this law. A changed copy does not inherit it."""
        return None

    @cached_property
    def along(self) -> tuple[str, Floats] | None:
        """What a flat batch runs over, such as `m`, and its values: the axis of its plots."""
        return None

    @cached_property
    def groups(self) -> tuple[str, dict[int, str]] | None:
        """For a flat batch of groups, what they are, and the label at each place, in the order to show them in."""
        return None

    @cached_property
    def quantity(self) -> str | None:
        """What this is the law of, such as `theta`, where that is known: its name in plots and reports."""
        return None

    def explain(self) -> Derivation:
        """The steps by which this law was found."""
        if self.explainer:
            return self.explainer(self)
        return Derivation((Step("The law", f"{self}\nMethod: {self.method}."),))

    @quiet
    def support(self) -> Pair:
        """The lowest and highest values."""
        low, high = self._bounds()
        return self._spread(low), self._spread(high)

    @quiet
    def logpdf(self, x: ArrayLike) -> Any:
        """The log density. For a discrete law that is the log mass; a mixed law's leaves out its atoms."""
        x = inputs.points(x, self)
        return _answer(x, far_tails.exact(self, "density", x))

    @quiet
    def logpmf(self, x: ArrayLike) -> Any:
        """log P(X = x)."""
        x = inputs.points(x, self)
        return _answer(x, far_tails.exact(self, "density", x) if self.is_discrete else self._logpmf(x))

    @quiet
    def logcdf(self, x: ArrayLike) -> Any:
        """log P(X <= x), right even where the probability underflows."""
        x = inputs.points(x, self)
        return self._unless_hidden(-np.inf, x, _answer(x, far_tails.exact(self, "lower", x)))

    @quiet
    def logsf(self, x: ArrayLike) -> Any:
        """log P(X > x), right even where the probability underflows."""
        x = inputs.points(x, self)
        return self._unless_hidden(x, np.inf, _answer(x, far_tails.exact(self, "upper", x)))

    @quiet
    def log_curve(self, x: ArrayLike, quantity: near_ends.Quantity = "density") -> Any:
        """`logpdf`, or the "lower" or "upper" log tail, for a plot or an integral over many points.

        It is quicker for a numerical posterior, whose far tails are then right only in absolute terms.
        """
        x = inputs.points(x, self)
        return _answer(x, far_tails.curve(self, quantity, x))

    @quiet
    def pdf(self, x: ArrayLike) -> Any:
        """The density. For a discrete law that is the mass."""
        return plain(np.exp(self.logpdf(x)))

    def pmf(self, x: ArrayLike) -> Any:
        """P(X = x)."""
        return plain(np.exp(self.logpmf(x)))

    def cdf(self, x: ArrayLike) -> Any:
        """P(X <= x)."""
        return probability_of(self.logcdf, x)

    def sf(self, x: ArrayLike) -> Any:
        """P(X > x)."""
        return probability_of(self.logsf, x)

    @quiet
    def nearest_atom(self, x: ArrayLike) -> Any:
        """The point with mass that is nearest to x, found without listing them all."""
        if not self.has_atoms:
            raise Error(f"{self} is continuous, so no point has mass.")
        return plain(self._nearest_atom(inputs.points(x, self)))

    @quiet
    def log_between(self, low: ArrayLike, high: ArrayLike, closed: Closed = (False, True)) -> Any:
        """log P(low < X <= high), on arrays of ends. `closed` says which ends count."""
        ends = inputs.ends(low, high, self)
        return self._unless_hidden(*ends, plain(probability.checked_between(self, *ends, closed)))

    def between(self, low: ArrayLike, high: ArrayLike, closed: Closed = (False, True)) -> Any:
        """P(low < X <= high), right for narrow intervals and far tails alike."""
        return probability_of(self.log_between, low, high, closed)

    @quiet
    def log_prob(self, region: Region) -> Any:
        """The log probability of a `Region`."""
        logs = self._spread(probability.log_prob(self, region))
        for piece in region.intervals if self._may_hide else ():
            self._unless_hidden(np.float64(piece.low), np.float64(piece.high), logs)
        return logs

    def prob(self, region: Region) -> Any:
        """The probability of a `Region`."""
        return probability_of(self.log_prob, region)

    @quiet
    def ppf(self, q: ArrayLike) -> Any:
        """The quantile: the least x with P(X <= x) >= q."""
        log_q = np.log(inputs.probabilities(q, self))
        return plain(far_tails.quantile(self, log_q, log1mexp(log_q)))

    @quiet
    def isf(self, q: ArrayLike) -> Any:
        """The least x with P(X > x) <= q."""
        log_q = np.log(inputs.probabilities(q, self))
        return plain(far_tails.quantile(self, log1mexp(log_q), log_q))

    @quiet
    def ilogcdf(self, log_q: ArrayLike) -> Any:
        """The inverse of `logcdf`."""
        log_q = inputs.log_probabilities(log_q, self)
        return plain(far_tails.quantile(self, log_q, log1mexp(log_q)))

    @quiet
    def ilogsf(self, log_q: ArrayLike) -> Any:
        """The inverse of `logsf`."""
        log_q = inputs.log_probabilities(log_q, self)
        return plain(far_tails.quantile(self, log1mexp(log_q), log_q))

    def median(self) -> Any:
        return self.ppf(0.5)

    def interval(self, confidence: ArrayLike = 0.95) -> Pair:
        """The interval with that probability and equal tails."""
        tail = (1 - inputs.probabilities(confidence, self)) / 2
        return self.ppf(tail), self.isf(tail)

    @quiet
    def hdi(self, confidence: ArrayLike = 0.95) -> Pair:
        """The shortest interval with that probability. With several modes, see `hdr`."""
        from exactbayes.laws.highest_density import shortest_interval

        low, high = shortest_interval(self, inputs.probabilities(confidence, self))
        return plain(low), plain(high)

    @quiet
    def hdr(self, confidence: float = 0.95) -> Region:
        """The region of highest density with that probability. It may have several pieces."""
        from exactbayes.laws.highest_density import highest_density_region

        return highest_density_region(self, inputs.probabilities(confidence, self))

    @quiet
    def mean(self) -> Any:
        """The mean: infinite if it diverges, and NaN if it does so on both sides."""
        return self._spread(self._mean())

    @quiet
    def var(self) -> Any:
        """The variance: inf if it diverges, and NaN if the mean is undefined."""
        return self._spread(self._var())

    def std(self) -> Any:
        return plain(np.sqrt(self.var()))

    @quiet
    def moment(self, order: ArrayLike) -> Any:
        """E[X^order]. The order may be fractional only if X is never negative."""
        orders = inputs.orders(order, self)
        if not orders.ndim:
            return self._spread(self._moment(float(orders)) if orders else 1.0)
        return sum(np.where(orders == each, self.moment(each), 0.0) for each in np.unique(orders))

    @quiet
    def mode(self) -> Any:
        """The point of highest density, or of greatest mass if any point has mass."""
        return self._spread(self._mode())

    @quiet
    def expect(self, f: Callable[[Any], Any]) -> Any:
        """E[f(X)], for a function of arrays. It is infinite if it diverges or overflows, and NaN if on both sides."""
        return plain(self._each(lambda law: law._expect(f)))

    @quiet
    def log_expect(self, log_f: Callable[[Any], Any]) -> Any:
        """log E[exp(log_f(X))], for expectations too large or too small for a float."""
        return plain(self._each(lambda law: law._log_expect(log_f)))

    @quiet
    def rvs(self, size: int | tuple[int, ...] | None = None, rng: Any = None) -> Any:
        """Random draws. `size` ends with the batch's shape, and `rng` is a seed or a NumPy generator."""
        return plain(self._draw(inputs.size(size, self.shape), inputs.generator(rng)))

    @quiet
    def truncate(self, region: Region) -> "Law":
        """The law given that X lies in the region."""
        from exactbayes.laws.truncated import truncate

        return truncate(self, region)._made_from(self)

    @quiet
    def affine(self, scale: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> "Law":
        """The law of `scale*X + shift`."""
        law: Law = _transforms().affine(self, *inputs.ends(scale, shift, self))
        return law._made_from(self)

    @quiet
    def power(self, exponent: ArrayLike) -> "Law":
        """The law of `X^exponent`, for an X that is never negative."""
        law: Law = _transforms().power(self, inputs.points(exponent, self))
        return law._made_from(self)

    @quiet
    def map(self, function: "Monotone") -> "Law":
        """The law of a function of X that is strictly monotone on its support."""
        law: Law = _transforms().mapped(self, function)
        return law._made_from(self)

    @quiet
    def approximate(self, family: str, parts: int = 1) -> "Law":
        """The mixture of so many laws of a family with the least Kullback-Leibler divergence from this one.

        Args:
            family: "Beta", "Gamma", "Normal", "LogNormal" or "InverseGamma".
        """
        from exactbayes.laws.approximation import approximate

        return approximate(self, family, parts)

    def _name(self) -> tuple[str, dict[str, Any]]:
        """The family and the parameters."""
        return "Numerical", {}

    def _bounds(self) -> Pair:
        return -INFINITY, INFINITY

    def _logpdf(self, x: Numbers) -> Numbers:
        """The log density of the part that is not on atoms."""
        return self._nothing(x)

    def _logpmf(self, x: Numbers) -> Numbers:
        return self._nothing(x)

    def _log_tails(self, x: Numbers) -> Pair:
        """log P(X <= x) and log P(X > x)."""
        raise NotImplementedError

    def _log_tails_before(self, x: Numbers) -> Pair:
        """log P(X < x) and log P(X >= x)."""
        return self._log_tails(np.nextafter(x, -np.inf) if self.has_atoms else x)

    def _log_between(self, low: Numbers, high: Numbers, closed: Closed) -> Numbers:
        return probability.log_between(self, low, high, closed)

    def _log_narrow(self, low: Numbers, high: Numbers, difference: Numbers) -> Numbers:
        """The log probability of an interval so narrow that the `difference` of its tails has lost digits."""
        return probability.log_narrow(self, self._logpdf, low, high, difference)

    def _invert(self, lower: Numbers, upper: Numbers) -> Numbers:
        """The least x whose log tails reach these two, which are complements."""
        return search_quantile(self, lower, upper)

    def _rounded_at(self, side: int) -> Numbers:
        """The size of the numbers whose rounding blurs the lower (0) or upper (1) end."""
        return abs(self._bounds()[side])

    @property
    def _components(self) -> tuple["Law", ...]:
        """The laws of which each draw picks one, as in a mixture or a maximum."""
        return ()

    @property
    def _parts(self) -> list["Law"]:
        """The laws that this one is made from."""
        held = (getattr(self, name) for name in self._batched)
        flat = (each for part in held for each in (part if isinstance(part, tuple) else (part,)))
        return list(self._components or (each for each in flat if isinstance(each, Law)))

    @property
    def _nesting(self) -> int:
        """How many sums or integrals, one inside another, each probability takes without tables."""
        return max((part._nesting for part in self._parts), default=0)

    @property
    def _log_floor(self) -> float:
        """The log of the probability that its tables leave out."""
        return max((part._log_floor for part in self._parts), default=-np.inf)

    @property
    def _tail_cost(self) -> float:
        """How many evaluations of a density one tail is worth."""
        return max((part._tail_cost for part in self._parts), default=1.0)

    @property
    def _is_whole(self) -> bool:
        """Whether it is known to take whole values only."""
        if self._components or not self.is_discrete:
            return self.is_discrete and all(part._is_whole for part in self._components)
        return not self._nesting and all_of(self.atoms % 1 == 0)

    def _list_atoms(self, depth: float) -> tuple[Floats, float]:
        """Atoms that hold all but about `exp(-depth)` of the mass on atoms, and the log of what they leave out."""
        return (atoms := self.atoms), self._log_outside(atoms)

    def _log_outside(self, atoms: Floats) -> float:
        if not (self.is_discrete and atoms.size):
            return -np.inf
        outside = np.logaddexp(self._log_tails_before(atoms[0])[0], self._log_tails(atoms[-1])[1])
        return max(float(np.max(outside)), self._log_floor)

    def _end_residual(self, side: int) -> Numbers:
        """The true lower (0) or upper (1) end, less the float that stands for it."""
        return 0.0

    def _log_hidden(self, low: Numbers, high: Numbers) -> Numbers:
        """The most log probability that overflow or underflow may keep the hooks from seeing in a range."""
        return -INFINITY

    def _unless_hidden(self, low: Numbers, high: Numbers, logs: Numbers) -> Numbers:
        """The log probabilities of some ranges, unless they rest on what is hidden there."""
        if not self._may_hide or not any_of(logs < _LOG_RARE):
            return logs
        hidden = self._log_hidden(low, high)
        if any_of(lost := (hidden > logs + np.log(self.error)) & (low < high)):
            raise BeyondFloats(logs, float(np.max(where(lost, hidden, -np.inf))))
        return logs

    @property
    def _rough_below(self) -> float:
        """The tail past which the hooks keep their `error` only when given a point or two at a time."""
        return 0.0

    def _cheap_log_odds(self) -> tuple[float, float]:
        """The range of log odds over which quantiles cost little."""
        return -np.inf, np.inf

    def _nearest_atom(self, x: Numbers) -> Numbers:
        return nearest(self.atoms, x)

    def _mean(self) -> Numbers:
        return self._moment(1.0)

    def _var(self) -> Numbers:
        def spread(law: Law) -> Numbers:
            centre = law._mean()
            return law._expect(lambda x: (x - centre) ** 2) if np.isfinite(centre) else abs(centre)

        return self._each(spread)

    def _moment(self, order: float) -> Numbers:
        return self._each(lambda law: numerical_moment(law, order))

    def _expect(self, f: Callable[[Any], Any]) -> Numbers:
        """Called on one law at a time, never on a batch."""
        return expectation(self, f)

    def _log_expect(self, log_f: Callable[[Any], Any]) -> Numbers:
        return log_expectation(self, log_f)

    def _log_moment_of_exp(self, order: float) -> Numbers:
        return self._each(lambda law: law._log_expect(lambda x: order * x))

    def _log_var_of_exp(self) -> Numbers:
        def log_variance(law: Law) -> Numbers:
            log_mean = law._log_moment_of_exp(1.0)
            return log_mean if log_mean == np.inf else law._log_expect(lambda x: 2 * log_gap(x, log_mean))

        return self._each(log_variance)

    def _mode(self) -> Numbers:
        from exactbayes.laws.highest_density import search_mode

        return self._each(search_mode)

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Numbers:
        lower = -as_floats(rng.standard_exponential(size))
        return self._quantile(lower, log1mexp(lower))

    def _quantile(self, lower: Numbers, upper: Numbers) -> Numbers:
        low, high = self._bounds()
        if not any_of(at_end := (lower == -np.inf) | (upper == -np.inf)):
            return clip(self._invert(lower, upper), low, high)
        # The ends need no search. Their places are filled by a level that is wanted anyway.
        tails, inside = np.array(np.broadcast_arrays(lower, upper)), self._nothing(lower)
        if not all_of(at_end):
            central = tails.reshape(2, -1)[:, tails.min(axis=0).argmax()]
            inside = self._quantile(where(at_end, central[0], lower), where(at_end, central[1], upper))
        return where(lower == -np.inf, low, where(upper == -np.inf, high, inside))

    def _nothing(self, x: Numbers) -> Numbers:
        return np.full(np.broadcast_shapes(np.shape(x), self.shape), -np.inf)[()]

    def _spread(self, value: Numbers) -> Any:
        """The value for each law of the batch."""
        shape = self.shape
        return np.broadcast_to(value, shape).copy() if shape and np.shape(value) != shape else plain(value)

    def _each(self, function: Callable[["Law"], Any]) -> Numbers:
        if not (shape := self.shape):
            return as_floats(function(self))
        return np.reshape([function(self._picked(shape, index)) for index in np.ndindex(shape)], shape)

    def _fields(self) -> dict[str, Any]:
        return {
            "family": self.family,
            "params": self.params,
            "representation": self.representation,
            "support": self.support(),
            "mean": _if_resolved(self.mean),
            "std": _if_resolved(self.std),
            "median": self.median(),
            "interval": self.interval(0.95),
        }

    def __str__(self) -> str:
        return describe(self)

    def __repr__(self) -> str:
        return str(self)


def _if_resolved(moment: Callable[[], Any]) -> Any:
    try:
        return moment()
    except Unresolved:
        return None


@cache
def _transforms() -> ModuleType:
    """The module of maps, which is built on the subclasses. An import in each call would add a fifth to its time."""
    return import_module("exactbayes.laws.transforms")


def probability_of(log_method: Callable[..., Any], *arguments: Any) -> Any:
    """What is too small for a float is zero, whether or not its log can be had."""
    try:
        return plain(np.exp(log_method(*arguments)))
    except BeyondFloats as problem:
        if np.exp(problem.hidden) > 0:
            raise
        return plain(np.exp(problem.logs))


def _answer(x: Numbers, value: Numbers) -> Any:
    """As in SciPy, NaN in gives NaN out."""
    missing = x != x
    return plain(where(missing, np.nan, value) if any_of(missing) else value)
