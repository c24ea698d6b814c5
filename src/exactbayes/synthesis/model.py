"""The model of a meta-analysis: studies' effects theta ~ N(mu + moderators, tau²), and how each was observed."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from exactbayes.data import find_label, listing
from exactbayes.engine.accuracy import STANDARD_ERROR
from exactbayes.engine.integrand import Promise
from exactbayes.errors import Error, suggest
from exactbayes.formulas.labelled import LabelledModel
from exactbayes.formulas.priors import short, written
from exactbayes.inference import Posterior, Sampling
from exactbayes.inference.cohort import Roster
from exactbayes.laws import Law
from exactbayes.laws.algebra import tags
from exactbayes.models import Model
from exactbayes.models.binding import Data, bind
from exactbayes.models.general import GeneralPosterior
from exactbayes.models.general.problem import Problem
from exactbayes.models.graph import Graph, compile_model
from exactbayes.notation import Index, Name, Node, parse_expression
from exactbayes.synthesis.posterior import MetaPosterior
from exactbayes.synthesis.studies import Studies


class Bias(NamedTuple):
    """A model of publication bias, with its prior probability (Bartoš et al. 2023).

    Selection steps down at the p-values `levels`. A regression adds `slope` times `term` to each study's mean.
    """

    name: str
    chance: float
    levels: tuple[float, ...] = ()
    sides: int = 1
    slope: str = ""
    term: str = ""


NO_BIAS = Bias("no bias", 1 / 2)
BIASES = (
    NO_BIAS,
    *(
        Bias(f"{'one' if sides == 1 else 'two'}-sided {'/'.join(map(str, levels))}", 1 / 24, levels, sides)
        for sides, lists in (
            (2, [(0.05,), (0.05, 0.1)]),
            (1, [(0.05,), (0.025, 0.05), (0.05, 0.5), (0.025, 0.05, 0.5)]),
        )
        for levels in lists
    ),
    Bias("PET", 1 / 8, slope="pet", term="se"),
    Bias("PEESE", 1 / 8, slope="peese", term="se^2"),
)
# Each study in the last band costs an arm one more power of a tiny weight.
_ENOUGH_UNSELECTED = 3
# The selection models share their probability, so their errors shrink in the average.
_SLACK_IN_AN_AVERAGE = 4.0
_RESERVED = (
    "mu",
    "pooled",
    "tau",
    "tau_within",
    "theta",
    "base",
    "I2",
    "pet",
    "peese",
    "coefficients",
    "Intercept",
)


class StudiesModel(LabelledModel):
    """What a meta-analysis and a network share.

    Attributes:
        priors: Each parameter's prior as it is printed, by label.
    """

    def __init__(self, studies: Studies, given: Mapping[str, Any], **options: Any) -> None:
        self.studies, self._without = studies, frozenset[str]()
        vars(self).update(options)
        self._priors = self._defaults = self._default_priors(given)
        self._priors = self._with_priors(given)
        self._compile()

    def _default_priors(self, given: Collection[str]) -> dict[str, str]:
        raise NotImplementedError

    def _lines(self) -> list[str]:
        """The statements. It also sets `labels` and `effects`."""
        raise NotImplementedError

    def arguments(self, studies: Studies | None = None) -> dict[str, Any]:
        """The data as the text takes them: `eb.Model(model.text).fit(**model.arguments())`."""
        return {
            name: each for name, each in self._columns(studies or self.studies).items() if name in self.inputs
        }

    def _columns(self, studies: Studies) -> dict[str, Any]:
        raise NotImplementedError

    def _group(self, key: str) -> list[str]:
        """The labels that a key of `priors=` stands for, besides its own."""
        return [label for label in self._defaults if label.partition("[")[0] == key]

    def _effect_prior(self, spread: float = 1.0, reach: float = 0.0) -> str:
        """Log odds are spread more widely than the other measures."""
        sd = max(self.studies.unit * (1 + self.studies.is_counted), reach) / spread
        return f"Normal(0, sd={short(sd):g})"

    def _spread_prior(self) -> str:
        return f"HalfNormal(sd={short(self.studies.unit / (1 + (self.studies.measure != 'log odds'))):g})"

    def _with_priors(self, given: Mapping[str, Any]) -> dict[str, Any]:
        priors = dict(self._priors)
        # A parameter's own prior overrides that of its group.
        for key, prior in sorted(given.items(), key=lambda item: item[0] in self._defaults):
            if not (labels := [key] if key in self._defaults else self._group(key)):
                known = list(self._defaults)
                raise Error(f"There is no prior for {key}.{suggest(key, known)} There are: {listing(known)}.")
            priors |= dict.fromkeys(labels, written(key, prior) or prior)
        return priors

    def _compile(self) -> None:
        self.priors: dict[str, str] = {}
        self._constants: dict[str, Law] = {}
        self._adopt(compile_model("\n".join(self._lines()), self._constants))
        for name in self.graph.parameters.keys() & {"tau", "tau_within"}:
            if self.graph.parameters[name].span[0] < 0:
                raise Error(f"{name} is a standard deviation, so its prior cannot be {self.priors[name]}.")

    def _drawn(self, label: str, name: str, may_be_zero: bool = False) -> str:
        if label in self._without:
            return f"{name} = 0"
        self.priors[label] = text = str(prior := self._priors[label])
        if isinstance(prior, Law):
            self._constants[text := f"prior_{len(self._constants) + 1}"] = prior
        return f"{name} ~ Mixture([0.5, 0.5], [0, {text}])" if may_be_zero else f"{name} ~ {text}"

    def rewritten(
        self, priors: Mapping[str, Any] | None = None, *, without: Collection[str] = (), **options: Any
    ) -> Self:
        model = copy(self)
        for cached in ("_laws", "_hypotheses", "_by_spelling", "roles"):
            vars(model).pop(cached, None)
        vars(model).update(
            options, _priors=self._with_priors(priors or {}), _without=self._without.union(without)
        )
        model._compile()
        return model

    @cached_property
    def _laws(self) -> dict[str, Law]:
        """Without those of the priors that only another version of the model has."""
        return {label: law for label, law in super()._laws.items() if label in self.priors}

    def _omitted(self, text: str) -> list[str]:
        key = self._label(text) or text.strip("`")
        labels = [key] if key in self.labels else self._group(key)
        return [each for each in labels if each in self.priors and each in self.labels]

    def fit(self, data: Any = None, by: Any = None, method: str | None = None, **values: Any) -> Any:
        """The posterior of the studies that the model was made for, or of data under the names in its text."""
        if data is None and not values and by is None:
            return self.posterior_on(self.studies, method)
        return Model.of(self.graph).fit(data, by, method, **values)

    def _fitted(self, studies: Studies, method: str | None) -> Posterior:
        return Model.of(self.graph).fit(method=method, **self.arguments(studies))

    def about(self, mean: str) -> Node:
        """The effect in a new study, whose mean is this."""
        if "tau" in self._without:
            return parse_expression(mean)
        return tags.shared(parse_expression(f"Normal({mean}, sd=tau)"), 0)

    def posterior_on(self, studies: Studies, method: str | None = None) -> Any:
        raise NotImplementedError


def plain_names(labels: Collection[str]) -> dict[str, str]:
    """A distinct word for each label, since users' text never enters a model's."""
    words = [re.sub(r"[^A-Za-z0-9]+", "_", each).strip("_") for each in labels]
    is_distinct = all(words) and len(set(words)) == len(words)
    return {label: words[k] if is_distinct else str(k + 1) for k, label in enumerate(labels)}


class _SelectedPosterior(GeneralPosterior):
    """Given `tau`, a selected normal is an exponential family in its mean, so its log likelihood is concave there."""

    def __init__(self, model: MetaModel, studies: Studies, has_arms: bool) -> None:
        self._promise = Promise(True, "as a share vanishes" if has_arms else "nowhere", _SLACK_IN_AN_AVERAGE)
        self._locations = {"mu", "pooled", *(model.labels[label] for label in model.words)}
        super().__init__(Model.of(model.graph), bind(model.graph, model.arguments(studies), None, None))

    def _problem_of(self, graph: Graph, data: Data) -> Problem:
        problem = super()._problem_of(graph, data)
        is_concave = all(
            (each.low, each.high) == (-np.inf, np.inf) and each.prior.is_concave(each.names)
            for each in problem.unknowns.values()
            if each.name in self._locations
        )
        return replace(problem, promise=self._promise._replace(is_concave=is_concave))


def _under_selection(model: MetaModel, studies: Studies) -> GeneralPosterior:
    """With no study in the last band its weight may fall to zero. A free mean can then drift unseen along an arm,
    unless selection has two sides. Any other arm is short, and shows in the error."""
    bias, is_free = model.bias, model.location not in model._without or model.words
    unselected = np.sum(special.ndtr(-studies.estimate / studies.se) > bias.levels[-1])
    if not (is_free and bias.sides == 1 and unselected < _ENOUGH_UNSELECTED):
        with suppress(Error):
            if (fit := _SelectedPosterior(model, studies, has_arms=False)).error < 2 * STANDARD_ERROR:
                return fit
    return _SelectedPosterior(model, studies, has_arms=True)


class MetaModel(StudiesModel):
    """Besides its labels it knows `I2`, and `pooled`: the mean effect at the moderators' means.

    Attributes:
        bias: The model of publication bias.
        has_biases: Whether it stands for an average over all of those.
        is_spiked: Whether the `location` and `tau` are each zero with probability ½.
    """

    bias, has_biases, is_spiked = NO_BIAS, False, False
    _index = "study"
    # Those that I² is about, where some are left out.
    _kept: Studies | None = None

    def _default_priors(self, given: Collection[str]) -> dict[str, str]:
        studies = self.studies
        self.words = plain_names(studies.moderators)
        for name in {*studies.moderators, *studies.levels}.intersection(_RESERVED):
            raise Error(f"A moderator cannot be called {name}, which the model uses. Rename it.")
        if studies.is_nested and studies.is_counted:
            studies.require(
                studies.first == np.arange(len(studies.study)),
                "there are several rows of counts. Add them up, or give treatment= for a network",
            )
        # A mean or a rare event's log odds may lie many units from zero.
        reach = float(np.sqrt(np.mean(studies.estimate**2))) * studies.is_level
        priors = {"pooled" if studies.moderators else "mu": self._effect_prior(reach=reach)}
        for label, x in studies.moderators.items():
            priors[label] = self._effect_prior(np.ptp(x) if len(np.unique(x)) == 2 else x.std())
        priors |= dict.fromkeys(["tau", *["tau_within"] * studies.is_nested], self._spread_prior())
        if "control_events" in studies.columns:
            priors["base"] = "N(0, 100)"
        if not (studies.is_counted or studies.is_nested):
            # The published scale, 5, is for effects of order one. Beside a given prior it moves by powers of ten.
            unit = 10.0 ** int(math.log10(studies.unit)) if "mu" in given else studies.unit
            priors |= {"pet": "HalfCauchy(1)", "peese": f"HalfCauchy({short(5 / unit):g})"}
        return priors

    def _group(self, key: str) -> list[str]:
        groups = {"coefficients": list(self.words), "Intercept": ["mu"], "mu": ["mu"]}
        return groups.get(key) or super()._group(key)

    def _omitted(self, text: str) -> list[str]:
        return ["mu"] if text == "mu" and not self._without & {"mu", "pooled"} else super()._omitted(text)

    @property
    def location(self) -> str:
        """What has the effect's prior. By default that is `pooled`, so that no answer hangs on a moderator's origin."""
        return "mu" if "mu" in self._priors or "mu" in self._without else "pooled"

    @property
    def spiked(self) -> set[str]:
        return {self.location, "tau"} - self._without if self.is_spiked else set()

    @property
    def is_latent(self) -> bool:
        """Whether each study's effect is a parameter. Under selection it is integrated out."""
        return "tau" not in self._without and not self.bias.levels

    def _lines(self) -> list[str]:
        studies, bias = self.studies, self.bias
        spreads = ["tau", *["tau_within"] * studies.is_nested]
        self.labels = {self.location: self.location, "mu": "mu"}
        self.labels |= {label: f"b_{word}" for label, word in self.words.items()}
        self.labels |= {name: name for name in (*spreads, bias.slope) if name}
        self.effects = {"theta": "theta"}
        lines = [
            f"mu = {self._mean_at(dict.fromkeys(self.words, 0))}"
            if label == "mu" != self.location
            else self._drawn(label, name, label in self.spiked)
            for label, name in self.labels.items()
        ]
        self.priors |= {
            each.slope: str(self._priors[each.slope]) for each in BIASES if each.slope and self.has_biases
        }
        between, within = "mu", ""
        for label, word in self.words.items():
            varies = not np.array_equal(studies.moderators[label], studies.moderator_means[label])
            between += f" + b_{word}*{'m' if varies else 'x'}_{word}"
            within += f" + b_{word}*(x_{word} - m_{word})" * varies
        lines += [f"theta[{self._index}] ~ N({between}, tau^2)"] * self.is_latent
        effect = (f"theta[{self._index}]" if self.is_latent else between) + within
        if "control_events" in studies.columns:
            self.effects = {"theta": "theta", "base": "base"}
            return [
                *lines,
                self._drawn("base", base := f"base[{self._index}]"),
                f"control_events ~ Binomial(control_trials, logistic({base}))",
                f"events ~ Binomial(trials, logistic({base} + {effect}))",
            ]
        if studies.is_counted:
            return [*lines, f"events ~ Binomial(trials, logistic({effect}))"]
        if not bias.levels:
            shift = f" + {bias.slope}*{bias.term}" * bool(bias.slope)
            return [*lines, f"y ~ N({effect}{shift}, se^2{' + tau_within^2' * studies.is_nested})"]
        # Of k sorted uniforms the largest is Beta(k, 1), and each next is an independent share of the one before.
        steps = len(bias.levels)
        lines.append(f"w1 ~ Beta({steps}, 1)")
        for k in range(2, steps + 1):
            lines += [f"share{k} ~ Beta({steps + 1 - k}, 1)", f"w{k} = w{k - 1}*share{k}"]
        self.labels |= (weights := {f"w{k + 1}": f"w{k + 1}" for k in range(steps)})
        selection = f"se=se, p={list(bias.levels)}, weights=[1, {', '.join(weights)}], sides={bias.sides}"
        return [*lines, f"y ~ selected(N({effect}, se^2 + tau^2), {selection})"]

    def _columns(self, studies: Studies) -> dict[str, Any]:
        moderators = {f"x_{word}": studies.moderators[label] for label, word in self.words.items()}
        means = {f"m_{word}": studies.moderator_means[label] for label, word in self.words.items()}
        return {**studies.columns, **moderators, **means, "study": studies.study}

    def posterior_on(self, studies: Studies, method: str | None = None) -> MetaPosterior:
        fitted = _under_selection(self, studies) if self.bias.levels else self._fitted(studies, method)
        model = self if studies is (self._kept or self.studies) else self.rewritten(_kept=studies)
        return MetaPosterior(model, fitted, studies)

    def participants(self, roster: Roster) -> Sampling:
        """In a design each row is a new study, unless a study has several."""
        model = self.rewritten(_index="study" if self.studies.is_nested else "i", _is_batched=True)
        return Model.participants(model, roster)

    def column_of(self, name: str) -> tuple[str, Sequence[str]]:
        return next((label for label, word in self.words.items() if name == f"x_{word}"), name), ()

    def parsed(self, text: str) -> Node:
        """A study's name needs no quotes, whatever it holds."""
        effect, _, study = str(text).removesuffix("]").partition("[")
        is_study = effect in self.effects and study in self.studies.names
        return Index(effect, Name(study)) if is_study else super().parsed(text)

    def named(self, node: Node) -> Node:
        if node == Name("pooled"):
            return parse_expression(self._mean_at(self._means))
        if node == Name("I2"):
            within = (self._kept or self.studies).typical_variance
            return parse_expression("0" if "tau" in self._without else f"1/(1 + {within!r}/tau^2)")
        if isinstance(node, Index) and node.name == "theta":
            study = self.studies.names[find_label(node.label, self.studies.names, "The data", "label")]
            return Index("theta", Name(study), span=node.span) if self.is_latent else self._shrunk(study)
        return super().named(node)

    @property
    def _means(self) -> dict[str, float]:
        return {label: float(x.mean()) for label, x in self.studies.moderators.items()}

    def _mean_at(self, moderators: Mapping[str, Any]) -> str:
        origin = self._means if self.location == "pooled" else {}
        steps = {label: float(x) - origin.get(label, 0) for label, x in moderators.items()}
        return self.location + "".join(f" + b_{self.words[k]}*({x!r})" for k, x in steps.items() if x)

    def _shrunk(self, study: str) -> Node:
        """A study's effect given its estimate and the parameters. That it was selected says no more of it."""
        studies = self.studies
        row = int(np.argmax(studies.study == study))
        mean = self._mean_at({label: x[row] for label, x in studies.moderator_means.items()})
        if "tau" in self._without:
            return parse_expression(mean)
        y, se, trust = float(studies.estimate[row]), float(studies.se[row]), "1/(1 + ({}/tau)^2)"
        trust = trust.format(repr(se))
        draw = f"Normal({mean} + {trust}*({y!r} - ({mean})), sd={se!r}*sqrt({trust}))"
        return tags.shared(parse_expression(draw), row + 1)

    @property
    def moderators(self) -> list[str]:
        """Their names, with a factor's once."""
        levels = self.studies.levels
        return [*levels, *(label for label in self.words if label.partition("[")[0] not in levels)]

    def _coded(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """What multiplies each coefficient at these values of the moderators: with none, at their means."""
        if given and given.keys() != set(self.moderators):
            raise Error(
                "To predict, give one value for each moderator, and no other: "
                f"{listing(self.moderators) or 'there is none'}."
            )
        values = dict[str, Any](self._means)
        for name, value in given.items():
            if levels := self.studies.levels.get(name):
                chosen = levels[find_label(value, levels, name)]
                values |= {f"{name}[{each}]": float(each == chosen) for each in levels[1:]}
            else:
                values[name] = value
        return values

    def new_effect(self, given: Mapping[str, Any]) -> Node:
        """The effect in a new study that has these values of the moderators."""
        for name, value in (values := self._coded(given)).items():
            if isinstance(value, str) or np.ndim(value) or not np.isfinite(value):
                raise Error(f"{name} must be one finite number, not {value!r:.40}.")
        return self.about(self._mean_at(values))

    def new_columns(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A new study's moderators, and any other columns such as `se`, under the names in the text."""
        coded = self._coded({name: each for name, each in given.items() if name in self.moderators})
        columns = {f"{kind}_{self.words[label]}": each for label, each in coded.items() for kind in "xm"}
        others = {name: each for name, each in given.items() if name not in self.moderators}
        return {name: each for name, each in columns.items() if name in self.inputs} | others
