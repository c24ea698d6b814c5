"""A term as text in the notation."""

from collections.abc import Callable

from exactbayes.laws import naming
from exactbayes.laws.algebra.expressions.terms import (
    Apply,
    Compound,
    Product,
    Repeated,
    Restricted,
    Sum,
    Term,
    Value,
    Variable,
)
from exactbayes.notation import RELATIONS

_LONGEST = 300


def text_of(value: Value, named: Term | None = None, name: str = "X") -> str:
    """The text of a value, in which one draw may stand under a name. A long text is cut short."""
    done: dict[Term, str] = {named: name} if named else {}

    def text(part: Value) -> str:
        if not isinstance(part, Term):
            return naming.number(part)
        if part not in done:
            whole = _written(part, text)
            done[part] = whole if len(whole) <= _LONGEST else "..."
        return done[part]

    return text(value)


def _written(term: Term, text: Callable[[Value], str]) -> str:
    match term:
        case Sum():
            parts = [naming.linear(text(part), weight) for part, weight in term.parts.items()]
            return " + ".join([text(term.constant)] * bool(term.constant.any()) + parts).replace("+ -", "- ")
        case Product():
            above, below = (
                [_power(text(base), sign * own) for base, own in term.factors.items() if sign * own > 0]
                for sign in (1, -1)
            )
            return "/".join(["*".join(above) or "1", *below])
        case Apply(name="choose"):
            return f"Mixture({text(term.arguments[0])}, [{', '.join(map(text, term.arguments[1:]))}])"
        case Apply(name="^"):
            return f"{naming.bracketed(text(term.arguments[0]))}^{text(term.arguments[1])}"
        case Apply() if term.name in RELATIONS:
            return f"({f' {term.name} '.join(map(text, term.arguments))})"
        case Apply():
            return f"{term.name}({', '.join(map(text, term.arguments))})"
        case Compound(family="Gamma"):
            return f"Ga({text(term.arguments[0])})"
        case Compound(family="Ordinal"):
            return f"Ordinal({text(term.arguments[0])}, cuts=[{', '.join(map(text, term.arguments[1:]))}])"
        case Compound():
            return f"{term.family}({', '.join(map(text, term.arguments))})"
        case Repeated():
            level = "" if term.level is None else f", {naming.number(term.level)}"
            return f"{term.name}({text(term.operand)}{level}, copies={text(term.count)})"
        case Restricted():
            return f"truncate({text(term.operand)}, {text(term.low)}, {text(term.high)})"
    assert isinstance(term, Variable)
    return naming.operand(term.law)


def _power(base: str, exponent: float) -> str:
    return naming.bracketed(base, "+-*/") if exponent == 1 else naming.scaled_power(base, 1.0, exponent)
