"""Families of ops, and the small questions about nodes that several passes ask."""

from collections.abc import Iterable, Iterator

from tensorbind._base import dtypes
from tensorbind._base.walks import reachable
from tensorbind.ir._net import Net, Node, Ref

INT32, INT64, FLOAT32 = (dtypes.CODES[name] for name in ("int32", "int64", "float32"))
# In 16 bits, reordered arithmetic would round differently enough to show, or overflow.
WIDE_FLOATS = (FLOAT32, dtypes.CODES["float64"])

ADDS = ("Add", "AddV2")
BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
RESHAPES = ("Reshape", "ExpandDims", "Squeeze")
UNARY = (
    *("Abs", "Elu", "Erf", "Erfc", "Exp", "LeakyRelu", "Log", "Neg", "Reciprocal", "Relu"),
    *("Relu6", "Rsqrt", "Selu", "Sigmoid", "Softplus", "Softsign", "Sqrt", "Square", "Tanh"),
)
BINARY = ("Add", "AddV2", "Maximum", "Minimum", "Mul", "Pow", "RealDiv", "SquaredDifference", "Sub")
BATCH_MATMULS = ("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
# TF1's control flow. A control edge from these says which branch or iteration a node is in.
V1_CONTROL_FLOW = ("Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond")

# `(x - mean) * scale` is exact where `x * scale - mean * scale` cancels, so a shift that is large
# beside the unit size of normalized values stays where it is.
MAX_SHIFT = 256


def rewritable(net: Net) -> Iterator[Node]:
    """Nodes that may be replaced, producers first. In a TF1 loop a new constant has no frame."""
    looped: set[Node] = set()
    for node in net.in_order():
        if node.op.endswith("Enter") or not looped.isdisjoint(node.sources):
            looped.add(node)
        elif node.users and not node.after and not net.is_kept(node):
            yield node


def needed_by(ends: Iterable[Node]) -> set[Node]:
    """These nodes, and all that must run before them."""
    return set(reachable(ends, lambda node: node.sources))


def readers(ref: Ref) -> list[Node]:
    """The users that need more of a tensor than its shape."""
    return [user for user in ref.node.users if user.op != "Shape"]


def is_channels_first(node: Node) -> bool:
    return "data_format" in node.attrs and node.attrs["data_format"].s.startswith(b"NC")


def keeps_channels(node: Node) -> bool:
    """Whether a node only rearranges or crops the axes before the last."""
    if node.op not in (*RESHAPES, "BatchToSpaceND") or node.after:
        return False
    before, after = node.inputs[0].shape, Ref(node).shape
    if not (before and after and before[-1] and before[-1] == after[-1]):
        return False
    if node.op == "BatchToSpaceND":  # as it follows a dilated convolution
        blocks = node.inputs[1].value
        return blocks is not None and blocks.size < len(before) - 1
    return True


def behind_views(ref: Ref) -> tuple[Ref, list[Node]]:
    """The tensor before the nodes that keep its channels and serve only `ref`, and those nodes."""
    views = []
    while ref.only_user and keeps_channels(ref.node):
        views.append(ref.node)
        ref = ref.node.inputs[0]
    return ref, views


def has_statistics_read(batch_norm: Node) -> bool:
    """Whether any output but the normalized tensor is used."""
    return any(Ref(batch_norm, at).users for at in range(1, len(batch_norm.dtypes())))


def transposing_attrs(matmul: Node) -> tuple[str, str]:
    return ("adj_x", "adj_y") if matmul.op in BATCH_MATMULS else ("transpose_a", "transpose_b")


def integer(ref: Ref | None) -> int | None:
    """The value of a constant that is one integer."""
    value = None if ref is None else ref.value
    return None if value is None or value.size != 1 or value.dtype.kind != "i" else value.item()


def is_all(ref: Ref, number: int) -> bool:
    """Whether it is a constant, or a Fill, that holds nothing but this number."""
    value = (ref.node.inputs[1] if ref.op == "Fill" else ref).value
    return value is not None and bool((value == number).all())


def is_one_row(node: Node) -> bool:
    """Whether it is `x[i]`, with i in its second input."""
    return (
        node.op == "StridedSlice"
        and node.inputs[1].shape == (1,)
        and node.attr("shrink_axis_mask") == 1
        and not any(node.attr(f"{each}_mask") for each in ("begin", "ellipsis", "new_axis"))
    )


def vector_index(node: Node, length: int) -> int | slice | None:
    """What a StridedSlice with constant bounds takes from a vector of this length."""
    begin, end, step = map(integer, node.inputs[1:])
    if begin is None or end is None or not step:
        return None
    if node.attr("ellipsis_mask") or node.attr("new_axis_mask"):
        return None
    if node.attr("shrink_axis_mask"):
        return begin if -length <= begin < length else None
    start = None if node.attr("begin_mask") else begin
    return slice(start, None if node.attr("end_mask") else end, step)
