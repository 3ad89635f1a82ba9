"""Following the edges among the nodes of a graph or of one function.

A damaged graph may have cycles and name nodes that it lacks. Every walk here ends all the same.
"""

from collections.abc import Collection, Container, Iterable, Mapping

import tensorbind.proto as proto
from tensorbind._base.walks import reachable
from tensorbind.formats.graphdef._nodes import full_name, node_name

Nodes = Mapping[str, proto.NodeDef]
# By a node's name, each node that has it as an input, and the position of that input.
Readers = Mapping[str, list[tuple[proto.NodeDef, int]]]

_FRAME_STEPS = {"Enter": 1, "RefEnter": 1, "Exit": -1, "RefExit": -1}
_MOST_FRAMES = 16


def by_name(nodes: Iterable[proto.NodeDef]) -> dict[str, proto.NodeDef]:
    return {node.name: node for node in nodes}


def readers_among(nodes: Nodes) -> Readers:
    found: dict[str, list[tuple[proto.NodeDef, int]]] = {}
    for node in nodes.values():
        for position, tensor in enumerate(node.input):
            found.setdefault(node_name(tensor), []).append((node, position))
    return found


def upstream(
    nodes: Nodes, tensors: Iterable[str], known: Container[str] = (), fed: Collection[str] = ()
) -> dict[str, proto.NodeDef]:
    """The nodes that these depend on, as far back as the `known` nodes and `fed` tensors."""

    def producers(names: Iterable[str]) -> list[str]:
        unfed = [name for name in names if full_name(name) not in fed] if fed else names
        return [name for name in map(node_name, unfed) if name in nodes and name not in known]

    found = reachable(producers(tensors), lambda name: producers(nodes[name].input))
    return {name: nodes[name] for name in found}


def downstream(readers: Readers, names: Iterable[str]) -> list[str]:
    """These nodes and all that depend on them."""
    return reachable(names, lambda name: [node.name for node, _ in readers.get(name, ())])


def inside_loops(nodes: Nodes) -> set[str]:
    """The nodes in the while loops of TF1, which have no function of their own."""
    entries = [(name, 1) for name, node in nodes.items() if _FRAME_STEPS.get(node.op) == 1]
    readers = readers_among(nodes) if entries else {}

    def following(item: tuple[str, int]) -> list[tuple[str, int]]:
        name, depth = item
        steps = ((n.name, depth + _FRAME_STEPS.get(n.op, 0)) for n, _ in readers.get(name, ()))
        return [step for step in steps if 0 < step[1] <= _MOST_FRAMES]

    return {name for name, _ in reachable(entries, following)}


def ungrouped(nodes: Nodes, targets: Iterable[str]) -> list[str]:
    """The targets' nodes, with each NoOp replaced by those that it groups."""

    def is_group(name: str) -> bool:
        return name in nodes and nodes[name].op == "NoOp"

    def members(name: str) -> Iterable[str]:
        return map(node_name, nodes[name].input if is_group(name) else ())

    return [name for name in reachable(map(node_name, targets), members) if not is_group(name)]


def origin(nodes: Nodes, tensor: str, through: Container[str]) -> str:
    """The tensor that this one comes from, by way of the first inputs of these ops."""
    for _ in nodes:
        node = nodes.get(node_name(tensor))
        if node is None or node.op not in through or not node.input:
            break
        tensor = node.input[0]
    return tensor
