"""Rules that join tensors, take them apart, repeat them or pad them."""

import itertools

import numpy as np

from tensorbind.ir import Node, Ref
from tensorbind.lowering.onnx._builder import Builder, Order, Ordered, Unsupported, known, rank_of
from tensorbind.lowering.onnx._idioms import (
    COMMON_NUMBERS,
    checked_sizes,
    held,
    in_order,
    is_float,
    known_axis,
    place,
    sizes_of,
    without,
)
from tensorbind.lowering.onnx._rules._shapes import with_units
from tensorbind.lowering.onnx._rules._slicing import BEFORE_FIRST, sliced
from tensorbind.lowering.onnx._table import rule
from tensorbind.lowering.onnx._windows import sides


@rule("ConcatV2", "Concat")
def concat(g: Builder, node: Node) -> Ordered:
    *parts, axis = node.inputs if node.op == "ConcatV2" else (*node.inputs[1:], node.inputs[0])
    names, order = g.aligned(parts)
    return Ordered(g.op("Concat", *names, axis=place(order, known_axis(axis))), order)


@rule("Pack")
def pack(g: Builder, node: Node) -> Ordered:
    names, order = g.aligned(node.inputs)
    axis = node.attr("axis")
    parts = [with_units(g, Ordered(name, order), [axis]) for name in names]
    if len(parts) == 1:
        return parts[0]
    order = parts[0].order
    return Ordered(g.op("Concat", *(part.name for part in parts), axis=place(order, axis)), order)


@rule("Unpack")
def unpack(g: Builder, node: Node) -> list[Ordered]:
    (source,), axis, count = node.inputs, node.attr("axis"), node.attr("num")
    x, order = held(g, source)
    fits = g.op("Equal", sizes_of(g, source, axis), g.constant(count))
    g.require(fits, node, f"axis {axis} must have size {count}")
    parts = (g.op("Gather", x, g.constant(at), axis=place(order, axis)) for at in range(count))
    return [Ordered(part, without(order, [axis])) for part in parts]


@rule("Split")
def split(g: Builder, node: Node) -> list[Ordered]:
    axis, source, count = known_axis(node.inputs[0]), node.inputs[1], node.attr("num_split")
    total, parts = sizes_of(g, source, axis), g.constant(count)
    if (value := g.value(total)) is not None:  # which shape inference has found to divide
        return _split(g, source, axis, g.constant([int(value) // count] * count), count)
    is_even = g.op("Equal", g.op("Mod", total, parts), g.constant(0))
    g.require(is_even, node, f"axis {axis} cannot be split evenly in {count}")
    ends = g.op("Mul", g.op("Div", total, parts), g.constant(range(1, count + 1)))
    return _cut(g, source, axis, ends, count)


@rule("SplitV")
def split_v(g: Builder, node: Node) -> list[Ordered]:
    source, sizes, axis = node.inputs[0], g.sizes(node.inputs[1]), known_axis(node.inputs[2])
    total, count = sizes_of(g, source, axis), node.attr("num_split")
    rest = g.op("Sub", total, g.op("Add", g.op("ReduceSum", sizes, keepdims=0), g.constant(1)))
    sizes = g.op("Where", g.op("Equal", sizes, g.constant(-1)), rest, sizes)
    is_whole = g.op("Equal", g.op("ReduceSum", sizes, keepdims=0), total)
    fits = g.op("And", is_whole, g.op("LessOrEqual", g.constant(0), sizes))
    g.require_all(fits, node, "the sizes of the parts do not add up to the whole")
    if (proof := g.value(fits)) is not None and proof.all():
        return _split(g, source, axis, sizes, count)
    return _cut(g, source, axis, g.op("CumSum", sizes, g.constant(0)), count)


def _cut(g: Builder, source: Ref, axis: int, ends: str, count: int) -> list[Ordered]:
    """Slices are safe with sizes that turn out wrong, as OpenVINO's Split is not."""
    x, order = held(g, source)
    bounds = [g.constant([0]), *(g.op("Gather", ends, g.constant([at])) for at in range(count))]
    axes = g.constant([place(order, axis)])
    return [Ordered(g.op("Slice", x, *pair, axes), order) for pair in itertools.pairwise(bounds)]


def _split(g: Builder, source: Ref, axis: int, sizes: str, count: int) -> list[Ordered]:
    x, order = held(g, source)
    parts = g.ops("Split", count, x, sizes, axis=place(order, axis))
    return [Ordered(part, order) for part in parts]


@rule("Tile")
def tile(g: Builder, node: Node) -> Ordered:
    x, order = held(g, node.inputs[0])
    if node.inputs[0].shape == ():
        return Ordered(x, order)
    multiples = checked_sizes(g, node, node.inputs[1], "a multiple")
    return Ordered(g.op("Tile", x, in_order(g, multiples, order)), order)


@rule("Pad", "PadV2", types=(*COMMON_NUMBERS, "bool"))
def pad(g: Builder, node: Node) -> Ordered:
    source = node.inputs[0]
    x, order = held(g, source)
    if source.shape == ():
        return Ordered(x, order)
    filling = list(map(g.tensor, node.inputs[2:]))
    is_zero = all(g.value(name) == 0 for name in filling)
    if is_zero and _is_pooled(node) and is_float(source) and source.op not in ("Relu", "Relu6"):
        # An engine may merge zeros into the pool, whose own padding never wins a maximum.
        filling = [g.constant(-0.0, source.dtype)]
    pads = _pads(g, checked_sizes(g, node, node.inputs[1], "a padding"), order)
    return Ordered(g.op("Pad", x, pads, *filling), order)


def _is_pooled(node: Node) -> bool:
    return any(user.op.startswith("MaxPool") for user in node.users)


@rule("MirrorPad", types=COMMON_NUMBERS)
def mirror_pad(g: Builder, node: Node) -> Ordered:
    source, paddings = node.inputs
    x, order = held(g, source)
    if rank_of(source) == 0:
        return Ordered(x, order)
    reflects = node.attr("mode") in ("REFLECT", b"REFLECT")
    amounts, axes = checked_sizes(g, node, paddings, "a padding"), list(range(rank_of(source)))
    if (value := g.value(amounts)) is not None and value.any():
        # An axis without padding borrows the size of one that has some, which is more often known.
        padded = np.flatnonzero(value.any(axis=1)).tolist()
        axes = [axis if axis in padded else padded[0] for axis in axes]
    limits = g.unsqueeze(g.op("Sub", sizes_of(g, source, axes), g.constant(int(reflects))), [1])
    fits = g.op("LessOrEqual", amounts, limits)
    g.require_all(fits, node, "a padding is too large for the axis that it mirrors")
    if reflects:
        safe = g.op("Where", fits, amounts, g.constant(0))
        return Ordered(g.op("Pad", x, _pads(g, safe, order), mode="reflect"), order)
    for axis, (before, after) in enumerate(known(paddings, "padding")):
        if min(before, after) < 0:
            raise Unsupported("a padding is negative")
        at = place(order, axis)
        head = [sliced(g, x, at, before - 1, BEFORE_FIRST, -1)] if before else []
        tail = [sliced(g, x, at, -1, -after - 1, -1)] if after else []
        x = g.op("Concat", *head, x, *tail, axis=at) if head or tail else x
    return Ordered(x, order)


def _pads(g: Builder, paddings: str, order: Order) -> str:
    """ONNX wants what comes before each axis, and then what comes after each."""
    return g.op("Concat", *sides(g, in_order(g, paddings, order)), axis=0)
