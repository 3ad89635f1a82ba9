"""Graphs and their operations."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Self

from google.protobuf.message import Message

import tensorbind.proto as proto
from tensorbind._native.graph import NativeGraph, Output
from tensorbind._native.runtime import Pointer
from tensorbind.core._closing import Closing
from tensorbind.core._files import PathLike, as_path
from tensorbind.core._options import as_message
from tensorbind.core._wording import quoted, unknown_name
from tensorbind.errors import InvalidArgumentError, InvalidTypeError, UnknownNameError


class Operation:
    """A node of a graph."""

    __slots__ = ("_node", "graph")

    def __init__(self, graph: "Graph", node: Pointer) -> None:
        self.graph = graph
        self._node = node

    @property
    def name(self) -> str:
        return self.graph._native.name(self._node)

    @property
    def type(self) -> str:
        """The op that it runs, such as "MatMul"."""
        return self.graph._native.op_type(self._node)

    @property
    def node_def(self) -> proto.NodeDef:
        return proto.NodeDef.FromString(self.graph._native.node_def(self._node))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Operation) and (self.graph, self._node) == (
            other.graph,
            other._node,
        )

    def __hash__(self) -> int:
        return hash(self._node)

    def __repr__(self) -> str:
        if self.graph._native.handle.closed:
            return "<Operation of a closed graph>"
        return f"<Operation {self.name!r}: {self.type}>"


class Graph(Closing):
    """A dataflow graph. `graph[name]` is an operation, and iterating gives them all."""

    def __init__(self) -> None:
        self._native = NativeGraph()
        self._functions: dict[str, proto.FunctionDef] = {}
        self._version_is_fixed = False

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a GraphDef file, binary or text, such as a frozen model."""
        from tensorbind.core._graph_files import read_graph_def

        graph_def = read_graph_def(as_path(path))
        graph = cls()
        graph._import(graph_def)
        return graph

    def import_graph_def(self, graph_def: Message | bytes, *, prefix: str = "") -> None:
        """Add the nodes and functions of a GraphDef, under `prefix/` if one is given."""
        self._import(as_message(graph_def, proto.GraphDef, "graph_def"), prefix)

    def to_proto(self) -> proto.GraphDef:
        return proto.GraphDef.FromString(self._native.graph_def())

    @property
    def operations(self) -> list[Operation]:
        return [Operation(self, node) for node in self._native.nodes()]

    def operation(self, name: str) -> Operation:
        node = self._native.find(name)
        if node is None:
            raise unknown_name("operation", name, [each.name for each in self.operations])
        return Operation(self, node)

    def close(self) -> None:
        """Free the graph. Sessions keep what they have bound, but can look up nothing new."""
        self._native.handle.close()
        self._functions = {}

    __getitem__ = operation

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._native.find(name) is not None

    def __iter__(self) -> Iterator[Operation]:
        return iter(self.operations)

    def _import(
        self,
        graph_def: proto.GraphDef,
        prefix: str = "",
        input_map: Mapping[str, Output] | None = None,
    ) -> None:
        serialized = graph_def.SerializeToString()
        if self._version_is_fixed:
            # A graph takes the lowest version that it has imported, and a session fails for
            # good once that changes. Appended fields override earlier ones.
            serialized += proto.GraphDef(versions={"producer": 2**30}).SerializeToString()  # type: ignore[arg-type]
        self._native.import_graph_def(serialized, prefix, input_map or {})
        # A copy, since a part of a message keeps all of it alive, constants included.
        library = proto.FunctionDefLibrary(function=graph_def.library.function)
        self._functions.update({each.signature.name: each for each in library.function})

    def _output(self, name: str) -> Output:
        """The tensor "op:index", or "op" for its first."""
        if not isinstance(name, str):
            raise InvalidTypeError(
                f"expected a tensor's name, such as 'y:0', but got {quoted(name)}"
            )
        op, colon, index = name.partition(":")
        node = self.operation(op)._node
        count = self._native.output_count(node)
        if not count:
            raise InvalidArgumentError(
                f"{quoted(op)} has no outputs; to run it, list it in targets"
            )
        if colon and not (index.isdecimal() and len(index) < 10 and int(index) < count):
            raise UnknownNameError(
                f"no tensor {quoted(name)}; that operation has outputs 0 to {count - 1}"
            )
        return Output(node, int(index or 0))

    def _upstream(
        self, outputs: Iterable[Output], targets: Iterable[Pointer], fed: Iterable[Output]
    ) -> list[Pointer]:
        """The nodes that run to compute `outputs` and `targets` when `fed` is given."""
        native, given = self._native, set(fed)
        # A fed placeholder also stands in where it is a control input.
        replaced = {each.node for each in given if native.op_type(each.node) == "Placeholder"}
        found = list(dict.fromkeys([*(o.node for o in outputs if o not in given), *targets]))
        seen = set(found) | replaced
        for node in found:
            data = [each.node for each in native.inputs(node) if each not in given]
            for source in data + native.control_inputs(node):
                if source not in seen:
                    seen.add(source)
                    found.append(source)
        return found
