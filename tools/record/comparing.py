"""What changed between two records. A change is a question, since either record may be the wrong one."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tools.record.recording import Answer, Record

_ROUNDING = 1e-13
_GROWTH, _LEAST_ERROR = 3, 1e-11
# Processor time on a busy machine varies by about this much.
_SLOWING, _LEAST_SECONDS = 1.5, 0.02


def total_seconds(answers: dict[str, Answer]) -> float:
    return sum(answer["seconds"] for answer in answers.values())


def changes(old: Record, new: Record) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name, answers in old.items():
        # Work may only have moved between a fit and its questions, which the total shows.
        totals = f"(all of it: {total_seconds(answers):.3f} s -> {total_seconds(new[name]):.3f} s)"
        for question in filter(new[name].__contains__, answers):
            for heading, detail in _differences(answers[question], new[name][question], totals):
                found[heading].append(f"{name} {question}: {detail}")
    return dict(sorted(found.items()))


def _differences(old: Answer, new: Answer, totals: str) -> Iterator[tuple[str, str]]:
    if "failure" in old or "failure" in new:
        if "failure" not in new:
            yield "New answers", f"{new.get('value', 'made')}, was {old['failure']}"
        elif new["failure"].split(":")[0] != old.get("failure", "").split(":")[0]:
            yield "New refusals and crashes", new["failure"]
        return
    if new["seconds"] > _SLOWING * old["seconds"] + _LEAST_SECONDS:
        yield "Slower", f"{old['seconds']:.3f} s -> {new['seconds']:.3f} s {totals}"
    if "value" not in old:
        return
    if moved := _movement(old, new):
        yield "Values that moved", moved
    if not new["error"] <= max(_GROWTH * old["error"], _LEAST_ERROR):
        yield "Errors that grew", f"{old['error']:.1e} -> {new['error']:.1e}"
    if new["method"] != old["method"]:
        yield "Methods that changed", f"{old['method']} -> {new['method']}"


@np.errstate(all="ignore")
def _movement(old: Answer, new: Answer) -> str:
    """The entry that moved furthest beyond both errors, if any did."""
    before, after = np.array(old["value"]), np.array(new["value"])
    if before.shape != after.shape:
        return f"shape {before.shape} -> {after.shape}"
    allowed = (old["bound"] + new["bound"]) * np.array(old["unit"]) + _ROUNDING * abs(before)
    is_same = (before == after) | (np.isnan(before) & np.isnan(after))
    excess = np.where(is_same, 0, np.nan_to_num(abs(after - before) / allowed, nan=np.inf, posinf=np.inf))
    worst = excess.argmax()
    if excess.flat[worst] <= 1:
        return ""
    return f"{before.flat[worst]} -> {after.flat[worst]}, {excess.flat[worst]:.3g} times both errors"
