"""What every posterior of a written model can do, however it was found."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from exactbayes.data import factor_of
from exactbayes.errors import Error
from exactbayes.inference import Evidence, Hypothesis, Posterior, PosteriorBatch
from exactbayes.inference.checks.rows import RowModel, Unread
from exactbayes.laws import Law
from exactbayes.laws.algebra import as_law
from exactbayes.models.binding import Data, bind, rebind
from exactbayes.models.evidence import unknown_factors
from exactbayes.notation import Node
from exactbayes.progress import count_posteriors, with_progress
from exactbayes.results import Derivation, Step, recorded

if TYPE_CHECKING:
    from exactbayes.models.model import Model


class _Refitting(Posterior):
    """The methods that fit the model again."""

    model: Model
    bound: Data
    forced: bool
    unread = Unread()
    """The data as `fit` took them, if it kept only their sums."""

    @recorded
    def update(self, data: Any = None, by: Any = None, **values: Any) -> Posterior:
        """The posterior after more data, which are given as to `fit`."""
        model = self.model.unmeasured
        return checked(model.posterior_of(bind(model.graph, values, data, by, self.bound), self.forced))

    @recorded
    def with_prior(self, parameter: str, prior: Law | str) -> Posterior:
        return self._under(self.model.with_prior(parameter, as_law(prior)))

    @property
    def constants(self) -> Mapping[str, float]:
        return {**self.model.constants, **self.bound.weights}

    @recorded
    def with_constants(self, **constants: float) -> Posterior:
        data, weights = self.bound, constants.keys() & self.bound.weights.keys()
        for name in weights:
            data = data.weighted(name, constants.pop(name))
        model = self.model if weights and not constants else self.model.with_constants(**constants).unmeasured
        return model.posterior_of(rebind(data, model.graph), self.forced) if weights else self._under(model)

    def _under(self, model: Model) -> Posterior:
        posterior = checked(model.posterior_of(rebind(self.bound, model.graph), self.forced))
        vars(posterior)["unread"] = self.unread
        return posterior

    def _evidence(self, log: Any, error: Any) -> Evidence:
        graph = self.model.graph
        counted = frozenset(
            name for name, each in graph.observed.items() if each.is_discrete and self.bound.of(name)
        )
        truncation, its_error = self.model._log_chance_of_order
        return Evidence(log - truncation, error + its_error, unknown_factors(graph, self.bound), counted)


class ModelPosterior(_Refitting):
    """The posterior of a `Model`.

    Attributes:
        model: The model. Its `experiment` is that, with the groups that the data name.
        bound: The data, as the likelihood uses them.
        forced: Whether quadrature was asked for.
    """

    def __init__(self, model: Model, data: Data, forced: bool = False) -> None:
        self.model = model
        self.experiment = model.among(data.levels) if model.graph.indexes and not data.shape else model
        self.graph, self.bound, self.forced = model.graph, data, forced
        self.data, self.keys = data.used, data.keys

    @property
    def laws(self) -> Mapping[str, Law] | None:
        """Each parameter's law, if they are independent closed forms."""
        return None

    @abstractmethod
    def log_marginal(self) -> tuple[Any, Any]:
        """The log integral of the likelihood times the priors, improper ones as their kernels; and its error."""

    @abstractmethod
    def steps(self) -> list[Step]:
        """The derivation from the likelihood on."""

    def evidence(self) -> Evidence:
        return self._evidence(*self.log_marginal())

    def observed(self, statistic: Node) -> Any:
        return self.bound.observed(self.graph, statistic)

    def refitted(self, hypothesis: Hypothesis) -> Posterior:
        """The posterior under a hypothesis's own prior."""
        assert hypothesis.parameter is not None and hypothesis.prior is not None
        return self.with_prior(hypothesis.parameter, hypothesis.prior)

    @recorded
    def predict(self, statistic: str, m: Any = 1, **covariates: Any) -> Law:
        from exactbayes.models.predictive.laws import predict

        return super()._labelled(predict(self, statistic, m, covariates))

    @property
    def unlabelled(self) -> ModelPosterior:
        """The same posterior under the names that the model's text has."""
        return self

    def nearby(self, **constants: float) -> Posterior:
        with self.unlabelled.lending_points():
            return self.with_constants(**constants)

    def lending_points(self) -> AbstractContextManager[None]:
        """Within this, a fit may reweight this posterior's points."""
        return nullcontext()

    def row_model(self) -> RowModel:
        return self.model.row_model(self.unlabelled, self.data)

    def groups_of(self, name: str) -> tuple[str, dict[int, str]] | None:
        """A parameter's `Law.groups`: in the order in which the data first have them, unless they declare one."""
        if (parameter := self.graph.parameters.get(name)) is None or not (index := parameter.index):
            return None
        order = list(range(len(levels := self.bound.levels.get(index, ()))))
        if levels and tuple(factor_of(list(levels), index).levels) == tuple(levels):
            seen = [batch.groups[index] for batch in self.bound.batches if index in batch.groups]
            order = np.argsort(np.unique(np.concatenate([*seen, order]), return_index=True)[1]).tolist()
        return index, {place: levels[place] for place in order}

    def _labelled(self, law: Law) -> Law:
        groups = self.groups_of(str(law.quantity).strip())
        if not groups or law.shape != (len(groups[1]),):
            return super()._labelled(law)
        law.groups = groups
        return law

    def explain(self) -> Derivation:
        from exactbayes.models.explain import data_step, model_steps

        if self.bound.shape:
            raise Error("A derivation is of one posterior, and this is a batch. Fit one group to see it.")
        return Derivation((*model_steps(self.graph), data_step(self.bound), *self.steps()))


class ModelPosteriorBatch(_Refitting, PosteriorBatch):
    """The posteriors of a batch of data sets, each found when it is first needed."""

    def __init__(self, model: Model, data: Data, forced: bool) -> None:
        self.experiment = self.model = model
        self.bound, self.forced, self.data, self.keys = data, forced, data.used, data.keys
        self._fitted: dict[int, Posterior] = {}

    @property
    def unsound(self) -> Sequence[int]:
        """The data sets that must be fitted alone."""
        return range(self.bound.shape[0])

    @property
    def fitted_alone(self) -> int:
        return len(self._fitted)

    def allow_sampling(self) -> None:
        self.bound.may_sample = True

    def member(self, index: int) -> Posterior:
        if index not in self._fitted:
            count_posteriors(1)
            try:
                self._fitted[index] = self.model.posterior_of(self.bound.pick(index), self.forced)
            except Error as error:
                raise Error(f"For {self.bound.name_of(index)}: {error}") from None
        return self._fitted[index]

    @with_progress
    def fitting(self, indices: Iterable[int]) -> Self:
        """With these members fitted now, so that any refusal comes at once."""
        for index in indices:
            self.member(index)
        return self

    @property
    def members(self) -> tuple[Posterior, ...]:  # type: ignore[override]
        every = range(self.bound.shape[0])
        return tuple(map(self.fitting(every).member, every))


def checked(posterior: Posterior) -> Posterior:
    """With any refusal of one data set in a batch raised now."""
    return posterior.fitting(posterior.unsound) if isinstance(posterior, ModelPosteriorBatch) else posterior
