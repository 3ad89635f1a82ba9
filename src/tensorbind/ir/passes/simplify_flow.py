"""Strip branches and loops of what nothing needs, and give their bodies the constants they read.

That removes what exports keep for gradients: a list of each intermediate value of a loop, and an
optional for each one of a branch.
"""

from tensorbind.formats.graphdef import LOOP_OPS
from tensorbind.ir._net import Net, Node, Ref
from tensorbind.ir.passes.inline import inline_body
from tensorbind.ir.patterns import V1_CONTROL_FLOW, drop_unused_state, invariants

_MAX_COPIED = 256  # elements of a constant; a larger one decides no shape


def run(net: Net) -> int:
    count = 0
    # There a branch's constants would need anchors.
    is_v1 = any(node.op in V1_CONTROL_FLOW for node in net.nodes)
    for node in net.in_order():
        if node.op == "PlaceholderWithDefault" and not net.is_kept(node):  # nobody can feed it
            net.make_identity(node, node.inputs[0])
            count += 1
        elif node.op in LOOP_OPS:
            count += drop_unused_state(net, node)
            count += _copy_constants(node, {at: node.inputs[at] for at in invariants(node)})
        elif node.bodies and not is_v1 and (taken := _taken(node)):
            inline_body(net, node, taken, node.inputs[1:])
            count += 1
        elif node.bodies:
            count += _drop_unused_outputs(net, node)
            count += _copy_constants(node, dict(enumerate(node.inputs[1:])))
    return count


def _taken(branch: Node) -> Net | None:
    value = branch.inputs[0].value
    if value is None or value.ndim or value.dtype.kind not in "bi":
        return None
    index = int(value) if branch.op.endswith("Case") else int(not value)
    return branch.bodies[index if 0 <= index < len(branch.bodies) else -1]


def _drop_unused_outputs(net: Net, branch: Node) -> bool:
    positions = range(len(branch.dtypes()))
    kept = [at for at in positions if Ref(branch, at).users]
    if len(kept) == len(positions):
        return False
    for body in branch.bodies:
        body.effects += [each for result in body.results for each in result.after]
        body.results = [body.results[at] for at in kept]
    shapes = [Ref(branch, at).shape for at in kept]
    branch.shapes = shapes
    branch.set_attrs(output_shapes=shapes)
    net.redirect(branch, {old: Ref(branch, new) for new, old in enumerate(kept)})
    return True


def _copy_constants(node: Node, given: dict[int, Ref]) -> int:
    count = 0
    for at, ref in given.items():
        if ref.value is None or ref.value.size > _MAX_COPIED:
            continue
        for body in node.bodies:
            argument = Ref(body.arguments[at])
            is_passed_on = node.op in LOOP_OPS and body is node.bodies[1]
            users = [n for n in argument.users if not (is_passed_on and n is body.results[at])]
            if users:
                body.rewire(users, argument, body.constant(ref.value, ref.dtype, ref.node.name))
                count += 1
    return count
