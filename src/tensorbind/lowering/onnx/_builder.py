"""The ONNX graph that is being written, and which of its tensors stands for which of the Net's."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from tensorbind._base import dtypes
from tensorbind._base.dtypes import Array
from tensorbind._base.shapes import Shape
from tensorbind.ir import Node, Ref
from tensorbind.ir.patterns import INT32, INT64
from tensorbind.lowering.onnx._folding import folded, is_small_integer

# A permutation of a tensor's axes. None is the order in which TensorFlow has them.
Order = tuple[int, ...] | None


class Unsupported(Exception):
    """A rule cannot lower this node. The message says why, as in "its axis is not constant"."""


class Ordered(NamedTuple):
    """An ONNX tensor that holds `transpose(value, order)`, such as an image with channels first."""

    name: str
    order: Order


# What a rule gives for one output: an ONNX tensor's name, or that with its order.
Lowered = str | Ordered


@dataclasses.dataclass
class Shared:
    """What a graph has in common with the bodies of its branches and loops."""

    with_checks: bool
    constants: dict[str, Array] = dataclasses.field(default_factory=dict)
    checks: list[str] = dataclasses.field(default_factory=list)
    numbers: Iterator[int] = dataclasses.field(default_factory=itertools.count)
    # For each int32 tensor that comes from shapes, the int64 one of which it is a Cast.
    wide: dict[str, str] = dataclasses.field(default_factory=dict)
    # The ops that OpenVINO must not be given, each with why.
    openvino_flaws: dict[str, str] = dataclasses.field(default_factory=dict)
    # The TensorList that each of these names stands for.
    lists: dict[str, Any] = dataclasses.field(default_factory=dict)


class Builder:
    """Rules read their inputs through it and add ops to it. What ends up unused is dropped."""

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.nodes: list[onnx.NodeProto] = []
        # An int32 scalar: 0, or the number of a check that failed, counted from 1.
        self.failure: str | None = None
        # Each tensor in the orders in which it has been needed, starting with its own.
        self._forms: dict[Ref, dict[Order, str]] = {}
        # Results that are at hand: a Squeeze undoes an Unsqueeze of the same axes, and the reverse.
        self._undone: dict[tuple[str, str, tuple[int, ...]], str] = {}

    def new_name(self, stem: str) -> str:
        return f"{stem}#{next(self.shared.numbers)}"

    def op(self, op_type: str, /, *inputs: str, **attrs: Any) -> str:
        """Add an op that has one output. An input that is left out is ""."""
        if (value := folded(op_type, list(map(self.value, inputs)), attrs)) is not None:
            return self.constant(value)
        return self.ops(op_type, 1, *inputs, **attrs)[0]

    def ops(self, op_type: str, count: int, /, *inputs: str, **attrs: Any) -> list[str]:
        """Add an op that has `count` outputs."""
        if wide := self._as_sizes(op_type, inputs):
            return [self.narrowed(each) for each in self.ops(op_type, count, *wide, **attrs)]
        outputs = [self.new_name(op_type) for _ in range(count)]
        self.nodes.append(onnx.helper.make_node(op_type, inputs, outputs, outputs[0], **attrs))
        return outputs

    def constant(self, value: Any, dtype: int | None = None) -> str:
        """Python's integers are int64, as ONNX wants its sizes and axes. Give floats a dtype."""
        if dtype is None and not hasattr(value, "dtype"):
            dtype = INT64
        array = np.asarray(value, None if dtype is None else dtypes.to_numpy(dtype))
        onnx_type(dtypes.from_numpy(array.dtype))
        name = self.new_name("constant")
        self.shared.constants[name] = array
        return name

    def value(self, name: str) -> Array | None:
        """The array, if this ONNX tensor is a constant."""
        return self.shared.constants.get(name)

    def cast(self, name: str, dtype: int) -> str:
        name = self.shared.wide.get(name, name) if dtype != INT32 else name
        value = self.value(name)
        if value is not None and is_small_integer(value):
            return self.constant(value.astype(dtypes.to_numpy(dtype)))
        return self.op("Cast", name, to=onnx_type(dtype))

    def narrowed(self, sizes: str) -> str:
        """int64 sizes as int32. Arithmetic on them goes on in int64, so the Cast is seldom kept."""
        name = self.cast(sizes, INT32)
        if self.value(name) is None:
            self.shared.wide[name] = sizes
        return name

    def squeeze(self, name: str, axes: Sequence[int]) -> str:
        return self._with_axes("Squeeze", "Unsqueeze", name, axes)

    def unsqueeze(self, name: str, axes: Sequence[int]) -> str:
        return self._with_axes("Unsqueeze", "Squeeze", name, axes)

    def define(self, ref: Ref, lowered: Lowered) -> None:
        name, order = (lowered, None) if isinstance(lowered, str) else lowered
        self._forms[ref] = {_plain(order): name}

    def has(self, ref: Ref) -> bool:
        """Whether a tensor is in this graph. A pattern may begin before the part being lowered."""
        return ref.node.value is not None or bool(self._forms.get(ref))

    def order_of(self, ref: Ref) -> Order:
        """The order in which the tensor was computed, and so can be had without a Transpose."""
        return next(iter(self._forms.get(ref, [None])))

    def tensor(self, ref: Ref, order: Order = None) -> str:
        """The ONNX tensor for one of the Net's, with its axes in this order."""
        order, forms = _plain(order), self._forms.setdefault(ref, {})
        if order not in forms:
            if ref.node.value is not None:
                forms.setdefault(None, self.constant(ref.node.value))
                forms[order] = (
                    self.constant(np.transpose(ref.node.value, order)) if order else forms[None]
                )
            else:
                own, name = next(iter(forms.items()))
                forms[order] = self.reordered(name, own, order, ref.shape)
        return forms[order]

    def reordered(self, name: str, held: Order, wanted: Order, shape: Shape = None) -> str:
        """With the shape that TensorFlow gives it, moving axes of size 1 needs no Transpose."""
        axes = range(len(held or wanted or ()))
        before, after = list(held or axes), list(wanted or axes)
        if before == after:
            return name
        units = _moved_units(shape, before, after)
        if units is None:
            return self.op("Transpose", name, perm=[before.index(axis) for axis in after])
        core = self.squeeze(name, [before.index(axis) for axis in units])
        return self.unsqueeze(core, [after.index(axis) for axis in units])

    def aligned(self, refs: Sequence[Ref]) -> tuple[list[str], Order]:
        """Operands that broadcast together, in the one order that costs least, and that order."""
        if len(refs) == 1:
            order = self.order_of(refs[0])
            return [self.tensor(refs[0], order)], order
        order = None
        if all(ref.shape is not None for ref in refs):
            rank = max(map(rank_of, refs))
            held = [each for each in map(self.order_of, refs) if each and len(each) == rank]
            # Of equals the first wins: an image stays channels first, and all else goes back.
            images = [each for each in held if each == channels_first(rank)]
            order = min([*images, None, *held], key=lambda each: self._cost(refs, each, rank))
        return [self._widened(ref, order) if order else self.tensor(ref) for ref in refs], order

    def sizes(self, ref: Ref) -> str:
        """An integer tensor as int64, which ONNX wants for shapes, axes and indices."""
        if ref.node.value is not None:
            return self.constant(ref.node.value.astype(np.int64))
        name = self.tensor(ref)
        if ref.dtype == INT64:
            return name
        return self.shared.wide.get(name) or self.cast(name, INT64)

    def require(self, condition: str, node: Node, message: str) -> None:
        """Make the call an InvalidArgumentError unless this boolean scalar is true."""
        if codes := self._codes(condition, node, message):
            self.add_failure(codes)

    def require_all(self, conditions: str, node: Node, message: str) -> None:
        """The same for a boolean tensor of any shape."""
        if codes := self._codes(conditions, node, message):
            # The greatest of no numbers is negative, which the Max with what went before mends.
            self.failure = self.failure or self.constant(np.int32(0))
            self.add_failure(self.op("ReduceMax", codes, keepdims=0))

    def add_failure(self, failure: str) -> None:
        """Take in a body's `failure`, once a branch or loop has handed it out."""
        self.failure = self.op("Max", self.failure, failure) if self.failure else failure

    def _codes(self, conditions: str, node: Node, message: str) -> str | None:
        """A new check's number where a condition is false, or None if no check is needed."""
        value = self.value(conditions)
        if not self.shared.with_checks or (value is not None and value.all()):
            return None
        self.shared.checks.append(f"{message} (at node {node.name})")
        codes = (self.constant(np.int32(code)) for code in (0, len(self.shared.checks)))
        return self.op("Where", conditions, *codes)

    def _as_sizes(self, op_type: str, inputs: Sequence[str]) -> list[str] | None:
        """The inputs with their operands in int64, if each is a constant or comes from shapes."""
        operands = range(len(inputs))[_ON_SIZES.get(op_type, slice(0))]
        variable = [inputs[at] for at in operands if self.value(inputs[at]) is None]
        if not variable or not all(name in self.shared.wide for name in variable):
            return None
        return [
            self.shared.wide.get(name) or self.constant(self.value(name), INT64)
            if at in operands
            else name
            for at, name in enumerate(inputs)
        ]

    def _with_axes(self, op_type: str, inverse: str, name: str, axes: Sequence[int]) -> str:
        axes = tuple(sorted(axes))
        if not axes:
            return name
        if (op_type, name, axes) in self._undone:
            return self._undone[op_type, name, axes]
        result = self.op(op_type, name, self.constant(axes))
        self._undone[inverse, result, axes] = name
        return result

    def _cost(self, refs: Sequence[Ref], order: Order, rank: int) -> int:
        """About how many elements must be moved to have all these in one order."""
        total = 0
        for ref in refs:
            if ref.node.value is None and order not in self._forms.get(ref, ()):
                shape = (1,) * (rank - rank_of(ref)) + tuple(ref.shape or ())
                total += math.prod(_FREE_SIZE if size is None else size for size in shape)
        return total

    def _widened(self, ref: Ref, order: tuple[int, ...]) -> str:
        """A tensor in an order that may be for a higher rank, to which it is broadcast."""
        rank = rank_of(ref)
        if rank in (0, len(order)):
            return self.tensor(ref, order if rank else None)
        added = len(order) - rank
        if ref.node.value is not None:
            return self.constant(np.expand_dims(ref.node.value, (*range(added),)).transpose(order))
        own = self.tensor(ref, tuple(axis - added for axis in order if axis >= added))
        return self.unsqueeze(own, [order.index(axis) for axis in range(added)])


def channels_first(rank: int) -> Order:
    return (0, rank - 1, *range(1, rank - 1)) if rank > 2 else None


def onnx_type(dtype: int) -> int:
    """Strings, handles, complex and quantized numbers and the narrowest types have none here."""
    name = dtypes.name(dtype)
    if name not in _TYPES:
        raise Unsupported(f"it computes in {name}")
    return int(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)))


def value_info(name: str, dtype: int, shape: Shape) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx_type(dtype), shape)


def known(ref: Ref, what: str) -> Any:
    """A small constant as a Python number or list."""
    if ref.node.value is None:
        raise Unsupported(f"its {what} is not constant")
    return ref.node.value.tolist()


def rank_of(ref: Ref) -> int:
    if ref.shape is None:
        raise Unsupported("the rank of an input is not known")
    return len(ref.shape)


def _plain(order: Order) -> Order:
    return None if order is None or list(order) == sorted(order) else tuple(order)


def _moved_units(shape: Shape, before: list[int], after: list[int]) -> list[int] | None:
    """The axes of size 1, if only they differ between two orders. A batch of 1 stays as it is."""
    units = [axis for axis, size in enumerate(shape or ()) if size == 1]
    if before[0] == after[0] in units:
        units.remove(before[0])
    others = [[axis for axis in order if axis not in units] for order in (before, after)]
    return units if others[0] == others[1] else None


# What a free size counts as, when two orders are weighed.
_FREE_SIZE = 32
# The ops of arithmetic on shapes, and which of their inputs have the result's type.
_ON_SIZES = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Max", "Min"), slice(None)),
    **dict.fromkeys(("Gather", "Slice", "Split", "Squeeze", "Unsqueeze", "Reshape"), slice(1)),
    **dict.fromkeys(("ReduceProd", "ReduceSum", "Transpose"), slice(1)),
    "Concat": slice(None),
}
_TYPES = (
    *("bool", "float16", "float32", "float64"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)
