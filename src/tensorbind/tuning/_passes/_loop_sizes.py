"""Proving that two sizes are equal although neither is known before the model runs."""

from tensorbind.tuning._net import Net, Node, Ref

# A number, the axis of the earliest tensor that has this size, or else the scalar itself.
Size = int | tuple[Ref, int] | Ref


def integer(ref: Ref | None) -> int | None:
    """The value of a constant that is one integer."""
    value = None if ref is None else ref.value
    return None if value is None or value.size != 1 or value.dtype.kind != "i" else value.item()


def size_in(scalar: Ref) -> Size:
    """The size that an integer scalar holds."""
    if (known := integer(scalar)) is not None:
        return known
    node = scalar.node
    if is_one_row(node) and node.inputs[0].op == "Shape":
        axis = integer(node.inputs[1])
        if axis is not None and axis >= 0:
            return size_of(node.inputs[0].node.inputs[0], axis)
    return scalar


def size_of(tensor: Ref, axis: int) -> Size:
    node, shape = tensor.node, tensor.shape
    if shape and axis < len(shape) and (known := shape[axis]) is not None:
        return known
    if node.op in ("ReverseV2", "BiasAdd"):
        return size_of(node.inputs[0], axis)
    if node.op == "Transpose" and (order := node.inputs[1].value) is not None:
        if axis < order.size and order[axis] >= 0:
            return size_of(node.inputs[0], int(order[axis]))
    elif node.op in ("Reshape", "Fill"):
        sizes = node.inputs[node.op == "Reshape"].node
        for scalar in sizes.inputs[axis : axis + 1] if sizes.op == "Pack" else ():
            # Any other scalar might be -1.
            if not isinstance(size := size_in(scalar), int | Ref):
                return size
    return tensor, axis


def is_one_row(node: Node) -> bool:
    """Whether it is `x[i]`, with i in its second input."""
    return (
        node.op == "StridedSlice"
        and node.inputs[1].shape == (1,)
        and node.attr("shrink_axis_mask") == 1
        and not any(node.attr(f"{each}_mask") for each in ("begin", "ellipsis", "new_axis"))
    )


def add_size(net: Net, tensor: Ref, axis: int) -> Ref:
    """A new int32 scalar that holds the size of an axis."""
    bounds = [net.constant([each]) for each in (axis, axis + 1, 1)]
    return net.add("StridedSlice", [net.add("Shape", [tensor]), *bounds], shrink_axis_mask=1)
