"""Limits on the work that one question to a numerical law may take, however its integrals nest."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from exactbayes.errors import Error

MOST_LISTED = 2_000_000
EVALUATIONS = 20_000_000
EVALUATIONS_FOR_EACH_VALUE = 20_000

_LEFT: ContextVar[list[float] | None] = ContextVar("evaluations_left", default=None)


class TooHard(Error):
    """A law that has a meaning, but that cannot be had exactly within the limits on work."""


def too_hard(cause: str, kind: type[TooHard] = TooHard) -> TooHard:
    return kind(f"{cause} Simplify the expression, or draw from it with eb.simulate.")


@contextmanager
def limited(values: int = 0) -> Iterator[None]:
    """Allow for so many values, unless this is part of a question that has its allowance already."""
    if _LEFT.get() is not None:
        yield
        return
    token = _LEFT.set([EVALUATIONS + EVALUATIONS_FOR_EACH_VALUE * values])
    try:
        yield
    finally:
        _LEFT.reset(token)


def spend(evaluations: float) -> None:
    if left := _LEFT.get():
        left[0] -= evaluations
        if left[0] < 0:
            raise too_hard(
                f"This takes more work than the limit of {EVALUATIONS:,} evaluations of a density."
            )
