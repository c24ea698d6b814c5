"""The posterior of a meta-analysis, and what people ask of one next."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Flags
from exactbayes.data import as_numbers
from exactbayes.errors import Error
from exactbayes.formulas.labelled import LabelledPosterior
from exactbayes.inference import Posterior, Sensitivity, Summary
from exactbayes.laws import Law, Stack
from exactbayes.notation import Index, Name, names, parse_expression, substitute
from exactbayes.progress import count_posteriors, with_progress
from exactbayes.results import recorded
from exactbayes.synthesis.studies import Studies

if TYPE_CHECKING:
    from exactbayes.synthesis.model import MetaModel


class Synthesis(Posterior):
    """What every result of `meta` can do.

    Attributes:
        rows: The studies.
    """

    rows: Studies
    model: Any

    def _on(self, studies: Studies) -> Posterior:
        """The same analysis of other rows."""
        found: Posterior = self.model.posterior_on(studies)
        return found

    def update(self, *data: Any, **values: Any) -> Posterior:
        raise Error("Give all of the studies to eb.meta. For the evidence as it grew, use cumulative().")

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The groups of each effect, such as `theta`, in the order of its laws and draws."""
        return dict.fromkeys(self.model.effects, self.rows.names)

    def groups_of(self, name: str) -> tuple[str, dict[int, str]] | None:
        index = "study" if self.rows.treatment is None else "treatment"
        return (index, dict(enumerate(self.levels[name]))) if name in self.levels else None

    @recorded
    def __getitem__(self, expression: str) -> Law:
        if groups := self.groups_of(expression):
            law: Law = Stack([self.law_of(Index(expression, Name(each))) for each in groups[1].values()])
            law.groups = groups
        else:
            law = self.law_of(self.model.parsed(expression))
        law.quantity = expression
        return law

    @property
    def prior_shares(self) -> dict[str, float]:
        """How much of each posterior's precision its prior had already, by the widths of their central halves."""
        shares = {}
        for label in self.model.priors.keys() & self.model.labels.keys():
            with suppress(Error):
                if (prior := self.model.prior_of(label)) is not None and not prior.has_atoms:
                    after, before = (np.ptp(law.interval(0.5)) for law in (self[label], prior))
                    shares[label] = min(float(after / before) ** 2, 1.0)
        return {label: shares[label] for label in self.model.labels if label in shares}

    @recorded
    def leave_one_out(self, expression: str | None = None, level: float = 0.95) -> Summary:
        """The pooled effect, or any expression, without each study in turn. The priors stay as they are."""
        if len(self.rows.names) < 2:
            raise Error("There is only one study, so none can be left out.")
        subsets = {name: self.rows.study != name for name in self.rows.names}
        return self._across("without", subsets, expression, level)

    @recorded
    def cumulative(self, expression: str | None = None, order: Any = None, level: float = 0.95) -> Summary:
        """The pooled effect, or any expression, as the studies are added one by one.

        Args:
            order: A number for each row, such as its year. By default the studies come in the order of the rows.
        """
        study = self.rows.study
        keys = np.arange(len(study)) if order is None else as_numbers(order, "order")
        if keys.shape != study.shape or np.isnan(keys).any():
            raise Error(f"order= needs a number for each of the {len(study)} rows that were used.")
        added = list(dict.fromkeys(study[np.argsort(keys, kind="stable")].tolist()))
        subsets = {name: np.isin(study, added[: k + 1]) for k, name in enumerate(added)}
        return self._across("up to", subsets, expression, level)

    @with_progress
    def _across(
        self, key: str, subsets: Mapping[str, Flags], expression: str | None, level: float
    ) -> Summary:
        expression, parts = expression or self.headline[0], []
        if levels := self.levels.get(expression):
            raise Error(f"{expression} is several numbers. Name one, as in {expression}[{levels[-1]}].")
        for kept in subsets.values():
            count_posteriors(1)
            parts.append(self._on(self.rows.take(kept)).summary(expression, level=level))
        return Summary.across(parts, [expression], {key: np.array(list(subsets))}, self.data)

    def _fields(self) -> dict[str, Any]:
        own = {"measure": self.rows.measure, "model": self.model.text, "priors": self.model.priors}
        return own | {"summary": self.summary().rows, "prior_shares": self.prior_shares} | super()._fields()


class SinglePosterior(Synthesis, LabelledPosterior):
    """A synthesis under one model."""

    model: Any
    rows: Studies

    def sample(self, size: int = 1000, rng: Any = None) -> dict[str, Any]:
        """Independent draws by label. The studies' effects lie along a last axis, in the order of the rows."""
        effects = {k: v for k, v in self.model.effects.items() if v in self.graph.parameters}
        draws = self.labelled_draws(size, rng, effects)
        order = [self.bound.levels["study"].index(each) for each in self.rows.names] if effects else []
        return {
            name: each[..., order] if name in effects else each + np.zeros(size)
            for name, each in draws.items()
        }


class Pooled(Synthesis):
    """A synthesis of one effect, under one model or averaged over several."""

    model: MetaModel

    @property
    def headline(self) -> tuple[str, ...]:
        labels = dict.fromkeys([*["pooled"] * bool(self.rows.moderators), *self.model.labels])
        return (*labels, *["I2"] * (not self.rows.is_nested))

    def sensitivity(self, of: Any = None, /, **constants: Any) -> Sensitivity:
        return super().sensitivity(of or f"median({self.headline[0]})", **constants)

    def _predicted(self, law: Law, statistic: str, moderators: Mapping[str, Any]) -> Law:
        at_means = ", at the moderators' means" * bool(self.rows.moderators and not moderators)
        law.quantity = f"{statistic} in a new study{at_means}"
        return law


class MetaPosterior(Pooled, SinglePosterior):
    """The result of `meta`: `mu`, `tau`, `I2`, each moderator's coefficient, and `theta[study]`."""

    model: MetaModel
    rows: Studies

    @recorded
    def predict(self, statistic: str = "theta", m: Any = 1, **moderators: Any) -> Law:
        """The law of a new study's effect `theta`, of a function of it, or of what that study would observe."""
        if not names(node := parse_expression(statistic)).keys().isdisjoint(self.model.observed):
            return self._fitted.predict(statistic, m, **self.model.new_columns(moderators))
        law = self._fitted.law_of(
            substitute(self.model.named(node), {"theta": self.model.new_effect(moderators)})
        )
        return self._predicted(law, statistic, moderators)
