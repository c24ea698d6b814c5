"""The work that one question to a numerical law may take, and the work it may spare, however its integrals nest."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from math import inf
from typing import Any

from exactbayes.errors import Error

MOST_LISTED = 2_000_000
EVALUATIONS = 20_000_000
EVALUATIONS_FOR_EACH_VALUE = 20_000

_LEFT: ContextVar[list[float] | None] = ContextVar("evaluations_left", default=None)
_LOG_TOLERANCE = ContextVar("log_tolerance", default=-inf)


class TooHard(Error):
    """A law that has a meaning, but that cannot be had exactly within the limits on work."""


def too_hard(cause: str, kind: type[TooHard] = TooHard) -> TooHard:
    return kind(f"{cause} Simplify the expression, or draw from it with eb.simulate.")


@contextmanager
def setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def tolerating(log_error: float) -> AbstractContextManager[None]:
    """In a search, a mixture or another integral, an absolute error below some level does no harm."""
    return setting(_LOG_TOLERANCE, log_error)


def log_tolerance() -> float:
    return _LOG_TOLERANCE.get()


def limited(values: int = 0) -> AbstractContextManager[None]:
    """Allow for so many values, unless this is part of a question that has its allowance already."""
    return setting(_LEFT, _LEFT.get() or [EVALUATIONS + EVALUATIONS_FOR_EACH_VALUE * values])


def spend(evaluations: float) -> None:
    if left := _LEFT.get():
        left[0] -= evaluations
        if left[0] < 0:
            raise too_hard(
                f"This takes more work than the limit of {EVALUATIONS:,} evaluations of a density."
            )
