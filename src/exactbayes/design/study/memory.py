"""What designs on one experiment share. Other rules at the same sizes need the same laws, scans and posteriors."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.inference import Sampling

_Found = TypeVar("_Found")
_MOST_KEPT, _LARGEST_KEY = 256, 2048
_KEPT: WeakKeyDictionary[Sampling, dict[Any, Any]] = WeakKeyDictionary()


def remembered(sampling: Sampling, what: Any, arrays: Iterable[Floats], find: Callable[[], _Found]) -> _Found:
    """`find()`, which must depend on no more than `what` and these arrays. Only small ones are kept."""
    arrays = list(arrays)
    if sum(map(np.size, arrays)) > _LARGEST_KEY:
        return find()
    kept, key = _KEPT.setdefault(sampling, {}), (what, *((each.shape, each.tobytes()) for each in arrays))
    if (found := kept.get(key)) is None:
        if len(kept) >= _MOST_KEPT:
            kept.clear()
        found = kept[key] = find()
    return cast("_Found", found)


def forget() -> None:
    """For timing a first call."""
    _KEPT.clear()
