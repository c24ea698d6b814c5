"""The prior and the posterior of a contingency table."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from exactbayes.arrays import Floats, Real, plain
from exactbayes.errors import Error, suggest
from exactbayes.inference import AnyEvent, Event, Experiment, Hypotheses, Hypothesis, Weight
from exactbayes.inference.experiment import known_names
from exactbayes.inference.hypotheses import log_odds_against
from exactbayes.laws import BetaPower, Dirichlet, Law, Region
from exactbayes.laws.algebra import law_of
from exactbayes.laws.mixed_tails import beta_race_log_tails
from exactbayes.notation import Node
from exactbayes.numerics.logs import LOG_HALF, quiet
from exactbayes.procedures.inputs.checks import BY_POSITION, refuse_given
from exactbayes.procedures.standard.direction import side_as_event
from exactbayes.procedures.standard.marginal import parts_of
from exactbayes.procedures.standard.result import Context, Fitted
from exactbayes.procedures.tables.independence import SAMPLING_PLANS, log_dependence, margin_concentrations
from exactbayes.procedures.tables.odds_ratio import log_odds_ratio
from exactbayes.results import Derivation, Method, Step

ODDS_RATIO = "log_odds_ratio"
# The error of a log probability that one beta variable exceeds another.
_TAIL_ERROR = 1e-9
_MOST_NAMED_CELLS = 10_000


def _sign_of(event: AnyEvent) -> int:
    """1 or -1 if the event is only that the log odds ratio has that sign, and otherwise 0."""
    if not isinstance(event, Event) or event.parameter != ODDS_RATIO or len(event.region.intervals) != 1:
        return 0
    return {(0.0, np.inf): 1, (-np.inf, 0.0): -1}.get(event.region.bounds, 0)


class ContingencyModel(Experiment):
    """A table's shape, its sampling plan and the concentration of the Dirichlet prior on its cells."""

    title = "Test of independence"

    def __init__(self, shape: tuple[int, int], plan: str, concentration: float) -> None:
        if plan not in SAMPLING_PLANS:
            raise Error(
                f"sampling= is one of {', '.join(SAMPLING_PLANS)}, not {plan}.{suggest(plan, SAMPLING_PLANS)}"
            )
        self.shape, self.plan = shape, plan
        self.concentration = float(BY_POSITION.positive(concentration, "concentration"))
        self.is_square = shape == (2, 2)
        if plan == "hypergeometric" and not (self.is_square and concentration == 1):
            raise Error(
                'sampling="hypergeometric" is for a 2 × 2 table and concentration 1. Choose another plan.'
            )
        if min(margin_concentrations(*shape, plan, self.concentration)) <= 0:
            least = 1 - 1 / {"rows": shape[0], "columns": shape[1]}.get(plan, max(shape))
            raise Error(
                f"concentration must be above {least:.4g} for this table, or the null's prior is improper."
            )
        named = np.ndindex(shape) if shape[0] * shape[1] <= _MOST_NAMED_CELLS else [(0, 0)]
        self.cells = {f"p_{i + 1}_{j + 1}": (i, j) for i, j in named}
        self.parameters = (ODDS_RATIO,) * self.is_square + tuple(self.cells)
        self.default_null = f"{ODDS_RATIO} = 0" if self.is_square else None

    @cached_property
    def prior(self) -> Law:
        return log_odds_ratio(np.full((2, 2), self.concentration))

    @property
    def prior_statement(self) -> str:
        return (
            f"Dirichlet on the cells with concentration {self.concentration:.6g}; {SAMPLING_PLANS[self.plan]}"
        )

    def prior_of(self, parameter: str) -> Law | None:
        return self.prior if parameter == ODDS_RATIO else None

    def log_prior_mass(self, event: AnyEvent) -> float:
        if event.parameter != ODDS_RATIO:
            raise Error(
                f"Hypotheses about a table are on {ODDS_RATIO}, such as {ODDS_RATIO} > 0, not {event}."
            )
        return LOG_HALF if _sign_of(event) else super().log_prior_mass(event)

    def hypotheses(
        self,
        null: str | None = None,
        alternative: str | None = None,
        prior_p0: float | None = None,
        null_prior: str | Law | None = None,
        alternative_prior: str | Law | None = None,
    ) -> Hypotheses:
        refuse_given(
            "for a table, whose prior is set by concentration=",
            null_prior=null_prior,
            alternative_prior=alternative_prior,
        )
        if null is None and alternative in (None, "two-sided"):
            odds = 0.0 if prior_p0 is None else log_odds_against(prior_p0, "prior_p0")
            return Hypotheses(_INDEPENDENT, _ASSOCIATED, odds, request=(None, None, prior_p0))
        if not self.is_square or self.plan == "hypergeometric":
            raise Error("null= and alternative= need a 2 × 2 table whose margins were not both fixed.")
        found = super().hypotheses(null, side_as_event(alternative, null, self), prior_p0)
        for side in (found.null, found.alternative):
            if side.point:
                raise Error(
                    f"The only point that a table's test can weigh is {ODDS_RATIO} = 0. Use an interval."
                )
        return found


_INDEPENDENT, _ASSOCIATED = Hypothesis("independence"), Hypothesis("association")
contingency_model = lru_cache(maxsize=128)(ContingencyModel)


class ContingencyPosterior(Fitted):
    """The cells' probabilities if rows and columns are associated.

    `p_1_2` is the cell in the first row and second column, as a share of whichever total was fixed.

    Attributes:
        counts: The table.
        levels: The labels of its rows and of its columns.
    """

    experiment: ContingencyModel
    title = ContingencyModel.title

    def __init__(
        self,
        experiment: ContingencyModel,
        counts: Floats,
        levels: Sequence[Sequence[str]],
        context: Context,
        within: Region | None = None,
    ) -> None:
        self.experiment, self.counts, self.levels, self.context = experiment, counts, levels, context
        self.data, self.has_effect, self._within = context.data, experiment.is_square, within

    @property
    def prior_text(self) -> str:
        return self.experiment.prior_statement

    @property
    @quiet
    def statistics(self) -> dict[str, Any]:
        y = self.counts
        n = y.sum(axis=(-2, -1))
        expected = y.sum(-1, keepdims=True) * y.sum(-2, keepdims=True) / n[..., None, None]
        chi2 = np.nansum((y - expected) ** 2 / expected, axis=(-2, -1))
        return {"chi2": plain(chi2), "cramers_v": plain(np.sqrt(chi2 / n / (min(y.shape[-2:]) - 1)))}

    @property
    def method(self) -> Method:
        return self[self.headline[0]].method

    @property
    def error(self) -> Any:
        return self[self.headline[0]].error

    @property
    def headline(self) -> tuple[str, ...]:
        return (ODDS_RATIO,) if self.has_effect else self.parameters

    @cached_property
    def _shapes(self) -> Floats:
        return self.counts + self.experiment.concentration

    @cached_property
    def _odds_ratio(self) -> Law:
        return log_odds_ratio(self._shapes, self._within)

    @property
    def _fixed_axes(self) -> tuple[int, ...]:
        return {"rows": (-1,), "columns": (-2,)}.get(self.experiment.plan, (-2, -1))

    def law_of(self, expression: Node) -> Law:
        wanted = known_names(expression, self.parameters)
        if wanted == [ODDS_RATIO]:
            return law_of(expression, {ODDS_RATIO: self._odds_ratio})
        places = [self.experiment.cells[name] for name in wanted if name != ODDS_RATIO]
        blocks = {{"rows": i, "columns": j}.get(self.experiment.plan) for i, j in places}
        if len(blocks) < len(wanted) or self._within is not None:
            raise expression.refuse("These probabilities depend on each other. Use sample() for joint draws.")
        totals = np.broadcast_to(self._shapes.sum(self._fixed_axes, keepdims=True), self._shapes.shape)
        laws = (BetaPower(self._shapes[..., i, j], (totals - self._shapes)[..., i, j]) for i, j in places)
        return law_of(expression, dict(zip(wanted, laws, strict=True)))

    def log_prob_of(self, event: AnyEvent) -> Real:
        if self._within is not None or not self.has_effect or not (sign := _sign_of(event)):
            return super().log_prob_of(event)
        shapes = np.moveaxis(self._shapes.reshape(*self._shapes.shape[:-2], 4), -1, 0)
        log_prob: Real = beta_race_log_tails(*shapes)[sign > 0]
        return log_prob

    def log_weight(self, hypothesis: Hypothesis) -> Weight:
        if hypothesis == _INDEPENDENT or hypothesis.point == 0:
            return Weight(0.0)
        log, error = log_dependence(self.counts, self.experiment.plan, self.experiment.concentration)
        event = hypothesis.event
        if event is None or (isinstance(event, Event) and event.region == Region.everything()):
            return Weight(log, error)
        error = error + (_TAIL_ERROR if _sign_of(event) else self._odds_ratio.error)
        return Weight(log + self.log_prob_of(event), error, "quadrature")

    def with_prior(self, parameter: str, prior: Law) -> "ContingencyPosterior":
        """Hypotheses can only cut the prior, so it is enough to know where the new one lies."""
        return ContingencyPosterior(
            self.experiment, self.counts, self.levels, self.context, _cut_of(prior, self.experiment.prior)
        )

    @property
    def constants(self) -> Mapping[str, float]:
        return (
            {}
            if self.experiment.plan == "hypergeometric"
            else {"concentration": self.experiment.concentration}
        )

    def with_constants(self, **constants: float) -> "ContingencyPosterior":
        changed = contingency_model(self.experiment.shape, self.experiment.plan, constants["concentration"])
        return ContingencyPosterior(changed, self.counts, self.levels, self.context, self._within)

    def sample(self, size: int = 1000, rng: Any = None) -> dict[str, Any]:
        if self._within is not None:
            return {ODDS_RATIO: self._odds_ratio.rvs((size, *self._odds_ratio.shape), rng)}
        flat = self._shapes.reshape(*self._shapes.shape[:-2], -1)
        cells = Dirichlet(flat).rvs((size, *flat.shape[:-1]), rng).reshape(size, *self._shapes.shape)
        shares = cells / cells.sum(self._fixed_axes, keepdims=True)
        draws = {name: shares[..., i, j] for name, (i, j) in self.experiment.cells.items()}
        if self.has_effect:
            draws[ODDS_RATIO] = np.log(
                cells[..., 0, 0] / cells[..., 0, 1] * cells[..., 1, 1] / cells[..., 1, 0]
            )
        return draws

    def explain(self) -> Derivation:
        if self.counts.ndim > 2:
            raise Error("A derivation is of one posterior, and this is a batch. Run the test on one table.")
        model = self.experiment
        of_rows, of_columns = margin_concentrations(*model.shape, model.plan, model.concentration)
        ratio = Step(
            "Marginal likelihoods: Dirichlet-multinomial",
            "With D the multivariate beta function, counts y under concentration a have M(y, a) = D(y + a)/D(a).\n"
            f"Association gives M(cells, {model.concentration:.6g}), and independence "
            f"M(row totals, {of_rows:.6g})*M(column totals, {of_columns:.6g})."
            + "\nThe total is Poisson with a gamma prior, which adds a factor of its own."
            * (model.plan == "poisson"),
            rf"\frac{{M(y_{{ij}},\ {model.concentration:.6g})}}{{M(y_{{i+}},\ {of_rows:.6g})"
            rf"\, M(y_{{+j}},\ {of_columns:.6g})}}",
        )
        if model.plan == "hypergeometric":
            ratio = Step(
                "Marginal likelihoods: given both margins",
                "Association makes every table with these margins equally likely. Under independence the table\n"
                "is hypergeometric.",
            )
        update = Step(
            "Posterior",
            f"If they are associated, the cells are Dirichlet(counts + {model.concentration:.6g}).",
        )
        return Derivation((Step("Prior", self.prior_text), ratio, update))


def _cut_of(prior: Law, whole: Law) -> Region:
    """The region to which `whole` was cut to give `prior`."""
    parts = parts_of(prior, Region.everything())
    factors = [part.log_factor for part in parts]
    if any(part.law is not whole for part in parts) or np.ptp(factors) > _TAIL_ERROR:
        raise Error(
            "These hypotheses reweight the table's prior. For the posterior, use fitted in place of posterior."
        )
    return Region(interval for part in parts for interval in part.region.intervals)
