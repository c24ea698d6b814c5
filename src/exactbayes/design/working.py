"""The steps from a model and its rules to the chances of a design."""

from __future__ import annotations

from typing import TYPE_CHECKING

from exactbayes.design.plan import Plan
from exactbayes.design.solver import Chances
from exactbayes.results import Derivation, Step

if TYPE_CHECKING:
    from exactbayes.design.boundaries import Boundaries

_MOST_ROWS = 12
_LABELS = {"null": "H0:", "alternative": "H1:", "reject": "Reject if", "accept": "Accept if"}


def explain_design(plan: Plan, boundaries: Boundaries | None, *later: Step) -> Derivation:
    """The model and the rules, the data that meet the rules where those are known, and then the later steps."""
    explain = getattr(plan.experiment, "explain", None)
    model = explain().steps if explain else (Step("The test", repr(plan.experiment)),)
    regions = [_regions_step(boundaries)] if boundaries else []
    return Derivation((*model, _rules_step(plan), *regions, *later))


def chances_step(chances: Chances, sequential: bool) -> Step:
    meets = "meet the rule at a look, having met no rule before" if sequential else "meet the rule"
    if chances.replicates:
        how = f"It is the share of {chances.replicates:,} simulated studies in which they do."
    elif chances.method == "enumeration":
        how = "It is the sum of the masses of the statistics over the values that do."
    elif sequential:
        how = "The law of the statistic, among the studies that go on, is carried from each look to the next."
    else:
        how = "It is the probability that the law of the sufficient statistics gives to the values that do."
    return Step(
        "The chance of each outcome",
        f"At given true values, it is the chance that the data {meets}.\n{how}\n"
        "Under a design prior, that chance is averaged over the true values.",
    )


def _rules_step(plan: Plan) -> Step:
    lines = []
    for role, texts in plan.description.items():
        if isinstance(texts, str):
            lines.append(f"{_LABELS[role]} {texts}")
        else:
            lines += [f"{_LABELS[role]} {text} at look {look}" for look, text in enumerate(texts, 1) if text]
    return Step("The rules, applied to the posterior that the data will give", "\n".join(lines))


def _regions_step(boundaries: Boundaries) -> Step:
    table, count = boundaries.table(), len(boundaries.rows)
    outcomes = [name for name in ("reject", "accept") if name in table]
    lines = [
        ", ".join(f"{name} = {column[row]:g}" for name, column in table.items() if name not in outcomes)
        + ": "
        + "; ".join(
            f"{name} {'' if table[name][row] == 'never' else 'if '}{table[name][row]}" for name in outcomes
        )
        for row in range(min(count, _MOST_ROWS))
    ]
    lines += [f"and {count - _MOST_ROWS:,} more, which the design's region gives"] * (count > _MOST_ROWS)
    return Step(f"The rules, solved for the sufficient statistic {boundaries.statistic}", "\n".join(lines))
