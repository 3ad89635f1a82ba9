"""Kills a run of `fit` three times, lets a fourth end, and prints that. Arguments: folder, kind.

The runs are forked, so that the libraries are opened only once.
"""

import json
import multiprocessing
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np

import tensorbind as tb
from tensorbind import data, nn, train


def outcome(folder, kind, **options):
    """All that a run leaves, as JSON."""
    x = np.random.default_rng(0).normal(size=(100, 4)).astype("f")
    y = (x[:, 0] > x[:, 1]).astype(int)
    model = nn.Sequential(
        [nn.Dense(8, "relu"), nn.BatchNorm(), nn.Dropout(0.3), nn.Dense(2, "softmax")]
    )
    given = (x, y) if kind == "arrays" else [data.Dataset.from_arrays((x, y)).shuffle(30).batch(8)]
    history = train.fit(
        model, *given, loss="sparse_categorical_crossentropy", metrics=["accuracy"], seed=7,
        optimizer=train.optimizers.Adam(0.01), epochs=30, batch_size=8,
        validation=(x[:20], 1 - y[:20]), early_stopping=train.EarlyStopping(patience=6),
        checkpoint_dir=folder, checkpoint_every=3, **options,
    )  # fmt: skip
    weights = [variable.numpy().tolist() for variable in model.variables]
    return json.dumps([dict(history), history.best_epoch, history.stopped_early, weights])


def steps(folder):
    return sorted(int(path.stem[5:]) for path in folder.glob("*.index"))


def wait_for_step(folder, goal, is_running):
    deadline = time.monotonic() + 120
    while max(steps(folder), default=0) < goal:
        assert is_running()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def kill_a_run(folder, kind, moments):
    goal = max(steps(folder), default=0) + moments.randint(1, 15)
    run = multiprocessing.get_context("fork").Process(
        target=outcome, args=(folder, kind), kwargs={"progress": False}
    )
    run.start()
    try:
        wait_for_step(folder, goal, run.is_alive)
        time.sleep(moments.uniform(0, 0.02))
    finally:
        run.kill()
        run.join()
    assert run.exitcode == -signal.SIGKILL


if __name__ == "__main__":
    folder, kind = Path(sys.argv[1]), sys.argv[2]
    _ = tb.runtime_version(), tb.GradientTape, tb.save_checkpoint, train.fit  # imported once
    moments = random.Random(kind)
    for _ in range(3):
        kill_a_run(folder, kind, moments)
    print(outcome(folder, kind))
