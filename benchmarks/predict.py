"""`tensorbind predict` against a hand-written official TensorFlow script, as whole processes.

python -m benchmarks.predict [--repeats N] [--memory] [ROWS ...]
python -m benchmarks.predict [--repeats N] --images [MODEL ...]
"""

import argparse
import csv
import gzip
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import _predict_images, harness

FLOATS = [f"amount{at}" for at in range(8)]
INTEGERS = [f"count{at}" for at in range(4)]
VOCABULARIES = {"city": 1000, "product": 200, "channel": 8}
TARGET = 3
MEMORY_ROWS = (1_000_000, 10_000_000)
MEMORY_TARGET = 1.2
BLOCK = 100_000


def _words(name):
    return [f"{name}-{at}" for at in range(VOCABULARIES[name])]


def build(folder):
    """A classifier of serialized tf.Examples, with embeddings and two hidden layers."""
    import tensorflow as tf

    random = np.random.default_rng(0)

    def weights(*shape):
        return tf.Variable(random.normal(0, shape[0] ** -0.5, shape).astype(np.float32))

    model = tf.Module()
    model.tables = {
        name: tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(_words(name), tf.range(1, size + 1)), 0
        )
        for name, size in VOCABULARIES.items()
    }
    model.embeddings = {name: weights(size + 1, 8) for name, size in VOCABULARIES.items()}
    widths = [len(FLOATS) + len(INTEGERS) + 8 * len(VOCABULARIES), 128, 64, 3]
    model.layers = [(weights(*pair), weights(pair[1])) for pair in itertools.pairwise(widths)]
    features = {name: tf.io.FixedLenFeature([1], tf.float32) for name in FLOATS}
    features |= {name: tf.io.FixedLenFeature([1], tf.int64) for name in INTEGERS}
    features |= {name: tf.io.FixedLenFeature([], tf.string) for name in VOCABULARIES}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def serve(examples):
        row = tf.io.parse_example(examples, features)
        columns = [row[name] / 50 for name in FLOATS]
        columns += [tf.math.log1p(tf.cast(row[name], tf.float32)) for name in INTEGERS]
        columns += [tf.gather(model.embeddings[n], model.tables[n][row[n]]) for n in VOCABULARIES]
        x = tf.concat(columns, 1)
        for kernel, bias in model.layers[:-1]:
            x = tf.nn.relu(x @ kernel + bias)
        kernel, bias = model.layers[-1]
        return {"probabilities": tf.nn.softmax(x @ kernel + bias)}

    tf.saved_model.save(model, folder, serve)


def write_rows(path, rows):
    """Past the first block, only the ids are new."""
    random, count = np.random.default_rng(1), min(int(rows), BLOCK)
    columns = [random.normal(0, 50, count).round(2).tolist() for _ in FLOATS]
    columns += [random.integers(1000, size=count).tolist() for _ in INTEGERS]
    columns += [random.choice([*_words(name), "other"], count).tolist() for name in VOCABULARIES]
    lines = [",".join(map(str, cells)) for cells in zip(*columns, strict=True)]
    with gzip.open(path, "wt", 1) if path.endswith(".gz") else open(path, "w") as file:
        file.write(",".join(["id", *FLOATS, *INTEGERS, *VOCABULARIES]) + "\n")
        for start in range(0, int(rows), BLOCK):
            block = enumerate(lines[: int(rows) - start], start)
            file.write("".join(f"{at:09},{line}\n" for at, line in block))


def official(model, source, output):
    """Written with care: it streams, calls with large batches and fills each Example in place."""
    import tensorflow as tf

    loaded = tf.saved_model.load(model)
    serve = loaded.signatures["serving_default"]

    def encode(row):
        example = tf.train.Example()
        feature = example.features.feature
        for name in FLOATS:
            feature[name].float_list.value.append(float(row[name]))
        for name in INTEGERS:
            feature[name].int64_list.value.append(int(row[name]))
        for name in VOCABULARIES:
            feature[name].bytes_list.value.append(row[name].encode())
        return example.SerializeToString()

    with open(source, newline="") as file, open(output, "w", newline="") as sink:
        reader, writer = csv.DictReader(file), csv.writer(sink)
        writer.writerow(["id", *(f"probabilities_{at}" for at in range(3))])
        while rows := list(itertools.islice(reader, 4096)):
            result = serve(examples=tf.constant([encode(row) for row in rows]))
            scores = result["probabilities"].numpy().tolist()
            writer.writerows([row["id"], *each] for row, each in zip(rows, scores, strict=True))


def _call(function, *arguments):
    program = f"import sys, benchmarks.predict as p; p.{function.__name__}(*sys.argv[1:])"
    return [sys.executable, "-c", program, *arguments]


def _ours(model, source, output):
    command = Path(sys.executable).with_name("tensorbind")
    return [command, "predict", model, source, "-o", output, "--keep", "id", "--overwrite"]


def speed(model, rows, repeats):
    source, *outputs = (model.with_name(f"{name}.csv") for name in ("rows", "official", "ours"))
    harness.run(_call(write_rows, source, rows))
    commands = [_call(official, model, source, outputs[0]), _ours(model, source, outputs[1])]
    theirs, ours = harness.time_commands(commands, repeats)
    expected, found = (np.loadtxt(each, delimiter=",", skiprows=1, ndmin=2) for each in outputs)
    if not np.array_equal(found[:, 0], expected[:, 0]):
        sys.exit("the outputs have different rows")
    error = harness.difference([found[:, 1:]], [expected[:, 1:]])
    return [
        f"{rows:,}",
        harness.duration(theirs),
        f"{harness.duration(ours)} ({theirs / ours:.2f}x)",
        f"{error:.0e}",
        harness.verdict(f"{TARGET}x", theirs / ours >= TARGET and error <= harness.TOLERANCE),
    ]


def memory(model, name):
    source, peaks = model.with_name(name), []
    for rows in MEMORY_ROWS:
        harness.run(_call(write_rows, source, rows))
        with subprocess.Popen(_ours(model, source, model.with_name("ours.csv"))) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("tensorbind predict failed")
        peaks.append(usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10))
    source.unlink()
    ratio = peaks[1] / peaks[0]
    return [
        name,
        f"{peaks[0]:.0f} MB",
        f"{peaks[1]:.0f} MB ({ratio:.2f}x)",
        harness.verdict(f"at most {MEMORY_TARGET}x", ratio <= MEMORY_TARGET),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--memory", action="store_true", help="measure peak memory instead")
    parser.add_argument(
        "--images",
        nargs="*",
        choices=_predict_images.MODELS,
        help="score JPEG files with these optimized models instead; by default, with the first",
    )
    options = parser.parse_args()
    if min(options.repeats, *options.rows) < 1:
        parser.error("expected at least one repeat and row")
    print(harness.machine())
    with tempfile.TemporaryDirectory() as folder:
        if options.images is not None:
            names = list(dict.fromkeys(options.images or _predict_images.MODELS[:1]))
            _predict_images.print_rates(names, options.repeats, Path(folder))
            return
        model = Path(folder, "model")
        harness.run(_call(build, model))
        if options.memory:
            harness.print_table(
                "Peak resident memory",
                ["Input", *(f"{rows:,} rows" for rows in MEMORY_ROWS), "Target"],
                [memory(model, name) for name in ("rows.csv", "rows.csv.gz")],
            )
        else:
            harness.print_table(
                f"CSV through a tf.Example model (median of {options.repeats})",
                ["Rows", "Official TensorFlow", "tensorbind", "Largest difference", "Target"],
                [speed(model, rows, options.repeats) for rows in options.rows],
            )


if __name__ == "__main__":
    main()
