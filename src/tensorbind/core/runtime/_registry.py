"""What the runtime is, and which ops and kernels it has."""

from pathlib import Path

import tensorbind.proto as proto
from tensorbind._native import registry, runtime
from tensorbind._native.graph import NativeGraph

# Ops are never unregistered, so a definition that was found stays true.
_OP_DEFS: dict[str, proto.OpDef] = {}


def runtime_version() -> str:
    """The version of TensorFlow's native runtime, such as "2.22.0". Opens the runtime."""
    return runtime.version()


def runtime_path() -> Path:
    return runtime.path()


def graph_version() -> int:
    """The version of the GraphDefs that the runtime writes."""
    return proto.GraphDef.FromString(NativeGraph().graph_def()).versions.producer


def op_def(name: str) -> proto.OpDef | None:
    if name not in _OP_DEFS:
        serialized = registry.op_def(name)
        if serialized is None:
            return None
        _OP_DEFS[name] = proto.OpDef.FromString(serialized)
    return _OP_DEFS[name]


def all_op_defs() -> list[proto.OpDef]:
    return list(proto.OpList.FromString(registry.all_ops()).op)


def kernel_defs(name: str) -> list[proto.KernelDef]:
    return list(proto.KernelList.FromString(registry.kernels(name)).kernel)
