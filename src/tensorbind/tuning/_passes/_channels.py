"""Recognising arithmetic that treats each channel alike, and the layers that can absorb it."""

from typing import NamedTuple

import numpy as np

from tensorbind._native import dtypes
from tensorbind._native.dtypes import Array
from tensorbind.core._tensor_types import Float32, Float64
from tensorbind.tuning._net import Net, Node, Ref

DEPTHWISE = "DepthwiseConv2dNative"
ADDS = ("Add", "AddV2")
NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
# In 16 bits, folded weights would round differently enough to show, or overflow.
_FOLDABLE = (Float32._code, Float64._code)
_RANKS = {"Conv2D": 4, DEPTHWISE: 4, "Conv3D": 5, "MatMul": 2}
_CHEAP_TO_COPY = 4096


def is_channels_first(node: Node) -> bool:
    return "data_format" in node.attrs and node.attrs["data_format"].s.startswith(b"NC")


def spatial_axes(node: Node) -> range:
    """Of a convolution or a pooling."""
    rank = len(node.attr("strides"))
    return range(2, rank) if is_channels_first(node) else range(1, rank - 1)


def may_be_grouped(node: Node) -> bool:
    """Whether it is a Conv2D whose filters may each see only some of the channels."""
    if node.op != "Conv2D":
        return False
    image, weights = (each.shape for each in node.inputs)
    channels = image[1 if is_channels_first(node) else -1] if image else None
    return not (channels and weights and channels == weights[2])


def takes_bias_add(ref: Ref) -> bool:
    """Grappler fuses a BiasAdd even into a grouped convolution, for which there is no kernel."""
    return not may_be_grouped((ref.node.inputs[0] if ref.op == "Squeeze" else ref).node)


class Affine(NamedTuple):
    """`source * scale + shift`. Vectors lie along `axis`, which is negative; None for scalars."""

    source: Ref
    scale: Array
    shift: Array
    axis: int | None

    @property
    def scales(self) -> bool:
        return bool((self.scale != 1).any())

    @property
    def shifts(self) -> bool:
        return bool(self.shift.any())

    def then(self, other: "Affine") -> "Affine | None":
        if self.axis and other.axis and self.axis != other.axis:
            return None
        scale, shift = self.scale * other.scale, self.shift * other.scale + other.shift
        return _checked(Affine(self.source, scale, shift, self.axis or other.axis))

    def build(self, net: Net, name: str) -> Ref:
        """As a multiplication and an addition, less either that would do nothing."""
        ref, dtype, axis = self.source, self.source.dtype, self.axis or -1

        def operand(vector: Array) -> Ref:
            shape = () if vector.size == 1 else (-1, *[1] * (-axis - 1))
            return net.constant(vector.reshape(shape), dtype, name)

        if self.scales:
            ref = net.add("Mul", [ref, operand(self.scale)], name)
        if self.shifts:
            # BiasAdd is quicker than a broadcast.
            is_bias = axis == -1 and self.shift.size > 1 and len(self.source.shape or ()) > 1
            op = "BiasAdd" if is_bias and takes_bias_add(ref) else "AddV2"
            ref = net.add(op, [ref, operand(self.shift)], name)
        return ref


def affine_of(node: Node) -> Affine | None:
    """What a node does, if it scales or shifts its one varying input and keeps that one's shape."""
    if node.op not in (*ADDS, *NORMS, "Sub", "Mul", "RealDiv", "BiasAdd") or node.after:
        return None
    varying = [at for at, each in enumerate(node.inputs) if each.value is None]
    if len(varying) != 1 or (varying != [0] and node.op not in (*ADDS, "Sub", "Mul")):
        return None
    source = node.inputs[varying[0]]
    if source.dtype not in _FOLDABLE:
        return None
    shape = source.shape or ()
    values = [each.value.astype(np.float64) for each in node.inputs if each.value is not None]
    value, one, zero = values[0].ravel(), np.ones(1), np.zeros(1)
    if node.op in (*NORMS, "BiasAdd"):
        if not shape:
            return None
        axes = [1 - len(shape) if is_channels_first(node) else -1]
    else:
        axes = [at - values[0].ndim for at, size in enumerate(values[0].shape) if size != 1]
    if len(axes) > 1 or values[0].ndim > len(shape) or (axes and shape[axes[0]] != value.size):
        return None
    if node.op in NORMS:
        if node.attr("is_training") or any(Ref(node, at).users for at in range(1, 6)):
            return None
        if any(each.shape != value.shape for each in values):
            return None
        scale = value / np.sqrt(values[3] + node.attr("epsilon"))
        shift = values[1] - values[2] * scale
    elif node.op == "Sub":
        scale, shift = (one, -value) if varying == [0] else (-one, value)
    elif node.op in ("Mul", "RealDiv"):
        scale, shift = value if node.op == "Mul" else 1 / value, zero
    else:
        scale, shift = one, value
    return _checked(Affine(source, scale, shift, axes[0] if axes else None))


def fits(dtype: int, *arrays: Array) -> bool:
    limit = np.finfo(dtypes.to_numpy(dtype)).max
    return all((np.abs(each) < limit).all() for each in arrays)


def _checked(affine: Affine) -> Affine | None:
    return affine if fits(affine.source.dtype, affine.scale, affine.shift) else None


class Linear(NamedTuple):
    """A convolution or a matrix product. Its `weights` end in the input and output channels."""

    node: Node
    weights: Array

    @property
    def axis(self) -> int:
        """Where its result has the channels, counted from the end."""
        return 1 - self.weights.ndim if is_channels_first(self.node) else -1

    @property
    def width(self) -> int:
        inputs, outputs = self.weights.shape[-2:]
        return int(inputs * outputs if self.node.op == DEPTHWISE else outputs)

    @property
    def pads(self) -> bool:
        if self.node.op == "MatMul":
            return False
        padding = self.node.attrs["padding"].s
        return padding == b"EXPLICIT" or (padding == b"SAME" and max(self.weights.shape[:-2]) > 1)

    @property
    def can_be_reweighted(self) -> bool:
        """Weights that many nodes share, as in an unrolled loop, would be copied for each."""
        return self.weights.size <= _CHEAP_TO_COPY or len(self.node.inputs[1].users) <= 2

    def with_scaled_outputs(self, scale: Array) -> Array:
        if self.node.op == DEPTHWISE and scale.size > 1:
            scale = scale.reshape(self.weights.shape[-2:])
        return np.asarray(self.weights * scale)

    def with_scaled_inputs(self, scale: Array) -> Array:
        inputs, outputs = self.weights.shape[-2:]
        if scale.size > 1:  # in a grouped convolution, each group of outputs has inputs of its own
            groups = scale.reshape(-1, inputs).T
            scale = np.repeat(groups, outputs // groups.shape[1], axis=1)
        return np.asarray(self.weights * scale)

    def response_to(self, shift: Array) -> Array:
        """Its output for an input that is `shift` everywhere."""
        products = self.with_scaled_inputs(shift)
        kept = 2 if self.node.op == DEPTHWISE else 1
        return np.asarray(products.sum(tuple(range(products.ndim - kept))).ravel())

    def set_weights(self, net: Net, weights: Array) -> None:
        source, old = self.node.inputs
        if self.node.op == "MatMul":
            self.node.set_attrs(transpose_b=False)
        new = net.constant(np.ascontiguousarray(weights), old.dtype, old.node.name)
        net.connect(self.node, [source, new])
        net.discard(old.node)

    def add_bias(self, net: Net, bias: Array) -> Ref:
        """Its result plus a bias, which nothing reads yet."""
        result, name = Ref(self.node), f"{self.node.name}/bias"
        if not takes_bias_add(result):
            return Affine(result, np.ones(1), bias, self.axis).build(net, name)
        vector = net.constant(np.broadcast_to(bias, self.width).copy(), result.dtype, name)
        layout = "NHWC" if self.axis == -1 else "NCHW"
        added = net.add("BiasAdd", [result, vector], name, data_format=layout)
        added.node.shapes = [result.shape]
        return added


def linear_of(node: Node) -> Linear | None:
    if node.op not in _RANKS or node.after or Ref(node).dtype not in _FOLDABLE:
        return None
    weights = node.inputs[1].value
    if weights is None or weights.ndim != _RANKS[node.op] or not weights.size:
        return None
    return Linear(node, weights.T if node.op == "MatMul" and node.attr("transpose_b") else weights)


def zero_padding(node: Node) -> Array | None:
    """The amounts, if this node pads with zeros."""
    if node.op not in ("Pad", "PadV2") or node.after or node.inputs[0].dtype == dtypes.STRING:
        return None
    if node.op == "PadV2" and node.inputs[2].value != 0:
        return None
    return node.inputs[1].value
