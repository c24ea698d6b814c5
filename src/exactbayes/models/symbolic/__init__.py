"""The little computer algebra that the compiler needs, on SymPy's trees but without its solvers."""

from exactbayes.models.symbolic.formula import Values, evaluate, function_of, number_of, weigh
from exactbayes.models.symbolic.inversion import Operation, peel, point_within, solve, where_met
from exactbayes.models.symbolic.logs import absolute, log_of
from exactbayes.models.symbolic.polynomial import (
    MOST_TERMS,
    ONE,
    Polynomial,
    multiplied_out,
    multiply,
    polynomial,
)
from exactbayes.models.symbolic.symbols import (
    WHOLE_LINE,
    Expr,
    Quantity,
    names_in,
    sign_of,
    span_between,
    span_of,
    terms_with,
)
from exactbayes.models.symbolic.translate import constant, is_written, text_of, to_node, to_sympy
from exactbayes.numerics.spans import Span

__all__ = [
    "MOST_TERMS",
    "ONE",
    "WHOLE_LINE",
    "Expr",
    "Operation",
    "Polynomial",
    "Quantity",
    "Span",
    "Values",
    "absolute",
    "constant",
    "evaluate",
    "function_of",
    "is_written",
    "log_of",
    "multiplied_out",
    "multiply",
    "names_in",
    "number_of",
    "peel",
    "point_within",
    "polynomial",
    "sign_of",
    "solve",
    "span_between",
    "span_of",
    "terms_with",
    "text_of",
    "to_node",
    "to_sympy",
    "weigh",
    "where_met",
]
