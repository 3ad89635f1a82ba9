"""Convolutions of every kind, and locally connected layers."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorbind._base.arguments import choice, integer, integers
from tensorbind._base.dtypes import Array
from tensorbind.autodiff import run
from tensorbind.errors import InvalidArgumentError
from tensorbind.layers.convolution import (
    convolve,
    convolve_depthwise,
    convolve_separable,
    spans_of,
)
from tensorbind.layers.dense import add_bias
from tensorbind.layers.locally_connected import connect_locally, window_places
from tensorbind.layers.shapes import reshaped, shaped, sizes, transposed
from tensorbind.layers.transposed_convolution import (
    check_output_padding,
    convolve_transposed,
    transposed_size,
)
from tensorbind.loading.keras._layer import Layer, rule
from tensorbind.loading.keras._rules._spatial import (
    MAX_AXES,
    check_fit,
    check_items,
    check_rank,
    extents,
    has_channels_first,
    in_ranks,
    known_size,
    on_channels_last,
    rank_of,
    spatial_axes,
    switch,
)

_NOT_BOTH = "Keras 2's, with both strides and dilation, is refused."


class _Window(NamedTuple):
    size: list[int]
    strides: list[int]
    padding: str
    dilation: list[int]

    @property
    def spans(self) -> list[int]:
        return spans_of(self.size, self.dilation)

    @property
    def strides_and_dilates(self) -> bool:
        return max(self.strides) > 1 and max(self.dilation) > 1

    def check(self, x: Any) -> None:
        if self.padding == "valid":
            check_fit(x, self.spans)
        padded = [(n or 1) + span for n, span in zip(x.shape[1:-1], self.spans, strict=True)]
        check_items([*padded, x.shape[-1]])


def _window(layer: Layer, *paddings: str) -> _Window:
    rank = rank_of(layer)
    padding = choice("padding", layer.option("padding", "valid"), "valid", "same", *paddings)
    return _Window(
        extents(layer, "kernel_size", rank),
        extents(layer, "strides", rank, 1),
        "half" if padding == "same" and layer.backend == "theano" else padding,
        extents(layer, "dilation_rate", rank, 1),
    )


def _finished(layer: Layer, inputs: Any, function: Callable[[Any], Any]) -> Any:
    """A function of [batch, ..., channels], then the bias, and then the activation."""

    def with_bias(x: Any) -> Any:
        known_size(x, -1)
        y, has_bias = function(x), switch(layer, "use_bias", True)
        return add_bias(y, layer.weight("bias", y.shape[-1:]) if has_bias else None)

    rank = rank_of(layer)
    check_rank(inputs, rank + 2, MAX_AXES)
    if inputs.ndim == rank + 2:
        return layer.activation()(on_channels_last(layer, inputs, with_bias))
    shape = sizes(inputs)
    batch = shape[: -rank - 1]
    y = on_channels_last(layer, shaped(inputs, [math.prod(batch), *shape[-rank - 1 :]]), with_bias)
    return layer.activation()(shaped(y, [*batch, *sizes(y)[1:]]))


def _filters(layer: Layer) -> int:
    return integer("filters", layer.option("filters"))


@rule(*in_ranks("Conv{}D"))
def convolution(layer: Layer, inputs: Any) -> Any:
    window, filters = _window(layer, "causal", "full"), _filters(layer)
    groups = integer("groups", layer.option("groups", 1))

    def apply(x: Any) -> Any:
        window.check(x)
        if x.shape[-1] % groups or filters % groups:
            raise InvalidArgumentError(
                f"expected groups to divide the {x.shape[-1]} channels and the {filters} filters, "
                f"but got {groups}"
            )
        kernel = layer.weight("kernel", [*window.size, x.shape[-1] // groups, filters])
        return convolve(x, kernel, *window[1:])

    return _finished(layer, inputs, apply)


@rule(*in_ranks("DepthwiseConv{}D", 2), *in_ranks("SeparableConv{}D", 2), note=_NOT_BOTH)
def depthwise_convolution(layer: Layer, inputs: Any) -> Any:
    layer.ignore("groups")  # Keras 2 saves it, and never reads it
    window = _window(layer, "causal", "full")
    multiplier = integer("depth_multiplier", layer.option("depth_multiplier", 1))
    if window.strides_and_dilates and layer.version < (3,) and layer.backend != "theano":
        raise layer.unsupported("both strides and dilation, which Keras 2 does not compute rightly")

    def apply(x: Any) -> Any:
        window.check(x)
        kernel = layer.weight("depthwise_kernel", [*window.size, x.shape[-1], multiplier])
        if layer.spec.kind.startswith("Depthwise"):
            layer.ignore("filters")
            return convolve_depthwise(x, kernel, *window[1:])
        shape = [*(1 for _ in window.size), x.shape[-1] * multiplier, _filters(layer)]
        return convolve_separable(x, kernel, layer.weight("pointwise_kernel", shape), *window[1:])

    return _finished(layer, inputs, apply)


@rule(*in_ranks("Conv{}DTranspose"))
def transposed_convolution(layer: Layer, inputs: Any) -> Any:
    layer.ignore("groups")
    window = _window(layer, "full")
    if window.strides_and_dilates:
        raise layer.unsupported("both strides and dilation")

    def apply(x: Any) -> Any:
        extra, filters = _output_padding(layer, window, x), _filters(layer)
        axes = zip(x.shape[1:-1], window.strides, window.spans, strict=True)
        check_items([*((n or 1) * stride + span for n, stride, span in axes), filters])
        kernel = layer.weight("kernel", [*window.size, filters, x.shape[-1]])
        if window.padding == "full":
            check_fit(
                x, [(k - 2) // s + 2 for k, s in zip(window.spans, window.strides, strict=True)]
            )
        return convolve_transposed(x, kernel, *window[1:3], extra, window.dilation)

    return _finished(layer, inputs, apply)


def _output_padding(layer: Layer, window: _Window, x: Any) -> list[int] | None:
    rank = len(window.size)
    if layer.option("output_padding", None) is not None:
        extra = extents(layer, "output_padding", rank, low=0)
        check_output_padding(extra, window.spans, window.strides, window.padding)
        return extra
    given = layer.option("output_shape", None)  # Keras 1 states the sizes themselves
    if not isinstance(given, list | tuple) or None in x.shape[1:-1]:
        return None
    stated = given[-rank:] if has_channels_first(layer) else given[-rank - 1 : -1]
    extra = []
    for axis, size in enumerate(integers("output_shape", stated, rank)):
        span, stride = window.spans[axis], window.strides[axis]
        more = size - transposed_size(x.shape[axis + 1], span, stride, 0, window.padding)
        least = int(window.padding == "same" and span % 2 == 0)
        if not least <= more < least + stride:
            raise layer.unsupported(f"an output_shape of {list(stated)}, which does not fit")
        extra.append(more)
    return extra


@rule(*in_ranks("LocallyConnected{}D", 2))
def locally_connected(layer: Layer, inputs: Any) -> Any:
    axes, is_first = spatial_axes(layer, inputs), has_channels_first(layer)
    shape = [known_size(inputs, axis) for axis in range(1, inputs.ndim)]
    window, filters = _window(layer), _filters(layer)
    if max(window.dilation) > 1:
        raise layer.unsupported("dilation")

    def ordered(spatial: list[int], channels: int) -> list[int]:
        return [channels, *spatial] if is_first else [*spatial, channels]

    starts = [0 if window.padding == "valid" else -(size // 2) for size in window.size]
    counts = [
        (inputs.shape[axis] - (size if window.padding == "valid" else 1)) // stride + 1
        for axis, size, stride in zip(axes, window.size, window.strides, strict=True)
    ]
    integer("the number of places that the window has in the input", min(counts))
    spans, result = ordered(window.size, shape[0 if is_first else -1]), ordered(counts, filters)
    count, items = math.prod(counts), math.prod(spans)
    implementation = integer("implementation", layer.option("implementation", 1), 1, 3)
    forms: list[Any] = [[count, items, filters], shape + result, [None]]
    stored = layer.weight("kernel", forms[implementation - 1])
    if count * items * filters > 25 * math.prod(stored.shape):
        raise layer.unsupported("a window that is far larger than its input")
    geometry = ordered(window.strides, 1), ordered(starts, 0), ordered(counts, 1)
    places = window_places(shape, spans, *geometry)
    kernel = stored if implementation == 1 else _by_window(layer, stored, places, filters)
    y = connect_locally(inputs, kernel, places)
    y = reshaped(transposed(y, [0, 2, 1]) if is_first else y, result)
    if switch(layer, "use_bias", True):  # Keras reshapes it, and does not transpose it
        y = y + run("Reshape", layer.weight("bias", [*counts, filters]), result)
    return layer.activation()(y)


def _by_window(layer: Layer, stored: Any, places: Array, filters: int) -> Any:
    """[windows, items, filters] from a dense matrix, or from the entries of a sparse one."""
    count, is_first = len(places), has_channels_first(layer)
    numbers = np.arange(count * filters)
    outputs = numbers.reshape(filters, count).T if is_first else numbers.reshape(count, filters)
    if stored.ndim > 1:
        entries = places[:, :, None] * outputs.size + outputs[:, None]
    else:  # row by row, and a row for each output
        lengths = np.zeros(outputs.size, np.int64)
        lengths[outputs] = (places >= 0).sum(1, keepdims=True)
        layer.weight("kernel", [int(lengths.sum())])
        within = (places >= 0).cumsum(1) - 1
        entries = within[:, :, None] + (lengths.cumsum() - lengths)[outputs][:, None]
    # An item outside the input is 0, so any weight will do for it.
    return run("GatherV2", run("Reshape", stored, [-1]), entries.clip(0), 0)
