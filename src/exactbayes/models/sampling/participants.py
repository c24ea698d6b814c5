"""Studies simulated one participant at a time: for trials, and where nothing short of the rows is sufficient."""

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.data import Factor, factor_of, find_label, listing
from exactbayes.data.labels import folded
from exactbayes.errors import Error
from exactbayes.inference import Posterior, PosteriorBatch
from exactbayes.inference.cohort import Cohort, Participants, Roster, at_level, flattened
from exactbayes.inference.definitions import Definitions
from exactbayes.inference.sampling import Sizes, Truth
from exactbayes.laws import Law, Region
from exactbayes.models.binding import Batch, Data, bind, censored
from exactbayes.models.binding.rows import summed
from exactbayes.models.binding.sums import Sums
from exactbayes.models.graph import Observed, Parameter
from exactbayes.models.sampling.rows import ModelSampling, drawn, require_planned_covariates
from exactbayes.notation import Draw, Index, Name, Node, walk

if TYPE_CHECKING:
    from exactbayes.models.model import Model

_ROW_INDEX = "i"
_STUDIES_AT_ONCE, _PLACES_AT_ONCE, _MOST_PLACES = 2000, 2**21, 10**7
_ELEMENT = re.compile(r"""\s*([^\[\]]+?)\s*(?:\[\s*["'`]?(.*?)["'`]?\s*\])?\s*""")
# NumPy's generators for these use more random numbers at some parameters than at others, so scenarios would part.
_BY_INVERSION = ("Binomial", "Poisson", "NegativeBinomial")


class RowSampling(ModelSampling, Participants):
    """`model` makes the data, and `experiment` analyses them. They are one unless the roster has a `truth`."""

    def __init__(self, model: "Model", roster: Roster, keeps_rows: bool = False) -> None:
        maker: Any = roster.truth or model
        if not hasattr(maker, "graph"):
            raise Error(
                'truth= takes the model that makes the data, such as eb.Model("m ~ flat; x ~ m + StudentT(3)").'
            )
        self.roster, self.levels, self.keeps_rows = roster, roster.levels, keeps_rows
        self._level_column = _level_column(model, roster)
        self.index = self._level_column and model.column_of(self._level_column)[0]
        self.experiment = self.analysis = model.for_trials(
            {self._level_column: self.levels} if self._level_column else {}
        )
        self.outcomes = tuple(model.graph.observed)
        for name in set(self.outcomes) - maker.graph.observed.keys():
            raise Error(
                f"truth= must make the data that the design's model takes, and it has no variable {name}."
            )
        super().__init__(maker)
        self.groups = (str(self.index),) if roster.is_pooled else self.levels or self.outcomes
        self.depends_on_size = bool(model.graph.column_statistics)
        self.definitions = Definitions(dict(self._definitions()), self.ranges)
        self.elements = tuple(
            f"{name}[{level}]"
            for name in filter(self._is_of_levels, self.graph.parameters)
            for level in self.levels
        )
        self._models = {"": model} | ({"true ": maker} if maker is not model else {})
        self.needs, self.listed = {}, {}
        for each in reversed(self._models.values()):
            for key in each.graph.column_statistics if roster.levels or roster.supplied else ():
                raise Error(
                    f"{key} changes from trial to trial, and the meaning of the parameters with it. Write its number "
                    f"in the model."
                )
            each.graph.require_measured()
            for name in self._inputs(each):
                own = each.column_of(name)[0]
                self.needs[own] = (
                    name in each.graph.indexes or _has_text_levels(each, name) or self.needs.get(own, False)
                )
            self.listed |= each.graph.planned
        self._is_batched: bool | None = None

    def _inputs(self, model: "Model") -> list[str]:
        names = dict.fromkeys((*model.graph.covariates, *model.graph.indexes))
        own = (_ROW_INDEX, *model.piece_columns(0))
        return [name for name in names if name not in own and model.column_of(name)[0] != self.index]

    def _is_of_levels(self, name: str) -> bool:
        index = self.graph.parameters[name].index
        return bool(index) and self.model.column_of(str(index))[0] == self.index

    def _is_given(self, name: str) -> bool:
        """Whether the levels' effects have true values, where they might be drawn from their parents."""
        named = {self._parts(each)[0] for each in self.roster.named}
        return self._is_of_levels(name) and (
            name in named
            or any(name in self._uses(each) for each in named)
            or named.isdisjoint(self.model.ancestors([name]))
        )

    def _uses(self, name: str) -> set[str]:
        nodes = walk(self.graph.definitions[name]) if name in self.graph.definitions else ()
        return {each.name for each in nodes if isinstance(each, Index)}

    def _own_ranges(self, name: str) -> dict[str, Region]:
        if not self._is_given(name):
            return super()._own_ranges(name)
        return dict.fromkeys((f"{name}[{level}]" for level in self.levels), self.model.range_of(name))

    def parameters_of(self, level: str) -> dict[str, str]:
        """A formula's `arm[a]` and `arm[a]:age` are among them."""
        labels = {name: name for name in (*self.ranges, *self.definitions.expressions)} | dict(
            self.model.labels
        )
        return {
            label.replace(f"[{level}]", f"[{self.index}]"): name
            for label, name in labels.items()
            if name.endswith(f"[{level}]") or f"{self.index}[{level}]" in label.split(":")
        }

    def _definitions(self) -> Iterator[tuple[str, Any]]:
        for name, node in self.graph.definitions.items():
            if any(map(self._is_of_levels, self._uses(name) & self.graph.parameters.keys())):
                for level in self.levels:
                    yield f"{name}[{level}]", flattened(at_level(node, str(self._level_column), level))
            else:
                yield name, node

    def _parts(self, key: str) -> tuple[str, str | None]:
        """The name in a key of at=, as the text has it, and the level if it has one."""
        key = self.model.labels.get(key, key)
        parts = _ELEMENT.fullmatch(str(key))
        return (self.model.effects.get(parts[1], parts[1]), parts[2]) if parts else (key, None)

    def spelt(self, at: Mapping[str, Any]) -> dict[str, Any]:
        own, shared = dict[str, Any](), dict[str, Any]()
        for key, value in at.items():
            name, level = self._parts(key)
            if not self.levels or f"{name}[{self.levels[0]}]" not in (
                *self.elements,
                *self.definitions.expressions,
            ):
                own[self.model.labels.get(key, key)] = value
            elif level in (None, self.index):
                shared |= {f"{name}[{each}]": value for each in self.levels}
            else:
                own[f"{name}[{self.levels[find_label(str(level), self.levels, 'levels=')]}]"] = value
        return shared | own

    def block(self, sizes: Sizes) -> int:
        """The same for most sizes, so that they share their random numbers."""
        if sum(sizes) > _MOST_PLACES:
            raise Error(
                "This model needs every row of every simulated study, so n can be ten million at most."
            )
        return max(1, _STUDIES_AT_ONCE >> int(_STUDIES_AT_ONCE * sum(sizes) // _PLACES_AT_ONCE).bit_length())

    def cohort_of(self, group: Indices, columns: Mapping[str, Floats | Factor]) -> Cohort:
        found, labels = {}, {}
        values: Any
        for prefix, model in self._models.items():
            for name in self._inputs(model):
                own, known = model.column_of(name)
                column = columns[own]
                if name in model.graph.indexes or known or _has_text_levels(model, name):
                    column = column if isinstance(column, Factor) else factor_of(column, own)
                if not isinstance(column, Factor):
                    values = column
                elif name in model.graph.indexes:
                    values, labels[prefix + name] = column.codes, column.levels
                else:
                    values = _numbers_of(model, name, column.levels)[column.codes]
                found[prefix + name] = values.reshape(group.shape)
        nobody = np.zeros(group.shape, bool)
        return Cohort(group, found, nobody, nobody, labels)

    def _columns(self, cohort: Cohort, is_true: bool) -> tuple[dict[str, Any], dict[str, tuple[str, ...]]]:
        """The covariates and indexes of the model that makes the data, or of the analysis; and the indexes' levels."""
        prefix, model = list(self._models.items())[-is_true]
        columns = {name: cohort.columns[prefix + name] for name in self._inputs(model)}
        labels = {name: cohort.labels[prefix + name] for name in columns if name in model.graph.indexes}
        for name in {*model.graph.covariates, *model.graph.indexes} - {
            *columns,
            _ROW_INDEX,
            *model.piece_columns(0),
        }:
            if name in model.graph.indexes:
                columns[name], labels[name] = cohort.group, self.levels
            else:
                columns[name] = _numbers_of(model, name, self.levels)[cohort.group]
        return columns, labels

    def with_effects(self, truth: Truth, cohort: Cohort, rng: np.random.Generator) -> dict[str, Floats]:
        found, labels = (
            {name: np.asarray(each) for name, each in truth.items()},
            self._columns(cohort, True)[1],
        )
        for name, parameter in self.graph.parameters.items():
            if name in found or parameter.index not in labels:
                continue
            elements = [f"{name}[{each}]" for each in self.levels]
            if elements and elements[0] in found:
                found[name] = np.column_stack([found[each] for each in elements])
            elif found.keys() >= set(parameter.parents):
                if parameter.covariates:
                    raise Error(
                        f"A design cannot draw {name}, as its prior depends on {parameter.covariates[0]}."
                    )
                parents = {each: found[each].reshape(len(cohort), -1) for each in parameter.parents}
                found[name] = drawn(parameter, parents, (len(cohort), len(labels[parameter.index])), rng)
            if name in found and self._is_of_levels(name):
                found |= {f"{name}[{each}]": found[name][:, k] for k, each in enumerate(self.levels)}
        return found

    def truths_in(self, draws: Mapping[str, Any], count: int) -> dict[str, Floats]:
        effects = {
            name: np.reshape(draws[name], (count, -1))
            for name in self.graph.parameters
            if self._is_of_levels(name)
        }
        levels = {
            f"{name}[{level}]": each[:, k]
            for name, each in effects.items()
            for k, level in enumerate(self.levels)
        }
        return effects | levels | {name: np.ravel(draws[name]) for name in self.ranges.keys() - levels.keys()}

    def marginals(self, posterior: Posterior) -> Mapping[str, Law] | None:
        """Of one study. A lone parameter has independent levels, as no row has two of them."""
        if len(self.graph.parameters) > 1 or len(self.ranges) != max(len(self.elements), 1):
            return None
        (name,) = self.graph.parameters
        nodes = [Index(name, Name(level)) for level in self.levels] if self.elements else [Name(name)]
        fitted = posterior.members[0] if isinstance(posterior, PosteriorBatch) else posterior
        return {each: fitted.law_of(node) for each, node in zip(self.ranges, nodes, strict=True)}

    def _values(self, cohort: Cohort, truth: Truth) -> dict[str, Any]:
        """All that the outcomes' laws depend on, but for each row's own effects."""
        values = self._columns(cohort, True)[0]
        for name, value in truth.items():
            index = self.graph.parameters[name].index if name in self.graph.parameters else None
            own = np.asarray(value)
            values[name] = np.take_along_axis(own, values[index], axis=1) if index else own[:, None]
        return values

    def draw(
        self, cohort: Cohort, truth: Truth, rng: np.random.Generator, beyond: Floats | None = None
    ) -> dict[str, Floats]:
        values, shape, found = self._values(cohort, truth), cohort.group.shape, dict[str, Any]()
        for name in self.outcomes:
            variable = self.graph.observed[name]
            self.add_row_effects(variable, values, shape, rng)
            for piece, (start, end) in enumerate(pairwise(self.model.edges)):
                left = None if beyond is None else np.clip(beyond - start, 0, end - start)
                own = _outcomes(variable, values | self.model.piece_columns(piece), shape, rng, left)
                found[name] = np.where(found[name] < start, found[name], start + own) if piece else own
        return found

    @cached_property
    def _fresh(self) -> dict[str, Parameter]:
        """The levels' effects that can be drawn afresh, from numbers that all levels share."""
        parameters = self.graph.parameters
        return {
            name: each
            for name, each in parameters.items()
            if self._is_of_levels(name)
            and not (each.covariates or each.is_vector)
            and not any(parameters[parent].index or parameters[parent].is_vector for parent in each.parents)
        }

    def priors_of_levels(self, truth: Truth) -> dict[str, Law]:
        laws = {
            name: each.law_given(truth)
            for name, each in self._fresh.items()
            if truth.keys() >= set(each.parents) and f"{name}[{self.levels[0]}]" not in truth
        }
        return {f"{name}[{level}]": law for name, law in laws.items() for level in self.levels}

    def chance_of_one(self, cohort: Cohort, truth: Truth) -> Floats | None:
        variable = self.graph.observed[self.outcomes[0]]
        is_binary = variable.is_discrete and variable.span == (0, 1) and not variable.is_vector
        effects = (each for each in variable.parents if self.graph.parameters[each].index)
        is_by_level = all(self._is_given(each) or each in self._fresh for each in effects)
        if not (is_binary and is_by_level and len(self.outcomes) == 1):
            return None
        values = self._values(cohort, self.with_effects(truth, cohort, np.random.default_rng(0)))
        return np.broadcast_to(variable.law_given(values).pmf(1.0), cohort.group.shape)

    def require_times(self) -> None:
        for model in self._models.values():
            for variable in (model.graph.observed[name] for name in self.outcomes):
                if variable.is_discrete or variable.is_vector or variable.span[0] < 0:
                    raise Error(
                        f"With accrual= each observation is a time to an event, but {variable.name} ~ {variable.node} "
                        "is not a positive, continuous number."
                    )

    def determines(self, statistic: Node) -> bool:
        return self.keeps_rows

    def literal(self, statistics: Sequence[Node] = ()) -> "RowSampling":
        keeping = copy(self)
        keeping.keeps_rows, keeping._is_batched = self.keeps_rows or bool(statistics), None
        return keeping

    def is_batched(self, cohort: Cohort) -> bool:
        if self._is_batched is None:
            fitted = self.posterior((), [cohort[[len(cohort) // 2] * 2]])
            self._is_batched = not isinstance(fitted, PosteriorBatch) or bool(fitted.near_thresholds(True))
        return self._is_batched

    def _believed_names(self) -> list[str]:
        wanted = list(self.ranges)
        for name in [] if self.graph.orders else list(self._fresh)[-1:]:
            if not any(name in each.parents for each in self.graph.parameters.values()):
                wanted = [each for each in wanted if not each.startswith(f"{name}[")]
                wanted += self._fresh[name].parents
        return wanted

    def posterior(self, sizes: Sizes, values: Sequence[Any]) -> Posterior:
        cohort, graph = self._in_pieces(values[0]), self.analysis.graph
        if _ROW_INDEX in graph.indexes:
            return PosteriorBatch([self._alone(cohort[k : k + 1]) for k in range(len(cohort))])
        batches = (each for name in self.outcomes for each in self._batches(graph.observed[name], cohort))
        return self.analysis.posterior_of(Data(tuple(batches), levels=self._columns(cohort, False)[1]))

    def _in_pieces(self, cohort: Cohort) -> Cohort:
        """With a place for each piece of time, which has its own clock and is censored if the time goes on."""
        if len(edges := self.analysis.edges) == 2:
            return cohort
        place, piece = np.divmod(np.arange(cohort.group.shape[1] * (len(edges) - 1)), len(edges) - 1)
        cohort, (name,) = cohort[:, place], self.outcomes
        times, starts, ends = cohort.columns[name], edges[piece], edges[piece + 1]
        cohort = replace(
            cohort,
            is_present=cohort.is_present & (times > starts),
            is_censored=cohort.is_censored | (times > ends),
        )
        columns = self.analysis.piece_columns(np.broadcast_to(piece, times.shape))
        return cohort.having(columns | {name: np.minimum(times, ends) - starts})

    def _places_of(self, variable: Observed, cohort: Cohort) -> Any:
        return (
            cohort.is_present
            if self.levels
            else cohort.is_present & (cohort.group == self.outcomes.index(variable.name))
        )

    def _batches(self, variable: Observed, cohort: Cohort) -> Iterator[Batch]:
        columns, places = (
            {**cohort.columns, **self._columns(cohort, False)[0]},
            self._places_of(variable, cohort),
        )
        for is_censored in (False, True):
            if not (own := places & (cohort.is_censored == is_censored)).any() and is_censored:
                continue
            outcome = cohort.columns[variable.name][own].reshape(own.sum(), len(variable.symbols))
            rows = {symbol.name: each for symbol, each in zip(variable.symbols, outcome.T, strict=True)}
            rows |= {name: columns[name][own] for name in variable.columns}
            groups = {index: columns[index][own] for index in variable.groupings}
            cells = np.repeat(np.arange(len(cohort)), own.sum(axis=1))
            batch = Batch(variable, Sums(0), rows, groups, "right" if is_censored else None, cells=cells)
            batch = summed(batch, lambda row: "a simulated row", len(cohort))
            # From sums alone, a closed form serves all of the studies at once.
            yield batch if self.keeps_rows or batch.split is None else replace(batch, rows=None, cells=None)

    def _alone(self, cohort: Cohort) -> Posterior:
        """Each row has an effect of its own, so studies do not share their unknowns."""
        (columns, labels), given = self._columns(cohort, False), dict[str, Any]()
        for variable in self.analysis.graph.observed.values():
            own = self._places_of(variable, cohort)
            outcome, is_censored = cohort.columns[variable.name][own], cohort.is_censored[own]
            given[variable.name] = censored(outcome, right=is_censored) if is_censored.any() else outcome
            for name in {*variable.columns, *variable.groupings} - {_ROW_INDEX}:
                given[name] = (
                    Factor(labels[name], columns[name][own]) if name in labels else columns[name][own]
                )
        return self.analysis.posterior_of(bind(replace(self.analysis.graph, codings={}), given))

    def observe(self, **data: Any) -> tuple[Sizes, Sequence[Any]]:
        if others := [name for name in self._inputs(self.model) if name in self.graph.indexes]:
            raise Error(
                f"Data so far cannot be carried on in a design, as {others[0]} has groups that are not levels=."
            )
        bound, parts = self.bound(data), []
        if self.levels and len(self.outcomes) > 1:
            raise Error(
                "With levels=, data so far can be carried on only in a model of one observed variable."
            )
        for batch in bound.batches:
            if batch.rows is None or batch.censoring not in (None, "right"):
                raise Error(
                    f"This design needs the raw values of {batch.variable.name}, censored at most on the right."
                )
            if self.graph.columns and not (
                self.levels or self.roster.supplied or len(bound.batches) > len(self.outcomes)
            ):
                require_planned_covariates(self, batch)
            parts.append(self._cohort(batch, bound))
        cohort = reduce(Cohort.followed_by, parts)
        counts = np.bincount(cohort.group[0], minlength=len(self.levels or self.outcomes)).astype(float)
        return (counts.sum(),) if self.roster.is_pooled else tuple(counts), [cohort]

    def _cohort(self, batch: Batch, bound: Data) -> Cohort:
        assert batch.rows is not None
        n, variable, column = int(batch.n), batch.variable, self._level_column
        if column is None:
            group = np.full(n, self.outcomes.index(variable.name))
        elif column in batch.groups:
            places = [find_label(each, self.levels, "levels=") for each in bound.levels[column]]
            group = np.array(places)[batch.groups[column]]
        else:
            for label in bound.levels.get(column, ()):
                find_label(label, self.levels, "levels=")
            group = (batch.rows[column][:, None] == _numbers_of(self.model, column, self.levels)).argmax(
                axis=1
            )
        columns = {name: batch.rows.get(name, np.zeros(n)) for name in self._inputs(self.model)}
        for each in self.graph.observed.values():
            own = np.column_stack([batch.rows.get(symbol.name, np.zeros(n)) for symbol in each.symbols])
            columns[each.name] = own if each.is_vector else own[:, 0]
        return Cohort(group, columns, np.ones(n, bool), np.full(n, batch.censoring is not None))[None]


def _outcomes(
    variable: Observed,
    values: dict[str, Any],
    shape: tuple[int, ...],
    rng: np.random.Generator,
    beyond: Floats | None,
) -> Any:
    if beyond is not None:
        law = variable.law_given(values)
        return law.isf((1 - rng.random(shape)) * law.sf(beyond))
    if isinstance(variable.plain_node, Draw) and variable.plain_node.family in _BY_INVERSION:
        return variable.law_given(values).ppf(rng.random(shape))
    return drawn(variable, values, shape, rng)


def _has_text_levels(model: "Model", name: str) -> bool:
    return name in model.graph.codings and not model.graph.codings[name].is_by_value


def _numbers_of(model: "Model", name: str, labels: Sequence[str]) -> Floats:
    """The number that the model gives to each of a covariate's labels."""
    (own, known), coding = model.column_of(name), model.graph.codings.get(name)
    if coding is None:
        try:
            return np.array(labels, dtype=float)
        except ValueError:
            raise Error(f"The model uses {own} as a number, so it cannot be {listing(labels)}.") from None
    return coding.coded(list(labels), known) if known else coding.of_levels(labels, must_occur=True)[:-1]


def _level_column(model: "Model", roster: Roster) -> str | None:
    """The index, or the column of labels, that `levels=` is for."""
    if not roster.levels:
        return None
    graph, wanted = model.graph, set(map(folded, roster.levels))
    found = [name for name in graph.indexes if name != _ROW_INDEX]
    found += [
        name
        for name, coding in graph.codings.items()
        if name in graph.covariates and name not in found and wanted & set(map(folded, coding.numbers))
    ]
    found = [name for name in found if name not in graph.columns]
    found = [name for name in found if wanted & set(map(folded, model.column_of(name)[1]))] or found
    found = [name for name in found if folded(model.column_of(name)[0]) not in roster.supplied] or found
    if not found:
        raise Error(
            "levels= lists the levels of the model's index, such as arm in p[arm], and this model has none."
        )
    if len(found) > 1:
        raise Error(f"levels= could be for {' or '.join(found)}. Give population= all of those but one.")
    return found[0]
