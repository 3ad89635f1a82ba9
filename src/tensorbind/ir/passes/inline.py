"""Replace each call with the ops of its function, so that other passes see across it."""

from collections.abc import Sequence

from tensorbind.formats.graphdef import CALL_OPS
from tensorbind.ir._net import Net, Node, Ref
from tensorbind.ir._net_reading import from_function

_MAX_NODES = 1_000_000  # a small file can describe calls that multiply without end


def run(net: Net) -> int:
    count = 0
    pending = [node for node in net.nodes if node.op in CALL_OPS]
    size = len(net.nodes)
    while pending and size < _MAX_NODES:
        call = pending.pop()
        if not is_for_xla(net, call) and not is_in_v1_flow(call):
            added = inline_call(net, call)
            pending += [node for node in added if node.op in CALL_OPS]
            size += len(added)
            count += 1
    return count


def is_for_xla(net: Net, call: Node) -> bool:
    function = net.library[call.attrs["f"].func.name]
    marks = [call.attrs.get("_XlaMustCompile"), function.attr.get("_XlaMustCompile")]
    return any(mark and mark.b for mark in marks)


def is_in_v1_flow(call: Node) -> bool:
    """There the function's constants would need anchors."""
    return any(each.op in ("Switch", "Enter") for each in call.inputs)


def inline_call(net: Net, call: Node) -> list[Node]:
    """Returns the nodes that take its place."""
    return inline_body(
        net, call, from_function(call.attrs["f"].func.name, net.library), call.inputs
    )


def inline_body(net: Net, call: Node, body: Net, inputs: Sequence[Ref]) -> list[Node]:
    twins = net.absorb(body)
    for twin in twins.values():
        if call.after and twin.is_stateful:
            net.connect(twin, after=[*twin.after, *call.after])
    for argument, given in zip(body.arguments, inputs, strict=True):
        net.make_identity(twins[argument], given)
    done = net.add("NoOp", name=call.name).node
    net.connect(done, after=[*(twins[each] for each in body.effects), *call.after])
    results = [twins[each] for each in body.results]
    for result in results:
        net.connect(result, after=[done])
    net.redirect(call, dict(enumerate(map(Ref, results))), done)
    net.effects = [done if each is call else each for each in net.effects]
    net.remove(call)
    return list(twins.values())
