"""Raw trees to checked ones: each call is resolved, and what has no meaning or two is refused."""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache, reduce

from exactbayes.errors import Error
from exactbayes.notation.draws import DRAWN, resolve_draw
from exactbayes.notation.evaluation import (
    CONSTANTS,
    FUNCTIONS,
    MIRRORED,
    ORDERED,
    PRIOR_WORDS,
    STATISTICS,
    evaluate,
    is_arithmetic,
    level_of,
)
from exactbayes.notation.families import ABBREVIATIONS, COUNT, SPELLINGS
from exactbayes.notation.grammar import linked, read
from exactbayes.notation.hints import hint
from exactbayes.notation.limits import MAX_EXPONENT, MAX_NODES
from exactbayes.notation.nodes import (
    Binary,
    Call,
    Compare,
    Copies,
    Draw,
    Index,
    Items,
    Level,
    Logical,
    Name,
    Node,
    Number,
    Program,
    Statement,
    has_draw,
    names,
    substitute,
    walk,
)
from exactbayes.notation.selection import SELECTED, resolve_selection

PRIOR_CALLS = ("density", "mass", "truncate")

_ARGUMENTS = {
    **dict.fromkeys((*FUNCTIONS, *STATISTICS, "E", "median"), ("expression",)),
    "density": ("expression", "low", "high"),
    "mass": ("expression", "low", "high"),
    "truncate": ("prior", "low", "high"),
    SELECTED: ("law", "cuts", "weights"),
    "P": ("event",),
    "if": ("condition", "a", "b"),
    "width": ("expression", "level"),
    "quantile": ("expression", "probability"),
}
_COPIED = ("sum", "mean", "min", "max")


def parse_expression(text: str) -> Node:
    """One expression, event or rule."""
    return _expression(_hashable(text))


def parse_program(text: str) -> Program:
    """A model, or a law: statements, perhaps followed by one expression."""
    return _program(_hashable(text))


def require_draw(statement: Statement, laws: Collection[str]) -> None:
    """Refuse a `~` with nothing random after it. `laws` are the constants that may hold a Law."""
    if statement.op == "~" and not any(
        isinstance(node, Draw)
        or (isinstance(node, Call) and node.name in PRIOR_CALLS)
        or (isinstance(node, Name) and (node.id in laws or node.id in PRIOR_WORDS))
        for node in walk(statement.value)
    ):
        exponential = any(isinstance(node, Call) and node.name == "exp" for node in walk(statement.value))
        reading = "Exp(1) is the exponential law and exp(1) a number" if exponential else "name a family"
        raise statement.value.refuse(
            f"Nothing random is drawn after ~: {reading}. For a fixed value, write {statement.target} = ..."
        )


def _hashable(text: str) -> str:
    if not isinstance(text, str):
        raise Error(f"Expected text in the model notation, not {type(text).__name__}.")
    return text


@lru_cache(maxsize=512)
def _expression(text: str) -> Node:
    lines = read(text)
    if not lines:
        raise Error("Expected an expression, but the text is empty.")
    if len(lines) > 1 or isinstance(lines[0], Statement):
        raise lines[-1].refuse("Expected one expression here, and no statement.")
    return _checked(lines[0])


@lru_cache(maxsize=512)
def _program(text: str) -> Program:
    lines = [_checked(_as_line(line)) for line in read(text)]
    if not lines:
        raise Error("The text is empty. Write statements such as theta ~ Ga(2); x ~ Poisson(theta).")
    result = None if isinstance(lines[-1], Statement) else as_value(lines.pop())
    statements: dict[str, Statement] = {}
    for line in lines:
        if not isinstance(line, Statement):
            raise line.refuse("Expected a statement: name ~ expression, or name = expression.")
        if line.name in statements:
            raise line.target.refuse(f"{line.name} is defined twice.")
        if line.name in PRIOR_WORDS:
            raise line.target.refuse(f"{line.name} is the name of a prior; choose another.")
        statements[line.name] = line
    for statement in statements.values():
        require_draw(statement, laws=names(statement).keys() - statements.keys() - CONSTANTS.keys())
    for line in (*lines, *filter(None, [result])):
        _refuse_copies_of_names(line, statements)
    return Program(tuple(statements.values()), result)


def _as_line(line: Node) -> Node:
    if isinstance(line, Compare) and not line.in_brackets:
        left, op, right = line.links[0]
        if op == "<" and line.span and "<-" in line.span.text[line.span.start : line.span.end]:
            raise line.refuse(f"Write {left} = ... to name a value: <- has no meaning here.")
        if line.ops == ("=",):
            return linked(left, "=", right, line.span) or line
        if op == "=" and isinstance(left, Name | Index):
            condition = Compare(line.operands[1:], line.ops[1:])
            raise line.refuse(f"Put the comparison in brackets: {left} = ({condition}) is 1 or 0.")
    return line


def _as_statement(node: Node) -> Node:
    if isinstance(node, Compare) and node.ops == ("=",) and not node.in_brackets:
        left, right = node.operands
        return Statement(left, "=", right, span=node.span) if isinstance(left, Name | Index) else node
    return node


def _checked(raw: Node) -> Node:
    _check_lists(raw)
    _check_labels(raw)
    _nested_exponent(raw)
    return _resolve(raw)


def _check_lists(raw: Node) -> None:
    """A list is a whole value: that of a name, or an argument of a family."""
    for node in walk(raw):
        if node == Items(()):
            raise node.refuse("A list needs an item or more.")
        takes_list = isinstance(node, Statement) or (
            isinstance(node, Call) and node.name in (*SPELLINGS, SELECTED)
        )
        for child in () if takes_list or _as_statement(node) is not node else node.children:
            if isinstance(child, Items):
                raise child.refuse("Expected a number here, not a list. Do any arithmetic on its items.")


def _check_labels(node: Node) -> None:
    """Quoted text is a level: one that a name is compared with, or one of `levels=`."""
    if isinstance(node, Level):
        raise node.refuse(
            'Quoted text is a level, as in (race = "white"). A name with spaces takes `back-quotes`.'
        )
    match node:
        case Compare((Name("levels"), Items()), ("=",)):
            return
        case Compare((Name() | Index(), Level()) | (Level(), Name() | Index())):
            return
    for child in node.children:
        _check_labels(child)


def _nested_exponent(node: Node) -> float:
    inner = [_nested_exponent(child) for child in node.children]
    if isinstance(node, Binary) and node.op == "^" and is_arithmetic(node.right) and not names(node.right):
        inner[0] *= float(abs(evaluate(node.right, {})).max(initial=0))
        if not inner[0] <= MAX_EXPONENT:
            raise node.refuse(
                f"Exponents, multiplied where they nest, must be numbers within the limit of {MAX_EXPONENT:,}."
            )
    return max([1.0, *inner])


def _resolve(node: Node) -> Node:
    if isinstance(node, Call):
        return _resolve_call(node)
    resolved = node.map(_resolve if isinstance(node, Logical) else _value)
    if (
        isinstance(resolved, Statement)
        and isinstance(resolved.value, Call)
        and resolved.value.name == "density"
    ):
        return substitute(resolved, {DRAWN: resolved.target})
    return resolved


def _value(raw: Node) -> Node:
    return as_value(_resolve(raw))


def as_value(node: Node) -> Node:
    """The node where a number is wanted. There a comparison in brackets is 1 if it holds, and else 0."""
    if not isinstance(node, Compare | Logical):
        return node
    if not node.in_brackets:
        raise node.refuse(f"Expected a value here, not a comparison. In brackets, ({node}) is 1 or 0.")
    return _condition(node)


def _condition(node: Node) -> Node:
    if isinstance(node, Logical):
        op, parts = node.op, list(map(_condition, node.operands))
    elif isinstance(node, Compare):
        for inner in filter(has_draw, node.operands[1:-1]):
            raise inner.refuse("Give this draw a name on a line of its own before you compare it twice.")
        links = ((b, MIRRORED[op], a) if isinstance(a, Level) else (a, op, b) for a, op, b in node.links)
        op, parts = "and", [Call(sign, (left, right), span=node.span) for left, sign, right in links]
    else:
        return Call("!=", (node, Number(0)), span=node.span)
    return reduce(lambda left, right: Call(op, (left, right), span=node.span), parts)


def _resolve_call(call: Call) -> Node:
    is_family = call.name in SPELLINGS or call.name in ABBREVIATIONS
    if not is_family and call.name not in _ARGUMENTS:
        offer = hint(call.name, [*_ARGUMENTS, *SPELLINGS, *ABBREVIATIONS])
        listing = f" The functions are {', '.join(FUNCTIONS)}. For a product, write *."
        raise call.refuse(f"There is no family or function {call.name}.{offer or listing}")
    if call.name == "P" and len(call.arguments) == 1:
        return call.map(_resolve)
    positional, keywords = _split_arguments(_with_condition(call))
    if call.name == SELECTED:
        return resolve_selection(call, positional, keywords)
    if is_family:
        draw = resolve_draw(call, positional, keywords, parse_expression)
        # A spelling such as mean= and sd= repeats its arguments, which nesting could make explode.
        if any(count > MAX_NODES for count, _ in enumerate(walk(draw))):
            raise call.refuse(f"This expands to more terms than the limit of {MAX_NODES:,}.")
        return draw
    if call.name in _COPIED and len(positional) == 1 and list(keywords) == ["copies"]:
        return _copies(call, positional[0], keywords["copies"])
    if (
        call.name in ORDERED
        and len(positional) == len(_ARGUMENTS[call.name])
        and list(keywords) == ["copies"]
    ):
        level = level_of(replace(call, arguments=tuple(positional)))
        return replace(_copies(call, positional[0], keywords["copies"]), name="quantile", level=level)
    if call.name in _COPIED and len(positional) > 1 and not keywords:
        if call.name in ("min", "max"):
            return Call(call.name, tuple(positional), span=call.span)
        first, second, *_ = positional
        raise call.refuse(
            f"This can be read two ways: write {call.name}({first}, copies={second}) for independent copies, "
            f"or add the terms with +."
        )
    slots = _ARGUMENTS[call.name]
    if (
        len(positional) > len(slots)
        or (call.name == "if" and keywords)
        or set(keywords) != set(slots[len(positional) :])
    ):
        raise call.refuse(f"These arguments do not fit. Write {call.name}({', '.join(slots)}).")
    return Call(
        call.name, (*positional, *(keywords[slot] for slot in slots[len(positional) :])), span=call.span
    )


def _with_condition(call: Call) -> Call:
    """The brackets of `if(x = 1, a, b)` and of `sum(y = 0)` serve the comparison too."""
    if not call.arguments or call.name not in ("if", *STATISTICS):
        return call
    first, *others = call.arguments
    if isinstance(keyword := _as_statement(first), Statement) and keyword.name == "expression":
        return call
    if isinstance(first, Compare | Logical):
        first = replace(first, in_brackets=True)
    elif call.name == "if":
        first = Compare((first, Number(0)), ("!=",), True, span=first.span)
    return replace(call, arguments=(first, *others))


def _split_arguments(call: Call) -> tuple[list[Node], dict[str, Node]]:
    positional: list[Node] = []
    keywords: dict[str, Node] = {}
    for argument in map(_as_statement, call.arguments):
        if isinstance(argument, Statement):
            if argument.name in keywords:
                raise argument.refuse(f"{argument.name} is given twice.")
            keywords[argument.name] = _value(argument.value)
        elif keywords:
            raise argument.refuse("An argument with no name cannot follow a named one.")
        else:
            positional.append(_value(argument))
    return positional, keywords


def _copies(call: Call, operand: Node, count: Node) -> Copies:
    if is_arithmetic(count) and not names(count):
        value = evaluate(count, {})
        if value.ndim or not (COUNT.contains(value) and value >= 1):
            raise count.refuse("The number of copies must be a whole number, 1 or more.")
    return Copies(call.name, operand, count, span=call.span)


def _refuse_copies_of_names(line: Node, defined: Collection[str]) -> None:
    for node in walk(line):
        if (
            isinstance(node, Copies)
            and not has_draw(node.operand)
            and all(name in defined for name in names(node.operand))
        ):
            raise node.refuse(
                "A name is the same draw wherever it stands, so these copies would all be equal. For independent "
                f"copies, write the family call inside {node.name}(...); for equal ones, leave copies= out."
            )
