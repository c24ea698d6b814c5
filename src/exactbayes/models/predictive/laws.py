"""The law of a statistic of future observations: at true values, or mixed over a prior or a posterior."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from exactbayes import notation
from exactbayes.data import find_label
from exactbayes.errors import Error, suggest
from exactbayes.inference import Posterior
from exactbayes.laws import Law, Stack, inputs
from exactbayes.laws.algebra import as_law, law_of
from exactbayes.models.graph import Graph
from exactbayes.models.parameters.ranges import allowed_region, solved_truths
from exactbayes.models.predictive.statistic import StatisticWriter, observed_in, parsed, size_name
from exactbayes.notation import Node, Number

_MOST_ONE_BY_ONE = 2000


def predict(posterior: Any, statistic: str, m: Any, covariates: Mapping[str, Any]) -> Law:
    """The posterior predictive law."""
    node, values = future_statistic(
        posterior.graph, statistic, m, covariates, "m", seen=posterior.bound.levels
    )
    return _labelled(_mixed(posterior, node, values, statistic), statistic, {"m": m, **covariates})


def predict_prior(
    graph: Graph,
    prior_of: Callable[[Iterable[str]], Posterior],
    statistic: str,
    m: Any,
    covariates: Mapping[str, Any],
) -> Law:
    """The prior predictive law."""
    if seen := covariates.keys() & set(graph.indexes):
        raise Error(f"Before any data every group is new, so leave out {min(seen)}=.")
    node, values = future_statistic(graph, statistic, m, covariates, "m")
    prior = prior_of(notation.names(node).keys() & graph.parameters.keys())
    return _labelled(_mixed(prior, node, values, statistic), statistic, {"m": m, **covariates})


def sampling_law(graph: Graph, statistic: str, n: Any, at: Mapping[str, Any]) -> Law:
    """The law of a statistic at true values. A law among them is a prior for that parameter."""
    if not isinstance(at, Mapping):
        raise Error('Give the true values as a mapping, such as at={"theta": 3}.')
    others = {
        name: value for name, value in at.items() if name not in (*graph.parameters, *graph.definitions)
    }
    truths = solved_truths(graph, {name: value for name, value in at.items() if name not in others})
    node, values = future_statistic(graph, statistic, n, others, "n", truths)
    if missing := [name for name in notation.names(node) if name in graph.parameters and name not in truths]:
        raise Error(f'Give a true value for {" and ".join(missing)}, as in at={{"{missing[0]}": 1}}.')
    for name, value in truths.items():
        values[name] = as_law(value) if isinstance(value, str | Law) else _finite(name, value)
        if not (isinstance(values[name], Law) or _is_vector(graph, name)):
            allowed = allowed_region(graph, graph.parameters[name])
            if not np.all(allowed.contains(values[name])):
                raise Error(
                    f"A true value of {name} is out of range: the model needs {allowed.describe(name)}."
                )
    _require_broadcast({name: value for name, value in values.items() if not _is_vector(graph, name)})
    return _labelled(law_of(node, values, explained=statistic), statistic, {"n": n, **at})


def future_statistic(
    graph: Graph,
    text: str,
    size: Any,
    given: Mapping[str, Any],
    keyword: str,
    fixed: Mapping[str, Any] | None = None,
    seen: Mapping[str, Sequence[str]] | None = None,
) -> tuple[Node, dict[str, Any]]:
    """A statistic in terms of the parameters and fresh draws, and the values of its other names.

    `size` counts the observations, or those of each variable by name. `given` holds covariates and group labels.
    `seen` has the levels of the fitted data.
    """
    statistic = parsed(graph, text)
    sizes = _sizes(graph, statistic, size, keyword)
    for name in given.keys() - {*graph.covariates, *graph.indexes}:
        known = [*graph.covariates, *graph.indexes, *(graph.parameters if fixed is not None else ())]
        raise Error(
            f"The model has no {name} to give.{suggest(name, known)} It has: {', '.join(known) or 'none'}."
        )
    levels = {name: given[name] for name in graph.indexes if name in given}
    for name in levels.keys() & graph.covariates & (seen or {}).keys():
        # A covariate that also names the groups may take a value that was not seen: that group is new.
        if seen and np.ndim(levels[name]) == 0:
            try:
                find_label(levels[name], seen[name], name)
            except Error:
                del levels[name]
    single = all(np.ndim(each) == 0 and each == 1 for each in sizes.values())
    node = StatisticWriter(graph, levels, single, fixed or {}).of(statistic)
    values: dict[str, Any] = {
        name: law
        for each in graph.variables
        if each.index or each.name in graph.observed
        for name, law in each.laws.items()
    }
    for name in notation.names(node):
        if name in graph.covariates:
            if name not in given and name not in graph.columns:
                raise Error(f"This depends on the covariate {name}. Give its value, as {name}=1 or a list.")
            value = given.get(name, graph.columns.get(name))
            if name in given and name in graph.codings:
                value = graph.codings[name].coded(value, (seen or {}).get(name, ()))
            values[name] = _finite(name, value)
        elif name in sizes:
            values[name] = sizes[name]
        elif name == size_name(""):
            raise statistic.refuse("The variables have different sizes, so write the number in place of n.")
    _require_broadcast(values)
    return node, values


def _labelled(law: Law, statistic: str, arguments: Mapping[str, Any]) -> Law:
    """Note the statistic, and the first argument that a batch runs along: the axes of its tables and plots."""
    law.quantity = statistic
    for name, value in arguments.items():
        for key, each in value.items() if isinstance(value, Mapping) else [("", value)]:
            if not isinstance(each, Law) and np.ndim(each) == 1 and np.shape(each) == law.shape:
                if np.asarray(each).dtype.kind in "OUS":
                    law.groups = name, dict(enumerate(map(str, each)))
                else:
                    vars(law)["along"] = f"{name} of {key}" if key else name, np.asarray(each, dtype=float)
                return law
    return law


def _is_vector(graph: Graph, name: str) -> bool:
    return name in graph.parameters and graph.parameters[name].is_vector


def _sizes(graph: Graph, statistic: Node, size: Any, keyword: str) -> dict[str, Any]:
    variables = observed_in(graph, statistic)
    if not isinstance(size, Mapping):
        size = dict.fromkeys(("", *variables), size)
    elif missing := set(variables) - size.keys():
        raise Error(f"{keyword} gives no number of observations for {min(missing)}.")
    counts = {name: _finite(keyword, count) for name, count in size.items()}
    if not all(np.all((count >= 1) & (count % 1 == 0)) for count in counts.values()):
        raise Error(
            f"{keyword} counts observations, so it must be a whole number, 1 or more, or a list of them."
        )
    for part in filter(notation.is_statistic, notation.walk(statistic)):
        inside = observed_in(graph, part)
        if any(not np.array_equal(counts[name], counts[inside[0]]) for name in inside):
            raise part.refuse(
                f"This pairs the observations, so {keyword} must be the same for each of its variables."
            )
    return {size_name(name): count for name, count in counts.items()}


def _finite(name: str, value: Any) -> Any:
    try:
        found = inputs.numbers(value)
    except Error:
        found = np.float64(np.nan)
    if not (np.size(found) and np.all(np.isfinite(found))):
        raise Error(f"{name} must be a finite number or a list of them, but got {value!r:.60}.")
    return found


def _require_broadcast(values: Mapping[str, Any]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*(value.shape for value in values.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {value.shape}" for name, value in values.items() if value.shape)
        raise Error(f"These arrays do not broadcast to one shape: {shapes}.") from None


def _mixed(posterior: Any, node: Node, values: Mapping[str, Any], text: str) -> Law:
    if (laws := posterior.laws) is not None:
        _require_broadcast({**values, **{name: law for name, law in laws.items() if isinstance(law, Law)}})
        return law_of(node, {**values, **laws}, explained=text)
    numbers = {name: value for name, value in values.items() if not isinstance(value, Law)}
    return _one_by_one(posterior.law_of, node, numbers)


def _one_by_one(law_given: Callable[[Node], Law], node: Node, numbers: Mapping[str, Any]) -> Law:
    """A joint posterior mixes one expression at a time, with its sizes and covariates written in."""
    shape = _require_broadcast(numbers)
    if prod(shape) > _MOST_ONE_BY_ONE:
        raise Error(
            f"This posterior predicts for one size and covariate at a time, and at most {_MOST_ONE_BY_ONE:,}."
        )
    laws = []
    for index in np.ndindex(shape):
        written = {
            name: Number(float(np.broadcast_to(value, shape)[index])) for name, value in numbers.items()
        }
        laws.append(law_given(notation.substitute(node, written)))
    return Stack(laws)[np.arange(len(laws)).reshape(shape)] if shape else laws[0]
