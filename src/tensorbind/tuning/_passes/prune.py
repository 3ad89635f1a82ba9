"""Remove what does no work: unneeded nodes, identities, idle control edges and unused arguments."""

from tensorbind.core._registry import op_def
from tensorbind.saved_model._nodes import LOOP_OPS
from tensorbind.tuning._net import Net, Node, Ref
from tensorbind.tuning._net_writing import loop_shapes

_PASSES_ON = ("Identity", "StopGradient", "PreventGradient", "Snapshot", "IdentityN")
# In TF1's control flow an edge from these says which branch or iteration a node is in.
_V1_CONTROL_FLOW = ("Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond")


def run(net: Net) -> int:
    before = len(net.nodes)
    changes = sum(run(body) for node in net.nodes for body in node.bodies)
    _drop_idle_control_edges(net)
    for node in net.in_order():
        if node.op in _PASSES_ON and not node.after and not net.is_kept(node):
            for position, source in enumerate(node.inputs):
                if not _is_reference(source):
                    net.replace(Ref(node, position), source)
        elif node.bodies:
            changes += _drop_unused_arguments(net, node)
    needed = set(net.in_order())
    for node in net.nodes:
        if node not in needed:
            net.remove(node)
    return changes + before - len(net.nodes)


def _drop_idle_control_edges(net: Net) -> None:
    """Waiting for a node matters only if it, or something before it, has an effect."""
    matters: set[Node] = set()
    for node in net.in_order():
        if any(each not in matters for each in node.after):
            net.connect(node, after=[each for each in node.after if each in matters])
        has_effect = node.is_stateful or node.op in (
            *_V1_CONTROL_FLOW,
            "CheckNumerics",
            "EnsureShape",
        )
        if has_effect or node.after or any(each.node in matters for each in node.inputs):
            matters.add(node)
    net.effects = [node for node in net.effects if node in matters]


def _is_reference(ref: Ref) -> bool:
    """An Identity takes the value of a TF1 variable at one moment, or anchors a branch."""
    definition = op_def(ref.op)
    return ref.op in _V1_CONTROL_FLOW or any(
        a.is_ref for a in (definition.output_arg if definition else ())
    )


def _drop_unused_arguments(net: Net, node: Node) -> int:
    if node.op not in LOOP_OPS:
        unused = [
            at
            for at in range(len(node.inputs) - 1)
            if not any(b.arguments[at].users for b in node.bodies)
        ]
        for body in node.bodies:
            body.arguments = [each for at, each in enumerate(body.arguments) if at not in unused]
        net.connect(node, [each for at, each in enumerate(node.inputs, -1) if at not in unused])
        return len(unused)
    condition, body = node.bodies
    for at in invariants(node):
        for user in Ref(node, at).users:
            net.connect(
                user, [node.inputs[at] if each == Ref(node, at) else each for each in user.inputs]
            )
    unused = [
        at
        for at in invariants(node)
        if not condition.arguments[at].users
        and list(body.arguments[at].users) == [body.results[at]]
    ]
    if unused:
        remove_loop_state(net, node, unused)
    return len(unused)


def invariants(loop: Node) -> list[int]:
    """The positions of a loop's state that its body returns as they came."""
    body = loop.bodies[1]
    pairs = enumerate(zip(body.arguments, body.results, strict=True))
    return [at for at, (given, result) in pairs if result.inputs[0] == Ref(given)]


def remove_loop_state(net: Net, loop: Node, positions: list[int]) -> None:
    """Remove items of the state that nothing reads, inside the loop or after it."""
    condition, body = loop.bodies
    kept = [at for at in range(len(loop.inputs)) if at not in positions]
    body.effects += [each for at in positions for each in body.results[at].after]
    loop.set_attrs(
        output_shapes=[shape for at, shape in enumerate(loop_shapes(loop)) if at in kept]
    )
    loop.shapes = [shape for at, shape in enumerate(loop.shapes) if at in kept]
    for name in ("_num_original_outputs", "_stateful_parallelism"):
        loop.attrs.pop(name, None)
    for each in (condition, body):
        each.arguments = [each.arguments[at] for at in kept]
    removed, body.results = (
        [body.results[at] for at in positions],
        [body.results[at] for at in kept],
    )
    for result in removed:
        body.discard(result)
    for user in list(loop.users):
        net.connect(
            user, [Ref(loop, kept.index(r.position)) if r.node is loop else r for r in user.inputs]
        )
    net.connect(loop, [loop.inputs[at] for at in kept])
