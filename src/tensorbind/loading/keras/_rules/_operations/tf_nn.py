"""The functions of tf.nn and tf.random."""

import functools
from typing import Any

from tensorbind._base.arguments import choice, number
from tensorbind.autodiff import cast, run
from tensorbind.layers import activations
from tensorbind.layers.convolution import convolve, convolve_depthwise, convolve_separable
from tensorbind.layers.shapes import sizes
from tensorbind.loading.keras._rules._operations import windows
from tensorbind.loading.keras._rules._operations.arrays import converted, dtype_of
from tensorbind.loading.keras._rules._operations.calls import Function, Table, kernels
from tensorbind.ops.nn import sigmoid_cross_entropy_with_logits
from tensorbind.ops.random import normal, uniform


def _convolution(function: Function) -> Function:
    def convolution(
        x: Any,
        filters: Any,
        strides: Any = None,
        padding: Any = "VALID",
        data_format: Any = None,
        dilations: Any = None,
        stride: Any = None,
    ) -> Any:
        steps = strides or stride
        return windows.convolved(function, x, [filters], steps, padding, data_format, dilations)

    return convolution


def _separable(
    x: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    data_format: Any = None,
    dilations: Any = None,
) -> Any:
    both = [depthwise_filter, pointwise_filter]
    return windows.convolved(convolve_separable, x, both, strides, padding, data_format, dilations)


def _pool(op: str, x: Any, ksize: Any, strides: Any, padding: Any, data_format: Any = None) -> Any:
    return windows.pooled(op, x, ksize, strides, padding, data_format)


def _any_pool(
    x: Any,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: str = "VALID",
    data_format: Any = None,
) -> Any:
    op = choice("pooling_type", pooling_type, "Max", "Avg")
    return windows.pooled(op, x, window_shape, strides, padding, data_format)


def _bias_add(x: Any, bias: Any, data_format: Any = None) -> Any:
    if not windows.is_channels_first(data_format):
        return run("BiasAdd", x, bias)
    return x + run("Reshape", converted(bias, x.dtype), [-1, *[1] * (x.ndim - 2)])


def _batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    offset: Any = None,
    scale: Any = None,
    *,
    variance_epsilon: Any,
) -> Any:
    factor = run("Rsqrt", run("AddV2", variance, variance_epsilon, T=x.dtype))
    y = (x - mean) * (factor if scale is None else factor * scale)
    return y if offset is None else y + offset


def _cross_entropy(labels: Any, logits: Any, axis: int = -1) -> Any:
    return -run("Sum", activations.log_softmax(logits, axis) * labels, axis)


def _dropout(x: Any, rate: float, noise_shape: Any = None, seed: Any = None) -> Any:
    """It has no mode for inference, in TensorFlow either."""
    rate = number("rate", rate, 0, 1, "[)")
    pairs = zip(noise_shape or sizes(x), sizes(x), strict=True)
    noise: Any = uniform([size if given is None else given for given, size in pairs])
    return x * cast(noise >= rate, x.dtype) / (1 - rate)


TABLE: Table = {
    **kernels(
        """relu:Relu relu6:Relu6 elu:Elu selu:Selu softsign:Softsign l2_loss:L2Loss
        local_response_normalization:LRN lrn:LRN"""
    ),
    **dict.fromkeys(
        ["silu", "swish"], lambda x, beta=1.0: x * run("Sigmoid", x if beta == 1 else x * beta)
    ),
    **dict.fromkeys(["conv1d", "conv2d", "conv3d", "convolution"], _convolution(convolve)),
    **{
        f"{op.lower()}_pool{rank}": functools.partial(_pool, op)
        for op in ("Max", "Avg")
        for rank in ("", "1d", "2d", "3d")
    },
    "leaky_relu": lambda x, alpha=0.2: activations.leaky_relu(x, alpha),
    "gelu": activations.gelu,
    "crelu": lambda x, axis=-1: run("Relu", run("ConcatV2", [x, -x], axis)),
    "softmax": lambda x, axis=-1: activations.softmax(x, axis),
    "log_softmax": lambda x, axis=-1: activations.log_softmax(x, axis),
    "depthwise_conv2d": _convolution(convolve_depthwise),
    "separable_conv2d": _separable,
    "pool": _any_pool,
    "depth_to_space": functools.partial(windows.rearranged, "DepthToSpace"),
    "space_to_depth": functools.partial(windows.rearranged, "SpaceToDepth"),
    "bias_add": _bias_add,
    "batch_normalization": _batch_normalization,
    "sigmoid_cross_entropy_with_logits": lambda labels, logits: sigmoid_cross_entropy_with_logits(
        labels, logits
    ),
    "softmax_cross_entropy_with_logits": _cross_entropy,
    "softmax_cross_entropy_with_logits_v2": _cross_entropy,
    "dropout": _dropout,
    "random.normal": lambda shape, mean=0.0, stddev=1.0, dtype=None, seed=None: normal(
        shape, dtype_of(dtype), mean=mean, stddev=stddev
    ),
    "random.uniform": lambda shape, minval=0, maxval=None, dtype=None, seed=None: uniform(
        shape, dtype_of(dtype), minval=minval, maxval=maxval
    ),
}
