"""The cuts of an ordinal variable rise. Where their priors do not see to that, it truncates them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from exactbayes.models.graph.variables import Parameter, Variable
from exactbayes.models.symbolic import Expr, names_in, sign_of, to_sympy
from exactbayes.notation import draws_in


@dataclass(frozen=True)
class Order:
    """`gaps` must be positive: each is the width of a level, by its rank. `users` are drawn with just these cuts.

    `is_exchangeable` if the cuts are parameters with one and the same prior, so that all orders are equally likely.
    """

    cuts: tuple[Expr, ...]
    gaps: Mapping[int, Expr]
    users: list[str]
    is_exchangeable: bool

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name.partition("[")[0] for gap in self.gaps.values() for name in names_in(gap))

    @property
    def places(self) -> dict[str, float]:
        """Rising shares, for the parameters that one cut alone has. Chance would seldom put many cuts in order."""
        uses = Counter(name for cut in self.cuts for name in names_in(cut))
        ranked = enumerate(map(names_in, self.cuts), 1)
        return {name: k / (len(self.cuts) + 1) for k, own in ranked for name in own if uses[name] == 1}


def orders_of(parameters: Mapping[str, Parameter], observed: Iterable[Variable]) -> tuple[Order, ...]:
    orders: dict[tuple[Expr, ...], Order] = {}
    for variable in (*parameters.values(), *observed):
        for draw in (each for each in draws_in(variable.plain_node) if each.family == "Ordinal"):
            cuts = to_sympy(draw.arguments[1], variable.scope)
            gaps = {k: b - a for k, (a, b) in enumerate(pairwise(cuts), 2) if sign_of(b - a) <= 0}
            order = orders.get(cuts) or Order(cuts, gaps, [], _are_alike(cuts, parameters))
            if any(name not in parameters or parameters[name].index for name in order.names):
                raise draw.arguments[1].refuse(
                    "Cuts that differ between rows must rise by their form, as in [c, c + exp(d)]."
                )
            order.users.extend([variable.name] if draw is variable.plain_node else [])
            orders |= {cuts: order} if gaps else {}
    return tuple(orders.values())


def _are_alike(cuts: tuple[Expr, ...], parameters: Mapping[str, Parameter]) -> bool:
    own = [parameters[cut.name] for cut in set(cuts) if cut.is_Symbol and cut.name in parameters]
    if len(own) < len(cuts) or not all(each.law and not each.law.has_atoms for each in own):
        return False
    return all(each.law is own[0].law or each.node == own[0].node for each in own)


def known_log_chance(orders: tuple[Order, ...]) -> float | None:
    """The log of the priors' chance that the cuts rise, if symmetry gives it."""
    cuts = [cut for order in orders for cut in order.cuts]
    if len(set(cuts)) < len(cuts) or not all(order.is_exchangeable for order in orders):
        return None
    return -sum(math.lgamma(len(order.cuts) + 1) for order in orders)
