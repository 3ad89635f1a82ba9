"""The engine that runs a model in a TensorFlow session."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_engine": "TensorFlowEngine",
    "_functions": "SavedFunction",
    "_onednn": "SWITCH",
    "_op_support": "check_attributes explain unusable_ops",
    "_overloads": "Match choose",
    "_startup": "runnable start",
    "_variables": "Variables",
}
__getattr__ = offer(__name__, _OFFERED)
