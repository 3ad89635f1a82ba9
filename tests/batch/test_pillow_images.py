"""Pillow's pixels against those of TensorFlow's kernels, within the manual's bounds."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import tensorbind as tb
from tensorbind.batch._columns._images import Pixels
from tensorbind.batch._row_errors import BadCells


def picture(mode, height=45, width=70):
    """Smooth colours under sharp noise."""
    random = np.random.default_rng(0)
    coarse = Image.fromarray(random.integers(0, 256, (4, 5, 4), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))
    pixels = (smooth + random.normal(0, 12, smooth.shape)).clip(0, 255).astype(np.uint8)
    if mode == "I;16":
        return Image.fromarray(pixels[..., 0].astype(np.uint16) * 256 + pixels[..., 1])
    return Image.fromarray(pixels if "A" in mode else pixels[..., :3]).convert(mode)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def pixels_of(files, engine, size=(32, 48), channels=3):
    info = tb.TensorInfo("float32", (None, *size, channels))
    return Pixels("x", info, None, "0..255", [engine], 2)(files)


def difference(files, **options):
    old, new = (pixels_of(files, engine, **options) for engine in ("tensorflow", "onnxruntime"))
    return np.abs(old - new)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *(("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")),
        ("PNG", "P", {"transparency": bytes(range(0, 250, 2))}),
        ("PNG", "P", {"bits": 4}),
        ("PNG", "P", {"bits": 4, "transparency": 3}),
        ("GIF", "P", {}),
        ("GIF", "L", {"transparency": 128}),
        ("GIF", "P", {"save_all": True, "append_images": [picture("L")]}),
        *(("BMP", mode, {}) for mode in ("L", "P", "RGB", "RGBA")),
        *(("WEBP", mode, {}) for mode in ("RGB", "RGBA")),
        ("WEBP", "RGB", {"save_all": True, "append_images": [picture("RGB").rotate(180)]}),
        ("WEBP", "RGB", {"lossless": True}),
    ],
)
def test_formats_that_decode_alike(kind, mode, options, channels):
    found = difference([encoded(picture(mode), kind, **options)], channels=channels)
    assert found.max() < (1.01 if (kind, channels) == ("PNG", 1) else 0.01)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L"])
@pytest.mark.parametrize("gamma", ["sRGB", 0, 0.45455, 0.55556, 1, 2.2])
def test_a_png_that_states_its_gamma_becomes_the_same_grey(mode, gamma):
    chunks = PngImagePlugin.PngInfo()
    if gamma == "sRGB":
        chunks.add(b"sRGB", b"\0")
    else:
        chunks.add(b"gAMA", struct.pack(">I", round(gamma * 100_000)))
    found = difference([encoded(picture(mode), "PNG", pnginfo=chunks)], size=(45, 70), channels=1)
    assert found.max() <= 1


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"quality": 95, "subsampling": 0}, {"progressive": True}])
def test_jpeg_is_close(mode, options):
    tags = Image.Exif()
    tags[0x0112] = 6
    found = difference([encoded(picture(mode), "JPEG", exif=tags, **options)], size=(70, 45))
    assert found.mean() < 2 and found.max() <= 15


def png_claiming(height, width):
    whole = encoded(picture("RGB"), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + whole[24:29]
    return whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]


@pytest.mark.parametrize("engine", ["tensorflow", "onnxruntime"])
def test_the_same_rows_are_bad(engine):
    whole = [encoded(picture("RGB"), kind) for kind in ("JPEG", "PNG", "GIF", "BMP", "WEBP")]
    bad = [None, b"", b"text", encoded(picture("RGB"), "TIFF"), png_claiming(10**5, 10**5)]
    bad += [file[:end] for file in whole for end in (12, len(file) * 2 // 3)]
    with pytest.raises(BadCells) as caught:
        pixels_of([*bad, *whole], engine)
    assert list(caught.value.reasons) == list(range(len(bad)))
    assert engine == "tensorflow" or "past the limit" in caught.value.reasons[4]
