"""Layers that resize or crop images, or scale their values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorbind._base.arguments import choice, signed
from tensorbind._base.conversion import as_array
from tensorbind._base.dtypes import Array
from tensorbind.autodiff import cast, run
from tensorbind.core.tensor import Float64, Integral
from tensorbind.layers.resizing import (
    METHODS,
    center_crop,
    crop_to_aspect,
    pad_to_aspect,
    resize,
    upsample,
)
from tensorbind.loading.keras._layer import Layer, rule
from tensorbind.loading.keras._rules._spatial import (
    MAX_AXES,
    check_items,
    check_rank,
    extents,
    on_channels_last,
    switch,
)

_KEEPS_DTYPE = (3, 6)


def _method(layer: Layer, default: str) -> str:
    return choice("interpolation", layer.option("interpolation", default), *METHODS)


def _size(layer: Layer) -> list[int]:
    size = extents(layer, "height", 1) + extents(layer, "width", 1)
    check_items(size)
    return size


def _on_images(layer: Layer, inputs: Any, function: Callable[[Any], Any]) -> Any:
    """Apply a function of a batch of images, also to a lone image."""
    layer.ignore("bounding_box_format", "factor")
    check_rank(inputs, 3, 4)
    if inputs.ndim == 4:
        return on_channels_last(layer, inputs, function)
    y = on_channels_last(layer, run("ExpandDims", inputs, 0), function)
    return run("Squeeze", y, squeeze_dims=[0])


def _back_to(y: Any, dtype: Any) -> Any:
    """Keras 3 gives a resized image the dtype that it had, rounded and within its range."""
    if y.dtype is not dtype and issubclass(dtype, Integral):
        limits = np.iinfo(dtype.__name__.lower())
        y = run("ClipByValue", run("Round", y), float(limits.min), float(limits.max))
    return cast(y, dtype)


@rule("UpSampling2D", note="Bilinear upsampling from Theano is refused.")
def up_sampling(layer: Layer, inputs: Any) -> Any:
    check_rank(inputs, 4)
    factors, method = extents(layer, "size", 2, 2), _method(layer, "nearest")
    is_centred = switch(layer, "half_pixel_centers", True)
    if method != "nearest" and layer.backend == "theano":
        raise layer.unsupported("Theano's bilinear upsampling")
    check_items([*inputs.shape[1:], *factors])
    y = on_channels_last(layer, inputs, lambda x: upsample(x, factors, method, is_centred))
    return _back_to(y, inputs.dtype) if layer.version >= _KEEPS_DTYPE else y


@rule("Resizing")
def resizing(layer: Layer, inputs: Any) -> Any:
    size, method = _size(layer), _method(layer, "bilinear")
    antialias = switch(layer, "antialias", False)
    crops, pads = (switch(layer, f"{way}_to_aspect_ratio", False) for way in ("crop", "pad"))
    choice("fill_mode", layer.option("fill_mode", "constant"), "constant")
    fill = signed("fill_value", layer.option("fill_value", 0.0))

    def apply(x: Any) -> Any:
        x = cast(x, layer.dtype)
        x = crop_to_aspect(x, size) if crops else pad_to_aspect(x, size, fill) if pads else x
        check_items(x.shape[1:])
        return resize(x, size, method, antialias)

    return cast(_on_images(layer, inputs, apply), layer.dtype)


@rule("CenterCrop")
def crop(layer: Layer, inputs: Any) -> Any:
    size = _size(layer)
    return _on_images(layer, inputs, lambda x: center_crop(cast(x, layer.dtype), size))


@rule("Rescaling", masks="own", composites="values")
def rescaling(layer: Layer, inputs: Any) -> Any:
    check_rank(inputs, 0, MAX_AXES)
    scale, offset = _numbers(layer, "scale", 1.0), _numbers(layer, "offset", 0.0)
    # Keras 3 goes by a setting of the process, which the file does not record.
    if scale.ndim == 1 and inputs.ndim > 2 and len(scale) not in (1, inputs.shape[-1]):
        scale = scale[:, None, None] if len(scale) == inputs.shape[-3] else scale
    y = cast(inputs, layer.dtype) * cast(Float64(scale), layer.dtype)
    y = y + cast(Float64(offset), layer.dtype) if offset.ndim or offset else y
    return layer.masked(y, layer.mask_of(inputs) if layer.version >= (3,) else None)


def _numbers(layer: Layer, name: str, default: float) -> Array:
    return as_array(layer.option(name, default), Float64._code, name)
