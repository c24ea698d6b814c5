"""Power, as a table and as curves against the truth and against n."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.design import Power, PowerCurves
from exactbayes.display.canvas import COLOURS, GREY, shade
from exactbayes.display.numbers import cell, number
from exactbayes.display.sheet import Fact, Grid, Sheet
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
_MOST_CURVES = 8


@shows(Power)
class PowerView(View[Power]):
    def sheet(self) -> Sheet:
        power = self.result
        sheet = Sheet("Power", _QUESTION, setup_of(power.plan, power.schedule) + _fixed_truths(power))
        if np.ndim(power.reject):
            sheet.tables.append(Grid.of(_varying_columns(power)))
            outcome = _outcomes(power)[0]
            chances = getattr(power, outcome)
            sheet.sentence = (
                f"The chance to {outcome} runs from {number(chances.min())} to {number(chances.max())}."
            )
            return sheet
        sheet.facts = [(name.capitalize(), getattr(power, name)) for name in (*_outcomes(power), "undecided")]
        chances = " and ".join(
            f"{name}s with probability {number(getattr(power, name))}" for name in _outcomes(power)
        )
        sheet.sentence = f"If {truth_words(power.scenario.texts)}, the study {chances}"
        if power.schedule.sequential:
            sheet.facts.append(("Expected n", expected_words(power)))
            by_look = {name: getattr(power, f"{name}_by_look") for name in _outcomes(power)}
            columns = power.schedule.columns(slice(None)) | by_look | {"ended": np.cumsum(power.stop_by_look)}
            sheet.tables.append(Grid.of(columns, "The chance of stopping at each look"))
            sheet.sentence += f", and ends at n = {expected_words(power)} on average"
        sheet.sentence += "."
        return sheet

    def plots(self) -> dict[str, Plot]:
        power = self.result
        plots = _curve_plots({"": power})
        if power.schedule.sequential:
            plots["stopping"] = partial(_draw_stopping, power=power)
            if power.scenario.shape:
                plots["expected n"] = partial(_draw_expected_n, power=power)
        elif not plots:
            plots["outcomes"] = partial(_draw_outcomes, power=power)
        if power.has_boundaries:
            plots["boundaries"] = lambda ax: draw_boundaries(ax, power.boundaries)
        return plots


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
        ax.barh(list(self.result.curves), self.result.reject, color=OUTCOME_COLOURS["reject"])
        ax.set(xlim=(0, 1), xlabel="chance to reject")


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
    for index in np.unique(np.linspace(0, keys.shape[1] - 1, _MOST_CURVES).round().astype(int)):
        own = np.flatnonzero(group.ravel() == index)
        own = own[np.argsort(x[own])]
        label = ", ".join(
            f"{name} = {cell(value)}" for name, value in zip(flat, keys[1:, index], strict=True)
        )
        yield label, x[own], np.ravel(values)[own]


def _draw_curves(ax: Axes, curves: Mapping[str, Power], against_n: bool) -> None:
    colours = cycle(COLOURS)
    for rule, power in curves.items():
        outcomes = _outcomes(power)
        for lines in zip(*(_lines(power, getattr(power, name), against_n) for name in outcomes), strict=True):
            colour = next(colours)
            for name, (setting, x, y) in zip(outcomes, lines, strict=True):
                words = [rule, setting, name if len(outcomes) > 1 else ""]
                label = ", ".join(filter(None, words)) or cell(power.plan.description[name])
                style = "-" if name == "reject" else "--"
                ax.plot(
                    x, y, style, color=colour, marker="o" if len(x) < 15 else "", markersize=4, label=label
                )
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
        if name in definitions.expressions:
            # The margins of the plot may be out of a defined name's reach.
            x = np.clip(x, np.min(power.at[name]), np.max(power.at[name]))
        in_null = definitions.restated(event).holds(definitions.solved({**others, name: x}))
        inside = np.pad(np.broadcast_to(in_null, x.shape), 1)
        ends = x[np.minimum(np.flatnonzero(np.diff(inside)), len(x) - 1)].reshape(-1, 2)
        shade(ax, Region((low, high, True, True) for low, high in ends), f"H0: {hypotheses.null.label}")


def _draw_expected_n(ax: Axes, power: Power) -> None:
    for label, x, y in _lines(power, power.expected_total, against_n=False):
        ax.plot(x, y, marker="o" if len(x) < 15 else "", markersize=4, label=label)
    label = "expected n" + " in all" * (len(power.schedule.groups) > 1)
    ax.set(ylabel=label, ylim=(0, 1.03 * power.schedule.sizes[:, -1].sum()))
    _mark_truth_axis(ax, power)


def _draw_stopping(ax: Axes, power: Power) -> None:
    n = power.schedule.sizes[0]
    if power.scenario.shape:
        ended = np.cumsum(power.stop_by_look.reshape(len(n), -1), axis=0)
        for index in np.unique(np.linspace(0, ended.shape[1] - 1, len(COLOURS)).round().astype(int)):
            at = {
                name: np.broadcast_to(power.at[name], power.scenario.shape).flat[index]
                for name in _varying(power)
            }
            ax.step(np.append(0, n), np.append(0, ended[:, index]), where="post", label=truth_words(at))
        ax.set(xlabel=size_label(power.schedule), ylabel="chance of having stopped")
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
        label=f"undecided: {number(power.undecided, 3)}",
    )
    ax.set(
        xlabel=size_label(power.schedule),
        ylabel="chance of stopping",
        title=truth_words(power.scenario.texts),
    )


def _draw_outcomes(ax: Axes, power: Power) -> None:
    names = [*_outcomes(power), "undecided"]
    ax.bar(
        names,
        [getattr(power, name) for name in names],
        color=[OUTCOME_COLOURS.get(name, GREY) for name in names],
    )
    ax.set(ylim=(0, 1), ylabel="chance", title=truth_words(power.scenario.texts))
