"""A closed-form likelihood integrated over a hypothesis's own prior."""

from dataclasses import replace
from typing import Any

import numpy as np

from exactbayes.inference import Weight
from exactbayes.laws import Law
from exactbayes.models.conjugate.update import Update, components_of, update
from exactbayes.models.kernels import Kernel
from exactbayes.numerics.logs import log_sum_exp, quiet


@quiet
def integrate(prior: Law, fitted: Update) -> Weight:
    """The log integral of the prior times the likelihood, less the log likelihood at the anchor."""
    components = components_of(prior)
    if components is not None and (other := update(components, fitted.likelihood)) is not None:
        return Weight(other.log_integral(fitted.anchor))
    on_atoms = _over_atoms(prior, fitted) if prior.has_atoms else -np.inf
    if prior.is_discrete:
        return Weight(on_atoms, 0.0, "enumeration")
    log, error = _over_density(prior, fitted)
    return Weight(np.logaddexp(on_atoms, log), error + prior.error, "quadrature")


def _over_atoms(prior: Law, fitted: Update) -> Any:
    atoms = prior.atoms.reshape(-1, *np.ones(np.ndim(fitted.anchor), int))
    return log_sum_exp(prior.logpmf(atoms) + fitted.likelihood.log_ratio(atoms, fitted.anchor), axis=0)


def _over_density(prior: Law, fitted: Update) -> tuple[Any, Any]:
    from exactbayes.engine.line.batched import log_integrals
    from exactbayes.engine.line.integral import log_integral

    likelihood, anchor = fitted.likelihood, fitted.anchor
    low, high = likelihood.ends_within(*prior.support())
    if not np.ndim(anchor):
        if not low < high:
            return -np.inf, 0.0
        found = log_integral(
            lambda t: prior.log_curve(t) + likelihood.log_ratio(t, anchor),
            low,
            high,
            prior.breaks,
            [anchor, prior.median()],
        )
        return found.log_value, found.error

    def log_f(t: Any, rows: Any) -> Any:
        def pick(value: Any) -> Any:
            return np.broadcast_to(value, anchor.shape).reshape(-1)[rows, None]

        terms = {feature: pick(value) for feature, value in likelihood.terms.items()}
        own: Kernel = replace(likelihood, terms=terms, low=-np.inf, high=np.inf)
        return prior.log_curve(t) + own.log_ratio(t, pick(anchor))

    peaks = [
        (anchor, np.subtract(*fitted.law.interval(0.68)[::-1]) / 2),
        (prior.median(), np.ptp(prior.interval(0.68)) / 2),
    ]
    return log_integrals(log_f, peaks, low, np.maximum(low, high), prior.breaks)
