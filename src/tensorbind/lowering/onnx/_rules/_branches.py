"""Rules for If and Case. Branches read their arguments from the graph around them."""

from collections.abc import Sequence

import onnx

from tensorbind._base import dtypes
from tensorbind.ir import Node, Ref
from tensorbind.lowering.onnx._bodies import (
    Port,
    body_graph,
    failure_port,
    for_body,
    list_from,
    list_ports,
    lower_body,
    truth,
    with_constants,
)
from tensorbind.lowering.onnx._builder import Builder
from tensorbind.lowering.onnx._table import rule
from tensorbind.lowering.onnx._tensor_lists import either, list_of

# A lowered body, and what it hands out.
_Branch = tuple[Builder, list[Port]]


@rule("If", "StatelessIf", "Case", "StatelessCase")
def branch(g: Builder, node: Node) -> list[str]:
    selector, *given = node.inputs
    used = [at for at in range(len(node.dtypes())) if Ref(node, at).users]
    bodies = [with_constants(body, dict(enumerate(given))) for body in node.bodies]
    branches: list[_Branch] = [(Builder(g.shared), []) for _ in bodies]
    for body, (inner, _) in zip(bodies, branches, strict=True):
        pairs = zip(body.arguments, given, strict=True)
        arguments = {Ref(each): for_body(g, ref) for each, ref in pairs if each.users}
        lower_body(inner, body, arguments, [body.results[at] for at in used])
    forms = {}
    for at in used:
        results = [
            (*each, Ref(body.results[at])) for each, body in zip(branches, bodies, strict=True)
        ]
        if Ref(node, at).dtype == dtypes.VARIANT:
            forms[at] = either([list_of(inner, ref) for inner, _, ref in results])
        for inner, ports, ref in results:
            if at in forms:
                ports += list_ports(inner, list_of(inner, ref), forms[at])
            else:
                ports.append(Port(inner.tensor(ref), ref.dtype, ref.shape))
    if any(Ref(node, at).shape is None for at in used):
        g.shared.openvino_flaws[node.op] = "it needs the rank of a branch's result"
    may_fail = any(inner.failure for inner, _ in branches)
    for inner, ports in branches if may_fail else ():
        ports.append(failure_port(inner))
    if not branches[0][1]:
        found = []
    elif node.op.endswith("If"):
        found = _if(g, truth(g, selector), *branches)
    else:
        index, last = g.sizes(selector), g.constant(len(branches) - 1)
        index = g.op("Where", g.op("Less", index, g.constant(0)), last, index)
        found = _one_of(g, index, 0, branches)
    if may_fail:
        g.add_failure(found.pop())
    outputs, names = [""] * len(node.dtypes()), iter(found)
    for at in used:
        outputs[at] = list_from(g, forms[at], names) if at in forms else next(names)
    return outputs


def _if(g: Builder, condition: str, first: _Branch, second: _Branch) -> list[str]:
    def graph(each: _Branch) -> onnx.GraphProto:
        return body_graph(each[0], [], each[1])

    return g.ops(
        "If", len(first[1]), condition, then_branch=graph(first), else_branch=graph(second)
    )


def _one_of(g: Builder, index: str, start: int, branches: Sequence[_Branch]) -> list[str]:
    """Halving keeps the nesting shallow. The last branch takes any index beyond it."""
    (inner, ports), half = branches[0], len(branches) // 2
    if not half:
        g.nodes += inner.nodes
        return [port.name for port in ports]
    sides = []
    for offset, some in ((0, branches[:half]), (half, branches[half:])):
        side = Builder(g.shared)
        found = zip(_one_of(side, index, start + offset, some), ports, strict=True)
        sides.append((side, [Port(name, port.dtype, None) for name, port in found]))
    return _if(g, g.op("Less", index, g.constant(start + half)), *sides)
