"""`selected`: a draw that is kept with a weight which depends on the band that it falls in."""

import numpy as np
from scipy import special

from exactbayes.notation.evaluation import number_in
from exactbayes.notation.nodes import Binary, Call, Items, Node, Number, has_draw

SELECTED = "selected"
_FORMS = "selected(law, cuts=[...], weights=[...]) or selected(law, se=, p=[...], weights=[...], sides=)"


def resolve_selection(call: Call, positional: list[Node], keywords: dict[str, Node]) -> Call:
    """The canonical form has rising cuts, and a weight for each band from the lowest. A cut ends the band below it."""
    given = dict(zip(("law", "cuts", "weights"), positional, strict=False)) | keywords
    forms = ({"law", "cuts", "weights"}, {"law", "se", "p", "weights", "sides"})
    if given.keys() not in forms or len(given) != len(positional) + len(keywords):
        raise call.refuse(f"These arguments do not fit. Write {_FORMS}.")
    law, steps, weights = given["law"], given.get("cuts") or given["p"], given["weights"]
    if (
        not (isinstance(steps, Items) and isinstance(weights, Items))
        or len(weights.items) != len(steps.items) + 1
    ):
        raise call.refuse(
            "Write the steps and the weights out as lists, with one weight more than there are steps."
        )
    if not has_draw(law):
        raise law.refuse("Write the family call inside selected(...): a name is one draw already made.")
    for each in filter(has_draw, (steps, weights, given.get("se", steps))):
        raise each.refuse("Give this draw a name on a line of its own.")
    if "p" in given:
        steps, weights = _by_significance(given["se"], steps, weights, given["sides"])
    return Call(SELECTED, (law, steps, weights), span=call.span)


def _by_significance(se: Node, levels: Items, weights: Items, sides: Node) -> tuple[Items, Items]:
    """The weights run from the most significant band. A one-sided test is for a positive effect."""
    if sides not in (Number(1), Number(2)):
        raise sides.refuse("sides is 1 or 2.")
    p = np.atleast_1d(number_in(levels))
    if not np.all(np.diff([0, *p, 1]) > 0):
        raise levels.refuse("The p-values must be numbers between 0 and 1 that rise.")
    is_two_sided = sides == Number(2)
    scores = (-special.ndtri(p[::-1] / (1 + is_two_sided))).tolist()
    bands = weights.items[::-1]
    if is_two_sided:
        scores, bands = [-each for each in scores[::-1]] + scores, weights.items[:-1] + bands
    cuts = tuple(Binary("*", Number(each), se, span=levels.span) for each in scores)
    return Items(cuts, span=levels.span), Items(bands, span=weights.span)
