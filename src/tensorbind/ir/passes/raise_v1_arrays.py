"""Turn TF1's TensorArrays, which are state behind a handle, into tensor lists, which are values.

The float that TF1 threads through an array's ops to order them becomes the list itself. An array
is left alone unless that thread is one line of writes. Unlike an array, a list lets an item be
written or read twice.
"""

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind._base.shapes import Shape
from tensorbind._base.walks import reachable
from tensorbind.ir._net import Net, Node, Ref
from tensorbind.ir.patterns import enclosed, is_one_row, size_in, size_of

_CARRIERS = ("Identity", "Enter", "Merge", "Switch", "NextIteration", "Exit")
_WRITES = ("TensorArrayWriteV3", "TensorArrayScatterV3")
_READS = ("TensorArrayReadV3", "TensorArrayGatherV3", "TensorArraySizeV3")


def run(net: Net) -> int:
    arrays = list(net.find("TensorArrayV3"))
    inner = enclosed(net) if arrays else set()
    return sum(_raise(net, array, inner) for array in arrays)


def _raise(net: Net, array: Node, inner: set[Node]) -> bool:
    handles, flows = (set(reachable([Ref(array, at)], _passed_on)) for at in (0, 1))
    ops = _users(handles)
    if ops != _users(flows) or not all(_fits(array, each, handles, flows) for each in ops):
        return False
    for flow in flows:
        is_mixed = flow.op == "Merge" and not flows.issuperset(flow.node.inputs)
        is_lost = flow.op in _WRITES and not flow.users
        is_forked = sum(user.op in _WRITES for user in flow.users) > 1
        if is_mixed or is_lost or is_forked or net.is_kept(flow.node):
            return False
    if any(net.is_kept(handle.node) for handle in handles):
        return False
    for flow in flows:
        if flow.op in _CARRIERS:
            flow.node.set_attrs(T=dtypes.VARIANT)
    size = array.inputs[0]
    # Gathers come first, as they know a stack by its TensorArraySizeV3.
    for node in sorted(ops, key=lambda each: (each.op != "TensorArrayGatherV3", each.name)):
        _rewrite(net, array, node, node.inputs[1] if node in inner else None)
    made = net.add(
        "TensorListReserve",
        [
            _constant(net, _sizes(array.attr("element_shape")), size if array in inner else None),
            size,
        ],
        array.name,
        element_dtype=array.attr("dtype"),
    )
    if array.attr("identical_element_shapes"):
        made.node.attrs["_identical_element_shapes"] = proto.AttrValue(b=True)
    net.connect(made.node, after=array.after)
    net.redirect(array, {1: made}, made.node)
    return True


def _passed_on(ref: Ref) -> list[Ref]:
    found = []
    for user in ref.users:
        if user.op in _CARRIERS or (user.op in _WRITES and user.inputs[-1] == ref):
            found += [Ref(user, at) for at in range(2 if user.op == "Switch" else 1)]
    return found


def _users(refs: set[Ref]) -> set[Node]:
    return {user for ref in refs for user in ref.users if user.op not in _CARRIERS}


def _fits(array: Node, node: Node, handles: set[Ref], flows: set[Ref]) -> bool:
    if node.op not in (*_WRITES, *_READS) or node.inputs[0] not in handles:
        return False
    if node.inputs[-1] not in flows or not flows.isdisjoint(node.inputs[:-1]):
        return False
    if node.op == "TensorArrayScatterV3":
        _, indices, tensor, flow = node.inputs
        count = _range_end(indices)
        return flow == Ref(array, 1) and count is not None and _counts_rows(count, tensor)
    return True


def _rewrite(net: Net, array: Node, node: Node, anchor: Ref | None) -> None:
    *operands, items = node.inputs[1:]
    dtype, shape = array.attr("dtype"), array.attr("element_shape")
    if node.op == "TensorArraySizeV3":
        new = net.add("TensorListLength", [items])
    elif node.op == "TensorArrayWriteV3":
        grows = array.attr("dynamic_size")
        new = net.add("TensorListSetItem", [items, *operands], resize_if_index_out_of_bounds=grows)
    elif node.op == "TensorArrayScatterV3":
        new = _unstacked(net, array, operands[0], operands[1], anchor)
    else:
        op = "TensorListGetItem"
        if node.op == "TensorArrayGatherV3":
            shape = shape if node.attr("element_shape") is None else node.attr("element_shape")
            op = "TensorListGather"
            if _is_whole(array, operands[0], items):
                op, operands = "TensorListStack", []
        sizes = _constant(net, _sizes(shape), anchor)
        new = net.add(op, [items, *operands, sizes], element_dtype=dtype)
    # The node stays, so that what waits for it still does.
    node.op, node.attrs = new.op, new.node.attrs
    net.connect(node, new.node.inputs, [*node.after, *new.node.after])
    net.remove(new.node)


def _unstacked(net: Net, array: Node, indices: Ref, tensor: Ref, anchor: Ref | None) -> Ref:
    size, count = array.inputs[0], indices.node.inputs[1]
    items = net.add("TensorListFromTensor", [tensor, _constant(net, -1, anchor)])
    if _counts_rows(size, tensor):
        return items
    resized = net.add("TensorListResize", [items, net.add("Maximum", [size, count])])
    if not array.attr("dynamic_size"):
        message = _constant(net, b"more items were unstacked than a TensorArray holds", anchor)
        check = net.add("Assert", [net.add("LessEqual", [count, size]), message], T=[dtypes.STRING])
        net.connect(resized.node, after=[check.node])
    return resized


def _range_end(indices: Ref) -> Ref | None:
    """The `n` of `range(n)`."""
    if indices.op != "Range":
        return None
    start, end, step = indices.node.inputs
    return end if (_number(start), _number(step)) == (0, 1) else None


def _number(ref: Ref) -> int | None:
    """In a branch or loop, even a constant waits for something."""
    return None if ref.node.value is None else int(ref.node.value.flat[0])


def _counts_rows(count: Ref, tensor: Ref) -> bool:
    if is_one_row(count.node) and _number(count.node.inputs[1]) == 0:
        sizes = count.node.inputs[0]
        if sizes.op == "Shape" and sizes.node.inputs[0] == tensor:
            return True
    return size_of(tensor, 0) in (size_in(count), _number(count))


def _is_whole(array: Node, indices: Ref, flow: Ref) -> bool:
    if (end := _range_end(indices)) is None:
        return False
    if end.op == "TensorArraySizeV3":
        return end.node.inputs[1] == flow
    size = array.inputs[0]
    is_same = end == size or (_number(end) is not None and _number(end) == _number(size))
    return is_same and not array.attr("dynamic_size")


def _sizes(shape: Shape) -> int | list[int]:
    return -1 if shape is None else [-1 if size is None else size for size in shape]


def _constant(net: Net, value: int | list[int] | bytes, anchor: Ref | None) -> Ref:
    """Waiting for a tensor puts it in that tensor's branch or frame."""
    made = net.constant(value, dtypes.STRING if isinstance(value, bytes) else None)
    if anchor is not None:
        net.connect(made.node, after=[net.add("Identity", [anchor]).node])
    return made
