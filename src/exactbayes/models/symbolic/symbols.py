"""The vocabulary of symbolic densities: symbols that know their range, and a few stable functions."""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any, TypeAlias

import sympy as sp

from exactbayes.notation import RELATIONS
from exactbayes.numerics.spans import Span, magnitude, power, times

Expr: TypeAlias = Any

WHOLE_LINE: Span = (-math.inf, math.inf)
_MOST_NESTED_SUMS = 4
_HIGHEST_DEGREE = 12
FAR_EXPONENT = 200


class Quantity(sp.Symbol):  # type: ignore[misc]
    """A real symbol with the range of its values, from which signs are worked out without a solver.

    `may_be_whole` for a covariate or a discrete parameter. Only to such a power can a negative number be raised.
    """

    __slots__ = ("may_be_whole", "span")

    def __new__(cls, name: str, span: Span = WHOLE_LINE, may_be_whole: bool = False) -> "Quantity":
        sign = {"positive": True} if span[0] >= 0 else {"real": True}
        symbol: Quantity = sp.Symbol.__xnew__(cls, name, **sign)
        symbol.span, symbol.may_be_whole = (float(span[0]), float(span[1])), may_be_whole
        return symbol

    def like(self, name: str, span: Span | None = None) -> "Quantity":
        """The same kind of symbol under another name, or with its range drawn in."""
        return Quantity(name, span or self.span, self.may_be_whole)

    def __getnewargs_ex__(self) -> tuple[tuple[str, Span, bool], dict[str, Any]]:
        return (self.name, self.span, self.may_be_whole), {}

    def _hashable_content(self) -> tuple[Any, ...]:
        return (self.name, *self.span, self.may_be_whole)


class _RealFunction(sp.Function):  # type: ignore[misc]
    is_real = True


class Logistic(_RealFunction):
    """1/(1 + exp(-a))."""

    is_positive = True

    def fdiff(self, argindex: int = 1) -> Expr:
        return self * (1 - self)


class FarExp(_RealFunction):
    """exp(a), where a holds so large a number that the factor which SymPy would take out could overflow."""

    is_positive = True

    def fdiff(self, argindex: int = 1) -> Expr:
        return self


def exponential(power: Expr) -> Expr:
    factor, rest = power.as_coeff_Mul()
    if power.free_symbols and abs(factor * rest.as_coeff_Add()[0]) > FAR_EXPONENT:
        return FarExp(power)
    # SymPy takes out only logarithms and floats, and asks much of every other term before it leaves it alone.
    return sp.exp(
        power, evaluate=power.is_number or power.has(sp.log) or not power.as_coeff_Add()[0].is_Rational
    )


class Softplus(_RealFunction):
    """log(1 + exp(a))."""

    def fdiff(self, argindex: int = 1) -> Expr:
        # One spelling for both signs, so that sums of derivatives cancel.
        (argument,) = self.args
        return 1 - Logistic(-argument) if argument.could_extract_minus_sign() else Logistic(argument)


class LogSumExp(_RealFunction):
    """log(exp(a) + exp(b) + ...)."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return FarExp(self.args[argindex - 1] - self)


def _log_gamma(value: Expr) -> Expr:
    return sp.loggamma(value, evaluate=False)


class LogBeta(_RealFunction):
    """log B(a, b). As three log gammas it would lose every digit where a or b is huge."""

    def in_log_gammas(self) -> Expr:
        a, b = self.args
        return _log_gamma(a) + _log_gamma(b) - _log_gamma(a + b)

    def fdiff(self, argindex: int = 1) -> Expr:
        return sp.polygamma(0, self.args[argindex - 1]) - sp.polygamma(0, sp.Add(*self.args))


class LogRising(_RealFunction):
    """LogRising(a, k): log(Γ(a + k)/Γ(a)), in one piece for the same reason."""

    def in_log_gammas(self) -> Expr:
        a, k = self.args
        return _log_gamma(a + k) - _log_gamma(a)

    def fdiff(self, argindex: int = 1) -> Expr:
        return sp.polygamma(0, sp.Add(*self.args)) - (sp.polygamma(0, self.args[0]) if argindex == 1 else 0)


class Gate(_RealFunction):
    """Gate(value, *conditions): the value where every condition is at least 0, and minus infinity elsewhere."""


class IsZero(_RealFunction):
    """1 where the argument is 0, and 0 elsewhere."""


class NotZero(_RealFunction):
    """0 where the argument is 0, and 1 elsewhere."""

    def _eval_power(self, exponent: Expr) -> Expr:
        return self if exponent.is_positive else None


class Indicator(_RealFunction):
    """1 where its two arguments stand in the `relation`, and 0 elsewhere."""

    relation: str
    is_nonnegative = True

    @classmethod
    def eval(cls, left: Expr, right: Expr) -> Expr:
        is_settled = left.is_Number and right.is_Number
        return sp.Integer(int(RELATIONS[cls.relation](float(left), float(right)))) if is_settled else None

    _eval_power = NotZero._eval_power


class Less(Indicator):
    relation = "<"


class AtLeast(Indicator):
    relation = ">="


class Equal(Indicator):
    relation = "="


class Unequal(Indicator):
    relation = "!="


_OPPOSITES = {Less: AtLeast, AtLeast: Less, Equal: Unequal, Unequal: Equal}


class Choice(_RealFunction):
    """Choice(condition, a, b): a where the condition is 1, and b where it is 0."""

    @classmethod
    def eval(cls, holds: Expr, then: Expr, otherwise: Expr) -> Expr:
        return then if holds == 1 else otherwise if holds == 0 else None

    @property
    def cases(self) -> tuple[tuple[Expr, Expr], ...]:
        """Each value, after the indicator that switches it on."""
        holds, then, otherwise = self.args
        holds = holds if isinstance(holds, Indicator) else Equal(holds, 1)
        return (holds, then), (_OPPOSITES[holds.func](*holds.args), otherwise)

    def as_sum(self, change: Callable[[Expr], Expr] = lambda value: value) -> Expr:
        """A case that is impossible is the log of the other's switch: SymPy would spread an infinity over both."""
        switches, values = zip(*self.cases, strict=True)
        terms = zip(switches, switches[::-1], map(change, values), strict=True)
        return sp.Add(
            *(sp.log(off, evaluate=False) if value == -sp.oo else on * value for on, off, value in terms)
        )

    def _eval_derivative(self, symbol: Expr) -> Expr:
        return self.as_sum().diff(symbol)


def without_choices(expression: Expr) -> Expr:
    """With each choice as a sum, which splits and shows its curvature, though not its range."""
    found = expression.atoms(Choice)
    return (
        expression.xreplace({each: without_choices(each.as_sum()) for each in found}) if found else expression
    )


class Dodge(_RealFunction):
    """Dodge(x, safe, *atoms): x, but `safe` at the atoms, where a density that is not used may be infinite."""


class LogNormalCdf(_RealFunction):
    """The logarithm of the standard normal distribution function."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return FarExp(-(self.args[0] ** 2) / 2 - self) / sp.sqrt(2 * sp.pi)


class Phi(_RealFunction):
    """The standard normal distribution function."""

    is_positive = True

    def fdiff(self, argindex: int = 1) -> Expr:
        return FarExp(-(self.args[0] ** 2) / 2) / sp.sqrt(2 * sp.pi)


class Probit(_RealFunction):
    """The inverse of Phi."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return FarExp(self**2 / 2) * sp.sqrt(2 * sp.pi)


class Log1mExp(_RealFunction):
    """log(1 - exp(a)), and minus infinity unless a is negative."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return -FarExp(self.args[0] - self)


class LogGumbelCdf(_RealFunction):
    """log(1 - exp(-exp(a))): the log chance under the complementary log-log link."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return FarExp(self.args[0] - FarExp(self.args[0]) - self)


class Sin(_RealFunction):
    """SymPy's own sine, cosine and tanh would rewrite themselves and their arguments."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return Cos(*self.args)


class Cos(_RealFunction):
    def fdiff(self, argindex: int = 1) -> Expr:
        return -Sin(*self.args)


class Tanh(_RealFunction):
    def fdiff(self, argindex: int = 1) -> Expr:
        return 1 - self**2


class Routine(sp.AtomicExpr):  # type: ignore[misc]
    """A hashable numerical function, as the first argument of `Opaque`."""

    __slots__ = ("function",)

    def __new__(cls, function: Callable[..., Any]) -> "Routine":
        routine: Routine = sp.AtomicExpr.__new__(cls)
        routine.function = function
        return routine

    def __getnewargs__(self) -> tuple[Callable[..., Any]]:
        return (self.function,)

    def _hashable_content(self) -> tuple[Any, ...]:
        return (id(self.function),)

    def _sympystr(self, printer: Any) -> str:
        return str(self.function)


class Opaque(_RealFunction):
    """Opaque(routine, *arguments): what has no formula, such as the log density of a numerical law."""


class LookedUp(_RealFunction):
    """LookedUp(table, order, row, z): a derivative at z of the concave function in one row of a table."""

    def _eval_derivative(self, symbol: Expr) -> Expr:
        table, order, row, z = self.args
        return LookedUp(table, order + 1, row, z) * z.diff(symbol)


class Positive(_RealFunction):
    """Marks a scale whose sign its family demands, while a density is being derived."""

    is_positive = True


class Sealed(_RealFunction):
    """An intricate sum, as it is. To learn its sign SymPy would seek its roots, which can take hours."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return sp.S.One


def sealed(total: Expr, by_degree: bool = False) -> Expr:
    """A sum is sealed where sums nest deeply in it, and for a power or a logarithm also where its degree is high."""
    nesting, degree = _intricacy(total)
    is_intricate = nesting > _MOST_NESTED_SUMS or (by_degree and degree > _HIGHEST_DEGREE)
    return Sealed(total, evaluate=False) if total.is_Add and is_intricate else total


@lru_cache(maxsize=4096)
def _intricacy(expression: Expr) -> tuple[int, float]:
    if isinstance(expression, Sealed) or not expression.args:
        return 0, float(not expression.is_Number)
    nestings, degrees = zip(*map(_intricacy, expression.args), strict=True)
    if expression.is_Pow and expression.exp.is_Number:
        return nestings[0], degrees[0] * abs(float(expression.exp))
    return max(nestings) + expression.is_Add, sum(degrees) if expression.is_Mul else max(degrees)


def without_positive(expression: Expr) -> Expr:
    """The expression with each `Positive` replaced by its argument."""
    found = expression.atoms(Positive)
    return (
        expression.xreplace({each: without_positive(each.args[0]) for each in found}) if found else expression
    )


def terms_with(total: Expr, symbol: Expr) -> Expr:
    """A log density without the terms that are constant in the symbol."""
    return sp.Add(*(term for term in sp.Add.make_args(total) if term.has(symbol)))


@lru_cache(maxsize=1 << 14)
def names_in(expression: Expr) -> frozenset[str]:
    return frozenset(symbol.name for symbol in expression.free_symbols)


@lru_cache(maxsize=4096)
def span_of(expression: Expr) -> Span:
    """A range that holds every value of the expression, by interval arithmetic."""
    if isinstance(expression, Quantity):
        span: Span = expression.span
        return span
    if expression.is_Number or expression.is_NumberSymbol:
        return float(expression), float(expression)
    spans = [span_of(argument) for argument in expression.args]
    low, high = _combine(expression, spans)
    return (-math.inf if math.isnan(low) else low), (math.inf if math.isnan(high) else high)


def span_between(low: Expr, high: Expr) -> Span:
    """A range that holds every value between two bounds, wherever they move."""
    return span_of(low)[0], span_of(high)[1]


def sign_of(expression: Expr) -> int:
    """1 if the expression is never negative, -1 if never positive, and 0 if that is not known."""
    low, high = span_of(expression)
    return 1 if low >= 0 else -1 if high <= 0 else 0


def _combine(expression: Expr, spans: list[Span]) -> Span:
    if expression.is_Add:
        return sum(low for low, _ in spans), sum(high for _, high in spans)
    if expression.is_Mul:
        return reduce(times, spans, (1.0, 1.0))
    if expression.is_Pow:
        (base, exponent), symbols = spans, expression.exp.free_symbols
        if base[0] < 0 and symbols and all(each.may_be_whole for each in symbols):
            size = _power(magnitude(base), exponent)[1]
            return -size, size
        return _power(base, exponent)
    if isinstance(expression, sp.Min | sp.Max):
        pick = min if isinstance(expression, sp.Min) else max
        return pick(low for low, _ in spans), pick(high for _, high in spans)
    if isinstance(expression, IsZero | NotZero | Indicator):
        return 0.0, 1.0
    if isinstance(expression, Sin | Cos):
        return -1.0, 1.0
    if isinstance(expression, Choice):
        return min(spans[1][0], spans[2][0]), max(spans[1][1], spans[2][1])
    if isinstance(expression, Dodge | Sealed):
        return spans[0]
    if isinstance(expression, sp.Abs):
        return magnitude(spans[0])
    if (increasing := _INCREASING.get(expression.func)) is not None:
        return increasing(spans[0][0]), increasing(spans[0][1])
    return WHOLE_LINE


def _power(base: Span, exponent: Span) -> Span:
    is_whole = exponent[0] == exponent[1] and exponent[0].is_integer()
    if is_whole and base[0] < 0:
        return power(base, exponent[0])
    low, high = times((_log(base[0]), _log(base[1])), exponent)
    return _exp(low), _exp(high)


def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def _exp(value: float) -> float:
    return math.exp(value) if value < 709 else math.inf


_INCREASING: dict[Any, Callable[[float], float]] = {
    sp.exp: _exp,
    FarExp: _exp,
    sp.log: _log,
    Logistic: lambda value: 1 / (1 + _exp(-value)),
    Phi: lambda value: math.erfc(-value / math.sqrt(2)) / 2,
    Tanh: math.tanh,
    Positive: lambda value: max(value, 0.0),
}
