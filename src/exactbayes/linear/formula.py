"""R-style formulas: `y ~ a*b + log(x) - a:b + (1 | g)`. They are parsed, never evaluated."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from lark import Lark, Token, Tree, UnexpectedInput

from exactbayes.errors import Error
from exactbayes.notation import (
    CONSTANTS,
    Binary,
    Level,
    Name,
    Node,
    as_value,
    is_arithmetic,
    names,
    parse_expression,
    substitute,
    walk,
)
from exactbayes.notation.limits import MAX_DEPTH, MAX_LENGTH
from exactbayes.notation.nodes import Span
from exactbayes.parsers import lalr_parser
from exactbayes.records import record

MAX_TERMS = 256

_NAME = r"(?:[^\W\d]|\.[^\W\d])[\w.]*"
_GRAMMAR = rf"""
formula: (sum "~")? sum
sum: SIGN? (product | grouping) (SIGN (product | grouping))*
grouping: "(" sum BAR interaction ("/" interaction)* ")"
product: interaction ("*" interaction)*
interaction: power (":" power)*
power: atom ("^" NUMBER)?
?atom: NAME -> column | QUOTED -> column | NUMBER -> intercept | DOT -> rest | call | "(" sum ")"
call: NAME "(" (ARITHMETIC | _bracketed)* ")"
_bracketed: "(" (ARITHMETIC | _bracketed)* ")"
SIGN: "+" | "-"
BAR: "||" | "|"
DOT: "."
NAME: /{_NAME}/
QUOTED: /`[^`]+`/
NUMBER: /[0-9]+/
ARITHMETIC.-1: /(`[^`]+`|[^()`])+/
%ignore /\s+/
"""
_COLUMN_IN_ARITHMETIC = re.compile(rf"`[^`]+`|(?<![\w.'\"])(?!(?:and|or)\b)(?>{_NAME})(?!\s*\()")
_FACTOR = re.compile(rf"(?:C|factor|as\.factor) ?\( ?(`[^`]+`|{_NAME}) ?(?:, ?ref ?= ?(.+?) ?)?\)")
_SPELT_OTHERWISE = {
    "offset": "For offset(log(t)), give glm exposure='t'.",
    "cbind": "Write the successes as the response, and give glm trials=.",
    "Surv": "Write the time as the response, and give glm event=.",
    "poly": "Write each power, as in x + I(x^2).",
    "scale": "Leave it out: the default priors follow each column's scale. For other units, write I((x - 60)/10).",
    "log1p": "Write log(1 + x).",
}


@dataclass(frozen=True)
class Variate:
    """A column, or arithmetic on columns."""

    node: Node
    label: str = field(compare=False)

    @classmethod
    def of(cls, column: str) -> "Variate":
        return cls(Name(column), column if re.fullmatch(_NAME, column) else f"`{column}`")

    @property
    def column(self) -> str | None:
        return self.node.id if isinstance(self.node, Name) else None


@record
class FormulaTerm:
    """A variable, or the interaction of several. Their order does not tell two terms apart."""

    variables: tuple[Variate, ...]

    def __hash__(self) -> int:
        return hash(frozenset(self.variables))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FormulaTerm) and set(self.variables) == set(other.variables)

    def __lt__(self, other: "FormulaTerm") -> bool:
        """Whether this term is marginal to the other."""
        return set(self.variables) < set(other.variables)

    def __mul__(self, other: "FormulaTerm") -> "FormulaTerm":
        return FormulaTerm(tuple(dict.fromkeys(self.variables + other.variables)))

    def __str__(self) -> str:
        return ":".join(variable.label for variable in self.variables)

    @property
    def product(self) -> Node:
        return reduce(lambda left, right: Binary("*", left, right), (each.node for each in self.variables))


Terms: TypeAlias = list[FormulaTerm]
Finder: TypeAlias = Callable[[str], str]


class Grouping(NamedTuple):
    """`(1 + x | g)`: the intercept and some slopes vary between the groups that a term's columns make."""

    by: FormulaTerm
    slopes: Terms
    has_intercept: bool
    is_correlated: bool


class Formula(NamedTuple):
    """`terms` has main effects first. `factors` has the columns in `C()`, each with any reference level."""

    response: Variate
    terms: Terms
    factors: dict[str, str | None]
    groupings: list[Grouping]


def parse_formula(text: str, find: Finder, columns: Sequence[str], *, mixed: bool = False) -> Formula:
    """`find` spells a column as the data do. Only a `mixed` formula may have groupings, or no term."""
    *left, right = _parse(text).children
    if not left:
        raise Error(
            f"A formula has the response, a ~ and the terms, as in y ~ a + b. There is no ~ in {text}."
        )
    responses = _Expansion(text, find, ()).terms(left[0])
    if len(responses) != 1 or len(responses[0].variables) != 1:
        raise _span(text, left[0]).refuse("The response is one column. For arithmetic, write I(a - b) ~ ...")
    (response,) = responses[0].variables
    used = set(names(response.node))
    for grouping in right.find_data("grouping"):
        if not mixed:
            raise _span(text, grouping).refuse(
                "Name a random factor's column in random= of anova, or use glm."
            )
        for part in grouping.children[2:]:
            used.update(*(names(term.product) for term in _Expansion(text, find, ()).terms(part)))
    expansion = _Expansion(text, find, [Variate.of(each) for each in columns if each and each not in used])
    terms, groupings = expansion.terms(right), expansion.groupings
    if response in variables_of([*terms, *(term for each in groupings for term in (each.by, *each.slopes))]):
        raise _span(text, right).refuse(f"{response.label} is the response, so it cannot be a term as well.")
    if not (terms or mixed):
        raise _span(text, right).refuse("The formula leaves no terms to compare. Name at least one.")
    return Formula(
        response, sorted(terms, key=lambda term: len(term.variables)), expansion.factors, groupings
    )


def parse_terms(text: str, find: Finder, rest: Sequence[Variate]) -> Terms:
    """The terms of a formula whose response may be left out. `rest` is what a dot stands for."""
    return _Expansion(text, find, rest).terms(_parse(text).children[-1])


def lone_term(text: str) -> FormulaTerm | None:
    """The term that a text names, if it is no more than that: `a - b` and `a*b` are arithmetic, too."""
    try:
        tree = _parse(text)
        terms = _Expansion(text, str, ()).terms(tree.children[-1])
    except Error:
        return None
    operators = (each for each in tree.iter_subtrees() if each.data not in ("interaction", "call"))
    return terms[0] if terms and all(len(each.children) == 1 for each in operators) else None


def variables_of(terms: Iterable[FormulaTerm]) -> list[Variate]:
    return list({variable: None for term in terms for variable in term.variables})


@cache
def _parser() -> Lark:
    return lalr_parser(_GRAMMAR, __file__, start="formula")


def _parse(text: str) -> Any:
    if not isinstance(text, str):
        raise Error(f"A formula is text, such as 'y ~ a + b', not {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise Error(f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    if max(accumulate((letter == "(") - (letter == ")") for letter in text), default=0) > MAX_DEPTH // 2:
        raise Error(f"The formula's brackets are nested past the limit of {MAX_DEPTH // 2}.")
    try:
        return _parser().parse(text)
    except UnexpectedInput as fault:
        ended = getattr(getattr(fault, "token", None), "type", None) == "$END"
        place = len(text) if ended else fault.pos_in_stream or 0
        if ended:
            advice = "The formula ends too soon."
        elif text[place] in "|/%":
            advice = "Add a group's effects in glm as + (1 | g) or + (1 | a/b). In anova, name it in random=."
        else:
            advice = "Terms are joined by + - * : and ^. Put a name with spaces or signs in `backquotes`."
        raise Span(text, place, place + 1).refuse(advice) from None


def _span(text: str, tree: Any) -> Span:
    place = tree if isinstance(tree, Token) else tree.meta
    return Span(text, place.start_pos or 0, place.end_pos or 0)


class _Expansion:
    """Wilkinson and Rogers's algebra of terms: a method for each rule of the grammar."""

    def __init__(self, text: str, find: Finder, rest: Sequence[Variate]) -> None:
        self._text, self._find, self._others = text, find, rest
        self.factors: dict[str, str | None] = {}
        self.groupings: list[Grouping] = []
        # None outside a grouping, where the intercept cannot be taken out.
        self._has_intercept: bool | None = None

    def terms(self, tree: Tree[Any]) -> Terms:
        return self._limited(tree, getattr(self, f"_{tree.data}")(tree, *tree.children))

    def _limited(self, tree: Tree[Any], terms: Iterable[FormulaTerm]) -> Terms:
        distinct: dict[FormulaTerm, None] = {}
        for term in terms:
            distinct[term] = None
            if len(distinct) > MAX_TERMS:
                raise _span(self._text, tree).refuse(f"This expands past the limit of {MAX_TERMS} terms.")
        return list(distinct)

    def _sum(self, tree: Tree[Any], *parts: Any) -> Terms:
        terms: Terms = []
        for sign, part in zip(("+", *parts), parts, strict=False):
            if isinstance(part, Token):
                continue
            these = self.terms(part)
            if sign != "-":
                terms = self._limited(tree, terms + these)
            elif part.data == "grouping":
                raise _span(self._text, part).refuse("A group's effects can only be added.")
            elif not these and self._has_intercept is not None:
                self._has_intercept = False
            elif not these:
                raise _span(self._text, part).refuse("Every model has an intercept; it cannot be taken out.")
            else:
                removed = set(these)
                terms = [term for term in terms if term not in removed]
        return terms

    def _grouping(self, tree: Tree[Any], varying: Any, bar: str, *nesting: Any) -> Terms:
        if self._has_intercept is not None:
            raise _span(self._text, tree).refuse("Write each grouping apart, as in (1 | a) + (1 | b).")
        self._has_intercept = True
        slopes, has_intercept = self.terms(varying), self._has_intercept
        self._has_intercept, levels = None, [self.terms(part) for part in nesting]
        are_columns = all(len(each) == 1 and all(v.column for v in each[0].variables) for each in levels)
        if not (are_columns and (slopes or has_intercept)):
            raise _span(self._text, tree).refuse("Write what varies, a bar and a column, as in (1 + x | g).")
        nested = accumulate((each[0] for each in levels), FormulaTerm.__mul__)
        self.groupings += [Grouping(by, slopes, has_intercept, bar == "|") for by in nested]
        return []

    def _product(self, tree: Tree[Any], *parts: Any) -> Terms:
        return reduce(lambda left, right: self._crossed(tree, left, right), map(self.terms, parts))

    def _interaction(self, tree: Tree[Any], *parts: Any) -> Terms:
        sides = [terms for terms in map(self.terms, parts) if terms] or [[]]
        return reduce(lambda left, right: self._limited(tree, (a * b for b in right for a in left)), sides)

    def _power(self, tree: Tree[Any], base: Any, order: str = "") -> Terms:
        terms = crossed = self.terms(base)
        if order and (len(terms) < 2 or float(order) < 1):
            raise _span(self._text, tree).refuse(
                "In a formula, (a + b + c)^2 gives the interactions up to that order. For a square, write I(x^2)."
            )
        for _ in range(1, int(min(float(order or 1), len(terms)))):
            crossed, before = self._crossed(tree, terms, crossed), crossed
            if len(crossed) == len(before):
                break
        return crossed

    def _crossed(self, tree: Tree[Any], left: Terms, right: Terms) -> Terms:
        return self._limited(tree, left + right + self._limited(tree, (a * b for a in left for b in right)))

    def _intercept(self, tree: Tree[Any], number: str) -> Terms:
        if number == "0" and self._has_intercept is not None:
            self._has_intercept = False
        elif number != "1":
            raise _span(self._text, tree).refuse(
                "The only number that is a term is 1, the intercept, which every model has. "
                "Put a column with this name in `backquotes`."
            )
        return []

    def _rest(self, tree: Tree[Any], dot: str) -> Terms:
        return [FormulaTerm((variable,)) for variable in self._others]

    def _column(self, tree: Tree[Any], name: str) -> Terms:
        try:
            return [FormulaTerm((Variate.of(self._find(name.strip("`"))),))]
        except Error as refusal:
            raise _span(self._text, tree).refuse(str(refusal)) from None

    def _call(self, tree: Tree[Any], function: str, *_: Any) -> Terms:
        span = _span(self._text, tree)
        written = " ".join(self._text[span.start : span.end].split())
        if factor := _FACTOR.fullmatch(written):
            terms = self._column(tree, factor[1])
            column, level = str(terms[0].variables[0].column), factor[2]
            if level and level[0] == level[-1] and level[0] in "\"'`":
                level = level[1:-1]
            self.factors[column] = level or self.factors.get(column)
            return terms
        if function in _SPELT_OTHERWISE:
            raise span.refuse(_SPELT_OTHERWISE[function])
        try:
            node = self._arithmetic(written[1:] if function == "I" else written)
        except _NotArithmetic:
            raise span.refuse(
                "A term may use functions such as log and sqrt, and arithmetic or a comparison of numbers "
                "inside I(...). C(x) and C(x, ref=level) make a factor. In anova, random= names the random ones."
            ) from None
        except Error as refusal:
            raise span.refuse(str(refusal)) from None
        return [FormulaTerm((Variate.of(node.id) if isinstance(node, Name) else Variate(node, written),))]

    def _arithmetic(self, written: str) -> Node:
        """The library's own notation reads it, with stand-ins for names that only a formula allows."""
        columns: dict[str, Node] = {}

        def stand_in(name: re.Match[str]) -> str:
            try:
                column = self._find(name[0].strip("`"))
            except Error:
                if name[0] not in CONSTANTS:
                    raise
                return f"({CONSTANTS[name[0]]!r})"
            columns[key := f"column_{len(columns)}"] = Name(column)
            return key

        plain = _COLUMN_IN_ARITHMETIC.sub(stand_in, written)
        try:
            node = as_value(parse_expression(plain))
        except Error:
            raise _NotArithmetic from None
        if not (columns and is_arithmetic(node)) or any(isinstance(each, Level) for each in walk(node)):
            raise _NotArithmetic
        return substitute(node, columns)


class _NotArithmetic(Exception):
    pass
