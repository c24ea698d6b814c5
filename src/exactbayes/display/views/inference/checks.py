"""Rows predicted from the others, and replicates beside the data."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.display import apa
from exactbayes.display.canvas import BLUE, COLOURS, GREY, ORANGE, Panels, draw_intervals
from exactbayes.display.numbers import centre, interval, number
from exactbayes.display.sheet import Fact, Grid, Sheet
from exactbayes.display.view import Plot, View, shows, view_of
from exactbayes.display.views.inference.draws import draw_histograms
from exactbayes.display.views.laws import draw_law, plot_range
from exactbayes.errors import Error
from exactbayes.inference.checks.loo import LeaveOneOut, LooComparison
from exactbayes.inference.checks.replicates import Check, Replicates, SimulatedLaw

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WORST_SHOWN, _MOST_POINTS, _MOST_BARS = 5, 2000, 30


@shows(LeaveOneOut)
class LooView(View[LeaveOneOut]):
    error_of = "each row's predictive density"

    def sheet(self) -> Sheet:
        loo, table = self.result, self.result.table()
        worst = np.argsort(loo.pointwise, kind="stable")[:_WORST_SHOWN]
        grid = Grid.of({name: table[name][worst] for name in ("variable", "row", "value", "elpd")})
        grid.caption = "The rows that are predicted worst, counted from 0."
        return Sheet(
            "Leave-one-out cross-validation",
            "How well is each row predicted from the others?",
            data=loo.data,
            facts=[("elpd", number(loo.elpd, 6)), ("Its se", loo.se)],
            tables=[grid],
            sentence=f"The expected log predictive density is {number(loo.elpd, 6)}, "
            f"with standard error {number(loo.se)}.",
            terse=True,
        )

    def apa(self) -> str:
        elpd, se = map(apa.decimals, (self.result.elpd, self.result.se))
        return f"Leave-one-out cross-validation gave elpd = {elpd}, SE = {se}."

    def plots(self) -> dict[str, Plot]:
        return {"pointwise": self.pointwise, "calibration": self.calibration}

    def pointwise(self, ax: Axes) -> None:
        table = self.result.table()
        for name, colour in zip(
            self.result.observations, COLOURS * len(self.result.observations), strict=False
        ):
            own, label = table["variable"] == name, name if len(self.result.observations) > 1 else None
            ax.plot(
                table["row"][own],
                table["elpd"][own],
                ".",
                color=colour,
                label=label,
                rasterized=own.sum() > _MOST_POINTS,
            )
        ax.locator_params(axis="x", integer=True)
        ax.set(xlabel="row, predicted from the others", ylabel="log predictive density")

    def calibration(self, ax: Axes) -> None:
        """The distribution function of the PIT, less a uniform's. A count's PIT is spread evenly over its mass."""
        from scipy import special

        loo = self.result
        if not (known := ~np.isnan(loo.pit)).any():
            raise Error("Censored rows and lists of counts have no predictive probability to calibrate.")
        is_mass = np.concatenate([each.is_mass for each in loo.observations.values()])
        widths, count = np.where(is_mass, np.exp(loo.pointwise), 0.0)[known] + 1e-12, known.sum()
        lows, u = loo.pit[known] - widths / 2, np.linspace(0, 1, 201)
        shares = np.array([np.clip((each - lows) / widths, 0, 1).mean() for each in u])
        ranks = np.unique(np.linspace(1, count, 200).round())
        for_each = [special.betaincinv(ranks, count + 1 - ranks, tail) for tail in (0.025, 0.975)]
        upper, lower = (np.interp(u, ends, (ranks - 0.5) / count, 0, 1) - u for ends in for_each)
        ax.fill_between(
            u, lower, upper, color=GREY, alpha=0.2, linewidth=0, label="95% at each point, if calibrated"
        )
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.plot(u, shares - u, color=BLUE, label="rows" if known.all() else "rows that are not censored")
        ax.set(
            xlabel="predictive probability, given the others",
            ylabel="excess share of rows below",
            xlim=(0, 1),
        )


@shows(LooComparison)
class LooComparisonView(View[LooComparison]):
    error_of = LooView.error_of

    def sheet(self) -> Sheet:
        table = self.result.table()
        columns = table | {"elpd": [number(each, 6) for each in table["elpd"]]}
        columns["its se"] = columns.pop("difference_se")
        best, second, gap, se = self._lead()
        return Sheet(
            "Model comparison by leave-one-out",
            "Which model best predicts a row from the others?",
            [(name, _model_of(each.parent)) for name, each in self.result.scores.items()],
            self.result.data,
            tables=[Grid.of(columns)],
            sentence=f"The best predictions are those of {best}: its elpd is {number(gap)} above that of {second}, "
            f"with standard error {number(se)}.",
        )

    def _lead(self) -> tuple[str, str, float, float]:
        best, second, *_ = self.result.scores
        return best, second, *self.result.difference(best, second)

    def apa(self) -> str:
        best, second, gap, se = self._lead()
        return (
            f"By leave-one-out cross-validation, the model {best} predicted best, ahead of {second}, "
            f"Δelpd = {apa.decimals(gap)}, SE = {apa.decimals(se)}."
        )

    def plots(self) -> dict[str, Plot]:
        return {"differences": self.differences}

    def differences(self, ax: Axes) -> None:
        table = self.result.table()
        gaps, reach = table["difference"], 2 * np.nan_to_num(table["difference_se"])
        ax.axvline(0, color=GREY, linewidth=0.8)
        what = "elpd less the best model's, with two standard errors"
        draw_intervals(ax, what, table["model"], len(gaps), gaps, gaps - reach, gaps + reach)


def _model_of(fit: Any) -> str:
    """Its statements or its formula."""
    return str(view_of(getattr(fit, "experiment", fit)).sheet().setup[0][1])


@shows(Check)
class CheckView(View[Check]):
    def sheet(self) -> Sheet:
        check, table = self.result, self.result.table()
        low, high = table["low"], table["high"]
        replicated = f"median {centre(table['median'], low, high)}, 95% interval {interval(low, high)}"
        facts: list[Fact] = [("Observed", centre(check.observed, low, high)), ("Replicates", replicated)]
        facts.append(("p-value", f"{self._chance()}, that a replicate's is at least as large"))
        side = "above" if check.observed > high else "below" if check.observed < low else "within"
        return Sheet(
            "Posterior predictive check",
            f"Does the model reproduce {check.statistic}?",
            [("Statistic", check.statistic)],
            check.data,
            facts,
            sentence=f"The observed {check.statistic} lies {side} the central 95% of its replicates.",
        )

    def _chance(self) -> str:
        check = self.result
        if check.method != "simulation":
            return "> 0.9999" if 0.9999 < check.p_value < 1 else number(check.p_value)
        return (
            "< 0.001"
            if check.p_value < 0.001
            else "> 0.999"
            if check.p_value > 0.999
            else f"{check.p_value:.3f}"
        )

    def apa(self) -> str:
        check = self.result
        return (
            f"In a posterior predictive check, a replicate's {check.statistic} was at least the observed "
            f"{number(check.observed)} with a probability {apa.probability(check.p_value)}."
        )

    def plots(self) -> dict[str, Plot]:
        return {"statistic": self.statistic}

    def statistic(self, ax: Axes) -> None:
        check = self.result
        if isinstance(check.law, SimulatedLaw):
            draw_histograms(ax, {"replicates": check.law.draws}, is_labelled=True)
        else:
            low, high = plot_range(check.law)
            draw_law(ax, check.law, "replicates", (low, high), color=BLUE)
        ax.axvline(check.observed, color=ORANGE, label="observed")
        ax.set(xlabel=check.statistic, title=f"P(replicate ≥ observed): {self._chance()}")


@shows(Replicates)
class ReplicatesView(View[Replicates]):
    def sheet(self) -> Sheet:
        rows: list[list[Any]] = []
        outside = 0
        for name, observed in self.result.observed.items():
            for label, level in (
                ("least", 0),
                ("lower quartile", 0.25),
                ("median", 0.5),
                ("upper quartile", 0.75),
                ("greatest", 1),
            ):
                again = np.quantile(self.result.replicates[name], level, axis=0)
                rows.append(
                    [name, label, seen := np.quantile(observed, level), interval(again.min(), again.max())]
                )
                outside += not again.min() <= seen <= again.max()
        count = next(iter(self.result.replicates.values())).shape[1]
        return Sheet(
            "Replicates of the data",
            "Do data from the fitted model look like those that were seen?",
            data=self.result.data,
            tables=[Grid(["variable", "statistic", "observed", f"range in {count} replicates"], rows)],
            sentence=f"The data lie outside the replicates' range in {outside} of these {len(rows)} statistics.",
        )

    def plots(self) -> dict[str, Plot]:
        return {"replicates": Panels.of([partial(self.overlay, name) for name in self.result.observed])}

    def overlay(self, name: str, ax: Axes) -> None:
        """Few distinct values are counted. Others get distribution functions, which need no bins."""
        observed, replicates = self.result.observed[name], self.result.replicates[name]
        if len(atoms := np.union1d(observed, replicates)) <= _MOST_BARS:
            ax.bar(atoms, (observed == atoms[:, None]).sum(axis=1), color=ORANGE, alpha=0.45, label="data")
            counts = np.array([(replicates == each).sum(axis=0) for each in atoms])
            across = atoms[:, None] + np.linspace(-0.25, 0.25, counts.shape[1])
            ax.plot(across.ravel(), counts.ravel(), ".", color=BLUE, markersize=3, label="replicates")
            ax.locator_params(integer=True)
            ax.set(xlabel=name, ylabel="rows")
            return
        for place, each in enumerate(replicates.T):
            ax.step(
                *_steps(each),
                where="post",
                color=BLUE,
                alpha=0.25,
                linewidth=0.8,
                label=None if place else "replicates",
            )
        ax.step(*_steps(observed), where="post", color=ORANGE, linewidth=2, label="data")
        # The odd wild replicate would squeeze the rest.
        low = min(observed.min(), np.median(replicates.min(axis=0)))
        high = max(observed.max(), np.median(replicates.max(axis=0)))
        margin = (high - low) / 20 or 0.5
        ax.set(xlabel=name, ylabel="share of rows at or below", xlim=(low - margin, high + margin))


def _steps(values: Floats) -> tuple[Floats, Floats]:
    ranks = np.unique(np.linspace(0, len(values) - 1, _MOST_POINTS // 4).round().astype(int))
    return np.sort(values)[np.append(0, ranks)], np.append(0, ranks + 1) / len(values)
