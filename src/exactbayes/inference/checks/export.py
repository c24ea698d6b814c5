"""Draws, the data and the pointwise log likelihood, for ArviZ."""

from __future__ import annotations

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.errors import Error
from exactbayes.inference.checks.rows import NoRows
from exactbayes.laws import inputs

if TYPE_CHECKING:
    from exactbayes.inference.posterior import Posterior

_MOST_CELLS = 250_000_000


def to_arviz(posterior: Posterior, draws: int, chains: int, seed: Any) -> Any:
    try:
        arviz = import_module("arviz")
    except ImportError:
        raise Error("to_arviz needs ArviZ: pip install arviz") from None
    groups, levels = groups_of(posterior, draws, chains, seed), getattr(posterior, "levels", {})
    axes = {
        "dims": {name: [f"{name}_level"] for name in levels},
        "coords": {f"{name}_level": list(labels) for name, labels in levels.items()},
    }
    return (
        arviz.from_dict(**groups, **axes)
        if arviz.__version__.startswith("0.")
        else arviz.from_dict(groups, **axes)
    )


def groups_of(posterior: Posterior, draws: int, chains: int, seed: Any) -> dict[str, dict[str, Any]]:
    """ArviZ's groups. A posterior that has no rows gives only its draws."""
    if not all(isinstance(each, int | np.integer) and each > 0 for each in (draws, chains)):
        raise Error("draws and chains must be whole numbers, 1 or more.")
    if not posterior.parameters:
        raise Error("This model has no parameters to draw.")
    size, seed = draws * chains, int(inputs.generator(seed).integers(2**63))
    groups, observed = {"posterior": posterior.sample(size, seed)}, {}
    with suppress(NoRows):
        rows = posterior.row_model()
        observed = {name: each.values for name, each in rows.observations.items()}
        if (cells := size * sum(map(len, observed.values()))) > _MOST_CELLS:
            raise Error(
                f"The log likelihood would have {cells:,} numbers; the limit is {_MOST_CELLS:,}. Take fewer draws."
            )
        groups["log_likelihood"] = rows.log_likelihoods(size, seed)
    for group in groups.values():
        group |= {name: each.reshape(chains, draws, *each.shape[1:]) for name, each in group.items()}
    return {name: group for name, group in (groups | {"observed_data": observed}).items() if group}
