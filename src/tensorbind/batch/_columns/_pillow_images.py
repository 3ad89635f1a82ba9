"""Decoding images as TensorFlow does, for models that run without it."""

import io
import struct
from collections.abc import Callable

import numpy as np
from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    JpegImagePlugin,
    PngImagePlugin,
    WebPImagePlugin,
)

from tensorbind._base.dtypes import Array
from tensorbind.errors import InvalidArgumentError

# TensorFlow's decoders stop at about as many: 512 MiB of RGB.
MAX_PIXELS = 2**29 // 3
# `Image.open` would read dozens of other formats, and warn of sizes that are within the limit.
_READERS: dict[bytes, Callable[[io.BytesIO], Image.Image]] = {
    b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"GIF8": GifImagePlugin.GifImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"RIFF": WebPImagePlugin.WebPImageFile,
}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_SRGB_GAMMA, _SLIGHT_GAMMA = 0.45455, 0.05
_LUMA = np.array([9797, 19234, 3737], np.int32)  # libpng's, of 1 << 15
_DAMAGE = (
    *(OSError, SyntaxError, ValueError, EOFError, LookupError, TypeError, struct.error),
    Image.DecompressionBombError,
)


def decoded(data: bytes, channels: int) -> Array:
    """The first frame, as uint8 with that count of channels."""
    reader = next((_READERS[start] for start in _READERS if data.startswith(start)), None)
    if reader is None:
        raise InvalidArgumentError("it starts like none of them")
    try:
        with reader(io.BytesIO(data)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(
                    f"{image.height}x{image.width} is past the limit of {MAX_PIXELS:,} pixels"
                )
            return _pixels(image, channels)
    except _DAMAGE as error:
        raise InvalidArgumentError(str(error)) from None


def _pixels(image: Image.Image, channels: int) -> Array:
    gamma = _SRGB_GAMMA if "srgb" in image.info else image.info.get("gamma", 1)
    if channels == 1 and gamma > 0 and abs(gamma - 1) > _SLIGHT_GAMMA:
        return _grey_in_linear_light(_pixels(image, 3), gamma)
    if image.mode == "I;16":  # Pillow would clip these, where TensorFlow keeps the high byte
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif "transparency" in image.info:
        is_gif = image.format == "GIF"
        image = image.convert("RGBA")
        if is_gif:  # TensorFlow draws it on black
            image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)
    if image.mode != _MODES[channels]:
        image = image.convert(_MODES[channels])
    return np.asarray(image).reshape(image.height, image.width, channels)


def _grey_in_linear_light(pixels: Array, gamma: float) -> Array:
    """TensorFlow mixes the colours of a PNG file that states its gamma this way."""
    levels = np.arange(256) / 255
    to_linear, from_linear = (
        np.rint(255 * levels**power).astype(np.uint8) for power in (1 / gamma, gamma)
    )
    mixed = from_linear[(to_linear[pixels] @ _LUMA + (1 << 14)) >> 15]
    red, green, blue = pixels.transpose(2, 0, 1)
    grey: Array = np.where((red == green) & (red == blue), red, mixed)
    return grey[..., None]
