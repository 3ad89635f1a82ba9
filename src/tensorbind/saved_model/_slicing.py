"""Calls of a function that compute only some of its results, from only the arguments they need."""

from collections.abc import Mapping, Sequence

import tensorbind.proto as proto
from tensorbind.core._retention import is_reader
from tensorbind.saved_model._model_graph import ModelGraph
from tensorbind.saved_model._nodes import CALL_OPS, attr, call_node, data_inputs, node_name

_MAX_DEPTH = 100


def sliced_fetches(graph: ModelGraph, fetches: Sequence[str]) -> list[str]:
    """Tensors with the same values. They are the same tensors unless all come from one call."""
    owners = {node_name(tensor) for tensor in fetches}
    call = graph.nodes.get(owners.pop()) if len(owners) == 1 else None
    # Leaving out a write would change what the call does.
    if (
        call is None
        or call.op not in CALL_OPS
        or not all(map(is_reader, graph.usage.of_node(call)))
    ):
        return list(fetches)
    scope = graph.new_prefix()
    positions = [_position(tensor) for tensor in fetches]
    slicer = _Slicer(graph.functions, scope.rstrip("/"))
    sliced = slicer.slice_call(call, f"{scope}call", set(positions), 0)
    graph.add([sliced], slicer.made.values())
    kept = sorted(set(positions))
    return [f"{sliced.name}:{kept.index(position)}" for position in positions]


class _Slicer:
    def __init__(self, functions: Mapping[str, proto.FunctionDef], prefix: str) -> None:
        self._functions = functions
        self._prefix = prefix
        self.made: dict[tuple[str, tuple[int, ...]], proto.FunctionDef] = {}

    def slice_call(
        self, call: proto.NodeDef, name: str, results: set[int], depth: int
    ) -> proto.NodeDef:
        whole = self._functions[attr(call, "f").func.name]
        key = (whole.signature.name, tuple(sorted(results)))
        if key not in self.made:
            self.made[key] = self._slice(whole, key[1], depth)
            self.made[key].signature.name += f"_{self._prefix}_{len(self.made)}"
        function = self.made[key]
        names = [argument.name for argument in whole.signature.input_arg]
        passed = dict(zip(names, data_inputs(call), strict=False))
        return call_node(name, function, [passed[a.name] for a in function.signature.input_arg])

    def _slice(
        self, whole: proto.FunctionDef, results: Sequence[int], depth: int
    ) -> proto.FunctionDef:
        body = {node.name: node for node in whole.node_def}
        outputs = [whole.signature.output_arg[position] for position in results]
        kept: dict[str, proto.NodeDef] = {}
        used: dict[str, set[int]] = {}  # the results that are needed of each inner call
        pending, reached = [whole.ret[each.name] for each in outputs], set()
        while pending:
            tensor = pending.pop()
            name = node_name(tensor)
            is_new = tensor not in reached
            reached.add(tensor)
            if not is_new or name not in body:
                continue
            node = body[name]
            if node.op in CALL_OPS and depth < _MAX_DEPTH:
                used.setdefault(name, set()).add(_position(tensor))
                node = self.slice_call(node, name, used[name], depth + 1)
            kept[name] = node
            pending += data_inputs(node)

        def renumbered(tensor: str) -> str:
            name = node_name(tensor)
            if name not in used:
                return tensor
            return f"{name}:output:{sorted(used[name]).index(_position(tensor))}"

        part = proto.FunctionDef(node_def=kept.values())
        for node in part.node_def:
            node.input[:] = [renumbered(tensor) for tensor in data_inputs(node)]
        part.ret.update({each.name: renumbered(whole.ret[each.name]) for each in outputs})
        part.signature.name, part.signature.is_stateful = whole.signature.name, True
        part.signature.input_arg.extend(a for a in whole.signature.input_arg if a.name in reached)
        part.signature.output_arg.extend(outputs)
        return part


def _position(tensor: str) -> int:
    return int(tensor.rpartition(":")[2]) if ":" in tensor else 0
