"""What regression and ANOVA share: models named by formulas, and their sensitivity to the prior's scales."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exactbayes.arrays import Floats, is_real
from exactbayes.errors import Error
from exactbayes.inference import Comparison, Inclusion, Sensitivity, Weight
from exactbayes.inference.checks.loo import LeaveOneOut
from exactbayes.inference.checks.replicates import Check, Replicates, check
from exactbayes.inference.checks.rows import NoRows, Unread
from exactbayes.inference.sensitivity import require_constants, vary_bayes_factor
from exactbayes.linear.averaging import Average
from exactbayes.linear.models import Models
from exactbayes.linear.rows import DesignMatrix, LinearRows
from exactbayes.linear.space import ModelPrior, ModelSpace, log_priors_of
from exactbayes.results import DataUsed, Derivation, Method, recorded

SCALE_LIMITS = (1e-4, 1e4)


class Evidences(NamedTuple):
    """Some models' log Bayes factors against the intercept alone."""

    log: Floats
    errors: Floats
    method: Method


class LinearComparison(Comparison):
    """The submodels of a formula. A model's name is its terms in any order, and "1" is the null model.

    Attributes:
        formula: The fullest model.
        kept: The terms that every model has. A name may leave them out.
        scales: The scales of the priors on the effects.
        model_prior: The prior on the models, in words.
    """

    unread: Unread

    def __init__(
        self, space: ModelSpace, scales: dict[str, float], prior: ModelPrior, used: DataUsed
    ) -> None:
        self.space, self.scales, self._prior = space, scales, prior
        log_priors, self.model_prior = log_priors_of(space, prior)
        log, errors, method = self._evidences(scales, np.arange(len(space)))
        free = space.includes[:, : len(space.free)]
        super().__init__(space, log, log_priors, errors, method, list(map(str, space.free)), free, [used])

    def _evidences(self, scales: Mapping[str, float], places: NDArray[np.intp]) -> Evidences:
        raise NotImplementedError

    @property
    def models(self) -> Models:
        """The posterior of the effects in each model."""
        raise NotImplementedError

    def design(self) -> DesignMatrix:
        """The rows, read again from the data."""
        raise NotImplementedError

    def row_model(self, model: str | None = None) -> LinearRows:
        if not self.unread:
            raise NoRows(
                "This result came through a pickle, which keeps no rows but a file's. Run the analysis again."
            )
        design = self.design()
        return LinearRows(
            design, self.data[0], self.average(design.models, model), design.models.width == self.models.width
        )

    @recorded
    def loo(self, model: str | None = None) -> LeaveOneOut:
        """Each row predicted from the others, by the average over the models or by the one that is named."""
        return LeaveOneOut(self.row_model(model))

    @recorded
    def check(
        self, statistic: str | None = None, seed: Any = 0, model: str | None = None
    ) -> Check | Replicates:
        """As for a `Posterior`, averaged over the models or within the one that is named."""
        return check(self.row_model(model), statistic, seed)

    def explain(self) -> Derivation:
        raise NotImplementedError

    @property
    def formula(self) -> str:
        return f"{self.space.response.label} ~ {self.space[-1]}"

    @property
    def kept(self) -> tuple[str, ...]:
        return tuple(map(str, self.space.kept))

    def index(self, name: str) -> int:
        return self.space.index(name)

    @cached_property
    def probabilities(self) -> Mapping[str, float]:
        """Each model's posterior probability."""
        return _ByFormula(self.space, np.exp(self.log_probabilities))

    @recorded
    def inclusion(self, matched: bool = False) -> Inclusion:
        """The posterior probability and Bayes factor of each term's being in the model.

        Args:
            matched: Compare only models that differ by that term alone. This leaves out the models in which
                the term is part of an interaction.
        """
        return TermInclusion(super().inclusion(matched), self.space)

    @recorded
    def sensitivity(
        self, model: str | None = None, against: str | None = None, *, term: str | None = None, **scales: Any
    ) -> Sensitivity:
        """A Bayes factor across scales of the prior, as in `sensitivity(scale=[0.25, 0.5, 1])`.

        Args:
            model: By default, the most probable model other than `against`.
            against: By default, the null model.
            term: Follow this term's inclusion Bayes factor instead.
            **scales: Values of any of `scales`. By default the first runs from a quarter to four times itself.
        """
        if term is None:
            pair = self._rivals(model, against)
            sides, log_bf_with = (self.space[pair[0]], self.space[pair[1]]), partial(self._log_bf_with, pair)
        elif model is not None or against is not None:
            raise Error("Follow either a model's Bayes factor or a term's, not both.")
        elif (wanted := self.space.term(term)) in self.space.free:
            sides = f"the models with {wanted}", "those without"
            log_bf_with = partial(self._log_inclusion_with, str(wanted))
        else:
            raise Error(f"{wanted} is in every model, so it has no inclusion Bayes factor.")
        return vary_bayes_factor(log_bf_with, sides, self.scales, scales, 2, self.data)

    def _log_bf_with(self, pair: tuple[int, int], **scales: float) -> Weight:
        log, errors, method = self._evidences(self._scales_with(scales), np.array(pair))
        return Weight(float(log[0] - log[1]), float(errors.sum()), method)

    def _log_inclusion_with(self, term: str, **scales: float) -> Weight:
        varied = self.rescaled(scales)
        return Weight(varied.inclusion().log_bf[term], varied.error, varied.method)

    def require_scales(self, names: Iterable[str]) -> None:
        """Refuse any name that is not one of `scales`."""
        require_constants(names, self.scales)

    def _scales_with(self, changed: Mapping[str, float]) -> dict[str, float]:
        self.require_scales(changed)
        return self.scales | {name: checked_scale(value, name) for name, value in changed.items()}

    def log_shares(self, model: str | None) -> Floats:
        """The models' log shares in an estimate: their probabilities, or all to the one that is named."""
        if model is None:
            return self.log_probabilities
        return np.where(np.arange(len(self.space)) == self.index(model), 0.0, -np.inf)

    def average(self, models: Models, model: str | None) -> Average:
        """The posterior of the effects of `models`, over all of them or within the one that is named."""
        return Average(models, self.log_shares(model), 2 * self.errors.max() if model is None else 0.0)

    def rescaled(self, scales: Mapping[str, float]) -> "LinearComparison":
        """The same analysis with some of `scales` changed."""
        other, kind = copy(self), type(self)
        for name in vars(self):
            if isinstance(getattr(kind, name, None), cached_property):
                delattr(other, name)
        LinearComparison.__init__(other, self.space, self._scales_with(scales), self._prior, self.data[0])
        return other

    def _fields(self) -> dict[str, Any]:
        setup = {name: getattr(self, name) for name in ("formula", "kept", "scales", "model_prior")}
        return setup | super()._fields() | {"inclusion": self.inclusion()}


class TermInclusion(Inclusion):
    """Inclusion, in which `["b:a"]` finds the term `a:b`."""

    def __init__(self, inclusion: Inclusion, space: ModelSpace) -> None:
        vars(self).update(vars(inclusion))
        self._space = space

    def __getitem__(self, term: str) -> float:
        found = self._space.term(term)
        return 1.0 if found in self._space.kept else super().__getitem__(str(found))


class _ByFormula(Mapping[str, float]):
    """A number for each model, which costs no names until they are asked for."""

    def __init__(self, space: ModelSpace, values: Floats) -> None:
        self._space, self._values = space, values

    def __getitem__(self, name: str) -> float:
        return float(self._values[self._space.index(name)])

    def __contains__(self, name: object) -> bool:
        return name in self._space

    def __iter__(self) -> Iterator[str]:
        return iter(self._space)

    def __len__(self) -> int:
        return len(self._space)

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except Error:
            return default

    def values(self) -> Any:
        return self._values.tolist()

    def items(self) -> Any:
        return dict(zip(self._space, self.values(), strict=True)).items()

    def __repr__(self) -> str:
        return repr(dict(self.items()))


def checked_scale(value: Any, name: str) -> float:
    low, high = SCALE_LIMITS
    if not (is_real(value) and low <= value <= high):
        raise Error(f"{name} must be a positive number from {low:g} to {high:g}, not {value}.")
    return float(value)


def require_complete_rows(n: int, dropped: int, labels: Sequence[str], source: str) -> None:
    if n == 0:
        reason = (
            f"each of its {dropped:,} rows lacks one of {', '.join(labels)}" if dropped else "it has none"
        )
        raise Error(f"There are no rows to analyse in {source}: {reason}.")
