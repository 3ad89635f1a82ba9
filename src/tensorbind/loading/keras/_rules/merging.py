"""Layers that merge several inputs.

Keras 2 keeps a step that all the masked inputs keep. Keras 3 keeps one that any input keeps.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from tensorbind._base.arguments import LEAST_AXIS, integer, integers
from tensorbind._base.messages import shape_text
from tensorbind._base.sparse_and_ragged import Ragged
from tensorbind.autodiff import cast, run
from tensorbind.core.tensor import Bool, Float32, Floating, Tensor
from tensorbind.errors import InvalidArgumentError
from tensorbind.layers.normalization import unit_length
from tensorbind.layers.shapes import sizes, transposed
from tensorbind.loading.keras._layer import Layer, rule
from tensorbind.loading.keras._structures import densified, flat_values, with_values


@rule("Add", masks="own", composites="values")
def add(layer: Layer, inputs: Any) -> Any:
    return layer.masked(_folded("AddV2", _aligned(inputs)), _merged_mask(layer, inputs))


@rule("Subtract", masks="own", composites="values")
def subtract(layer: Layer, inputs: Any) -> Any:
    return layer.masked(_folded("Sub", _aligned(inputs, 2)), _merged_mask(layer, inputs))


@rule("Average", masks="own", composites="values")
def average(layer: Layer, inputs: Any) -> Any:
    total = _folded("AddV2", _aligned(inputs))
    total = total if isinstance(total, Floating) else cast(total, Float32)
    return layer.masked(total / len(inputs), _merged_mask(layer, inputs))


@rule("Multiply", masks="own", composites="values")
def multiply(layer: Layer, inputs: Any) -> Any:
    tensors, mask = _aligned(inputs), _merged_mask(layer, inputs)
    if layer.version < (3,):
        return layer.masked(_folded("Mul", tensors), mask)
    y = _folded("Mul", [_where_kept(layer.mask_of(x), x, x.dtype(1)) for x in tensors])
    return layer.masked(_where_kept(mask, y, y.dtype(0)), mask)


@rule("Maximum", "Minimum", masks="own", composites="values")
def extreme(layer: Layer, inputs: Any) -> Any:
    """In Keras 3, an input takes no part at the steps that its mask leaves out."""
    y, *others = _aligned(inputs)
    mask = layer.mask_of(y)
    for x in others:
        if layer.version >= (3,):
            own = layer.mask_of(x)
            x = _where_kept(own, x, y)
            y = _where_kept(mask, y, x)
            mask = None if own is None or mask is None else mask | own
        y = run(layer.spec.kind, y, x)
    return layer.masked(y, _merged_mask(layer, inputs))


@rule("Concatenate", masks="own", composites="own")
def concatenate(layer: Layer, inputs: Any) -> Any:
    axis = integer("axis", layer.option("axis", -1), LEAST_AXIS, -LEAST_AXIS)
    inputs = [densified(x) for x in _listed(inputs)]
    if any(isinstance(x, Ragged) for x in inputs):
        values = list(map(flat_values, inputs))
        if axis != -1 or values[0].ndim < 2 or not all(isinstance(x, Ragged) for x in inputs):
            raise layer.unsupported("joining ragged inputs other than on a last axis of fixed size")
        return with_values(inputs[0], _joined(values, axis))
    y = _joined(_in_one_dtype(inputs), axis)
    masks = list(map(layer.mask_of, inputs))
    if all(mask is None for mask in masks):
        return layer.masked(y, None)
    if axis % y.ndim == y.ndim - 1:
        steps = [m if m is None or m.ndim < y.ndim else _steps_kept(layer, m) for m in masks]
        return layer.masked(y, _combined(layer, steps))
    steps = [
        run("Fill", sizes(x)[:-1], True)
        if m is None
        else m
        if m.ndim < x.ndim
        else _steps_kept(layer, m)
        for x, m in zip(inputs, masks, strict=True)
    ]
    return layer.masked(y, _joined(steps, axis % y.ndim))


@rule("Dot")
def dot(layer: Layer, inputs: Any) -> Any:
    pair = _in_one_dtype(_listed(inputs, 2))
    axes = integers("axes", layer.option("axes"), 2, LEAST_AXIS)
    if any(
        not axis % x.ndim > 0 or abs(axis) >= x.ndim for axis, x in zip(axes, pair, strict=True)
    ):
        raise InvalidArgumentError(
            f"expected axes of its inputs {' and '.join(shape_text(x.shape) for x in pair)} other "
            f"than the batch, but got {list(axes)}"
        )
    matrices, kept = [], []
    for x, axis in zip(pair, axes, strict=True):
        if layer.option("normalize", False):
            x = unit_length(x, [axis], 1e-12 if layer.version < (3,) else 1e-14)
        others = [each for each in range(1, x.ndim) if each != axis % x.ndim]
        x = transposed(x, [0, *others, axis % x.ndim])
        batch, *free, width = sizes(x)
        rows = functools.reduce(operator.mul, free) if free else 1
        matrices.append(x if x.ndim == 3 else run("Reshape", x, [batch, rows, width]))
        kept += free
    y = run("BatchMatMulV2", *matrices, adj_y=True)
    return y if all(x.ndim == 3 for x in pair) else run("Reshape", y, [batch, *(kept or [1])])


def _listed(inputs: Any, count: int | None = None) -> list[Any]:
    given = len(inputs) if isinstance(inputs, list | tuple) else 0
    if not given or count not in (None, given):
        raise InvalidArgumentError(f"expected a list of {count or 'some'} inputs, but got {given}")
    return list(inputs)


def _in_one_dtype(tensors: Sequence[Any]) -> list[Any]:
    """Keras 3 lets integers and bools join floating-point values."""
    kinds = [x.dtype for x in tensors if isinstance(x, Tensor)]
    floats = [kind for kind in kinds if issubclass(kind, Floating)]
    widest = max(floats or kinds, key=lambda kind: (kind is not Bool, _bits(kind)))
    return [cast(x, widest) if isinstance(x, Tensor) else widest(x) for x in tensors]


def _bits(kind: type[Tensor]) -> int:
    return int("".join(filter(str.isdigit, kind.__name__)) or 0)


def _aligned(inputs: Any, count: int | None = None) -> list[Any]:
    """Inputs of lower rank get their new axes after the batch."""
    tensors = _in_one_dtype(_listed(inputs, count))
    rank = max(x.ndim for x in tensors)
    for position, x in enumerate(tensors):
        while 0 < x.ndim < rank:
            x = tensors[position] = run("ExpandDims", x, 1)
    return tensors


def _folded(op: str, tensors: Sequence[Any]) -> Any:
    return functools.reduce(functools.partial(run, op), tensors)


def _joined(tensors: Sequence[Any], axis: int) -> Any:
    return run("ConcatV2", list(tensors), axis) if len(tensors) > 1 else tensors[0]


def _where_kept(mask: Any, x: Any, otherwise: Any) -> Any:
    return x if mask is None else run("SelectV2", run("ExpandDims", mask, -1), x, otherwise)


def _steps_kept(layer: Layer, mask: Any) -> Any:
    """A mask of steps from one of elements."""
    return run("All" if layer.version < (3,) else "Any", mask, -1)


def _merged_mask(layer: Layer, inputs: Any) -> Any:
    return _combined(layer, list(map(layer.mask_of, inputs)))


def _combined(layer: Layer, masks: Sequence[Any]) -> Any:
    present = [mask for mask in masks if mask is not None]
    if layer.version < (3,):
        return _folded("LogicalAnd", present) if present else None
    return _folded("LogicalOr", present) if len(present) == len(masks) else None
