"""Whether a run could keep, or write to, the memory of what it is fed."""

import os
from collections.abc import Iterable

import tensorbind.proto as proto
from tensorbind._native.runtime import Pointer
from tensorbind.core.graph import Graph, Operation
from tensorbind.core.runtime import op_def
from tensorbind.formats.graphdef import CALL_OPS, GraphIndex, attr, builtin_ops

# Stateful ops that are known only to read their inputs, or to hand them to a function.
_READERS = frozenset(
    """Assert Case If While StatefulPartitionedCall VarHandleOp VariableV2 Variable ReadVariableOp
    ResourceGather ResourceGatherNd VarIsInitializedOp VariableShape HashTable HashTableV2
    MutableHashTableV2 LookupTableFind LookupTableFindV2 LookupTableSize LookupTableSizeV2
    RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal Multinomial""".split()  # noqa: SIM905
)
# Ops that are declared free of state, and yet hand an input to something that outlives the run.
_KEEPERS = ("Batch", "BatchFunction", "Unbatch", "UnbatchGrad", "PyFuncStateless")
# XLA keeps an input that it needs at compile time, uncopied, as the key of what it compiled.
_XLA_OPS = ("Xla", "_Xla", "TPU")
_XLA_MARKS = ("_XlaMustCompile", "_XlaCompile", "_xla_compile_id", "_tpu_replicate")


def only_reads_feeds(graph: Graph, nodes: Iterable[Pointer], config: proto.ConfigProto) -> bool:
    """True if running these nodes is certain to leave no trace of, or in, a fed buffer."""
    # The value of a constant can be large, and XLA compiles none on its own.
    operations = (Operation(graph, node) for node in nodes)
    definitions = [op.node_def for op in operations if op.type != "Const"]
    index = GraphIndex(proto.GraphDef(), graph._functions)
    functions = [graph._functions[name] for name in index.functions_for(definitions)]
    definitions += [node for function in functions for node in function.node_def]
    # A call carries the config of the program that saved it.
    configs = [config, *map(proto.ConfigProto.FromString, _saved_configs(definitions))]
    if any(map(_compiles_by_itself, configs)):
        return False
    if any(map(is_for_xla, definitions)) or any(map(is_for_xla, functions)):
        return False
    if any("XLA" in node.device or "TPU" in node.device for node in definitions):
        return False
    return all(map(_releases_inputs, {node.op for node in definitions} - graph._functions.keys()))


def _saved_configs(nodes: Iterable[proto.NodeDef]) -> set[bytes]:
    return {attr(node, "config_proto").s for node in nodes if node.op in CALL_OPS}


def _compiles_by_itself(config: proto.ConfigProto) -> bool:
    """Whether XLA may take over parts of any graph, which is called auto-clustering."""
    options = config.graph_options.optimizer_options
    # The flags can also come from a file, so any value counts.
    return options.global_jit_level > 0 or bool(os.environ.get("TF_XLA_FLAGS"))


def is_for_xla(item: proto.NodeDef | proto.FunctionDef) -> bool:
    """Whether a node or a function is marked to be compiled."""
    marks = item.attr
    return any(name in marks and (marks[name].b or marks[name].s) for name in _XLA_MARKS)


def _releases_inputs(op: str) -> bool:
    is_known = op in builtin_ops()  # a custom op's kernel could do anything
    return is_known and is_reader(op) and op not in _KEEPERS and not op.startswith(_XLA_OPS)


def is_reader(op: str) -> bool:
    """Whether an op changes nothing, and holds on to none of its inputs."""
    definition = op_def(op)
    if definition is None or op.startswith("Inplace") or "Dataset" in op:
        return False
    if any(argument.is_ref for argument in definition.input_arg):
        return op in _READERS
    return op in _READERS or not definition.is_stateful
