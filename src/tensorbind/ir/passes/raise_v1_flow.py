"""Turn TF1's conds into If and its frames into While, innermost first.

A cond whose predicate is constant becomes the side that is taken. Whatever does not have the form
that `tf.cond` and `tf.while_loop` give, or hands on a reference to a variable, is left as it is.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

import tensorbind.proto as proto
from tensorbind._base.walks import reachable
from tensorbind.core.runtime import op_def
from tensorbind.ir._net import Net, Node, Ref
from tensorbind.ir.patterns import V1_CONTROL_FLOW, Region, plain_op, regions, side_of


def run(net: Net) -> int:
    count = 0
    while any(plain_op(node) == "Switch" for node in net.nodes):
        changed: set[Node] = set()
        for region in list(regions(net)):
            nodes = [*region.entries, *region.inside, *region.exits]
            if not region.exits or not changed.isdisjoint(nodes) or any(map(net.is_kept, nodes)):
                continue
            if (
                _raise_loop(net, region)
                if isinstance(region.key, str)
                else _raise_cond(net, region)
            ):
                changed.update(nodes)
                count += 1
        if not changed:
            break
        net.remove_unneeded()
    return count


def _raise_cond(net: Net, region: Region) -> bool:
    sides = [{side_of(region, ref): ref for ref in merge.inputs} for merge in region.exits]
    for merge, given in zip(region.exits, sides, strict=True):
        if len(merge.inputs) != 2 or set(given) != {0, 1} or merge.after or Ref(merge, 1).users:
            return False
    predicate = region.entries[0].inputs[1]
    if (value := _constant(predicate)) is not None:
        _take_side(net, region, [given[value] for given in sides], value)
        return True
    if not _can_be_a_function([*region.entries, *region.inside], region.inside):
        return False
    members = {*region.entries, *region.inside}
    read = [ref for node in (*region.inside, *region.exits) for ref in node.inputs]
    sources = {
        ref: ref.node.inputs[0] if ref.node in members else ref
        for ref in read
        if ref.node not in region.inside
    }
    inputs = list(dict.fromkeys(sources.values()))
    after = [each for node in [*region.entries, *region.inside] for each in node.after]
    # The predicate may come through Identity nodes that wait for something.
    after += [each.inputs[1].node for each in region.entries if each.inputs[1] != predicate]
    after = [each for each in after if each not in members]
    needs = [predicate.node, *(ref.node for ref in inputs), *after]
    if not set(region.exits).isdisjoint(reachable(needs, _sources_in_step)):
        return False
    places = {ref: inputs.index(source) for ref, source in sources.items()}
    node = _new_node(net, "If", region, [predicate, *inputs], after)
    node.bodies = [
        _body(net, inputs, places, [given[side] for given in sides], region.inside)
        for side in (1, 0)
    ]
    node.shapes = [Ref(merge).shape for merge in region.exits]
    node.set_attrs(Tcond=predicate.dtype, output_shapes=node.shapes)
    for at, merge in enumerate(region.exits):
        net.redirect(merge, {0: Ref(node, at)}, node)
    return True


def _constant(predicate: Ref) -> int | None:
    while predicate.op == "Identity":
        predicate = predicate.node.inputs[0]
    value = predicate.node.value
    return None if value is None or value.ndim else int(value)


def _take_side(net: Net, region: Region, results: Sequence[Ref], side: int) -> None:
    for merge, result in zip(region.exits, results, strict=True):
        taken = net.add("Identity", [result], merge.name)
        net.redirect(merge, {0: taken}, taken.node)
    for switch in region.entries:
        source, predicate = switch.inputs
        passed = net.add("RefIdentity" if switch.op == "RefSwitch" else "Identity", [source])
        net.connect(passed.node, after=[*switch.after, predicate.node])
        net.redirect(switch, {side: passed})


def _raise_loop(net: Net, region: Region) -> bool:
    def having(op: str) -> list[Node]:
        return [node for node in region.inside if node.op == op]

    merges, switches, tests = having("Merge"), having("Switch"), having("LoopCond")
    fixed = [node for node in region.entries if node.attr("is_constant")]
    work = [node for node in region.inside if node.op not in V1_CONTROL_FLOW]
    if len(tests) != 1 or not _can_be_a_function([*region.entries, *work], work):
        return False
    if not _is_plain_loop(region, merges, switches, tests[0]):
        return False
    places = {Ref(node): at for at, node in enumerate([*merges, *fixed])}
    places |= {Ref(switch, 1): places[switch.inputs[0]] for switch in switches}
    starts = [*(_by_op(merge)["Enter"] for merge in merges), *fixed]
    nexts = [_by_op(merge)["NextIteration"] for merge in merges]
    inputs, own = [enter.inputs[0] for enter in starts], set(work)
    tested, stepped = (set(_needed(ends, own)) for ends in (tests, nexts))
    read = (ref for node in [*work, *tests, *nexts] for ref in node.inputs)
    if any(ref.node not in own and ref not in places for ref in read):
        return False
    if any(node.is_stateful for node in tested & stepped) or tested | stepped != own:
        return False
    node = _new_node(net, "While", region, inputs, [n for enter in starts for n in enter.after])
    updates = [*(each.inputs[0] for each in nexts), *map(Ref, fixed)]
    node.bodies = [
        _body(net, inputs, places, tests[0].inputs, own, tests),
        _body(net, inputs, places, updates, own, nexts),
    ]
    node.set_attrs(output_shapes=[None] * len(inputs))
    for end in region.exits:
        net.redirect(end, {0: Ref(node, places[end.inputs[0].node.inputs[0]])}, node)
    return True


def _is_plain_loop(region: Region, merges: list[Node], switches: list[Node], test: Node) -> bool:
    """Whether each variable goes from Enter through Merge and Switch, and on to Exit."""
    if any(node.after for node in (*merges, *switches, *region.exits)):
        return False
    if any(
        len(each.inputs) != 2 or set(_by_op(each)) != {"Enter", "NextIteration"} for each in merges
    ):
        return False
    starts = {_by_op(merge)["Enter"] for merge in merges}
    return (
        starts == {node for node in region.entries if not node.attr("is_constant")}
        and all(s.inputs[0] in map(Ref, merges) and s.inputs[1] == Ref(test) for s in switches)
        and all(end.op == "Exit" and end.inputs[0] in map(Ref, switches) for end in region.exits)
    )


def _by_op(merge: Node) -> dict[str, Node]:
    return {ref.op: ref.node for ref in merge.inputs}


def _can_be_a_function(nodes: Iterable[Node], work: Iterable[Node]) -> bool:
    for node in nodes:
        definition = op_def(node.op)
        if definition is None or any(
            a.is_ref for a in (*definition.input_arg, *definition.output_arg)
        ):
            return False
    return not any(node.op in V1_CONTROL_FLOW for node in work)


def _sources_in_step(node: Node) -> list[Node]:
    return [each for each in node.sources if plain_op(each) != "NextIteration"]


def _needed(readers: Iterable[Node], own: Collection[Node]) -> list[Node]:
    def sources(node: Node) -> list[Node]:
        return [each for each in _sources_in_step(node) if each in own]

    return reachable([each for node in readers for each in sources(node)], sources)


def _body(
    net: Net,
    inputs: Sequence[Ref],
    places: Mapping[Ref, int],
    results: Sequence[Ref],
    own: Collection[Node],
    readers: Sequence[Node] = (),
) -> Net:
    """Copy what the results, and the nodes that read them, need of a region's own nodes."""
    body = Net(net.library)
    arguments = [body.add_argument(ref.dtype, None) for ref in inputs]
    ends = [*(ref.node for ref in results), *(each for node in readers for each in node.after)]
    ends = [node for node in dict.fromkeys(ends) if node in own]
    twins = {node: body.insert(node.copy()) for node in dict.fromkeys([*ends, *_needed(ends, own)])}

    def inner(ref: Ref) -> Ref:
        return Ref(twins[ref.node], ref.position) if ref.node in twins else arguments[places[ref]]

    for node, twin in twins.items():
        body.connect(twin, map(inner, node.inputs), [twins[n] for n in node.after if n in twins])
    for ref in results:
        body.add_result(inner(ref))
    # An assertion must run even if nothing reads the result. Pruning lets go of the rest.
    body.effects = [twins[node] for node in ends]
    return body


def _new_node(net: Net, op: str, region: Region, inputs: list[Ref], after: list[Node]) -> Node:
    name = region.exits[0].name.rpartition("/")[0] or op
    node = net.insert(Node(name, op, {"_lower_using_switch_merge": proto.AttrValue(b=True)}))
    net.connect(node, inputs, after)
    return node
