"""Dirichlet shares that are not conjugate to their data, as independent beta variables (stick breaking)."""

from dataclasses import replace

import sympy as sp

from exactbayes.models.general.problem import Problem, Unknown
from exactbayes.models.general.terms import Term, terms_of
from exactbayes.models.graph.standards import STANDARDS
from exactbayes.models.symbolic import Quantity, to_node, to_sympy
from exactbayes.notation import Node


def broken_into_sticks(problem: Problem, vector: Unknown) -> tuple[Problem, dict[str, Node]]:
    """The problem in the sticks, and each share in terms of them."""
    weights = to_sympy(vector.variable.plain_node.children[-1], vector.variable.scope)
    unknowns = {name: each for name, each in problem.unknowns.items() if name != vector.name}
    shares, left, priors = {}, sp.S.One, []
    for k, share in enumerate(vector.symbols[:-1]):
        stick = Quantity(f"stick {share.name}", (0.0, 1.0))
        prior = Term(
            STANDARDS["Beta"](weights[k], sp.Add(*weights[k + 1 :])).log(stick), vector.prior.rows, stick.name
        )
        unknowns[stick.name] = replace(
            vector, name=stick.name, symbols=(stick,), prior=prior, low=0.0, high=1.0
        )
        shares[share], left = left * stick, left * (1 - stick)
        priors += terms_of(prior.log, prior.rows, stick.name)
    shares[vector.symbols[-1]] = left
    terms = [
        replace(term, log=term.log.xreplace(shares)) for term in problem.terms if term.owner != vector.name
    ]
    conditions = tuple(replace(term, log=term.log.xreplace(shares)) for term in problem.conditions)
    known = {share.name: to_node(value) for share, value in shares.items()}
    return replace(problem, unknowns=unknowns, terms=(*terms, *priors), conditions=conditions), known
