"""Replace arithmetic on shapes with what is known of them, and drop idle reshapes."""

from typing import Any

import numpy as np

from tensorbind._native import dtypes
from tensorbind.tuning._net import Net, Node, Ref

_RESHAPES = ("Reshape", "ExpandDims", "Squeeze")
_V1_ENTRIES = ("Switch", "RefSwitch", "Enter", "RefEnter")
_INTEGERS = (dtypes.CODES["int32"], dtypes.CODES["int64"])
_UNKNOWN = np.iinfo(np.int64).min


def run(net: Net) -> int:
    count = 0
    partly: dict[
        Ref, Any
    ] = {}  # integer tensors, with _UNKNOWN for the elements that are not known
    guarded: set[Node] = set()
    for node in net.in_order():
        # A new constant would be in no branch or iteration of TF1's control flow.
        if node.op in _V1_ENTRIES or not guarded.isdisjoint(
            [*(r.node for r in node.inputs), *node.after]
        ):
            guarded.add(node)
        if node in guarded or node.after or not node.users or net.is_kept(node):
            continue
        if node.op in _RESHAPES:
            count += _simplify_reshape(net, node)
        elif (found := _elements(node, partly)) is not None:
            if (found == _UNKNOWN).any():
                partly[Ref(node)] = found
            else:
                net.replace(Ref(node), net.constant(found, Ref(node).dtype, node.name))
                count += 1
    return count


def _elements(node: Node, partly: dict[Ref, Any]) -> Any:
    if node.op in ("Shape", "Size", "Rank"):
        shape = node.inputs[0].shape
        if shape is None or (node.op == "Size" and None in shape):
            return None
        sizes = np.array([_UNKNOWN if size is None else size for size in shape], np.int64)
        return np.asarray({"Shape": sizes, "Size": sizes.prod(), "Rank": len(sizes)}[node.op])
    if not any(each in partly for each in node.inputs) or node.dtypes()[:1] not in (
        [code] for code in _INTEGERS
    ):
        return None
    first, *rest = known = [_known(each, partly) for each in node.inputs]
    if any(each is None for each in known):
        return None
    if node.op == "Pack" and not first.ndim:
        return np.stack(known)
    if node.op == "ConcatV2" and first.ndim == 1:
        return np.concatenate(known[:-1])
    if node.op == "Cast":
        return first
    if first.ndim != 1 or any(each.value is None for each in node.inputs[1:]):
        return None
    if (
        node.op == "GatherV2"
        and not node.attr("batch_dims")
        and ((rest[0] >= 0) & (rest[0] < first.size)).all()
    ):
        return np.asarray(first[rest[0]])
    if node.op == "StridedSlice" and rest[0].shape == (1,):
        return _sliced(node, first, *(int(each[0]) for each in rest))
    return None


def _known(ref: Ref, partly: dict[Ref, Any]) -> Any:
    if ref in partly or ref.dtype not in _INTEGERS:
        return partly.get(ref)
    if ref.value is not None:
        return ref.value.astype(np.int64)
    return np.array(_UNKNOWN) if ref.shape == () else None


def _sliced(node: Node, vector: Any, begin: int, end: int, step: int) -> Any:
    if node.attr("ellipsis_mask") or node.attr("new_axis_mask") or not step:
        return None
    if node.attr("shrink_axis_mask"):
        return np.asarray(vector[begin]) if -vector.size <= begin < vector.size else None
    return vector[
        None if node.attr("begin_mask") else begin : None if node.attr("end_mask") else end : step
    ]


def _simplify_reshape(net: Net, node: Node) -> int:
    """One unknown size can be left for the kernel to work out, and then no shape is computed."""
    source, shape = node.inputs[0], Ref(node).shape
    if shape is None or shape.count(None) > 1 or 0 in shape:
        return 0
    while source.op in _RESHAPES and not source.node.after and not net.is_kept(source.node):
        source = source.node.inputs[0]
    if source.shape == shape:
        net.replace(Ref(node), source)
        return 1
    if source == node.inputs[0] and (node.op != "Reshape" or node.inputs[1].value is not None):
        return 0
    sizes = net.constant([-1 if size is None else size for size in shape], _INTEGERS[1])
    net.replace(Ref(node), net.add("Reshape", [source, sizes], node.name))
    return 1
