"""The lines that head every design's printout."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np

from exactbayes.design.answers.power import Power
from exactbayes.design.study.inputs import Schedule
from exactbayes.design.study.plan import Plan
from exactbayes.display.numbers import cell, number
from exactbayes.display.sheet import Fact
from exactbayes.display.view import view_of

_LABELS = {
    "null": "H0",
    "alternative": "H1",
    "reject": "Reject if",
    "accept": "Accept if",
    "truth": "Data from",
    "allocate": "Weights",
}


def setup_of(plan: Plan, schedule: Schedule | None = None, without: str = "") -> list[Fact]:
    facts = list(view_of(plan.experiment).sheet().setup)
    for key, text in plan.description.items():
        if key != without:
            text = ", ".join(text) if key == "levels" else text if isinstance(text, str) else _by_look(text)
            facts.append((_LABELS.get(key, key.capitalize()), text))
    if schedule and not schedule.shape:
        facts.append(
            ("Looks at n" if schedule.sequential and not schedule.timing else "n", sizes_words(schedule))
        )
    if schedule and plan.trial.accrual:
        facts.append(("Looks at", timing_words(schedule)))
    return facts


def _by_look(rules: list[str | None]) -> str:
    lines = []
    for rule, run in groupby(enumerate(rules, 1), key=lambda pair: pair[1]):
        first, *later = (look for look, _ in run)
        if rule:
            lines.append(f"{rule} at " + (f"looks {first} to {later[-1]}" if later else f"look {first}"))
    return "\n".join(lines) or "never"


def sizes_words(schedule: Schedule) -> str:
    def listed(sizes: Any) -> str:
        each = [str(size) for size in np.ravel(sizes)]
        return (
            ", ".join(each)
            if len(each) <= 8
            else f"{', '.join(each[:3])}, ..., {each[-1]} ({len(each)} in all)"
        )

    if isinstance(n := schedule.n, dict):
        return "; ".join(f"{listed(sizes)} of {group}" for group, sizes in n.items())
    return listed(n) + " in each group" * (len(schedule.groups) > 1)


def timing_words(schedule: Schedule) -> str:
    for name, moments in schedule.timing.items():
        listed = ", ".join(f"{each:g}" for each in dict.fromkeys(moments))
        return f"{listed} events" if name == "events" else f"date{'s' * (',' in listed)} {listed}"
    return "the end of all follow-up"


def size_label(schedule: Schedule) -> str:
    """What a number that counts the first group is called."""
    if isinstance(schedule.n, dict):
        return f"n of {schedule.groups[0]}"
    return "n" + " in each group" * (len(schedule.groups) > 1)


def expected_words(power: Power) -> str:
    """Such as "155.4 in all (51.8 of x, 103.6 of y)"."""
    if len(power.plan.groups) == 1:
        return number(power.expected_total)
    each = ", ".join(f"{number(size)} of {group}" for group, size in power.expected_sizes.items())
    return f"{number(power.expected_total)} in all ({each})"


def truth_words(at: Mapping[str, Any]) -> str:
    """Such as "a = 0.3, b ~ Beta(2, 5)"."""
    return ", ".join(
        f"{name} {'~' if isinstance(value, str) else '='} {cell(value)}" for name, value in at.items()
    )
