"""How the law of an expression depends on some of its names, where location and scale tell."""

from collections.abc import Mapping
from typing import Any

from exactbayes.laws.algebra.arithmetic import split_by_sources
from exactbayes.laws.algebra.solver import Solver
from exactbayes.laws.algebra.terms import Apply, Product, Term, sources_of
from exactbayes.laws.algebra.translation import Translator
from exactbayes.laws.law import Law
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
        term = split_by_sources(term, term.sources - moving)[2]
        if not term.sources & moving:
            return True
        if not _is_one_to_one(term):
            return None
        term = term.children[0]
    return True


def _is_one_to_one(term: Term) -> bool:
    if isinstance(term, Product) and len(term.factors) == 1:
        return term.children[0].bounds[0] >= 0 or term.factors[term.children[0]] % 2 == 1
    return isinstance(term, Apply) and term.name in _ONE_TO_ONE
