"""Adding and replacing the nodes of a GraphDef and its functions, without asking the runtime."""

import functools
import itertools
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import tensorbind.proto as proto
from tensorbind._base import dtypes
from tensorbind.formats._tensor_proto import array_to_proto
from tensorbind.formats.graphdef import by_name, inside_loops, node_name

INT32, BOOL = dtypes.CODES["int32"], dtypes.CODES["bool"]

# A tensor's name, or the value of an int32 constant.
Operand = str | int | Sequence[Any]

# A function's nodes name their inputs by the producer's output argument, which is mostly "output".
_OUTPUT_NAMES = {
    op: name
    for name, ops in {
        "z": "AddV2 Div FloorDiv Less Mul NotEqual Sub",
        "y": "Cast Sigmoid Tanh Transpose",
        "activations": "Relu",
        "product": "MatMul",
        "handle": "TensorListReserve",
        "output_handle": "TensorListFromTensor TensorListSetItem",
        "item": "TensorListGetItem",
        "tensor": "TensorListStack",
    }.items()
    for op in ops.split()
}
_TYPE_ATTRS = {"dtype", "element_dtype", "shape_type", "out_type", "Index", "SrcT", "DstT"}


class Place(NamedTuple):
    """A node of a function, or for None of the graph itself."""

    function: str | None
    node: proto.NodeDef


class Body:
    """The nodes of a graph or of one function."""

    def __init__(self, owner: proto.GraphDef | proto.FunctionDef) -> None:
        self.function = owner if isinstance(owner, proto.FunctionDef) else None
        self._listed = owner.node_def if isinstance(owner, proto.FunctionDef) else owner.node
        self.nodes = by_name(self._listed)
        self._arguments = (
            {a.name for a in self.function.signature.input_arg} if self.function else set()
        )
        self._renamed: dict[str, str] = {}
        self._numbers = itertools.count(1)

    def new_node(self, name: str) -> proto.NodeDef:
        stem = name
        while name in self.nodes or name in self._arguments:
            name = f"{stem}_{next(self._numbers)}"
        self.nodes[name] = self._listed.add(name=name)
        return self.nodes[name]

    def output(self, node: proto.NodeDef, position: int = 0) -> str:
        """A tensor of a node that a `Writer` made."""
        if self.function is None:
            return f"{node.name}:{position}"
        return f"{node.name}:{_OUTPUT_NAMES.get(node.op, 'output')}:{position}"

    def rename(self, old: str, new: str) -> None:
        """Have a function's nodes and results read `new` for `old`, once `finish` is called."""
        if self.function is not None:
            self._renamed[old] = new

    def remove(self, names: Container[str]) -> None:
        for at in reversed(range(len(self._listed))):
            if self._listed[at].name in names:
                del self.nodes[self._listed[at].name], self._listed[at]

    def finish(self) -> None:
        if self.function is not None and self._renamed:
            for node in self._listed:
                node.input[:] = [self._renamed.get(name, name) for name in node.input]
            for key, name in list(self.function.ret.items()):
                self.function.ret[key] = self._renamed.get(name, name)
            self._renamed = {}

    @functools.cached_property
    def in_loops(self) -> set[str]:
        """The nodes inside TF1's while loops. Ask before changing any node."""
        return inside_loops(self.nodes)


class Writer:
    """Adds nodes whose names start with `stem`. Unless it is given, their `T` is `dtype`."""

    def __init__(self, body: Body, stem: str, dtype: int, anchors: Sequence[str] = ()) -> None:
        self.body, self.dtype = body, dtype
        self._stem, self._anchors = stem, anchors

    @classmethod
    def beside(cls, body: Body, node: proto.NodeDef, dtype: int) -> "Writer":
        """For replacing a node. In a TF1 loop, a constant must wait for something in that loop."""
        anchors = [f"^{node_name(node.input[0])}"] if node.name in body.in_loops else []
        return cls(body, f"{node.name}_", dtype, anchors)

    def __call__(self, op: str, /, *inputs: Operand, **attrs: Any) -> str:
        return self.body.output(self.node(op, *inputs, **attrs))

    def outputs(self, count: int, op: str, /, *inputs: Operand, **attrs: Any) -> list[str]:
        node = self.node(op, *inputs, **attrs)
        return [self.body.output(node, at) for at in range(count)]

    def node(self, op: str, /, *inputs: Operand, **attrs: Any) -> proto.NodeDef:
        node = self.body.new_node(f"{self._stem}{op}")
        self._fill(node, op, inputs, attrs)
        return node

    def replace(self, node: proto.NodeDef, op: str, /, *inputs: Operand, **attrs: Any) -> None:
        """Make it another op. It keeps its name, its control inputs and its outputs' shapes."""
        for key in [key for key in node.attr if key != "_output_shapes"]:
            del node.attr[key]
        node.ClearField("experimental_type")
        self._fill(node, op, [*inputs, *control_inputs(node)], attrs)

    def constant(self, value: Any, dtype: int = INT32) -> str:
        tensor = array_to_proto(np.asarray(value).astype(dtypes.to_numpy(dtype)), dtype)
        attrs = {"T": None, "dtype": dtype, "value": proto.AttrValue(tensor=tensor)}
        return self("Const", *self._anchors, **attrs)

    def integer(self, op: str, first: Operand, *others: Operand) -> str:
        """A sum, a product or the like of int32 scalars."""
        for other in others:
            first = self(op, first, other, T=INT32)
        return self._tensor(first)

    def vector(self, *scalars: Operand) -> str:
        return self("Pack", *scalars, T=INT32, N=len(scalars))

    def item(self, tensor: str, at: str | int, dtype: int | None = None) -> str:
        """`tensor[at]`."""
        bounds: list[Operand] = (
            [[at], [at + 1]]
            if isinstance(at, int)
            else [self.vector(at), self.vector(self.integer("AddV2", at, 1))]
        )
        dtype = dtype or self.dtype
        return self("StridedSlice", tensor, *bounds, [1], T=dtype, Index=INT32, shrink_axis_mask=1)

    def size(self, tensor: str, axis: int) -> str:
        return self.item(self("Shape", tensor), axis, INT32)

    def gather(self, tensor: str, indices: Operand, dtype: int, index_type: int = INT32) -> str:
        types = {"Tparams": dtype, "Tindices": index_type, "Taxis": INT32}
        return self("GatherV2", tensor, indices, 0, T=None, **types)

    def concat(self, tensors: Sequence[str], axis: int) -> str:
        return self("ConcatV2", *tensors, axis, N=len(tensors)) if tensors[1:] else tensors[0]

    def cast(self, tensor: str, source: int, target: int) -> str:
        return (
            tensor if source == target else self("Cast", tensor, T=None, SrcT=source, DstT=target)
        )

    def _tensor(self, operand: Operand) -> str:
        return operand if isinstance(operand, str) else self.constant(operand)

    def _fill(
        self, node: proto.NodeDef, op: str, inputs: Iterable[Operand], attrs: Mapping[str, Any]
    ) -> None:
        node.op = op
        node.input[:] = [self._tensor(each) for each in inputs]
        for key, value in {"T": self.dtype, **attrs}.items():
            if value is not None:
                node.attr[key].CopyFrom(_attr_value(key, value))


class Editor:
    """A MetaGraph that is being changed. Call `finish` at the end."""

    def __init__(self, meta_graph: proto.MetaGraphDef) -> None:
        self.meta_graph = meta_graph
        self._library = meta_graph.graph_def.library.function
        self.functions = {each.signature.name: each for each in self._library}
        self._bodies: dict[str | None, Body] = {}

    def body(self, function: str | None) -> Body:
        if function not in self._bodies:
            owner = self.meta_graph.graph_def if function is None else self.functions[function]
            self._bodies[function] = Body(owner)
        return self._bodies[function]

    def at(self, place: Place) -> tuple[Body, proto.NodeDef]:
        return self.body(place.function), place.node

    def new_function(self, name: str, like: proto.FunctionDef | None = None) -> proto.FunctionDef:
        function = self._library.add()
        if like is not None:
            function.CopyFrom(like)
        names = (f"{name}_{number}" for number in itertools.count(len(self.functions)))
        function.signature.name = next(each for each in names if each not in self.functions)
        self.functions[function.signature.name] = function
        return function

    def finish(self) -> None:
        for body in self._bodies.values():
            body.finish()


class FunctionWriter(Writer):
    """Writes a new function, whose parameters have the given types."""

    def __init__(self, editor: Editor, name: str, types: Sequence[int], dtype: int) -> None:
        self.editor, self.function = editor, editor.new_function(f"tensorbind_{name}")
        self.arguments = [f"argument_{at}" for at in range(len(types))]
        for argument, each in zip(self.arguments, types, strict=True):
            self.function.signature.input_arg.add(name=argument, type=each)
        self._made: dict[str, str] = {}
        super().__init__(Body(self.function), "", dtype)

    def __call__(self, op: str, /, *inputs: Operand, **attrs: Any) -> str:
        """The same op on the same inputs is written once, since each node slows the first call."""
        if (key := repr((op, inputs, attrs))) not in self._made:
            self._made[key] = super().__call__(op, *inputs, **attrs)
        return self._made[key]

    def check(self, condition: str, message: str) -> None:
        """Have each call fail unless the condition holds."""
        text = self.constant(message.encode(), dtypes.STRING)
        name = self.node("Assert", condition, text, T=[dtypes.STRING]).name
        self.function.signature.is_stateful = True
        self.function.signature.control_output.append(name)
        self.function.control_ret[name] = name

    def returning(self, tensors: Sequence[str], types: Sequence[int]) -> proto.FunctionDef:
        checks = [f"^{name}" for name in self.function.control_ret]
        for at, (tensor, dtype) in enumerate(zip(tensors, types, strict=True)):
            self.function.signature.output_arg.add(name=f"result_{at}", type=dtype)
            self.function.ret[f"result_{at}"] = self.body.output(
                self.node("Identity", tensor, *checks, T=dtype)
            )
        return self.function


def control_inputs(node: proto.NodeDef) -> list[str]:
    return [name for name in node.input if name.startswith("^")]


def _attr_value(key: str, value: Any) -> proto.AttrValue:
    if isinstance(value, proto.AttrValue):
        return value
    made = proto.AttrValue()
    if isinstance(value, proto.FunctionDef):
        made.func.name = value.signature.name
    elif isinstance(value, list):
        made.list.SetInParent()
        (made.list.type if key.startswith("T") else made.list.i).extend(value)
    elif isinstance(value, bool):
        made.b = value
    elif key.startswith("T") or key in _TYPE_ATTRS:
        made.type = value
    else:
        made.i = value
    return made
