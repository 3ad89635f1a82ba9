"""Make counted loops cheap: less state, less work in each step, and less cost for each op.

A loop gets one kind of rewrite in a run, since the next kind needs the shapes inferred afresh.
"""

import tensorbind.proto as proto
from tensorbind.core.dispatch import op_spec
from tensorbind.ir import Net, Node, Ref
from tensorbind.ir.patterns import (
    ADDS,
    CountedLoop,
    add_size,
    counted_loops,
    drop_unused_state,
    remove_loop_state,
)

# A projection of all steps takes more memory, and steps no longer overlap on several cores.
TRIAL = True

# No values make these fail, so they may run even if the loop would have taken no step.
_HARMLESS = (
    *("Add", "AddV2", "Sub", "Mul", "Neg", "Maximum", "Minimum", "Square", "Sqrt", "Rsqrt", "Exp"),
    *("Tanh", "Sigmoid", "Relu", "Cast", "MatMul", "BiasAdd", "Transpose", "ExpandDims", "Shape"),
    *("ZerosLike", "OnesLike", "LogicalNot", "Pack", "ConcatV2"),
)
_MAX_UNROLLED = 400  # nodes; each one adds to the time that loading takes
_LARGE_BYTES = 1 << 20
_SERIAL = proto.AttrValue(s=b"SINGLE_THREADED_EXECUTOR")


def run(net: Net) -> int:
    rewrites = (
        _count_once,
        lambda loop: drop_unused_state(net, loop.node),
        _hoist_invariants,
        _hoist_projections,
        _unroll_or_run_serially,
    )
    return sum(any(each(loop) for each in rewrites) for loop in counted_loops(net))


def _count_once(loop: CountedLoop) -> bool:
    """TensorFlow's loops keep a counter and a limit of their own beside the model's."""
    condition, body = loop.condition, loop.body
    indices = [at for at, each in enumerate(body.arguments) if loop.is_index(Ref(each))]
    test = condition.results[0].inputs[0]
    if not indices or (len(indices) == 1 and test.op != "LogicalAnd"):
        return False
    first, *others = indices
    steps = loop.steps() if len(loop.limits) > 1 else loop.limits[0]
    if isinstance(steps, int):
        limit = condition.constant(steps)
    else:
        loop.add_state(steps, ())
        limit = Ref(condition.arguments[-1])
    condition.replace(test, condition.add("Less", [Ref(condition.arguments[first]), limit]))
    for at in others:
        body.replace(Ref(body.arguments[at]), Ref(body.arguments[first]))
        loop.net.replace(Ref(loop.node, at), Ref(loop.node, first))
    remove_loop_state(loop.net, loop.node, others)
    return True


def _hoist_invariants(loop: CountedLoop) -> bool:
    changed = False
    for node in loop.body.in_order():
        is_safe = node.op in _HARMLESS or (loop.known_steps and not node.bodies)
        if not is_safe or loop.body.is_kept(node) or not any(map(loop.outside, node.inputs)):
            continue
        if all(_is_invariant(loop, each) for each in node.inputs):
            twin = loop.net.insert(Node(node.name, node.op, dict(node.attrs)))
            loop.net.connect(twin, [loop.export(each) for each in node.inputs])
            for at in range(len(node.dtypes())):
                if (old := Ref(node, at)).users:
                    loop.body.replace(old, loop.add_state(Ref(twin, at), old.shape))
            changed = True
    return changed


def _is_invariant(loop: CountedLoop, ref: Ref) -> bool:
    return ref.value is not None or loop.outside(ref) is not None


def _hoist_projections(loop: CountedLoop) -> bool:
    """Multiply all of a sequence by a matrix at once, and let each step take its row of that."""
    net, body, changed = loop.net, loop.body, False
    for node in list(body.find("MatMul")):
        step, matrix = node.inputs
        reading = loop.reading(step)
        if not reading or reading.is_backwards or node.attr("transpose_a"):
            continue
        x, shape = reading.sequence, Ref(node).shape
        if not _is_invariant(loop, matrix) or not x.shape or len(x.shape) != 3:
            continue
        if not x.shape[2] or not shape or not shape[1]:
            continue
        rows = net.add("Reshape", [x, net.constant([-1, x.shape[2]])])
        operands = [rows, loop.export(matrix)]
        product = net.add("MatMul", operands, node.name, transpose_b=node.attr("transpose_b"))
        if biased := _bias_after(loop, Ref(node)):
            product = net.add("BiasAdd", [product, loop.export(biased.inputs[1])], biased.name)
            body.replace(Ref(biased), biased.inputs[0])
        sizes = net.add("Pack", [add_size(net, x, 0), add_size(net, x, 1), net.constant(shape[1])])
        projected = loop.add_state(net.add("Reshape", [product, sizes]), (*x.shape[:2], shape[1]))
        index = next(Ref(each) for each in body.arguments if loop.is_index(Ref(each)))
        body.replace(Ref(node), body.add("GatherV2", [projected, index, body.constant(0)]))
        changed = True
    return changed


def _bias_after(loop: CountedLoop, product: Ref) -> Node | None:
    """The node that adds a bias to a product, at once or after one other term."""
    user, columns = product.only_user, (product.shape or ())[1:]
    if user and user.op in ADDS and len(Ref(user).shape or ()) == 2:
        candidates = [(user, product), (Ref(user).only_user, Ref(user))]
    else:
        candidates = [(user, product)]
    for node, source in candidates:
        if not node or node.op not in (*ADDS, "BiasAdd") or node.inputs[0] != source:
            continue
        if _is_invariant(loop, node.inputs[1]) and node.inputs[1].shape == columns:
            return node
    return None


def _unroll_or_run_serially(loop: CountedLoop) -> bool:
    nodes = [*loop.condition.nodes, *loop.body.nodes]
    # The serial executor would wait for ever for a function that needs the thread it is on.
    if any(op_spec(node.op).function_attrs for node in nodes):
        return False
    work = [node for node in loop.body.nodes if node.inputs and not loop.body.is_kept(node)]
    steps, node = loop.known_steps, loop.node
    is_ordered = node.after or loop.net.is_kept(node) or any(node in n.after for n in node.users)
    if steps is not None and steps * len(work) <= _MAX_UNROLLED and not is_ordered:
        _unroll(loop, steps)
        return True
    if "cond" in node.attrs:  # it is serial already
        return False
    # Only constants outside of functions can be written as variables.
    for each in loop.body.nodes:
        if each.value is not None and each.value.nbytes >= _LARGE_BYTES:
            loop.body.replace(Ref(each), loop.add_state(loop.export(Ref(each)), each.value.shape))
    node.attrs.pop("_lower_using_switch_merge", None)
    for name in ("cond", "body"):  # the writer adds the functions' names
        node.attrs[name] = proto.AttrValue(func=proto.NameAttrList(attr={"_executor": _SERIAL}))
    return True


def _unroll(loop: CountedLoop, steps: int) -> None:
    net, body, state = loop.net, loop.body, list(loop.node.inputs)
    for step in range(steps):
        twins = net.absorb(body, f"{loop.node.name}/{step}/")
        for argument, given in zip(body.arguments, state, strict=True):
            net.make_identity(twins[argument], given)
        state = [Ref(twins[each]) for each in body.results]
    net.redirect(loop.node, dict(enumerate(state)))
    net.discard(loop.node)
