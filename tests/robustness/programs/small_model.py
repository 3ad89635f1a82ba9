"""The model that the other programs use, and what they share. Run it to write the model."""

import gc
import re
import sys
from pathlib import Path

import numpy as np

import tensorbind as tb

PATH = Path(sys.argv[1])
WEIGHTS = np.arange(64, dtype="f").reshape(8, 8)
X = np.ones((2, 8), "f")


def check(result):
    assert result["y"].tolist() == (X @ WEIGHTS).tolist()


def outcome(action, *arguments):
    """The name of our error, or "right". The action checks its own answer."""
    try:
        action(*arguments)
    except tb.TensorbindError as error:
        return type(error).__name__
    return "right"


def load_and_call(path=PATH):
    with tb.load(path) as model:
        check(model(x=X))


def resident_mb():
    """Without the pages of files, which the system drops as it likes, and so could hide a leak."""
    gc.collect()
    return (
        int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6
    )


if __name__ == "__main__":
    w = tb.Variable(WEIGHTS, name="w")
    bodies = {
        "serving_default": (lambda x: {"y": x @ w}, tb.Spec(tb.Float32, [None, 8])),
        "text": (lambda x: {"y": x + x}, tb.Spec(tb.String, [None])),
        "rows": (lambda x: {"y": tb.ops.gather(w, x)}, tb.Spec(tb.Int32, [None])),
    }
    tb.save(PATH, {key: tb.function(body).trace(x=spec) for key, (body, spec) in bodies.items()})
