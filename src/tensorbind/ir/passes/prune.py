"""Remove what does no work: unneeded nodes, identities, idle control edges and unused arguments."""

from tensorbind.formats.graphdef import LOOP_OPS
from tensorbind.ir._net import Net, Node, Ref
from tensorbind.ir.patterns import V1_CONTROL_FLOW, invariants, remove_loop_state

_PASSES_ON = ("Identity", "StopGradient", "PreventGradient", "Snapshot", "IdentityN")
_CHECKS = ("CheckNumerics", "EnsureShape")  # stateless, but they are there to raise


def run(net: Net) -> int:
    before = len(net.nodes)
    changes = sum(run(body) for node in net.nodes for body in node.bodies)
    _drop_idle_control_edges(net)
    for node in net.in_order():
        if node.op in _PASSES_ON and not node.after and not net.is_kept(node):
            for position, source in enumerate(node.inputs):
                # An Identity anchors a TF1 branch, or takes a variable's value at one moment.
                if source.op not in V1_CONTROL_FLOW and not source.is_reference:
                    net.replace(Ref(node, position), source)
        elif node.bodies:
            changes += _drop_unused_arguments(net, node)
    net.remove_unneeded()
    return changes + before - len(net.nodes)


def _drop_idle_control_edges(net: Net) -> None:
    """Waiting for a node matters only if it, or something before it, has an effect."""
    matters: set[Node] = set()
    for node in net.in_order():
        if any(each not in matters for each in node.after):
            net.connect(node, after=[each for each in node.after if each in matters])
        has_effect = node.is_stateful or node.op in (*V1_CONTROL_FLOW, *_CHECKS)
        if has_effect or node.after or any(each.node in matters for each in node.inputs):
            matters.add(node)
    net.effects = [node for node in net.effects if node in matters]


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
        net.rewire(Ref(node, at).users, Ref(node, at), node.inputs[at])
    unused = [
        at
        for at in invariants(node)
        if not condition.arguments[at].users
        and list(body.arguments[at].users) == [body.results[at]]
    ]
    if unused:
        remove_loop_state(net, node, unused)
    return len(unused)
