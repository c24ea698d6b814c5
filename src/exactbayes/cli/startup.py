"""A command's time goes mostly to imports, so the process is set up to make them cheap."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import LazyLoader, find_spec, module_from_spec

# SciPy's `from numpy import *` would run these, and nothing uses them.
_UNUSED_IN_NUMPY = ("f2py", "testing")


@contextmanager
def short_process() -> Iterator[None]:
    """Spare the collector its sweeps over modules, which live until the end, and skip unused ones."""
    gc.set_threshold(200_000)
    for name in _UNUSED_IN_NUMPY:
        _load_on_first_use(name)
    try:
        yield
    finally:
        gc.freeze()


def _load_on_first_use(name: str) -> None:
    import numpy as np

    if name not in vars(np) and (spec := find_spec(f"numpy.{name}")) and spec.loader:
        spec.loader = LazyLoader(spec.loader)
        sys.modules[spec.name] = vars(np)[name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
