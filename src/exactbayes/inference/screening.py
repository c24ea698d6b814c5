"""The signs of a rule's margins in many data sets, with accurate posteriors only where a sign is in doubt."""

from collections.abc import Callable

import numpy as np

from exactbayes.arrays import Flags, Floats, Indices
from exactbayes.engine.accuracy import ROUGH_ERROR
from exactbayes.inference.posterior import Posterior

_SURE_MARGIN = 3 * ROUGH_ERROR


def screened(
    fit: Callable[[Indices], Posterior],
    margins_of: Callable[[Posterior, Indices], Floats],
    matters: Flags,
    is_exact: bool = False,
) -> Floats:
    """Margins in logs, a row for each comparison and a column for each data set, of which only the signs hold.

    Args:
        fit: Gives the batch of posteriors of some of the data sets.
        margins_of: Gives the margins of those data sets, from that batch or from a stand-in for it.
        matters: Of the margins' shape. False where the sign will not be read.
        is_exact: Whether every sign must be right. Otherwise one data set in a thousand may have a wrong one.
    """
    every = np.arange(matters.shape[1])
    fitted = fit(every)
    margins = margins_of(rough := fitted.near_thresholds(is_rough=True) or fitted, every)
    close = np.flatnonzero((matters & ~(np.abs(margins) > _SURE_MARGIN)).any(axis=0))
    if rough is not fitted and close.size:
        fitted = fit(close)
        margins[:, close] = margins_of(fitted.near_thresholds(is_rough=False) or fitted, close)
    return margins
