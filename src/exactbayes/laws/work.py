"""A limit on the work that one question to a numerical law may take, however its integrals nest."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

EVALUATIONS = 20_000_000
EVALUATIONS_FOR_EACH_VALUE = 20_000

_LEFT: ContextVar[list[float] | None] = ContextVar("evaluations_left", default=None)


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
            from exactbayes.laws.algebra.checks import too_hard

            raise too_hard(
                f"This takes more work than the limit of {EVALUATIONS:,} evaluations of a density."
            )
