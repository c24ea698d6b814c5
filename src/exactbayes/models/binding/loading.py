"""Rows in memory: columns paired up, gaps dropped and counted, censored values set apart, groups coded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.data import as_numbers, cross
from exactbayes.data.labels import Codes
from exactbayes.data.reduction import require_one_shape
from exactbayes.errors import Error
from exactbayes.models.binding.batch import Batch
from exactbayes.models.binding.data import UNPLACED, Data
from exactbayes.models.binding.rows import summed
from exactbayes.models.binding.sources import Sources
from exactbayes.models.binding.sums import Sums
from exactbayes.models.graph import ROW_INDEX, Censoring, Observed
from exactbayes.results import DataUsed

Levels = dict[str, tuple[str, ...]]


@dataclass(slots=True)
class Request:
    """One variable's share of a call. `flags` names the source of each side's censoring indicator, and
    `high` that of the upper ends, if the values are the lower ends of intervals."""

    variable: Observed
    flags: Mapping[str, str] = field(default_factory=dict)
    high: str | None = None

    def refuse_empty(self, dropped: int) -> Error:
        cause = f"all {dropped:,} of its rows have a missing value" if dropped else "it is empty"
        return Error(
            f"There are no values of {self.variable.name}: {cause}. Check the data, or leave it out."
        )


@dataclass(slots=True)
class _Sheet:
    """A variable's columns, all of one length, and which rows are complete."""

    request: Request
    numbers: dict[str, Floats]
    codes: dict[str, Codes]
    complete: Flags


def load(requests: list[Request], sources: Sources, grouping: Sequence[str], earlier: Levels) -> Data:
    source = sources.table.name if sources.table else None
    sheets, sources, levels = _sheets(requests, sources, grouping, earlier)
    cells, keys = _cells(sheets, sources, grouping) if grouping else (None, {})
    size = len(next(iter(keys.values()))) if keys else 1
    data = Data(levels=levels, keys=keys)
    for sheet in sheets:
        batches, used = _batches(sheet, cells, size, source)
        data.batches += batches
        data.used += (used,)
    data.used += () if cells is None else unplaced(int(np.sum(cells < 0)), source)
    return data


def unplaced(count: int, source: str | None) -> tuple[DataUsed, ...]:
    """With `by=`, the rows of no data set: those with no label, or in a group with no complete row."""
    return (DataUsed(UNPLACED, 0, count, source=source),) if count else ()


def complete_in(request: Request, sources: Sources) -> Flags:
    """Which rows have all that the variable needs."""
    return _sheets([request], sources, (), {})[0][0].complete


def _sheets(
    requests: list[Request], sources: Sources, grouping: Sequence[str], earlier: Levels
) -> tuple[list[_Sheet], Sources, Levels]:
    indexes = dict.fromkeys(index for request in requests for index in request.variable.groupings)
    labelled = [index for index in indexes if sources.has(index)]
    for request in requests:
        _spread_vector(request.variable, sources)
    numeric = [name for request in requests for name in _numeric_names(request)]
    coded = [name for name in dict.fromkeys(numeric) if name in sources.codings]
    sources = sources.load([name for name in numeric if name not in coded], [*labelled, *coded, *grouping])
    levels = dict(earlier)
    codes = {index: _label_codes(index, sources, levels) for index in labelled}
    numbers = replace(sources, given=sources.given | {name: _coded(name, sources, levels) for name in coded})
    return [_sheet(request, numbers, codes, levels, earlier) for request in requests], sources, levels


def _numeric_names(request: Request) -> list[str]:
    return [
        *(symbol.name for symbol in request.variable.symbols),
        *request.variable.columns,
        *request.flags.values(),
        *filter(None, [request.high]),
    ]


def _spread_vector(variable: Observed, sources: Sources) -> None:
    """Give each element of a vector its own source."""
    if not variable.is_vector:
        return
    value, size = sources.given.get(variable.name), len(variable.symbols)
    is_named = (
        isinstance(value, list | tuple)
        and sources.table is not None
        and all(isinstance(v, str) for v in value)
    )
    columns: Any = (
        value if is_named else () if value is None else np.atleast_2d(as_numbers(value, variable.name)).T
    )
    if len(columns) != size:
        raise Error(
            f"{variable.name} has {size} elements. Give that many numbers, rows of that many, or column names."
        )
    sources.given |= {symbol.name: column for symbol, column in zip(variable.symbols, columns, strict=True)}


def _label_codes(index: str, sources: Sources, levels: Levels) -> Codes:
    factor = sources.factor(index)
    levels[index] = tuple(dict.fromkeys([*levels.get(index, ()), *factor.levels]))
    place = {label: code for code, label in enumerate(levels[index])}
    return np.array([*(place[label] for label in factor.levels), -1])[factor.codes]


def _coded(name: str, sources: Sources, levels: Levels) -> Floats:
    """The numbers of a column of labels. One label serves for every row."""
    codes = _label_codes(name, sources, levels)
    is_one = sources.column_of(name) is None and np.isscalar(sources.given[name])
    numbers = sources.codings[name].of_levels(levels[name], must_occur=not is_one)
    return np.asarray(numbers[codes[0] if is_one else codes])


def unpaired(index: str) -> Error:
    return Error(
        f"The variables with the index {index} are paired row by row, so they must have the same length."
    )


def _row_codes(index: str, variable: Observed, count: int, levels: Levels, earlier: Levels) -> Codes:
    if index not in (variable.index, ROW_INDEX):
        raise Error(
            f"{variable.name} depends on the groups of {index}. Pass each row's label: {index}=[...]."
        )
    start = len(earlier.get(index, ()))
    if len(levels.get(index, ())) not in (start, start + count):
        raise unpaired(index)
    levels[index] = (*earlier.get(index, ()), *map(str, range(start, start + count)))
    return np.arange(start, start + count)


def _sheet(
    request: Request, sources: Sources, labelled: dict[str, Codes], levels: Levels, earlier: Levels
) -> _Sheet:
    variable = request.variable
    numbers = {name: sources.numbers(name) for name in _numeric_names(request)}
    count = max(numbers[name].size for name in (variable.symbol.name, request.high) if name)
    numbers = {name: values if values.ndim else np.full(count, values) for name, values in numbers.items()}
    codes = {
        index: labelled[index] if index in labelled else _row_codes(index, variable, count, levels, earlier)
        for index in variable.groupings
    }
    require_one_shape([*numbers.values(), *codes.values()], [*numbers, *codes])
    if request.high:
        _check_intervals(variable.name, numbers[variable.name], numbers[request.high])
    complete = np.logical_and.reduce([*(v == v for v in numbers.values()), *(c >= 0 for c in codes.values())])
    if not complete.any():
        raise request.refuse_empty(count)
    return _Sheet(request, numbers, codes, complete)


def _check_intervals(name: str, low: Floats, high: Floats) -> None:
    for is_faulty, cause in (
        (np.isnan(low) != np.isnan(high), "has one end missing. For an open end write inf or -inf"),
        ((low > high) | (low == np.inf) | (high == -np.inf), "holds no number. Give the lower end first"),
    ):
        for row in np.flatnonzero(is_faulty):
            raise Error(f"The interval of {name} from {low[row]:g} to {high[row]:g} (row {row + 1}) {cause}.")


def _by_ends(sheet: _Sheet, kept: Flags) -> dict[Censoring, Flags]:
    """An interval with one end is a censored value, whose tail may have a formula."""
    variable, name = sheet.request.variable, str(sheet.request.high)
    low, high, (least, greatest) = sheet.numbers[variable.name], sheet.numbers[name], variable.span
    exact = low == high
    right = (high == np.inf) & (least < low) & (low < greatest)
    left = (low <= least) & (least < high) & (high < greatest)
    sheet.numbers[variable.name] = np.where(left, high, low)
    return {
        None: kept & exact,
        "right": kept & right,
        "left": kept & left,
        "both": kept & ~(exact | right | left),
    }


def _cells(sheets: list[_Sheet], sources: Sources, grouping: Sequence[str]) -> tuple[Codes, dict[str, Any]]:
    """Each row's data set, -1 if it has none, and the labels of the data sets that have a complete row."""
    factors = [sources.factor(name) for name in grouping]
    lengths = [*(sheet.complete for sheet in sheets), *(factor.codes for factor in factors)]
    require_one_shape(lengths, [*(sheet.request.variable.name for sheet in sheets), *grouping])
    cells, examples = cross(factors)
    useful = np.logical_or.reduce([sheet.complete for sheet in sheets]) & (cells >= 0)
    occurs = np.bincount(cells[useful], minlength=len(examples)) > 0
    if not occurs.any():
        raise Error(
            f"No complete row has a label in {', '.join(grouping)}. Check the data, or leave out by=."
        )
    renumbered = np.append(np.where(occurs, np.cumsum(occurs) - 1, -1), -1)
    keys = {
        name: factor.take(examples[occurs]).values for name, factor in zip(grouping, factors, strict=True)
    }
    return renumbered[cells], keys


def _batches(
    sheet: _Sheet, cells: Codes | None, size: int, source: str | None
) -> tuple[tuple[Batch, ...], DataUsed]:
    request, kept = sheet.request, sheet.complete if cells is None else sheet.complete & (cells >= 0)
    parts: dict[Any, Any] = _by_ends(sheet, kept) if request.high else {None: kept}
    for side, name in request.flags.items():
        flags = sheet.numbers.pop(name)
        if np.any(kept & (flags != 0) & (flags != 1)) or np.any((flags == 1) & kept & ~parts[None]):
            raise Error(
                f"{name} must be True or False (1 or 0) in each row, and no row is censored on both sides."
            )
        parts[side], parts[None] = kept & (flags == 1), parts[None] & (flags == 0)
    batches = tuple(_batch(sheet, side, rows, cells, size) for side, rows in parts.items() if rows.any())
    n = sum(batch.n for batch in batches)
    dropped = len(kept) - n if cells is None else np.bincount(cells[~kept & (cells >= 0)], minlength=size)
    censored = int(sum(np.sum(batch.n) for batch in batches if batch.censoring))
    return batches, DataUsed(request.variable.name, n, dropped, censored, source=source)


def _batch(sheet: _Sheet, censoring: Any, kept: Flags, cells: Codes | None, size: int) -> Batch:
    # Either way of picking rows copies them, so that the caller's later changes do not reach the posterior.
    rows: Any = kept
    if cells is not None:
        rows = np.flatnonzero(kept)[np.argsort(cells[kept], kind="stable")]
    numbers = {name: values[rows] for name, values in sheet.numbers.items()}
    codes = {index: each[rows] for index, each in sheet.codes.items()}
    batch = Batch(sheet.request.variable, Sums(0), numbers, codes, censoring)
    batch.cells, batch.kept = (None, kept) if cells is None else (cells[rows], None)
    return summed(batch, lambda row: f"row {np.arange(len(kept))[rows][row] + 1}", size)
