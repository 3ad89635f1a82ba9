"""The dtypes and shapes of a graph's tensors, as far as they can be told without the runtime."""

import tensorbind.proto as proto
from tensorbind._base.shapes import Shape, fits, may_fit
from tensorbind._base.walks import sources_first
from tensorbind.formats._tensor_proto import shape_from
from tensorbind.formats.graphdef._nodes import (
    PLACEHOLDER_OPS,
    SCALAR_PLACEHOLDERS_SINCE,
    attr,
    data_inputs,
    node_name,
    output_index,
)
from tensorbind.formats.graphdef._op_outputs import OpOutputs
from tensorbind.formats.graphdef._shape_rules import UNKNOWN, Known, apply_rule
from tensorbind.formats.graphdef._walks import Nodes


class TensorTypes:
    """Rules for the common ops come first. What `_output_shapes` recorded fills their gaps."""

    def __init__(self, nodes: Nodes, meta_graph: proto.MetaGraphDef) -> None:
        self.nodes = nodes
        self.outputs = OpOutputs(meta_graph)
        self._is_old = meta_graph.graph_def.versions.producer < SCALAR_PLACEHOLDERS_SINCE
        self._known: dict[str, list[Known]] = {}
        # An input whose shape was edited leaves every record after it out of date.
        self._trusts_records = all(
            fits(self._declared(node), _recorded(node, 0))
            for node in nodes.values()
            if node.op in PLACEHOLDER_OPS
        )

    def count(self, name: str) -> int | None:
        """How many outputs a node has. None for an unknown op."""
        outputs = self.outputs.of(self.nodes[name])
        return None if outputs is None else len(outputs)

    def dtype(self, tensor: str) -> int:
        """0 if it cannot be told."""
        if (node := self.nodes.get(node_name(tensor))) is None:
            return 0
        outputs, position = self.outputs.of(node), output_index(tensor)
        if outputs is not None:
            return outputs[position].dtype if position < len(outputs) else 0
        # Of an unknown op's output, a reader may say what it takes.
        names = (f"{node.name}:{position}", node.name if position == 0 else "")
        readers = (each for each in self.nodes.values() if each.input and each.input[0] in names)
        stated = (attr(each, key).type for each in readers for key in ("T", "SrcT", "Tparams"))
        return next(filter(None, stated), attr(node, "T").type)

    def shape(self, tensor: str) -> Shape:
        def pending(tensors: list[str]) -> list[str]:
            names = map(node_name, tensors)
            return [name for name in names if name in self.nodes and name not in self._known]

        for name in sources_first(pending([tensor]), lambda n: pending(data_inputs(self.nodes[n]))):
            self._known[name] = self._infer(self.nodes[name])
        shape: Shape = self._of(tensor).shape
        return shape

    def _of(self, tensor: str) -> Known:
        found, position = self._known.get(node_name(tensor), ()), output_index(tensor)
        return found[position] if position < len(found) else UNKNOWN

    def _infer(self, node: proto.NodeDef) -> list[Known]:
        if node.op in PLACEHOLDER_OPS:
            return [Known(self._declared(node))]
        found = apply_rule(node, [self._of(each) for each in data_inputs(node)])
        records = attr(node, "_output_shapes").list.shape if self._trusts_records else ()
        found += [UNKNOWN] * (len(records) - len(found))
        for at, record in enumerate(records):
            found[at] = found[at]._replace(shape=_merged(found[at].shape, shape_from(record)))
        return found

    def _declared(self, node: proto.NodeDef) -> Shape:
        shape = shape_from(node.attr["shape"].shape) if "shape" in node.attr else None
        return _recorded(node, 0) if shape is None or (self._is_old and not shape) else shape


def _recorded(node: proto.NodeDef, position: int) -> Shape:
    shapes = attr(node, "_output_shapes").list.shape
    return shape_from(shapes[position]) if position < len(shapes) else None


def _merged(inferred: Shape, recorded: Shape) -> Shape:
    if inferred is None or recorded is None:
        return recorded if inferred is None else inferred
    if not may_fit(inferred, recorded):
        return inferred
    return tuple(b if a is None else a for a, b in zip(inferred, recorded, strict=True))
