"""TF_Graph and its operations."""

from collections.abc import Mapping
from typing import NamedTuple

from tensorbind._native.handle import Handle
from tensorbind._native.runtime import Pointer, api, ffi, refuse_if_forked, text
from tensorbind._native.status import Buffer, c_string, call, call_for_bytes

Shape = tuple[int | None, ...] | None


class Output(NamedTuple):
    """One output of an operation. The position must exist: the runtime aborts on any other."""

    node: Pointer
    position: int


class NativeGraph:
    """Operations are opaque, hashable values that are valid for the graph that gave them."""

    def __init__(self) -> None:
        refuse_if_forked()
        self._lib = api()
        self.handle = Handle(self._lib.TF_NewGraph(), self._lib.TF_DeleteGraph, "graph")
        # Custom ops often have no shape function, which TensorFlow's own Python API allows.
        self._lib.TF_SetRequireShapeInferenceFns(self.handle.pointer, False)

    def import_graph_def(self, data: bytes, prefix: str, input_map: Mapping[str, Output]) -> None:
        """The keys of `input_map` are tensors of the GraphDef, or "^name" for control inputs."""
        lib = self._lib
        serialized = Buffer(data)
        options = ffi.gc(lib.TF_NewImportGraphDefOptions(), lib.TF_DeleteImportGraphDefOptions)
        lib.TF_ImportGraphDefOptionsSetPrefix(options, c_string(prefix))
        # Frozen and pruned graphs keep colocation hints that name nodes which are gone.
        lib.TF_ImportGraphDefOptionsSetValidateColocationConstraints(options, 0)
        for name, output in input_map.items():
            node, _, position = name.partition(":")
            if name.startswith("^"):
                lib.TF_ImportGraphDefOptionsRemapControlDependency(
                    options, c_string(node[1:]), output.node
                )
            else:
                lib.TF_ImportGraphDefOptionsAddInputMapping(
                    options, c_string(node), int(position or 0), output
                )
        with self.handle as graph:
            call(lib.TF_GraphImportGraphDef, graph, serialized.pointer, options)

    def graph_def(self) -> bytes:
        with self.handle as graph:
            return call_for_bytes(self._lib.TF_GraphToGraphDef, graph)

    def find(self, name: str) -> Pointer | None:
        with self.handle as graph:
            return self._lib.TF_GraphOperationByName(graph, c_string(name)) or None

    def nodes(self) -> list[Pointer]:
        position = ffi.new("size_t*")
        with self.handle as graph:
            return list(iter(lambda: self._lib.TF_GraphNextOperation(graph, position), ffi.NULL))

    def name(self, node: Pointer) -> str:
        with self.handle:
            return text(self._lib.TF_OperationName(node))

    def op_type(self, node: Pointer) -> str:
        with self.handle:
            return text(self._lib.TF_OperationOpType(node))

    def node_def(self, node: Pointer) -> bytes:
        with self.handle:
            return call_for_bytes(self._lib.TF_OperationToNodeDef, node)

    def output_count(self, node: Pointer) -> int:
        with self.handle:
            return int(self._lib.TF_OperationNumOutputs(node))

    def inputs(self, node: Pointer) -> list[Output]:
        with self.handle:
            count = self._lib.TF_OperationNumInputs(node)
            found = ffi.new("TF_Output[]", count)
            self._lib.TF_OperationAllInputs(node, found, count)
            return [Output(item.oper, item.index) for item in found]

    def control_inputs(self, node: Pointer) -> list[Pointer]:
        with self.handle:
            count = self._lib.TF_OperationNumControlInputs(node)
            found = ffi.new("TF_Operation*[]", count)
            self._lib.TF_OperationGetControlInputs(node, found, count)
            return list(found)

    def dtype(self, output: Output) -> int:
        """The dtype, with its reference marker if it has one."""
        with self.handle:
            return int(self._lib.TF_OperationOutputType(output))

    def shape(self, output: Output) -> Shape:
        with self.handle as graph:
            rank = call(self._lib.TF_GraphGetTensorNumDims, graph, output)
            if rank < 0:
                return None
            sizes = ffi.new("int64_t[]", rank)
            call(self._lib.TF_GraphGetTensorShape, graph, output, sizes, rank)
            return tuple([None if size < 0 else size for size in sizes])
