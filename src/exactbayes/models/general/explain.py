"""The steps that the solver took, for `explain`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import sympy as sp

from exactbayes.data import listing
from exactbayes.laws import Law
from exactbayes.models.explain import PROPORTIONAL, Line, density_of, exponentiated, formula, step, words
from exactbayes.models.general.block import Block
from exactbayes.models.general.collapse import Collapse
from exactbayes.models.general.solution import Cases, Solution
from exactbayes.models.symbolic import constant, names_in
from exactbayes.notation import Name
from exactbayes.results import Step

if TYPE_CHECKING:
    from exactbayes.models.general.posterior import GeneralPosterior

_MOST_LISTED = 6
_HOW = {
    "quadrature": "by adaptive quadrature in logarithms",
    "enumeration": "by adding over its values",
    "quasi-Monte Carlo": "by randomised quasi-Monte Carlo with importance sampling",
}


def general_steps(posterior: GeneralPosterior) -> list[Step]:
    laws = {name: posterior[name] for name in posterior.headline[:_MOST_LISTED]}
    return [
        *_steps(posterior.solution),
        step("Posterior", (_result(name, law) for name, law in laws.items())),
    ]


def _result(name: str, law: Law) -> Line:
    if law.method == "closed form":
        return words(f"{name} given the data is {law}")
    return words(f"{name} has mean {law.mean():.6g} and standard deviation {law.std():.6g}")


def _steps(solution: Solution) -> Iterator[Step]:
    parts = [part for part in solution.parts if part.elements]
    if len(parts) > 1:
        groups = [f"({listing(sorted(part.elements))})" for part in parts]
        yield step(
            "Independent parts", [words(f"No factor links {listing(groups)}, so each is solved on its own.")]
        )
    for part in parts[:_MOST_LISTED]:
        yield from _block_steps(part) if isinstance(part, Block) else _case_steps(part)


def _case_steps(cases: Cases) -> Iterator[Step]:
    likeliest = cases.members[int(cases.log_weights.argmax())]
    if cases.name:
        value = likeliest.known.get(cases.name)
        which = f"{cases.name} = {value}" if value else f"{cases.name} off its point masses"
        count = (
            f"The posterior mixes {len(cases.members)} cases of {cases.name}, each weighted by its evidence."
        )
        yield step("Cases", [words(count), words(f"The likeliest has {which}, and is solved as follows.")])
    yield from _steps(likeliest)


def _block_steps(block: Block) -> Iterator[Step]:
    outer = [each.name for each in block.free]
    for collapse in block.collapses:
        yield _collapse_step(collapse, outer)
    if block.outer is not None:
        how = f"This is normalised {_HOW[block.outer.method]}, with an error of {block.error:.0e}."
        kinks = sum(len(axis.breaks) for axis in block.ranges)
        lines = [
            *_kernel(block),
            *(_range(each.name, each.low, each.high) for each in block.free),
            words(how),
        ]
        lines += [words(f"The range is split at {kinks} kinks.")] * (
            kinks > 0 and block.outer.method == "quadrature"
        )
        yield step(f"Integrate over {', '.join(outer)}", lines)


def _collapse_step(collapse: Collapse, outer: list[str]) -> Step:
    names = listing([each.name for each in collapse.unknowns])
    groups = max(each.size for each in collapse.unknowns)
    given = f"Given {', '.join(outer)}, the" if outer else "The"
    lines = [words(f"{given} joint density, as a function of {names}, has {collapse.describe()}.")]
    if collapse.method == "closed form":
        lines.append(
            words("Its integral is known" + (f", for each of the {groups} groups." if groups > 1 else "."))
        )
    return step(f"Integrate out {names}", lines)


def _kernel(block: Block) -> list[Line]:
    """The posterior's kernel, where no term needs its rows."""
    if block.collapses or any(len(term.rows) > 1 for term in block.terms):
        return [
            words("What is left is the prior times the likelihood, or times its integral over the others.")
        ]
    free, log = {each.name for each in block.free}, sp.S.Zero
    for term in (each for each in block.terms if names_in(each.log) & free):
        columns = {
            s: constant(float(f"{term.rows.columns[s.name][0]:.6g}"))
            for s in term.log.free_symbols
            if s.name in term.rows.columns
        }
        log += constant(float(f"{term.rows.weights[0]:.10g}")) * term.log.xreplace(columns)
    return [density_of(", ".join(sorted(free)), ["data"]) + PROPORTIONAL + formula(exponentiated(log))]


def _range(name: str, low: float, high: float) -> Line:
    return formula(Name(name)) + words(f" runs from {low:g} to {high:g}.")
