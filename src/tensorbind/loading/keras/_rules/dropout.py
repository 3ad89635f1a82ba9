"""Layers that add noise in training, and do nothing at inference."""

import math
from typing import Any

from tensorbind._base.arguments import fraction, number, optional_integer
from tensorbind.autodiff import cast, run
from tensorbind.layers import dropout
from tensorbind.layers.shapes import sizes
from tensorbind.loading.keras._layer import Layer, rule
from tensorbind.loading.keras._rules._spatial import has_channels_first

_SELU_FLOOR = -1.6732632423543772 * 1.0507009873554805


@rule("Dropout", masks="keeps", composites="values")
def plain_dropout(layer: Layer, x: Any) -> Any:
    layer.ignore("noise_shape")
    if not (rate := _rate(layer)):
        return x
    return dropout.dropout(x, rate, layer.noise(), _noise_sizes(layer, x))


@rule("SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D", masks="keeps")
def spatial_dropout(layer: Layer, x: Any) -> Any:
    layer.ignore("noise_shape")
    is_first = has_channels_first(layer)
    if not (rate := _rate(layer)):
        return x
    varied = (0, 1 if is_first else x.ndim - 1)
    shape = [size if axis in varied else 1 for axis, size in enumerate(sizes(x))]
    return dropout.dropout(x, rate, layer.noise(), shape)


@rule("AlphaDropout", masks="keeps", composites="values")
def alpha_dropout(layer: Layer, x: Any) -> Any:
    layer.ignore("noise_shape")
    if not (rate := _rate(layer)):
        return x
    kept = dropout.uniform(_noise_sizes(layer, x), layer.noise()) >= rate
    scale = 1 / math.sqrt((1 - rate) * (1 + rate * _SELU_FLOOR**2))
    return (run("SelectV2", kept, x, x.dtype(_SELU_FLOOR)) - _SELU_FLOOR * rate) * scale


@rule("GaussianDropout", masks="keeps", composites="values")
def gaussian_dropout(layer: Layer, x: Any) -> Any:
    rate = _rate(layer)
    return x * (1 + math.sqrt(rate / (1 - rate)) * _normal(layer, x)) if 0 < rate < 1 else x


@rule("GaussianNoise", masks="keeps", composites="values")
def gaussian_noise(layer: Layer, x: Any) -> Any:
    spread = layer.option("stddev")
    return x + number("stddev", spread) * _normal(layer, x) if layer.training else x


@rule("ActivityRegularization", masks="keeps", composites="own", note="Adds nothing to the loss")
def activity_regularization(layer: Layer, x: Any) -> Any:
    layer.ignore("l1", "l2")
    return x


def _rate(layer: Layer) -> float:
    rate = layer.option("rate")
    return fraction("rate", rate) if layer.training else 0.0


def _noise_sizes(layer: Layer, x: Any) -> Any:
    stated = layer.option("noise_shape", None)
    if not stated:
        return run("Shape", x)
    wanted = [optional_integer("noise_shape", size) for size in stated]
    return [1 if n == 1 else size for n, size in zip(wanted, sizes(x)[-len(wanted) :], strict=True)]


def _normal(layer: Layer, x: Any) -> Any:
    return cast(dropout.normal(run("Shape", x), layer.noise()), x.dtype)
