"""Finding the conds and loops among the Switch, Merge, Enter and Exit nodes of a TF1 graph."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tensorbind._base.walks import reachable
from tensorbind.ir._net import Net, Node, Ref


class Guard(NamedTuple):
    """One side of a cond, known by its predicate, or a loop, known by its frame's name."""

    key: Ref | str
    side: int = 0


# What a tensor or node lies in, outermost first.
Context = tuple[Guard, ...]


class Region(NamedTuple):
    """`entries` are its Switch or Enter nodes, and `exits` its Merge or Exit nodes."""

    key: Ref | str
    entries: list[Node]
    inside: dict[Node, int]  # with the side that each is on
    exits: list[Node]


def plain_op(node: Node) -> str:
    return node.op.removeprefix("Ref")


def regions(net: Net) -> Iterator[Region]:
    """Each cond and loop, outer ones first. There are none in a graph that is not well nested."""
    found = _contexts(net)
    if found is None:
        return
    taken: set[Node] = set()
    order = {node: at for at, node in enumerate(found)}
    for node in sorted(filter(_is_entry, found), key=lambda each: len(found[each])):
        if node not in taken:
            region = _region(node, found, order)
            taken.update(region.entries)
            yield region


def enclosed(net: Net) -> set[Node]:
    """The nodes that may lie in a cond or loop."""
    found = _contexts(net)
    return set(net.nodes) if found is None else {node for node in found if found[node]}


def side_of(region: Region, ref: Ref) -> int | None:
    return ref.position if ref.node in region.entries else region.inside.get(ref.node)


def _is_entry(node: Node) -> bool:
    op = plain_op(node)
    return op == "Enter" or (op == "Switch" and node.inputs[1].op != "LoopCond")


def _is_exit(node: Node) -> bool:
    is_loop = any(plain_op(each.node) == "NextIteration" for each in node.inputs)
    return plain_op(node) == "Exit" or (plain_op(node) == "Merge" and not is_loop)


def _key(entry: Node) -> Ref | str:
    if plain_op(entry) == "Enter":
        return str(entry.attr("frame_name"))
    predicate = entry.inputs[1]
    while predicate.op == "Identity":
        predicate = predicate.node.inputs[0]
    return predicate


def _contexts(net: Net) -> dict[Node, Context] | None:
    """Entries and exits count as lying outside their own region."""
    found: dict[Node, Context] = {}

    def of_output(node: Node, position: int | None) -> Context:
        if not _is_entry(node) or (position is None and plain_op(node) == "Switch"):
            return found[node]
        return *found[node], Guard(_key(node), position or 0)

    for node in net.in_order():
        sources = [*((r.node, r.position) for r in node.inputs), *((n, None) for n in node.after)]
        if plain_op(node) == "Merge":
            sources = [each for each in sources if plain_op(each[0]) != "NextIteration"]
        if any(source not in found for source, _ in sources):
            return None
        given = [of_output(*source) for source in sources]
        if _is_exit(node):
            if not all(given):
                return None
            given = [each[:-1] for each in given]
        found[node] = deepest = max(given, key=len, default=())
        if any(deepest[: len(each)] != each for each in given):
            return None
    return found


def _region(entry: Node, contexts: Mapping[Node, Context], order: Mapping[Node, int]) -> Region:
    """All that hangs together with an entry, since two conds may well have one predicate."""
    outer, key = contexts[entry], _key(entry)
    depth = len(outer)

    def is_inside(node: Node) -> bool:
        context = contexts.get(node, ())
        return len(context) > depth and context[:depth] == outer and context[depth].key == key

    def is_entry(node: Node) -> bool:
        return contexts.get(node) == outer and _is_entry(node) and _key(node) == key

    def is_exit(node: Node) -> bool:
        return contexts.get(node) == outer and _is_exit(node)

    def neighbours(node: Node) -> list[Node]:
        sources = [] if is_entry(node) else node.sources
        users = [] if is_exit(node) else list(node.users)
        return [
            *(each for each in sources if is_inside(each) or is_entry(each)),
            *(each for each in users if is_inside(each) or is_exit(each)),
        ]

    nodes = sorted(reachable([entry], neighbours), key=order.__getitem__)
    inside = {node: contexts[node][depth].side for node in nodes if is_inside(node)}
    return Region(key, list(filter(is_entry, nodes)), inside, list(filter(is_exit, nodes)))
