"""Between the notation's trees and SymPy's. Expressions are built node by node: no text reaches SymPy."""

import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache, partial, reduce
from typing import Any

import sympy as sp

from exactbayes import notation
from exactbayes.models.symbolic.formula import number_of
from exactbayes.models.symbolic.logs import LARGEST_EXACT, LARGEST_INTEGER, absolute, log_of, raised
from exactbayes.models.symbolic.symbols import (
    AtLeast,
    Choice,
    Cos,
    Dodge,
    Equal,
    Expr,
    FarExp,
    Indicator,
    Less,
    Log1mExp,
    LogBeta,
    LogGumbelCdf,
    Logistic,
    LogNormalCdf,
    LogRising,
    Phi,
    Probit,
    Sealed,
    Sin,
    Softplus,
    Tanh,
    Unequal,
    exponential,
    sealed,
    sign_of,
)
from exactbayes.notation import Binary, Call, Index, Name, Negate, Node, Number


def constant(value: Fraction | float) -> Expr:
    """A number for SymPy: exact if it is whole or a simple fraction, so that `t^-1.0` is `1/t`."""
    value = float(value)
    if not math.isfinite(value):
        return sp.Float(value)
    if value.is_integer() and abs(value) < LARGEST_INTEGER:
        return sp.Integer(int(value))
    simple = Fraction(value).limit_denominator(LARGEST_EXACT)
    if abs(simple.numerator) <= LARGEST_EXACT and float(simple) == value:
        return sp.Rational(simple.numerator, simple.denominator)
    return sp.Float(value)


def to_sympy(node: Node, symbols: Mapping[str, Expr], other: Callable[[Node], Expr] | None = None) -> Expr:
    """The node in these symbols. `theta[i]` is the symbol `theta`; `other` translates draws and statistics."""
    indexed = {
        str(each): symbols[each.name]
        for each in notation.walk(node)
        if isinstance(each, Index) and each.name in symbols
    }
    return notation.evaluate(node, {**indexed, **symbols}, _SYMPY, other)


def _power(base: Expr, exponent: Expr) -> Expr:
    if not (base.free_symbols or exponent.free_symbols):
        value = number_of(sp.Pow(base, exponent, evaluate=False))
        if exponent != sp.S.Half or not base.is_Rational or not math.isfinite(value):
            return constant(value)
    return raised(sealed(base, by_degree=True), exponent)


def _log(value: Expr) -> Expr:
    return log_of(value) if sign_of(value) > 0 else sp.log(value, evaluate=False)


_PLAIN = {
    "logistic": Logistic,
    "Phi": Phi,
    "probit": Probit,
    "sin": Sin,
    "cos": Cos,
    "tanh": Tanh,
    "if": Choice,
}
_SYMPY: dict[str, Any] = {
    "number": constant,
    "list": lambda *items: items,
    "negate": operator.neg,
    "+": lambda left, right: sealed(left + right),
    "-": lambda left, right: sealed(left - right),
    "*": operator.mul,
    "/": lambda left, right: left / sealed(right, by_degree=True),
    "^": _power,
    "abs": absolute,
    "sqrt": lambda value: _power(value, sp.S.Half),
    "exp": exponential,
    "log": _log,
    "logit": lambda value: _log(value) - _log(1 - value),
    **_PLAIN,
    "<": Less,
    ">": lambda left, right: Less(right, left),
    ">=": AtLeast,
    "<=": lambda left, right: AtLeast(right, left),
    "=": Equal,
    "!=": Unequal,
    "and": operator.mul,
    "or": lambda left, right: 1 - (1 - left) * (1 - right),
    "min": lambda left, right: sp.Min(left, right, evaluate=False),
    "max": lambda left, right: sp.Max(left, right, evaluate=False),
}

_CALLS = {FarExp: "exp", sp.Abs: "abs", sp.Min: "min", sp.Max: "max"} | {
    function: name for name, function in _PLAIN.items()
}
# What stands inside the logarithm of each function that is one.
_LOGARITHMS: dict[Any, Callable[[Expr], Expr]] = {
    LogNormalCdf: Phi,
    Log1mExp: lambda a: 1 - FarExp(a),
    LogGumbelCdf: lambda a: 1 - FarExp(-FarExp(a)),
}
_ONE = Number(Fraction(1))


def to_node(expression: Expr, leaves: Mapping[Expr, Node] | None = None) -> Node:
    """The expression in the notation. A function that the notation lacks keeps its name, to be printed."""

    def node(part: Expr) -> Node:
        if leaves and part in leaves:
            return leaves[part]
        if part.is_Symbol:
            return Name(part.name)
        if not part.args:
            return _leaf(part)
        if part.is_Add:
            return _sum(_in_reading_order(part), node)
        if part.is_Mul or (part.is_Pow and _is_negative(part.exp)):
            return _quotient(part, node)
        if part.is_Pow:
            root = part.exp == sp.S.Half
            return Call("sqrt", (node(part.base),)) if root else Binary("^", node(part.base), node(part.exp))
        if isinstance(part, Softplus):
            return Call("log", (Binary("+", _ONE, Call("exp", (node(part.args[0]),))),))
        if part.func in _LOGARITHMS:
            return Call("log", (node(_LOGARITHMS[part.func](*part.args)),))
        if isinstance(part, Indicator):
            return Call(part.relation, tuple(map(node, part.args)))
        if isinstance(part, LogBeta | LogRising):
            return node(part.in_log_gammas())
        if isinstance(part, Sealed):
            return node(part.args[0])
        if isinstance(part, Dodge):
            return Call("nonzero", (node(part.args[0]),))
        return Call(_CALLS.get(part.func, part.func.__name__), tuple(map(node, part.args)))

    return node(expression)


@lru_cache(maxsize=1024)
def text_of(expression: Expr) -> str:
    return str(to_node(expression))


def _leaf(atom: Expr) -> Node:
    if atom is sp.pi:
        return Name("pi")
    if not (atom.is_Number or atom.is_NumberSymbol):
        return Name(str(atom))
    if atom.is_Rational and atom.q > 1:
        return _quotient(atom, _leaf)
    return Negate(Number(-float(atom))) if atom < 0 else Number(float(atom))


def _is_negative(term: Expr) -> bool:
    return bool(term.as_coeff_Mul()[0] < 0)


def _in_reading_order(total: Expr) -> list[Expr]:
    return sorted(total.args, key=lambda term: (_is_negative(term), not term.free_symbols))


def _sum(terms: list[Expr], node: Callable[[Expr], Node]) -> Node:
    total = node(terms[0])
    for term in terms[1:]:
        total = Binary("-", total, node(-term)) if _is_negative(term) else Binary("+", total, node(term))
    return total


def _weight_in_reading(factor: Expr) -> int:
    """Names, then sums, then functions: a*(b + c)*log(d)."""
    base = factor.base if factor.is_Pow else factor
    return 2 if isinstance(base, sp.Function) else int(base.is_Add)


def _quotient(product: Expr, node: Callable[[Expr], Node]) -> Node:
    coefficient, rest = product.as_coeff_Mul()
    size = abs(coefficient)
    above, below = ([sp.Integer(size.p)], [sp.Integer(size.q)]) if size.is_Rational else ([size], [])
    for factor in sorted(sp.Mul.make_args(rest), key=_weight_in_reading):
        if factor.is_Pow and _is_negative(factor.exp):
            below.append(factor.base**-factor.exp)
        else:
            above.append(factor)

    top, bottom = ([node(factor) for factor in factors if factor != 1] for factors in (above, below))
    first, *others = top or [_ONE]
    numerator = reduce(partial(Binary, "*"), others, Negate(first) if coefficient < 0 else first)
    return Binary("/", numerator, reduce(partial(Binary, "*"), bottom)) if bottom else numerator


def is_written(expression: Expr) -> bool:
    """Whether the notation has all of the expression's functions."""
    return notation.is_arithmetic(to_node(expression))
