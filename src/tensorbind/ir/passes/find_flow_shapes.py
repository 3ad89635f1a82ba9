"""Work out the ranks that branches, loops and lists do not declare.

TensorFlow's inference does not look into a body, so a rank that is not declared is lost to all
that follows. It is so in whatever was raised from TF1's forms.
"""

import tensorbind.proto as proto
from tensorbind._base.shapes import Shape, common_shape
from tensorbind.errors import TensorbindError
from tensorbind.formats.graphdef import LOOP_OPS, SCALAR_PLACEHOLDERS_SINCE
from tensorbind.ir._net import Net, Node, Ref
from tensorbind.ir._net_writing import infer_shapes

_READS = ("TensorListGetItem", "TensorListStack", "TensorListGather", "TensorListPopBack")
_WRITES = ("TensorListSetItem", "TensorListPushBack")
_MAX_ROUNDS = 32


def run(net: Net) -> int:
    count = 0
    for node in net.in_order():
        if node.op in _READS:
            count += _declare_items(net, node, node.inputs[0])
        elif node.op in LOOP_OPS:
            count += _declare_state(node)
        elif node.bodies:
            results = zip(*(body.results for body in node.bodies), strict=True)
            count += _declare(
                node, [common_shape([Ref(n).shape for n in each]) for each in results]
            )
    return count


def _declare(node: Node, found: list[Shape]) -> bool:
    before = [Ref(node, at).shape for at in range(len(found))]
    shapes = [new if old is None else old for old, new in zip(before, found, strict=True)]
    if shapes != before:
        node.set_attrs(output_shapes=shapes)
        node.shapes = shapes
    return shapes != before


def _declare_items(net: Net, read: Node, items: Ref) -> bool:
    old, shape = read.inputs[-1].node, _item_shape(items)
    is_unranked = old.value is not None and not old.value.ndim
    # A tensor's rows are all set, so sizes that are computed for reading them tell nothing new.
    is_needless = old.value is None and items.op == "TensorListFromTensor" and not old.after
    if shape is None or not (is_unranked or (is_needless and read.op != "TensorListStack")):
        return False
    sizes = net.constant([-1 if size is None else size for size in shape], read.inputs[-1].dtype)
    net.connect(sizes.node, after=old.after)
    net.connect(read, [*read.inputs[:-1], sizes])
    return True


def _item_shape(items: Ref) -> Shape:
    """Of a tensor's rows, or of what a loop writes to a new list."""
    node, at = items
    if node.op == "TensorListResize":
        return _item_shape(node.inputs[0])
    if node.op == "TensorListFromTensor":
        shape = node.inputs[0].shape
        return shape[1:] if shape else None
    if node.op in LOOP_OPS and node.inputs[at].op in ("TensorListReserve", "EmptyTensorList"):
        body = node.bodies[1]
        write = body.results[at].inputs[0].node
        if write.op in _WRITES and write.inputs[0].node is body.arguments[at]:
            return write.inputs[-1].shape
    return None


def _declare_state(loop: Node) -> int:
    """Suppose that the state keeps its first shapes, and loosen them until a step agrees."""
    count, body = 0, loop.bodies[1]
    for at, argument in enumerate(body.arguments):
        update = body.results[at].inputs[0]
        is_popped = update.op == "TensorListPopBack" and update.node.inputs[0] == Ref(argument)
        if is_popped or update == Ref(argument):
            reads = [
                user
                for user in Ref(argument).users
                if user.op in _READS and user.inputs[0] == Ref(argument)
            ]
            count += sum(_declare_items(body, read, loop.inputs[at]) for read in reads)
    declared = [Ref(loop, at).shape for at in range(len(loop.inputs))]
    shapes = [
        start.shape if shape is None else shape
        for start, shape in zip(loop.inputs, declared, strict=True)
    ]
    supposed = [at for at, shape in enumerate(declared) if shape is None]
    while shapes != declared:
        trial = body.copy()
        if not _infer(trial, shapes):
            return count
        looser = [
            common_shape([shape, Ref(trial.results[at]).shape]) if at in supposed else shape
            for at, shape in enumerate(shapes)
        ]
        if looser == shapes:
            loop.bodies[1] = trial
            return count + _declare(loop, shapes)
        shapes = looser
    return count


def _infer(body: Net, shapes: list[Shape]) -> bool:
    for argument, shape in zip(body.arguments, shapes, strict=True):
        argument.set_attrs(shape=shape)
    try:
        for _ in range(_MAX_ROUNDS):
            infer_shapes(body, proto.VersionDef(producer=SCALAR_PLACEHOLDERS_SINCE))
            if not sum(map(run, body.with_bodies())):
                break
    except TensorbindError:  # a step would fail with these shapes, but there may be none
        return False
    return True
