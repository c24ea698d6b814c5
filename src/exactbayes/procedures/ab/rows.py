"""A table with a row for each visitor, as the summaries of an A/B test's arms."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from exactbayes.arrays import Floats, plain
from exactbayes.data import Table, as_numbers, find_label, listing
from exactbayes.errors import Error, suggest
from exactbayes.notation import Binary, Call, Name, Number
from exactbayes.procedures.ab.arms import LETTERS
from exactbayes.procedures.ab.covariates import Adjustment, adjustment
from exactbayes.procedures.ab.outcomes import Units
from exactbayes.procedures.inputs.checks import BY_POSITION, BatchIndex, refuse_given
from exactbayes.procedures.inputs.resolver import TOO_LITTLE, TableColumns
from exactbayes.procedures.inputs.samples import Samples, chosen_levels, left_out, success_among
from exactbayes.results import DataUsed

KINDS = ("rate", "count", "mean", "rating", "revenue")
_MOST_STARS = 101
# Below any purchase, so that a value over the greater of the two is 1 for a purchase and 0 for none.
_LEAST_PURCHASE = 1e-100


class ArmData(NamedTuple):
    """`summaries` are named as `abtest` takes them.

    Where segments were left out for their outcomes, `unselected` has them too.
    """

    summaries: dict[str, Any]
    labels: Sequence[str] | None
    rows: BatchIndex
    used: Sequence[DataUsed] | None
    units: Units | None = None
    adjustment: Adjustment | None = None
    unselected: "ArmData | None" = None


def summarise_rows(
    columns: TableColumns,
    given: dict[str, Any],
    value: Any,
    kind: Any,
    success: Any,
    stars: Any,
    shape: Any,
    group: Any,
    levels: Any,
    control: Any,
    unit: Any,
    covariates: Sequence[str],
) -> ArmData:
    """The arguments are those of `abtest`, with its summaries in `given`."""
    if group is None:
        raise Error(
            f"With data=, name the column of arms as group=. The columns are {listing(columns.table.columns)}."
        )
    group, kind = columns.name_of(group, "group"), kind or ("mean" if covariates else "rate")
    if kind not in KINDS:
        raise Error(f"kind= is one of {', '.join(KINDS)}, not {kind}.{suggest(str(kind), KINDS)}")
    if unit not in (None, "row", "trial"):
        raise Error(
            f'unit= says what is independent: each "row", or each "trial" within the rows. Not {unit!r}.'
        )
    if value is None and given.keys() == {"successes"}:
        value = given.pop("successes")
    if value is not None:
        refuse_given("with value=", **given)
    refuse_given("except with the outcomes of a rate", success=None if kind == "rate" and value else success)
    if covariates and (kind != "mean" or value is None):
        raise Error(
            'covariates= adjusts the mean of a column. Give value= with kind="mean", which also serves for '
            "outcomes of 0 and 1, counts and revenue once each arm has some hundreds of rows."
        )
    if levels is not None:
        refuse_given("with levels=, whose first is the control", control=control)

    def read(least: float, covariates: Sequence[str] = ()) -> ArmData:
        """A segment is left out where an arm has no more than `least` purchases, or squares about its mean."""
        if value is None:
            found = _of_totals(columns, given, group, levels, least)
        elif kind in ("rate", "rating"):
            found = _of_labels(columns, columns.name_of(value, "value"), kind, success, stars, group, levels)
        elif kind == "mean":
            found = _of_means(columns, columns.name_of(value, "value"), covariates, group, levels, least)
        else:
            found = _of_amounts(columns, columns.column(value, "value"), kind, group, levels, least)
        if unit == "trial":
            refuse_given(f"with a {kind} in each row", unit=None if found.units or kind == "rate" else unit)
            found = found._replace(units=None)
        return found if levels is not None else _with_control(found, control, group)

    # With no more purchases than this, an arm's mean purchase is infinite.
    fewest = 1.0 if shape is None else 1 / float(BY_POSITION.positive(shape, "shape"))
    found = read(0.0 if kind == "mean" else fewest, covariates)
    is_selected = any(each.variable.endswith(TOO_LITTLE) for each in found.used or ())
    return found._replace(unselected=read(-np.inf)) if is_selected else found


def _with_control(found: ArmData, control: Any, group: str) -> ArmData:
    labels = list(found.labels or ())
    if control is None:
        if len(labels) < 2 or [label.casefold() for label in labels] == list(LETTERS[: len(labels)]):
            return found
        raise Error(
            f"Lift has a direction, so say which level of {group} is the control, as control=, or give them all in "
            f"order as levels=. They are {listing(labels)}."
        )
    first = find_label(control, labels, group)
    order = [first, *(i for i in range(len(labels)) if i != first)]
    axes = {"ratings": -2}
    summaries = {
        k: v if k == "stars" else np.take(v, order, axes.get(k, -1)) for k, v in found.summaries.items()
    }
    used = list(found.used or ())
    used[: len(order)] = [used[i] for i in order]
    units = found.units and Units(*np.take(found.units, order, -1))
    adjusted = found.adjustment and Adjustment(found.adjustment[0], *np.take(found.adjustment[1:], order, -1))
    return ArmData(summaries, [labels[i] for i in order], found.rows, used, units, adjusted)


def _stacked(samples: Samples, statistic: str, variable: int = 0) -> Floats:
    return np.stack([getattr(moments, statistic)[..., variable] for moments in samples.moments], axis=-1)


def _sizes(samples: Samples) -> Any:
    return np.stack([moments.n for moments in samples.moments], axis=-1)


def _least(samples: Samples, variable: int = 0) -> Any:
    return _stacked(samples, "minimum", variable).min(axis=-1)


def _of_totals(
    columns: TableColumns, given: dict[str, Any], group: str, levels: Any, fewest: float
) -> ArmData:
    if not given or given.keys() - {"successes", "trials", "counts", "exposure", "revenue"}:
        raise Error(
            "With data=, name the outcome's column as value=, or columns of totals, such as successes and trials."
        )
    totals = {role: columns.column(name, role) for role, name in given.items()}
    is_rate = given.keys() >= {"successes", "trials"}
    failures = [Binary("-", totals["trials"], totals["successes"])] if is_rate else []
    least = fewest if "revenue" in given else -np.inf
    samples = columns.groups(
        [*totals.values(), *failures], group, levels, usable=lambda cells: cells.total[:, 0] > least
    )
    if failures:
        samples.rows.require(
            _least(samples, -1) >= 0,
            "a row has more successes than trials. If a trial can have several, give counts= and exposure=.",
        )
    for place, each in enumerate(totals.values()):
        samples.rows.require(_least(samples, place) >= 0, "{} cannot be negative.", each.id)
    summaries = {role: _stacked(samples, "total", place) for place, role in enumerate(given)}
    # The columns come in the order of `abtest`'s arguments. Revenue, where there is any, is the total compared.
    roles = list(given)
    size = next((roles.index(role) for role in ("trials", "exposure") if role in roles), None)
    units = (
        None if size is None else _units(samples, roles.index("revenue") if "revenue" in roles else 0, size)
    )
    return ArmData(summaries, samples.levels, samples.rows, samples.used, units)


@np.errstate(all="ignore")
def _units(samples: Samples, y: int, x: int) -> Units:
    n = _sizes(samples)
    scatter = np.stack([moments.scatter for moments in samples.moments], axis=-3)
    size = _stacked(samples, "total", x)
    ratio = _stacked(samples, "total", y) / size
    residual = scatter[..., y, y] - 2 * ratio * scatter[..., x, y] + ratio**2 * scatter[..., x, x]
    return Units(n, residual, scatter[..., x, x] / size + size / n)


def _of_means(
    columns: TableColumns, value: str, covariates: Sequence[str], group: str, levels: Any, least: float
) -> ArmData:
    if {value, group} & set(covariates):
        raise Error(f"covariates= are earlier measurements, so they cannot include {value} or {group}.")
    nodes = [Name(name) for name in (value, *covariates)]
    samples = columns.groups(
        nodes, group, levels, usable=lambda cells: (cells.n > 2) & (cells.squares[:, 0] > least)
    )
    n = _sizes(samples)
    sds = np.sqrt(_stacked(samples, "squares") / np.maximum(n - 1, 1))
    adjusted = adjustment(samples, value, covariates) if covariates else None
    summaries = {"means": _stacked(samples, "mean"), "sds": sds, "n": n}
    return ArmData(summaries, samples.levels, samples.rows, samples.used, adjustment=adjusted)


def _of_amounts(
    columns: TableColumns, value: Name, kind: str, group: str, levels: Any, fewest: float
) -> ArmData:
    bought = Binary("/", value, Call("max", (value, Number(_LEAST_PURCHASE))))
    nodes, least = ([value, bought], fewest) if kind == "revenue" else ([value], -np.inf)
    samples = columns.groups(
        nodes, group, levels, whole=kind == "count", usable=lambda cells: cells.total[:, -1].round() > least
    )
    n, total = _sizes(samples), _stacked(samples, "total")
    samples.rows.require(_least(samples) >= 0, "{} is a {} and cannot be negative.", value.id, kind)
    if kind == "count":
        samples.rows.require(
            _stacked(samples, "whole").all(axis=-1), "{} is a count and must hold whole numbers.", value.id
        )
        units = Units(n, _stacked(samples, "squares"), np.ones(n.shape))
        return ArmData({"counts": total, "exposure": n}, samples.levels, samples.rows, samples.used, units)
    summaries = {"successes": _stacked(samples, "total", 1).round(), "trials": n, "revenue": total}
    summaries["shape"] = _purchase_shape(summaries["successes"], n, total, _stacked(samples, "squares"))
    return ArmData(summaries, samples.levels, samples.rows, samples.used)


@np.errstate(all="ignore")
def _purchase_shape(buyers: Floats, n: Floats, total: Floats, squares: Floats) -> Floats:
    """(mean/sd)^2 of each arm's purchases. One degree of freedom at the exponential's 1 steadies small arms."""
    relative_squares = squares * (buyers / total) ** 2 - buyers * (1 - buyers / n)
    return np.where(buyers > 1, buyers / (np.maximum(relative_squares, 0) + 1), 1.0)


def _of_labels(
    columns: TableColumns, value: str, kind: str, success: Any, stars: Any, group: str, levels: Any
) -> ArmData:
    counted = columns.tally({"group": group, "value": value})
    chosen, outcomes = chosen_levels(counted.levels[0], levels, group), counted.levels[1]
    counts, labels = counted.counts[..., chosen, :], [counted.levels[0][i] for i in chosen]
    dropped = counted.dropped
    if kind == "rating":
        seen = _numbers_of(outcomes, columns.table, value)
        rated = ~np.isnan(seen)
        dropped += int(counts[..., ~rated].sum())
        counts, seen = counts[..., rated], seen[rated]
    n = counts.sum(axis=-1)
    used = [
        DataUsed(label, plain(n[..., i].astype(int)), source=columns.source) for i, label in enumerate(labels)
    ]
    used += left_out(dropped, columns.source)
    if kind == "rating":
        return ArmData(_by_star(counts, seen, stars, value), labels, counted.rows, used)
    if success is None and len(outcomes) > 2:
        raise Error(
            f"{value} has {len(outcomes)} different values. For a rate, say which counts with success=; "
            f"otherwise give kind=, one of {', '.join(KINDS[1:])}."
        )
    return ArmData(
        {"successes": counts @ success_among(outcomes, success, value)[1], "trials": n},
        labels,
        counted.rows,
        used,
    )


def _numbers_of(levels: Sequence[str], table: Table, name: str) -> Floats:
    """The number that each level of a column stands for, such as the code behind a survey's label, or NaN."""
    cells = table.moments(name, by=name, spread=False)
    if not len(cells.n):
        raise Error(f"Too few rows: none has a value of {name}.")
    BatchIndex(cells.groups).require(
        cells.minimum == cells.maximum, "that one label stands for several ratings."
    )
    numbers = dict(zip(cells.keys[name], cells.minimum[:, 0], strict=True))
    return np.array([numbers.get(level, np.nan) for level in levels])


def _by_star(counts: Floats, seen: Floats, stars: Any, name: str) -> dict[str, Any]:
    """By default the scale runs in whole steps from 1, or from below if ratings do, to 5 or the highest rating."""
    if stars is None:
        low, high = min(1, seen.min()), max(5, seen.max())
        stars = np.arange(low, high + 1) if high - low < _MOST_STARS else seen[:1]
    stars = np.atleast_1d(as_numbers(stars, "stars"))
    places = seen[:, None] == stars
    if not places.any(axis=1).all():
        stray = seen[places.any(axis=1).argmin()]
        raise Error(
            f"{name} has the rating {stray:g}, which is not on the scale. List the possible ratings as stars=."
        )
    return {"ratings": counts @ places, "stars": stars}
