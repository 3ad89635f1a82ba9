"""The runtime's process-wide registry of ops and kernels."""

import os
from pathlib import Path

from tensorbind._native.runtime import api, ffi, refuse_if_forked
from tensorbind._native.status import buffer_bytes, c_string, call, call_for_bytes, take_buffer
from tensorbind.errors import NotFoundError


def all_ops() -> bytes:
    """A serialized OpList."""
    return take_buffer(api().TF_GetAllOpList())


def op_def(name: str) -> bytes | None:
    """A serialized OpDef."""
    lib = api()
    graph = ffi.gc(lib.TF_NewGraph(), lib.TF_DeleteGraph)
    try:
        return call_for_bytes(lib.TF_GraphGetOpDef, graph, c_string(name))
    except NotFoundError:
        return None


def kernels(op: str) -> bytes:
    """A serialized KernelList."""
    return take_buffer(call(api().TF_GetRegisteredKernelsForOp, c_string(op)))


def load_library(path: Path) -> bytes:
    """Load a library for good, and return the serialized OpList of what it registered."""
    refuse_if_forked()
    lib = api()
    library = call(lib.TF_LoadLibrary, os.fsencode(path))
    try:
        return buffer_bytes(lib.TF_GetOpList(library))
    finally:
        lib.TF_DeleteLibraryHandle(library)
