"""Whether a run could keep, or write to, the memory of what it is fed."""

from collections.abc import Iterable

import tensorbind.proto as proto
from tensorbind._native.runtime import Pointer
from tensorbind.core._graph import Graph, Operation
from tensorbind.core._op_usage import OpUsage
from tensorbind.core._registry import op_def

# Stateful ops that are known only to read their inputs, or to hand them to a function.
_READERS = frozenset(
    """Assert Case If While StatefulPartitionedCall VarHandleOp VariableV2 Variable ReadVariableOp
    ResourceGather ResourceGatherNd VarIsInitializedOp VariableShape HashTable HashTableV2
    MutableHashTableV2 LookupTableFind LookupTableFindV2 LookupTableSize LookupTableSizeV2
    RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal Multinomial""".split()  # noqa: SIM905
)


def only_reads_feeds(graph: Graph, nodes: Iterable[Pointer]) -> bool:
    """True if running these nodes is certain to leave no trace of, or in, a fed buffer."""
    ops: set[str] = set()
    callers = []
    for node in nodes:
        op = Operation(graph, node)
        definition = op_def(op.type)
        if definition is None or any("func" in attr.type for attr in definition.attr):
            callers.append(op.node_def)
        else:
            ops.add(definition.name)
    if callers:
        library = proto.FunctionDefLibrary(function=graph._functions.values())
        usage = OpUsage(proto.GraphDef(node=callers, library=library))
        ops |= usage.needed_by(node.name for node in callers)
    return all(map(is_reader, ops))


def is_reader(op: str) -> bool:
    """Whether an op changes nothing, and holds on to none of its inputs."""
    definition = op_def(op)
    if definition is None or op.startswith("Inplace") or "Dataset" in op:
        return False
    if any(argument.is_ref for argument in definition.input_arg):
        return op in _READERS
    return op in _READERS or not definition.is_stateful
