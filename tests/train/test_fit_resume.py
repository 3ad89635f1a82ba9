import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import errors, nn, train
from tensorbind.train._fitting import _resume
from tests.support import REPOSITORY, run_official, run_python
from tests.train import killed_fit
from tests.train.killed_fit import outcome, steps, wait_for_step

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).normal(size=(40, 3))
Y = X.sum(axis=1, keepdims=True)


def fit(folder, model=None, x=X, **options):
    model = model or nn.Sequential([nn.Dense(4), nn.Dropout(0.2), nn.Dense(1)])
    defaults = {"optimizer": train.optimizers.Adam(0.01), "batch_size": 10, "seed": 0}
    defaults |= {"loss": "mean_squared_error", "progress": False, "checkpoint_dir": folder}
    return train.fit(model, x, Y, **{**defaults, **options})


@pytest.mark.parametrize("kind", ["arrays", "dataset"])
def test_a_killed_run_ends_as_an_unbroken_one(tmp_path, kind):
    unbroken = json.loads(outcome(tmp_path / "whole", kind))
    assert unbroken[2], "early stopping should be part of what is resumed"
    done = run_python(Path(killed_fit.__file__), tmp_path / "broken", kind)
    assert done.stderr.startswith("resuming from step")
    assert json.loads(done.stdout) == unbroken
    assert sorted(os.listdir(tmp_path / "broken")) == sorted(os.listdir(tmp_path / "whole"))


def test_ctrl_c_stops_an_epoch_that_would_not_end(tmp_path):
    program = (
        "import signal, sys; signal.signal(2, signal.default_int_handler)\n"
        "from tests.train.killed_fit import outcome\n"
        "outcome(sys.argv[1], 'arrays', steps_per_epoch=10**9)"
    )
    command = [sys.executable, "-c", program, tmp_path]
    with subprocess.Popen(command, cwd=REPOSITORY, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for_step(tmp_path, 1, lambda: process.poll() is None)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=20)[1]
        finally:
            process.kill()


def test_ctrl_c_that_lands_in_a_finalizer_still_stops():
    program = """
        import signal
        from tensorbind import nn, train

        class Finalized:
            def __del__(self):
                signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = nn.Sequential([nn.Dense(1), lambda x: (Finalized(), x)[1]])
        try:
            train.fit(model, [[1.0]], [[2.0]], loss="mse", optimizer="adam")
        except KeyboardInterrupt:
            print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """
    assert run_python(program).stdout == "True\n"


def test_more_epochs_go_on_and_a_finished_run_is_only_restored(tmp_path):
    fit(tmp_path, epochs=2)
    unbroken, model = (
        fit(None, epochs=5),
        nn.Sequential([nn.Dense(4), nn.Dropout(0.2), nn.Dense(1)]),
    )
    assert fit(tmp_path, epochs=5) == unbroken == fit(tmp_path, model, epochs=5)
    assert steps(tmp_path) == [12, 16, 20]
    trained = model(X).numpy()
    model.variables[0].assign_add(1.0)
    tb.restore_checkpoint(tmp_path, {"model": model})
    np.testing.assert_array_equal(model(X), trained)
    with pytest.raises(ValueError, match="past epoch 3"):
        fit(tmp_path, epochs=3)


def test_a_resumed_run_takes_the_learning_rate_of_its_call(tmp_path):
    fit(tmp_path)
    fit(tmp_path, epochs=2, optimizer=(slower := train.optimizers.Adam(1e-4)))
    assert (slower.learning_rate, int(slower.iterations)) == (1e-4, 8)


@pytest.mark.parametrize("suffix", ["index", "data*"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: bytes(len(b)), lambda b: b""]
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(tmp_path, suffix, damage):
    whole = fit(tmp_path, epochs=3)
    files = sorted(tmp_path.glob(f"*.{suffix}"))
    files[-1].write_bytes(damage(files[-1].read_bytes()))
    with pytest.warns(tb.TensorbindWarning, match="12 is damaged.*resuming from step-0*8"):
        assert fit(tmp_path, epochs=3) == whole
    for file in tmp_path.glob(f"*.{suffix}"):
        file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(errors.DataLossError, match="no checkpoint in"):
        fit(tmp_path, epochs=3)


def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path, monkeypatch):
    fit(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for options, name in [
        (
            {"model": nn.Sequential([nn.Dense(5), nn.Dropout(0.2), nn.Dense(1)])},
            r"model: .*\[3, 4\]",
        ),
        ({"model": nn.Dense(1)}, "model"),
        (
            {"optimizer": train.optimizers.SGD()},
            "optimizer: 'Adam' there, but 'GradientDescent' here",
        ),
        ({"batch_size": 5}, "batch_size"),
        ({"seed": 1}, "seed"),
        ({"metrics": ["mean_absolute_error"]}, "set of metrics"),
    ]:
        with pytest.raises(ValueError, match=f"different {name}"):
            fit(tmp_path, epochs=2, **options)
    with pytest.warns(tb.TensorbindWarning, match="other values"):
        fit(tmp_path, x=X + 1)
    monkeypatch.setattr(_resume, "VERSION", 0)
    with pytest.raises(errors.FailedPreconditionError, match="has format 1"):
        fit(tmp_path, epochs=2)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_folder_in_other_use_is_refused(tmp_path):
    with (
        _resume.Checkpoints(tmp_path, {}, 0).claimed(),
        pytest.raises(RuntimeError, match="another run"),
    ):
        fit(tmp_path)
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "ckpt-1"\n')
    with pytest.raises(RuntimeError, match="did not write"):
        fit(tmp_path)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_loss_that_is_not_finite_stops_before_it_is_saved(tmp_path, value):
    x = X.copy()
    x[25] = value
    with pytest.raises(
        ValueError, match=r"the loss is (nan|inf) at step 3 of epoch 1.*learning rate"
    ):
        fit(tmp_path, x=x, shuffle=False, checkpoint_every=1)
    assert steps(tmp_path) == [1, 2]


def test_weights_spoilt_by_a_finite_loss_are_not_saved(tmp_path):
    model = nn.Dense(1, kernel_initializer="zeros")
    with pytest.raises(ValueError, match="no longer finite at step 1"):
        fit(tmp_path, model, loss=lambda _, y: (y * y) ** 0.5, checkpoint_every=1)
    assert steps(tmp_path) == []


def test_tensorflow_reads_the_events_of_a_resumed_run(tmp_path):
    options = {
        "log_dir": tmp_path / "logs",
        "validation": (X, Y),
        "metrics": ["mean_absolute_error"],
    }
    fit(tmp_path / "run", epochs=2, **options)
    history = fit(tmp_path / "run", epochs=3, **options)
    program = """
        import json, pathlib, sys
        import tensorflow as tf
        found = {}
        for file in sorted(pathlib.Path(sys.argv[1]).glob("*/*tfevents*")):
            events = list(tf.compat.v1.train.summary_iterator(str(file)))
            assert events[0].file_version == "brain.Event:2"
            for event in events:
                for value in event.summary.value:
                    name = f"{file.parent.name} {value.tag}"
                    found.setdefault(name, []).append([event.step, value.simple_value])
        print(json.dumps(found))
    """
    assert json.loads(run_official(program, tmp_path / "logs")) == {
        f"{run} epoch_{name}": [
            [n, float(np.float32(v))] for n, v in enumerate(history[prefix + name], 1)
        ]
        for run, prefix in [("train", ""), ("validation", "val_")]
        for name in ("loss", "mean_absolute_error")
    }
