"""The syntax tree. Nodes are equal when they mean the same, wherever they stood in the text."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

from exactbayes.errors import Error

_CONTEXT = 60


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of the user's text."""

    text: str
    start: int
    end: int

    def refuse(self, message: str) -> Error:
        """An error that quotes the line and underlines this stretch."""
        line_start = self.text.rfind("\n", 0, self.start) + 1
        line_end = (self.text + "\n").find("\n", self.start)
        end = min(self.end, line_end, self.start + _CONTEXT)
        left, right = max(line_start, self.start - _CONTEXT), min(line_end, end + _CONTEXT)
        quote = "".join(letter if letter.isprintable() else " " for letter in self.text[left:right])
        underline = " " * (self.start - left) + "^" * max(end - self.start, 1)
        line_number = self.text.count("\n", 0, self.start) + 1
        place = f"line {line_number}: " if "\n" in self.text.strip() else ""
        return Error(f"{message}\n  {place}{quote}\n  {' ' * len(place)}{underline}")


@dataclass(frozen=True, slots=True)
class Node:
    span: Span | None = field(default=None, compare=False, repr=False, kw_only=True)

    @property
    def children(self) -> tuple["Node", ...]:
        return ()

    def map(self, change: Callable[["Node"], "Node"]) -> "Node":
        """This node with `change` applied to each child."""
        return self

    def refuse(self, message: str) -> Error:
        """An error that marks where this node was written."""
        return self.span.refuse(message) if self.span else Error(message)

    def __str__(self) -> str:
        from exactbayes.notation.printing import text

        return text(self)


@dataclass(frozen=True, slots=True)
class Number(Node):
    """A literal. The parser gives exact fractions, so that `theta^-1.0` is `1/theta`."""

    value: Fraction | float


@dataclass(frozen=True, slots=True)
class Level(Number):
    """A label of a column, with the number that a model gives it. Until then that is NaN."""

    label: str


@dataclass(frozen=True, slots=True)
class Name(Node):
    """A variable, a constant or a word such as `flat`. `pi` and `inf` are names, which users may shadow."""

    id: str


@dataclass(frozen=True, slots=True)
class Index(Node):
    """`theta[i]`, `theta[school]`, `theta[0]` or `theta["St Mary"]`. The index is a Name or a Number."""

    name: str
    index: Node

    @property
    def label(self) -> str:
        return self.index.id if isinstance(self.index, Name) else str(self.index)


@dataclass(frozen=True, slots=True)
class Negate(Node):
    operand: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)

    def map(self, change: Callable[[Node], Node]) -> Node:
        return Negate(change(self.operand), span=self.span)


@dataclass(frozen=True, slots=True)
class Binary(Node):
    """`op` is one of `+ - * / ^`."""

    op: str
    left: Node
    right: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.left, self.right)

    def map(self, change: Callable[[Node], Node]) -> Node:
        return Binary(self.op, change(self.left), change(self.right), span=self.span)


@dataclass(frozen=True, slots=True)
class Items(Node):
    """A list in square brackets."""

    items: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.items

    def map(self, change: Callable[[Node], Node]) -> Node:
        return Items(tuple(map(change, self.items)), span=self.span)


@dataclass(frozen=True, slots=True)
class Call(Node):
    """A function, a statistic, a prior or a posterior summary. `|x|` is `Call("abs", (x,))`.

    A comparison that stands for 0 or 1 is a call too, named by its sign or by `and` or `or`.
    """

    name: str
    arguments: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    def map(self, change: Callable[[Node], Node]) -> Node:
        return Call(self.name, tuple(map(change, self.arguments)), span=self.span)


@dataclass(frozen=True, slots=True)
class Copies(Node):
    """The sum, mean, min, max or quantile at `level` of `count` copies of `operand`, each with fresh draws."""

    name: str
    operand: Node
    count: Node
    level: float | None = None

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand, self.count)

    def map(self, change: Callable[[Node], Node]) -> Node:
        return Copies(self.name, change(self.operand), change(self.count), self.level, span=self.span)


@dataclass(frozen=True, slots=True)
class Written:
    """A family call as the user spelt it: the last `named` of `arguments` had their keywords."""

    name: str
    arguments: tuple[tuple[str, Node], ...]
    named: int


@dataclass(frozen=True, slots=True)
class Draw(Node):
    """A fresh draw from a canonical family, with that family's canonical arguments.

    Two equal Draw nodes are still two independent draws.
    """

    family: str
    arguments: tuple[Node, ...]
    written: Written | None = field(default=None, compare=False, repr=False)

    @property
    def levels(self) -> tuple[Node, ...]:
        """The labels that an ordinal draw was written with."""
        given = dict(self.written.arguments if self.written else ())
        return given["levels"].children if "levels" in given else ()

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    def map(self, change: Callable[[Node], Node]) -> Node:
        # An argument is often the same node in both spellings: change it once, or nesting doubles the work.
        changed: dict[int, Node] = {}
        given = [node for _, node in self.written.arguments] if self.written else []
        arguments = tuple(changed.setdefault(id(node), change(node)) for node in self.arguments)
        written = None
        if self.written and (arguments == self.arguments or all(id(node) in changed for node in given)):
            pairs = tuple((key, changed.get(id(node), node)) for key, node in self.written.arguments)
            written = replace(self.written, arguments=pairs)
        return Draw(self.family, arguments, written, span=self.span)


@dataclass(frozen=True, slots=True)
class Compare(Node):
    """A chain such as `3 <= theta <= 5`. Each of `ops` is one of `< <= > >= = !=`."""

    operands: tuple[Node, ...]
    ops: tuple[str, ...]
    in_brackets: bool = field(default=False, compare=False, repr=False)

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands

    @property
    def links(self) -> list[tuple[Node, str, Node]]:
        """Each single comparison of the chain."""
        return list(zip(self.operands, self.ops, self.operands[1:], strict=False))

    def map(self, change: Callable[[Node], Node]) -> Node:
        return Compare(tuple(map(change, self.operands)), self.ops, self.in_brackets, span=self.span)


@dataclass(frozen=True, slots=True)
class Logical(Node):
    """`op` is `and` or `or`."""

    op: str
    operands: tuple[Node, ...]
    in_brackets: bool = field(default=False, compare=False, repr=False)

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands

    def map(self, change: Callable[[Node], Node]) -> Node:
        return Logical(self.op, tuple(map(change, self.operands)), self.in_brackets, span=self.span)


@dataclass(frozen=True, slots=True)
class Statement(Node):
    """`target ~ value` or `target = value`."""

    target: Name | Index
    op: str
    value: Node

    @property
    def name(self) -> str:
        return name_of(self.target)

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.value,)

    def map(self, change: Callable[[Node], Node]) -> Node:
        return Statement(self.target, self.op, change(self.value), span=self.span)


@dataclass(frozen=True, slots=True)
class Program:
    """Statements, in the order written, and the bare expression that may end them."""

    statements: tuple[Statement, ...]
    result: Node | None


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, parents first, left to right."""
    waiting = [node]
    while waiting:
        yield (current := waiting.pop())
        waiting.extend(reversed(current.children))


def name_of(node: Node) -> str:
    """`theta` for `theta` and for `theta[i]`. Any other node has no name."""
    return node.id if isinstance(node, Name) else node.name if isinstance(node, Index) else ""


def names(node: Node) -> dict[str, Name | Index]:
    """Each name in the tree, with the node where it first stands. `theta[i]` counts as `theta`."""
    found: dict[str, Name | Index] = {}
    for each in walk(node):
        if isinstance(each, Name | Index):
            found.setdefault(name_of(each), each)
    return found


def draws_in(node: Node) -> Iterator[Draw]:
    return (each for each in walk(node) if isinstance(each, Draw))


def has_draw(node: Node) -> bool:
    return any(draws_in(node))


def substitute(node: Node, replacements: Mapping[str, Node]) -> Node:
    """The tree with names replaced."""
    if isinstance(node, Name):
        return replacements.get(node.id, node)
    return node.map(lambda child: substitute(child, replacements))
