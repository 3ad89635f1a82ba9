"""Check that this runtime can run a graph's ops, loading installed op libraries where it cannot."""

import re
from collections.abc import Iterator, Mapping

import tensorbind.proto as proto
from tensorbind._base.messages import short_repr, short_reprs, short_str
from tensorbind.core import load_library
from tensorbind.core.runtime import graph_version, kernel_defs, op_def, runtime_version
from tensorbind.errors import MissingOpError, TensorbindError
from tensorbind.formats import graphdef

# Asking the runtime about an op scans all its kernels, and these are in every build.
_EVERYDAY = frozenset(
    """Add AddV2 Assign AssignVariableOp BatchMatMulV2 BiasAdd Cast ConcatV2 Const Conv2D
    DepthwiseConv2dNative DisableCopyOnRead Einsum ExpandDims Fill GatherV2 Identity Less MatMul
    MaxPool Mean MergeV2Checkpoints Mul Neg NoOp Pack Pad PartitionedCall Placeholder
    PlaceholderWithDefault Prod Range ReadVariableOp RealDiv Relu Relu6 Reshape RestoreV2 Rsqrt
    SaveV2 Select SelectV2 Shape ShardedFilename Sigmoid Softmax Split SquaredDifference Squeeze
    StatefulPartitionedCall StaticRegexFullMatch StopGradient StridedSlice StringJoin Sub Sum Tanh
    Transpose VarHandleOp VarIsInitializedOp VariableV2""".split()  # noqa: SIM905
)
# Kernels are never unregistered, so an op that was seen to have one for CPUs keeps it.
_on_cpu = set(_EVERYDAY)
_REWRITTEN = frozenset({"AccumulateNV2"})  # Replaced by other ops before a graph runs.
_PYTHON_CALLS = frozenset({"EagerPyFunc", "PyFunc", "PyFuncStateless"})
_MESSAGE_LIMIT = 500  # Leaves a caller room to say which signature it was.
_LINES_LIMIT = _MESSAGE_LIMIT - 60  # Leaves room to name the ops that got no line.


def unusable_ops(index: graphdef.GraphIndex) -> dict[str, str]:
    """Each op type in a graph or its functions that cannot run here, with the reason and remedy.

    Ops with the same cause get the same words, so that `explain` can group them.
    """
    ops = index.all_ops() - _EVERYDAY
    problems = _load_installed({op for op in ops if op_def(op) is None})
    bare = {op for op in ops - problems.keys() - _REWRITTEN if not _devices(op)}
    if bare:
        # XLA has kernels of its own, which the registry does not list until it first compiles.
        problems.update({op: _no_kernel(op) for op in bare & index.outside_xla()})
    return dict(sorted(problems.items()))


def gpu_only_ops(ops: set[str], device_types: set[str]) -> dict[str, str]:
    """Those that need a GPU which is not among these devices, in the form of `unusable_ops`."""
    kernels = {op: _devices(op) for op in ops}
    return {
        op: "has a kernel only for GPUs, and this session has none"
        for op, kinds in kernels.items()
        if "GPU" in kinds and kinds.isdisjoint({*device_types, "DEFAULT"})
    }


def _devices(op: str) -> set[str]:
    """Where the op has kernels. Every session has a CPU, so if that is one, no other is given."""
    if op not in _on_cpu:
        kinds = {each.device_type for each in kernel_defs(op)}
        if "CPU" not in kinds:
            return kinds
        _on_cpu.add(op)
    return {"CPU"}


def _load_installed(unknown: set[str]) -> dict[str, str]:
    failures: dict[str, str] = {}
    for path, ops in graphdef.installed_libraries(unknown).items():
        try:
            load_library(path)
        except TensorbindError as error:
            failures.update(dict.fromkeys(ops, _not_loadable(ops[0], error)))
    return {op: failures.get(op) or _unknown(op) for op in unknown if op_def(op) is None}


def _not_loadable(op: str, error: TensorbindError) -> str:
    package = graphdef.installed_package_for(op)
    if package and package.requires and "built for" in str(error):
        return (
            f"{package.name} {package.version} is installed but cannot be loaded: it was built "
            f"for {package.requires}, and this is TensorFlow {runtime_version()}; install a "
            "release that matches"
        )
    return short_str(" ".join(str(error).split()), 380)


def _unknown(op: str) -> str:
    version = runtime_version()
    if installed := graphdef.installed_package_for(op):
        return (
            f"not defined by the installed {installed.name} {installed.version}; try "
            f"`pip install -U {installed.name}`, or pass the library with "
            "--op-library (op_libraries=)"
        )
    if package := graphdef.package_for(op):
        other = graphdef.alternative_for(op)
        return (
            f"defined by a package that is not installed; run `pip install {package}`"
            f"{f' (or {other})' if other else ''}, in a release built for TensorFlow {version}"
        )
    if graphdef.is_contrib(op):
        return (
            "removed with TensorFlow 1's tf.contrib; save the model again without it, or build "
            f"the op for TensorFlow {version} and pass the library with "
            "--op-library (op_libraries=)"
        )
    return (
        f"unknown to TensorFlow {version}; for a custom op, pass its compiled library with "
        "--op-library (op_libraries=)"
    )


def _no_kernel(op: str) -> str:
    if op in _PYTHON_CALLS:
        return (
            "calls Python code (tf.py_function or tf.numpy_function), which is not saved with a "
            "model and has no kernel here; save the model again with TensorFlow ops in its place"
        )
    if "TPU" in op or op.startswith(("Infeed", "Outfeed")):
        return "has no kernel in this runtime: it needs a TPU; use a MetaGraph saved for the CPU"
    return (
        f"has no kernel in this runtime (TensorFlow {runtime_version()}); run the model with the "
        "TensorFlow that saved it, or save it again without the op"
    )


def explain(problems: Mapping[str, str]) -> str:
    """One short message for a result of `unusable_ops`, with a line for each remedy."""
    groups: dict[str, list[str]] = {}
    for op, reason in sorted(problems.items()):
        groups.setdefault(reason, []).append(op)
    count = f"{len(problems)} ops" if len(problems) != 1 else "an op"
    message = f"the model needs {count} that cannot run here:"
    left_out: list[str] = []
    for reason, ops in groups.items():
        line = f"\n  {short_reprs(ops, 130 // len(groups))}: {reason}"
        if "\n" not in message or len(message + line) <= _LINES_LIMIT:
            message += line
        else:
            left_out += ops
    if left_out:
        message = f"{message[:_LINES_LIMIT]}\n  also {short_reprs(left_out, 30)}"
    return message[:_MESSAGE_LIMIT]


def check_attributes(meta_graph: proto.MetaGraphDef) -> None:
    """Fit a model from a newer TensorFlow to this runtime in place, or raise if that is unsound.

    The runtime ignores attributes that it does not know, and would compute something else.
    """
    info = meta_graph.meta_info_def
    ours = runtime_version()
    if _release(info.tensorflow_version) <= _release(ours):
        return
    versions = (
        f"the model was saved by TensorFlow {short_str(info.tensorflow_version, 40)}, and this "
        f"runtime is TensorFlow {ours}"
    )
    remedy = f"upgrade tensorbind and tensorflow, or save the model with TensorFlow {ours}"
    needed = meta_graph.graph_def.versions.min_consumer
    if needed > (supported := graph_version()):
        raise MissingOpError(
            f"{versions}, which reads graphs up to version {supported} where the model needs "
            f"{needed}; {remedy}"
        )
    defaults = {
        (op.name, attr.name): attr.default_value
        for op in info.stripped_op_list.op
        for attr in op.attr
        if attr.HasField("default_value")
    }
    for node, name in list(_unknown_attributes(meta_graph.graph_def)):
        if defaults.get((node.op, name)) != node.attr[name]:
            raise MissingOpError(
                f"{versions}, whose {node.op} op lacks the attribute {short_repr(name, 60)} that "
                f"node {short_repr(node.name, 100)} sets; {remedy}"
            )
        del node.attr[name]


def _release(version: str) -> tuple[int, ...]:
    """Major and minor numbers, since patch releases add no attributes; empty when unstated."""
    match = re.match(r"([0-9]{1,9})\.([0-9]{1,9})", version)
    return tuple(map(int, match.groups())) if match else ()


def _unknown_attributes(graph_def: proto.GraphDef) -> Iterator[tuple[proto.NodeDef, str]]:
    known: dict[str, set[str] | None] = {}
    for node in graphdef.GraphIndex(graph_def).all_nodes():
        if node.op not in known:
            definition = op_def(node.op)
            known[node.op] = {attr.name for attr in definition.attr} if definition else None
        if (names := known[node.op]) is not None:
            # Names with a leading underscore are annotations, which no OpDef declares.
            yield from ((node, name) for name in node.attr if name not in names and name[:1] != "_")
