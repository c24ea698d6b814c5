"""Draws, the data and the pointwise log likelihood, for ArviZ."""

from importlib import import_module
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.models.checks.rows import at_rows, order_of, scored
from exactbayes.models.posterior import ModelPosterior
from exactbayes.models.symbolic import evaluate
from exactbayes.numerics.logs import quiet


@quiet
def pointwise(posterior: ModelPosterior, draws: dict[str, Any]) -> dict[str, dict[str, Floats]]:
    """ArviZ's groups for the rows, each with an array for every observed variable."""
    batches, size = scored(posterior.rowwise), len(next(iter(draws.values())))
    indexes = {name: each.index for name, each in posterior.graph.parameters.items()}
    logs, observed = {}, {}
    for name in dict.fromkeys(each.variable.name for each in batches):
        own = [each for each in batches if each.variable.name == name]
        parts = [np.broadcast_to(evaluate(b.likelihood.gated, at_rows(b, draws, indexes)), (b.n, size)) for b in own]
        order = order_of(own)[0]
        logs[name] = np.vstack(parts)[order].T
        observed[name] = np.concatenate([each.column(each.variable.symbol) for each in own])[order]
    return {"log_likelihood": logs, "observed_data": observed}


def to_arviz(labelled: ModelPosterior, draws: int, chains: int, seed: Any) -> Any:
    try:
        arviz = import_module("arviz")
    except ImportError:
        raise Error("to_arviz needs ArviZ: pip install arviz") from None
    if not all(isinstance(each, int | np.integer) and each > 0 for each in (draws, chains)):
        raise Error("draws and chains must be whole numbers, 1 or more.")
    # One seed gives the same draws under the user's labels and under the model's own names.
    seed, posterior = int(np.random.default_rng(seed).integers(2**63)), labelled.unlabelled
    groups = {"posterior": labelled.sample(draws * chains, seed)}
    if not groups["posterior"]:
        raise Error("This model has no parameters to draw.")
    if all(each.rows is not None for each in posterior.rowwise.batches):
        groups |= pointwise(posterior, groups["posterior"] if posterior is labelled else posterior.sample(draws * chains, seed))
    for group in groups.keys() - {"observed_data"}:
        groups[group] = {name: each.reshape(chains, draws, *each.shape[1:]) for name, each in groups[group].items()}
    levels = getattr(labelled, "levels", {})
    axes = {
        "dims": {name: [f"{name}_level"] for name in levels},
        "coords": {f"{name}_level": list(labels) for name, labels in levels.items()},
    }
    return arviz.from_dict(**groups, **axes) if arviz.__version__.startswith("0.") else arviz.from_dict(groups, **axes)
