"""Rules that read shapes, change them, or make tensors of a given shape."""

from collections.abc import Sequence

import numpy as np
import onnx

from tensorbind._base import dtypes
from tensorbind.ir import Node, Ref
from tensorbind.lowering.onnx._builder import (
    Builder,
    Lowered,
    Order,
    Ordered,
    Unsupported,
    channels_first,
    known,
    rank_of,
)
from tensorbind.lowering.onnx._idioms import (
    checked_sizes,
    from_sizes,
    held,
    is_float,
    is_from_shapes,
    known_axis,
    numbers,
    place,
    shape_of,
    sizes_of,
    without,
)
from tensorbind.lowering.onnx._table import rule


@rule("Shape", "ShapeN")
def shape(g: Builder, node: Node) -> list[str]:
    return [from_sizes(g, shape_of(g, ref), Ref(node).dtype) for ref in node.inputs]


@rule("Size")
def size(g: Builder, node: Node) -> str:
    return from_sizes(g, g.op("Size", held(g, node.inputs[0])[0]), Ref(node).dtype)


@rule("Rank")
def rank(g: Builder, node: Node) -> str:
    (source,) = node.inputs
    if source.shape is None:
        return g.narrowed(g.op("Size", shape_of(g, source)))
    return g.constant(np.int32(len(source.shape)))


@rule("Reshape")
def reshape(g: Builder, node: Node) -> Lowered:
    source, wanted = node.inputs
    if (units := _changed_units(source, Ref(node))) is not None:
        return with_units(g, without_units(g, Ordered(*held(g, source)), units[0]), units[1])
    sizes = g.sizes(wanted)
    if wanted.shape == ():
        sizes = g.unsqueeze(sizes, [0])
    value = g.value(sizes)
    if value is not None and value.all():
        return g.op("Reshape", g.tensor(source), sizes)
    if value is not None and (value < 0).any():
        raise Unsupported("its shape has both 0 and -1")
    return g.op("Reshape", g.tensor(source), sizes, allowzero=1)


def _changed_units(source: Ref, result: Ref) -> tuple[list[int], list[int]] | None:
    """The axes of size 1 that a Reshape drops and those that it adds, if that is all it does."""
    before, after = source.shape, result.shape
    if before is None or after is None or before.count(None) > 1 or 0 in before:
        return None
    if [size for size in before if size != 1] != [size for size in after if size != 1]:
        return None
    first = int(before[:1] == after[:1])  # a batch of 1 stays as it is
    dropped, added = (
        [axis for axis in range(first, len(sizes)) if sizes[axis] == 1] for sizes in (before, after)
    )
    return dropped, added


def without_units(g: Builder, x: Ordered, axes: Sequence[int]) -> Ordered:
    name = g.squeeze(x.name, [place(x.order, axis) for axis in axes])
    return Ordered(name, without(x.order, axes))


def with_units(g: Builder, x: Ordered, axes: Sequence[int]) -> Ordered:
    """Add axes of size 1, counted in the result. An image's channels stay first."""
    order: Order = None
    if x.order and list(x.order) != sorted(x.order):
        total = len(x.order) + len(axes)
        axes = [axis % total for axis in axes]
        old = [axis for axis in range(total) if axis not in axes]
        moved = iter(old[axis] for axis in x.order)
        order = tuple(axis if axis in axes else next(moved) for axis in range(total))
        if x.order == channels_first(len(old)) and (old[0], old[-1]) == (0, total - 1):
            order = channels_first(total)
    return Ordered(g.unsqueeze(x.name, [place(order, axis) for axis in axes]), order)


@rule("ExpandDims")
def expand_dims(g: Builder, node: Node) -> Ordered:
    return with_units(g, Ordered(*held(g, node.inputs[0])), [known_axis(node.inputs[1])])


@rule("Squeeze")
def squeeze(g: Builder, node: Node) -> Lowered:
    (source,), axes = node.inputs, list(node.attr("squeeze_dims"))
    if not axes:
        if source.shape is None or None in source.shape:
            return g.op("Squeeze", g.tensor(source))
        axes = [axis for axis, size in enumerate(source.shape) if size == 1]
    elif source.shape is not None:
        axes = sorted({axis % len(source.shape) for axis in axes})
    is_single = g.op("Equal", sizes_of(g, source, axes), g.constant(1))
    g.require_all(is_single, node, "an axis that is squeezed does not have size 1")
    return without_units(g, Ordered(*held(g, source)), axes)


@rule("Transpose", "ConjugateTranspose")
def transpose(g: Builder, node: Node) -> Ordered:
    """Nothing moves until a reader needs another order."""
    axes = known(node.inputs[1], "permutation")
    axes = [axis % len(axes) for axis in axes]
    if len(set(axes)) != len(axes):
        raise Unsupported("its permutation repeats an axis")
    x, order = held(g, node.inputs[0])
    return Ordered(x, tuple(axes.index(axis) for axis in order or range(len(axes))))


@rule("Fill")
def fill(g: Builder, node: Node) -> str:
    sizes, value = checked_sizes(g, node, node.inputs[0], "a size"), node.inputs[1]
    if value.node.value is None:
        return g.op("Expand", g.tensor(value), sizes)
    return filled(g, sizes, value.node.value.item(), value.dtype)


@rule("ZerosLike", "OnesLike")
def filled_like(g: Builder, node: Node) -> Ordered:
    (source,), value = node.inputs, int(node.op == "OnesLike")
    x, order = held(g, source)
    if source.shape is None or None in source.shape:
        return Ordered(filled(g, g.op("Shape", x), value, source.dtype), order)
    sizes = [source.shape[axis] for axis in order or range(len(source.shape))]
    return Ordered(filled(g, g.constant(sizes), value, source.dtype), order)


def filled(g: Builder, sizes: str, value: float, dtype: int) -> str:
    element = np.array([value], dtypes.to_numpy(dtype))
    return g.op("ConstantOfShape", sizes, value=onnx.numpy_helper.from_array(element))


@rule("Range", types=("float32", "float64", "int32", "int64"))
def number_range(g: Builder, node: Node) -> str:
    start, limit, delta = map(g.tensor, node.inputs)
    zero, one = numbers(g, node, 0, 1)
    if _counts_a_size(node):
        return g.op("Range", start, limit, delta)
    rises = g.op("And", g.op("Less", zero, delta), g.op("LessOrEqual", start, limit))
    falls = g.op("And", g.op("Less", delta, zero), g.op("LessOrEqual", limit, start))
    is_valid = g.op("Or", rises, falls)
    g.require(is_valid, node, "a range's delta does not lead to its limit")
    if not is_float(node.inputs[0]):
        limit, delta = g.op("Where", is_valid, limit, start), g.op("Where", is_valid, delta, one)
        return g.op("Range", start, limit, delta)
    # An engine may add delta again and again, and so pile up its rounding.
    count = g.op("Ceil", g.op("Div", g.op("Sub", limit, start), delta))
    steps = g.op("Range", zero, g.op("Where", is_valid, count, zero), one)
    return g.op("Add", start, g.op("Mul", steps, delta))


def _counts_a_size(node: Node) -> bool:
    """Whether a Range goes up from 0 to a size, which cannot fail."""
    start, limit, delta = node.inputs
    return is_from_shapes(limit) and start.node.value == 0 and delta.node.value == 1


@rule("BroadcastTo")
def broadcast_to(g: Builder, node: Node) -> str:
    """Expand would also stretch a 1 of the wanted shape, which TensorFlow refuses."""
    source, sizes = node.inputs[0], checked_sizes(g, node, node.inputs[1], "a size")
    result = g.op("Expand", g.tensor(source), sizes)
    if any(size != 1 for size in source.shape or ()) or source.shape is None:
        own = shape_of(g, source)
        ends = g.op("Gather", sizes, g.constant(range(-rank_of(source), 0)))
        fits = g.op("Or", g.op("Equal", own, ends), g.op("Equal", own, g.constant(1)))
        g.require_all(fits, node, "a tensor cannot be broadcast to the wanted shape")
    return result


@rule("BroadcastArgs")
def broadcast_args(g: Builder, node: Node) -> str:
    lengths = [ref.shape[0] if ref.shape else None for ref in node.inputs]
    if lengths[0] is None or lengths[1] is None:
        raise Unsupported("the length of a shape is not known")
    longest, one = max(lengths[0], lengths[1]), g.constant(1)
    first, second = (
        g.op("Concat", g.constant([1] * (longest - (length or 0))), g.sizes(ref), axis=0)
        for ref, length in zip(node.inputs, lengths, strict=True)
    )
    sizes = g.op("Where", g.op("Equal", first, one), second, first)
    fits = g.op("Or", g.op("Equal", sizes, second), g.op("Equal", second, one))
    g.require_all(fits, node, "Incompatible shapes")
    return from_sizes(g, sizes, Ref(node).dtype)
