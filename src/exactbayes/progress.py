"""One bar on standard error for a whole job: if asked for, or in a terminal or a notebook once the wait is felt."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_T = TypeVar("_T")

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2


class _Bar(threading.Thread):
    """Draws from a thread of its own, as one batch of numerical posteriors may take many seconds."""

    def __init__(self, is_asked_for: bool) -> None:
        super().__init__(daemon=True)
        self.is_asked_for, self.ended, self.began = is_asked_for, threading.Event(), time.monotonic()
        self.posteriors = 0
        self.blocks = 0, 0
        """How many blocks of the latest simulation are done, and how many it has."""

    def run(self) -> None:
        if not self.is_asked_for and self.ended.wait(_QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress

        columns = ("{task.description}", BarColumn(), "{task.fields[note]}")
        with Progress(
            *columns,
            console=Console(stderr=True),
            auto_refresh=False,
            transient=not self.is_asked_for,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            task, is_last = bar.add_task("", total=None, note=""), False
            while not is_last:
                is_last = self.ended.wait(_REDRAW_SECONDS)
                bar.update(task, refresh=True, **self._state())

    def _state(self) -> dict[str, Any]:
        (done, total), clock = self.blocks, f"{time.monotonic() - self.began:.0f} s"
        if total:
            note = f"{done / total:.0%}, {clock}"
            return {"description": "Simulating", "completed": done, "total": total, "note": note}
        return {
            "description": "Solving",
            "note": f"{self.posteriors:,} posteriors, " * bool(self.posteriors) + clock,
        }


_BAR: ContextVar[_Bar | None] = ContextVar("bar", default=None)


def with_progress(job: Callable[_Arguments, _T]) -> Callable[_Arguments, _T]:
    """Show the bar while the job runs, as its keyword `progress` says if it has one."""

    @wraps(job)
    def watched(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _T:
        wish = kwargs.get("progress")
        # A windowed program has no standard error, and a logger that stands in for it may have no isatty.
        is_watched = getattr(sys.stderr, "isatty", bool)() or "ipykernel" in sys.modules
        if sys.stderr is None or not (is_watched or wish) or _BAR.get():
            return job(*args, **kwargs)
        # A job that wants no bar still has one, never started, so that the jobs within it start none.
        token, is_shown = _BAR.set(bar := _Bar(bool(wish))), wish is None or wish
        if is_shown:
            bar.start()
        try:
            return job(*args, **kwargs)
        finally:
            _BAR.reset(token)
            bar.ended.set()
            if is_shown:
                bar.join()

    return watched


def count_posteriors(count: int) -> None:
    if bar := _BAR.get():
        bar.posteriors += count


def tracked(blocks: Iterable[_T], total: int) -> Iterator[_T]:
    """The results of a simulation's blocks, each moving the bar as it comes."""
    bar = _BAR.get()
    if bar:
        bar.blocks = 0, total
    for done, block in enumerate(blocks, 1):
        if bar:
            bar.blocks = done, total
        yield block
