"""Sizes, sample sizes, thresholds and the other single answers about a design."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from exactbayes.design import (
    BestDesign,
    Calibration,
    MisleadingEvidence,
    PredictivePower,
    PValue,
    SampleSize,
    Size,
    SmallestEffect,
)
from exactbayes.display.canvas import BLUE, GREY, ORANGE
from exactbayes.display.numbers import cell, number
from exactbayes.display.sheet import Fact, Grid, Sheet
from exactbayes.display.view import Plot, View, shows
from exactbayes.display.views.design.words import (
    setup_of,
    size_label,
    sizes_words,
    timing_words,
    truth_words,
)

if TYPE_CHECKING:
    from collections.abc import Mapping

    from matplotlib.axes import Axes

    from exactbayes.arrays import Floats
    from exactbayes.design.study.plan import Plan


def _error_name(plan: Plan) -> str:
    return "error over the family" if plan.is_by_level else "type I error"


def _within(confined: Mapping[str, Floats], plan: Plan) -> str:
    """A size holds only for the values that were searched."""
    listed = [
        f"{name} = {cell(values[0])}"
        if len(values) == 1
        else f"the {len(values)} values of {name} from {cell(values[0])} to {cell(values[-1])}"
        for key, values in confined.items()
        for name in plan.sampling.labelled({key: values})
    ]
    alike = plan.free_levels(confined)
    shared = f", when {', '.join(alike)} share one truth" * (len(alike) > 1)
    return (f", for {' and '.join(listed)}" if listed else "") + shared


@shows(Size)
class SizeView(View[Size]):
    def sheet(self) -> Sheet:
        size = self.result
        sheet = Sheet(
            "Size", "How likely is a false rejection, at worst?", setup_of(size.plan, size.schedule)
        )
        if size.schedule.shape:
            sheet.tables = [Grid.of(size.table())]
        else:
            sheet.facts = [("Size", size.value), ("Reached at", truth_words(size.at))]
        within = _within(size.confined, size.plan)
        sheet.sentence = f"The {_error_name(size.plan)} is at most {number(np.max(size.value))}{within}."
        return sheet

    def plots(self) -> dict[str, Plot]:
        return {"n": self._draw} if self.result.schedule.shape else {}

    def _draw(self, ax: Axes) -> None:
        ax.plot(self.result.schedule.sizes[0], self.result.value, marker="o", markersize=3)
        ax.set(xlabel=size_label(self.result.schedule), ylabel="size", ylim=(0, None))


@shows(PValue)
class PValueView(View[PValue]):
    def sheet(self) -> Sheet:
        p_value, size = self.result, self.result.size
        return Sheet(
            "P-value",
            "Under the null, how likely are data that the rule finds at least this extreme?",
            setup_of(size.plan, size.schedule),
            facts=[("P-value", p_value.value), ("Reached at", truth_words(size.at)), ("p0", p_value.p0)],
            sentence=f"The p-value is {number(p_value.value)}{_within(size.confined, size.plan)}, "
            f"and p0 is {number(p_value.p0)}.",
        )


@shows(Calibration)
class CalibrationView(View[Calibration]):
    def sheet(self) -> Sheet:
        found = self.result
        threshold = (
            [each for each in found.threshold if each is not None]
            if np.ndim(found.threshold)
            else found.threshold
        )
        return Sheet(
            "Calibrated rule",
            f"Which threshold holds the type I error at {found.target:g}?",
            setup_of(found.plan, found.schedule),
            facts=[
                ("Threshold", threshold),
                ("Size", found.size),
                ("Reached at", truth_words(found.at)),
            ],
            sentence=f"This is the most lenient threshold whose {_error_name(found.plan)} is at most {found.target:g}"
            f"{_within(found.confined, found.plan)}.",
        )


@shows(SampleSize)
class SampleSizeView(View[SampleSize]):
    def sheet(self) -> Sheet:
        found = self.result
        counted = size_label(found.schedule).removeprefix("n")
        stable = f"{found.stable_n}{counted}" if found.stable_n else "never: larger studies fall short again"
        facts: list[Fact] = [
            (
                "Looks at n" if found.schedule.sequential and not found.schedule.timing else "n",
                sizes_words(found.schedule),
            )
        ]
        facts += [("Looks at", timing_words(found.schedule))] * bool(found.plan.trial.accrual)
        total = f" ({found.total} in all)" if len(found.sizes) > 1 else ""
        relapse = "" if found.stable_n == found.n else ", but falls short again"
        relapse += f" as late as n = {found.stable_n - 1}" if relapse and found.stable_n else ""
        facts += [(f"Chance to {found.outcome}", found.power), ("Stays enough from", stable)]
        return Sheet(
            "Sample size",
            f"Which sample size gives a chance of {found.target:g} to {found.outcome}?",
            [*setup_of(found.plan), ("Truth", truth_words(found.at))],
            facts=facts,
            sentence=f"The chance to {found.outcome} first reaches {found.target:g} "
            f"at n = {found.n}{counted}{total}{relapse}.",
        )

    def plots(self) -> dict[str, Plot]:
        return {"n": self._draw}

    def _draw(self, ax: Axes) -> None:
        found = self.result
        ax.plot(*found.curve, color=BLUE, linewidth=1.2)
        ax.axhline(found.target, color=GREY, linewidth=0.8)
        ax.axvline(found.n, color=ORANGE, label=f"n = {found.n}")
        if found.stable_n not in (None, found.n):
            ax.axvline(
                found.stable_n or 0, color=ORANGE, linestyle=":", label=f"stable from {found.stable_n}"
            )
        ax.set(
            xlabel=size_label(found.schedule),
            ylabel=f"chance to {found.outcome}",
            ylim=(0, 1.02),
            title=truth_words(found.at),
        )


@shows(SmallestEffect)
class SmallestEffectView(View[SmallestEffect]):
    def sheet(self) -> Sheet:
        found = self.result
        sides = {"Below the null": found.below, "Above the null": found.above}
        facts: list[Fact] = [(label, value) for label, value in sides.items() if value is not None]
        values = " and at ".join(f"{found.parameter} = {cell(value)}" for _, value in facts)
        return Sheet(
            "Smallest detectable effect",
            f"How far from the null must {found.parameter} be, for a power of {found.power:g}?",
            setup_of(found.plan, found.schedule) + ([("Truth", truth_words(found.at))] if found.at else []),
            facts=facts,
            sentence=f"The chance to reject reaches {found.power:g} at {values}.",
        )


@shows(MisleadingEvidence)
class MisleadingEvidenceView(View[MisleadingEvidence]):
    def sheet(self) -> Sheet:
        found = self.result
        either_way = {
            "truth": ["H0", "H1"],
            "reject": [found.false_reject, found.true_reject],
            "accept": [found.true_accept, found.false_accept],
        }
        return Sheet(
            "Misleading evidence",
            "How often does the study end on the wrong side?",
            setup_of(found.plan, found.schedule),
            tables=[Grid.of(found.table() if found.schedule.shape else either_way)],
            sentence=f"A true null is rejected with probability {cell(found.false_reject)}, and a false one is "
            f"accepted with probability {cell(found.false_accept)}.",
        )


@shows(PredictivePower)
class PredictivePowerView(View[PredictivePower]):
    def sheet(self) -> Sheet:
        found = self.result
        names = [name for name in ("reject", "accept") if getattr(found.plan, name)]
        so_far = ", ".join(f"{size} of {group}" for group, size in found.seen.items())
        return Sheet(
            "Predictive power",
            "Given the data so far, how is the study likely to end?",
            [*setup_of(found.plan, found.schedule), ("So far", so_far)],
            facts=[
                *((name.capitalize(), getattr(found, name)) for name in names),
                (found.plan.neither.capitalize(), found.undecided),
                *((f"Reject {level}", chance) for level, chance in (found.reject_by_level or {}).items()),
            ],
            sentence=f"Given the data so far, the last look will {names[0]} with probability "
            f"{number(getattr(found, names[0]))}.",
        )


@shows(BestDesign)
class BestDesignView(View[BestDesign]):
    def sheet(self) -> Sheet:
        found, error = self.result, _error_name(self.result.plan)
        best = "most powerful"
        if found.target_power is not None:
            best = f"smallest on average under the null, among those with a power of {found.target_power:g},"
        return Sheet(
            "Best design",
            f"Which design of the grid is best, with its {error} within {found.target:g}?",
            [*setup_of(found.plan, found.schedule), ("Truth", truth_words(found.truth))],
            facts=[
                (
                    "Chosen",
                    ", ".join(
                        f"{name} = {cell(each) if np.isscalar(each) else each}"
                        for name, each in found.constants.items()
                    ),
                ),
                ("Power", found.power),
                ("Size", found.size),
                ("Reached at", truth_words(found.at)),
                ("Expected n", f"{number(found.expected_total)} in all, if {truth_words(found.null)}"),
            ],
            sentence=f"Of {len(found.tried['power']):,} designs, this is the {best} whose {error} is at most "
            f"{found.target:g}{_within(found.confined, found.plan)}.",
        )

    def plots(self) -> dict[str, Plot]:
        return {"designs": self._draw}

    def _draw(self, ax: Axes) -> None:
        found, tried = self.result, self.result.tried
        ax.scatter(tried["type_i_error"], tried["power"], s=8, color=BLUE, alpha=0.5, linewidths=0)
        ax.axvline(found.target, color=GREY, linewidth=0.8, label="the most allowed")
        ax.scatter(found.size, found.power, color=ORANGE, zorder=3, label="the best design")
        ax.set(
            xlabel=f"{_error_name(found.plan)} if {truth_words(found.null)}",
            ylabel=f"power if {truth_words(found.truth)}",
            xlim=(0, min(1, 3 * found.target)),
        )
