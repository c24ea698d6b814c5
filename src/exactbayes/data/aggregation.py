"""The one aggregation that every engine runs. Only a row of sums for each group comes back."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data.labels import Factor, cross
from exactbayes.data.moments import Moments, Wanted
from exactbayes.data.values import to_array
from exactbayes.notation import Call, Name, Node, evaluate, names, walk
from exactbayes.numerics.roots import EPSILON

Frame: TypeAlias = nw.LazyFrame[Any]
Fetched: TypeAlias = dict[str, Any]

_ROWS_FOR_A_SHIFT = 1000
_LARGEST_ROUNDING = 1e-10


class NotFinite(Exception):
    """Some row has every value, and yet no finite result. Carries the frame, and the test for such a row."""


def fetch(frame: Frame) -> Fetched:
    """Run the query. DuckDB hands NumPy its result directly, so that PyArrow need not be installed."""
    if frame.implementation.is_duckdb():
        return dict(frame.to_native().fetchnumpy())
    return {column.name: column.to_native() for column in frame.collect().iter_columns()}


def can_aggregate(nodes: Sequence[Node]) -> bool:
    """Whether every engine has the functions of these expressions."""
    return all(each.name in _OPERATIONS for node in nodes for each in walk(node) if isinstance(each, Call))


def aggregate(
    frame: Frame, nodes: Sequence[Node], values: dict[str, str], keys: list[str], wanted: Wanted
) -> tuple[Moments, Fetched]:
    """The moments of the nodes in each group of `keys`, and the keys. `values` has the column of each name."""
    k, columns = len(nodes), {name: nw.col(column) for name, column in values.items()}
    variables = {f"x{i}": _variable(node, columns) for i, node in enumerate(nodes)}
    grouping = [*keys, "complete"] if k else keys
    if k:  # Rows with a gap form groups of their own: no value needs a condition.
        present = (~column.is_nan().fill_null(True) for column in columns.values())
        frame = frame.with_columns(**variables, complete=reduce(operator.and_, present))
    finite = reduce(operator.and_, (nw.col(x).is_finite().fill_null(False) for x in variables), nw.lit(True))
    shifts = [0.0] * k
    if k and wanted.spread:
        first = fetch(frame.head(_ROWS_FOR_A_SHIFT).filter(finite).select(*variables))
        shifts = [float(np.median(np.asarray(cells))) if len(cells) else 0.0 for cells in first.values()]
    sums = _sums(frame, [nw.lit(shift, nw.Float64) for shift in shifts], grouping, wanted)
    moments, rounding = _centred(sums, k, wanted)
    if not np.isfinite([moments.minimum, moments.maximum])[:, moments.n > 0].all():
        raise NotFinite(frame, nw.col("complete") & ~finite)
    if (rounding > _LARGEST_ROUNDING).any():
        # Some group lies far from the shift, for its spread. Go again, from each group's own mean.
        means = frame.group_by(grouping).agg(nw.col(x).mean().alias(f"mean_{x}") for x in variables)
        own = [nw.col(f"mean_{x}").fill_null(0.0) for x in variables]
        sums = _sums(frame.join(means, on=grouping, how="left"), own, grouping, wanted)
        moments, _ = _centred(sums, k, wanted)
    return moments, sums


def _variable(node: Node, columns: dict[str, nw.Expr]) -> nw.Expr:
    """Any fault becomes an infinity, which a group's extremes show at no cost."""
    x: nw.Expr = evaluate(node, columns, _OPERATIONS)
    finite = reduce(operator.and_, (columns[name].is_finite() for name in names(node)), x.is_finite())
    return x if isinstance(node, Name) else nw.when(finite.fill_null(False)).then(x).otherwise(np.inf)


def _sums(frame: Frame, shifts: Sequence[nw.Expr], grouping: list[str], wanted: Wanted) -> Fetched:
    pairs = list(combinations_with_replacement(range(len(shifts)), 2)) if wanted.spread else []
    centred: dict[str, nw.Expr] = {}
    results = [nw.len().alias("n")]
    for i, shift in enumerate(shifts):
        x = nw.col(f"x{i}")
        centred |= {f"d{i}": x - shift, f"origin{i}": shift}
        results += [x.sum().alias(f"total{i}"), x.min().alias(f"low{i}"), x.max().alias(f"high{i}")]
        results += [nw.col(f"d{i}").sum(), nw.col(f"origin{i}").max()]
        if wanted.whole:
            centred[f"fraction{i}"] = (x % 1).abs()
            results.append(nw.col(f"fraction{i}").max())
    products = {f"p{i}_{j}": nw.col(f"d{i}") * nw.col(f"d{j}") for i, j in pairs}
    results += [nw.col(product).sum() for product in products]
    for columns in filter(None, (centred, products)):
        frame = frame.with_columns(**columns)
    return fetch(frame.group_by(grouping).agg(results))


def _centred(sums: Fetched, k: int, wanted: Wanted) -> tuple[Moments, Floats]:
    """Moments from shifted sums, and the relative rounding error that each sum of squares may have."""
    rows = np.asarray(sums["n"], dtype=np.int64)
    complete = np.asarray(sums["complete"], dtype=bool) if k else rows > 0
    n = np.where(complete, rows, 0)

    def column(name: str, otherwise: float = 0.0) -> Floats:
        return np.where(complete, to_array(sums[name], name).astype(float), otherwise)

    def columns(name: str, otherwise: float = 0.0) -> Floats:
        return np.array([column(f"{name}{i}", otherwise) for i in range(k)]).reshape(k, len(n)).T

    low, high = columns("low", np.inf), columns("high", -np.inf)
    varies, scatter, rounding = low < high, np.full((len(n), k, k), np.nan), np.zeros((len(n), k))
    origin = np.where(low == high, low, columns("origin"))
    offset = np.where(varies, columns("d") / np.maximum(n, 1)[:, None], 0.0)
    with np.errstate(all="ignore"):
        for i, j in combinations_with_replacement(range(k if wanted.spread else 0), 2):
            raw = np.where(varies[:, i] & varies[:, j], column(f"p{i}_{j}"), 0.0)
            scatter[:, i, j] = scatter[:, j, i] = raw - n * offset[:, i] * offset[:, j]
            if i == j:
                rounding[:, i] = EPSILON * np.sqrt(n) * raw / np.abs(scatter[:, i, i])
    whole = columns("fraction") == 0 if wanted.whole else np.zeros_like(varies)
    return Moments(n, rows - n, columns("total"), origin, offset, scatter, low, high, whole), rounding


def by_label(moments: Moments, factors: dict[str, Factor]) -> Moments:
    """Join the engine's groups whose cells mean the same label, and drop those that have none."""
    rows = moments.n + moments.incomplete
    if factors:
        codes, examples = cross(list(factors.values()))
        pooled = moments[codes >= 0].pool(codes[codes >= 0], len(examples))
        pooled.groups = {column: factor.take(examples) for column, factor in factors.items()}
    else:
        pooled = moments.pool()
    pooled.dropped = int(rows.sum() - np.sum(pooled.n))
    return pooled


def _log(x: nw.Expr) -> nw.Expr:
    # DuckDB stops at a value outside a function's domain, where the others give NaN or null.
    return nw.when(x > 0).then(x).log()


_OPERATIONS: dict[str, Callable[..., nw.Expr]] = {
    "number": lambda value: nw.lit(float(value), nw.Float64),
    "negate": lambda x: x * -1.0,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda x, y: x / nw.when(y != 0).then(y),
    "^": operator.pow,
    "abs": nw.Expr.abs,
    "sqrt": nw.Expr.sqrt,
    "exp": nw.Expr.exp,
    "log": _log,
    "logistic": lambda x: 1.0 / (1.0 + (x * -1.0).exp()),
    "logit": lambda x: _log(x) - _log(1.0 - x),
    "min": lambda x, y: nw.when(x <= y).then(x).otherwise(nw.when(x > y).then(y)),
    "max": lambda x, y: nw.when(x >= y).then(x).otherwise(nw.when(x < y).then(y)),
}
