"""Tags that let one expression mention a draw twice, where there is no statement to name it."""

from collections.abc import Iterator

from exactbayes.notation import Call, Node, Number, walk

SAME, SHARED, ELEMENT = "same", "shared", "element"


def same(node: Node, label: int) -> Node:
    """Equal tags are one draw. Inside copies, that is one draw for each copy."""
    return Call(SAME, (node, Number(label)), span=node.span)


def shared(node: Node, label: int) -> Node:
    """Equal tags are one draw, which all copies have in common."""
    return Call(SHARED, (node, Number(label)), span=node.span)


def element(vector: Node, place: int) -> Node:
    return Call(ELEMENT, (vector, Number(place)), span=vector.span)


def shared_in(node: Node) -> Iterator[Node]:
    return (each for each in walk(node) if isinstance(each, Call) and each.name == SHARED)
