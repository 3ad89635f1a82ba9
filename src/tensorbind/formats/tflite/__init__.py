"""TensorFlow Lite files."""

from tensorbind._base.exports import offer

_OFFERED = {
    "_finding": "is_tflite no_graph",
    "_model": "FLOAT_SUFFIX End LiteModel read_tflite",
    "_pruning": "needed_ops pruned",
    "_subgraphs": "Tensor",
}
__getattr__ = offer(__name__, _OFFERED)
