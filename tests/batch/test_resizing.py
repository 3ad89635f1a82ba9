"""`resize=`, against official TensorFlow and Keras, within the manual's bounds."""

import io
import itertools
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageOps

import tensorbind as tb
from tensorbind.batch import Predictor
from tensorbind.batch._columns._images import Pixels
from tensorbind.batch._columns._resize_option import FITS, METHODS, Resize, parsed_resize
from tensorbind.batch._row_errors import BadCells
from tests.batch.support import echo
from tests.batch.test_pillow_images import encoded, picture
from tests.support import made_by_official

ENGINES = ["tensorflow", "onnxruntime"]
WAYS = [*METHODS, *(f"{method},antialias" for method in METHODS if method != "nearest")]
WHITE = encoded(Image.new("RGB", (8, 4), "white"), "PNG")


@pytest.fixture(scope="module")
def official():
    return made_by_official(Path(__file__).with_name("make_resized_images.py"))


def fed(files, how, shape, engine="onnxruntime", scale="0..255", dtype="float32"):
    info = tb.TensorInfo(dtype, (None, *shape))
    return Pixels("x", info, None, scale, [engine], 1, parsed_resize(how))(files)


@pytest.mark.parametrize("way", WAYS)
def test_each_way_is_tensorflows(official, way):
    files = [file.read_bytes() for file in sorted(official.glob("*.png"))]
    with np.load(official / "resized.npz") as resized:
        for fit, size, engine in itertools.product(FITS, ["20x30", "33x16", "1x1"], ENGINES):
            expected = resized[f"{way},{fit} {size}"]
            found = fed(files, [way, fit], expected.shape[1:], engine)
            assert np.isfinite(found).all()
            assert np.nanmax(np.abs(found - expected)) < 0.01, (fit, size)


def test_the_default_is_bilinear_stretching_to_the_last_bit(official):
    files = [file.read_bytes() for file in sorted(official.glob("*.png"))]
    with np.load(official / "resized.npz") as resized:
        np.testing.assert_array_equal(
            fed(files, None, (33, 16, 3)), resized["bilinear,stretch 33x16"]
        )


@pytest.mark.parametrize("fit", FITS)
def test_the_settings_for_image_dataset_from_directory(official, fit):
    photo = (official / "photos" / "photo.jpg").read_bytes()
    with np.load(official / "from_directory.npz") as datasets:
        expected = datasets[fit]
    assert np.abs(fed([photo], fit, expected.shape, "tensorflow") - expected).max() < 0.01
    assert np.abs(fed([photo], fit, expected.shape) - expected).mean() < 2


def test_the_settings_for_load_img(official):
    photo = (official / "photos" / "photo.jpg").read_bytes()
    with np.load(official / "load_img.npz") as loaded:
        for how, expected in loaded.items():
            errors = np.abs(fed([photo], how, expected.shape)[0] - expected)
            # At the edge of a crop, Pillow's filter reads on into the part that is cut off.
            assert errors.mean() < 0.5 and errors[:, 3:-3].max() < 1.5, how


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("way", ["bilinear", "nearest", "area", "bicubic,antialias"])
def test_a_photo_is_turned_before_it_is_cropped_or_padded(way, fit):
    stored, shown = [], []
    for orientation in range(1, 9):
        tags = Image.Exif()
        tags[0x0112] = orientation
        stored.append(encoded(picture("RGB", 22, 31), "PNG", exif=tags))
        shown.append(encoded(ImageOps.exif_transpose(Image.open(io.BytesIO(stored[-1]))), "BMP"))
    for shape in [(11, 8, 3), (31, 22, 3)]:
        found, expected = (fed(files, [way, fit], shape) for files in (stored, shown))
        np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(
    ("kind", "mode"),
    [("PNG", "L"), ("PNG", "LA"), ("PNG", "RGBA"), ("WEBP", "RGBA"), ("JPEG", "CMYK")],
)
def test_both_decoders_give_the_same_pixels(kind, mode, channels):
    files = [encoded(picture(mode), kind)]
    for how in ["nearest,crop", "lanczos,pad", "area"]:
        old, new = (fed(files, how, (16, 16, channels), engine) for engine in ENGINES)
        assert np.abs(old - new).max() < (15 if kind == "JPEG" else 2 if channels == 1 else 0.01)


@pytest.mark.parametrize(
    ("scale", "black"),
    [
        ("0..1", [0, 0, 0]),
        ("-1..1", [-1, -1, -1]),
        ("imagenet", [-0.485 / 0.229, -0.456 / 0.224, -0.406 / 0.225]),
        ("caffe", [-103.939, -116.779, -123.68]),
    ],
)
def test_padding_is_black_before_it_is_scaled(scale, black):
    (found,) = fed([WHITE], "pad", (8, 8, 3), scale=scale)
    np.testing.assert_allclose(found[[0, 1, 6, 7]], np.tile(black, (4, 8, 1)), atol=1e-5)
    np.testing.assert_array_equal(found[2:6], fed([WHITE], None, (4, 8, 3), scale=scale)[0])


@pytest.mark.parametrize("kind", ["PNG", "BMP"])
def test_padding_in_every_layout(kind):
    files = [encoded(Image.new("RGB", (8, 4), "white"), kind)]
    plane = np.pad(np.full((3, 6), 255), [(2, 3), (0, 0)])
    for shape, axis in [((8, 6, 1), 2), ((8, 6, 4), 2), ((3, 8, 6), 0)]:
        expected = np.broadcast_to(np.expand_dims(plane, axis), shape)
        np.testing.assert_array_equal(fed(files, "pad", shape, dtype="uint8")[0], expected)
    np.testing.assert_array_equal(fed(files, "pad", (8, 6), dtype="uint8")[0], plane)


def test_overshoot_does_not_wrap_round_in_integers():
    files = [encoded(Image.fromarray(np.uint8([[0, 0, 255, 255]])), "PNG")]
    floats = fed(files, "lanczos", (2, 16, 1))
    assert floats.min() < -1 and floats.max() > 256
    found = fed(files, "lanczos", (2, 16, 1), dtype="uint8")
    np.testing.assert_array_equal(found, floats.round().clip(0, 255))
    with pytest.raises(ValueError, match=r"cannot hold pixels.*_float"):
        fed(files, None, (2, 16, 1), dtype="int8")


@pytest.mark.parametrize("shape", [(1, 100_000), (100_000, 1)])
def test_a_long_strip_keeps_a_line_and_takes_little_memory(shape):
    files = [encoded(Image.new("RGB", shape, "white"), "PNG")]
    tracemalloc.start()
    try:
        for way, fit in itertools.product(["bilinear", "area", "bicubic,antialias"], FITS):
            found = fed(files, [way, fit], (224, 224, 3), dtype="uint8")
            assert (found == 255).sum() == 3 * 224 * (1 if fit == "pad" else 224)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_side_past_the_limit_is_a_bad_row(engine):
    strips = [encoded(Image.new("RGB", (1_000_001, 1)), kind) for kind in ("PNG", "BMP")]
    with pytest.raises(BadCells) as caught:
        fed([*strips, WHITE], "area", (8, 8, 3), engine)
    assert list(caught.value.reasons) == [0, 1]
    assert "1,000,000" in caught.value.reasons[1]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("crop", Resize("bilinear", False, "crop")),
        (" Pad, BICUBIC ", Resize("bicubic", False, "pad")),
        (["lanczos", "antialias"], Resize("lanczos3", True, "stretch")),
    ],
)
def test_words_come_in_any_order(given, expected):
    assert parsed_resize(given) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("", "but got none"),
        ("bicubc", "bicubic"),
        ("224x224", "--image-size"),
        ("crop,pad", "only one of 'crop', 'pad'"),
        ("area,nearest", "only one of"),
        ("nearest,antialias", "leave out 'antialias'"),
        ((224, 224), "expected words"),
        (True, "expected words"),
    ],
)
def test_wrong_words_are_refused_before_a_model_is_loaded(given, message, tmp_path):
    with pytest.raises(tb.TensorbindError, match=message):
        Predictor(tmp_path, resize=given)


@pytest.mark.usefixtures("in_empty_folder")
def test_a_predictor_resizes_or_says_that_it_cannot():
    predictor = Predictor(echo(tb.UInt8, 4, 4, 1), resize="nearest,pad")
    (found,) = predictor(pa.table({"x": [WHITE]}))["y"].to_pylist()
    assert np.array(found)[:, 0, 0].tolist() == [0, 255, 255, 0]
    with pytest.warns(tb.TensorbindWarning, match="--resize has no effect"):
        predictor(pa.table({"x": [found]}))
