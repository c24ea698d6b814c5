"""Several models for the same data: Bayes factors, posterior probabilities and inclusion."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exactbayes.arrays import Flags, Floats
from exactbayes.errors import Error, suggest
from exactbayes.inference.tables import Tabular
from exactbayes.numerics.logs import log_sum_exp, quiet
from exactbayes.results import DataUsed, Method, recorded


@dataclass(repr=False, eq=False)
class Inclusion(Tabular):
    """For each term, the chance that it is in the model. `inclusion["x"]` is that posterior probability.

    Attributes:
        prior: Each term's prior probability of inclusion.
        probabilities: Each term's posterior probability of inclusion.
        log_bf: The log Bayes factor of the models with the term against those without it. A term that is in
            every model has none; `bf` gives the factors themselves.
        matched: Whether only models that differ by the term alone were compared.
    """

    prior: dict[str, float]
    probabilities: dict[str, float]
    log_bf: dict[str, float]
    method: Method = field()
    error: float = field()
    matched: bool = False
    data: Sequence[DataUsed] = ()

    @property
    @quiet
    def bf(self) -> dict[str, float]:
        return {term: float(np.exp(log)) for term, log in self.log_bf.items()}

    def __getitem__(self, term: str) -> float:
        if term not in self.probabilities:
            raise Error(f"There is no term {term}.{suggest(term, self.probabilities)}")
        return self.probabilities[term]

    def table(self) -> dict[str, Any]:
        columns = {
            "prior": self.prior,
            "probability": self.probabilities,
            "bf": self.bf,
            "log_bf": self.log_bf,
        }
        terms = list(self.probabilities)
        return {"term": terms} | {
            name: [each.get(term, np.nan) for term in terms] for name, each in columns.items()
        }

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("prior", "probabilities", "bf", "log_bf", "matched")}


class Comparison(Tabular):
    """Models weighed against each other. The first is the reference for Bayes factors.

    Attributes:
        names: The models' names, in order.
        log_evidences: Their log marginal likelihoods, up to one constant.
        log_priors: Their log prior probabilities.
        errors: The error of each log marginal likelihood.
        terms: What `inclusion` reports on: parameters, or the terms of formulas.
        includes: For each model, a row that says which of `terms` it has.
    """

    def __init__(
        self,
        names: Sequence[str],
        log_evidences: Floats,
        log_priors: Floats,
        errors: Floats,
        method: Method,
        terms: Sequence[str],
        includes: Flags,
        data: Sequence[DataUsed] = (),
    ) -> None:
        self.names, self.log_evidences, self.errors = names, log_evidences, errors
        self.log_priors = log_priors - log_sum_exp(log_priors)
        self._method, self.terms, self.includes, self.data = method, tuple(terms), includes, data

    @property
    def method(self) -> Method:
        return self._method

    @property
    def error(self) -> float:
        """Of the least certain Bayes factor."""
        return float(np.sort(self.errors)[-2:].sum())

    def index(self, name: str) -> int:
        """A model's place in `names`."""
        if name not in self.names:
            raise Error(f"There is no model {name}.{suggest(str(name), self.names)}")
        return self.names.index(name)

    def _rivals(self, name: str | None, against: str | None) -> tuple[int, int]:
        """The places of two models: by default the most probable other than `against`, and the first."""
        reference = 0 if against is None else self.index(against)
        leader = next(int(place) for place in self.ranking if place != reference)
        return leader if name is None else self.index(name), reference

    def log_bf(self, name: str, against: str | None = None) -> float:
        """The log Bayes factor of one model against another: by default, the first."""
        reference = 0 if against is None else self.index(against)
        with np.errstate(invalid="ignore"):
            log_bf = float(self.log_evidences[self.index(name)] - self.log_evidences[reference])
        if np.isnan(log_bf):
            raise Error("The data are impossible under both of these models, so they have no Bayes factor.")
        return log_bf

    def bf(self, name: str, against: str | None = None) -> float:
        """The Bayes factor of one model against another: by default, the first."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_bf(name, against)))

    @cached_property
    def log_probabilities(self) -> Floats:
        """The log posterior probabilities, in the order of `names`."""
        weights = self.log_evidences - self.log_evidences.max() + self.log_priors
        normalised: Floats = weights - log_sum_exp(weights)
        return normalised

    @cached_property
    def probabilities(self) -> Mapping[str, float]:
        """Each model's posterior probability."""
        return dict(zip(self.names, np.exp(self.log_probabilities).tolist(), strict=True))

    @property
    def best(self) -> str:
        """The name of the most probable model."""
        return self.names[int(self.log_probabilities.argmax())]

    @property
    def ranking(self) -> NDArray[np.intp]:
        """The models' places in `names`, from the most probable to the least."""
        return np.argsort(-self.log_probabilities, kind="stable")

    @recorded
    def inclusion(self, matched: bool = False) -> Inclusion:
        """The posterior probability and Bayes factor of each term's being in the model.

        Args:
            matched: Compare only models that differ by that term alone.
        """
        prior, posterior, log_bf = {}, {}, {}
        for column, term in enumerate(self.terms):
            inside, outside = (
                self._matched(column) if matched else (self.includes[:, column], ~self.includes[:, column])
            )
            (prior_in, prior_out), (now_in, now_out) = (
                [log_sum_exp(logs[rows]) if rows.any() else -np.inf for rows in (inside, outside)]
                for logs in (self.log_priors, self.log_probabilities)
            )
            prior[term], posterior[term] = min(float(np.exp(prior_in)), 1.0), min(float(np.exp(now_in)), 1.0)
            if np.isfinite([prior_in, prior_out]).all():
                log_bf[term] = float((now_in - now_out) - (prior_in - prior_out))
        return Inclusion(prior, posterior, log_bf, self.method, self.error, matched, self.data)

    def _matched(self, column: int) -> tuple[Flags, Flags]:
        """The models with and without a term that have a partner which differs by that term alone."""
        has = self.includes[:, column]
        packed = np.packbits(self.includes & (np.arange(len(self.terms)) != column), axis=1)
        others = np.ascontiguousarray(packed).view(f"S{packed.shape[1]}").ravel()
        return has & np.isin(others, others[~has]), ~has & np.isin(others, others[has])

    def table(self, rows: int | None = None) -> dict[str, Any]:
        """The models, most probable first. `rows` keeps only so many."""
        order = self.ranking[:rows]
        with np.errstate(all="ignore"):
            log_bf = self.log_evidences[order] - self.log_evidences[0]
            return {
                "model": [self.names[place] for place in order.tolist()],
                "prior": np.exp(self.log_priors[order]),
                "probability": np.exp(self.log_probabilities[order]),
                "bf": np.exp(log_bf),
                "log_bf": log_bf,
                "error": np.where(order == 0, 0.0, self.errors[order] + self.errors[0]),
            }

    def _fields(self) -> dict[str, Any]:
        table = self.table()
        columns = {"probabilities": "probability", "prior": "prior", "bf": "bf", "log_bf": "log_bf"}
        fields = {
            key: dict(zip(table["model"], table[name].tolist(), strict=True)) for key, name in columns.items()
        }
        return {"best": self.best, "against": self.names[0], **fields, "data": self.data}


def log_model_priors(names: Collection[str], prior: Mapping[str, float] | Sequence[float] | None) -> Floats:
    """The models' log prior weights: equal, or as the user gave them by name or in order."""
    if prior is None:
        return np.zeros(len(names))
    if isinstance(prior, Mapping):
        if prior.keys() != set(names):
            raise Error(f"prior= must give a probability to each model and to no other: {', '.join(names)}.")
        prior = [prior[name] for name in names]
    try:
        weights = np.asarray(prior, dtype=float)
    except (TypeError, ValueError):
        weights = np.empty(0)
    if weights.shape != (len(names),) or not np.all((weights > 0) & np.isfinite(weights)):
        raise Error(f"prior= must be {len(names)} positive numbers, one for each model.")
    return np.asarray(np.log(weights))
