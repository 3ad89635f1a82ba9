"""Save version 2 over version 1 in FOLDER/KIND/FAULT, for each kind of save and each fault.

Each meets its fault in a forked process, whose exit status is left in the file `status`.
"""

import multiprocessing
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import numpy as np

import tensorbind as tb

FILE_EVENTS = ("open", "os.mkdir", "os.rename", "os.link", "os.remove", "os.rmdir", "os.chmod")


def saver(kind, root, version):
    """Each version has its own size, so that no mixture of two can be read."""
    folder = root / "files"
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


def fill_the_disk(root, earlier, later):
    for size in (0, 100, 300_000):
        limit_files(size)
        try:
            later()
        except tb.TensorbindError as error:
            assert "File too large" in str(error)
        else:
            sys.exit(f"it was saved within {size} bytes")


def die_in_a_write(root, earlier, later):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    limit_files(300_000)
    later()


def kill(root, earlier, later):
    """A copy of the folder is what a kill at that step would leave. Then one kill is real."""
    total = before_each_step(
        lambda n: shutil.copytree(root / "files", root / f"step-{n:03}"), later
    )
    earlier()
    before_each_step(lambda n: n < total // 3 or os.kill(os.getpid(), signal.SIGKILL), later)


def meet(fault, kind, root):
    earlier, later = saver(kind, root, 1), saver(kind, root, 2)
    earlier()
    fault(root, earlier, later)


_ = tb.runtime_version(), tb.save, tb.save_checkpoint, tb.load  # imported once for all
for kind in ("traced", "loaded", "checkpoint"):
    for fault in (fill_the_disk, die_in_a_write, kill):
        root = Path(sys.argv[1], kind, fault.__name__)
        root.mkdir(parents=True)
        child = multiprocessing.get_context("fork").Process(target=meet, args=(fault, kind, root))
        child.start()
        child.join()
        (root / "status").write_text(str(child.exitcode))
