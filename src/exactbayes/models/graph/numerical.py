"""Densities and tails that have no formula, from the algebra's laws."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from exactbayes import notation
from exactbayes.arrays import nearest
from exactbayes.laws import Law
from exactbayes.laws.algebra import law_of
from exactbayes.models.symbolic import Expr, evaluate
from exactbayes.notation import Node
from exactbayes.records import record


@record
class LawCurve:
    """A law's log "density" (its mass, at an atom), or its log probability at or "below" or "above" a value, or
    "between" two."""

    law: Law
    curve: str

    def __call__(self, x: Any, high: Any = None) -> Any:
        if self.curve == "between":
            return self.law.log_between(x, high, closed=(True, True))
        if self.curve == "below":
            return self.law.log_curve(x, "lower")
        if self.curve == "above":
            return (
                self.law.log_between(x, np.inf, closed=(True, False))
                if self.law.has_atoms
                else self.law.log_curve(x, "upper")
            )
        if self.law.is_discrete or not self.law.has_atoms:
            return self.law.log_curve(x)
        mass = self.law.logpmf(x)
        is_atom = mass > -np.inf
        if not self.law.shape:
            # Quadrature samples the density a few floats from an atom, which `logpmf` would take for the atom.
            is_atom &= abs(x - nearest(self.law.atoms, x)) <= 2 * np.spacing(abs(x))
        return np.where(is_atom, mass, self.law.log_curve(x))

    def __str__(self) -> str:
        return f"{self.curve} of {self.law.family}"


@record
class NodeCurve:
    """The same for an expression whose law moves with `names`. It is minus infinity where they give it none."""

    node: Node
    laws: Mapping[str, Law]
    names: tuple[str, ...]
    requirements: tuple[Expr, ...]
    curve: str

    def __call__(self, *arguments: Any) -> Any:
        at = arguments[: len(arguments) - len(self.names)]
        values = dict(zip(self.names, np.broadcast_arrays(*arguments[len(at) :]), strict=True))
        valid = np.isfinite(sum(values.values()))
        for requirement in self.requirements:
            valid &= evaluate(requirement, values) > 0
        # An argument such as exp(t) is positive in symbols, but may underflow or overflow.
        for part in notation.walk(self.node):
            if notation.is_arithmetic(part) and set() < notation.names(part).keys() <= values.keys():
                valid &= np.isfinite(notation.evaluate(part, values))
        for draw in notation.draws_in(self.node):
            for _, argument, domain in notation.requirements(draw):
                if notation.is_arithmetic(argument) and notation.names(argument).keys() <= values.keys():
                    valid &= domain.contains(notation.evaluate(argument, values))
        if not valid.any():
            return np.full(np.broadcast_shapes(np.shape(at[0]), valid.shape), -np.inf)
        usable = {name: np.where(valid, value, value[valid][0])[()] for name, value in values.items()}
        return np.where(valid, LawCurve(law_of(self.node, {**self.laws, **usable}), self.curve)(*at), -np.inf)

    def __str__(self) -> str:
        return f"{self.curve} of {self.node}"
