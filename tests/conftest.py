"""The environment of the tests. Those marked `gpu` skip where the runtime finds no GPU."""

import functools
import gc
import os

import pytest

from tests.support import run_python

# NVIDIA's driver, Windows's under WSL, and AMD's.
DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")


@functools.cache
def why_no_gpu():
    if not any(map(os.path.exists, DRIVER_FILES)):
        return "needs a GPU, and this machine has no GPU driver"
    # In another process, so that this one's runtime settings are still open to the tests.
    program = "import tensorbind as tb; print(*(each.type for each in tb.EagerContext().devices))"
    if "GPU" not in run_python(program).stdout.split():
        return "needs a GPU, and the runtime finds none: run `tensorbind doctor`"
    return None


def pytest_configure():
    # As NumPy is imported, these threads spin for a tenth of a second, in hundreds of children.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Otherwise the first process takes nearly all GPU memory, and its children get none.
    if any(map(os.path.exists, DRIVER_FILES)):
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def pytest_collection_finish():
    gc.freeze()  # so that no later collection walks the modules and the list of tests


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        pytest.skip(reason)
