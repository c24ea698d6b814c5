"""What a printout says where the data leave some coefficients to their prior."""

from itertools import compress

import numpy as np

from exactbayes.arrays import Flags, Floats
from exactbayes.data import listing
from exactbayes.errors import Error
from exactbayes.formulas.identifiability import collinear, on_one_plane, separating
from exactbayes.formulas.layout import ModelFrame
from exactbayes.formulas.writing import Writer, design_of
from exactbayes.linear.coding import Columns


def require_identified(writer: Writer, columns: Columns) -> None:
    """Centres are rounded, so to the model itself such columns would seem to differ a little."""
    flat = [each for each in writer.predictors if writer.priors[each.label] == "flat"]
    if writer.is_centred and flat and (found := collinear(design_of(flat, columns))).any():
        raise Error(
            f"The posterior is improper: {listing([each.label for each in compress(flat, found)])} are collinear, and "
            "have flat priors. Give them proper priors, or leave one out."
        )


def require_scatter(writer: Writer, columns: Columns) -> None:
    """If k of n rows lie on a plane of rank r, Student's posterior near sigma = 0 is as sigma^((n - k) df + r - k).

    Rows of high leverage can hide that plane from the engine's search."""
    layout = writer.layout
    if layout.kind != "student" or layout.groups or writer.given or "weights" in layout.given:
        return
    y = columns.numbers[layout.response]
    x = np.column_stack([np.ones(len(y)), design_of(writer.predictors, columns)])
    k = int((exact := on_one_plane(x, (y - y.mean()) / (y.std() or 1))).sum())
    if (
        0 < k < len(y)
        and (len(y) - k) * layout.options.get("df", 4) + np.linalg.matrix_rank(x[exact]) - k <= -1
    ):
        raise Error(
            f"The posterior of sigma is improper: the formula fits {k} of the {len(y)} values of {layout.response} "
            "exactly. Use a larger df, or a prior for sigma that keeps away from 0, such as a lognormal."
        )


def require_residuals(writer: Writer, columns: Columns) -> None:
    """To the engine, a posterior that piles up without end at sigma = 0 looks like rounding."""
    if (layout := writer.layout).family.parameter == "sigma" and len(columns) > len(writer.predictors) + 1:
        y = columns.numbers[layout.response]
        y = np.log(y) if layout.kind == "lognormal" else y
        x = np.column_stack([design_of(writer.predictors, columns), (y - y.mean()) / (y.std() or 1)])
        if (found := collinear(x))[-1]:
            named = listing([each.label for each in compress(writer.predictors, found)] or ["Intercept"])
            raise Error(
                f"The posterior of sigma is improper: {layout.response} is an exact function of {named}."
            ) from None


def prior_decides(writer: Writer, columns: Columns) -> list[str]:
    layout, notes = writer.layout, []
    labels, x = [each.label for each in writer.predictors], design_of(writer.predictors, columns)
    if labels and (named := list(compress(labels, collinear(x)))):
        notes.append(
            f"The data cannot tell apart the coefficients of {listing(named)}, which are collinear or constant: the "
            "prior decides there."
        )
    if (
        layout.family.parameter != "sigma"
        and (found := _separated(_rising(layout, columns, x), len(labels))).any()
    ):
        intercepts = (
            writer.intercepts if layout.is_survival else compress(writer.intercepts, found[len(labels) :])
        )
        named = list(compress(labels, found)) or list(intercepts)
        notes.append(
            f"There is separation in {listing(named)}: the likelihood rises without end as the "
            f"coefficient{'s grow' if len(named) > 1 else ' grows'}, so the prior decides there."
        )
    if len(layout.edges) > 2:
        times = columns.numbers[layout.response][layout.option(columns, "event") == 1]
        counts = np.bincount(np.searchsorted(layout.edges, times) - 1, minlength=len(writer.intercepts))
        if named := list(compress(writer.intercepts, counts == 0)):
            notes.append(f"There is no event in the time of {listing(named)}, so the prior decides there.")
    for group in layout.groups if layout.family.parameter == "sigma" else ():
        if None in group.effects and len(columns.factors[group.column].levels) == len(columns):
            notes.append(f"{group.label} has one row a group, so the prior decides between its sd and sigma.")
    return notes


def _separated(rows: Floats, slopes: int) -> Flags:
    """The columns that separate alone, and any that do so together without those. The intercepts follow the slopes."""
    found, intercepts = separating(rows), range(slopes, rows.shape[1])
    alone = np.zeros_like(found)
    for k in np.flatnonzero(found[:slopes]):
        alone[k] = separating(rows[:, [k, *intercepts]])[0]
    if alone.any():
        found[~alone] = separating(rows[:, ~alone])
    return found


def _rising(layout: ModelFrame, columns: Columns, x: Floats) -> Floats:
    """Rows of the predictors and then the intercepts. A row's likelihood never falls as all of its own rise."""
    y = columns.numbers[layout.response]
    if layout.kind == "ordinal":
        cuts, level = np.eye(len(layout.outcomes) - 1), y.astype(np.intp)
        above, below = level > 0, level < len(cuts)
        return np.block([[x[above], -cuts[level[above] - 1]], [-x[below], cuts[level[below]]]])
    rows = np.vstack([x.T, np.ones(len(y))])
    has_events = (layout.option(columns, "event") if layout.is_survival else y) > 0
    has_room = y < layout.option(columns, "trials") if layout.kind == "binomial" else np.full(len(y), True)
    return np.hstack([rows.compress(has_events, axis=1), -rows.compress(has_room, axis=1)]).T
