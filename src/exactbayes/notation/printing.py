"""A tree as text that parses back to it, and as LaTeX."""

import re
import unicodedata
from fractions import Fraction

from exactbayes.notation.evaluation import CONDITIONS
from exactbayes.notation.families import FAMILIES, SPELLINGS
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
    Negate,
    Node,
    Number,
    Statement,
)

_OR, _AND, _COMPARE, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(8)
_LEVELS = {"or": _OR, "and": _AND, "+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "^": _POWER}
_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψω",
        "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon "  # noqa: SIM905
        "phi chi psi omega".split(),
        strict=True,
    )
)
_PLAIN = re.compile(r"[^\W\d]\w*")
# An element such as theta[A], and a name that holds a back-quote so that no user's can equal it.
_OWN_NAME = re.compile(r"\w+\[.*\]|.*`.*")
_LATEX_RELATIONS = {"<=": r"\le", ">=": r"\ge", "!=": r"\ne", "<": r"\lt", ">": r"\gt", "~": r"\sim"}


def text(node: Node) -> str:
    return _Text().write(node)


def latex(node: Node) -> str:
    return _Latex().write(node)


def quoted(name: str) -> str:
    """A name as it must be written: in back-quotes, unless it is plain."""
    is_plain = (
        _PLAIN.fullmatch(name) and name not in ("and", "or") and unicodedata.is_normalized("NFKC", name)
    )
    return name if is_plain else f"`{name}`"


def _written_out(node: Node) -> Node:
    """A condition as the event that it stands for."""
    if not (isinstance(node, Call) and node.name in CONDITIONS):
        return node
    if node.name in ("and", "or"):
        return Logical(node.name, tuple(map(_written_out, node.arguments)))
    return Compare(node.arguments, (node.name,))


def _number(value: Fraction | float) -> str:
    return repr(float(value)).removesuffix(".0").replace("e+", "e")


def _level(node: Node) -> int:
    match node:
        case Binary() | Logical():
            return _LEVELS[node.op]
        case Compare():
            return _COMPARE
        case Negate():
            return _SIGN
        case Number() if node.value < 0:
            return _SIGN
    return _ATOM


def _spelling(draw: Draw) -> tuple[str, list[tuple[str | None, Node]]]:
    """The family's name and its arguments, with the keywords that must show."""
    if written := draw.written:
        first_named = len(written.arguments) - written.named
        return written.name, [
            (key if i >= first_named else None, node) for i, (key, node) in enumerate(written.arguments)
        ]
    canonical = ", ".join(FAMILIES[draw.family])
    signature = next(each for each, gives in SPELLINGS[draw.family][1].items() if gives == canonical)
    slots = [slot[:-1] if slot.endswith("=") else None for slot in signature.split(", ")]
    return draw.family, list(zip(slots, draw.arguments, strict=True))


class _Text:
    def write(self, node: Node, at_least: int = _OR) -> str:
        written = self.bare(node)
        return self.bracket(written) if _level(node) < at_least else written

    def bare(self, node: Node) -> str:
        match node:
            case Level():
                return self.label(node.label)
            case Number():
                return self.number(_number(node.value))
            case Name():
                return self.name(node.id)
            case Index():
                return self.index(node)
            case Negate():
                return "-" + self.write(node.operand, _SIGN)
            case Binary():
                return self.binary(node)
            case Items():
                return f"[{', '.join(map(self.write, node.items))}]"
            case Call(name="abs"):
                return self.bars(self.write(node.arguments[0]))
            case Call() if node.name in CONDITIONS:
                return self.bracket(self.write(_written_out(node)))
            case Call(name="if"):
                return self.call(
                    "if",
                    [(None, _written_out(node.arguments[0])), *((None, each) for each in node.arguments[1:])],
                )
            case Call():
                return self.call(node.name, [(None, argument) for argument in node.arguments])
            case Copies():
                level = [] if node.level is None else [(None, Number(node.level))]
                return self.call(node.name, [(None, node.operand), *level, ("copies", node.count)])
            case Draw():
                return self.call(*_spelling(node))
            case Compare():
                first, *rest = (self.write(operand, _SUM) for operand in node.operands)
                return first + "".join(
                    f" {self.sign(op)} {each}" for op, each in zip(node.ops, rest, strict=True)
                )
            case Logical():
                return f" {self.sign(node.op)} ".join(
                    self.write(each, _level(node) + 1) for each in node.operands
                )
            case Statement():
                return f"{self.write(node.target)} {self.sign(node.op)} {self.write(node.value)}"
        raise TypeError(node)

    def binary(self, node: Binary) -> str:
        level = _level(node)
        if node.op == "^":
            return f"{self.write(node.left, _ATOM)}^{self.write(node.right, _SIGN)}"
        op = f" {node.op} " if level == _SUM else self.sign(node.op)
        return f"{self.write(node.left, level)}{op}{self.write(node.right, level + 1)}"

    def call(self, name: str, arguments: list[tuple[str | None, Node]]) -> str:
        parts = ((f"{self.word(key)}=" if key else "") + self.write(node) for key, node in arguments)
        return self.word(name) + self.bracket(", ".join(parts))

    def index(self, node: Index) -> str:
        quote = (
            "" if isinstance(node.index, Number) or node.label.isidentifier() else "\"'"['"' in node.label]
        )
        return f"{quoted(node.name)}[{quote}{node.label}{quote}]"

    def name(self, written: str) -> str:
        return written if _OWN_NAME.fullmatch(written) else quoted(written)

    def label(self, written: str) -> str:
        return f"'{written}'" if '"' in written else f'"{written}"'

    def bracket(self, inner: str) -> str:
        return f"({inner})"

    def bars(self, inner: str) -> str:
        return f"|{inner}|"

    def _as_it_is(self, written: str) -> str:
        return written

    number = word = sign = _as_it_is


class _Latex(_Text):
    def binary(self, node: Binary) -> str:
        if node.op == "/":
            return rf"\frac{{{self.write(node.left)}}}{{{self.write(node.right)}}}"
        if node.op == "^":
            return f"{{{self.write(node.left, _ATOM)}}}^{{{self.write(node.right)}}}"
        return super().binary(node)

    def call(self, name: str, arguments: list[tuple[str | None, Node]]) -> str:
        return rf"\sqrt{{{self.write(arguments[0][1])}}}" if name == "sqrt" else super().call(name, arguments)

    def index(self, node: Index) -> str:
        return f"{{{self.name(node.name)}}}_{{{self.name(node.label)}}}"

    def bracket(self, inner: str) -> str:
        return rf"\left({inner}\right)"

    def bars(self, inner: str) -> str:
        return rf"\left|{inner}\right|"

    def number(self, written: str) -> str:
        digits, _, exponent = written.partition("e")
        return (
            rf"{digits} \times 10^{{{int(exponent)}}}"
            if exponent
            else self.name(written)
            if written == "inf"
            else written
        )

    def name(self, written: str) -> str:
        if parts := re.fullmatch(r"([^\W\d_]+)(?:_(\w+)|(\d+))", written):
            return f"{self.name(parts[1])}_{{{self.name(parts[2] or parts[3])}}}"
        written = _GREEK.get(written, written)
        if written in _GREEK.values() or written == "inf":
            return r"{\infty}" if written == "inf" else f"{{\\{written}}}"
        return written if len(written) == 1 and written.isalnum() else self.word(written)

    def label(self, written: str) -> str:
        return self.word(written)

    def word(self, written: str) -> str:
        # A label is the user's text: only letters and digits may reach the typesetter.
        return r"\mathrm{" + re.sub(r"[\W_]", r"\\ ", written) + "}"

    def sign(self, written: str) -> str:
        if written in ("and", "or"):
            return rf"\ {self.word(written)}\ "
        return r" \cdot " if written == "*" else _LATEX_RELATIONS.get(written, written)
