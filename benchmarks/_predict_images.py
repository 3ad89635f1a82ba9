"""`tensorbind predict` on a folder of JPEG files, against the same model called on ready arrays."""

import io
import json
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import engines, harness, models

MODELS = ("mobilenet_v2", "resnet50")
TARGET = 0.7
BATCH_SIZES = (1, 2, 4, 8, 16, 32)
SECONDS_A_SIZE = 0.7
SECONDS_OF_FILES = 10
DISTINCT_PHOTOS = 32
SHAPES = ((375, 500), (333, 500), (500, 375), (375, 500))


def photo(seed):
    """Noise whose strength falls with frequency as a photo's does, mostly in the greys."""
    from PIL import Image

    random, shape = np.random.default_rng(seed), SHAPES[seed % len(SHAPES)]
    frequencies = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    frequencies[0, 0] = np.inf

    def field(slope):
        spectrum = np.fft.rfft2(random.normal(size=shape)) / frequencies**slope
        values = np.fft.irfft2(spectrum, shape)
        return values / values.std()

    pixels = 120 + 50 * field(1.1)[..., None] + 20 * np.dstack([field(1.5) for _ in range(3)])
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=90)
    return file.getvalue()


def write_rates(model, file):
    """Images a second at each batch size, after one call to warm up."""
    import tensorbind as tb

    rates = []
    with tb.load(model) as loaded:
        signature = loaded.signature()
        (info,) = signature.inputs.values()
        for size in BATCH_SIZES:
            batch = np.random.default_rng(0).random((size, *info.shape[1:]), np.float32)
            signature(batch)
            began, calls = time.perf_counter(), 0
            while (seconds := time.perf_counter() - began) < SECONDS_A_SIZE:
                signature(batch)
                calls += 1
            rates.append(calls * size / seconds)
    Path(file).write_text(json.dumps(rates))


def _own_rates(model, scratch):
    program = f"import sys, {__name__} as p; p.write_rates(*sys.argv[1:])"
    harness.run([sys.executable, "-c", program, model, scratch / "rates.json"])
    return json.loads((scratch / "rates.json").read_text())


def _seconds_to_score(model, source, count, scratch):
    command, output = Path(sys.executable).with_name("tensorbind"), scratch / "scores.csv"
    options = ["-o", output, "--keep", "path", "--image-scale", "0..1", "--overwrite"]
    seconds = harness.run([command, "predict", model, source, *options])
    if output.read_bytes().count(b"\n") != count + 1:
        sys.exit("the output has not a row for each file")
    return seconds


def _row(name, photos, repeats, scratch):
    model, folder = engines.optimized(name), scratch / name
    own, many, one = [_own_rates(model, scratch)], [], []
    count = max(DISTINCT_PHOTOS, round(max(own[0]) * SECONDS_OF_FILES))
    folder.mkdir()
    for at in range(count):
        (folder / f"{at}.jpg").write_bytes(photos[at % len(photos)])
    for repeat in range(repeats):
        if repeat:
            own.append(_own_rates(model, scratch))
        many.append(_seconds_to_score(model, folder, count, scratch))
        one.append(_seconds_to_score(model, folder / "0.jpg", 1, scratch))
    best, size = max(zip(np.median(own, 0), BATCH_SIZES, strict=True))
    whole, steady = count / median(many), (count - 1) / (median(many) - median(one))
    return [
        name,
        f"{count:,}",
        f"{best:.1f} (batch {size})",
        f"{whole:.1f} ({whole / best:.2f}x)",
        f"{steady:.1f} ({steady / best:.2f}x)",
        harness.verdict(f"{TARGET}x as a whole process", whole / best >= TARGET),
    ]


def print_rates(names, repeats, scratch):
    """The steady rate leaves out the time that the same command takes for one file."""
    models.build(names)
    photos = [photo(seed) for seed in range(DISTINCT_PHOTOS)]
    kilobytes = np.mean([len(each) for each in photos]) / 1000
    harness.print_table(
        f"JPEG files of {kilobytes:.0f} kB, in images a second (median of {repeats})",
        ["Optimized model", "Files", "Best on ready arrays", "Whole process", "Steady", "Target"],
        [_row(name, photos, repeats, scratch) for name in names],
    )
