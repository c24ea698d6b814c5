"""A limit on the processor time of a call to exactbayes."""

import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class TooSlow(BaseException):
    """Not an `Exception`, so that nothing under test can swallow it."""


@contextmanager
def watched(seconds: float) -> Iterator[None]:
    """Raises `TooSlow` after this much work, and any `RuntimeWarning` as an exception."""

    def stop(*_: Any) -> None:
        raise TooSlow

    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
