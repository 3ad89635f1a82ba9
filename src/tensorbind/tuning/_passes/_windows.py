"""The geometry of convolutions and pooling."""

from tensorbind.tuning._net import Node
from tensorbind.tuning._passes._channels import spatial_axes

POOLS = ("MaxPool", "AvgPool")
Pairs = list[tuple[int, int]]


def window_of(node: Node) -> list[int] | None:
    """How far the window reaches along each spatial axis, if that is known."""
    axes = spatial_axes(node)
    if node.op in POOLS:
        sizes = node.attr("ksize")
        window = [sizes[at] for at in axes]
        return window if sum(sizes) == sum(window) + 2 else None
    shape, dilations = node.inputs[1].shape, node.attr("dilations")
    if not shape or None in shape:
        return None
    return [((size or 1) - 1) * dilations[at] + 1 for size, at in zip(shape, axes, strict=False)]


def same_padding(size: int | None, extent: int, stride: int) -> tuple[int, int] | None:
    """What SAME adds before and after an axis. None if that depends on a size that is unknown."""
    if not size and stride > 1 and extent > 1:
        return None
    total = max(extent - 1 - ((size or 1) - 1) % stride, 0)
    return total // 2, total - total // 2


def set_padding(node: Node, pairs: Pairs) -> None:
    amounts = [(0, 0)] * len(node.attr("strides"))
    for at, pair in zip(spatial_axes(node), pairs, strict=True):
        amounts[at] = pair
    node.set_attrs(padding="EXPLICIT", explicit_paddings=[n for pair in amounts for n in pair])
