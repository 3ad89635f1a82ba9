"""`train.fit` against Keras's `fit` on TensorFlow.

python -m benchmarks.training [--rounds N] [--starts N] [CASE ...]
"""

import argparse
import os

import numpy as np

from benchmarks import harness

BATCH = 32
# For each case: its title, the shape of an example, the steps and epochs of one timed call, and the
# multiple of Keras's speed that it should reach.
CASES = {
    "mlp": ("MLP 64-128-64-10", (64,), 200, 5, 2),
    "cnn": ("CNN on 28 by 28 images", (28, 28, 1), 100, 1, 0.95),
}
START_TARGET = 4


def _data(case, steps):
    random = np.random.default_rng(0)
    x = random.random((steps * BATCH, *CASES[case][1]), np.float32)
    return x, random.integers(10, size=len(x))


def _layers(case, library):
    if case == "mlp":
        hidden = [library.Dense(128, activation="relu"), library.Dense(64, activation="relu")]
    else:
        hidden = [
            *(library.Conv2D(16, 3, activation="relu"), library.MaxPooling2D(2)),
            *(library.Conv2D(32, 3, activation="relu"), library.MaxPooling2D(2)),
            library.Flatten(),
        ]
    return [*hidden, library.Dense(10, activation="softmax")]


def _set_weights(variables):
    """The same in both libraries, so that their losses can be compared."""
    random = np.random.default_rng(1)
    for variable in variables:
        variable.assign(random.normal(0, 0.05, tuple(variable.shape)).astype(np.float32))


def official(case, steps, epochs):
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import keras

    x, y = _data(case, steps)
    model = keras.Sequential([keras.Input(x.shape[1:]), *_layers(case, keras.layers)])
    _set_weights(model.trainable_variables)
    model.compile(keras.optimizers.Adam(), "sparse_categorical_crossentropy", metrics=["accuracy"])

    def call():
        history = model.fit(x, y, batch_size=BATCH, epochs=epochs, shuffle=False, verbose=0)
        return [np.array(history.history["loss"][:1])]

    return call


def ours(case, steps, epochs):
    from tensorbind import nn, train

    x, y = _data(case, steps)
    model = nn.Sequential(_layers(case, nn))
    model(x[:1])
    _set_weights(model.trainable_variables)
    options = {
        "loss": "sparse_categorical_crossentropy",
        "optimizer": train.optimizers.Adam(),
        "metrics": ["accuracy"],
    }

    def call():
        history = train.fit(
            model, x, y, batch_size=BATCH, epochs=epochs, shuffle=False, progress=False, **options
        )
        return [np.array(history["loss"][:1])]

    return call


def _compare(title, arguments, figure, target, **repeats):
    harness.progress(title)
    workloads = {
        name: harness.Workload(f"benchmarks.training:{name}", arguments)
        for name in ("official", "ours")
    }
    theirs, mine = harness.compare(workloads, **repeats).values()
    if failure := theirs.failure or mine.failure:
        return [title, f"failed: {failure}"]
    if harness.difference(mine.outputs, theirs.outputs) > harness.TOLERANCE:
        return [title, "failed: the losses differ"]
    ratio = theirs.call / mine.call if mine.call else theirs.start / mine.start
    verdict = harness.verdict(f"{target}x", ratio >= target)
    return [title, figure(theirs), f"{figure(mine)} ({ratio:.2f}x)", verdict]


def speed(case, rounds):
    title, _, steps, epochs, target = CASES[case]
    return _compare(
        f"{title}, steps a second",
        {"case": case, "steps": steps, "epochs": epochs},
        lambda result: f"{steps * epochs / result.call:,.0f}",
        target,
        rounds=rounds,
    )


def start(case, starts):
    return _compare(
        f"{CASES[case][0]}, process start to first step",
        {"case": case, "steps": 1, "epochs": 1},
        lambda result: harness.duration(result.start),
        START_TARGET,
        starts=starts,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--starts", type=int, default=3)
    options = parser.parse_args()
    if min(options.rounds, options.starts) < 1 or not set(options.cases) <= set(CASES):
        parser.error(f"expected at least one round and start, and cases among {', '.join(CASES)}")
    print(harness.machine())
    cases = options.cases or CASES
    rows = [speed(case, options.rounds) for case in cases]
    rows += [start(case, options.starts) for case in cases]
    harness.print_table(
        f"Training (medians of {options.rounds} rounds and {options.starts} starts)",
        ["", "Keras", "tensorbind", "tensorbind's target"],
        rows,
    )


if __name__ == "__main__":
    main()
