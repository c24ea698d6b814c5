"""What a printout says where the data leave some coefficients to their prior."""

from itertools import compress

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import listing
from exactbayes.formulas.layout import Layout
from exactbayes.formulas.writing import Writer
from exactbayes.linear.coding import Columns
from exactbayes.linear.identifiability import collinear, separating


def prior_decides(writer: Writer, columns: Columns) -> list[str]:
    layout, notes = writer.layout, []
    labels = [each.label for each in writer.predictors]
    x = np.array([columns.value(*each.parts) for each in writer.predictors]).reshape(-1, len(columns))
    x -= x.mean(axis=1, keepdims=True)
    x /= np.maximum(np.sqrt((x * x).mean(axis=1, keepdims=True)), 1e-300)
    if labels and (named := list(compress(labels, collinear(x.T)))):
        notes.append(
            f"The data cannot tell apart the coefficients of {listing(named)}, which are collinear or "
            "constant: the prior decides there."
        )
    if layout.family.parameter != "sigma" and (found := separating(_rising(layout, columns, x.T))).any():
        named = list(compress(labels, found[: len(labels)])) or writer.intercepts
        notes.append(
            f"There is separation in {listing(named)}: the likelihood rises without end as the "
            f"coefficient{'s grow' if len(named) > 1 else ' grows'}, so the prior decides there."
        )
    for group in layout.groups if layout.family.parameter == "sigma" else ():
        if None in group.effects and len(columns.factors[group.column].levels) == len(columns):
            notes.append(f"{group.label} has one row a group, so the prior decides between its sd and sigma.")
    return notes


def _rising(layout: Layout, columns: Columns, x: Floats) -> Floats:
    """Rows of the predictors and then the intercepts. A row's likelihood never falls as all of its own rise."""
    y = columns.numbers[layout.response]
    if layout.kind == "ordinal":
        cuts, level = np.eye(len(layout.outcomes) - 1), y.astype(np.intp)
        above, below = level > 0, level < len(cuts)
        return np.block([[x[above], -cuts[level[above] - 1]], [-x[below], cuts[level[below]]]])
    rows = np.column_stack([x, np.ones(len(y))])
    has_events = (layout.option(columns, "event") if layout.is_survival else y) > 0
    has_room = y < layout.option(columns, "trials") if layout.kind == "binomial" else np.full(len(y), True)
    return np.vstack([rows[has_events], -rows[has_room]])
