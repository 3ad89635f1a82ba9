"""Differentiating a graph that is built already."""

from typing import Any

from tensorbind.autodiff import _backprop
from tensorbind.autodiff._backprop import Unconnected
from tensorbind.autodiff._record import OpRecord
from tensorbind.autodiff._replay import python_attrs
from tensorbind.core._graph import Graph
from tensorbind.core._op_spec import op_spec
from tensorbind.core._operation import Operation
from tensorbind.core._scope import name_scope
from tensorbind.errors import InvalidArgumentError
from tensorbind.tracing import _nest


def gradients(
    target: Any, sources: Any, *, output_gradients: Any = None, unconnected: Unconnected = "none"
) -> Any:
    """Add to the target's graph the gradient of its sum for each of `sources`.

    The graph may have been built here or imported. The result has the structure of `sources`, with
    None (or zeros, with `unconnected="zero"`) where the target does not depend on one.
    """
    graph = next((getattr(leaf, "graph", None) for leaf in _nest.flatten(target)[0]), None)
    if not isinstance(graph, Graph):
        raise InvalidArgumentError(
            "gradients needs a graph's tensors; for concrete ones, use a GradientTape"
        )
    leaves, layout = _nest.flatten(sources)
    with graph.as_default(), name_scope("gradients"):
        tensors = [graph._tensor(graph._adopt(_backprop.source_tensor(leaf))) for leaf in leaves]
        seeds = _backprop.seeds_for(target, output_gradients)
        below = set(graph.downstream(*tensors))
        path = [op for op in graph.upstream(*(tensor for tensor, _ in seeds)) if op in below]
        found = _backprop.backpropagate(list(map(_record, path)), seeds, tensors)
        return _nest.unflatten(layout, _backprop.finished(found, tensors, unconnected))


def _record(op: Operation) -> OpRecord:
    node, graph = op.node_def, op.graph
    if node.op in graph._functions:  # a call by the function's own name
        function = graph._function(node.op)
        attrs = {"f": function, "Tin": function.input_types, "Tout": function.output_types}
        return OpRecord(op_spec("StatefulPartitionedCall"), op.inputs, attrs, op.outputs)
    attrs = python_attrs(node, graph._function) if op.inputs else {}
    return OpRecord(op_spec(node.op), op.inputs, attrs, op.outputs)
