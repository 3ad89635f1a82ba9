"""What branches and loops share: lowering a body, and handing values into and out of it."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import onnx

from tensorbind._base import dtypes
from tensorbind._base.shapes import Shape
from tensorbind.ir import Net, Node, Ref
from tensorbind.ir.patterns import INT32, INT64, effects_of
from tensorbind.lowering.onnx._builder import (
    Builder,
    Lowered,
    Ordered,
    Unsupported,
    rank_of,
    value_info,
)
from tensorbind.lowering.onnx._idioms import BOOL
from tensorbind.lowering.onnx._lower import between, finished_graph, lower_nodes
from tensorbind.lowering.onnx._tensor_lists import TensorList, hold, list_of, rows_or_none


class Port(NamedTuple):
    """An ONNX tensor that enters or leaves a body."""

    name: str
    dtype: int
    shape: Shape


def with_constants(body: Net, given: Mapping[int, Ref]) -> Net:
    """A copy in which those of these arguments that are given a constant have its value."""
    body = body.copy()
    for at, ref in given.items():
        body.arguments[at].value = ref.node.value
    return body


def for_body(g: Builder, ref: Ref) -> Lowered:
    """A tensor or list for a body to read from the graph around it."""
    if ref.node.value is not None or ref.dtype == dtypes.STRING:
        return ""  # the body has its own copy of a constant, and cannot read text
    if ref.dtype == dtypes.VARIANT:
        return hold(g, list_of(g, ref))
    return Ordered(g.tensor(ref, g.order_of(ref)), g.order_of(ref))


def lower_body(g: Builder, body: Net, given: Mapping[Ref, Lowered], ends: Iterable[Node]) -> None:
    """Lower what these nodes need, and the body's effects."""
    for ref, lowered in given.items():
        if ref.node.value is None:
            g.define(ref, lowered)
    nodes = between(given, [*ends, *effects_of(body)])
    try:
        lower_nodes(g, [node for node in nodes if node not in body.arguments])
    except Unsupported as reason:
        raise Unsupported(f"it holds {reason}") from None


def truth(g: Builder, ref: Ref) -> str:
    """A scalar is true if it is not zero, and any other tensor if it is not empty."""
    if rank_of(ref):
        return g.op("Greater", g.op("Size", g.tensor(ref)), g.constant(0))
    return g.tensor(ref) if ref.dtype == BOOL else g.cast(g.tensor(ref), BOOL)


def list_ports(g: Builder, items: TensorList, form: TensorList) -> list[Port]:
    """The parts of a list that its `form`, which comes from `either`, leaves open."""
    ports = [Port(items.length, INT64, ())] if form.length == "" else []
    if form.rows == "":
        # A tensor without rows stands in for those of any shape.
        rows = rows_or_none(g, items, form.row_shape)
        ports.append(Port(rows, form.dtype, (None, *(form.row_shape or ()))))
    return ports


def list_from(g: Builder, form: TensorList, names: Iterable[str]) -> str:
    """The list of this form whose open parts are the next of these names."""
    names = iter(names)
    length = form.length or next(names)
    rows = next(names) if form.rows == "" else None
    return hold(g, dataclasses.replace(form, length=length, rows=rows))


def failure_port(g: Builder) -> Port:
    return Port(g.failure or g.constant(0, INT32), INT32, ())


def body_graph(g: Builder, inputs: Sequence[Port], outputs: Sequence[Port]) -> onnx.GraphProto:
    """Each output gets an op of its own, as it may be an input, another output or from outside."""
    ends = [value_info(g.op("Identity", name), dtype, shape) for name, dtype, shape in outputs]
    return finished_graph(g, [value_info(*port) for port in inputs], ends)
