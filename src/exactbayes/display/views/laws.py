"""How a law looks: its summary, its density or masses, and its distribution function."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.display.canvas import BLUE, draw_intervals
from exactbayes.display.numbers import centre, interval, moment_words, moments_note, number, percent
from exactbayes.display.sheet import MOST_ROWS, Fact, Grid, Sheet, rows_shown
from exactbayes.display.view import Plot, View, shows
from exactbayes.errors import Error
from exactbayes.inference import Event, as_event
from exactbayes.laws import Law, Table, VectorLaw
from exactbayes.laws.naming import call
from exactbayes.notation import Name, Node, is_statistic, parse_expression

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVEL = 0.95
_POINTS = 400
# The share of the range at which a jump is drawn. Nearer still, a numerical law is lost to rounding.
_BESIDE = 1e-6
_MANY_QUANTILES = (1e-5, 1e-3, *np.linspace(0.01, 0.99, 61), 1 - 1e-3, 1 - 1e-5)
_FEW_QUANTILES = (0.005, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.995)
_MOST_STEMS = 80
_MOST_CURVES = 6
# A positive law whose middle half spans this factor is drawn on a log axis.
_WIDE = 30.0


@shows(Law)
class LawView(View[Law]):
    error_of = "each tail probability"

    def __init__(self, result: Law) -> None:
        super().__init__(result)
        self.law = result.marginals if isinstance(result, VectorLaw) else result
        self.name = result.quantity or "x"
        self.has_groups = bool(result.groups) or isinstance(result, VectorLaw)

    def sheet(self) -> Sheet:
        what = self.result.quantity or "the quantity"
        title = f"Distribution of {what}" if self.result.quantity else "Distribution"
        sheet = Sheet(title, f"How is {what} distributed?", [("Law", str(self.result))])
        if self.law.shape:
            sheet.tables = [_batch_grid(self.law)]
            sheet.sentence = f"The table summarises {np.prod(self.law.shape):,} laws, one a row."
            return sheet
        low, high = self.law.interval(_LEVEL)
        sheet.facts = _facts(self.law, low, high)
        sheet.sentence = (
            f"The median is {centre(self.law.median(), low, high)}, and {what} lies in {interval(low, high)} "
            f"with probability {'at least ' * self.law.has_atoms}{percent(_LEVEL)}."
        )
        return sheet

    def plots(self) -> dict[str, Plot]:
        curves: dict[str, Plot] = {"density": self._density, "cdf": self._distribution}
        if not self.law.shape:
            return curves
        many = np.prod(self.law.shape) > _MOST_CURVES or self.result.groups
        return {"intervals": self._intervals, **curves} if many else {**curves, "intervals": self._intervals}

    def plot_named(self, kind: str) -> Plot:
        """An event, such as `x > 3`, names the plot of its probability across the batch."""
        if not set(kind) & set("<>=") or not self.law.shape:
            return super().plot_named(kind)
        event = as_event(_about_x(parse_expression(kind)))
        if not isinstance(event, Event) or event.parameter is None:
            raise Error(
                f"To plot a probability, compare the quantity itself with numbers, as in x > 3, not {kind}."
            )

        def chances(ax: Axes) -> None:
            if self.has_groups:
                self._by_group(
                    ax, f"P({kind})", lambda law: (chance := law.prob(event.region), 0 * chance, chance)
                )
                ax.set_xlim(-0.02, 1.02)
                return
            name, places = _axis(self.law)
            ax.plot(
                places, np.ravel(self.law.prob(event.region)), marker="." if places.size <= MOST_ROWS else ""
            )
            ax.set(xlabel=name, ylabel=f"P({kind})", ylim=(-0.02, 1.02))

        return chances

    def _members(self) -> list[tuple[str | None, Law]]:
        """A few laws from across the batch, with their labels."""
        if not (shape := self.law.shape):
            return [(None, self.law)]
        order = _order(self.law)
        rows = order[np.unique(np.linspace(0, order.size - 1, _MOST_CURVES).round().astype(int))]
        # Matplotlib leaves out of the legend any label that starts with an underscore.
        return [(re.sub("^_", " _", _place(self.law, row)), self.law.take(shape, row)) for row in rows]

    def _by_group(self, ax: Axes, what: str, marks: Callable[[Law], tuple[Any, ...]]) -> None:
        """A labelled line for each group. `marks` gives each line's point and its ends."""
        rows = (order := _order(self.law))[:MOST_ROWS]
        labels = [_place(self.law, row) for row in rows]
        draw_intervals(ax, what, labels, order.size, *marks(self.law.take(self.law.shape, rows)))
        ax.set_ylabel(self.law.groups[0] if self.law.groups else "")

    def _frame(self, ax: Axes) -> tuple[float, float]:
        """Title the axes and choose their scale. Gives the range to draw."""
        low, high = (np.array(end) for end in self.law.interval(0.5))
        if (
            not self.law.has_atoms
            and (low > 0).all()
            and high.max() > _WIDE * low.min()
            and _is_positive(self.law)
        ):
            ax.set_xscale("log")
            ends = np.clip(self.law.interval(0.998), 1e-150, 1e150)
            limits = float(ends.min()), float(ends.max())
        else:
            limits = plot_range(self.law)
        ax.set(title=_title(self.result), xlabel=self.name)
        return limits

    def _density(self, ax: Axes) -> None:
        limits = self._frame(ax)
        for label, law in self._members():
            draw_law(ax, law, label, limits)
        if not self.law.shape and not self.law.has_atoms:
            curve, ends = ax.lines[-1], np.clip(self.law.interval(_LEVEL), *limits)
            x, heights = np.asarray(curve.get_data())
            inside = np.union1d(x[(x > ends[0]) & (x < ends[1])], ends)
            style: dict[str, Any] = {"color": curve.get_color(), "alpha": 0.18, "linewidth": 0}
            ax.fill_between(
                inside, np.interp(inside, x, heights), label=f"central {percent(_LEVEL)}", **style
            )

    def _distribution(self, ax: Axes) -> None:
        limits = self._frame(ax)
        for label, law in self._members():
            x = _grid(ax, law, limits)
            if law.has_atoms:
                atoms = _atoms_within(law, limits)
                x = np.sort(np.concatenate([x, atoms, atoms - 1e-9 * (limits[1] - limits[0])]))
            ax.plot(x, np.exp(law.log_curve(x, "lower")), label=label)
        ax.set(ylabel="cumulative probability", ylim=(-0.02, 1.02))

    def _intervals(self, ax: Axes) -> None:
        """Along a number the laws are a band. Groups have no order to join them in, so each has its own line."""
        if self.has_groups:
            what = f"{self.name}: median and {percent(_LEVEL)} interval"
            self._by_group(ax, what, lambda law: (law.median(), *law.interval(_LEVEL)))
            return
        median, (name, rows) = np.ravel(self.law.median()), _axis(self.law)
        for level, width, alpha in ((_LEVEL, 1.2, 0.15), (0.5, 4.0, 0.3)):
            low, high = map(np.ravel, self.law.interval(level))
            style: dict[str, Any] = {"color": BLUE, "label": f"central {percent(level)}"}
            if rows.size > MOST_ROWS:
                ax.fill_between(rows, low, high, alpha=alpha, linewidth=0, **style)
            else:
                ax.vlines(rows, low, high, linewidth=width, alpha=0.6, **style)
        ax.plot(rows, median, "-" if rows.size > MOST_ROWS else "o", color=BLUE, label="median")
        ax.locator_params(axis="x", integer=True)
        ax.set(title=_title(self.result), xlabel=name, ylabel=self.name)


def plot_range(law: Law) -> tuple[float, float]:
    """The range in which a law, or a batch, is worth drawing. Heavy tails are cut short."""
    start, end = np.clip(law.support(), -1e300, 1e300)
    chances = np.reshape((1e-3, 0.1, 0.9, 1 - 1e-3), (-1, *(1,) * len(law.shape)))
    first, low, high, last = np.clip(law.ppf(chances), -1e300, 1e300)
    reach = 1.5 * (high - low)
    if law.has_atoms:
        reach = np.maximum(2 * reach, np.where(reach == 0, np.inf, 0))
    first, last = np.maximum(first, low - reach), np.minimum(last, high + reach)
    # An end of the support that is nearly in view is shown.
    near = (last - first) / 4
    left = float(np.min(np.where(first - start <= near, start, first)))
    right = float(np.max(np.where(end - last <= near, end, last)))
    margin = (right - left) * 0.04 * law.has_atoms if right > left else max(abs(left) * 0.1, 0.5)
    return left - margin, right + margin


def draw_law(
    ax: Axes, law: Law, label: str | None = None, limits: tuple[float, float] | None = None, **style: Any
) -> None:
    """Draw one law: its density as a curve, and its atoms as stems whose heights are their masses."""
    limits = limits or plot_range(law)
    if not law.is_discrete:
        x = _grid(ax, law, limits)
        (curve,) = ax.plot(x, _heights(ax, law, x), label=label, **style)
        style, label = {**style, "color": curve.get_color()}, None
    if law.has_atoms:
        atoms = _atoms_within(law, limits)
        if atoms.size > _MOST_STEMS:
            ax.plot(atoms, law.pmf(atoms), label=label, **style)
        else:
            dots = {**style, "linestyle": "none", "marker": "o", "markersize": 4}
            (heads,) = ax.plot(atoms, law.pmf(atoms), label=label, **dots)
            ax.vlines(atoms, 0, law.pmf(atoms), color=heads.get_color(), alpha=0.6)
        if law.is_discrete and (atoms % 1 == 0).all():
            ax.locator_params(axis="x", integer=True)
    density = "density of the log" if ax.get_xscale() == "log" else "density"
    ax.set_ylabel(
        "probability" if law.is_discrete else f"{density}; probability at stems" if law.has_atoms else density
    )
    # Unlike set_ylim, a sticky edge leaves the axis free to grow for the next curve.
    ax.update_datalim([(limits[0], 0), (limits[1], 0)])
    ax.lines[-1].sticky_edges.y.append(0)
    ax.autoscale_view()


def _grid(ax: Axes, law: Law, limits: tuple[float, float]) -> Floats:
    """Even steps, more where the law is narrow, and one on each side of a corner."""
    low, high = limits
    is_quick = law.method == "closed form"
    even = (np.geomspace if ax.get_xscale() == "log" else np.linspace)(
        low, high, _POINTS if is_quick else _POINTS // 3
    )
    if law.is_discrete:
        return even
    # Quantiles that are found by integration cost much, so fewer are asked for and the gaps are filled in.
    marks = law.ppf(_MANY_QUANTILES if is_quick else _FEW_QUANTILES)
    marks = marks[np.isfinite(marks)]
    between = np.linspace(marks[:-1], marks[1:], 1 if is_quick else 12, endpoint=False).ravel()
    points = np.concatenate([even, between, marks, _beside_corners(law, low, high, _BESIDE)])
    return np.setdiff1d(points[(points >= low) & (points <= high)], _corners(law, low, high))


def _corners(law: Law, low: float, high: float) -> Floats:
    corners = np.array([*law.support(), *law.breaks])
    return corners.compress((corners >= low) & (corners <= high))


def _beside_corners(law: Law, low: float, high: float, share: float) -> Floats:
    corners = _corners(law, low, high)
    step = np.maximum(share * (high - low), np.spacing(abs(corners)))
    return np.concatenate([corners - step, corners + step])


def _heights(ax: Axes, law: Law, x: Floats) -> Floats:
    """The density without the atoms, per unit of the axis. A pole is cut off, so as not to flatten the rest."""
    heights: Floats = np.exp(law.log_curve(x))
    if ax.get_xscale() == "log" or not x.size:
        return heights * x
    margin = 2 * _BESIDE * np.ptp(x)
    near, far = (_beside_corners(law, x[0] - margin, x[-1] + margin, each * _BESIDE) for each in (1, 10))
    if not near.size or not (law.log_curve(near) > law.log_curve(far) + 0.05).any():
        return heights
    return np.where(heights <= 3 * law.pdf(law.ppf([0.2, 0.4, 0.6, 0.8])).max(), heights, np.nan)


def _atoms_within(law: Law, limits: tuple[float, float]) -> Floats:
    """The atoms in view, or an even sample of a great many."""
    if isinstance(law, Table):
        atoms = law.atoms
    else:
        first, last = np.clip(law.cdf(limits), 1e-6, 1 - 1e-6)
        atoms = np.union1d(
            law.nearest_atom(np.linspace(*limits, _POINTS)), law.ppf(np.linspace(first, last, 21))
        )
    return atoms.compress((atoms >= limits[0]) & (atoms <= limits[1]) & (law.pmf(atoms) > 0))


def _facts(law: Law, low: float, high: float) -> list[Fact]:
    facts: list[Fact] = [("Support", " to ".join(map(number, law.support())))]
    for label, ask in (("Mean", law.mean), ("sd", law.std), ("Median", law.median), ("Mode", law.mode)):
        try:
            shown = number(value := ask()) if label == "sd" else centre(value := ask(), low, high)
            why = moment_words(value, label == "Mean") if label in ("Mean", "sd") else ""
            facts.append((label, f"{shown}: {why}" if why else shown))
        except Error as refusal:
            facts.append((label, f"not found: {refusal}"))
    return [*facts, (f"{percent(_LEVEL)} interval", interval(low, high))]


def _batch_grid(batch: Law) -> Grid:
    count, rows = int(np.prod(batch.shape)), _order(batch)[: rows_shown()]
    shown = batch.take(batch.shape, rows)
    low, high = shown.interval(_LEVEL)
    columns = {
        "law": [_place(batch, row) for row in rows.tolist()],
        "mean": _unless_refused(shown.mean),
        "sd": _unless_refused(shown.std),
    }
    grid = Grid.of(columns | {"2.5%": low, "median": shown.median(), "97.5%": high})
    grid.caption = f"The first {rows.size} of {count:,} laws" if count > rows.size else ""
    grid.note = moments_note(np.ravel(columns["mean"]).tolist(), np.ravel(columns["sd"]).tolist())
    return grid


def _unless_refused(moment: Callable[[], Any]) -> Any:
    try:
        return moment()
    except Error:
        return "not found"


def _axis(batch: Law) -> tuple[str, Floats]:
    """What a batch runs over, and each law's place on that."""
    return batch.along or ("index", np.arange(np.prod(batch.shape), dtype=float))


def _order(batch: Law) -> Indices:
    """The places of a batch, in the order in which they are shown."""
    return np.array(list(batch.groups[1])) if batch.groups else np.arange(np.prod(batch.shape))


def _place(batch: Law, row: int) -> str:
    if batch.groups:
        return batch.groups[1][row]
    if batch.along:
        return f"{batch.along[0]} = {number(batch.along[1][row])}"
    return f"[{', '.join(map(str, np.unravel_index(row, batch.shape)))}]"


def _about_x(node: Node) -> Node:
    """A statistic stands for the quantity whose law this is."""
    return Name("x") if is_statistic(node) else node.map(_about_x)


def _title(law: Law) -> str:
    """The law in as much detail as fits a line."""
    texts = (str(law), call(law), law.representation or "")
    return next((text for text in texts if 0 < len(text) <= 48 and not text.endswith("()")), "")


def _is_positive(law: Law) -> bool:
    return bool(np.min(law.support()[0]) >= 0)
