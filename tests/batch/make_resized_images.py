"""Writes images, and what TensorFlow and Keras make of them. Run by official TensorFlow."""

import itertools
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

SHAPES = [(45, 70), (97, 41), (20, 30), (40, 60), (1, 1), (5, 4), (2, 301), (230, 1), (375, 500)]
SIZES = [(20, 30), (33, 16), (1, 1)]
METHODS = ["bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5"]

folder, random, results = Path(sys.argv[1]), np.random.default_rng(0), {}
images = [random.integers(0, 256, (*shape, 3), np.uint8) for shape in SHAPES]
for at, image in enumerate(images):
    Image.fromarray(image).save(folder / f"{at}.png")


def stretch(image, size, method, antialias):
    return tf.image.resize(image, size, method, antialias=antialias)


def crop(image, size, method, antialias):
    return keras.ops.image.resize(
        image.astype(np.float32), size, method, antialias, crop_to_aspect_ratio=True
    )


def pad(image, size, method, antialias):
    try:
        return tf.image.resize_with_pad(image, *size, method, antialias)
    except (tf.errors.InvalidArgumentError, ValueError):  # a side would have no pixels
        return np.full((*size, 3), np.nan)


for fit, size, method, antialias in itertools.product(
    [stretch, crop, pad], SIZES, METHODS, [False, True]
):
    if not (antialias and method == "nearest"):
        words = ",".join([method, *["antialias"] * antialias, fit.__name__])
        resized = [np.float32(fit(image, size, method, antialias)) for image in images]
        results[f"{words} {size[0]}x{size[1]}"] = resized
np.savez(folder / "resized.npz", **results)

# Pillow clips between its two passes, so its input is smooth, as a photo is.
coarse = Image.fromarray(random.integers(30, 226, (40, 50, 3), np.uint8))
(folder / "photos").mkdir()
photo = folder / "photos" / "photo.jpg"
coarse.resize((500, 375), Image.Resampling.BICUBIC).save(photo, quality=90)
size, results = (96, 112), {}
for method, keeps in itertools.product(["nearest", "bilinear", "bicubic", "lanczos"], [0, 1]):
    loaded = keras.utils.load_img(
        photo, target_size=size, interpolation=method, keep_aspect_ratio=keeps
    )
    words = [method, *["antialias"] * (method != "nearest"), *["crop"] * keeps]
    results[",".join(words)] = np.float32(loaded)
np.savez(folder / "load_img.npz", **results)

results = {}
for fit in ["stretch", "crop", "pad"]:
    (results[fit],) = keras.utils.image_dataset_from_directory(
        photo.parent,
        labels=None,
        image_size=size,
        batch_size=None,
        crop_to_aspect_ratio=fit == "crop",
        pad_to_aspect_ratio=fit == "pad",
    )
np.savez(folder / "from_directory.npz", **results)
