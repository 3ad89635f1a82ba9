"""Ops on NCHW or NCDHW images, which have no kernel for a CPU, as ops with channels last.

Each is put between two transposes. So is a cheap op that follows one, which leaves pairs that undo
each other. In a function those are taken out here. In the graph itself any tensor may be fed, so
that is left to the runtime's optimizer, which knows the feeds.
"""

from collections.abc import Iterable, Sequence

import tensorbind.proto as proto
from tensorbind._base.walks import sources_first
from tensorbind.formats.graphdef import attr, data_inputs, node_name, output_argument, output_index
from tensorbind.formats.repairs._editing import INT32, Body, Editor, Place, Writer
from tensorbind.formats.saved_model import tensors_in

# What each input is: an image, a vector with an item for each axis, or anything else.
_INPUTS = {
    "i": "AvgPool AvgPool3D DepthToSpace MaxPool MaxPool3D SpaceToDepth",
    "i-": "Conv Conv2D Conv3D DepthwiseConv2dNative",
    "i-i": """Conv2DBackpropFilter Conv2DBackpropFilterV2 Conv2DBackpropInputV2
        Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter""",
    "v-i": "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput",
    "vi": "AvgPoolGrad AvgPool3DGrad",
    "iii": "MaxPoolGrad MaxPoolGradGrad MaxPool3DGrad MaxPool3DGradGrad",
    "ivv": "MaxPoolV2",
    "iiivv": "MaxPoolGradV2 MaxPoolGradGradV2",
}
OPS = {op: kinds for kinds, ops in _INPUTS.items() for op in ops.split()}

# These run with channels first too, and are changed only where that saves transposes.
_WITH_FORMAT = {
    "BiasAdd": "i-",
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"), "i----"),
}
_ELEMENTWISE = {
    **dict.fromkeys(("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus"), "i"),
    **dict.fromkeys(("Sigmoid", "Tanh", "Identity"), "i"),
    **dict.fromkeys(("Add", "AddV2", "Sub", "Mul", "Maximum", "Minimum"), "ii"),
}
_FORMATS = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC", b"CHANNELS_FIRST": b"CHANNELS_LAST"}
_PER_AXIS = {"strides": 1, "ksize": 1, "dilations": 1, "explicit_paddings": 2}


def find(suspects: Iterable[Place]) -> list[Place]:
    return [
        place
        for place in suspects
        if attr(place.node, "data_format").s in _FORMATS
        and len(data_inputs(place.node)) == len(OPS.get(place.node.op, ())) > 0
        and _rank(place.node) in (3, 4, 5)
    ]


def apply(editor: Editor, places: list[Place]) -> None:
    signatures = editor.meta_graph.signature_def.values()
    fetched = [name for each in signatures for name in tensors_in(each.outputs)]
    for function in dict.fromkeys(place.function for place in places):
        body = editor.body(function)
        needed = {place.node.name for place in places if place.function == function}
        results = list(body.function.ret.values()) if body.function else fetched
        _Conversion(body, results).run(needed)


class _Conversion:
    def __init__(self, body: Body, results: Sequence[str]) -> None:
        self._body, self._results = body, results
        self._read: dict[str, set[str]] = {}  # by node, those of its outputs that are read
        for tensor in [*results, *(t for n in body.nodes.values() for t in data_inputs(n))]:
            self._read.setdefault(node_name(tensor), set()).add(tensor)
        self._twins: dict[str, tuple[str, int]] = {}  # by node, its NHWC result and the rank

    def run(self, needed: set[str]) -> None:
        nodes = dict(self._body.nodes)

        def sources(name: str) -> list[str]:
            return [each for each in map(node_name, data_inputs(nodes[name])) if each in nodes]

        for name in sources_first(nodes, sources):
            node = nodes[name]
            if name in needed:
                self._convert(node, OPS[node.op], _rank(node), "output")
            elif (kinds := _WITH_FORMAT.get(node.op) or _ELEMENTWISE.get(node.op)) and (
                rank := self._inherited_rank(node, kinds)
            ):
                self._convert(node, kinds, rank, output_argument(min(self._read[name])))
        if self._body.function is not None:
            self._remove_unread()

    def _inherited_rank(self, node: proto.NodeDef, kinds: str) -> int | None:
        """The rank of its images, if all come from converted nodes and it gives only an image."""
        inputs, read = data_inputs(node), self._read.get(node.name, ())
        if len(inputs) != len(kinds) or not read:
            return None
        if node.op in _WITH_FORMAT and attr(node, "data_format").s not in _FORMATS:
            return None
        is_normalizing = node.op.startswith("FusedBatchNorm")
        if is_normalizing and any(
            output_index(t) or output_argument(t) not in ("", "y") for t in read
        ):
            return None
        twins = [self._twins.get(node_name(tensor)) for tensor in inputs[: kinds.count("i")]]
        ranks = {twin[1] if twin else None for twin in twins}
        return ranks.pop() if len(ranks) == 1 else None

    def _convert(self, node: proto.NodeDef, kinds: str, rank: int, argument: str) -> None:
        body, order = self._body, [0, *range(2, rank), 1]
        writer = Writer.beside(body, node, attr(node, "T").type or proto.DT_FLOAT)
        inputs = list(node.input)
        for at, kind in enumerate(kinds):
            if kind == "v":
                inputs[at] = _reordered(
                    writer, inputs[at], order, attr(node, "Tshape").type or INT32
                )
            elif kind == "i" and body.function and node_name(inputs[at]) in self._twins:
                inputs[at] = self._twins[node_name(inputs[at])][0]
            elif kind == "i":
                shapes = _moved(self._noted_shapes(inputs[at]), order)
                inputs[at] = writer("Transpose", inputs[at], order, _output_shapes=shapes)
        node.input[:] = inputs
        _set_channels_last(node, order)
        if "BackpropFilter" in node.op:  # a filter has the same layout either way
            return
        shapes = _moved(attr(node, "_output_shapes").list.shape, order)
        attrs = {**node.attr, "_output_shapes": shapes}
        twin = writer.node(node.op, *inputs, **attrs)
        result = f"{twin.name}:{argument}:0" if body.function else f"{twin.name}:0"
        del attr(node, "_output_shapes").list.shape[1:]
        back = [0, rank - 1, *range(1, rank - 1)]
        if body.function:
            writer.replace(node, "Transpose", result, back)
            body.rename(f"{node.name}:{argument}:0", body.output(node))
        else:  # the optimizer would look through a transpose even if it were fed
            writer.replace(node, "Identity", writer("Transpose", result, back))
        self._twins[node.name] = result, rank

    def _noted_shapes(self, tensor: str) -> Sequence[proto.TensorShapeProto]:
        """A tensor's saved shape, if any. In a function, oneDNN's kernels are chosen by those."""
        function = self._body.function
        if function is None:
            return []
        if (node := self._body.nodes.get(node_name(tensor))) is None:
            pairs = zip(
                function.signature.input_arg,
                attr(function, "_input_shapes").list.shape,
                strict=False,
            )
            return [shape for argument, shape in pairs if argument.name == tensor]
        shapes = attr(node, "_output_shapes").list.shape
        return shapes if len(shapes) == 1 else []

    def _remove_unread(self) -> None:
        """The transposes back whose readers all took the twin instead, with their constants."""
        body = self._body
        assert body.function is not None
        tensors = [*self._results, *(t for node in body.nodes.values() for t in node.input)]
        read = {*map(node_name, tensors), *body.function.control_ret.values()}
        unread = self._twins.keys() - read
        body.remove(unread | {node_name(body.nodes[name].input[1]) for name in unread})


def _rank(node: proto.NodeDef) -> int:
    if node.op == "Conv":
        has_one_batch_axis = "batch_dims" not in node.attr or node.attr["batch_dims"].i == 1
        return len(attr(node, "strides").list.i) if has_one_batch_axis else 0
    return 5 if "3D" in node.op else 4


def _moved(
    shapes: Sequence[proto.TensorShapeProto], order: Sequence[int]
) -> proto.AttrValue | None:
    """The shapes of a node's outputs, with the channels of the first one last."""
    if not shapes or len(shapes[0].dim) != len(order):
        return None
    moved = proto.AttrValue()
    moved.list.shape.add().dim.extend(shapes[0].dim[axis] for axis in order)
    moved.list.shape.extend(shapes[1:])
    return moved


def _set_channels_last(node: proto.NodeDef, order: Sequence[int]) -> None:
    if "data_format" in node.attr:
        node.attr["data_format"].s = _FORMATS.get(node.attr["data_format"].s, b"")
    for key, width in _PER_AXIS.items():
        values = attr(node, key).list.i
        if len(values) == width * len(order):
            values[:] = [values[width * axis + side] for axis in order for side in range(width)]


def _reordered(writer: Writer, vector: str, order: Sequence[int], dtype: int) -> str:
    """Packing the items again keeps what the runtime knows of some of them."""
    node = writer.body.nodes.get(node_name(vector), proto.NodeDef())
    items = data_inputs(node) if node.op == "Pack" else []
    sizes = [dim.size for dim in attr(node, "value").tensor.tensor_shape.dim]
    if len(items) == 2 or sizes == [2]:  # only a height and a width
        return vector
    if len(items) == len(order):
        return writer("Pack", *(items[axis] for axis in order), T=dtype, N=len(order))
    return writer.gather(vector, order, dtype)
