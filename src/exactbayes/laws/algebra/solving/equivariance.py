"""How the law of an expression depends on some of its names, where location and scale tell."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from exactbayes.laws.algebra.expressions.arithmetic import apply, split_by_sources
from exactbayes.laws.algebra.expressions.substitution import substitute
from exactbayes.laws.algebra.expressions.terms import Apply, Product, Term, Value, sources_of
from exactbayes.laws.algebra.solving.sharing import variables
from exactbayes.laws.algebra.solving.solver import Solver
from exactbayes.laws.algebra.solving.translation import Translator
from exactbayes.laws.law import Law
from exactbayes.laws.tolerances import SAME
from exactbayes.notation import Name, Node
from exactbayes.numerics.logs import quiet

_ONE_TO_ONE = ("exp", "log", "logistic", "logit")


@quiet
def moves_with(node: Node, unknown: Mapping[str, Law], known: Mapping[str, Any]) -> bool | None:
    """False if the unknown names cancel, True if they shift or stretch a law that is free of them, else None.

    The law of an unknown name only says what values it may take.
    """
    translator = Translator({**known, **unknown}, Solver())
    moving = frozenset().union(*(sources_of(translator.value(Name(name))) for name in unknown))
    term = translator.value(node)
    if not sources_of(term) & moving:
        return False
    while term.sources - moving:
        shift, factor, term = split_by_sources(term, term.sources - moving)
        if not term.sources & moving:
            # A factor that is only a sign leaves a symmetric law as it is.
            return True if _varies(shift) or _varies(apply("abs", factor)) else None
        if not _is_one_to_one(term):
            return None
        term = term.children[0]
    return True


def _varies(value: Value) -> bool:
    if not isinstance(value, Term):
        return False
    rng = np.random.default_rng(0)
    seen = substitute(value, {each: each.law.rvs(64, rng) for each in variables(value)})
    return isinstance(seen, Term) or not np.ptp(seen) <= 100 * SAME * np.max(abs(seen))


def _is_one_to_one(term: Term) -> bool:
    if isinstance(term, Product) and len(term.factors) == 1:
        return term.children[0].bounds[0] >= 0 or term.factors[term.children[0]] % 2 == 1
    return isinstance(term, Apply) and term.name in _ONE_TO_ONE
