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
