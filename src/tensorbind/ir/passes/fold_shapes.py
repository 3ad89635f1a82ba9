"""Replace arithmetic on shapes with what is known of them, and drop ops that change nothing."""

from typing import Any

import numpy as np

from tensorbind.ir._net import Net, Node, Ref
from tensorbind.ir.patterns import INT32, INT64, RESHAPES, is_all, vector_index

_ON_VECTORS = ("Pack", "ConcatV2", "Cast", "GatherV2", "StridedSlice")
_V1_ENTRIES = ("Switch", "RefSwitch", "Enter", "RefEnter")
_INTEGERS = (INT32, INT64)
_UNKNOWN = np.iinfo(np.int64).min


def run(net: Net) -> int:
    count = 0
    partly: dict[Ref, Any] = {}  # integer tensors, with _UNKNOWN for some of their elements
    guarded: set[Node] = set()
    for node in net.in_order():
        # A new constant would be in no branch or iteration of TF1's control flow.
        if node.op in _V1_ENTRIES or not guarded.isdisjoint(node.sources):
            guarded.add(node)
        if node in guarded or node.after or not node.users or net.is_kept(node):
            continue
        if node.op in RESHAPES:
            count += _simplify_reshape(net, node)
        elif node.op == "Transpose":
            count += _drop_undone_transpose(net, node)
        elif node.op == "Mul":
            count += _drop_ones(net, node)
        elif (found := _elements(node, partly)) is not None:
            if (found == _UNKNOWN).any():
                partly[Ref(node)] = found
            else:
                net.replace(Ref(node), net.constant(found, Ref(node).dtype, node.name))
                count += 1
    return count


def _elements(node: Node, partly: dict[Ref, Any]) -> Any:
    """As much as is known of an integer result that comes from shapes, or None."""
    if node.op in ("Shape", "Size", "Rank"):
        shape = node.inputs[0].shape
        if shape is None or (node.op == "Size" and None in shape):
            return None
        sizes = np.array([_UNKNOWN if size is None else size for size in shape], np.int64)
        return np.asarray({"Shape": sizes, "Size": sizes.prod(), "Rank": len(sizes)}[node.op])
    if node.op not in _ON_VECTORS or Ref(node).dtype not in _INTEGERS:
        return None
    if not any(each in partly for each in node.inputs):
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
    if node.op == "StridedSlice" and (index := vector_index(node, first.size)) is not None:
        return np.asarray(first[index])
    return None


def _known(ref: Ref, partly: dict[Ref, Any]) -> Any:
    if ref in partly or ref.dtype not in _INTEGERS:
        return partly.get(ref)
    if ref.value is not None:
        return ref.value.astype(np.int64)
    return np.array(_UNKNOWN) if ref.shape == () else None


def _drop_undone_transpose(net: Net, node: Node) -> bool:
    first = node.inputs[0].node
    if first.op != "Transpose" or first.after or net.is_kept(first):
        return False
    there, back = first.inputs[1].value, node.inputs[1].value
    if there is None or back is None or there.ndim != 1 or back.ndim != 1:
        return False
    if not all(np.array_equal(np.argsort(a), b) for a, b in ((there, back), (back, there))):
        return False
    net.replace(Ref(node), first.inputs[0])
    return True


def _drop_ones(net: Net, node: Node) -> bool:
    """Outside of training, Keras 2's recurrent layers multiply by dropout masks of ones."""
    for source, mask in (node.inputs, node.inputs[::-1]):
        if _is_ones_like(mask, source):
            net.replace(Ref(node), source)
            return True
    return False


def _is_ones_like(mask: Ref, source: Ref) -> bool:
    if mask.node.after:
        return False
    if mask.op == "OnesLike":
        return mask.node.inputs[0] == source
    if mask.op == "Fill":
        sizes = mask.node.inputs[0]
        return sizes.op == "Shape" and sizes.node.inputs[0] == source and is_all(mask, 1)
    return mask.shape == source.shape and is_all(mask, 1)


def _simplify_reshape(net: Net, node: Node) -> int:
    """One unknown size can be left for the kernel to work out, and then no shape is computed."""
    source, shape = node.inputs[0], Ref(node).shape
    if shape is None or shape.count(None) > 1 or 0 in shape:
        return 0
    while source.op in RESHAPES and not source.node.after and not net.is_kept(source.node):
        source = source.node.inputs[0]
    if source.shape == shape:
        net.replace(Ref(node), source)
        return 1
    if source == node.inputs[0] and (node.op != "Reshape" or node.inputs[1].value is not None):
        return 0
    sizes = net.constant([-1 if size is None else size for size in shape], INT64)
    net.replace(Ref(node), net.add("Reshape", [source, sizes], node.name))
    return 1
