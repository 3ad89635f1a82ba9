"""Run, inspect and ship TensorFlow models from Python, without importing tensorflow.

Each name is imported when it is first used, so that a program pays only for what it needs.
`__init__.pyi` states the same names for type checkers.
"""

import importlib as _importlib

__version__ = "0.1.0"

_SUBMODULES = ["batch", "data", "errors", "nn", "ops", "proto", "train"]
_NAMES = {
    "errors": "TensorbindError TensorbindWarning",
    "autodiff._custom": "custom_gradient",
    "autodiff._graph_gradients": "gradients",
    "autodiff._record": "OpRecord",
    "autodiff._sparse": "SparseGradient",
    "autodiff._table": "register_gradient",
    "autodiff._tape": "GradientTape stop_gradient",
    "core._configure": "configure",
    "core._device_spec": "DeviceSpec",
    "core._devices": "Device list_devices",
    "core._eager": "EagerContext",
    "core._graph": "Graph",
    "core._libraries": "OpLibrary load_library",
    "core._making": "from_dlpack",
    "core._operation": "Operation",
    "core._registry": "runtime_version",
    "core._result": "Result",
    "core._runner": "Runner",
    "core._scope": "control_dependencies device name_scope",
    "core._server": "Server",
    "core._session": "Session",
    "core._spec": "Spec",
    "core._tensor": "Tensor",
    "core._tensor_types": """
        Number Floating Integral Complex Quantized Bool String Resource Variant
        Float16 Float32 Float64 BFloat16 Complex64 Complex128
        Float8E5M2 Float8E4M3FN Float8E4M3FNUZ Float8E4M3B11FNUZ Float8E5M2FNUZ Float4E2M1FN
        Int2 Int4 Int8 Int16 Int32 Int64 UInt2 UInt4 UInt8 UInt16 UInt32 UInt64
        QInt8 QInt16 QInt32 QUInt8 QUInt16
    """,
    "core._values": "Ragged Sparse",
    "export._checkpoints": "read_checkpoint restore_checkpoint save_checkpoint",
    "export._save": "save",
    "saved_model._bundle": "SavedModelBundle",
    "saved_model._functions": "SavedFunction",
    "saved_model._info": "ModelInfo",
    "saved_model._inspect": "inspect",
    "saved_model._load": "load",
    "saved_model._scan": "ScanFinding ScanReport scan",
    "saved_model._signature": "Signature",
    "saved_model._specs": "TensorInfo",
    "tracing._control_flow": "cond switch while_loop",
    "tracing._function": "Function function",
    "tracing._import": "ImportedModel import_model",
    "tracing._import_functions": "ImportedFunction",
    "tracing._resource": "Asset",
    "tracing._tables": "LookupTable MutableLookupTable",
    "tracing._traced": "TracedFunction",
    "tracing._variable": "Variable",
    "tuning._optimize": "optimize",
    "tuning._optimize_report": "OptimizeReport",
    "tuning._profile": "profile",
    "tuning._profile_report": "Profile",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

__all__ = sorted([*_SUBMODULES, *_HOMES])


def __getattr__(name: str) -> object:
    if name in _SUBMODULES:
        return _importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(_importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
