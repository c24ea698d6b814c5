"""A model, written as a textbook writes it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from exactbayes import notation
from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.inference import AnyEvent, Event, Experiment, Posterior, Sampling, prior_constants
from exactbayes.inference.checks.rows import RowModel, Unread
from exactbayes.inference.cohort import Roster
from exactbayes.inference.sensitivity import require_constants
from exactbayes.laws import Law, Region
from exactbayes.laws.algebra import as_law
from exactbayes.models.binding import Data, bind, inputs_of, rebind, statistics_of
from exactbayes.models.conjugate import closed_form
from exactbayes.models.graph import Graph, compile_model
from exactbayes.models.graph.compiler import planned, remeasured
from exactbayes.models.parameters import prior_mass, structure
from exactbayes.models.parameters.ranges import allowed_region, definitions_of, undone
from exactbayes.models.posterior import ModelPosterior, ModelPosteriorBatch, checked
from exactbayes.notation import Name, Node, Number
from exactbayes.results import DataUsed, Derivation, Result, recorded

_METHODS = (None, "closed form", "quadrature")


class Model(Experiment, Result):
    """Priors and a likelihood, such as `theta ~ 4/Ga(2); x ~ Laplace(theta)`.

    Variables on which nothing depends are the observations; the others are the parameters.

    Args:
        text: Statements in the notation, split by `;` or new lines.
        constants: Values for free names: numbers, lists of numbers, or laws. The other free names are covariates.
    """

    levels: Mapping[str, Sequence[str]] = MappingProxyType({})
    """The groups of each index, once data have named them."""
    labels: Mapping[str, str] = MappingProxyType({})
    """The text's name for each parameter that is printed under another."""
    effects: Mapping[str, str] = MappingProxyType({})
    """The same for each parameter that has groups."""

    @recorded
    def __init__(self, text: str, /, **constants: Any) -> None:
        self._adopt(planned(compile_model(text, constants)))

    def _adopt(self, graph: Graph) -> Model:
        self.graph, self.text, self.parameters = graph, graph.text, tuple(graph.parameters)
        return self

    @classmethod
    def of(cls, graph: Graph) -> Model:
        """The model of a graph that is already compiled."""
        return cls.__new__(cls)._adopt(graph)

    @staticmethod
    def from_formula(formula: str, data: Any, family: str = "normal", **options: Any) -> Model:
        """The model that `glm` writes for these arguments, not yet fitted."""
        from exactbayes.formulas import from_formula

        return from_formula(formula, data, family, **options)

    @property
    def observed(self) -> tuple[str, ...]:
        """The names of the observed variables."""
        return tuple(self.graph.observed)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names that `fit` takes: observed variables, covariates and indexes."""
        return inputs_of(self.graph)

    @recorded
    def fit(self, data: Any = None, by: Any = None, method: str | None = None, **values: Any) -> Posterior:
        """The posterior. Rows with a missing value are dropped and counted.

        Args:
            data: A file, a data frame or a mapping with a column for each variable and covariate.
            by: A column or a list of columns, for one posterior at each level, as a batch; or each row's label.
            method: "quadrature" integrates even where there is a closed form; "closed form" refuses if there is none.
            values: For each variable, its values, a mapping of summaries such as `{"n": 30, "sum(|x|)": 240}`,
                the name of its column in `data`, or the result of `censored`, `between` or `discounted`.
        """
        if method not in _METHODS:
            raise Error(f'method must be "closed form" or "quadrature", or be left out, not {method!r}.')
        if not values and len(self.inputs) == 1 and _is_bare_values(data):
            data, values = None, {self.inputs[0]: data}
        model = self.unmeasured
        bound = bind(model.graph, values, data, by)
        posterior = checked(model.posterior_of(bound, method == "quadrature"))
        if any(batch.rows is None for batch in bound.batches):
            vars(posterior)["unread"] = Unread(data, values)
        if method == "closed form" and posterior.method != method:
            raise Error(
                "This posterior has no closed form that is known here. Leave out method= to use quadrature."
            )
        return posterior

    @property
    def unmeasured(self) -> Model:
        """The model that takes statistics such as mean(x) from the rows that it is fitted to."""
        return Model.of(remeasured(self.graph, {})) if self.graph.measured else self

    def among(self, levels: Mapping[str, Sequence[str]]) -> Model:
        """The same model, whose hypotheses may be about all of these groups, as `d[x] = max(d)` is."""
        model = copy(self)
        model.levels = levels
        vars(model).pop("_hypotheses", None)
        return model

    def posterior_of(self, data: Data, force_quadrature: bool = False) -> Posterior:
        """`fit` for data that are already bound. A batch is integrated, or refused, when it is first asked about."""
        if self.graph.awaits_rows:
            if data.shape:
                return ModelPosteriorBatch(self, data, force_quadrature)
            graph = remeasured(self.graph, data.column_statistics(self.graph))
            return Model.of(graph).posterior_of(rebind(data, graph), force_quadrature)
        if len(data.weights) < len(data.discounts):
            from exactbayes.models.power import power_posterior

            return power_posterior(self, data)
        is_numerical = (force_quadrature and self.parameters) or self.graph.orders
        if not is_numerical and (posterior := closed_form(self, data)) is not None:
            return posterior
        from exactbayes.models import general

        if not data.shape:
            return general.solve(self, data, force_quadrature)
        from exactbayes.models.general.batched import closed_together
        from exactbayes.models.general.data_sets import integrated_together

        if not force_quadrature and (
            together := closed_together(self, data) or integrated_together(self, data)
        ):
            return together
        return ModelPosteriorBatch(self, data, force_quadrature)

    @staticmethod
    def row_model(posterior: ModelPosterior, used: Sequence[DataUsed]) -> RowModel:
        """What a check needs of a posterior. It fits the model again, so it lies above the posteriors."""
        from exactbayes.models.checks.row_model import ModelRows

        return ModelRows(posterior, used)

    @property
    def statistics(self) -> tuple[str, ...]:
        """The sufficient statistics, spelt as summaries. A variable's own name means that all its values are needed."""
        return tuple(
            dict.fromkeys(s for name, v in self.graph.observed.items() for s in statistics_of(v) or (name,))
        )

    @cached_property
    def roles(self) -> Mapping[str, str]:
        """Whether a parameter, or an expression such as `b - a`, is a "location", a "scale" or a "rate"."""
        return structure.Roles(self.graph)

    def conjugate_family(self, name: str | None = None) -> str:
        """The family of priors that the data keep a parameter within, with any others held fixed."""
        return structure.conjugate_family(self.graph, structure.parameter_named(self.graph, name))

    def prior_worth(self, name: str | None = None) -> float:
        """How many observations a parameter's prior is worth: a + b for `Beta(a, b)` and Bernoulli data."""
        from exactbayes.models.worth import prior_worth

        return prior_worth(self.graph, structure.parameter_named(self.graph, name))

    def is_ancillary(self, statistic: str) -> bool:
        """Whether the statistic's law is free of the parameters, by an argument from location and scale."""
        from exactbayes.models.predictive.ancillary import is_ancillary

        return is_ancillary(self.graph, statistic)

    @recorded
    def sampling_law(self, statistic: str, n: Any = 1, at: Mapping[str, Any] | None = None) -> Law:
        """The law of a statistic of `n` observations, `at` true values of the parameters."""
        from exactbayes.models.predictive.laws import sampling_law

        return sampling_law(self.graph, statistic, n, at or {})

    @recorded
    def predict(self, statistic: str, m: Any = 1, **covariates: Any) -> Law:
        """The prior predictive law of an observation, or of a statistic of `m` of them."""
        from exactbayes.models.predictive.laws import predict_prior

        return predict_prior(self.graph, self.prior, statistic, m, covariates)

    def simulate(
        self, n: int | None = None, at: Mapping[str, Any] | None = None, seed: Any = None, **columns: Any
    ) -> dict[str, Any]:
        """One data set of `n` rows, by evaluating the statements literally, as a mapping for `fit(data=...)`.

        It also holds the true values of the parameters.

        Args:
            n: The number of rows. By default, the length of the columns.
            at: True values, or laws to draw them from. The other parameters are drawn from their priors.
            seed: A seed or a NumPy generator.
            columns: The covariates, and the labels for each index that names a column.
        """
        from exactbayes.models.predictive.simulation import simulate

        return simulate(self.graph, n, at or {}, seed, columns)

    def explain(self) -> Derivation:
        """What can be derived before any data: densities, statistics, roles and conjugate families."""
        from exactbayes.models.explain import model_steps, structure_steps

        return Derivation((*model_steps(self.graph), *structure_steps(self.graph)))

    @cached_property
    def constants(self) -> Mapping[str, float]:
        """The priors' named constants, their own numbers (such as `theta_scale`), and last the other constants."""
        named = {name: value for name, value in self.graph.constants.items() if isinstance(value, float)}
        priors = (prior_constants.constants_of(name, law) for name, law in self._written_priors.items())
        in_priors = {name: value for name, value in named.items() if name in self._names_in_priors}
        return in_priors | {key: value for each in priors for key, value in each.items()} | named

    @cached_property
    def _names_in_priors(self) -> set[str]:
        written = {each.name: each for each in notation.parse_program(self.text).statements}
        found = list(self.parameters)
        for name in found:
            if name in written:
                found += [used for used in notation.names(written[name]) if used not in found]
        return set(found)

    @property
    def _written_priors(self) -> dict[str, Law]:
        return {name: each.law for name, each in self.graph.parameters.items() if each.law is not None}

    @recorded
    def with_constants(self, **constants: Any) -> Model:
        """The same model with other values for some of its constants."""
        graph = self.graph
        require_constants(constants.keys() - graph.constants.keys(), self.constants)
        named = {name: value for name, value in constants.items() if name in graph.constants}
        model = (
            Model.of(planned(compile_model(self.text, {**graph.given, **named}, graph.priors)))
            if named
            else self
        )
        others = {name: value for name, value in constants.items() if name not in named}
        for name, law in model._written_priors.items() if others else ():
            if (changed := prior_constants.with_constants(name, law, others)) is not law:
                model = model.with_prior(name, changed)
        return model

    @recorded
    def with_prior(self, parameter: str, prior: Law | str) -> Model:
        """The same model with another prior for one parameter."""
        if "[" in str(parameter):
            raise Error(
                f"{parameter} is one element. To give it a prior of its own, write it as a parameter."
            )
        if structure.parameter_named(self.graph, parameter).is_vector:
            raise Error(f"{parameter} is a vector. Write its new prior in the model's text.")
        graph = self.graph
        return Model.of(
            compile_model(self.text, graph.given, {**graph.priors, parameter: as_law(prior)}, graph.measured)
        )

    def of_parameters(self, expression: Node) -> Node:
        """A user's expression with definitions written in. Names that are not parameters are refused."""
        graph, node = self.graph, self.graph.inline(expression)
        for name, first in notation.free_names(node, (*graph.parameters, *graph.laws)).items():
            if name in graph.observed:
                raise first.refuse(
                    f'{name} is observed, not a parameter. For a future value, use predict("{name}").'
                )
            if name in graph.covariates:
                raise expression.refuse(
                    f'This depends on the covariate {name}. Give its value, as in predict("{expression}", {name}=1).'
                )
            graph.require_measured([name])
            raise notation.unknown_name(first, [*graph.parameters, *graph.definitions])
        return node

    def inlined(self, expression: Node) -> Node:
        return self.graph.inline(expression)

    def ancestors(self, names: Iterable[str]) -> list[str]:
        """These parameters and all that their priors depend on, parents first."""
        return prior_mass.ancestors(self.graph, names)

    def prior(self, names: Iterable[str] | None = None) -> Posterior:
        """The prior of some parameters, by default all, as a posterior with no data."""
        graph = prior_mass.prior_graph(self.graph, self.parameters if names is None else names)
        return Model.of(graph).posterior_of(Data())

    def prior_of(self, parameter: str) -> Law | None:
        """The marginal prior of a parameter or an expression, or None where that is improper or is not known."""
        known = prior_mass.own_law(self.graph, parameter)
        if known and not prior_mass.improper_among(self.graph, [parameter]):
            return known
        try:
            return prior_mass.prior_law(self, notation.parse_expression(parameter))
        except Error:
            return None

    def event(self, node: Node) -> AnyEvent:
        numbers = {name: Number(v) for name, v in self.graph.constants.items() if isinstance(v, float)}
        return super().event(notation.substitute(node, numbers) if numbers else node)

    def is_of_the_data(self, leaf: Node) -> bool:
        used = notation.names(self.graph.inline(leaf)).keys() if notation.is_statistic(leaf) else set()
        return used.isdisjoint(self.graph.parameters) and not used.isdisjoint(self.graph.observed)

    def restated(self, event: AnyEvent) -> AnyEvent:
        if not isinstance(event, Event) or event.parameter in self.parameters:
            return event
        restated = definitions_of(self.graph).restated(event)
        return (
            restated
            if restated.parameter in self.parameters and restated.events[0].region.intervals
            else event
        )

    def restated_prior(self, event: AnyEvent, prior: Law) -> Law | None:
        return undone(self.graph, self.of_parameters(event.events[0].expression), prior)

    def defined_prior(self, name: str) -> Law | None:
        if name not in self.graph.definitions and "[" not in name:
            return None
        return prior_mass.prior_law(self, notation.parse_expression(name) if "[" in name else Name(name))

    def prior_within(self, parameter: str, region: Region) -> Law | None:
        return prior_mass.prior_within(self.graph, parameter, region)

    def log_prior_mass(self, event: AnyEvent) -> float:
        return prior_mass.log_prior_mass(self, event)

    @cached_property
    def _log_chance_of_order(self) -> tuple[float, float]:
        """The log chance, under the priors as they are written, that ordinal cuts rise; and its error."""
        return prior_mass.log_chance_of_order(self)

    def range_of(self, parameter: str) -> Region:
        return allowed_region(self.graph, structure.parameter_named(self.graph, parameter))

    def require_free(self, parameter: str) -> None:
        name, _, level = parameter.partition("[")
        if name in self.graph.definitions:
            return
        own = structure.parameter_named(self.graph, name)
        # Group parameters belong to the likelihood, so their mean or spread may be fixed.
        is_parent = any(name in each.parents and not each.index for each in self.graph.parameters.values())
        if own.index and not level:
            raise Error(
                f"{name} has one value for each {own.index}, and a hypothesis can fix only one, as in {name}[label]."
            )
        if own.parents or own.is_vector or is_parent or name in self.graph.ordered:
            raise Error(
                f"A hypothesis can fix only a parameter whose prior is independent of the others, and {parameter} is "
                "not one: the Bayes factor would depend on how it is written. Write a model for each hypothesis and "
                "use eb.compare."
            )

    def sampling(self) -> Sampling:
        from exactbayes.models.sampling import sampling_of

        return sampling_of(self, None)

    def participants(self, roster: Roster) -> Sampling:
        from exactbayes.models.sampling import sampling_of

        return sampling_of(self, roster)

    @property
    def own_names(self) -> set[str]:
        graph = self.graph
        return {*graph.parameters, *graph.definitions, *graph.constants, *self.inputs, *self.labels}

    def column_of(self, name: str) -> tuple[str, Sequence[str]]:
        """What users call a covariate or an index, and its levels if those are settled."""
        return name, ()

    @property
    def edges(self) -> Floats:
        """Where each piece of time starts, and infinity. The text takes a row for each piece that a time reaches."""
        return np.array([0.0, np.inf])

    def piece_columns(self, piece: Any) -> dict[str, Any]:
        """The covariates that tell the text which piece a row is in, counted from 0."""
        return {}

    def given_to_fit(self, keywords: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
        """The values and the table that the keywords of `fit` hold, as the text names them. Times stay whole."""
        return {name: value for name, value in keywords.items() if name != "data"}, keywords.get("data")

    def for_trials(self, levels: Mapping[str, Sequence[str]]) -> Model:
        """The model that analyses a batch of simulated studies with these groups."""
        return self.among(levels) if levels else self

    def for_truths(self, named: Collection[str]) -> Model:
        """The model that makes a design's data, where these names have true values."""
        return self

    def at_sizes(self, sizes: Floats) -> Model:
        graph = self.graph
        if not graph.column_statistics:
            return self
        counts = dict(zip(graph.observed.values(), sizes.astype(int), strict=True))
        rows = {
            name: np.resize(values, max((n for each, n in counts.items() if name in each.columns), default=1))
            for name, values in graph.columns.items()
        }
        found = planned(graph, rows)
        return self if found is graph else Model.of(found)

    def to_dict(self) -> dict[str, Any]:
        """The model's text and what the compiler found in it, as JSON data."""
        names = {
            "parameters": self.parameters,
            "observed": self.observed,
            "covariates": self.graph.covariates,
        }
        listed = {key: list(value) for key, value in {**names, "statistics": self.statistics}.items()}
        return {"text": self.text, **listed, "constants": dict(self.constants), "roles": dict(self.roles)}


def _is_bare_values(data: Any) -> bool:
    """Whether what came first in `fit` is the one variable's values, not a table."""
    if isinstance(data, np.ndarray):
        return data.ndim == 1 and not data.dtype.names
    return isinstance(data, list | tuple) and not any(isinstance(row, Mapping) for row in data[:1])
