"""Text to a raw tree, in which every call is still a `Call` and a keyword is still a comparison."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken
from lark.lark import PostLex

from exactbayes.errors import Error
from exactbayes.notation.hints import syntax_hint
from exactbayes.notation.limits import MAX_DEPTH, MAX_DIGITS, MAX_LENGTH
from exactbayes.notation.nodes import (
    Binary,
    Call,
    Compare,
    Index,
    Items,
    Level,
    Logical,
    Name,
    Negate,
    Node,
    Number,
    Span,
    Statement,
    walk,
)
from exactbayes.parsers import lalr_parser

_GRAMMAR = r"""
start: line? (_BREAK line?)*
?line: either | sum _TILDE sum -> statement
?either: both (_OR both)*
?both: comparison (_AND comparison)*
?comparison: sum (RELATION sum)*
?sum: product | sum SIGN product -> binary
?product: signed | product TIMES signed -> binary
?signed: factor | SIGN signed -> sign
?factor: power | number named_power -> juxtaposed
?power: atom | atom POWER signed -> binary | atom SUPERSCRIPT -> superscript
?named_power: named | named POWER signed -> binary | named SUPERSCRIPT -> superscript
?atom: number | label | named | _BAR sum _BAR -> bars | _LSQB (either (_COMMA either)*)? _RSQB -> items
?named: name
    | NAME _LPAR (either (_COMMA either)*)? _RPAR -> call
    | NAME _LSQB (name | number | quoted | of_row) _RSQB -> index
    | NAME _LSQB _RSQB -> name
    | _LPAR either _RPAR -> brackets
name: NAME
of_row: NAME _LSQB NAME _RSQB
number: NUMBER
label: LABEL
quoted: LABEL

_OR: "or"
_AND: "and"
_TILDE: /[~∼]/
_BAR: "|"
_LPAR: "("
_RPAR: ")"
_LSQB: "["
_RSQB: "]"
_COMMA: ","
_BREAK: /[;\n\r]/
RELATION: /<=|>=|==|!=|[<>=≤≥≠]/
POWER.2: /\*\*|\^/
TIMES: /[*\/×·]/
SIGN: /[-+−]/
SUPERSCRIPT: /⁻?[⁰¹²³⁴-⁹]{1,5}/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
NAME: /[^\W\d_⁰¹²³⁴-⁹][^\W⁰¹²³⁴-⁹]*|∞|`[^`\n\r]+`/
LABEL: /"[^"\n]*"|'[^'\n]*'/
%ignore /[^\S\n\r]+|\ufeff|#[^\n\r]*/
"""

_ASCII = {"**": "^", "×": "*", "·": "*", "−": "-", "≤": "<=", "≥": ">=", "≠": "!=", "==": "=", "∞": "inf"}
# What may stand on the left: its inverse, the size of its slope up to a constant, and the top of x, which is positive.
_LINKS = {
    "log(x)": ("exp(x)", "1/x", "inf"),
    "logit(x)": ("logistic(x)", "1/(x*(1 - x))", "1"),
    "probit(x)": ("Phi(x)", "", "1"),
    "cloglog(x)": ("1 - exp(-exp(x))", "1/((x - 1)*log(1 - x))", "1"),
    "x^2": ("sqrt(x)", "x", "inf"),
    "1/x^2": ("1/sqrt(x)", "1/x^3", "inf"),
}
_BASES = {"log2": 2, "log10": 10}
_STARTS_A_VALUE = {"NAME", "NUMBER", "_LPAR"}


class _ContinueInsideBrackets(PostLex):
    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        depth = 0
        for token in stream:
            depth += (token in ("(", "[")) - (token in (")", "]"))
            if not (depth > 0 and token in ("\n", "\r")):
                yield token


@cache
def _parser() -> Lark:
    return lalr_parser(_GRAMMAR, __file__, lexer="basic", postlex=_ContinueInsideBrackets())


def read(text: str) -> list[Node]:
    """The raw tree of each line."""
    if len(text) > MAX_LENGTH:
        raise Error(f"The text has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as fault:
        raise _syntax_error(text, fault) from None
    return [_Builder(text).build(line, 0) for line in tree.children]


def linked(target: Node, op: str, value: Node, span: Span | None) -> Statement | None:
    """The statement, with a link on its left undone on its right. None if its left is no name."""
    if isinstance(target, Name | Index):
        return Statement(target, op, value, span=span)
    for name in [each for each in walk(target) if isinstance(each, Name | Index)][:1]:
        for link in (link for link in _LINKS if _filled(link, name, None) == target):
            value = _unlinked_prior(link, name, value) or _filled(_LINKS[link][0], value, value.span)
            return Statement(name, op, value, span=span)
    return None


def _unlinked_prior(link: str, name: Node, prior: Node) -> Node | None:
    """A prior that is not a draw, carried from the link over to the name. Its formula takes the Jacobian."""
    inverse, slope, top = _LINKS[link]
    match prior:
        case Name("flat") | Call("density") if not slope:
            raise prior.refuse(
                f"Give this prior to a name of its own, as in z ~ {prior}; probit({name}) = z."
            )
        case Name("flat"):
            return _filled(f"density({slope}, 0, {top})", name, prior.span)
        case Name("invariant" | "jeffreys"):
            return _filled(f"truncate({prior.id}, 0, {top})", name, prior.span)
        case Call("density" | "truncate", (first, low, high)):
            ends = [_filled(inverse, end, end.span) for end in (low, high)][:: -1 if link == "1/x^2" else 1]
            inner = (
                Binary("*", first, _filled(slope, name, prior.span), span=prior.span)
                if prior.name == "density"
                else _unlinked_prior(link, name, first)
            )
            return inner and replace(prior, arguments=(inner, *ends))
    return None


def _filled(template: str, x: Node, span: Span | None) -> Node:
    def fill(node: Node) -> Node:
        return x if node == Name("x") else replace(node.map(fill), span=span)

    return fill(read(template)[0])


def _syntax_error(text: str, fault: UnexpectedInput) -> Error:
    start = fault.pos_in_stream or 0
    if not isinstance(fault, UnexpectedToken):
        if text[start] == "`":
            return Span(text, start, start + 1).refuse("A back-quote needs a name and a second back-quote.")
        return Span(text, start, start + 1).refuse(
            f"The character {text[start]!r} has no meaning here.{syntax_hint(text[start:])}"
        )
    token = fault.token
    if token.type in ("$END", "_BREAK"):
        start = len(text.rstrip()) if token.type == "$END" else start
        unclosed = [
            pair for pair in ("()", "[]") if text.count(pair[0], 0, start) > text.count(pair[1], 0, start)
        ]
        cause = f"A closing {unclosed[0][1]} is missing." if unclosed else "The expression stops too early."
        return Span(text, start, start + 1).refuse(cause)
    hint = syntax_hint(text[start:]) or " Is an operator such as * missing?" * (token.type in _STARTS_A_VALUE)
    if token == "," and re.match(r"[^;\n(]*~", text[start:]):
        hint = " Give each name a statement of its own."
    elif re.search(r"\bnot\s+$", text[:start]):
        hint = " There is no not: turn the comparison round, or write 1 - (condition)."
    elif token.type == "SIGN" and re.search(r"\[\w+\s*$", text[:start]):
        hint = " An index takes no arithmetic. For a lag, pass the earlier values as a covariate."
    elif token == "|" and not hint and "~" in text[start:]:
        hint = " Leave out the condition: write x ~ ..., not x | theta ~ ..."
    return Span(text, start, start + len(token)).refuse(f"Did not expect {str(token)!r} here.{hint}")


class _Builder:
    """One method for each rule of the grammar."""

    def __init__(self, text: str) -> None:
        self.text = text

    def build(self, tree: Any, depth: int) -> Any:
        if not isinstance(tree, Tree):
            return _ASCII.get(tree, str(tree))
        span = Span(self.text, tree.meta.start_pos, tree.meta.end_pos)
        if depth > MAX_DEPTH:
            raise span.refuse(
                f"Brackets and operators may nest or chain {MAX_DEPTH} deep; this goes past the limit."
            )
        parts = [self.build(child, depth + 1) for child in tree.children]
        self._refuse_two_readings(tree, parts, span)
        return getattr(self, tree.data)(span, *parts)

    def _refuse_two_readings(self, tree: Tree[Token], parts: list[Any], span: Span) -> None:
        if tree.data != "binary" or parts[1] not in "/^":
            return
        operand, sign = tree.children[2], ""
        while isinstance(operand, Tree) and operand.data == "sign":
            sign, operand = sign + str(operand.children[0]), operand.children[1]
        if isinstance(operand, Tree) and operand.data == "juxtaposed":
            start = self.text[span.start : tree.children[1].end_pos]  # type: ignore[union-attr]
            number, rest = (self.text[part.meta.start_pos : part.meta.end_pos] for part in operand.children)  # type: ignore[union-attr]
            raise span.refuse(
                f"This can be read two ways: write {start}({sign}{number}*{rest}) or ({start}{sign}{number})*{rest}."
            )

    def statement(self, span: Span, target: Node, value: Node) -> Node:
        if (statement := linked(target, "~", value, span)) is None:
            raise target.refuse(f"Only a name x, or one of {', '.join(_LINKS)}, can stand before ~.")
        return statement

    def either(self, span: Span, *operands: Node) -> Node:
        return Logical("or", operands, span=span)

    def both(self, span: Span, *operands: Node) -> Node:
        return Logical("and", operands, span=span)

    def comparison(self, span: Span, *parts: Any) -> Node:
        return Compare(parts[::2], parts[1::2], span=span)

    def binary(self, span: Span, left: Node, op: str, right: Node) -> Node:
        return Binary(op, left, right, span=span)

    def sign(self, span: Span, op: str, operand: Node) -> Node:
        return Negate(operand, span=span) if op == "-" else operand

    def juxtaposed(self, span: Span, number: Node, rest: Node) -> Node:
        return Binary("*", number, rest, span=span)

    def superscript(self, span: Span, base: Node, raised: str) -> Node:
        exponent: Node = Number(Fraction(_identifier(raised.lstrip("⁻"))), span=span)
        return Binary("^", base, Negate(exponent, span=span) if "⁻" in raised else exponent, span=span)

    def bars(self, span: Span, operand: Node) -> Node:
        return Call("abs", (operand,), span=span)

    def items(self, span: Span, *items: Node) -> Node:
        return Items(items, span=span)

    def call(self, span: Span, name: str, *arguments: Node) -> Node:
        if name in _BASES and len(arguments) == 1:
            return _filled(f"log(x)/log({_BASES[name]})", arguments[0], span)
        return Call(name, arguments, span=span)

    def index(self, span: Span, name: str, index: Node) -> Node:
        return Index(_identifier(name), index, span=span)

    def brackets(self, span: Span, inner: Node) -> Node:
        return replace(inner, in_brackets=True) if isinstance(inner, Compare | Logical) else inner

    def name(self, span: Span, name: str) -> Node:
        return Name(_identifier(name), span=span)

    def of_row(self, span: Span, column: str, row: str) -> Node:
        if row != "i":
            raise span.refuse(f"An index is a column, or i for the row. Write {column} or {column}[i].")
        return self.name(span, column)

    def quoted(self, span: Span, text: str) -> Node:
        return Name(text[1:-1], span=span)

    def label(self, span: Span, text: str) -> Node:
        return Level(math.nan, text[1:-1], span=span)

    def number(self, span: Span, digits: str) -> Node:
        mantissa = digits.lower().partition("e")[0]
        if len(digits) > MAX_DIGITS:
            raise span.refuse(f"A number may have {MAX_DIGITS} digits; this goes past the limit.")
        if float(mantissa) == 0:
            return Number(Fraction(0), span=span)
        if not 0 < float(digits) < math.inf:
            raise span.refuse("This number is past the limits of floating point, about 1e-308 to 1e308.")
        return Number(Fraction(digits), span=span)


def _identifier(name: str) -> str:
    # Python normalises keyword arguments this way, so the micro sign must equal mu here too.
    return name[1:-1] if name.startswith("`") else unicodedata.normalize("NFKC", name)
