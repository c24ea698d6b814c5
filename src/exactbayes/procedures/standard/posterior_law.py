"""Likelihood times prior as a `Law`."""

import numpy as np

from exactbayes.arrays import Real
from exactbayes.engine.line.batched import Integrals
from exactbayes.errors import Error
from exactbayes.laws import Law, Mixture, Region, Table
from exactbayes.laws.density_batch import DensityBatch
from exactbayes.laws.numerical import DensityLaw
from exactbayes.numerics.logs import log_sum_exp, quiet
from exactbayes.procedures.standard.likelihood import Likelihood
from exactbayes.procedures.standard.links import value_law
from exactbayes.procedures.standard.marginal import (
    PriorPart,
    Unnormalised,
    covers,
    free_prior,
    log_atoms,
    over_density,
    parts_of,
    total,
)

_AROUND = np.array([-4.0, -1.0, 0.0, 1.0, 4.0])


@quiet
def posterior_law(likelihood: Likelihood, prior: Law) -> Law:
    """Each part of the prior is updated by itself, and weighted by its marginal likelihood."""
    parts = parts_of(prior, Region.everything(), likelihood.link)
    pieces = [piece for part in parts for piece in _pieces(likelihood, part)]
    if not pieces or np.any(np.max(np.broadcast_arrays(*(log for log, _ in pieces)), axis=0) == -np.inf):
        raise Error("The data are impossible under this prior, so there is no posterior. Widen the prior.")
    return pieces[0][1] if len(pieces) == 1 else Mixture(*zip(*pieces, strict=True))


def _pieces(likelihood: Likelihood, part: PriorPart) -> list[tuple[Real, Law]]:
    log_factor, law, region = part
    pieces: list[tuple[Real, Law]] = []
    if law.has_atoms and np.any(region.contains(law.atoms)):
        atoms, logs = log_atoms(likelihood, law, region)
        log = log_sum_exp(logs, axis=0)
        # A row that these atoms cannot explain gives them no weight, and needs only a stand-in.
        pieces.append((log_factor + log, Table(atoms, np.moveaxis(np.where(log > -np.inf, logs, 0), 0, -1))))
    for interval in () if law.is_discrete else (region & law.domain).intervals:
        if interval.low < interval.high:
            log, updated = _updated(likelihood, law, Region([interval]))
            pieces.append((log_factor + log, updated))
    return pieces


def _updated(likelihood: Likelihood, prior: Law, interval: Region) -> tuple[Real, Law]:
    log, error, _ = total(over_density(likelihood, prior, interval))
    if conjugate := likelihood.conjugate(prior):
        return log, conjugate[1] if covers(interval, prior) else conjugate[1].truncate(interval)
    link, free = likelihood.link, free_prior(prior, likelihood.link)
    low, high = link.free(np.array(interval.bounds))
    product = Unnormalised(likelihood, free, (low, high))
    if likelihood.shape:
        return log, DensityBatch(product, Integrals(np.asarray(log), np.asarray(error)))
    hints = [centre + width * _AROUND for centre, width in (likelihood.peak(), (free.centre, free.width))]
    region, error = Region.interval(low, high), float(likelihood.table_error)
    return log, value_law(link, DensityLaw(product.log, region, free.breaks, np.ravel(hints), error=error))
