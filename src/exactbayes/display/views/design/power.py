"""Power, as a table and as curves against the truth and against n."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.design import Power, PowerCurves, Scenarios
from exactbayes.display.canvas import COLOURS, GREY, name_rows, shade
from exactbayes.display.numbers import cell, number
from exactbayes.display.sheet import MOST_ROWS, Fact, Grid, Sheet
from exactbayes.display.view import Plot, View, shows
from exactbayes.display.views.design.regions import OUTCOME_COLOURS, draw_boundaries
from exactbayes.display.views.design.words import (
    expected_words,
    setup_of,
    size_label,
    sizes_words,
    truth_words,
)
from exactbayes.inference import Event
from exactbayes.laws import Region

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_QUESTION = "How likely is each decision, if the parameters have these values?"
_CURVE_COLOURS = (*COLOURS, "black", GREY)
_CAPTIONS = {
    "overall": "",
    "by look": "The chance of stopping at each look",
    "by level": "The chance of each decision, by level",
    "by level and look": "The chance of each decision, by level and look",
    "sizes": "At the end of the study",
    "boundaries": "The data that lead to each decision",
}
_BY_LEVEL = {
    "by look": "The chance, at each look, of the first rejection, of accepting all, and of having ended"
}
_WHOLE = 2**20
_LINES = {"reject": "-", "accept": "--"}


@shows(Power)
class PowerView(View[Power]):
    def sheet(self) -> Sheet:
        power = self.result
        sheet = Sheet("Power", _QUESTION, setup_of(power.plan, power.schedule) + _fixed_truths(power))
        if np.ndim(power.reject):
            tables = power.chance_tables() if power.plan.is_by_level else {}
            sheet.tables = _grids(
                power, tables | {"overall": _varying_columns(power)}, ["overall", "by level"]
            )
            outcome = _outcomes(power)[0]
            chances = getattr(power, outcome)
            sheet.sentence = (
                f"The chance to {outcome} runs from {number(chances.min())} to {number(chances.max())}."
            )
            return sheet
        trial, some = power.plan.trial, {"reject": " any", "accept": " all"} if power.plan.is_by_level else {}
        sheet.facts = [
            (name.capitalize() + some.get(name, ""), getattr(power, name)) for name in _outcomes(power)
        ]
        sheet.facts.append((power.plan.neither.capitalize(), power.undecided))
        sheet.facts += [("Family error", power.family_error)] * (power.family_error is not None)
        chances = " and ".join(
            f"{name}s{some.get(name, '')} with probability {number(getattr(power, name))}"
            for name in _outcomes(power)
        )
        truth = truth_words(power.scenario.texts)
        sheet.sentence = f"If {truth}, the study {chances}" if truth else f"The study {chances}"
        if trial.is_measured:
            sheet.tables += _grids(power, power.chance_tables(), list(_CAPTIONS)[1:])
            sheet.sentence += f", and enrols {expected_words(power)}"
            sheet.sentence += f" by date {number(power.expected_duration)}" if trial.accrual else ""
            sheet.sentence += " on average"
        elif power.schedule.sequential:
            sheet.facts.append(("Expected n", expected_words(power)))
            by_look = {name: getattr(power, f"{name}_by_look") for name in _outcomes(power)}
            columns = power.schedule.columns(slice(None)) | by_look | {"ended": np.cumsum(power.stop_by_look)}
            sheet.tables.append(Grid.of(columns, _CAPTIONS["by look"]))
            sheet.sentence += f", and ends at n = {expected_words(power)} on average"
        sheet.sentence += "."
        return sheet

    def full_sheet(self) -> Sheet:
        power, sheet = self.result, self.sheet()
        if not np.ndim(power.reject):
            sheet.tables = _grids(power, power.tables(), list(_CAPTIONS)[1:], most=_WHOLE)
        return sheet

    def plots(self) -> dict[str, Plot]:
        power = self.result
        plots = _curve_plots({"": power})
        if power.plan.is_by_level and not np.ndim(power.reject):
            plots["levels"] = partial(_draw_levels, powers={"": power})
        if power.schedule.sequential:
            plots["stopping"] = partial(_draw_stopping, power=power)
            if power.scenario.shape:
                plots["expected n"] = partial(_draw_expected_n, power=power)
        elif not plots:
            plots["outcomes"] = partial(_draw_outcomes, power=power)
        if power.has_boundaries:
            plots["boundaries"] = lambda ax: draw_boundaries(ax, power.boundaries)
        return plots


@shows(Scenarios)
class ScenariosView(View[Scenarios]):
    def sheet(self) -> Sheet:
        return self._sheet(self.result.chance_tables(), MOST_ROWS)

    def full_sheet(self) -> Sheet:
        return self._sheet(self.result.tables(), _WHOLE)

    def _sheet(self, tables: dict[str, dict[str, Any]], most: int) -> Sheet:
        powers = self.result.curves
        first = next(iter(powers.values()))
        truths = "\n".join(f"{name}: {truth_words(power.scenario.texts)}" for name, power in powers.items())
        hidden = {name for power in powers.values() for name in power.at} - {"scenario"}
        hidden |= set() if first.schedule.shape else set(first.schedule.columns(0))
        tables["overall"] = {name: each for name, each in tables["overall"].items() if name not in hidden}
        outcome = _outcomes(first)[0]
        chances = (f'{cell(getattr(power, outcome))} in "{name}"' for name, power in powers.items())
        return Sheet(
            "Operating characteristics",
            "How likely is each decision, in each scenario?",
            [*setup_of(first.plan, first.schedule), ("Scenarios", truths)],
            tables=_grids(first, tables, list(_CAPTIONS), most),
            sentence=f"The chance to {outcome}{' any level' * first.plan.is_by_level} is {', '.join(chances)}.",
        )

    def plots(self) -> dict[str, Plot]:
        powers = self.result.curves
        first = next(iter(powers.values()))
        if first.schedule.shape:
            return {"n": partial(_draw_curves, curves=powers, against_n=True)}
        plots: dict[str, Plot] = (
            {"levels": partial(_draw_levels, powers=powers)} if first.plan.is_by_level else {}
        )
        plots["outcomes"] = self._draw_outcomes
        if first.schedule.sequential:
            plots["stopping"] = partial(
                _draw_ended, curves={name: (each, each.stop_by_look) for name, each in powers.items()}
            )
        if first.has_boundaries:
            plots["boundaries"] = lambda ax: draw_boundaries(ax, first.boundaries)
        return plots

    def _draw_outcomes(self, ax: Axes) -> None:
        powers = self.result.curves
        first, left = next(iter(powers.values())), np.zeros(len(powers))
        for name in (*_outcomes(first), "undecided"):
            chances = np.array([getattr(power, name) for power in powers.values()])
            label = first.plan.neither if name == "undecided" else name
            ax.barh(
                range(len(powers)), chances, 0.6, left, color=OUTCOME_COLOURS.get(name, GREY), label=label
            )
            left = left + chances
        ax.set(xlim=(0, 1), xlabel="chance")
        name_rows(ax, powers)


@shows(PowerCurves)
class PowerCurvesView(View[PowerCurves]):
    def sheet(self) -> Sheet:
        curves = self.result.curves
        first = next(iter(curves.values()))
        columns = _varying_columns(first)
        shared = {
            name: column for name, column in columns.items() if name in first.at or name[:2] in ("n", "n_")
        }
        spans = (
            f"{number(np.min(p.reject))} to {number(np.max(p.reject))} under {rule}"
            for rule, p in curves.items()
        )
        return Sheet(
            "Power",
            _QUESTION,
            setup_of(first.plan, first.schedule, without="reject") + _fixed_truths(first),
            tables=[
                Grid.of(
                    shared | {rule: np.ravel(p.reject) for rule, p in curves.items()}, "The chance to reject"
                )
            ],
            sentence=f"The chance to reject runs from {', and from '.join(spans)}.",
        )

    def plots(self) -> dict[str, Plot]:
        return _curve_plots(self.result.curves) or {"outcomes": self._draw_bars}

    def _draw_bars(self, ax: Axes) -> None:
        ax.barh(range(len(self.result.curves)), self.result.reject, 0.6, color=OUTCOME_COLOURS["reject"])
        name_rows(ax, self.result.curves)
        ax.set(xlim=(0, 1), xlabel="chance to reject")


def _grids(
    power: Power, tables: Mapping[str, Mapping[str, Any]], wanted: list[str], most: int = MOST_ROWS
) -> list[Grid]:
    captions = _CAPTIONS | (_BY_LEVEL if power.plan.is_by_level else {})
    return [_grid(power, tables[name], captions[name], most) for name in wanted if name in tables]


def _grid(power: Power, table: Mapping[str, Any], caption: str, most: int) -> Grid:
    """A trial's tables are wide, so each standard error is short and stands by its number."""
    titles, columns = {"undecided": power.plan.neither}, {}
    is_wide = power.plan.trial.is_measured or any(name.endswith("_se") for name in table)
    errors = {"reject_se": table["standard_error"]} if is_wide and "standard_error" in table else {}
    for name, column in table.items():
        if not (is_wide and (name.endswith("_se") or name == "standard_error")):
            columns[name] = column
        if is_wide and (error := {**table, **errors}.get(f"{name}_se")) is not None:
            columns[f"{name}_se"], titles[f"{name}_se"] = [number(each, 2) for each in error], "±"
        if is_wide and name.startswith(("expected_", "family_")) and not name.endswith("_se"):
            titles[name] = name.replace("expected_", "mean ").replace("_", " ")
    grid = Grid.of(columns, caption, most)
    grid.header = [titles.get(name, name) for name in grid.header]
    return grid


def _outcomes(power: Power) -> list[str]:
    return [name for name in OUTCOME_COLOURS if getattr(power.plan, name)]


def _varying(power: Power) -> list[str]:
    return [name for name, value in power.at.items() if isinstance(value, np.ndarray)]


def _fixed_truths(power: Power) -> list[Fact]:
    fixed = {name: value for name, value in power.scenario.texts.items() if name not in _varying(power)}
    return [("Truth", truth_words(fixed))] if fixed else []


def _varying_columns(power: Power) -> dict[str, Any]:
    fixed = power.at.keys() - set(_varying(power))
    if not power.schedule.shape:
        fixed |= power.schedule.columns(0).keys()
    return {name: column for name, column in power.table().items() if name not in fixed}


def _curve_plots(curves: Mapping[str, Power]) -> dict[str, Plot]:
    power = next(iter(curves.values()))
    plots: dict[str, Plot] = {}
    if power.scenario.shape:
        plots["power"] = partial(_draw_curves, curves=curves, against_n=False)
    if power.schedule.shape:
        plots["n"] = partial(_draw_curves, curves=curves, against_n=True)
        if len(power.schedule) > np.prod(power.scenario.shape):
            plots = {"n": plots["n"]} | plots
    return plots


def _truth_axis(power: Power) -> str:
    return max(_varying(power), key=lambda name: len(np.unique(power.at[name])))


def _lines(power: Power, values: Any, against_n: bool) -> Iterator[tuple[str, Any, Any]]:
    """A label, x and y for each curve: one for each setting of whatever else varies."""
    shape, size = np.shape(values), size_label(power.schedule) if isinstance(power.n, dict) else "n"
    n = power.schedule.sizes[0].reshape(-1, *(1,) * len(power.scenario.shape))
    settings = {name: power.at[name] for name in _varying(power)} | (
        {size: n} if power.schedule.shape else {}
    )
    flat = {name: np.broadcast_to(value, shape).ravel() for name, value in settings.items()}
    x = flat.pop(size if against_n else _truth_axis(power))
    keys, group = np.unique(np.array([np.zeros_like(x), *flat.values()]), axis=1, return_inverse=True)
    if keys.shape[1] == len(x) > 1 and len(np.unique(x)) == len(x):
        # The others move in step with x, as when two arms share a rate.
        flat, keys, group = {}, keys[:1, :1], np.zeros(len(x), dtype=int)
    for index in np.unique(np.linspace(0, keys.shape[1] - 1, len(_CURVE_COLOURS)).round().astype(int)):
        own = np.flatnonzero(group.ravel() == index)
        own = own[np.argsort(x[own])]
        label = ", ".join(
            f"{name} = {cell(value)}" for name, value in zip(flat, keys[1:, index], strict=True)
        )
        yield label, x[own], np.ravel(values)[own]


def _draw_curves(ax: Axes, curves: Mapping[str, Power], against_n: bool) -> None:
    """A colour for each rule and setting, and a kind of line for each decision."""
    settings = []
    for rule, power in curves.items():
        outcomes = _outcomes(power)
        for lines in zip(*(_lines(power, getattr(power, name), against_n) for name in outcomes), strict=True):
            label = ", ".join(filter(None, (rule, lines[0][0])))
            settings.append((label, dict(zip(outcomes, lines, strict=True))))
    for (label, by_outcome), colour in zip(settings, cycle(_CURVE_COLOURS)):
        for name, (_, x, y) in by_outcome.items():
            style: dict[str, Any] = {"marker": "o" if len(x) < 15 else "", "markersize": 4, "color": colour}
            if len(by_outcome) == 1:
                style["label"] = label or cell(power.plan.description[name])
            elif not label:
                style |= {"label": name, "color": OUTCOME_COLOURS[name]}
            elif name == "reject":
                style["label"] = label
            ax.plot(x, y, _LINES[name], **style)
    for name in outcomes if len(outcomes) > 1 and label else ():
        ax.plot([], [], _LINES[name], color=GREY, linewidth=1, label=name)
    ax.set(ylim=(-0.02, 1.02), ylabel=f"chance to {outcomes[0]}" if len(outcomes) == 1 else "chance")
    ax.grid(axis="y", color=GREY, alpha=0.2)
    if against_n:
        ax.set(xlabel=size_label(power.schedule))
    else:
        _mark_truth_axis(ax, power)


def _mark_truth_axis(ax: Axes, power: Power) -> None:
    name, hypotheses = _truth_axis(power), power.plan.hypotheses
    ax.set(xlabel=f"true {name}", title="" if power.schedule.shape else f"n = {sizes_words(power.schedule)}")
    if not hypotheses or (event := hypotheses.null.event) is None:
        return
    others = {other: value for other, value in power.at.items() if other != name}
    if isinstance(event, Event) and event.parameter == name:
        shade(ax, event.region, f"H0: {hypotheses.null.label}")
    elif all(isinstance(value, float) for value in others.values()):
        definitions, x = power.plan.sampling.definitions, np.linspace(*ax.get_xlim(), 2001)
        if power.plan.sampling.spelt({name: x}).keys() & definitions.expressions.keys():
            # The margins of the plot may be out of a defined name's reach.
            x = np.clip(x, np.min(power.at[name]), np.max(power.at[name]))
        in_null = power.plan.restated(event).holds(
            definitions.solved(power.plan.sampling.spelt({**others, name: x}))
        )
        inside = np.pad(np.broadcast_to(in_null, x.shape), 1)
        ends = x[np.minimum(np.flatnonzero(np.diff(inside)), len(x) - 1)].reshape(-1, 2)
        shade(ax, Region((low, high, True, True) for low, high in ends), f"H0: {hypotheses.null.label}")


def _draw_expected_n(ax: Axes, power: Power) -> None:
    ax.set_prop_cycle(color=_CURVE_COLOURS)
    for label, x, y in _lines(power, power.expected_total, against_n=False):
        ax.plot(x, y, marker="o" if len(x) < 15 else "", markersize=4, label=label)
    label = "expected n" + " in all" * (len(power.schedule.groups) > 1)
    ax.set(ylabel=label, ylim=(0, 1.03 * power.schedule.sizes[:, -1].sum()))
    _mark_truth_axis(ax, power)


def _looks(power: Power) -> tuple[str, Any]:
    """The name of the axis along which the looks lie, and their places on it."""
    for name, moments in power.schedule.timing.items():
        return "events" if name == "events" else "date", moments
    return size_label(power.schedule), power.schedule.sizes[0]


def _draw_ended(ax: Axes, curves: Mapping[str, tuple[Power, Any]]) -> None:
    for label, (power, stops) in curves.items():
        axis, looks = _looks(power)
        ax.step(np.append(0, looks), np.append(0, np.cumsum(stops)), where="post", label=label)
    _mark_looks(ax, axis, looks)
    ax.set_ylabel("chance of having stopped")


def _mark_looks(ax: Axes, axis: str, looks: Any) -> None:
    ax.set_xlabel(axis)
    if np.diff(looks).min() >= looks[-1] / 12:
        ax.set_xticks(looks)


def _draw_levels(ax: Axes, powers: Mapping[str, Power]) -> None:
    width = 0.8 / len(powers)
    for k, (name, power) in enumerate(powers.items()):
        outcome = _outcomes(power)[0]
        chances = getattr(power, f"{outcome}_by_level")
        places = np.arange(len(chances)) + (k + 0.5) * width - 0.4
        colour = _CURVE_COLOURS[k % len(_CURVE_COLOURS)]
        ax.barh(places, list(chances.values()), width, color=colour, label=name)
    name_rows(ax, chances)
    ax.set(xlim=(0, 1), xlabel=f"chance to {outcome}", ylabel=power.plan.participants.index)


def _draw_stopping(ax: Axes, power: Power) -> None:
    axis, n = _looks(power)
    if power.scenario.shape:
        stops, curves = power.stop_by_look.reshape(len(n), -1), {}
        for index in np.unique(np.linspace(0, stops.shape[1] - 1, len(COLOURS)).round().astype(int)):
            at = {
                name: np.broadcast_to(power.at[name], power.scenario.shape).flat[index]
                for name in _varying(power)
            }
            curves[truth_words(at)] = power, stops[:, index]
        _draw_ended(ax, curves)
        return
    if power.plan.is_by_level:
        _draw_ended(ax, {"": (power, power.stop_by_look)})
        return
    width, bottom = 0.8 * np.diff(n, prepend=0).min(), np.zeros(len(n))
    for name in _outcomes(power):
        chances = getattr(power, f"{name}_by_look")
        ax.bar(
            n,
            chances,
            width,
            bottom,
            color=OUTCOME_COLOURS[name],
            label=f"{name}: {number(chances.sum(), 3)}",
        )
        bottom = bottom + chances
    ax.bar(
        n[-1],
        power.undecided,
        width,
        bottom[-1],
        color=GREY,
        label=f"{power.plan.neither}: {number(power.undecided, 3)}",
    )
    _mark_looks(ax, axis, n)
    ax.set(ylabel="chance of stopping", title=truth_words(power.scenario.texts))


def _draw_outcomes(ax: Axes, power: Power) -> None:
    names = [*_outcomes(power), "undecided"]
    ax.bar(
        [*names[:-1], power.plan.neither],
        [getattr(power, name) for name in names],
        color=[OUTCOME_COLOURS.get(name, GREY) for name in names],
    )
    ax.set(ylim=(0, 1), ylabel="chance", title=truth_words(power.scenario.texts))
