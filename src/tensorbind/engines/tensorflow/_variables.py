"""Reading and setting the variables of a loaded model."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import tensorbind.proto as proto
from tensorbind._base.dtypes import Array
from tensorbind._base.messages import short_repr, unknown_name
from tensorbind.core.session import Runner
from tensorbind.engines.tensorflow._engine import TensorFlowEngine
from tensorbind.errors import FailedPreconditionError, InvalidTypeError
from tensorbind.formats.graphdef import VARIABLE_OPS, attr, node_name, typed_node
from tensorbind.formats.saved_model import object_graph

# Preparing a run takes time in proportion to the whole graph, so small variables share one.
_ELEMENTS_PER_READ = 1 << 19


class Variables(Mapping[str, Array]):
    """Copies of the current values: by object-graph path, or by node name in a TF1 model.

    A TF2 variable is also found by any other path to it, or by its own name if that is unique.
    """

    def __init__(self, engine: TensorFlowEngine) -> None:
        self._engine = engine
        self._runners: dict[tuple[str, ...], Runner] = {}
        self._assigners: dict[tuple[str, ...], Runner] = {}

    def __getitem__(self, name: str) -> Array:
        self._engine.check_open()
        node = self._known_node(name)
        reader, group = self._readers[node]
        try:
            return self._read(reader, group)
        except FailedPreconditionError:  # perhaps only another of the group has no value
            return self._read(reader, (reader,))

    def __contains__(self, name: object) -> bool:
        return self._node_of(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)

    def __repr__(self) -> str:
        return f"<variables {list(self)}>"

    def assign(self, values: Mapping[str, Any]) -> None:
        """Set these variables, by name. None is set if a name, a dtype or a shape is wrong."""
        self._engine.check_open()
        if not isinstance(values, Mapping):
            raise InvalidTypeError(
                f"expected the variables' values by name, but got {type(values).__name__}"
            )
        if (names := tuple(values)) not in self._assigners:
            self._assigners[names] = self._assigner(names)
        self._engine.is_exposed = True
        self._assigners[names]._run(values.values())

    def _assigner(self, names: tuple[str, ...]) -> Runner:
        graph = self._engine.graph
        scope, fed, targets = graph.new_prefix(), {}, []
        nodes: list[proto.NodeDef] = []
        for number, name in enumerate(names):
            variable = graph.nodes[self._known_node(name)]
            dtype, target = attr(variable, "dtype").type, f"{scope}{number}"
            value = typed_node(f"{target}/value", "Placeholder", (), dtype=dtype)
            if variable.op != "Variable":  # which writes an unknown shape as a scalar's
                value.attr["shape"].CopyFrom(attr(variable, "shape"))
            inputs = [variable.name, value.name]
            if variable.op == "VarHandleOp":
                nodes += [value, typed_node(target, "AssignVariableOp", inputs, dtype=dtype)]
            else:
                nodes += [value, typed_node(target, "Assign", inputs, T=dtype)]
            fed[value.name] = f"variable {short_repr(name)}"
            targets.append(target)
        graph.add(nodes)
        return self._engine.runner(fed, [], targets)

    def _known_node(self, name: str) -> str:
        if (node := self._node_of(name)) is None:
            raise unknown_name("variable", name, self)
        return node

    @functools.cached_property
    def _nodes(self) -> dict[str, str]:
        """The graph's node for each variable."""
        engine = self._engine
        if not engine.meta_graph.object_graph_def.nodes:
            return {n: n for n, node in engine.graph.nodes.items() if node.op in VARIABLE_OPS}
        paths, tensors = object_graph.variable_paths(engine.meta_graph), engine.object_tensors
        return {path: node_name(tensors[n]) for path, n in paths.items() if n in tensors}

    def _node_of(self, name: object) -> str | None:
        if not isinstance(name, str):
            return None
        name = name if name in self._nodes else name.removesuffix(":0")
        objects = self._engine.meta_graph.object_graph_def
        if name in self._nodes or not objects.nodes:
            return self._nodes.get(name)
        variables = {n: o.variable for n, o in enumerate(objects.nodes) if o.HasField("variable")}
        at_path = object_graph.resolve(objects, name)
        found = (
            [at_path]
            if at_path in variables
            else [n for n in variables if variables[n].name == name]
        )
        nodes = {node_name(self._engine.object_tensors.get(n or 0, "")) for n in found} - {""}
        return nodes.pop() if len(nodes) == 1 else None

    @functools.cached_property
    def _readers(self) -> dict[str, tuple[str, tuple[str, ...]]]:
        """For each variable's node, the tensor with its value and all that are read with that."""
        graph = self._engine.graph
        scope = graph.new_prefix()
        added: list[proto.NodeDef] = []
        groups: list[dict[str, str]] = [{}]
        total = 0
        for name in dict.fromkeys(self._nodes.values()):
            node, reader = graph.nodes[name], name
            dtype = attr(node, "dtype").type
            if node.op == "VarHandleOp":
                reader = f"{scope}read_{len(added)}"
                added.append(typed_node(reader, "ReadVariableOp", [name], dtype=dtype))
            size = abs(math.prod(dim.size for dim in attr(node, "shape").shape.dim))
            size = _ELEMENTS_PER_READ + 1 if dtype == proto.DT_VARIANT else size
            total += size
            if total > _ELEMENTS_PER_READ:
                groups.append({})
                total = size
            groups[-1][name] = reader
        graph.add(added)
        graph.require(reader for group in groups for reader in group.values())
        together = [tuple(group.values()) for group in groups]
        return {
            name: (reader, readers)
            for group, readers in zip(groups, together, strict=True)
            for name, reader in group.items()
        }

    def _read(self, reader: str, group: tuple[str, ...]) -> Array:
        if group not in self._runners:
            self._runners[group] = self._engine.runner({}, [(name, name) for name in group])
        value: Array = self._runners[group]._run(())[reader]
        return value
