"""Compare what `tensorbind optimize --precision` writes with what it writes in float32.

`digits_cnn` is trained here on scikit-learn's digits, and optimized within the default bounds. The
other models have random weights and get random rows, so their bounds are lifted: only their speed
means anything. Results are kept in benchmarks/.models/NAME.PRECISION. Prints Markdown.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import engines, harness, models
from benchmarks.harness import duration, print_table, verdict
from benchmarks.inference import positive

TRAINED = "digits_cnn"
MODELS = (TRAINED, "mobilenet_v2", "resnet50", "encoder")
LOOSE_BOUNDS = {"max_error": 10, "min_agreement": 0}
TARGET = 1.5
OPTIMIZE_SECONDS = 900


def train():
    """Runs in a child. The rows that are saved as samples are not trained on."""
    sys.modules["sitecustomize"].HIDDEN.clear()  # Nothing is timed here.
    import keras
    from sklearn.datasets import load_digits

    keras.utils.set_random_seed(0)
    digits, layers = load_digits(), keras.layers
    order = np.random.default_rng(0).permutation(len(digits.target))
    images = digits.images[order].repeat(2, 1).repeat(2, 2)[..., None].astype(np.float32) / 16
    labels = digits.target[order]
    x = inputs = keras.Input((16, 16, 1), name="x")
    for channels, stride in ((32, 1), (64, 2), (64, 1), (128, 2), (128, 1)):
        x = layers.Conv2D(channels, 3, stride, "same", activation="relu")(x)
    model = keras.Model(inputs, layers.Dense(10, activation="softmax")(layers.Flatten()(x)))
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(images[:1000], labels[:1000], epochs=10, verbose=0)
    np.save(models.FOLDER / f"{TRAINED}.npy", images[1000:1001])
    np.savez(models.FOLDER / f"{TRAINED}.rows.npz", x=images[1000:], labels=labels[1000:])
    with tempfile.TemporaryDirectory(dir=models.FOLDER) as scratch:
        model.export(f"{scratch}/model", verbose=False)
        os.rename(f"{scratch}/model", models.FOLDER / TRAINED)


def optimize(model, precision):
    """Runs in a child, so that this process loads no engine."""
    import tensorbind as tb

    if model == TRAINED:
        labelled = np.load(models.FOLDER / f"{TRAINED}.rows.npz")
        rows, bounds = labelled["x"], {}
    else:
        shape = (64, *np.load(models.sample(model)).shape[1:])
        rows, bounds = np.random.default_rng(0).standard_normal(shape, np.float32), LOOSE_BOUNDS
    source, folder = models.saved_model(model), folder_of(model, precision)
    options = {"time_limit": OPTIMIZE_SECONDS - 60, "overwrite": True, **bounds}
    report = tb.optimize(source, folder, inputs=rows, precision=precision, **options).to_dict()
    if model == TRAINED:
        answers = (tb.load(each)(rows)[0].argmax(-1) for each in (source, folder))
        report["correct"] = [np.mean(each == labelled["labels"]) for each in answers]
    (folder / "report.json").write_text(json.dumps(report))


def folder_of(model: str, precision: str) -> Path:
    return models.FOLDER / f"{model}.{precision}"


def in_child(function: str, *arguments: str) -> None:
    program = f"import sys, benchmarks.precision as p; p.{function}(*sys.argv[1:])"
    harness.run([sys.executable, "-c", program, *arguments], OPTIMIZE_SECONDS)


def report_of(model: str, precision: str) -> dict:
    if model == TRAINED and not (models.FOLDER / model).exists():
        harness.progress(f"Training {model} (once)")
        models.FOLDER.mkdir(exist_ok=True)
        in_child("train")
    file = folder_of(model, precision) / "report.json"
    if not file.exists():
        harness.progress(f"Optimizing {model} in {precision} (once)")
        in_child("optimize", model, precision)
    return json.loads(file.read_text())


def accuracy_row(model: str, report: dict) -> list[str]:
    found = report["lower_precision"]
    if found["reason"] is not None:
        return [model, f"declined: {found['reason']}"]
    return [
        model,
        report["engine"],
        f"{found['error']:.2g}",
        f"{found['agreement']:.1%} of {found['held_back_rows']}",
        str(len(found["kept_in_float32"])),
        " to ".join(f"{share:.1%}" for share in report.get("correct", ())) or "not trained",
        duration(report["seconds"]),
    ]


def speed_row(model: str, precision: str, batch: int, rounds: int) -> list[str]:
    harness.progress(f"Measuring {model} at batch {batch}")
    folders = {"float32": engines.optimized(model), precision: folder_of(model, precision)}
    arguments = {"sample": models.sample(model), "batch": batch}
    workloads = {
        name: harness.Workload("benchmarks._workloads:tensorbind", {"path": folder, **arguments})
        for name, folder in folders.items()
    }
    exact, lower = harness.compare(workloads, rounds=rounds).values()
    if failure := exact.failure or lower.failure:
        raise harness.ChildFailed(failure)
    gain = exact.call / lower.call
    times = [duration(exact.call), duration(lower.call), f"{gain:.2f}x"]
    return [model, str(batch), *times, verdict(f"{TARGET}x", gain >= TARGET)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.precision", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=MODELS, default=MODELS)
    add("--precision", choices=("int8", "bfloat16"), default="int8")
    add("--batches", nargs="*", type=positive, default=[1, 32], help="with none, only optimize")
    add("--rounds", type=positive, default=5, help="turns that each model takes (5)")
    add("--redo", action="store_true", help="optimize in the lower precision again")
    options = parser.parse_args()
    precision = options.precision
    for model in options.models if options.redo else ():
        shutil.rmtree(folder_of(model, precision), ignore_errors=True)
    reports = {model: report_of(model, precision) for model in options.models}
    print(harness.machine())
    header = ["", "runs on", "error", "top class agrees", "kept in float32", "correct", "optimize"]
    rows = [accuracy_row(model, report) for model, report in reports.items()]
    print_table(f"Answers in {precision}, on held-back rows", header, rows)
    rows = [
        speed_row(model, precision, batch, options.rounds)
        for model, report in reports.items()
        if report["precision"] == precision
        for batch in options.batches
    ]
    header = ["", "batch", "float32", precision, "speed", "target"]
    print_table(f"One call (median of {options.rounds} rounds)", header, rows)


if __name__ == "__main__":
    try:
        main()
    except harness.ChildFailed as failure:
        sys.exit(f"Failed ({failure})")
