"""A model's data as the columns of a `Cohort`, and back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from exactbayes.arrays import Floats, Indices
from exactbayes.data import Factor, factor_of, find_label, listing
from exactbayes.data.labels import folded
from exactbayes.errors import Error
from exactbayes.inference import Posterior
from exactbayes.inference.cohort import Cohort, Roster
from exactbayes.models.binding import Batch, Data
from exactbayes.models.binding.loading import unpaired
from exactbayes.models.binding.rows import summed
from exactbayes.models.binding.sums import Sums
from exactbayes.models.graph import ROW_INDEX, Observed

if TYPE_CHECKING:
    from exactbayes.models.model import Model


class CohortLayout:
    """Which columns the participants have, for the model that analyses them and for the `maker` of their data.

    Attributes:
        level_column: The text's name for the index, or the column of labels, that the roster's levels are for.
        index: What users call that.
    """

    def __init__(self, model: "Model", maker: "Model", roster: Roster) -> None:
        self.maker, self.levels, self.outcomes = maker, roster.levels, tuple(model.graph.observed)
        self.level_column = _level_column(model, roster)
        self.index = self.level_column and model.column_of(self.level_column)[0]
        self.analysis = model.for_trials({self.level_column: self.levels} if self.level_column else {})
        self.models = {"": model} | ({"true ": maker} if maker is not model else {})

    def needs(self) -> dict[str, bool]:
        """Whether each column that a participant must have is one of labels."""
        found: dict[str, bool] = {}
        for model in reversed(self.models.values()):
            for name in self.inputs(model):
                own = model.column_of(name)[0]
                found[own] = (
                    name in model.graph.indexes or _has_text_levels(model, name) or found.get(own, False)
                )
        return found

    def inputs(self, model: "Model") -> list[str]:
        names = dict.fromkeys((*model.graph.covariates, *model.graph.indexes))
        own = (ROW_INDEX, *model.piece_columns(0))
        return [name for name in names if name not in own and model.column_of(name)[0] != self.index]

    def cohort_of(self, group: Indices, columns: Mapping[str, Floats | Factor]) -> Cohort:
        found, labels = {}, {}
        values: Any
        for prefix, model in self.models.items():
            for name in self.inputs(model):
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

    def columns(self, cohort: Cohort, is_true: bool) -> tuple[dict[str, Any], dict[str, tuple[str, ...]]]:
        """The covariates and indexes of the model that makes the data, or of the analysis; and the indexes' levels."""
        prefix, model = list(self.models.items())[-is_true]
        columns = {name: cohort.columns[prefix + name] for name in self.inputs(model)}
        labels = {name: cohort.labels[prefix + name] for name in columns if name in model.graph.indexes}
        settled = {*columns, ROW_INDEX, *model.piece_columns(0)}
        for name in {*model.graph.covariates, *model.graph.indexes} - settled:
            if name in model.graph.indexes:
                columns[name], labels[name] = cohort.group, self.levels
            else:
                columns[name] = _numbers_of(model, name, self.levels)[cohort.group]
        return columns, labels

    def posterior(self, cohort: Cohort, keeps_rows: bool) -> Posterior:
        cohort, graph = self._in_pieces(cohort), self.analysis.graph
        batches = (
            each for name in self.outcomes for each in self._batches(graph.observed[name], cohort, keeps_rows)
        )
        levels = self.columns(cohort, False)[1]
        if ROW_INDEX in graph.indexes:
            paired = (each for each in graph.observed.values() if ROW_INDEX in each.groupings)
            if np.ptp(
                lengths := [self._places_of(each, cohort).sum(axis=1) for each in paired], axis=0
            ).any():
                raise unpaired(ROW_INDEX)
            levels[ROW_INDEX] = tuple(map(str, range(np.max(lengths))))
        return self.analysis.posterior_of(Data(tuple(batches), levels=levels))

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

    def _batches(self, variable: Observed, cohort: Cohort, keeps_rows: bool) -> Iterator[Batch]:
        columns = {**cohort.columns, **self.columns(cohort, False)[0]}
        places = self._places_of(variable, cohort)
        if ROW_INDEX in variable.groupings:
            columns[ROW_INDEX] = places.cumsum(axis=1) - 1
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
            yield batch if keeps_rows or batch.split is None else replace(batch, rows=None, cells=None)

    def of_batch(self, batch: Batch, bound: Data) -> Cohort:
        """Real rows, as one study."""
        assert batch.rows is not None
        n, variable, column = int(batch.n), batch.variable, self.level_column
        if column is None:
            group = np.full(n, self.outcomes.index(variable.name))
        elif column in batch.groups:
            places = [find_label(each, self.levels, "levels=") for each in bound.levels[column]]
            group = np.array(places)[batch.groups[column]]
        else:
            for label in bound.levels.get(column, ()):
                find_label(label, self.levels, "levels=")
            group = (batch.rows[column][:, None] == _numbers_of(self.maker, column, self.levels)).argmax(
                axis=1
            )
        labels = {
            name: bound.levels[name] for name in self.inputs(self.maker) if name in self.maker.graph.indexes
        }
        columns: dict[str, Any] = {
            name: batch.rows.get(name, np.zeros(n)) for name in self.inputs(self.maker)
        }
        columns |= {name: batch.groups.get(name, np.zeros(n, np.intp)) for name in labels}
        for each in self.maker.graph.observed.values():
            own = np.column_stack([batch.rows.get(symbol.name, np.zeros(n)) for symbol in each.symbols])
            columns[each.name] = own if each.is_vector else own[:, 0]
        return Cohort(group, columns, np.ones(n, bool), np.full(n, batch.censoring is not None), labels)[None]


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
    found = [name for name in graph.indexes if name != ROW_INDEX]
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
