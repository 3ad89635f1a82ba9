"""Ctrl-C, a full disk and a kill, while `fit` writes a checkpoint."""

import errno
import itertools
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import tensorbind as tb
from tensorbind import errors, nn, train
from tests.support import run_python

X = np.random.default_rng(0).normal(size=(8, 3))
FILE_CALLS = ("fsync", "replace", "unlink")

IN_A_PROCESS = """
import os, resource, signal, sys
sys.path.insert(0, sys.argv[3])
from tests.train.test_fit_faults import errors, fit

def kill_before_the_index(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(".index"):
        os.kill(os.getpid(), signal.SIGKILL)

if sys.argv[2] == "kill":
    sys.addaudithook(kill_before_the_index)
else:  # the runtime's own write stops part of the way
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
try:
    fit(sys.argv[1], 4)
except errors.TensorbindError as error:
    print(error)
"""


def fit(folder, epochs):
    """One step an epoch, so each is saved twice: under a new name, and then over itself."""
    model = nn.Dense(1)
    history = train.fit(
        model, X, X.sum(axis=1), loss="mse", optimizer="adam", epochs=epochs, seed=0,
        checkpoint_dir=folder, checkpoint_every=folder and 1, progress=False,
    )  # fmt: skip
    return dict(history), model.kernel.numpy().tolist()


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    """After three epochs, so that the next checkpoint also pushes one out."""
    folder = tmp_path_factory.mktemp("begun")
    fit(folder, 3)
    return folder


@pytest.fixture(scope="module")
def unbroken():
    return fit(None, 5)


@pytest.fixture
def check_resumes(begun, unbroken):
    def check(folder):
        for file in begun.glob("step-*3.*"):
            assert (folder / file.name).read_bytes() == file.read_bytes()
        assert dict(tb.read_checkpoint(folder))
        assert fit(folder, 5) == unbroken
        left = {name.partition(".")[0] for name in os.listdir(folder)}
        assert left == {"checkpoint", *(f"step-{step:09}" for step in (3, 4, 5))}

    return check


def fit_with(action, folder):
    """Train a fourth epoch, with `action(n)` before the nth call that changes a file."""
    count = itertools.count()

    def preceded(call):
        return lambda *args, **kwargs: (action(next(count)), call(*args, **kwargs))[1]

    with pytest.MonkeyPatch.context() as patch:
        for name in FILE_CALLS:
            patch.setattr(os, name, preceded(getattr(os, name)))
        fit(folder, 4)
    return next(count)


@pytest.mark.filterwarnings("error")  # a damaged checkpoint is passed over with a warning
def test_what_a_kill_would_leave_at_any_moment_resumes(tmp_path, begun, check_resumes):
    folder = shutil.copytree(begun, tmp_path / "run")
    moments = fit_with(lambda n: shutil.copytree(folder, tmp_path / str(n)), folder)
    assert moments > 20
    for n in range(moments):
        check_resumes(tmp_path / str(n))


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def fill_the_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("fault", "raised"),
    [(press_ctrl_c, KeyboardInterrupt), (fill_the_disk, errors.ResourceExhaustedError)],
)
# Within a new checkpoint, its `checkpoint` file, pruning, and a checkpoint that replaces itself.
@pytest.mark.parametrize("moment", [0, 2, 4, 7, 9, 12, 15, 19])
def test_a_fault_in_the_midst_of_saving(tmp_path, begun, check_resumes, fault, raised, moment):
    folder = shutil.copytree(begun, tmp_path / "run")
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(raised):
            fit_with(lambda n: n == moment and fault(), folder)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert not list(folder.glob(".*"))
    check_resumes(folder)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_real_fault_in_another_process(tmp_path, begun, check_resumes, fault):
    folder = shutil.copytree(begun, tmp_path / "run")
    done = run_python(IN_A_PROCESS, folder, fault, Path(__file__).parents[2], check=False)
    if fault == "kill":
        assert done.returncode == -signal.SIGKILL
        assert list(folder.glob("step-*4.data*"))
    else:
        assert "too large" in done.stdout, done.stderr
        assert sorted(os.listdir(folder)) == sorted(os.listdir(begun))
    check_resumes(folder)
