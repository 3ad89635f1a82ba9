"""Save version 2 over version 1, and meet with a fault. Arguments: kind, fault, folder."""

import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import numpy as np

import tensorbind as tb

kind, fault, root = sys.argv[1], sys.argv[2], Path(sys.argv[3])
folder = root / "files"
FILE_EVENTS = ("open", "os.mkdir", "os.rename", "os.link", "os.remove", "os.rmdir", "os.chmod")


def saver(version):
    """Each version has its own size, so that no mixture of two can be read."""
    w = tb.Variable(np.full(50_000 * version, version, "f"), name="w")
    if kind == "checkpoint":
        return lambda: tb.save_checkpoint(folder / "saved", {"w": w})
    model = tb.function(lambda: w * 1.0).trace()
    if kind == "loaded":
        tb.save(root / f"source-{version}", model)
        model = tb.load(root / f"source-{version}")
    return lambda: tb.save(folder / "saved", model, overwrite=True)


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def before_each_step(action, save):
    """Returns the number of steps, each of which opens, makes, moves or deletes a file."""
    steps, watching = 0, True

    def hook(event, _):
        nonlocal steps, watching
        if watching and event in FILE_EVENTS:
            watching = False
            action(steps)
            steps, watching = steps + 1, True

    sys.addaudithook(hook)
    save()
    watching = False
    return steps


earlier, later = saver(1), saver(2)
earlier()
if fault == "full":
    for size in (0, 100, 300_000):
        limit_files(size)
        try:
            later()
        except tb.TensorbindError as error:
            print("File too large" in str(error) or error)
elif fault == "die in a write":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    limit_files(300_000)
    later()
else:
    # A copy of the folder is what a kill at that step would leave. Then one kill is real.
    total = before_each_step(lambda step: shutil.copytree(folder, root / f"step-{step:03}"), later)
    earlier()
    before_each_step(lambda step: step < total // 3 or os.kill(os.getpid(), signal.SIGKILL), later)
