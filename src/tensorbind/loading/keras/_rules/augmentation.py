"""Layers that alter images. Most do so only in Keras's training, and here do nothing."""

from collections.abc import Callable
from typing import Any

from tensorbind._base.arguments import integer, integers, number_list, signed
from tensorbind.autodiff import cast, run
from tensorbind.core.tensor import Float32, Int32
from tensorbind.layers.resizing import crop_to_aspect, resize
from tensorbind.layers.shapes import sizes, with_sizes
from tensorbind.loading.keras._layer import Layer, rule
from tensorbind.loading.keras._rules._operations.windows import on_images
from tensorbind.loading.keras._rules._spatial import has_channels_first

_LEVELS = 256
_MAX_TILES = 1024
_RANDOM = """Brightness ColorDegeneration ColorJitter Contrast ElasticTransform Erasing Flip
GaussianBlur Grayscale Height Hue Invert Perspective Posterization Rotation Saturation Sharpness
Shear Translation Width Zoom"""


@rule(
    *(f"Random{name}" for name in _RANDOM.split()),
    *("AugMix", "CutMix", "Equalization", "MixUp", "Mosaic", "RandAugment", "Solarization"),
    "MaxNumBoundingBoxes",
    note="Leaves images as they are, in fine-tuning too.",
)
def inactive(layer: Layer, data: Any) -> Any:
    layer.ignore(*layer.spec.config, *layer.spec.weights)
    return _altered(layer, data, lambda images: images)


@rule("RandomCrop", note="Does what the Keras that saved it did at inference, in fine-tuning too.")
def random_crop(layer: Layer, data: Any) -> Any:
    if layer.version >= (3, 6):
        return inactive(layer, data)
    layer.ignore("seed", *layer.spec.weights)
    size = integer("height", layer.option("height")), integer("width", layer.option("width"))

    def fitted(x: Any) -> Any:
        return cast(resize(crop_to_aspect(x, size), size, "bilinear"), layer.dtype)

    return _altered(layer, data, lambda images: on_images(fitted, images, _data_format(layer)))


@rule("AutoContrast")
def auto_contrast(layer: Layer, data: Any) -> Any:
    layer.ignore("data_format", "bounding_box_format")  # Keras takes the same axes in either format
    low, high = _value_range(layer)

    def stretched(x: Any) -> Any:
        least, most = (run(op, x, [-3, -2], keep_dims=True) for op in ("Min", "Max"))
        return run("SelectV2", most > least, (x - least) / (most - least) * (high - low) + low, x)

    return _altered(layer, data, stretched)


@rule("ContrastLimitedAdaptiveHistogramEqualization")
def adaptive_equalization(layer: Layer, data: Any) -> Any:
    layer.ignore("bounding_box_format")
    low, high = _value_range(layer)
    limit = signed("clip_limit", layer.option("clip_limit", 4.0))
    grid = integers("tile_grid_size", layer.option("tile_grid_size", 8), 2)
    integer("tile_grid_size", max(grid), 1, _MAX_TILES)

    def equalized(images: Any) -> Any:
        x = cast(images, Float32)
        x = x if (low, high) == (0, 255) else (x - low) / (high - low) * 255
        return cast(_equalized_by_tile(x, grid, limit) / 255 * (high - low) + low, layer.dtype)

    return _altered(layer, data, lambda images: on_images(equalized, images, _data_format(layer)))


def _equalized_by_tile(x: Any, grid: tuple[int, ...], limit: float) -> Any:
    """Each pixel's level through the tables of the four nearest tiles, weighted by nearness."""
    batch, height, width, channels = sizes(x)
    tall, wide = -(-height // grid[0]), -(-width // grid[1])
    paddings = [[0, 0], [0, tall * grid[0] - height], [0, wide * grid[1] - width], [0, 0]]
    padded = run("MirrorPad", x, paddings, mode="SYMMETRIC")
    levels = cast(run("Minimum", run("Maximum", padded, 0), _LEVELS - 1), Int32)
    planes = run("Reshape", run("Range", 0, batch * channels, 1), [batch, 1, 1, channels])

    def cells(rows: Any, columns: Any) -> Any:
        tiles = (planes * grid[0] + rows[:, None, None]) * grid[1] + columns[:, None]
        return tiles * _LEVELS + levels

    ys, xs = run("Range", 0, tall * grid[0], 1), run("Range", 0, wide * grid[1], 1)
    total = batch * channels * grid[0] * grid[1] * _LEVELS
    counts = run(
        "UnsortedSegmentSum", run("OnesLike", padded), cells(ys // tall, xs // wide), total
    )
    tables = _tables(
        run("Reshape", counts, [-1, _LEVELS]), cast(Int32(tall * wide), Float32), limit
    )
    y = sum(
        run("GatherV2", tables, cells(rows, columns), 0) * down[:, None, None] * across[:, None]
        for rows, down in _neighbours(ys, tall, grid[0])
        for columns, across in _neighbours(xs, wide, grid[1])
    )
    return with_sizes(run("Slice", y, [0] * 4, [-1, height, width, -1]), x.shape)


def _tables(counts: Any, area: Any, limit: float) -> Any:
    """From each tile's histogram, the new value of each level, all in one vector."""
    if limit > 0:
        kept = run("Minimum", counts, limit * area / _LEVELS)
        counts = kept + run("Sum", counts - kept, -1, keep_dims=True) / _LEVELS
    totals = run("Cumsum", counts, -1)
    span = area - totals[:, :1]
    tables = (totals - totals[:, :1]) * 255 / run("SelectV2", span == 0, 1, span)
    return run("Reshape", run("Minimum", run("Maximum", tables, 0), 255), [-1])


def _neighbours(places: Any, size: Any, count: int) -> list[tuple[Any, Any]]:
    """The tiles whose centres lie before and after each place, each with its weight."""
    position = cast(places, Float32) / cast(Int32(size), Float32) - 0.5
    before = run("Floor", position)
    tiles = (run("Minimum", run("Maximum", cast(before, Int32) + n, 0), count - 1) for n in (0, 1))
    return list(zip(tiles, (1 - (position - before), position - before), strict=True))


def _altered(layer: Layer, data: Any, function: Callable[[Any], Any]) -> Any:
    """The images may come in a dict, beside their labels."""
    if not isinstance(data, dict):
        return function(cast(data, layer.dtype))
    if "images" not in data or "bounding_boxes" in data:
        raise layer.unsupported("a dict with bounding boxes, or without images")
    return {**data, "images": _altered(layer, data["images"], function)}


def _data_format(layer: Layer) -> str:
    return "channels_first" if has_channels_first(layer) else "channels_last"


def _value_range(layer: Layer) -> tuple[float, float]:
    ends = number_list("value_range", layer.option("value_range", (0, 255)), -1e30, fewest=2)
    return min(ends), max(ends)
