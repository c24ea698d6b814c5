"""Studies simulated one participant at a time: for trials, and where nothing short of the rows is sufficient."""

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property, reduce
from itertools import pairwise, repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.data import Factor, find_label
from exactbayes.errors import Error
from exactbayes.inference import Posterior, PosteriorBatch
from exactbayes.inference.cohort import Categories, Cohort, Participants, Roster, at_level, flattened
from exactbayes.inference.definitions import Definitions
from exactbayes.inference.sampling import Sizes, Truth
from exactbayes.laws import Law, Region
from exactbayes.models.graph import ROW_INDEX, Observed, Parameter
from exactbayes.models.sampling.cohorts import CohortLayout
from exactbayes.models.sampling.finite import categories_of, is_finite
from exactbayes.models.sampling.rows import ModelSampling, require_planned_covariates
from exactbayes.notation import Draw, Index, Name, Node, walk

if TYPE_CHECKING:
    from exactbayes.models.model import Model


_STUDIES_AT_ONCE, _MOST_PLACES = 2000, 10**7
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
        maker = maker.for_truths(roster.named)
        self.roster, self.levels, self.keeps_rows = roster, roster.levels, keeps_rows
        self.layout = layout = CohortLayout(model, maker, roster)
        self.index, self.experiment, self.outcomes = layout.index, layout.analysis, layout.outcomes
        for name in set(self.outcomes) - maker.graph.observed.keys():
            raise Error(
                f"truth= must make the data that the design's model takes, and it has no variable {name}."
            )
        super().__init__(maker)
        self.groups = (str(self.index),) if roster.is_pooled else self.levels or self.outcomes
        self.depends_on_size = bool(model.graph.column_statistics)
        self.definitions = Definitions(dict(self._definitions()) | self.sticks, self.ranges)
        self.elements = tuple(
            f"{name}[{level}]"
            for name in filter(self._is_of_levels, self.graph.parameters)
            for level in self.levels
        )
        self.needs, self.listed = layout.needs(), {}
        for each in reversed(self.layout.models.values()):
            for key in each.graph.column_statistics if roster.levels or roster.supplied else ():
                raise Error(
                    f"{key} changes from trial to trial, and the meaning of the parameters with it. Write its number "
                    f"in the model."
                )
            each.graph.require_measured()
            self.listed |= each.graph.planned
        self._is_batched: bool | None = None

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
                    yield f"{name}[{level}]", flattened(at_level(node, str(self.layout.level_column), level))
            else:
                yield name, node

    def _parts(self, key: str) -> tuple[str, str | None]:
        """The name in a key of at=, as the text has it, and the level if it has one."""
        key = self.model.labels.get(key, key)
        parts = _ELEMENT.fullmatch(str(key))
        return (self.model.effects.get(parts[1], parts[1]), parts[2]) if parts else (key, None)

    def _given_below(self, parent: str) -> list[str]:
        given = filter(self._is_given, self.graph.parameters)
        return [name for name in given if name != parent and parent in self.model.ancestors([name])]

    def spelt(self, at: Mapping[str, Any]) -> dict[str, Any]:
        own, shared = dict[str, Any](), dict[str, Any]()
        for key, value in self.by_element(at).items():
            name, level = self._parts(key)
            is_unused = name in self.graph.parameters and not (name in self.ranges or self._is_given(name))
            if is_unused and (children := self._given_below(name)):
                raise Error(
                    f"at= gives true values to levels of {children[0]}, so none is drawn from {name}. Leave {name} "
                    f'out, and give the other levels a value or a design prior, as in "{children[0]}": "N(0, 1)".'
                )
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
        """The same for all sizes, so that they share their random numbers."""
        if sum(sizes) > _MOST_PLACES:
            raise Error(
                "This model needs every row of every simulated study, so n can be ten million at most."
            )
        return _STUDIES_AT_ONCE

    def cohort_of(self, group: Indices, columns: Mapping[str, Floats | Factor]) -> Cohort:
        return self.layout.cohort_of(group, columns)

    def with_effects(
        self, truth: Truth, cohort: Cohort, rngs: Iterator[np.random.Generator]
    ) -> dict[str, Floats]:
        found = {name: np.asarray(each) for name, each in truth.items()}
        columns, labels = self.layout.columns(cohort, True)
        for name, parameter in self.graph.parameters.items():
            if parameter.index not in labels:
                continue
            # A posterior gives the effects of the groups that have been seen, and those come first.
            seen, width = found.get(name, np.empty((len(cohort), 0))), len(labels[parameter.index])
            if seen.shape[1] == width:
                continue
            elements = [f"{name}[{each}]" for each in self.levels]
            if elements and elements[0] in found:
                found[name] = np.column_stack([found[each] for each in elements])
            elif found.keys() >= set(parameter.parents):
                parents = {each: found[each].reshape(len(cohort), -1) for each in parameter.parents}
                for column in parameter.covariates:
                    groups, own = columns[parameter.index], np.zeros((len(cohort), width))
                    np.put_along_axis(own, groups, columns[column], axis=1)
                    if np.any(np.take_along_axis(own, groups, axis=1) != columns[column]):
                        raise Error(
                            f"The prior of {name} depends on {column}, so all participants of a group must have one "
                            f"value of {column}. Give both columns in one table, or as lists that go in step."
                        )
                    parents[column] = own
                found[name] = np.hstack(
                    [seen, parameter.draw(parents, (len(cohort), width), next(rngs))[:, seen.shape[1] :]]
                )
            if name in found and self._is_of_levels(name):
                found |= {f"{name}[{each}]": found[name][:, k] for k, each in enumerate(self.levels)}
        return found

    def truths_in(self, draws: Mapping[str, Any], count: int) -> dict[str, Floats]:
        indexed = (
            name for name, each in self.graph.parameters.items() if each.index not in (None, ROW_INDEX)
        )
        effects = {name: np.reshape(draws[name], (count, -1)) for name in indexed}
        levels = {
            f"{name}[{level}]": effects[name][:, k]
            for name in filter(self._is_of_levels, effects)
            for k, level in enumerate(self.levels)
        }
        return effects | levels | super().truths_in(draws, count)

    def marginals(self, posterior: Posterior) -> Mapping[str, Law] | None:
        """Of one study. A lone parameter has independent levels, as no row has two of them."""
        if len(self.graph.parameters) > 1 or len(self.ranges) != max(len(self.elements), 1):
            return self.marginals_of_shares(posterior)
        (name,) = self.graph.parameters
        nodes = [Index(name, Name(level)) for level in self.levels] if self.elements else [Name(name)]
        fitted = posterior.members[0] if isinstance(posterior, PosteriorBatch) else posterior
        return {each: fitted.law_of(node) for each, node in zip(self.ranges, nodes, strict=True)}

    def _values(self, cohort: Cohort, truth: Truth) -> dict[str, Any]:
        """All that the outcomes' laws depend on, but for each row's own effects."""
        values = self.layout.columns(cohort, True)[0]
        for name, value in truth.items():
            index = self.graph.parameters[name].index if name in self.graph.parameters else None
            own = np.asarray(value)
            values[name] = np.take_along_axis(own, values[index], axis=1) if index else own[:, None]
        return values

    def draw(
        self, cohort: Cohort, truth: Truth, rngs: Iterator[np.random.Generator], beyond: Floats | None = None
    ) -> dict[str, Floats]:
        values, shape, found = self._values(cohort, truth), cohort.group.shape, dict[str, Any]()
        for name in self.outcomes:
            variable = self.graph.observed[name]
            self.add_row_effects(variable, values, shape, rngs)
            for piece, (start, end) in enumerate(pairwise(self.model.edges)):
                left = None if beyond is None else np.clip(beyond - start, 0, end - start)
                own = _outcomes(variable, values | self.model.piece_columns(piece), shape, next(rngs), left)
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

    @property
    def finite_rows(self) -> "RowSampling | None":
        variables = [self.graph.observed[name] for name in self.outcomes]
        effects = (name for each in variables for name in each.parents if self.graph.parameters[name].index)
        is_by_level = all(self._is_given(each) or each in self._fresh for each in effects)
        return self if is_by_level and all(map(is_finite, variables)) else None

    def categories(self, places: Cohort, may_pool: bool, most: int) -> Categories | None:
        analysed = [self.layout.analysis.graph.observed[name] for name in self.outcomes]
        made, columns = (
            [self.graph.observed[name] for name in self.outcomes],
            self.layout.columns(places, True)[0],
        )
        # With levels, a participant has every one of the outcomes.
        owned = np.ones((1, len(made)), bool) if self.levels else np.eye(len(made), dtype=bool)
        rows = (
            (owned[group % len(owned)], {name: each[0, k] for name, each in columns.items()})
            for k, group in enumerate(places.group[0])
        )
        return categories_of(made, analysed if may_pool else None, rows, most)

    def log_chances(self, cohort: Cohort, truth: Truth) -> Floats:
        values = self._values(cohort, self.with_effects(truth, cohort, repeat(np.random.default_rng(0))))
        logs = np.zeros(cohort.group.shape)
        for k, variable in enumerate(self.graph.observed[name] for name in self.outcomes):
            self.require_shares(variable, values)
            own = variable.law_given(values).logpmf(cohort.columns[variable.name])
            logs += np.where(bool(self.levels) | (cohort.group == k), own, 0.0)
        return logs

    def require_times(self) -> None:
        for model in self.layout.models.values():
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
        return self.layout.posterior(values[0], self.keeps_rows)

    def observe(self, **data: Any) -> tuple[Sizes, Sequence[Any]]:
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
            parts.append(self.layout.of_batch(batch, bound))
        cohort = reduce(Cohort.followed_by, parts)
        counts = np.bincount(cohort.group[0], minlength=len(self.levels or self.outcomes)).astype(float)
        return (counts.sum(),) if self.roster.is_pooled else tuple(counts), [cohort]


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
    return variable.draw(values, shape, rng)
