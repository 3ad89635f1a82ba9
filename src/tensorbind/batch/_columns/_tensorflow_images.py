"""Decoding images with TensorFlow's kernels."""

import numpy as np

from tensorbind._base.dtypes import Array
from tensorbind.core.dispatch import execute

_BMP_FILE_HEADER = 14


def decoded(data: bytes, channels: int) -> Array:
    """The first frame, as uint8 with that count of channels."""
    # WebP's decoder gives only the channels that the file has.
    options = {"channels": 0 if data.startswith(b"RIFF") else channels, "expand_animations": False}
    (image,) = execute("DecodeImage", [data], options)
    pixels: Array = image.numpy()[..., :channels]
    if data.startswith(b"BM") and data[28] == 8:  # bits a pixel; TensorFlow ignores the palette
        return _palette(data)[pixels[..., 0]]
    if channels == 4 and data[24] < 8 and b"tRNS" not in data:
        # In a PNG of few bits a pixel, TensorFlow's opaque is the largest number that they hold.
        return np.dstack([pixels[..., :3], np.full(pixels.shape[:2], 255, np.uint8)])
    return pixels


def _palette(bmp: bytes) -> Array:
    """The 256 colours, in RGB. They lie between the headers and the pixels, in BGR and a spare."""
    end, header_size = (int.from_bytes(bmp[at : at + 4], "little") for at in (10, _BMP_FILE_HEADER))
    table = bmp[_BMP_FILE_HEADER + header_size : end][:1024].ljust(1024, b"\0")
    return np.frombuffer(table, np.uint8).reshape(256, 4)[:, 2::-1]
