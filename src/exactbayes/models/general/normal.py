"""Parameters that enter only through squares of linear residuals, with the scale that those squares share.

This one block is the normal with both parameters unknown, the conjugate linear model, and the normal-normal
hierarchy with any number of effects a group.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from exactbayes import laws
from exactbayes.arrays import Flags, Floats
from exactbayes.data.labels import Codes
from exactbayes.engine.least_squares import combined, eliminate, pivots_of, whitened
from exactbayes.engine.normal_equations import Fit, NormalEquations
from exactbayes.errors import Error
from exactbayes.laws import Law
from exactbayes.models.general.collapse import Collapse, Given, improper
from exactbayes.models.general.conjugate import GammaCollapse, product
from exactbayes.models.general.problem import Unknown
from exactbayes.models.general.terms import Rows, Term, in_chunks, picked, size_of
from exactbayes.models.symbolic import Expr, Values, evaluate, function_of, names_in
from exactbayes.models.symbolic.calculus import linear_in
from exactbayes.notation import Binary, Name, Node, Number
from exactbayes.numerics.logs import LOG_2PI
from exactbayes.numerics.roots import EPSILON

MOST_SHARED = 1000
_FITS_KEPT = 8
_CELLS_SOLVED, _CELLS_IN_CACHE = 1 << 20, 1 << 17
_COLLINEAR = 1e-12
# Projecting rows takes about rows × columns² a point. Past the first figure the normal equations are worth setting
# up, and past the second they must do alone.
_QUICK_PROJECTION, _AFFORDABLE_PROJECTION = 400, 3e7
_ROUNDING, _WORST_ROUNDING = 2e-9, 1e-2


class Residual(NamedTuple):
    """A term that is -precision × (Σ slope × unknown + offset)²/2."""

    precision: Expr
    slopes: dict[str, Expr]
    offset: Expr


@lru_cache(maxsize=2048)
def residual_of(log: Expr, names: frozenset[str]) -> Residual | None:
    """The expression as the square of something linear in these unknowns, or None."""
    factors = sp.Mul.make_args(log)
    squares = [factor for factor in factors if names_in(factor) & names]
    if len(squares) != 1 or not squares[0].is_Pow or squares[0].exp != 2:
        return None
    if (inside := linear_in(squares[0].base, names)) is None:
        return None
    precision = -2 * sp.Mul(*(factor for factor in factors if factor is not squares[0]))
    return Residual(precision, dict(inside.slopes), inside.offset)


def _parts(residual: Residual, rows: Rows) -> dict[Expr, Residual] | None:
    """The residual as Σ factor × (a residual of the rows alone), by factor. None if it is no such sum."""
    of_rows = {*rows.columns, *rows.codes}
    if names_in(residual.offset) - rows.columns.keys() or names_in(residual.precision) & of_rows:
        return None
    parts = {sp.S.One: Residual(sp.S.One, {}, residual.offset)}
    for name, slope in residual.slopes.items():
        factor = sp.Mul(*(each for each in sp.Mul.make_args(slope) if names_in(each) - rows.columns.keys()))
        if names_in(factor) & of_rows:
            return None
        parts.setdefault(factor, Residual(sp.S.One, {}, sp.S.Zero)).slopes[name] = slope / factor
    return parts


def common_power(residuals: Collection[Residual], scale: Expr) -> float | None:
    """p, if every precision is scale^p times something else and the scale is nowhere else in the residuals."""
    powers = set()
    for precision, slopes, offset in residuals:
        own = precision.as_independent(scale, as_Add=False)[1]
        base, power = own.as_base_exp()
        if (
            base != scale
            or not power.is_number
            or any(each.has(scale) for each in (offset, *slopes.values()))
        ):
            return None
        powers.add(float(power))
    return powers.pop() if len(powers) == 1 else None


class _Fit(NamedTuple):
    """Along the last axis, a point's root of the shared unknowns, whether that is in the normal equations' own
    unknowns, and the squares left over."""

    root: Floats
    is_changed: Flags
    misfit: Floats


class NormalCollapse(Collapse):
    """`own` are the unknowns of the largest index, integrated group by group; the rest are `shared` columns."""

    def __init__(
        self, unknowns: Sequence[Unknown], terms: Sequence[Term], scale: GammaCollapse | None
    ) -> None:
        names = frozenset(each.name for each in unknowns)
        self.equations = [(r, term.rows) for term in terms if (r := residual_of(term.log, names))]
        self.owners = [term.owner for term in terms if residual_of(term.log, names)]
        self.scale = scale
        self.unknowns = (*unknowns, *(scale.unknowns if scale else ()))
        self.terms = frozenset(terms) | (scale.terms if scale else frozenset())
        index = max(unknowns, key=lambda each: len(each.levels or ())).variable.index
        self.own = [each for each in unknowns if each.levels and each.variable.index == index]
        self.shared = [each for each in unknowns if each not in self.own]
        widths = [1] * len(self.own) + [each.size for each in self.shared]
        self.first = {each.name: sum(widths[:k]) for k, each in enumerate(self.own + self.shared)}
        self.width, self.groups = sum(widths), self.own[0].size if self.own else 1
        self.count = sum(each.size for each in unknowns)
        if self.width > MOST_SHARED:
            raise Error(
                f"This model has {self.width} normal effects outside its largest grouping, and the limit is "
                f"{MOST_SHARED}. Use fewer levels, or fit it by MCMC."
            )
        self.codes = np.concatenate(
            [self._codes(rows) for _, rows in self.equations] or [np.zeros(0, np.intp)]
        )
        self.order, self.sizes = (
            np.argsort(self.codes, kind="stable"),
            np.bincount(self.codes, minlength=self.groups),
        )
        self._fits: dict[bytes, _Fit] = {}
        if not all(each.variable.is_proper for each in unknowns):
            self._require_determined()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fits": {}}

    @property
    def cells(self) -> int:
        return self._normal_equations.cells if self._normal_equations else self._row_cells

    @property
    def _row_cells(self) -> int:
        return len(self.codes) * (self.width + 1)

    @cached_property
    def _pairs(self) -> dict[tuple[int, int], Expr]:
        """The weight of the products of each two runs of rows that are parts of one equation."""
        pairs, first = {}, 0
        for (residual, _), parts in zip(self.equations, self._parts, strict=True):
            factors = list(enumerate(parts or (), first))
            for (j, one), (k, other) in combinations_with_replacement(factors, 2):
                pairs[j, k] = (1 + (j != k)) * one * other * residual.precision
            first += len(factors)
        return pairs

    @cached_property
    def _parts(self) -> list[dict[Expr, Residual] | None]:
        return [_parts(*each) for each in self.equations]

    @cached_property
    @np.errstate(all="ignore")
    def _normal_equations(self) -> NormalEquations | None:
        """None if the outer parameters do more than scale the rows, or these are so few that nothing is gained."""
        if None in self._parts:
            return None
        moving = frozenset[str]().union(*map(names_in, self._pairs.values()))
        moving -= {self.scale.unknown.name} if self.scale else set()
        work = self._row_cells * self.width
        if work < _AFFORDABLE_PROJECTION and (not moving or (work < _QUICK_PROJECTION and len(moving) == 1)):
            return None
        runs = [
            (part, rows, owner)
            for (_, rows), owner, parts in zip(self.equations, self.owners, self._parts, strict=True)
            for part in (parts or {}).values()
        ]
        edges = np.cumsum([0, *(len(rows) for _, rows, _ in runs)])
        priors, fixed = [], []
        for unknown in reversed([each for each in self.unknowns if each.name in self.first]):
            places = self.first[unknown.name] + np.arange(1 if unknown in self.own else unknown.size)
            owned = [k for k, (part, _, owner) in enumerate(runs) if owner == unknown.name in part.slopes]
            if owned and (unknown in self.own or names_in(self._pairs[owned[0], owned[0]]) & moving):
                priors += [(int(place), slice(*edges[owned[0] : owned[0] + 2])) for place in places]
            elif unknown in self.shared:
                fixed += list(places)
        return NormalEquations(
            self._columns({}, [(part, rows) for part, rows, _ in runs])[:, 0],
            np.concatenate([self._codes(rows) for _, rows, _ in runs]),
            self.groups,
            len(self.own),
            [(slice(*edges[j : j + 2]), slice(*edges[k : k + 2])) for j, k in self._pairs],
            priors,
            np.array(fixed, np.intp),
        )

    def _codes(self, rows: Rows) -> Codes:
        """Rows that belong to no group may stand in any."""
        own = [rows.codes[each.name] for each in self.own if each.name in rows.codes]
        return own[0] if own else np.zeros(len(rows), np.intp)

    def _columns(self, values: Values, equations: Sequence[tuple[Residual, Rows]]) -> Floats:
        points = size_of(values)
        values = {**values, self.scale.unknown.name: 1.0} if self.scale else values
        shape, start = (self.width + 1, points, sum(len(rows) for _, rows in equations)), 0
        # NumPy is quick along the axis that is contiguous, so that must be the longer.
        columns = np.zeros(shape) if shape[2] > points else np.zeros((shape[0], shape[2], points)).mT
        own = {each.name for each in self.own}
        for (precision, slopes, offset), rows in equations:
            at, block = rows.beside(values), columns[..., start : (start := start + len(rows))]
            root = np.sqrt(evaluate(precision, at) * rows.weights)
            block[-1] = root * evaluate(offset, at)
            for name, slope in slopes.items():
                if name in own or name not in rows.codes:
                    block[self.first[name]] = root * evaluate(slope, at)
                else:
                    entries = np.broadcast_to(root * evaluate(slope, at), block.shape[1:])
                    block[self.first[name] + rows.codes[name], :, np.arange(len(rows))] = entries.T
        return columns

    def _roots(self, values: Values) -> tuple[Floats, Floats, Floats]:
        columns = self._columns(values, self.equations)
        by_group, columns = eliminate(
            columns[..., self.order] if self.own else columns, self.sizes, len(self.own)
        )
        root, left = eliminate(columns, np.array([len(self.codes)]), self.width - len(self.own))
        return by_group, root[:, 0], np.einsum("pn,pn->p", left[0], left[0])

    def _projected(self, values: Values) -> Fit:
        parts = []
        for chunk in in_chunks(values, self._row_cells):
            by_group, root, misfit = self._roots(chunk)
            logs = np.log(pivots_of(by_group)).sum(axis=(1, 2)) + np.log(pivots_of(root)).sum(axis=1)
            parts.append((root, misfit, logs, np.zeros((len(logs), 2))))
        return Fit(*map(np.concatenate, zip(*parts, strict=True)))

    def _solved(self, values: Values) -> tuple[Fit, Flags]:
        """By the normal equations, at the points that are marked, and by projection where those lose digits."""
        if (equations := self._normal_equations) is None:
            return self._projected(values), np.zeros(size_of(values), dtype=bool)
        at, precisions = (
            {**values, self.scale.unknown.name: 1.0} if self.scale else values,
            np.empty((len(self._pairs), size_of(values))),
        )
        for k, weight in enumerate(self._pairs.values()):
            precisions[k] = function_of(weight)(at)
        fit = equations.fit(precisions)
        error = self._log_error(fit)
        is_kept = error <= _ROUNDING + 256 * EPSILON * (len(self.codes) + fit.misfit * (self.scale is None))
        if self._row_cells * self.width > _AFFORDABLE_PROJECTION:
            fit.misfit[~(error <= _WORST_ROUNDING)], is_kept[:] = np.nan, True
        elif not is_kept.all():
            for whole, part in zip(fit, self._projected(picked(values, ~is_kept)), strict=True):
                whole[~is_kept] = part
        return fit, is_kept

    def _log_error(self, fit: Fit) -> Floats:
        in_pivots, in_misfit = fit.rounding.T
        return np.asarray(
            in_pivots + in_misfit * (len(self.codes) / (fit.misfit + 1e-300) if self.scale else 1.0)
        )

    def _fit(self, values: Values) -> _Fit:
        """The laws of all elements are mixed over the same nodes, so each fit serves many."""
        key = b"".join(np.asarray(values[name], dtype=float).tobytes() for name in sorted(values))
        if key not in self._fits:
            if len(self._fits) >= _FITS_KEPT:
                del self._fits[next(iter(self._fits))]
            solved = map(self._solved, in_chunks(values, self.cells))
            parts = [(np.moveaxis(fit.root, 0, -1), is_changed, fit.misfit) for fit, is_changed in solved]
            self._fits[key] = _Fit(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))
        return self._fits[key]

    @np.errstate(all="ignore")
    def _require_determined(self) -> None:
        used = {
            name
            for r, rows in self.equations
            for e in r.slopes.values()
            for name in names_in(e) - rows.columns.keys()
        }
        unweighted = [(r._replace(precision=sp.S.One, offset=sp.S.Zero), rows) for r, rows in self.equations]
        if self.sizes.all():
            columns = self._columns(
                {name: 0.6 + 0.3 / (k + 1) for k, name in enumerate(sorted(used))}, unweighted
            )
            columns = columns[:-1, 0, self.order]
            by_group, left = eliminate(columns, self.sizes, len(self.own))
            root = eliminate(left, np.array([len(self.codes)]), len(left))[0]
            sizes = np.sqrt(np.add.reduceat(columns**2, np.cumsum(self.sizes) - self.sizes, axis=-1)).T
            own, shared = sizes[:, : len(self.own)], np.linalg.norm(sizes[:, len(self.own) :], axis=0)
            if not (
                np.any(pivots_of(by_group) <= _COLLINEAR * own)
                or np.any(pivots_of(root) <= _COLLINEAR * shared)
            ):
                return
        flat = [each.name for each in self.own + self.shared if not each.variable.is_proper]
        raise improper(
            flat, "under an improper prior the data must determine each coefficient, and they do not"
        )

    def log_marginal(self, values: Values) -> Any:
        _, misfit, log_pivots, _ = self._solved(values)[0]
        log = self.count * LOG_2PI / 2 - log_pivots
        if self.scale is None:
            return log - misfit / 2
        return log + self.scale.log_marginal(values, -self.count / 2, misfit[:, None] / 2)

    def error_at(self, values: Values) -> Any:
        """Rounding, which counts where the data are far from zero beside their spread."""
        size = np.linalg.norm(self._columns(values, self.equations)[-1], axis=-1)
        fit = self._solved(values)[0]
        misfit = fit.misfit
        unit = self._scale_law(values, misfit).median() ** (self.scale.power / 2) if self.scale else 1.0
        return 8 * EPSILON * size * unit + self._log_error(fit)

    def _scale_law(self, values: Values, misfit: Floats) -> Law:
        assert self.scale is not None
        return self.scale.law(values, -self.count / 2, misfit[:, None] / 2)[..., 0]

    def _own_given_shared(self, values: Values, groups: Codes) -> Floats:
        """For each point and group, its unknowns as a matrix times (standard normal draws, shared unknowns, 1)."""
        equations = [(r, rows.take(np.isin(self._codes(rows), groups))) for r, rows in self.equations]
        equations = [(r, rows) for r, rows in equations if any(each.name in r.slopes for each in self.own)]
        codes = np.concatenate([self._codes(rows) for _, rows in equations])
        order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)[groups]
        chunks = (
            self._columns(chunk, equations)[..., order]
            for chunk in in_chunks(values, codes.size * self.width)
        )
        return np.concatenate(
            [whitened(eliminate(each, sizes, len(self.own), only_root=True)[0]) for each in chunks]
        )

    def _loadings(self, values: Values, fit: _Fit, elements: Sequence[str]) -> Floats:
        """Each element as (slopes on standard normal draws, mean), with the points along the last axis."""
        own, width, places = len(self.own), fit.root.shape[1], [self.places[name] for name in elements]
        groups = sorted({place for unknown, place in places if unknown in self.own})
        loadings = np.zeros((len(places), own * len(groups) + width, len(fit.misfit)))
        for loading, (unknown, place) in zip(loadings, places, strict=True):
            if unknown in self.shared:
                slopes = np.eye(width)[:, self.first[unknown.name] - own + place, None]
            else:
                row = self._own_given_shared(values, np.array([place]))[:, 0, self.first[unknown.name]].T
                loading[own * groups.index(place) :][:own], slopes = row[:own], row[own:]
            if equations := self._normal_equations:
                slopes = np.where(fit.is_changed, equations.to_shared.T @ slopes, slopes)
            loading[own * len(groups) :] = combined(fit.root, slopes)
        return loadings

    def given(self, values: Values, elements: Sequence[str]) -> Given:
        fit, given, unit = self._fit(values), Given(), list[Node]()
        if self.scale:
            name = self.scale.unknown.name
            given.bindings[name] = self._scale_law(values, fit.misfit)
            elements = [each for each in elements if each != name]
            unit = [Binary("^", Name(name), Number(-self.scale.power / 2))]
        if not elements:
            return given
        loadings = self._loadings(values, fit, elements)
        # As many draws as elements will do.
        factor = eliminate(loadings[:, :-1].mT, np.array([loadings.shape[1] - 1]), len(elements))[0][:, 0]
        for k, name in enumerate(elements):
            given.bindings |= {f"draw {name}": laws.Normal(0.0, 1.0), f"mean {name}": loadings[k, -1]}
            given.bindings |= {f"{name} on {elements[j]}": factor[:, j, k] for j in range(k + 1)}
            noise = [
                product([Name(f"{name} on {other}"), Name(f"draw {other}")]) for other in elements[: k + 1]
            ]
            total = reduce(lambda left, right: Binary("+", left, right), noise)
            given.definitions[name] = Binary("+", Name(f"mean {name}"), product([*unit, total]))
        return given

    def residuals(
        self, values: Values, residual: Residual, rows: Rows
    ) -> Iterator[tuple[slice, tuple[Any, ...]]]:
        """For a few points at a time, down the first axis: the posterior mean and variance of each row's residual,
        standardised with the shared scale at 1; and the shape and rate of any such scale's gamma kernel."""
        own, plain = len(self.own), [(residual._replace(precision=sp.S.One), rows)]
        is_fixed = values.keys().isdisjoint(
            frozenset().union(*map(names_in, (residual.offset, *residual.slopes.values())))
        )
        fixed = self._columns({}, plain) if is_fixed else None
        groups, places = np.unique(self._codes(rows), return_inverse=True)
        for points, at, to_shared, gamma, given in self._given_outer(values, groups, len(rows) * self.width):
            slopes = (self._columns(at, plain) if fixed is None else fixed).swapaxes(0, 1)
            shared, variances = slopes[:, own:], 0.0
            if own:
                by_row = given.take(places, axis=-1)
                through = reduce(np.add, (slopes[:, k, None] * by_row[:, k] for k in range(own)))
                variances = np.einsum("pkr,pkr->pr", through[:, :own], through[:, :own])
                shared = np.add(through[:, own:], shared, out=through[:, own:])
            loadings = to_shared.mT @ shared
            variances = variances + np.einsum("pkr,pkr->pr", loadings[:, :-1], loadings[:, :-1])
            precisions = evaluate(
                residual.precision, rows.beside({**at, self.scale.unknown.name: 1.0} if self.scale else at)
            )
            yield points, (loadings[:, -1] * np.sqrt(precisions), variances * precisions, gamma)

    def _given_outer(self, values: Values, groups: Codes, cells: int) -> Iterator[tuple[Any, ...]]:
        """Some points; their values; (shared unknowns, 1) as a matrix times (normal draws, 1); the scale's kernel; and
        `_own_given_shared` with the groups last. Many points are solved at once, and handed on a few at a time."""
        count, many = size_of(values), max(_CELLS_SOLVED // max(self.cells, len(groups) * self.width), 1)
        for start in range(0, count, many):
            fit, is_changed = self._solved(some := picked(values, slice(start, start + many)))
            to_shared = np.pad(whitened(fit.root), ((0, 0), (0, 1), (0, 0)))
            to_shared[:, -1, -1] = 1
            if equations := self._normal_equations:
                to_shared[is_changed, :-1] = equations.to_shared[:-1] @ to_shared[is_changed]
            gamma = (
                np.broadcast_arrays(*self.scale.parameters(some, -self.count / 2, fit.misfit[:, None] / 2))
                if self.scale
                else ()
            )
            given = np.moveaxis(self._own_given_shared(some, groups), 1, -1).copy() if self.own else to_shared
            for first in range(0, len(to_shared), few := max(_CELLS_IN_CACHE // cells, 4)):
                part = slice(first, last := min(first + few, len(to_shared)))
                kernel = tuple(each[part] for each in gamma) or None
                yield (
                    slice(start + first, start + last),
                    picked(some, part),
                    to_shared[part],
                    kernel,
                    given[part],
                )

    def sample(self, values: Values, size: int, rng: np.random.Generator) -> dict[str, Floats]:
        root, is_changed, misfit = self._fit(values)
        to_shared = whitened(np.moveaxis(root, -1, 0))
        draws, unit = {}, np.ones((size, 1))
        if self.scale:
            draws[self.scale.unknown.name] = scales = self._scale_law(values, misfit).rvs(size, rng)[:, None]
            unit = scales ** (-self.scale.power / 2)
        noise = np.column_stack([unit * rng.standard_normal((size, to_shared.shape[1])), np.ones(size)])
        shared = (to_shared @ noise[..., None])[..., 0]
        if equations := self._normal_equations:
            changed = shared @ equations.to_shared[:-1, :-1].T + equations.to_shared[:-1, -1]
            shared = np.where(is_changed[:, None], changed, shared)
        if own := len(self.own):
            rows = self._own_given_shared(values, np.arange(self.groups))
            effects = rows[..., :own] @ (
                unit[..., None, None] * rng.standard_normal((size, self.groups, own, 1))
            )
            effects = (effects + rows[..., own:-1] @ shared[:, None, :, None] + rows[..., -1:])[..., 0]
            draws |= {each.name: effects[..., k] for k, each in enumerate(self.own)}
        return draws | {
            each.name: shared[:, self.first[each.name] - own :][:, : each.size] for each in self.shared
        }

    def describe(self) -> str:
        if self.scale is None:
            return "a normal kernel"
        return f"a normal kernel given {self.scale.unknown.name}, which then has {self.scale.describe()}"
